//! The `local:` section of a profile: what the local node does with a pod.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::input::Duration;
use crate::programs::Packages;

/// How the local cluster runs pods. Other kinds of cluster ignore it.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct NodePlan {
    /// What runs a container that has no entry under `images`.
    #[serde(skip_serializing_if = "Pods::are_processes")]
    pub pods: Pods,
    /// Puts the cluster in Linux namespaces of its own, which gives ordinary pod addresses, Services, cluster names,
    /// webhooks and volumes at their mount paths.
    pub isolated: bool,
    /// Lets pods change your files and signal your processes. For a machine with neither user namespaces nor Landlock.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unconfined: bool,
    /// conda-forge packages for the pods' PATH: for each platform (`linux-64`), file names and their SHA-256.
    pub packages: Packages,
    /// Folders, relative to the profile, that lead the pods' PATH: for programs that an operator expects in its image.
    pub path: Vec<String>,
    /// What stands in for an image. The first match counts.
    pub images: Vec<Image>,
    /// The pace of simulated containers.
    pub simulated: Simulated,
}

/// What runs a container whose image is not mapped to a command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Pods {
    /// Nothing: it is simulated, and only the commands of `local.images` run
    #[default]
    Processes,
    /// Its own image, with no Docker and no root
    Containers,
}

impl Pods {
    pub fn are_processes(&self) -> bool {
        *self == Self::Processes
    }
}

/// Runs the containers of an image as real processes.
///
/// `command`, `args`, `env` and `probe` may use `$(POD_IP)`, `$(POD_NAME)`, `$(POD_NAMESPACE)` and the container's own
/// variables. A word of `command` or `args` that starts with `./` and names a file beside the profile is that file.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Image {
    /// The image's name, in which `*` is any text and `?` any one character.
    #[serde(rename = "match")]
    pub pattern: String,
    /// Limits the entry to containers of this name, for an image that init containers or sidecars use too.
    pub container: Option<String>,
    /// With `pods: containers` the entry is left out, so that the image itself runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unless_containers: bool,
    /// What reports call it. The default is the name of the script or the program in `command`.
    pub name: Option<String>,
    /// The command only imitates the application, and reports must say so.
    #[serde(default)]
    pub stand_in: bool,
    /// The image's entrypoint: a program of the packages or the PATH, or a path relative to the profile.
    #[serde(default)]
    pub command: Vec<String>,
    /// The image's default arguments.
    #[serde(default)]
    pub args: Vec<String>,
    /// Uses `command` even if the container has its own.
    #[serde(default)]
    pub replace_command: bool,
    /// Uses `args` even if the container has its own.
    #[serde(default)]
    pub replace_args: bool,
    /// Variables to add. They win over the container's, and a `PATH` comes before all other folders.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// The image's working directory, such as a mount path. The default is an empty folder.
    pub working_dir: Option<String>,
    /// Decides readiness, in place of all of the container's own probes.
    pub probe: Option<Readiness>,
}

/// A test of readiness, repeated every second.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub enum Readiness {
    /// This command exits with 0.
    Exec(Vec<String>),
    /// This port accepts a connection.
    Tcp(u16),
    /// A GET is answered with a status from 200 to 399.
    Http {
        /// The pod's port.
        port: u16,
        /// The path to ask for.
        path: String,
    },
}

/// How long simulated containers take. An instant node is unfair to some operators.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Simulated {
    /// From running to ready.
    pub start: Duration,
    /// From the request to stop to the exit.
    pub stop: Duration,
}

impl NodePlan {
    /// Starts the `imageID` of a container that runs a stand-in, so that a history can be judged without the profile.
    pub const STAND_IN: &str = "stand-in://";
    /// The message of a container that a fault keeps from running.
    pub const HELD: &str = "a fault of the case keeps it down";
    /// An image that no node can get. The domain is reserved for names that never resolve.
    pub const NO_SUCH_IMAGE: &str = "shakedown.invalid/drift:1";
    /// Ends a `containerID`, before the number of restarts that neither a fault nor an edit of the pod caused.
    pub const CRASHES: &str = "-crashes-";

    /// What the pods are, for reports.
    pub fn pods(&self) -> &'static str {
        match self.pods {
            Pods::Containers => "real containers",
            Pods::Processes if self.images.is_empty() => "simulated",
            Pods::Processes => "real processes",
        }
    }

    /// The plan as it is with these `pods`, or else with its own.
    pub fn with_pods(mut self, pods: Option<Pods>) -> Self {
        self.pods = pods.unwrap_or(self.pods);
        if self.pods == Pods::Containers {
            self.isolated = true;
            self.images.retain(|image| !image.unless_containers);
        }
        self
    }

    /// Whether nothing runs in the container of this name.
    pub fn simulates(&self, name: &str, image: &str) -> bool {
        self.pods.are_processes() && self.container(name, image).is_none()
    }

    /// What stands in for `image`, if anything.
    pub fn image(&self, image: &str) -> Option<&Image> {
        self.images.iter().find(|candidate| candidate.matches(image))
    }

    /// What stands in for `image` in the container of this name, if anything.
    pub fn container(&self, name: &str, image: &str) -> Option<&Image> {
        self.images.iter().find(|it| it.container.as_ref().is_none_or(|only| only == name) && it.matches(image))
    }
}

impl Image {
    fn matches(&self, image: &str) -> bool {
        let pattern = regex::escape(&self.pattern).replace(r"\*", ".*").replace(r"\?", ".");
        regex::Regex::new(&format!("^{pattern}$")).is_ok_and(|pattern| pattern.is_match(image))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("*store*", "example.org/team/store:9.1", true)]
    #[case("store:?.1", "store:9.1", true)]
    #[case("store", "store:9.1", false)]
    #[case("store:9.1", "store:921", false)]
    #[case("store*", "other/store", false)]
    fn patterns_match_whole_names(#[case] pattern: &str, #[case] image: &str, #[case] expected: bool) {
        assert_eq!(Image { pattern: pattern.into(), ..Image::default() }.matches(image), expected);
    }
}
