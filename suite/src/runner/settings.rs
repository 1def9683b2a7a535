//! What a run is told, by flags or by `SHAKEDOWN_*` variables.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use clap::Args;
use clap::builder::BoolishValueParser;
use regex::Regex;

use crate::cluster::Kind;
use crate::images::{Images, RecordedImages};
use crate::input::Error;
use crate::problem::Problem;
use crate::process::Scratch;
use crate::profile::local::Pods;
use crate::profile::{Field, LoadedProfile, NodePlan, REFERENCE};

const SET_VARIABLE: &str = "SHAKEDOWN_SET";

/// The operator under test.
#[derive(Args, Clone, Debug, Default)]
pub struct ProfileArgs {
    /// The operator's profile [default: shakedown.yaml if there is one, or else the bundled reference operator]
    #[arg(long, env = "SHAKEDOWN_PROFILE", value_name = "FILE")]
    pub profile: Option<PathBuf>,
    /// Sets one of the profile's values; may be repeated [env: SHAKEDOWN_SET="KEY=VALUE KEY=VALUE"]
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub set: Vec<(String, String)>,
    /// Values that the variable and the flag override.
    #[arg(skip)]
    pub defaults: Vec<(String, String)>,
    /// Unless a profile is named, the bundled one is meant, whatever the working folder holds.
    #[arg(skip)]
    pub prefers_reference: bool,
}

/// How the local cluster runs pods.
#[derive(Args, Clone, Debug, Default)]
pub struct PodArgs {
    /// What the local cluster runs for a container [default: the profile's `local.pods`]
    #[arg(long, env = "SHAKEDOWN_PODS", value_name = "WHAT")]
    pub pods: Option<Pods>,
    /// Images for `--pods containers`, from `docker save` or an OCI layout; may be repeated
    #[arg(long, env = "SHAKEDOWN_IMAGE_ARCHIVE", value_name = "FILE")]
    pub image_archive: Vec<PathBuf>,
}

impl PodArgs {
    /// The profile's `plan` as these settings change it, and its images.
    pub fn apply(&self, plan: NodePlan, cluster: Kind) -> Result<(NodePlan, Images), Problem> {
        let (plan, has_archive) = (plan.with_pods(self.pods), !self.image_archive.is_empty());
        if cluster != Kind::Local && (has_archive || self.pods == Some(Pods::Processes)) {
            let problem = Problem::new("--image-archive and --pods processes are for the local cluster");
            return Err(problem.cure("drop them; for kind, load the archive with `docker load`"));
        }
        if has_archive && plan.pods.are_processes() {
            return Err(
                Problem::new("--image-archive has no effect while pods are processes").cure("add --pods containers")
            );
        }
        Ok((plan, Images::new(&self.image_archive)?))
    }
}

/// Whose evidence is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum EvidenceFor {
    /// Those that fail or are inconclusive
    Failures,
    /// Every one that ran
    All,
}

/// How a run takes its report folder.
#[derive(Clone, Copy, Debug, Default)]
pub enum ReportFolder {
    /// It removes what an earlier run wrote.
    #[default]
    Anew,
    /// If another run has the folder, this one takes a folder inside it.
    BesideOthers,
    /// It adds to what an earlier search wrote.
    Resumed,
}

