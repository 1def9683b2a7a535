use rstest::rstest;

use super::*;

fn rules(rule: Value) -> Vec<Rule> {
    Rule::all(&json!({"rules": [rule]}))
}

/// Each granted rule as `verbs:resource`.
fn granted(rule: Value, shared: bool) -> String {
    let served = [
        ("", "pods", true),
        ("", "pods/exec", true),
        ("", "nodes", false),
        ("", "nodes/proxy", false),
        ("authentication.k8s.io", "tokenreviews", false),
    ];
    let served = served.map(|(group, resource, namespaced)| Served {
        group: group.into(),
        resource: resource.into(),
        namespaced,
    });
    let words =
        |list: &Value| list.as_array().into_iter().flatten().filter_map(Value::as_str).collect::<Vec<_>>().join(",");
    let granted = rule::cluster_scoped(&rules(rule), &served, shared).into_iter().map(|rule| json!(rule));
    let granted = granted
        .map(|it| format!("{}:{}{}", words(&it["verbs"]), words(&it["resources"]), words(&it["nonResourceURLs"])));
    granted.collect::<Vec<_>>().join(" ")
}

#[rstest]
#[case("*", "*", "*", "*:nodes *:nodes/proxy *:tokenreviews", "get,list,watch:nodes create:tokenreviews")]
#[case("", "pods", "*", "", "")]
#[case("", "*/exec", "create", "", "")]
#[case("", "nodes", "patch", "patch:nodes", "")]
#[case("", "nodes/metrics", "get", "get:nodes/metrics", "")]
#[case("absent.test", "things", "*", "get:things", "get:things")]
#[case("", "users", "impersonate", "", "")]
fn only_cluster_scoped_kinds_stay_cluster_wide_and_among_others_only_to_read(
    #[case] group: &str,
    #[case] resource: &str,
    #[case] verb: &str,
    #[case] alone: &str,
    #[case] shared: &str,
) {
    let rule = json!({"apiGroups": [group], "resources": [resource], "verbs": [verb], "resourceNames": null});
    assert_eq!([granted(rule.clone(), false), granted(rule, true)], [alone, shared]);
}

#[test]
fn a_url_is_only_read_among_others() {
    let rule = json!({"nonResourceURLs": ["/metrics"], "verbs": ["*"]});
    assert_eq!([granted(rule.clone(), false), granted(rule, true)], ["*:/metrics", "get:/metrics"]);
}

#[test]
fn a_binding_is_split_into_one_for_the_namespace_and_one_for_the_rest() {
    let binding = json!({"kind": "ClusterRoleBinding", "metadata": {"name": "a", "namespace": "theirs"}, "roleRef": {"name": "admin"}});
    let objects = split(&binding, &rules(json!({"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]})));
    let words = |it: &Value| format!("{} {} {}", kind(it), name(it), it["roleRef"]["name"].as_str().unwrap_or("-"));
    assert_eq!(
        objects.iter().map(words).collect::<Vec<_>>(),
        [
            "RoleBinding a-namespaced admin",
            "ClusterRole a-cluster-scoped -",
            "ClusterRoleBinding a-cluster-scoped a-cluster-scoped"
        ]
    );
    assert_eq!((&split(&binding, &[])[..], objects[0]["metadata"].get("namespace")), (&objects[..1], None));
}

#[test]
fn a_webhook_is_kept_from_objects_that_have_no_namespace() {
    let mut configuration = json!({"webhooks": [{"rules": [{}, {"scope": "*"}, {"scope": "Cluster"}]}]});
    spare_cluster_scoped_objects(&mut configuration);
    assert_eq!(configuration["webhooks"][0]["rules"], json!([{"scope": "Namespaced"}, {"scope": "Namespaced"}]));
}

#[rstest]
#[case("ours", r#"list resource "pods" in API group "" at the cluster scope"#, Some("list pods in the whole cluster"))]
#[case("ours", r#"get resource "pods" in API group "" in the namespace "b""#, Some("get pods in the namespace b"))]
#[case("ours", r#"patch resource "nodes" in API group "" at the cluster scope"#, Some("patch nodes in the whole"))]
#[case::granted_a_moment_later("ours", r#"get resource "nodes" in API group "" at the cluster scope"#, None)]
#[case::never_its_right("ours", r#"list resource "jobs" in API group "batch" at the cluster scope"#, None)]
#[case::at_home("ours", r#"list resource "pods" in API group "" in the namespace "ours""#, None)]
#[case::somebody_else("theirs", r#"list resource "pods" in API group "" at the cluster scope"#, None)]
fn only_a_denial_that_we_caused_counts(#[case] home: &str, #[case] denial: &str, #[case] said: Option<&str>) {
    let plain = format!("pods is forbidden: User \"system:serviceaccount:{home}:manager\" cannot {denial}");
    for line in [json!({"error": plain}).to_string(), plain] {
        let (denials, rule) = (
            Denials::new("ours"),
            |resource, verb| json!({"apiGroups": [""], "resources": [resource], "verbs": [verb]}),
        );
        denials.expect(Withheld {
            asked: rules(rule("*", "*")),
            granted: rules(rule("nodes", "get")),
            no_roles: false,
        });
        denials.read(line.as_bytes());
        let first = denials.first().map(|error| error.to_string());
        assert_eq!(first.is_some(), said.is_some(), "{line}");
        assert!(first.iter().zip(said).all(|(first, said)| first.contains(said)), "{first:?}");
    }
}

#[rstest]
#[case(r#"list resource "toys" in API group "toy.test" at the cluster scope"#, true)]
#[case(r#"get resource "toys" in API group "toy.test" in the namespace "b""#, true)]
#[case(r#"get resource "nodes" in API group "" at the cluster scope"#, false)]
#[case(r#"get resource "configmaps" in API group "" in the namespace "kube-system""#, false)]
fn with_no_roles_only_a_denial_of_its_own_kinds_counts(#[case] denial: &str, #[case] counts: bool) {
    let denials = Denials::new("ours");
    denials.expect(Withheld::without_roles(vec![("toys".into(), "toy.test".into())]));
    denials.read(format!("User \"system:serviceaccount:ours:manager\" cannot {denial}").as_bytes());
    assert_eq!(denials.first().map(|error| error.to_string().contains("under `run.rbac`")), counts.then_some(true));
}

#[test]
fn the_samples_kinds_and_the_usual_children_are_each_guarded_once() {
    let own = [("toys", "toy.test"), ("secrets", "")].map(|(plural, group)| (plural.to_owned(), group.to_owned()));
    let plurals: Vec<_> = guarded(&own).into_iter().map(|(plural, _)| plural).collect();
    assert_eq!(
        plurals.join(" "),
        "toys secrets pods configmaps services persistentvolumeclaims statefulsets deployments"
    );
}
