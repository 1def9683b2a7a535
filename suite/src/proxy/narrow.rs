//! Shows an operator that watches every namespace only its case's, so that several copies can share a cluster.
//!
//! A request that could meet another copy, or another case's objects, is never forwarded.

use http::request::Parts;
use tokio::sync::watch;

use super::request::{Parsed, query, set_query};
use crate::case::Verb;

/// Kinds of the whole cluster that no case in a shared cluster changes.
const READABLE: [&str; 6] =
    ["nodes", "storageclasses", "csidrivers", "priorityclasses", "customresourcedefinitions", "apiservices"];
/// Requests for these store nothing.
const QUESTIONS: [&str; 5] = [
    "tokenreviews",
    "subjectaccessreviews",
    "selfsubjectaccessreviews",
    "selfsubjectrulesreviews",
    "selfsubjectreviews",
];

/// What a request can get to.
#[derive(Debug, PartialEq)]
enum Reach {
    Harmless,
    /// The objects of its kind in all namespaces, if that kind has namespaces.
    EveryNamespace,
    Beyond,
}

fn reach(parsed: &Parsed, own: &str) -> Reach {
    let (verb, plural) = (parsed.call.verb, parsed.plural.as_str());
    let reads = matches!(verb, Verb::Get | Verb::List | Verb::Watch);
    let is_own_namespace = plural == "namespaces" && parsed.call.name == own;
    match &parsed.namespace {
        Some(namespace) if namespace == own => Reach::Harmless,
        None if QUESTIONS.contains(&plural) || (reads && (READABLE.contains(&plural) || is_own_namespace)) => {
            Reach::Harmless
        }
        None if reads && parsed.call.name.is_empty() => Reach::EveryNamespace,
        _ => Reach::Beyond,
    }
}

pub struct View {
    namespace: String,
    /// The first request that went beyond it.
    pub left_by: watch::Sender<Option<String>>,
}

impl View {
    pub fn new(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), left_by: watch::Sender::new(None) }
    }

    /// Returns once `request` is narrowed, or never. Its path stays, so it needs the same permission as before.
    pub async fn narrow(&self, parsed: &Parsed, request: &mut Parts, client: &kube::Client) {
        match reach(parsed, &self.namespace) {
            Reach::Harmless => {}
            Reach::EveryNamespace if is_namespaced(parsed, client).await => {
                let theirs = query(request, "fieldSelector").filter(|it| !it.is_empty()).map(|it| it + ",");
                let selector = format!("{}metadata.namespace={}", theirs.unwrap_or_default(), self.namespace);
                set_query(request, &[("fieldSelector", &selector)]);
            }
            Reach::EveryNamespace | Reach::Beyond => {
                let what = format!("{} {}", request.method, request.uri.path());
                self.left_by.send_modify(|first| _ = first.get_or_insert(what));
                std::future::pending().await
            }
        }
    }
}

async fn is_namespaced(parsed: &Parsed, client: &kube::Client) -> bool {
    let kinds = match parsed.api_version() {
        version if version.contains('/') => client.list_api_group_resources(&version).await,
        version => client.list_core_api_resources(&version).await,
    };
    kinds.is_ok_and(|kinds| kinds.resources.iter().any(|kind| kind.name == parsed.plural && kind.namespaced))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("PUT /apis/apps/v1/namespaces/own/statefulsets/a/status", Reach::Harmless)]
    #[case("GET /api/v1/namespaces/own", Reach::Harmless)]
    #[case("GET /api/v1/nodes?watch=true", Reach::Harmless)]
    #[case("POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews", Reach::Harmless)]
    #[case("GET /api/v1/pods?watch=true", Reach::EveryNamespace)]
    #[case("GET /api/v1/watch/pods", Reach::EveryNamespace)]
    #[case("GET /api/v1/namespaces/other/pods", Reach::Beyond)]
    #[case("GET /api/v1/namespaces/other", Reach::Beyond)]
    #[case("DELETE /api/v1/namespaces/own", Reach::Beyond)]
    #[case("PATCH /api/v1/nodes/a", Reach::Beyond)]
    #[case("GET /api/v1/persistentvolumes/a", Reach::Beyond)]
    #[case("POST /apis/rbac.authorization.k8s.io/v1/clusterroles", Reach::Beyond)]
    #[case("PUT /apis/coordination.k8s.io/v1/namespaces/default/leases/a", Reach::Beyond)]
    fn a_request_reaches(#[case] line: &str, #[case] expected: Reach) {
        let (method, uri) = line.split_once(' ').unwrap();
        let request = http::Request::builder().method(method).uri(uri).body(()).unwrap().into_parts().0;
        assert_eq!(reach(&Parsed::new(&request, b"").unwrap(), "own"), expected);
    }
}
