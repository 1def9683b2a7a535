//! A client and a private kubeconfig for one context.

use std::path::{Path, PathBuf};
use std::time::Duration;

use http::header::{HeaderValue, USER_AGENT};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::error::{self, Error};
use crate::input;
use crate::problem::Problem;
use crate::process::Scratch;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
/// This many checks in a row must fail before the control plane counts as lost.
const MISSES: u32 = 10;
const CHECK_PAUSE: Duration = Duration::from_secs(1);

/// The way to an API server that has answered.
#[derive(Clone)]
pub struct Connection {
    pub client: Client,
    pub config: Config,
    /// Holds one context, which is the current one.
    pub kubeconfig: PathBuf,
    /// The `cluster` entry of that file: the server and how to trust it.
    pub endpoint: serde_json::Value,
    pub version: String,
}

impl Connection {
    /// Connects with the current context of `kubeconfig`. Only a cluster that is `remote` is reached through a proxy.
    pub async fn open(kubeconfig: &Path, remote: bool) -> Result<Self, Error> {
        let unusable = |cause: String| {
            Error::unusable(format!("the kubeconfig cannot be used: {cause}"), "check the context with kubectl")
        };
        let file = Kubeconfig::read_from(kubeconfig).map_err(|cause| unusable(cause.to_string()))?;
        let context = file.current_context.clone().unwrap_or_default();
        let endpoint = serde_json::json!(file.clusters.first().map(|named| &named.cluster));
        let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
        let mut config = config.map_err(|cause| unusable(cause.to_string()))?;
        config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("shakedown/", env!("CARGO_PKG_VERSION")))));
        config.proxy_url = config.proxy_url.filter(|_| remote);
        // A crate that uses us may enable a second provider, and then rustls picks none.
        #[allow(deprecated, reason = "it lacks post-quantum key exchange, but kube is built on it too")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::try_from(config.clone()).map_err(|cause| unusable(cause.to_string()))?;
        let version = version(&client).await.map_err(|cause| {
            Error::unusable(
                format!("the cluster of context `{context}` at {} does not answer: {cause}", config.cluster_url),
                "start it, or renew your credentials for it",
            )
        })?;
        Ok(Self { client, config, kubeconfig: kubeconfig.to_owned(), endpoint, version })
    }

    /// Resolves, with the cause, when the API server has stopped answering.
    pub async fn lost(&self) -> String {
        let mut misses = 0;
        loop {
            tokio::time::sleep(CHECK_PAUSE).await;
            match version(&self.client).await {
                Ok(_) => misses = 0,
                Err(cause) if misses + 1 == MISSES => return format!("the API server no longer answers: {cause}"),
                Err(_) => misses += 1,
            }
        }
    }
}

async fn version(client: &Client) -> Result<String, Problem> {
    match tokio::time::timeout(ANSWER_TIMEOUT, client.apiserver_version()).await {
        Ok(answer) => answer.map(|info| info.git_version).map_err(|cause| Problem::new(error::explain(&cause))),
        Err(_) => Err(Problem::new(format!("timed out after {} s", ANSWER_TIMEOUT.as_secs()))),
    }
}

/// A folder whose file `kubeconfig` holds one context of the user's.
pub fn private_copy(context: &str) -> Result<Scratch, Error> {
    let all = Kubeconfig::read().map_err(|cause| {
        Error::unusable(format!("your kubeconfig cannot be read: {cause}"), "point KUBECONFIG at it")
    })?;
    let folder = Scratch::new().map_err(Error::Scratch)?;
    std::fs::write(folder.path().join("kubeconfig"), input::to_yaml(&only(all, context)?)).map_err(Error::Scratch)?;
    Ok(folder)
}

/// `all` cut down to `context`, so that nothing that we start can reach another cluster with it.
fn only(mut all: Kubeconfig, context: &str) -> Result<Kubeconfig, Error> {
    let Some(wanted) = all.contexts.iter().find(|named| named.name == context).and_then(|named| named.context.clone())
    else {
        let cure = match all.contexts.as_slice() {
            [] => "point KUBECONFIG at the file that has it".to_owned(),
            known => input::nearest(context, known.iter().map(|named| &named.name)),
        };
        return Err(Error::unusable(format!("your kubeconfig has no context `{context}`"), cure));
    };
    all.contexts.retain(|named| named.name == context);
    all.clusters.retain(|named| named.name == wanted.cluster);
    all.auth_infos.retain(|named| Some(&named.name) == wanted.user.as_ref());
    all.current_context = Some(context.to_owned());
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO: &str = "
current-context: production
contexts: [{name: production, context: {cluster: p, user: p}}, {name: staging, context: {cluster: s, user: s}}]
clusters: [{name: p, cluster: {server: 'https://p.invalid'}}, {name: s, cluster: {server: 'https://s.invalid'}}]
users: [{name: p, user: {token: production-token}}, {name: s, user: {token: staging-token}}]";

    #[test]
    fn nothing_of_another_context_is_copied() {
        let text = input::to_yaml(&only(Kubeconfig::from_yaml(TWO).unwrap(), "staging").unwrap());
        assert!(text.contains("staging-token") && text.contains("current-context: staging"), "{text}");
        assert!(!text.contains("production") && !text.contains("p.invalid"), "{text}");
    }

    #[test]
    fn a_wrong_name_does_not_fall_back_to_the_current_context() {
        let error = only(Kubeconfig::from_yaml(TWO).unwrap(), "stagin").unwrap_err();
        assert_eq!(error.to_string(), "your kubeconfig has no context `stagin`\n  cure: did you mean `staging`?");
    }
}
