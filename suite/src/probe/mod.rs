//! Probes: questions to the application, by exec, by HTTP or by a local command.

mod answers;
mod command;
mod exec;
mod http;
mod shell;
mod targets;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use parking_lot::Mutex;
use serde_json::json;
use tokio::io::AsyncRead;

use answers::Acknowledgements;
pub use answers::{excerpt, shares, unmatched};
pub use command::run;
pub use shell::{ContainerRef, Shells};
use targets::Roles;
pub use targets::{everyone, outsiders};

use crate::checks::is_id_of;
use crate::cluster::Cluster;
use crate::history::{ListedMember, Object, ProbeName};
use crate::input::{Text, Vars};
use crate::process::read_at_most;
use crate::profile::{Ask, Probe, Role};

/// More than this is a flood, not an answer.
const LONGEST_ANSWER: u64 = 8 << 20;
/// How many questions of one probe are under way at once.
pub const AT_ONCE: usize = 6;
/// Every reading asks for this key too, and nothing writes it.
const UNWRITTEN_KEY: &str = "s0k0never";
const NO_SUCH_POD: &str = "no-such-pod-0";
const NO_SUCH_ADDRESS: &str = "127.255.255.254";

/// Why a probe did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// It ran to its end, and said no.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    NoAnswer(String),
}

impl Error {
    fn no_answer(cause: impl ToString) -> Self {
        Self::NoAnswer(cause.to_string())
    }

    /// A shell has the codes from 126 on for a program that it could not run, or that was killed.
    fn exited(code: Option<i32>, why: String) -> Self {
        if matches!(code, Some(1..126)) { Self::Refused(why) } else { Self::NoAnswer(why) }
    }
}

/// Asks the pods of one case.
pub struct Prober<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
    /// A kubeconfig whose namespace is the case's.
    pub kubeconfig: &'a Path,
    /// The profile's folder.
    pub base: &'a Path,
    pub vars: &'a Vars,
    pub shells: Shells,
    pub observed: Mutex<Observed>,
}

/// What the answers so far have shown.
#[derive(Default)]
pub struct Observed {
    pub roles: Roles,
    pub acknowledgements: Acknowledgements,
    /// As the history last told it.
    pub trust: HashMap<ProbeName, bool>,
    /// The roles under which pods have listed themselves.
    own_roles: HashSet<Role>,
    /// The resource's name, once a `restore` step has changed it.
    pub name: Option<String>,
}

/// A reading of the members.
pub struct Members {
    pub found: Vec<ListedMember>,
    /// Of what `progress` matches.
    pub digest: Option<String>,
    /// The probe has shown that it does more than list whatever pod is asked.
    pub discerns: bool,
}

