//! What this machine has of all that the clusters need. Only what the chosen one needs can be wrong.

use std::path::Path;

use indicatif::MultiProgress;
use kube::config::Kubeconfig;
use tokio::process::Command;

use super::Part;
use crate::cluster::{self, Kind};
use crate::input::nearest;
use crate::runner::Settings;
use crate::{process, programs};

/// Fetches the control plane if the cluster is local and the cache lacks it.
pub async fn parts(settings: &Settings, needs_isolation: bool, progress: &MultiProgress) -> Vec<Part> {
    let on_kind = settings.cluster == Kind::Kind;
    let mut parts = match settings.cluster {
        Kind::Local => control_plane(settings.kubernetes_version.as_deref(), progress).await,
        Kind::Kind => vec![],
        Kind::Existing => vec![part("context", context(settings.context.as_deref().unwrap_or_default()), None)],
    };
    if settings.cluster == Kind::Local {
        let spare = (!needs_isolation).then_some("only `local.isolated` and `operator.deploy` need them");
        parts.push(part("user namespaces", user_namespaces().await, spare));
    }
    let spare = (!on_kind).then_some("only --cluster kind needs it");
    let docker = cluster::docker().await.map(|_| "its engine answers".to_owned()).map_err(|error| error.to_string());
    parts.push(part("docker", docker, spare));
    let cure = "install it as https://kind.sigs.k8s.io describes, or use --cluster local";
    parts.push(part("kind", installed("kind").map_err(|problem| format!("{problem}\n  cure: {cure}")), spare));
    for (tool, user) in [("kubectl", "`deploy.kustomize`"), ("helm", "`deploy.helm`")] {
        parts.push(part(tool, installed(tool), Some(&format!("it is fetched when {user} needs it"))));
    }
    parts
}

/// `spare` says why the run can do without it.
fn part(name: &str, found: Result<String, String>, spare: Option<&str>) -> Part {
    match (found, spare) {
        (Ok(text), _) => Part::proved(name, text),
        (Err(why), None) => Part::wrong(name, why),
        (Err(why), Some(spare)) => {
            Part::noted(name, format!("{}; {spare}", why.split([':', '\n']).next().unwrap_or(&why)))
        }
    }
}

fn installed(program: &str) -> Result<String, String> {
    let found = process::find(program, Path::new("/"));
    found.map(|path| path.display().to_string()).map_err(|_| "it is not on PATH".to_owned())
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
            Err(error) => Part::wrong(name, format!("{error}\n  cure: {cure}")),
        }
    };
    <[Part; 2]>::from(tokio::join!(check("etcd", &programs.etcd), check("kubernetes", &programs.api_server))).into()
}

fn context(name: &str) -> Result<String, String> {
    let config = Kubeconfig::read();
    let config =
        config.map_err(|cause| format!("your kubeconfig cannot be read: {cause}\n  cure: point KUBECONFIG at it"))?;
    let names: Vec<_> = config.contexts.iter().map(|context| context.name.as_str()).collect();
    if names.contains(&name) {
        return Ok(format!("your kubeconfig has {name}"));
    }
    let cure = if names.is_empty() { "point KUBECONFIG at one that has".to_owned() } else { nearest(name, names) };
    Err(format!("your kubeconfig has no context `{name}`\n  cure: {cure}"))
}

/// AppArmor may allow a user namespace and deny all rights in it, so a network namespace is made there too.
#[allow(unsafe_code)]
async fn user_namespaces() -> Result<String, String> {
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
    let made = command.status().await.map_err(|cause| format!("this user cannot make them: {cause}\n  cure: {cure}"));
    made.map(|_| "this user can make them".to_owned())
}
