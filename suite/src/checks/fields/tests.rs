//! The field is `spec.f`. The Service, the ConfigMap and the pod show what the operator made of it.

use serde_json::{Value, json};

use super::{FieldEffects, awaits_effects, excuse};
use crate::case::{Action, Edit, FieldEdit, FieldValues};
use crate::checks::story::Story;
use crate::checks::{Status, Verdict};
use crate::history::Event;
use crate::profile::Change;

fn values(fields: Value) -> FieldValues {
    serde_json::from_value(fields).unwrap()
}

fn settled(script: &str) -> Story {
    let mut story = Story::created(1, script);
    story.build(json!({})).written("Service", "web", false).settle();
    story
}

impl Story {
    /// The operator makes every child, and gives the Service this spec.
    fn build(&mut self, service: Value) -> &mut Self {
        let owner = self.owner("demo");
        self.edit("web", json!({"apiVersion": "v1", "kind": "Service", "metadata": owner, "spec": service}));
        self.edit(
            "conf",
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": owner, "data": {"file": "limit=10"}}),
        );
        self.set("db", 1).member()
    }

    fn member(&mut self) -> &mut Self {
        let containers = json!([{"envFrom": [{"configMapRef": {"name": "conf"}}]}]);
        self.pod("db-0").edit("db-0", json!({"spec": {"initContainers": containers}}))
    }

    fn fields(&mut self, fields: Value) -> &mut Self {
        let fields = Some(FieldEdit { values: values(fields), undo: json!({}), expect_effect: vec![] });
        self.step(Action::Edit(Edit { fields, ..Edit::new(Change::Patch, vec![]) }), &[])
    }

    fn service(&mut self, spec: Value) -> &mut Self {
        self.edit("web", json!({"spec": spec}))
    }

    fn configure(&mut self, file: &str) -> &mut Self {
        self.edit("conf", json!({"data": {"file": file}}))
    }

    /// The resource is deleted and created with these fields, and its Service gets this spec.
    fn anew(&mut self, fields: Value, expects_effect: bool, service: Value) -> &mut Self {
        self.recreate(fields, expects_effect).build(service).settle()
    }

    fn recreate(&mut self, fields: Value, expects_effect: bool) -> &mut Self {
        self.step(Action::DeleteResource { foreground: false }, &["demo"]);
        ["demo", "db", "db-0", "web", "conf"].into_iter().fold(&mut *self, Self::remove).settle();
        let fields = values(fields);
        let expect_effect = fields.keys().filter(|_| expects_effect).cloned().collect();
        self.step(Action::Recreate { objects: vec![], keep_volumes: true, fields, expect_effect }, &[]);
        self.edit("demo", json!({"apiVersion": "example.org/v1", "kind": "Database"}))
    }

    fn status(&self, check: &str) -> Status {
        self.judgement().checks.iter().find(|it| it.check == check).unwrap().status
    }
}

/// `spec.f` has been set, and the Service shows it.
fn shown() -> Story {
    let mut story = settled("");
    story.fields(json!({"spec.f": "mark1a"})).service(json!({"note": "mark1a"})).settle();
    story
}

#[test]
fn a_value_that_is_set_changed_and_removed_passes() {
    let mut story = shown();
    story.fields(json!({"spec.f": "mark1b"})).service(json!({"note": "mark1b"})).settle();
    story.fields(json!({})).service(json!({"note": null})).settle();
    story.anew(json!({"spec.f": "mark1a"}), true, json!({"note": "mark1a"})).assert_passes();
    let statuses = ["edit-applied", "removal-undone", "field-read", "config-reloaded"].map(|it| story.status(it));
    assert_eq!(statuses, [Status::Held, Status::Held, Status::Held, Status::NotChecked]);
    assert_eq!(FieldEffects::of(&story.state()).seen[0], "Service web: spec.note");
}

