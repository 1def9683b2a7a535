//! A request to create, change or delete an object, as the audit log or the proxy saw it.

use kube::core::GroupVersion;

const CREATED: u16 = 201;

/// One write, whether or not it succeeded or changed anything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub group_version: GroupVersion,
    pub plural: String,
    /// Missing for an object of the whole cluster.
    pub namespace: Option<String>,
    /// Empty where the API server is to choose it.
    pub name: String,
    pub succeeded: bool,
    pub created: bool,
    /// The object was deleted or evicted.
    pub deleted: bool,
    /// For an exec, which stores nothing: its command, as the query has it.
    pub command: Option<String>,
}

impl Write {
    /// `verb` is Kubernetes' own word, and `code` the status of the answer. A dry run is no write, nor is a request
    /// for a subresource that stores nothing, but for `exec`. Events and Leases are left out.
    pub fn new(verb: &str, uri: &str, name: &str, code: u16) -> Option<Self> {
        let (path, query) = uri.split_once('?').unwrap_or((uri, ""));
        let parts: Vec<_> = path.split('/').skip(1).collect();
        let (group, version, rest) = match &parts[..] {
            ["api", version, rest @ ..] => ("", *version, rest),
            ["apis", group, version, rest @ ..] => (*group, *version, rest),
            _ => return None,
        };
        let (namespace, plural, rest) = match rest {
            ["namespaces", namespace, plural, rest @ ..] => (Some(*namespace), *plural, rest),
            [plural, rest @ ..] => (None, *plural, rest),
            [] => return None,
        };
        let subresource = rest.get(1).copied();
        let writes = ["create", "update", "patch", "delete"].contains(&verb)
            && matches!(subresource, None | Some("status" | "scale" | "resize" | "eviction"))
            && !["events", "leases"].contains(&plural)
            && !query.split('&').any(|pair| pair == "dryRun=All");
        let words = query.split('&').filter(|pair| pair.starts_with("command="));
        let command = (subresource == Some("exec") && code < 300).then(|| words.collect::<String>());
        (writes || command.is_some()).then(|| Self {
            command,
            group_version: GroupVersion::gv(group, version),
            plural: plural.to_owned(),
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
            succeeded: code < 300,
            created: code == CREATED && subresource.is_none(),
            deleted: code < 300 && (verb == "delete" || subresource == Some("eviction")),
        })
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("create", "/api/v1/namespaces/n/secrets?fieldManager=m", 201, "v1 secrets in n created")]
    #[case("create", "/api/v1/namespaces/n/secrets", 409, "v1 secrets in n")]
    #[case("patch", "/apis/x.org/v1/namespaces/n/dbs/a/status", 200, "x.org/v1 dbs in n")]
    #[case("patch", "/apis/x.org/v1/nodes/a", 201, "x.org/v1 nodes created")]
    #[case("create", "/api/v1/namespaces/n/pods/a/eviction", 201, "v1 pods in n deleted")]
    #[case("create", "/api/v1/namespaces/n/pods/a/eviction", 429, "v1 pods in n")]
    #[case("delete", "/api/v1/namespaces/n", 200, "v1 namespaces deleted")]
    #[case("delete", "/api/v1/namespaces/n/pods/a?dryRun=All", 200, "")]
    #[case("create", "/api/v1/namespaces/n/pods/a/exec?command=ls&tty=1", 101, "v1 pods in n command=ls")]
    #[case("update", "/apis/coordination.k8s.io/v1/namespaces/n/leases/a", 200, "")]
    #[case("get", "/api/v1/namespaces/n/pods/a", 200, "")]
    fn a_write_is_read_from_its_path(#[case] verb: &str, #[case] uri: &str, #[case] code: u16, #[case] wanted: &str) {
        let words = Write::new(verb, uri, "a", code).map(|it| {
            let place = it.namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
            let effect =
                [(it.created, " created"), (it.deleted, " deleted")].map(|(is, word)| if is { word } else { "" });
            let command = it.command.map(|command| format!(" {command}")).unwrap_or_default();
            format!("{} {}{place}{}{command}", it.group_version.api_version(), it.plural, effect.concat())
        });
        assert_eq!(words.unwrap_or_default(), wanted);
    }
}
