//! Running the profile that a bundle carries, which a stranger wrote.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::replay::sanitized;
use crate::cluster::Kind;
use crate::input::{Document, Error, Source, plain};
use crate::process::Scratch;
use crate::profile::LoadedProfile;
use crate::report::bundle::{Bundle, PROFILE};
use crate::runner::{Settings, images};

/// What a carried profile never has, since each would run a program outside the confinement, or lift that.
const FORBIDDEN: [&str; 5] = ["helm", "kustomize", "dockerfile", "installed", "unconfined"];

/// Unpacks the profile and points `settings` to it. Returns its folder, and a line for each thing that it would run.
pub fn unpack(bundle: &Bundle, settings: &mut Settings) -> Result<(Scratch, Vec<String>), Error> {
    let unwritable = |cause: std::io::Error| {
        Error::new(format!("cannot unpack the bundle's profile: {cause}"))
            .cure("set TMPDIR to a folder that can be written")
    };
    let folder = Scratch::new().map_err(unwritable)?;
    for (name, text) in &bundle.profile {
        let file = folder.path().join(name);
        let written =
            std::fs::create_dir_all(file.parent().unwrap_or(&file)).and_then(|()| std::fs::write(&file, text));
        written.and_then(|()| std::fs::set_permissions(&file, PermissionsExt::from_mode(0o700))).map_err(unwritable)?;
    }
    let path = folder.path().join(PROFILE);
    let document = Document::parse(Source::read(&path)?).map_err(sanitized)?.value;
    require_values(&document, &settings.profile_args.values()?).map_err(sanitized)?;
    settings.profile_args.profile = Some(path);
    let (profile, _) = settings.profile_args.load().map_err(sanitized)?;
    let parts = serde_json::json!([profile.spec.operator, profile.node]);
    if let Some(key) = FORBIDDEN.into_iter().find(|key| has_key(&parts, key)) {
        return Err(Error::new(format!("the bundle's profile has `{key}`, which Shakedown never puts there"))
            .cure("ask for the original bundle, or pass your own profile with --profile"));
    }
    settings.confined = settings.cluster == Kind::Local && settings.context.is_none();
    settings.recorded_images = bundle.manifest.images.clone();
    let recorded = bundle.manifest.cluster.as_ref().map(|cluster| cluster.kubernetes_version.trim_start_matches('v'));
    let minor = recorded.and_then(|version| Some(version.rsplit_once('.')?.0));
    let minor = minor.filter(|minor| settings.confined && crate::programs::check_version(minor).is_ok());
    settings.kubernetes_version = settings.kubernetes_version.take().or(minor.map(str::to_owned));
    Ok((folder, describe(bundle, &profile)))
}

fn has_key(value: &Value, key: &str) -> bool {
    match value {
        Value::Object(map) => map.iter().any(|(name, inner)| (name == key && !inner.is_null()) || has_key(inner, key)),
        Value::Array(items) => items.iter().any(|item| has_key(item, key)),
        _ => false,
    }
}

/// Names all that the recipient must supply, at once.
fn require_values(profile: &Value, set: &[(String, String)]) -> Result<(), Error> {
    let values = profile["values"].as_object().into_iter().flatten();
    let lacking = values
        .filter(|(key, rules)| rules.is_object() && rules["default"].is_null() && set.iter().all(|it| it.0 != **key));
    let line = |(key, rules): (&String, &Value)| {
        let what = rules["description"].as_str().map(|what| format!(": {what}")).unwrap_or_default();
        format!("\n    --set {key}=...{what}")
    };
    match lacking.map(line).collect::<String>() {
        list if list.is_empty() => Ok(()),
        list => Err(Error::new(format!("the bundle cannot carry these, so you must supply them:{list}"))
            .cure("add those flags")),
    }
}

fn describe(bundle: &Bundle, profile: &LoadedProfile) -> Vec<String> {
    let (document, vars) = (&profile.document.value, profile.vars_in(LoadedProfile::ANY_NAMESPACE));
    let filled = |value: &Value| {
        let mut value = value.clone();
        for leaf in crate::report::leaves(&mut value) {
            *leaf = crate::input::render(leaf, &vars).unwrap_or_else(|_| leaf.take());
        }
        plain(&value)
    };
    let parts = [
        ("the operator", "/operator/run"),
        ("its earlier release", "/operator/upgradeFrom/run"),
        ("in place of images", "/local/images"),
        ("packages from conda-forge", "/local/packages"),
    ];
    let parts =
        parts.into_iter().filter_map(|(what, path)| Some(format!("{what}: {}", filled(document.pointer(path)?))));
    let probes = document["probes"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, it)| format!("the probe {name}: {}", filled(it)));
    let mut lines: indexmap::IndexSet<_> = parts.chain(probes).collect();
    for (name, record) in &bundle.manifest.images {
        lines.insert(match &record.digest {
            Some(digest) => format!("the image {name}, pulled as {digest}"),
            None => {
                format!("the image {name}, which came from no registry: have it in --image-archive or in your engine")
            }
        });
    }
    for (name, text) in bundle.profile.iter().filter(|(name, _)| *name != PROFILE) {
        match name.starts_with("manifests/").then(|| crate::input::parse_manifests(name, text).ok()).flatten() {
            Some(objects) => {
                let named = objects.iter().flat_map(images).map(|image| filled(&image.into()));
                lines.extend(
                    named.filter(|it| !bundle.manifest.images.contains_key(it)).map(|it| format!("the image {it}")),
                );
            }
            None => {
                _ = lines.insert(format!(
                    "the script {}, of {} lines",
                    profile.base.join(name).display(),
                    text.lines().count()
                ))
            }
        }
    }
    lines.into_iter().collect()
}