#[test]
fn a_value_that_only_a_new_resource_has_was_ignored() {
    let mut story = settled("");
    story.fields(json!({"spec.f": "mark1a"})).settle();
    story.anew(json!({"spec.f": "mark1a"}), false, json!({"note": "mark1a"})).finish();
    story.assert_breaks("edit-applied", "`mark1a` in spec.note of Service web");
    assert!(FieldEffects::of(&story.state()).faults[0].blocked);

    let partly = json!({"note": "mark1a", "other": "mark1a"});
    shown().anew(json!({"spec.f": "mark1a"}), false, partly).finish().assert_breaks("edit-applied", "spec.other");
}

#[test]
fn a_value_is_not_missed_while_another_field_switches_it_off() {
    let (mut story, on) = (settled(""), json!({"spec.f": "mark1a", "spec.enabled": true}));
    story.fields(on.clone()).service(json!({"note": "mark1a"})).settle();
    story.fields(json!({"spec.f": "mark1a", "spec.enabled": false})).service(json!({"note": null})).settle();
    story.fields(json!({})).settle().anew(on, false, json!({"note": "mark1a"})).assert_passes();
}

#[test]
fn an_earlier_value_must_go() {
    shown()
        .fields(json!({"spec.f": "mark1b"}))
        .settle()
        .finish()
        .assert_breaks("edit-applied", "earlier value remains");
    shown().fields(json!({})).settle().finish().assert_breaks("removal-undone", "`mark1a` in spec.note");

    let mut story = settled("promises: {remembers: spec.note}");
    story.fields(json!({"spec.f": "mark1a"})).service(json!({"note": "mark1a"})).settle();
    story.fields(json!({})).settle().assert_passes();
}

#[test]
fn a_leftover_says_whether_its_child_came_with_the_edit() {
    assert!(!FieldEffects::of(&shown().fields(json!({})).settle().state()).faults[0].in_new_children);

    let mut story = settled("");
    let extra =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": story.owner("demo"), "spec": {"a": "mark1a"}});
    story.fields(json!({"spec.f": "mark1a"})).edit("extra", extra).settle().fields(json!({})).settle();
    assert!(FieldEffects::of(&story.state()).faults[0].in_new_children);
}

#[test]
fn only_a_refusal_that_follows_the_edit_excuses_it() {
    let ignoring = |before: &str, after: &str| {
        let mut story = settled("");
        story.warn("Old", before).fields(json!({"spec.size": "mark1a"})).warn("New", after).settle();
        story.anew(json!({"spec.size": "mark1a"}), false, json!({"note": "mark1a"})).finish().judgement().verdict
    };
    assert_eq!(ignoring("", "the field is immutable"), Verdict::Pass);
    assert_eq!(ignoring("", "size stays as it is"), Verdict::Pass);
    assert_eq!(ignoring("", "the object has been modified; please try again"), Verdict::Fail);
    assert_eq!(ignoring("the field is immutable", ""), Verdict::Fail);
}

#[test]
fn a_claim_may_keep_what_it_was_born_with() {
    let mut story = settled("");
    let label = json!({"metadata": {"labels": {"a": "mark1a"}}});
    story.fields(json!({"spec.f": "mark1a"})).edit("data-db-0", label).settle();
    story.fields(json!({})).settle().assert_passes();
}

#[test]
fn only_a_field_that_must_have_an_effect_fails_for_having_none() {
    let field = json!({"spec.f": "mark1a"});
    settled("").anew(field.clone(), false, json!({})).assert_passes();
    settled("").anew(field.clone(), true, json!({})).finish().assert_breaks("field-read", "nothing reads spec.f");

    let mut story = settled("");
    story.fields(field.clone()).edit("job", json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {"a": "mark1a"}}));
    story.remove("job").settle().anew(field.clone(), true, json!({})).assert_passes();

    let mut story = settled("promises: {unmanaged: ^Service/}");
    story.anew(field, true, json!({"note": "mark1a"})).assert_passes();
}

#[test]
fn a_setting_must_reach_the_members() {
    let edited = |script: &str| {
        let mut story = settled(script);
        story.add(Event::Exec { pod: "db-0".into(), digest: "usual".into() });
        story.fields(json!({"spec.limit": 11})).configure("limit=11");
        story
    };
    let exec = |digest: &str| Event::Exec { pod: "db-0".into(), digest: digest.into() };
    edited("").settle().finish().assert_breaks("config-reloaded", "the edit of spec.limit changed ConfigMap conf");
    edited("").add(exec("usual")).settle().finish().assert_breaks("config-reloaded", "no member");
    edited("").add(exec("reload")).settle().assert_passes();
    edited("").remove("db-0").member().settle().assert_passes();
    edited("").restart("db-0").settle().assert_passes();
    edited("promises: {reloads: ^ConfigMap/conf$}").settle().assert_passes();
}

