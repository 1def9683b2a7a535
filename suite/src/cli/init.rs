use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;

use crate::cluster::Kind;
use crate::init::{self, Draft, Start};
use crate::input::Error;
use crate::profile::local::Pods;
use crate::report::{SecretFilter, Terminal, sanitize};
use crate::run::interruptions;
use crate::runner::{EvidenceFor, PodArgs, ProfileArgs, Runner, Settings, pair};

#[derive(Args)]
pub struct Arguments {
    /// A file with a sample of the custom resource
    sample: PathBuf,
    /// The profile to write, which must not exist
    #[arg(long, short, value_name = "FILE", default_value = ProfileArgs::USUAL_FILE)]
    output: PathBuf,
    /// Declares one of the profile's values, with its default; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    set: Vec<(String, String)>,
    /// The kind of cluster on which to try the sample
    #[arg(long, env = "SHAKEDOWN_CLUSTER", value_name = "KIND", default_value_t)]
    cluster: Kind,
    /// The context of an existing cluster, or the name of a kind cluster to reuse
    #[arg(long, env = "SHAKEDOWN_CONTEXT", value_name = "NAME")]
    context: Option<String>,
    /// The version of Kubernetes, such as 1.34, or for kind 1.34.0 [default: the newest]
    #[arg(long, env = "SHAKEDOWN_KUBERNETES_VERSION", value_name = "V")]
    kubernetes_version: Option<String>,
    /// The node image for kind [default: kind's own]
    #[arg(long, env = "SHAKEDOWN_KIND_IMAGE", value_name = "IMAGE")]
    kind_image: Option<String>,
    #[command(flatten)]
    pod_args: PodArgs,
    #[command(flatten)]
    start: Start,
}

pub async fn main(arguments: Arguments) -> Result<u8, Error> {
    let Arguments { sample, output, set, cluster, start, .. } = &arguments;
    if output.symlink_metadata().is_ok() {
        let error = Error::new(format!("{} exists already", output.display()));
        return Err(error.cure("remove it, or name another file with --output"));
    }
    let (terminal, folder) = (Terminal::default(), init::folder_of(output)?);
    let mut draft = init::guess(sample, start, set, *cluster, &folder).await?;
    if *cluster == Kind::Local && pods(&arguments) == Pods::Containers {
        draft.use_containers();
    }
    if draft.can_learn() {
        learn(&mut draft, &arguments, &folder, &terminal).await?;
    } else if !start.is_given() {
        draft.remarks.push("Given the operator's command after `--`, init also learns the selectors.".into());
    }
    let text = draft.to_string();
    let written = std::fs::File::create_new(output).and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(|error| unwritable(output, &error))?;

    let marked = text.lines().enumerate().filter_map(|(index, line)| {
        let mark = line.find("  # TODO: ").or(line.find("  # GUESS: "))?;
        let key = line.trim_start().split([':', '{']).next().filter(|key| *key != "- ").unwrap_or("groups");
        Some(format!("  line {}, {key}: {}", index + 1, &line[mark + 4..]))
    });
    let path = output.to_string_lossy();
    let archives =
        arguments.pod_args.image_archive.iter().flat_map(|file| ["--image-archive".into(), file.to_string_lossy()]);
    let words: Vec<_> = [path.clone()].into_iter().chain(archives).collect();
    let next =
        format!("Next: shakedown doctor {}", shlex::try_join(words.iter().map(|word| &**word)).unwrap_or_default());
    let lines = [format!("Wrote {path}.")].into_iter().chain(marked).chain(draft.remarks).chain([next]);
    terminal.note(&lines.collect::<Vec<_>>().join("\n"));
    Ok(0)
}

/// An operator that is deployed from its manifests needs its image, unless a command stands in for that.
fn pods(Arguments { pod_args, start, .. }: &Arguments) -> Pods {
    let has_images = !pod_args.image_archive.is_empty() || start.needs_its_image();
    pod_args.pods.unwrap_or(if has_images { Pods::Containers } else { Pods::Processes })
}

/// The draft is tried from the profile's folder, so that its paths are proved too.
async fn learn(draft: &mut Draft, arguments: &Arguments, folder: &Path, terminal: &Terminal) -> Result<(), Error> {
    let mut interruption = interruptions().map_err(Error::new)?;
    let file = tempfile::Builder::new().prefix(".shakedown-draft-").tempfile_in(folder);
    let file = file.and_then(|mut file| write!(file, "{draft}").map(|()| file));
    let file = file.map_err(|error| unwritable(&arguments.output, &error))?;
    let settings = Settings {
        report_folder: Default::default(),
        fields: vec![],
        evidence: EvidenceFor::Failures,
        profile_args: ProfileArgs { profile: Some(file.path().into()), ..ProfileArgs::default() },
        cluster: arguments.cluster,
        context: arguments.context.clone(),
        kubernetes_version: arguments.kubernetes_version.clone(),
        kind_image: arguments.kind_image.clone(),
        pod_args: arguments.pod_args.clone(),
        report_dir: PathBuf::new(),
        jobs: None,
        sweep_runs: None,
        keep: false,
        verbose: false,
        confined: false,
        recorded_images: Default::default(),
    };
    let name = file.path().display().to_string();
    let text = draft.to_string();
    let failed = |why: String, log: String| {
        let files = [("draft.yaml", &text), ("draft.log", &log)]
            .map(|(end, text)| (arguments.output.with_extension(end), text));
        let kept = files.iter().filter(|(_, text)| !text.is_empty()).filter_map(|(path, text)| keep(path, text).ok());
        let kept = Vec::from_iter(kept.map(|path| path.display().to_string())).join(" and ");
        Error::new(format!(
            "{}\nNo profile was written. What there is so far is in {kept}.",
            why.replace(&name, "the draft")
        ))
    };
    let runner = Runner::prepare(&settings, &terminal.progress)
        .await
        .map_err(|error| failed(error.to_string(), String::new()))?;
    drop(file);
    let (filter, log) = (SecretFilter::new(&settings, &runner), init::OperatorLog::default());
    let learnt = init::learn(draft, &runner, &log, &terminal.doing("init".into()), interruption()).await;
    let clean = |text: String| sanitize(&filter.for_messages(None)(&text));
    learnt.map_err(|why| failed(clean(why.to_string()), clean(log.lines().join("\n"))))
}

/// Writes a new file at `path`, or with a number in its name if that is taken: the user may have edited the last one.
fn keep(path: &Path, text: &str) -> std::io::Result<PathBuf> {
    let numbered =
        (2..).map(|number| path.with_extension(format!("{number}.{}", path.extension().unwrap_or_default().display())));
    let free =
        [path.to_owned()].into_iter().chain(numbered).find(|path| path.symlink_metadata().is_err()).unwrap_or_default();
    std::fs::File::create_new(&free)?.write_all(text.as_bytes()).map(|()| free)
}

fn unwritable(path: &Path, error: &std::io::Error) -> Error {
    Error::new(format!("cannot write {}: {error}", path.display())).cure("name another file with --output")
}
