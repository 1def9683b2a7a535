//! Probes: questions to the application, by exec, by HTTP or by a local command.

mod command;
mod exec;
mod http;
mod shell;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::io::AsyncRead;

pub use command::run;
pub use shell::{Place, Shells};

use crate::cluster::Cluster;
use crate::history::{Found, Object, Share, State};
use crate::input::{Text, Vars};
use crate::process::read_at_most;
use crate::profile::{Ask, Pattern, Probe, Role, choose};

/// More than this is a flood, not an answer.
const LONGEST_ANSWER: u64 = 8 << 20;
const LONGEST_EXCERPT: usize = 300;
/// How many questions of one probe are under way at once.
pub const AT_ONCE: usize = 6;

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
}

/// Every pod of the groups that a probe asks.
pub fn subjects(probe: &Probe, state: &State) -> Vec<Arc<Object>> {
    let groups: Vec<_> = state
        .script
        .groups
        .iter()
        .zip(&state.sizes)
        .map(|(group, size)| (group.name.as_str(), group.role, *size))
        .collect();
    choose(&probe.on, &groups).into_iter().flat_map(|group| state.pods(group)).map(|pod| pod.now.clone()).collect()
}

/// The pods that a probe may ask: the ready ones, or else those that only a readiness gate holds back.
pub fn candidates(probe: &Probe, state: &State) -> Vec<Arc<Object>> {
    let pods = subjects(probe, state).into_iter().filter(|pod| !state.ails(pod));
    let (ready, mut others): (Vec<_>, Vec<_>) = pods.partition(|pod| pod.serves());
    others.retain(|it| !it.terminating && it.pod().is_some_and(|pod| pod.containers_ready));
    if ready.is_empty() { others } else { ready }
}

impl Prober<'_> {
    /// The members, and the digest of what `progress` matches.
    pub async fn members(&self, probe: &Probe, pods: &[Arc<Object>]) -> Result<(Vec<Found>, Option<String>), String> {
        let answers = self.ask_all(probe, pods, self.vars).await?;
        let mut found: Vec<_> = answers.iter().flat_map(|(pod, answer)| find(probe, pod, answer)).collect();
        found.sort();
        found.dedup();
        match answers.first() {
            Some((pod, answer)) if found.is_empty() => Err(unmatched(pod, answer)),
            _ => Ok((found, probe.progress.as_ref().map(|pattern| digest(pattern, &answers)))),
        }
    }

    /// The part that each of `pods` has in its shards. Unless `all_answer`, one that does not answer has none.
    pub async fn leaders(&self, probe: &Probe, pods: &[Arc<Object>], all_answer: bool) -> Result<Vec<Share>, String> {
        let ask = |pod: Arc<Object>| async move { self.ask(probe, &pod, self.vars).await.map(|answer| (pod, answer)) };
        let answers: Vec<_> = stream::iter(pods.to_vec()).map(ask).buffered(AT_ONCE).collect().await;
        let mut failures = answers.iter().filter_map(|answer| answer.as_ref().err());
        if let Some(why) = failures.next().filter(|_| all_answer || answers.iter().all(Result::is_err)) {
            return Err(why.clone());
        }
        let mut shares = Vec::new();
        for (pod, answer) in answers.iter().flatten() {
            for find in &probe.find {
                shares.extend(find.pattern.captures_iter(answer).map(|found| Share {
                    shard: found.get(1).map_or("", |shard| shard.as_str()).to_owned(),
                    pod: pod.name.clone(),
                    writes: find.role == Some(Role::Leader),
                }));
            }
        }
        shares.sort();
        shares.dedup();
        match answers.iter().flatten().next() {
            Some((pod, answer)) if shares.is_empty() => Err(unmatched(pod, answer)),
            _ => Ok(shares),
        }
    }

    /// Offers the key to each of `pods` until one takes it, starting with the one whose turn it is.
    pub async fn write(&self, probe: &Probe, pods: &[Arc<Object>], turn: usize, key: &str) -> Result<(), String> {
        let mut refusal = None;
        for pod in pods.iter().cycle().skip(turn % pods.len().max(1)).take(pods.len()) {
            match self.ask(probe, pod, &self.vars.with("key", key)).await {
                Ok(_) => return Ok(()),
                Err(why) => _ = refusal.get_or_insert(why),
            }
        }
        Err(refusal.unwrap_or_else(|| format!("`on: {}` has no ready pod to ask", probe.on)))
    }

    /// Those of `keys` that the application has.
    pub async fn read(&self, probe: &Probe, pods: &[Arc<Object>], keys: &[String]) -> Result<Vec<String>, String> {
        let answers = self.ask_all(probe, pods, &self.vars.with("keys", keys)).await?;
        let words: HashSet<&str> =
            answers.iter().flat_map(|(_, answer)| answer.split(|c: char| !c.is_ascii_alphanumeric())).collect();
        Ok(keys.iter().filter(|key| words.contains(key.as_str())).cloned().collect())
    }

    async fn ask_all(
        &self,
        probe: &Probe,
        pods: &[Arc<Object>],
        vars: &Vars,
    ) -> Result<Vec<(Arc<Object>, String)>, String> {
        let first = pods.get(..1).ok_or_else(|| format!("`on: {}` has no ready pod to ask", probe.on))?;
        let pods = if probe.ask == Ask::One { first } else { pods };
        let ask = |pod: Arc<Object>| async move { self.ask(probe, &pod, vars).await.map(|answer| (pod, answer)) };
        stream::iter(pods.to_vec()).map(ask).buffered(AT_ONCE).try_collect().await
    }

    async fn ask(&self, probe: &Probe, pod: &Object, vars: &Vars) -> Result<String, String> {
        let vars = &vars
            .with("pod", json!({"name": pod.name, "uid": pod.uid, "ip": pod.pod().and_then(|pod| pod.ip.as_ref())}));
        let words = |words: &[Text]| words.iter().map(|word| render(word, vars)).collect::<Result<Vec<_>, _>>();
        let api: Api<Pod> = Api::namespaced(self.cluster.client(), self.namespace);
        let answer = async {
            match (&probe.exec, &probe.http, &probe.command) {
                (Some(command), ..) => exec::ask(self, pod, probe.container.as_deref(), words(command)?).await,
                (_, Some(request), _) => http::ask(&api, &pod.name, request, vars).await,
                (.., command) => run(self, &words(command.as_deref().unwrap_or_default())?, self.base).await,
            }
        };
        let answer = tokio::time::timeout(probe.timeout.0, answer)
            .await
            .unwrap_or_else(|_| Err(format!("no answer within {}", probe.timeout)));
        let answer = answer.and_then(|answer| match &probe.expect {
            Some(expected) if !expected.is_match(&answer) => {
                Err(format!("`{}` does not match: {}", expected.as_str(), excerpt(&answer)))
            }
            _ => Ok(answer),
        });
        answer.map_err(|why| format!("asking {pod}: {why}"))
    }
}