#[test]
fn an_effect_that_the_operator_has_written_into_the_spec_may_stay() {
    let verdict = |written: Value| {
        let (mut story, field, effect) = (settled(""), json!({"spec.restart": true}), json!({"type": "Restarted"}));
        story.fields(field.clone()).edit("demo", written).service(effect.clone()).settle();
        story.fields(json!({})).settle().anew(field, false, effect).finish().judgement().verdict
    };
    assert_eq!(verdict(json!({"status": {"restarted": "now"}})), Verdict::Fail);
    assert_eq!(verdict(json!({"spec": {"unrelated": "now"}})), Verdict::Fail);
    assert_eq!(verdict(json!({"spec": {"last": "Restarted"}})), Verdict::Pass);
}

#[test]
fn what_the_api_server_keeps_of_a_service_must_follow_a_change_but_not_a_removal() {
    let verdict = |later: Value| {
        let mut story = settled("");
        story.fields(json!({"spec.f": "mark1a"})).service(json!({"ipFamilyPolicy": "mark1a"})).settle();
        story.fields(later).settle().finish().judgement().verdict
    };
    assert_eq!([json!({}), json!({"spec.f": "mark1b"})].map(verdict), [Verdict::Pass, Verdict::Fail]);
}

#[test]
fn a_key_that_no_member_uses_needs_no_restart() {
    let mut story = settled("");
    let variable = json!({"valueFrom": {"configMapKeyRef": {"name": "conf", "key": "other"}}});
    story.edit("db-0", json!({"spec": {"initContainers": [{"env": [variable]}]}}));
    story.fields(json!({"spec.limit": 11})).configure("limit=11").settle().assert_passes();
}

#[test]
fn the_settings_probe_outranks_a_promise() {
    let live = |line: &str| {
        let mut story = Story::created(1, "promises: {reloads: conf}");
        story.build(json!({})).add(Event::Settings { lines: vec!["limit 10".into(), "uptime 1".into()] }).settle();
        story.fields(json!({"spec.limit": 1011})).configure("limit=1011");
        story.add(Event::Settings { lines: vec![line.into(), "uptime 2".into()] }).settle().finish();
        story
    };
    live("limit 10").assert_breaks("config-reloaded", "the `settings` probe does not show");
    assert_eq!(live("limit 1011").judgement().verdict, Verdict::Pass);
}

#[test]
fn a_difference_that_no_value_explains_counts_only_if_two_new_resources_agree() {
    let ignoring = |types: &[&str]| {
        let (mut story, field) = (settled(""), json!({"spec.external": true}));
        story.fields(field.clone()).settle();
        types.iter().for_each(|it| _ = story.anew(field.clone(), false, json!({"type": it})));
        story.finish().judgement().verdict
    };
    assert_eq!(ignoring(&["Open"]), Verdict::Pass);
    assert_eq!(ignoring(&["Open", "Other"]), Verdict::Pass);
    assert_eq!(ignoring(&["Open", "Open"]), Verdict::Fail);
}

#[test]
fn an_effect_that_stays_counts_only_if_the_value_causes_it() {
    let leaving = |fresh: Value| {
        let (mut story, field) = (settled(""), json!({"spec.external": true}));
        story.fields(field.clone()).service(json!({"type": "Open"})).settle().fields(json!({})).settle();
        story.anew(field, false, fresh).finish();
        story
    };
    leaving(json!({"type": "Open"})).assert_breaks("removal-undone", "its effect remains: `Open`");
    assert_eq!(leaving(json!({})).judgement().verdict, Verdict::Pass);
}

