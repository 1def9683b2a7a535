use serde_json::json;

use super::chart::{BarState, Change, Mark, Omitted, Role};
use super::trim::{MOST_LANES, MOST_MARKS};
use super::*;
use crate::checks::story::Story;
use crate::profile;

fn timeline(story: &Story) -> Timeline {
    Timeline::new(&story.history, &story.judgement())
}

fn chart(story: &Story) -> Chart {
    serde_json::from_str(timeline(story).json()).unwrap()
}

fn marks<'a>(chart: &'a Chart, name: &str) -> Vec<&'a Mark> {
    chart.marks.iter().filter(|mark| chart.lanes[mark.lane].name == name).collect()
}

/// For each pod called `db-2` in turn, the lanes that it mounted.
fn mounts(story: &Story) -> Vec<Vec<usize>> {
    chart(story).lanes.into_iter().filter(|lane| lane.name == "db-2").map(|lane| lane.mounts).collect()
}

fn shrunk() -> Story {
    let mut story = Story::settled(3, "promises: {volumesOnScaleDown: delete}");
    story.scale(2).set("db", 2).remove("db-2").scale(3);
    story
}

#[test]
fn two_pods_share_a_reused_volume() {
    for one_etcd in [true, false] {
        let mut story = shrunk();
        story.history.cluster.one_etcd = one_etcd;
        story.set("db", 3).pod("db-2").drain().remove("db-2").destroy("data-db-2").pod("db-2");
        let [old, returned, third] = &mounts(&story)[..] else { panic!() };
        assert!(old.len() == 1 && old == returned && third.len() == 1 && third != old);
        let volume = &chart(&story).lanes[old[0]];
        assert_eq!((volume.role, volume.group), (Role::Volume, Some(0)));
    }
}

#[test]
fn a_lagging_claim_watch_is_not_drawn_as_a_reuse() {
    for one_etcd in [true, false] {
        let mut story = shrunk();
        story.history.cluster.one_etcd = one_etcd;
        story.destroy("data-db-2").set("db", 3).pod("db-2").delay_claims(6).settle();
        let [old, returned] = &mounts(&story)[..] else { panic!() };
        assert!(old.len() == 1 && returned.len() == 1 && old != returned);
    }
}

#[test]
fn a_mark_tells_what_changed_and_who_deleted() {
    let chart = chart(shrunk().destroy("data-db-2"));
    let resized = marks(&chart, "db")[1];
    assert_eq!(resized.says, "shrank from 3 to 2 replicas");
    assert_eq!(resized.changes, [Change("spec.replicas".into(), Some("3".into()), Some("2".into()))]);
    assert_eq!(marks(&chart, "data-db-2").last().unwrap().notes, ["deleted by someone"]);
    let tallies: Vec<_> = chart.groups[0].tallies.iter().map(|count| (count.ready, count.wanted)).collect();
    assert_eq!(tallies, [(0, 3), (1, 3), (2, 3), (3, 3), (3, 2), (2, 2), (2, 3)]);
    assert_eq!(chart.cut, Omitted::default());
}

#[test]
fn like_readings_share_a_mark_unless_one_is_evidence() {
    let mut story = Story::settled(2, "asksMembers: true");
    story.history.entries.pop();
    story.members(&["db-0", "db-1"], profile::Role::Leader).settle().write(&["a", "b", "c"]).read(&["a", "b", "c"]);
    for _ in 0..50 {
        story.members(&["ip-of-db-0"], profile::Role::Leader);
    }
    let chart = chart(story.stall());
    let says = |name| marks(&chart, name).iter().map(|mark| mark.says.clone()).collect::<Vec<_>>();
    assert_eq!(says("members"), ["2 of 2 pods joined", "1 of 2 pods joined", "1 of 2 pods joined"]);
    assert_eq!(says("data"), ["wrote 3 keys", "3 of 3 keys read"]);
    let last = marks(&chart, "members")[2];
    assert_eq!(last.notes, ["not a member: db-1", "leader: db-0"]);
    assert!(chart.violations[0].evidence.contains(&last.entry));
}

#[test]
fn a_huge_history_is_cut_but_its_evidence_is_not() {
    let mut story = shrunk();
    for round in 0..MOST_MARKS {
        story.set("db", round as u32 % 2 + 2).edit("db", json!({"spec": {"noise": format!("{round:x<400}")}}));
        let name = format!("config-{round}");
        story.edit(&name, json!({"apiVersion": "v1", "kind": "ConfigMap"})).remove(&name);
    }
    story.pod("db-2").drain().assert_breaks("volumes", "stale");
    let (chart, bytes) = (chart(&story), timeline(&story).json().len());
    assert!(chart.marks.len() <= MOST_MARKS && chart.lanes.len() <= MOST_LANES && bytes < 1 << 20, "{bytes}");
    assert!(chart.cut.events > MOST_MARKS && chart.cut.lanes > MOST_LANES, "{:?}", chart.cut);
    for entry in &chart.violations[0].evidence {
        assert!(chart.marks.iter().any(|mark| mark.entry == *entry), "entry {entry} was cut");
    }
    assert!(matches!(&mounts(&story)[..], [old, returned] if old.len() == 1 && old == returned));
    assert!(marks(&chart, "db").iter().any(|mark| mark.torn), "a bar would claim a state that it does not know");
    assert!(matches!(marks(&chart, "db-2")[1].bar, Some((BarState::Gone, _))));
}

#[test]
fn details_give_way_before_events_do() {
    let mut story = Story::settled(1, "");
    for round in 0..100 {
        let fields = (0..40).map(|field| (field.to_string(), json!(format!("{round:x<300}"))));
        story.edit("demo", json!({"status": fields.collect::<serde_json::Map<_, _>>()}));
    }
    let chart = chart(story.finish());
    assert!(chart.cut.events == 0 && chart.cut.details > 0, "{:?}", chart.cut);
    assert_eq!(marks(&chart, "demo").last().unwrap().notes, ["10 more lines left out."]);
}

#[test]
fn it_is_read_back_unless_it_is_newer_or_broken() {
    let timeline = timeline(&shrunk());
    let stored = serde_json::to_value(&timeline).unwrap();
    assert_eq!(Timeline::deserialize(&stored).unwrap().json(), timeline.json());
    for (patch, complaint) in [(json!({"format": 2}), "format 2"), (json!({"lanes": []}), "lane that it lacks")] {
        let mut stored = stored.clone();
        json_patch::merge(&mut stored, &patch);
        assert!(Timeline::deserialize(stored).unwrap_err().to_string().contains(complaint));
    }
}