impl Prober<'_> {
    pub async fn members(&self, probe: &Probe, pods: &[Arc<Object>]) -> Result<Members, Error> {
        let each = probe.ask == Ask::Each || probe.lists_only_the_pod_asked();
        let answers = self.ask_all(probe, pods, each, self.vars).await?;
        let (mut found, mut discerns, mut observed) = (Vec::new(), false, self.observed.lock());
        for (pod, answer) in &answers {
            let listed = answers::members(probe, pod, answer);
            let (own, others): (Vec<_>, Vec<_>) = listed.iter().partition(|member| is_id_of(&member.id, pod));
            observed.own_roles.extend(own.iter().filter_map(|member| member.role));
            discerns |= own.is_empty() || !others.is_empty() || observed.own_roles.len() > 1;
            found.extend(listed);
        }
        found.sort();
        found.dedup();
        if let Some((pod, answer)) = answers.first().filter(|_| found.is_empty()) {
            return Err(Error::NoAnswer(unmatched(pod, answer)));
        }
        let texts = answers.iter().map(|(_, answer)| answer.as_str());
        Ok(Members { found, digest: probe.progress.as_ref().map(|it| answers::digest(it, texts)), discerns })
    }

    /// Whether the `members` probe prints nothing but the pod's name, or lists any name that it is given.
    pub async fn echoes(&self, probe: &Probe, pod: &Object) -> bool {
        let mut fake_pod = pod.value();
        (fake_pod["metadata"]["name"], fake_pod["metadata"]["uid"]) = (NO_SUCH_POD.into(), NO_SUCH_POD.into());
        // An application that has yet to be joined with its peers rightly lists only its own address.
        fake_pod["status"]["podIP"] = NO_SUCH_ADDRESS.into();
        let fake_pod = Object::new(fake_pod);
        self.ask_about(probe, pod, &fake_pod, self.vars, self.base).await.is_ok_and(|answer| {
            let is_bare_name = !answer.trim().contains(char::is_whitespace) && is_id_of(answer.trim(), pod);
            is_bare_name || answers::members(probe, pod, &answer).iter().any(|member| is_id_of(&member.id, &fake_pod))
        })
    }

    /// Each of `pods` that answers the `members` probe, and whether it lists itself as a leader.
    pub async fn self_reports(&self, probe: &Probe, pods: &[Arc<Object>]) -> Vec<(Arc<Object>, bool)> {
        let report = |(pod, answer): (Arc<Object>, Result<String, Error>)| {
            let listed = answers::members(probe, &pod, &answer.ok()?);
            let leads = listed.iter().any(|member| member.role == Some(Role::Leader) && is_id_of(&member.id, &pod));
            Some((pod, leads))
        };
        self.ask_each(probe, pods).await.into_iter().filter_map(report).collect()
    }

    /// Offers a key to one pod, and returns what the probe printed.
    pub async fn write(&self, probe: &Probe, pod: &Object, key: &str) -> Result<String, Error> {
        self.ask(probe, pod, &self.vars.with("key", key)).await
    }

    /// Those of `keys` that the application has.
    pub async fn read(&self, probe: &Probe, pods: &[Arc<Object>], keys: &[String]) -> Result<Vec<String>, Error> {
        let asked: Vec<_> = [UNWRITTEN_KEY].into_iter().chain(keys.iter().map(String::as_str)).collect();
        let answers = self.ask_all(probe, pods, probe.ask == Ask::Each, &self.vars.with("keys", asked)).await?;
        for (pod, answer) in &answers {
            if let Some(line) = answer.lines().find(|line| answers::words(line).any(|word| word == UNWRITTEN_KEY)) {
                return Err(Error::NoAnswer(format!(
                    "it shows the key {UNWRITTEN_KEY}, which was never written, so it cannot detect a lost key: {pod} printed {}",
                    excerpt(line)
                )));
            }
        }
        let words: HashSet<&str> = answers.iter().flat_map(|(_, answer)| answers::words(answer)).collect();
        Ok(keys.iter().filter(|key| words.contains(key.as_str())).cloned().collect())
    }

    /// The lines that the `settings` probe prints, in an order of their own.
    pub async fn settings(&self, probe: &Probe, pods: &[Arc<Object>]) -> Result<Vec<String>, Error> {
        let answers = self.ask_all(probe, pods, probe.ask == Ask::Each, self.vars).await?;
        let lines: BTreeSet<_> = answers.iter().flat_map(|(_, answer)| answer.lines()).collect();
        Ok(lines.into_iter().map(str::to_owned).collect())
    }

    /// A question of the case's own. A `command` runs in `folder`.
    pub async fn question(&self, probe: &Probe, pods: &[Arc<Object>], folder: &Path) -> Result<(), Error> {
        let first = pods.get(..1).ok_or_else(|| Error::NoAnswer(no_ready_pod(probe)))?;
        for pod in if probe.ask == Ask::Each { pods } else { first } {
            self.ask_about(probe, pod, pod, self.vars, folder).await?;
        }
        Ok(())
    }

    /// Asks them all, whether or not some fail.
    pub async fn ask_each(&self, probe: &Probe, pods: &[Arc<Object>]) -> Vec<(Arc<Object>, Result<String, Error>)> {
        let ask = |pod: Arc<Object>| async move {
            let answer = self.ask(probe, &pod, self.vars).await;
            (pod, answer)
        };
        stream::iter(pods.to_vec()).map(ask).buffered(AT_ONCE).collect().await
    }

    async fn ask_all(
        &self,
        probe: &Probe,
        pods: &[Arc<Object>],
        each: bool,
        vars: &Vars,
    ) -> Result<Vec<(Arc<Object>, String)>, Error> {
        let first = pods.get(..1).ok_or_else(|| Error::NoAnswer(no_ready_pod(probe)))?;
        let ask = |pod: Arc<Object>| async move { self.ask(probe, &pod, vars).await.map(|answer| (pod, answer)) };
        stream::iter(if each { pods } else { first }.to_vec()).map(ask).buffered(AT_ONCE).try_collect().await
    }

    async fn ask(&self, probe: &Probe, pod: &Object, vars: &Vars) -> Result<String, Error> {
        self.ask_about(probe, pod, pod, vars, self.base).await
    }

    /// Asks `pod`, with the variable `pod` standing for `about`.
    async fn ask_about(
        &self,
        probe: &Probe,
        pod: &Object,
        about: &Object,
        vars: &Vars,
        folder: &Path,
    ) -> Result<String, Error> {
        let ip = about.pod().and_then(|pod| pod.ip.as_ref());
        let vars = self.observed.lock().name.as_ref().map_or_else(|| vars.clone(), |name| vars.with("name", name));
        let vars = &vars.with("pod", json!({"name": about.name, "uid": about.uid, "ip": ip}));
        let words = |words: &[Text]| words.iter().map(|word| render(word, vars)).collect::<Result<Vec<_>, _>>();
        let api: Api<Pod> = Api::namespaced(self.cluster.client(), self.namespace);
        let answer = async {
            match (&probe.exec, &probe.http, &probe.command) {
                (Some(command), ..) => exec::ask(self, probe, pod, words(command)?).await,
                (_, Some(request), _) => http::ask(&api, &pod.name, request, vars).await,
                (.., command) => command::run(self, &words(command.as_deref().unwrap_or_default())?, folder).await,
            }
        };
        let uses_a_shell = probe.exec.is_some() && self.cluster.local().is_none();
        let _turn = if uses_a_shell { self.shells.turn(&pod.uid, probe.timeout.0 / 4).await } else { None };
        let answer = tokio::time::timeout(probe.timeout.0, answer)
            .await
            .unwrap_or_else(|_| Err(Error::NoAnswer(format!("no answer within {}", probe.timeout))));
        let answer = answer.and_then(|answer| match &probe.expect {
            Some(expected) if !expected.is_match(&answer) => {
                Err(Error::Refused(format!("`{}` does not match: {}", expected.as_str(), excerpt(&answer))))
            }
            _ => Ok(answer),
        });
        answer.map_err(|error| match error {
            Error::Refused(why) => Error::Refused(format!("asking {pod}: {why}")),
            Error::NoAnswer(why) => Error::NoAnswer(format!("asking {pod}: {why}")),
        })
    }
}

pub fn no_ready_pod(probe: &Probe) -> String {
    format!("`on: {}` has no ready pod to ask", probe.on)
}

fn render(text: &Text, vars: &Vars) -> Result<String, Error> {
    text.render(vars).map_err(|error| Error::no_answer(error.message()))
}

async fn collect(pipe: Option<impl AsyncRead + Unpin>) -> Result<String, Error> {
    read_at_most(pipe, LONGEST_ANSWER).await.map_err(Error::no_answer)
}
