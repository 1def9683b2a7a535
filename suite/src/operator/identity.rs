//! Who a command is to the API server: a ServiceAccount of its own, with the operator's own roles.

use std::path::Path;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Api;
use kube::api::PostParams;
use serde_json::{Value, json};

use super::Error;
use super::object::{is_binding, items, kind, name};
use crate::cluster::wait::{Attempt, until};
use crate::cluster::{self, Cluster, Kind};
use crate::input;
use crate::proxy::Proxy;

const RBAC: &str = "rbac.authorization.k8s.io";
pub const ACCOUNT: &str = "shakedown-operator";
const TOKEN_SECONDS: u32 = 24 * 3600;
const TIMEOUT: Duration = Duration::from_secs(30);

/// Our ServiceAccount, with the roles and bindings of `rbac` turned to it. If `rbac` binds nothing, each role is bound.
pub fn objects(rbac: Vec<Value>, cluster: Kind) -> Vec<Value> {
    let mut objects: Vec<_> = rbac.into_iter().filter(|object| kind(object).contains("Role")).collect();
    if objects.is_empty() {
        let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
        // In somebody's real cluster, "everything" ends at the case's namespace.
        let kind = if cluster == Kind::Existing { "Role" } else { "ClusterRole" };
        let metadata = json!({"name": ACCOUNT});
        objects
            .push(json!({"apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": metadata, "rules": everything}));
    }
    if !objects.iter().any(is_binding) {
        let bind = |role: &Value| {
            json!({
                "apiVersion": format!("{RBAC}/v1"), "kind": format!("{}Binding", kind(role)),
                "metadata": {"name": name(role)},
                "roleRef": {"apiGroup": RBAC, "kind": kind(role), "name": name(role)},
                "subjects": [{"kind": "ServiceAccount"}],
            })
        };
        objects.extend(objects.iter().map(bind).collect::<Vec<_>>());
    }
    for binding in objects.iter_mut().filter(|object| is_binding(object)) {
        let for_accounts = items(binding, "/subjects").any(|subject| subject["kind"] == "ServiceAccount");
        binding["subjects"] =
            if for_accounts { json!([{"kind": "ServiceAccount", "name": ACCOUNT}]) } else { json!([]) };
    }
    objects.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": ACCOUNT}}));
    objects
}

/// Waits until the authorizer has seen the bindings among `objects`, since many operators exit at their first 403.
pub async fn await_rbac(cluster: &Cluster, objects: &[Value], namespace: &str) -> Result<(), cluster::Error> {
    for binding in objects.iter().filter(|object| is_binding(object) && object["subjects"][0].is_object()) {
        let bound =
            |role: &&Value| binding["roleRef"]["kind"] == kind(role) && binding["roleRef"]["name"] == name(role);
        let role = objects.iter().find(bound).filter(|role| role["aggregationRule"].is_null());
        let Some(rule) = role.map(|role| &role["rules"][0]).filter(|rule| rule["resources"][0].is_string()) else {
            continue;
        };
        let request = json!({
            "namespace": if kind(binding) == "RoleBinding" { namespace } else { "" }, "verb": rule["verbs"][0],
            "group": rule["apiGroups"][0], "resource": rule["resources"][0], "name": rule["resourceNames"][0],
        });
        until(format!("the binding {} to take effect", name(binding)), TIMEOUT, || async {
            let allowed = may(cluster, namespace, ACCOUNT, request.clone()).await?;
            Ok::<_, cluster::Error>(Attempt::done_if(allowed, "it is denied"))
        })
        .await?;
    }
    Ok(())
}

/// Whether a service account of `namespace`, which need not exist yet, may make a request with these attributes.
pub async fn may(cluster: &Cluster, namespace: &str, account: &str, request: Value) -> Result<bool, cluster::Error> {
    let spec = json!({
        "user": format!("system:serviceaccount:{namespace}:{account}"),
        "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{namespace}")],
        "resourceAttributes": request,
    });
    let review = serde_json::from_value(json!({"spec": spec})).expect("the API server accepted this rule");
    let answer = Api::<SubjectAccessReview>::all(cluster.client()).create(&PostParams::default(), &review).await;
    Ok(json!(answer.map_err(cluster::Error::api("check the operator's permissions"))?)["status"]["allowed"] == true)
}

