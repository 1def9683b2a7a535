//! What this machine has of all that the clusters need. Only what the chosen one needs can be wrong.

use std::path::Path;

use indicatif::MultiProgress;
use kube::config::Kubeconfig;
use tokio::process::Command;

use super::{Outcome, Part};
use crate::cluster::{self, Kind};
use crate::input::nearest;
use crate::profile::local::Pods;
use crate::runner::Settings;
use crate::{process, programs};

/// Fetches the control plane if the cluster is local and the cache lacks it.
pub async fn parts(settings: &Settings, needs_isolation: bool, progress: &MultiProgress) -> Vec<Part> {
    let on_kind = settings.cluster == Kind::Kind;
    let mut parts = match settings.cluster {
        Kind::Local => control_plane(settings.kubernetes_version.as_deref(), progress).await,
        Kind::Kind => vec![],
        Kind::Existing => vec![context(settings.context.as_deref().unwrap_or_default())],
    };
    if settings.cluster == Kind::Local {
        if settings.pod_args.pods == Some(Pods::Containers) {
            parts.push(match programs::container_runtime(progress).await {
                Ok(path) => Part::proved("container runtime", path.display()),
                Err(error) => Part::wrong("container runtime", error),
            });
        }
        let note = "this user cannot make them; only containers, `local.isolated` and `operator.deploy` need them";
        let needs_isolation = needs_isolation || settings.pod_args.pods == Some(Pods::Containers);
        parts.push(optional(user_namespaces().await, !needs_isolation, note));
    }
    let docker = match cluster::Engine::find().await {
        Ok(engine) => Part::proved(engine.provider(), "its engine answers"),
        Err(error) => Part::wrong("docker", error),
    };
    parts.push(optional(docker, !on_kind, "it is not installed or not running; only --cluster kind needs it"));
    let kind = installed("kind", "install it as https://kind.sigs.k8s.io describes, or use --cluster local");
    parts.push(optional(kind, !on_kind, "it is not on PATH; only --cluster kind needs it"));
    for (tool, user) in [("kubectl", "`deploy.kustomize`"), ("helm", "`deploy.helm`")] {
        let note = format!("it is not on PATH; it is fetched when {user} needs it");
        parts.push(optional(installed(tool, "install it"), true, &note));
    }
    parts
}

/// If the run can do without a part that is wrong, `note` takes its place.
fn optional(part: Part, is_optional: bool, note: &str) -> Part {
    if is_optional && part.outcome == Outcome::Wrong { Part::noted(part.name, note) } else { part }
}

fn installed(program: &str, cure: &str) -> Part {
    match process::find(program, Path::new("/")) {
        Ok(path) => Part::proved(program, path.display()),
        Err(_) => Part::wrong(program, "it is not on PATH").cure(cure),
    }
}

async fn control_plane(version: Option<&str>, progress: &MultiProgress) -> Vec<Part> {
    let programs = match programs::control_plane(version, progress).await {
        Ok(programs) => programs,
        Err(error) => return vec![Part::wrong("programs", error)],
    };
    let check = async |name: &str, program: &Path| {
        let mut command = Command::new(program);
        command.arg("--version");
        let cure = "remove its folder to have it fetched again, or name one that runs here in KUBEBUILDER_ASSETS";
        match process::output(command, None).await {
            Ok(text) => {
                Part::proved(name, format!("{}, at {}", text.lines().next().unwrap_or_default(), program.display()))
            }
            Err(error) => Part::wrong(name, error).cure(cure),
        }
    };
    <[Part; 2]>::from(tokio::join!(check("etcd", &programs.etcd), check("kubernetes", &programs.api_server))).into()
}

fn context(name: &str) -> Part {
    let wrong = |problem: String| Part::wrong("context", problem);
    let names: Vec<_> = match Kubeconfig::read() {
        Ok(config) => config.contexts.into_iter().map(|context| context.name).collect(),
        Err(cause) => return wrong(format!("your kubeconfig cannot be read: {cause}")).cure("point KUBECONFIG at it"),
    };
    if names.iter().any(|known| known == name) {
        return Part::proved("context", format!("your kubeconfig has {name}"));
    }
    let cure = if names.is_empty() { "point KUBECONFIG at one that has".to_owned() } else { nearest(name, names) };
    wrong(format!("your kubeconfig has no context `{name}`")).cure(cure)
}

/// AppArmor may allow a user namespace and deny all rights in it, so a network namespace is made there too.
#[allow(unsafe_code)]
async fn user_namespaces() -> Part {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", ":"]);
    #[cfg(target_os = "linux")]
    {
        use nix::sched::{CloneFlags, unshare};
        let enter = || Ok(unshare(CloneFlags::CLONE_NEWUSER).and_then(|()| unshare(CloneFlags::CLONE_NEWNET))?);
        // SAFETY: the closure only makes system calls.
        unsafe { command.pre_exec(enter) };
    }
    let cure = "on Ubuntu, `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`; or use --cluster kind";
    match command.status().await {
        Ok(_) => Part::proved("user namespaces", "this user can make them"),
        Err(cause) => Part::wrong("user namespaces", format!("this user cannot make them: {cause}")).cure(cure),
    }
}