fn unmatched(pod: &Object, answer: &str) -> String {
    format!("no `find` pattern matches what {pod} printed: {}", excerpt(answer))
}

fn render(text: &Text, vars: &Vars) -> Result<String, String> {
    text.render(vars).map_err(|error| error.message().to_owned())
}

fn find(probe: &Probe, pod: &Object, answer: &str) -> Vec<Found> {
    let found = probe.find.iter().flat_map(|find| {
        let id = |found: regex::Captures<'_>| found.get(1).map_or(pod.name.as_str(), |id| id.as_str()).to_owned();
        find.pattern.captures_iter(answer).map(move |found| Found { id: id(found), role: find.role })
    });
    found.collect()
}

/// The order of the matches does not count, since applications list members in any.
fn digest(pattern: &Pattern, answers: &[(Arc<Object>, String)]) -> String {
    let matches = answers.iter().flat_map(|(_, answer)| pattern.find_iter(answer).map(|found| found.as_str()));
    let mut matches: Vec<_> = matches.collect();
    matches.sort_unstable();
    hex::encode(&Sha256::digest(matches.join("\n"))[..8])
}

/// Whole words from the start of an answer, so that a secret is either all there, and can be removed, or not there.
fn excerpt(answer: &str) -> String {
    let mut room = LONGEST_EXCERPT;
    let fits = |word: &&str| room.checked_sub(word.len() + 1).inspect(|left| room = *left).is_some();
    let words: Vec<_> = answer.split_whitespace().take_while(fits).collect();
    if words.is_empty() { format!("({} bytes)", answer.len()) } else { format!("\"{}\"", words.join(" ")) }
}

async fn collect(pipe: Option<impl AsyncRead + Unpin>) -> Result<String, String> {
    read_at_most(pipe, LONGEST_ANSWER).await.map_err(|error| error.to_string())
}
