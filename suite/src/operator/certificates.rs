//! Serving certificates for webhooks, where there is no cert-manager to issue them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::Error;
use super::object::{annotation, group, kind, name, webhook_clients};
use super::placement::INJECT_CA;
use crate::pki;

pub const CERT_MANAGER: &str = "cert-manager.io";

/// Signs every certificate of one run.
pub struct Authority(pki::Authority);

impl Authority {
    pub fn new() -> Result<Self, rcgen::Error> {
        pki::Authority::new("Shakedown webhook authority").map(Self)
    }

    /// The value for a `caBundle`.
    pub fn bundle(&self) -> Value {
        STANDARD.encode(self.0.certificate().pem()).into()
    }

    /// The names and contents of the files that a server for `hosts` needs.
    pub fn issue(&self, hosts: Vec<String>) -> Result<[(&'static str, String); 3], Error> {
        let (certificate, key) = self.0.peer(hosts).map_err(Error::Certificate)?;
        Ok([("tls.crt", certificate.pem()), ("tls.key", key.serialize_pem()), ("ca.crt", self.0.certificate().pem())])
    }

    /// `objects` as cert-manager would leave them: a Secret for each Certificate, and each `caBundle` filled in.
    pub fn stand_in(&self, objects: Vec<Value>) -> Result<Vec<Value>, Error> {
        let mut done = Vec::new();
        for mut object in objects {
            if annotation(&object, INJECT_CA).is_some() {
                webhook_clients(&mut object).into_iter().for_each(|client| client["caBundle"] = self.bundle());
            }
            match (group(&object), kind(&object)) {
                (CERT_MANAGER, "Certificate") => done.push(self.secret(&object)?),
                (CERT_MANAGER, _) => {}
                _ => done.push(object),
            }
        }
        Ok(done)
    }

    fn secret(&self, certificate: &Value) -> Result<Value, Error> {
        let spec = &certificate["spec"];
        let Some(secret) = spec["secretName"].as_str() else {
            let problem = format!("the Certificate {} names no Secret", name(certificate));
            return Err(Error::start(problem, "give it a `spec.secretName`", ""));
        };
        let hosts = ["dnsNames", "ipAddresses"].into_iter().filter_map(|key| spec[key].as_array()).flatten();
        let files = self.issue(hosts.filter_map(|host| host.as_str().map(str::to_owned)).collect())?;
        let data: Value = files.into_iter().map(|(file, text)| (file, STANDARD.encode(text))).collect();
        let metadata = json!({"name": secret, "namespace": certificate["metadata"]["namespace"]});
        Ok(json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/tls", "data": data,
        }))
    }
}

#[cfg(test)]
mod tests {
    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, UnixTime};

    use super::*;

    #[test]
    fn the_injected_bundle_trusts_the_issued_secret_for_its_names_only() {
        let objects = vec![
            json!({"apiVersion": "cert-manager.io/v1", "kind": "Issuer"}),
            json!({"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": {"namespace": "n"},
                "spec": {"secretName": "serving", "dnsNames": ["hook.n.svc"]}}),
            json!({"kind": "CustomResourceDefinition", "metadata": {"annotations": {INJECT_CA: "n/c"}},
                "spec": {"conversion": {"strategy": "Webhook", "webhook": {"clientConfig": {}}}}}),
            json!({"kind": "MutatingWebhookConfiguration", "webhooks": [{"clientConfig": {"caBundle": "own"}}]}),
        ];
        let [secret, crd, untouched] = Authority::new().unwrap().stand_in(objects).unwrap().try_into().unwrap();
        assert_eq!(secret["metadata"], json!({"name": "serving", "namespace": "n"}));
        assert_eq!(untouched["webhooks"][0]["clientConfig"]["caBundle"], "own");

        let der =
            |text: &Value| CertificateDer::from_pem_slice(&STANDARD.decode(text.as_str().unwrap()).unwrap()).unwrap();
        let mut roots = rustls::RootCertStore::empty();
        roots.add(der(&crd["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"])).unwrap();
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), pki::cryptography()).build().unwrap();
        let trusts = |host: &'static str| {
            let leaf = der(&secret["data"]["tls.crt"]);
            verifier.verify_server_cert(&leaf, &[], &host.try_into().unwrap(), &[], UnixTime::now()).is_ok()
        };
        assert!(trusts("hook.n.svc") && !trusts("other.n.svc"));
    }
}