/// The operator, the cluster and the reports.
#[derive(Args, Clone, Debug)]
pub struct Settings {
    #[command(flatten)]
    pub profile_args: ProfileArgs,
    /// Where the cases run
    #[arg(long, env = "SHAKEDOWN_CLUSTER", value_name = "KIND", default_value_t)]
    pub cluster: Kind,
    /// The context of an existing cluster, or the name of a kind cluster or a kept local one to reuse
    #[arg(long, env = "SHAKEDOWN_CONTEXT", value_name = "NAME")]
    pub context: Option<String>,
    /// The version of Kubernetes, such as 1.35.2, or for the local cluster 1.35 [default: 1.34, or kind's own]
    #[arg(long, env = "SHAKEDOWN_KUBERNETES_VERSION", value_name = "V")]
    pub kubernetes_version: Option<String>,
    /// The node image for kind [default: kind's own]
    #[arg(long, env = "SHAKEDOWN_KIND_IMAGE", value_name = "IMAGE")]
    pub kind_image: Option<String>,
    #[command(flatten)]
    pub pod_args: PodArgs,
    /// Where the reports go
    #[arg(long, env = "SHAKEDOWN_REPORT_DIR", value_name = "DIR", default_value = "reports")]
    pub report_dir: PathBuf,
    /// Which cases get a folder of evidence there
    #[arg(long, env = "SHAKEDOWN_EVIDENCE", value_name = "WHICH", default_value = "failures")]
    pub evidence: EvidenceFor,
    #[arg(skip)]
    pub report_folder: ReportFolder,
    /// The profile is a stranger's, so its commands must not reach this machine's files, processes and network.
    #[arg(skip)]
    pub confined: bool,
    /// Those of the run that this one replays.
    #[arg(skip)]
    pub recorded_images: RecordedImages,
    /// The fields that the command was given, which the CRD must have.
    #[arg(skip)]
    pub fields: Vec<Field>,
    /// How many cases run side by side [default: as many as the machine can carry]
    #[arg(long, short, env = "SHAKEDOWN_JOBS", value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// The most runs in which one sweep looks for a failure; its report says how many points were tried [default: no limit]
    #[arg(long, env = "SHAKEDOWN_SWEEP_RUNS", value_name = "N")]
    pub sweep_runs: Option<NonZeroUsize>,
    /// Prints the groups and the checks of a case that passes, too
    #[arg(long, short, env = "SHAKEDOWN_VERBOSE", value_parser = BoolishValueParser::new())]
    pub verbose: bool,
    /// Leaves the cluster running, and prints how to reach it and how to remove it
    #[arg(long, env = "SHAKEDOWN_KEEP", value_parser = BoolishValueParser::new())]
    pub keep: bool,
}

pub fn pair(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// Splits at a comma or a space only where another `KEY=` follows, so that values may hold both.
fn pairs(text: &str) -> Result<Vec<(String, String)>, String> {
    static NEXT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[,\s]+(\w+=)").expect("the pattern is valid"));
    NEXT.replace_all(text.trim(), "\0$1").split_terminator('\0').map(pair).collect()
}

impl ProfileArgs {
    /// The profile that `init` writes, and that every other command looks for in the working folder.
    pub const USUAL_FILE: &str = "shakedown.yaml";

    /// The profile's file, unless it is the bundled one. A broken link counts, so that it is refused.
    pub fn file(&self) -> Option<&Path> {
        let usual = Path::new(Self::USUAL_FILE);
        self.profile.as_deref().or((!self.prefers_reference && usual.symlink_metadata().is_ok()).then_some(usual))
    }

    /// The operator's name, and where its profile is from.
    pub fn describe(&self, profile: &LoadedProfile) -> String {
        match self.file() {
            Some(file) => format!("the operator `{}`, from {}", profile.spec.name, file.display()),
            None => format!("the operator `{}`, from the bundled profile", profile.spec.name),
        }
    }

    /// The values that are set. A later one wins.
    pub fn values(&self) -> Result<Vec<(String, String)>, Error> {
        let variable = std::env::var(SET_VARIABLE).unwrap_or_default();
        let from_variable =
            pairs(&variable).map_err(|cure| Error::new(format!("{SET_VARIABLE} is `{variable}`")).cure(cure))?;
        Ok([self.defaults.clone(), from_variable, self.set.clone()].concat())
    }

    /// The profile, and the folder that holds it if it is the bundled one.
    pub fn load(&self) -> Result<(LoadedProfile, Option<Scratch>), Error> {
        let set = self.values()?;
        if let Some(profile) = self.file() {
            return Ok((LoadedProfile::read(profile, &set)?, None));
        }
        let folder =
            Scratch::new().and_then(|folder| REFERENCE.extract(folder.path()).map(|()| folder)).map_err(|error| {
                Error::new(format!("cannot unpack the reference profile: {error}"))
                    .cure("set TMPDIR to a folder that can be written")
            })?;
        Ok((LoadedProfile::bundled(folder.path(), &set)?, Some(folder)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{damage, runs};

    #[test]
    fn the_variable_takes_commas_or_spaces() {
        let wanted = [("a", "x,y z"), ("b", "c=d"), ("e", "")].map(|(key, value)| (key.to_owned(), value.to_owned()));
        assert_eq!(pairs("a=x,y z,b=c=d\n e=").unwrap(), wanted);
        assert_eq!(pairs("").unwrap(), []);
        assert!(pairs("defect").is_err());
    }

    proptest::proptest! {
        #![proptest_config(runs(256))]

        #[test]
        fn fuzz_the_variable_gives_only_what_stands_in_it(damage in damage()) {
            let text = damage.text("image=db:1, note=x,y z mode=a=b");
            for (key, value) in pairs(&text).unwrap_or_default() {
                assert!(!key.is_empty() && text.contains(&format!("{key}={value}")), "{text:?}");
            }
        }
    }
}