#[test]
fn a_value_may_break_the_application_but_taking_it_back_must_mend_it() {
    let mut story = settled("");
    story.fields(json!({"spec.f": "mark1a"})).remove("db-0").member().unready("db-0").settling();
    let Some(event @ Event::Unsettled { broken: true, .. }) = excuse(&story.judge()) else {
        panic!("it is not excused")
    };
    story.add(event);
    assert!(excuse(&story.judge()).is_none());
    story.clone().stall().assert_breaks("converges", "not ready: db-0");
    assert_eq!(story.remove("db-0").member().settle().finish().judgement().verdict, Verdict::Skipped);
}

#[test]
fn a_stall_of_healthy_pods_is_the_operators_unless_a_new_resource_stalls_too() {
    let (mut story, field) =
        (settled("ready: '!has(resource.status) || !has(resource.status.stuck)'"), json!({"spec.f": "mark1a"}));
    story.fields(field.clone()).edit("demo", json!({"status": {"stuck": true}})).settling();
    assert!(excuse(&story.judge()).is_none());
    story.add(Event::Unsettled { why: "it is stuck".into(), broken: false });
    story.edit("demo", json!({"status": {"stuck": null}})).settle();
    story.anew(field, false, json!({})).finish().assert_breaks("edit-applied", "never settled");
}

#[test]
fn a_wait_ends_early_only_when_every_effect_is_known_to_be_there() {
    let mut story = settled("");
    assert!(awaits_effects(
        &story.fields(json!({"spec.f": "mark1a"})).service(json!({"note": "mark1a"})).settling().state()
    ));
    assert!(awaits_effects(&story.settle().fields(json!({"spec.f": "mark1b"})).settling().state()));
    assert!(!awaits_effects(&story.service(json!({"note": "mark1b"})).state()));
}

#[test]
fn the_untouched_resource_gets_as_long_for_its_late_children_as_an_edit_does() {
    let mut story = Story::created(1, "");
    story.build(json!({})).settling();
    let awaits_before = |add: fn(&mut Story) -> &mut Story| {
        let mut whole = story.clone();
        add(&mut whole).history.entries.truncate(story.history.entries.len());
        awaits_effects(&whole.state())
    };
    assert!(awaits_before(|story| story.fields(json!({"spec.f": true}))));
    assert!(awaits_before(|story| story.recreate(json!({"spec.f": true}), false)));
    assert!(!awaits_before(|story| story.scale(2).settle().fields(json!({"spec.f": true}))));
}

#[test]
fn an_ordinary_value_that_stands_elsewhere_by_chance_is_not_left_over() {
    let mut story = settled("");
    story.fields(json!({"spec.pull": "Never"})).service(json!({"pull": "Never", "restart": "Never"})).settle();
    story.fields(json!({"spec.pull": "Always"}));
    story.clone().settle().finish().assert_breaks("edit-applied", "earlier value remains");
    story.service(json!({"pull": "Always"})).settle().assert_passes();
}

#[test]
fn an_operator_may_refuse_to_take_a_value_back() {
    let mut story = shown();
    story.fields(json!({})).settling();
    assert!(excuse(&story.judge()).is_none());
    assert!(matches!(excuse(&story.warn("Shrink", "it is not supported").judge()), Some(Event::Refused { .. })));
}

#[test]
fn a_counter_is_no_effect() {
    let (mut story, field) = (settled(""), json!({"spec.f": "mark1a"}));
    story.fields(field.clone()).service(json!({"edits": 1})).settle();
    story.fields(json!({})).service(json!({"edits": 2})).settle();
    story.anew(field, true, json!({})).finish().assert_breaks("field-read", "nothing reads");
}

#[test]
fn an_object_with_a_random_name_is_no_effect() {
    let (mut story, field) = (Story::created(1, ""), json!({"spec.external": true}));
    let owned = |story: &Story| json!({"apiVersion": "v1", "kind": "Role", "metadata": story.owner("demo")});
    story.edit("role-x", owned(&story)).build(json!({})).settle().fields(field.clone()).settle().remove("role-x");
    for name in ["role-y", "role-z"] {
        story.recreate(field.clone(), false).edit(name, json!({"apiVersion": "v1", "kind": "Role"}));
        story.build(json!({})).settle().remove(name);
    }
    story.assert_passes();
}
