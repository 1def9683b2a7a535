//! The packages that Shakedown itself needs, from `pins.json`.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;

use super::Packages;

pub static PINS: LazyLock<Pins> =
    LazyLock::new(|| serde_json::from_str(include_str!("pins.json")).expect("a test reads pins.json"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pins {
    pub etcd: Packages,
    pub kubectl: Packages,
    pub helm: Packages,
    pub crun: Packages,
    /// By version, oldest first.
    kubernetes: IndexMap<String, Packages>,
}

/// The newest pinned Kubernetes.
pub fn default_version() -> &'static str {
    PINS.kubernetes.last().expect("a test reads pins.json").0
}

/// The packages of the Kubernetes that `wanted` names (`1.34`, `v1.34.3`), if it is pinned for `platform`.
pub fn kubernetes(wanted: &str, platform: &str) -> Option<&'static Packages> {
    let wanted = wanted.trim_start_matches('v');
    let fits = |version: &str| version == wanted || version.rsplit_once('.').is_some_and(|(minor, _)| minor == wanted);
    let found = PINS.kubernetes.iter().rfind(|(version, packages)| fits(version) && packages.contains_key(platform));
    found.map(|(_, packages)| packages)
}