pub async fn token(cluster: &Cluster, namespace: &str, account: &str) -> Result<String, Error> {
    let request = json!({"spec": {"audiences": [], "expirationSeconds": TOKEN_SECONDS}});
    let request: TokenRequest = serde_json::from_value(request).expect("this is a TokenRequest");
    let accounts = Api::<ServiceAccount>::namespaced(cluster.client(), namespace);
    let answer = accounts.create_token_request(account, &PostParams::default(), &request).await;
    let answer = json!(answer.map_err(cluster::Error::api("get a token for the operator"))?);
    Ok(answer["status"]["token"].as_str().unwrap_or_default().to_owned())
}

/// The certificates that the operator is to trust, as PEM.
pub fn authorities(cluster: &Cluster, proxy: Option<&Proxy>) -> String {
    let own = STANDARD.decode(cluster.connection.endpoint["certificate-authority-data"].as_str().unwrap_or_default());
    format!("{}{}", proxy.map_or("", |proxy| &proxy.authority), String::from_utf8_lossy(&own.unwrap_or_default()))
}

/// Writes `kubeconfig`, and the three files that a pod would have, to `folder`. Returns the token.
pub async fn write(cluster: &Cluster, proxy: Option<&Proxy>, namespace: &str, folder: &Path) -> Result<String, Error> {
    let (token, authority) = (token(cluster, namespace, ACCOUNT).await?, authorities(cluster, proxy));
    let endpoint = proxy.map_or_else(
        || cluster.connection.endpoint.clone(),
        |proxy| {
            proxy.admit(&token);
            json!({"server": format!("https://{}", proxy.address), "certificate-authority-data": STANDARD.encode(&authority)})
        },
    );
    let context = json!({"cluster": "shakedown", "user": ACCOUNT, "namespace": namespace});
    let kubeconfig = input::to_yaml(&json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "shakedown",
        "clusters": [{"name": "shakedown", "cluster": endpoint}],
        "users": [{"name": ACCOUNT, "user": {"token": token}}],
        "contexts": [{"name": "shakedown", "context": context}],
    }));
    let files =
        [("kubeconfig", kubeconfig.as_bytes()), ("token", token.as_bytes()), ("namespace", namespace.as_bytes())];
    for (file, content) in files.into_iter().chain([("ca.crt", authority.as_bytes())]) {
        std::fs::write(folder.join(file), content).map_err(Error::Files)?;
    }
    Ok(token)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(objects: &[Value]) -> Vec<&str> {
        objects.iter().map(kind).collect()
    }

    #[test]
    fn an_existing_cluster_gets_no_cluster_wide_default() {
        assert_eq!(kinds(&objects(vec![], Kind::Existing)), ["Role", "RoleBinding", "ServiceAccount"]);
        assert_eq!(kinds(&objects(vec![], Kind::Local)), ["ClusterRole", "ClusterRoleBinding", "ServiceAccount"]);
    }

    #[test]
    fn given_bindings_decide_which_roles_count() {
        let role = |name| json!({"kind": "ClusterRole", "metadata": {"name": name}});
        let subjects = json!([{"kind": "ServiceAccount", "name": "theirs", "namespace": "system"}, {"kind": "Group"}]);
        let binding = json!({"kind": "ClusterRoleBinding", "roleRef": {"name": "manager"}, "subjects": subjects});
        let objects = objects(vec![role("manager"), role("editor"), binding], Kind::Local);
        assert_eq!(kinds(&objects), ["ClusterRole", "ClusterRole", "ClusterRoleBinding", "ServiceAccount"]);
        assert_eq!(objects[2]["subjects"], json!([{"kind": "ServiceAccount", "name": ACCOUNT}]));
    }
}
