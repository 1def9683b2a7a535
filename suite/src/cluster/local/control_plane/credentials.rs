//! Keys, certificates and kubeconfigs, made afresh for each cluster and kept in its private folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{KubeConfigOptions, Kubeconfig};
use rcgen::{Certificate, KeyPair};

use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::json;

use crate::node::isolation::KUBERNETES_SERVICE;
use crate::node::network::Network;
use crate::pki::{self, Authority, Error, key_pair};

/// Somebody whom the audit log can tell apart.
#[derive(Clone, Copy)]
pub struct User {
    pub name: &'static str,
    pub kubeconfig: &'static str,
}

pub const ADMINISTRATOR: User = User { name: crate::cluster::audit::USER, kubeconfig: "kubeconfig" };
pub const NODE: User = User { name: "system:node:shakedown", kubeconfig: "node.kubeconfig" };
pub const CONTROLLER_MANAGER: User =
    User { name: "system:kube-controller-manager", kubeconfig: "controllers.kubeconfig" };
pub const SCHEDULER: User = User { name: "system:kube-scheduler", kubeconfig: "scheduler.kubeconfig" };

pub struct Credentials {
    folder: PathBuf,
    pub kubelet_tls: Arc<ServerConfig>,
}

impl Credentials {
    /// Writes the files that the control plane's flags name.
    pub fn issue(folder: &Path, network: &Network) -> Result<Self, Error> {
        let write_pair = |name: &str, (certificate, key): &(Certificate, KeyPair)| {
            fs::write(folder.join(format!("{name}.crt")), certificate.pem())?;
            fs::write(folder.join(format!("{name}.key")), key.serialize_pem())
        };
        let cluster = Authority::new("shakedown")?;
        fs::write(folder.join("ca.crt"), cluster.certificate().pem())?;
        fs::write(folder.join("ca.key"), cluster.key().serialize_pem())?;
        let addresses = [*network.api_server.ip(), network.node, KUBERNETES_SERVICE].map(|ip| ip.to_string());
        let names =
            ["", ".default", ".default.svc", ".default.svc.cluster.local"].map(|end| format!("kubernetes{end}"));
        write_pair("api-server", &cluster.server([&addresses[..], &names[..]].concat())?)?;

        let tokens = key_pair()?;
        fs::write(folder.join("tokens.key"), tokens.serialize_pem())?;
        fs::write(folder.join("tokens.pub"), tokens.public_key_pem())?;

        for user in [ADMINISTRATOR, CONTROLLER_MANAGER, SCHEDULER, NODE] {
            let (certificate, key) = cluster.client(user.name)?;
            let config = json!({
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "shakedown",
                "contexts": [{"name": "shakedown", "context": {"cluster": "shakedown", "user": user.name}}],
                "clusters": [{"name": "shakedown", "cluster": {
                    "server": format!("https://{}", network.api_server),
                    "certificate-authority-data": BASE64_STANDARD.encode(cluster.certificate().pem()),
                }}],
                "users": [{"name": user.name, "user": {
                    "client-certificate-data": BASE64_STANDARD.encode(certificate.pem()),
                    "client-key-data": BASE64_STANDARD.encode(key.serialize_pem()),
                }}],
            });
            fs::write(folder.join(user.kubeconfig), format!("{config:#}\n"))?;
        }

        // This authority signs one certificate, so the node admits the API server and nobody else.
        let callers = Authority::new("shakedown-kubelet-clients")?;
        write_pair("kubelet-client", &callers.client("kube-apiserver")?)?;
        let mut roots = RootCertStore::empty();
        roots.add(callers.certificate().der().clone())?;
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), pki::cryptography()).build()?;
        Ok(Self { folder: folder.to_owned(), kubelet_tls: cluster.tls_server(network.node.into(), clients)? })
    }

    pub fn kubeconfig(&self, user: User) -> PathBuf {
        self.folder.join(user.kubeconfig)
    }

    pub async fn client(&self, user: User) -> Result<kube::Client, Error> {
        Ok(kube::Client::try_from(self.config(user).await?)?)
    }

    pub async fn config(&self, user: User) -> Result<kube::Config, Error> {
        let kubeconfig = Kubeconfig::read_from(self.kubeconfig(user))?;
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        // The client would obey `Retry-After`, which is a whole second while the API server starts.
        config.default_retry = false;
        Ok(config)
    }
}
