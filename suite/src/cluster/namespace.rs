//! A namespace for each case.

use std::time::Duration;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, ServiceAccount};
use kube::Api;
use kube::api::{DeleteParams, ListParams};
use serde_json::json;

use super::error::Error;
use super::objects::Objects;
use super::removal;
use super::wait::{Attempt, until};

/// Operators build host names from the namespace, and those have limits.
const LONGEST_HINT: usize = 24;
const ACCOUNT_TIMEOUT: Duration = Duration::from_secs(120);

/// Six random characters that fit in any name. They have no vowels, so they spell nothing.
pub fn random_id() -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz";
    let mut random = fastrand::Rng::with_seed(getrandom::u64().unwrap_or_else(|_| fastrand::u64(..)));
    (0..6).map(|_| char::from(ALPHABET[random.usize(..ALPHABET.len())])).collect()
}

pub fn name(hint: &str) -> String {
    let plain = hint.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let stem = plain[..plain.len().min(LONGEST_HINT)].trim_matches('-');
    format!("{}-{}", if stem.is_empty() { "case" } else { stem }, random_id())
}

impl Objects {
    /// Creates the namespace, and waits for its default ServiceAccount, without which pods are refused.
    pub(super) async fn create_namespace(&self, name: &str) -> Result<(), Error> {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}), name).await?;
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), name);
        until(format!("the default ServiceAccount of {name}"), ACCOUNT_TIMEOUT, || async {
            let found = accounts.get_metadata_opt("default").await.map_err(Error::api("read a ServiceAccount"))?;
            Ok(Attempt::done_if(found.is_some(), "is the controller manager running?"))
        })
        .await
    }

    /// Deletes a namespace of ours and frees its pods and claims. Unless this `waits`, only the end of the run sees it go.
    pub async fn release(&self, name: &str, waits: bool) -> Result<(), Error> {
        let ours: Vec<_> =
            self.made.lock().iter().filter(|made| made.is_namespace() && made.name == name).cloned().collect();
        if ours.is_empty() {
            return Ok(());
        }
        // The namespace controller starts 5 s late, but a terminating namespace admits no new pod.
        self.delete(&ours).await?;
        let pods = Api::<Pod>::namespaced(self.client.clone(), name);
        let deleted = pods.delete_collection(&DeleteParams::default().grace_period(1), &ListParams::default()).await;
        deleted.map_err(Error::api(format!("delete the pods of {name}")))?;
        // A claim has a finalizer, for which the controller would come back only after another 5 s.
        let claims = Api::<PersistentVolumeClaim>::namespaced(self.client.clone(), name);
        if let Err(cause) = claims.delete_collection(&DeleteParams::default(), &ListParams::default()).await {
            tracing::debug!("the claims of {name} are left to the controller: {cause}");
        }
        if waits {
            return self.delete_and_wait(&ours, removal::TIMEOUT).await;
        }
        // To forget those that have gone keeps the last clean-up short, however long the run was.
        let all: Vec<_> = self.made.lock().iter().filter(|made| made.is_namespace()).cloned().collect();
        let _ = self.remaining(&all).await;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_hint_gives_a_fresh_valid_name() {
        let label = regex::Regex::new("^[a-z0-9][a-z0-9-]{0,29}[a-z0-9]$").unwrap();
        for hint in ["scale-down-up", "", "--", "Größe_1.yaml", &"é".repeat(40), &"x".repeat(99)] {
            assert!(label.is_match(&name(hint)), "{}", name(hint));
            assert_ne!(name(hint), name(hint));
        }
        assert!(name("scale-down-up").starts_with("scale-down-up-"));
    }
}
