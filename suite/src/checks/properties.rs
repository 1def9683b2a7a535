//! All checks together, on random histories of a correct operator, and on those with one misdeed at their end.

use proptest::prelude::*;

use super::Verdict;
use super::story::Story;
use crate::fuzz::runs;
use crate::history::Event;
use crate::profile::Role;

#[derive(Clone, Debug)]
enum Deed {
    Scale(u32),
    DeleteWorkload,
    Write,
}

#[derive(Clone, Debug)]
struct Past {
    first: u32,
    /// Each with whether the claims' watch falls behind meanwhile.
    deeds: Vec<(Deed, bool)>,
    retains: bool,
    one_etcd: bool,
}

fn past() -> impl Strategy<Value = Past> {
    let deed =
        prop_oneof![3 => (1..13_u32).prop_map(Deed::Scale), 1 => Just(Deed::DeleteWorkload), 1 => Just(Deed::Write)];
    (1..5_u32, prop::collection::vec((deed, any::<bool>()), 0..5), any::<bool>(), any::<bool>())
        .prop_map(|(first, deeds, retains, one_etcd)| Past { first, deeds, retains, one_etcd })
}

/// A correct operator, and what it has brought about.
struct Model {
    story: Story,
    size: u32,
    keys: Vec<String>,
    retains: bool,
}

impl Model {
    fn after(past: &Past) -> Self {
        let policy = if past.retains { "retain" } else { "delete" };
        let story =
            Story::created(past.first, &format!("{{asksMembers: true, promises: {{volumesOnScaleDown: {policy}}}}}"));
        let mut model = Self { story, size: 0, keys: vec![], retains: past.retains };
        model.story.history.cluster.one_etcd = past.one_etcd;
        model.resize(past.first);
        model.read(model.size, 0).settle();
        for (deed, lags) in [(Deed::Write, false)].iter().chain(&past.deeds) {
            model.take(deed, *lags);
            model.read(model.size, 0).settle();
        }
        model
    }

    fn take(&mut self, deed: &Deed, lags: bool) {
        let size = match *deed {
            Deed::Scale(size) if size != self.size => {
                self.story.scale(size);
                size
            }
            Deed::DeleteWorkload => {
                self.story.delete_workload("db");
                (0..self.size).for_each(|ordinal| _ = self.story.remove(&format!("db-{ordinal}")));
                std::mem::take(&mut self.size)
            }
            _ => {
                self.keys.push(format!("key{}", self.keys.len()));
                self.story.write(&[self.keys.last().unwrap()]);
                return;
            }
        };
        let began = self.story.len();
        self.resize(size);
        let count = if lags { self.story.len() - began } else { 0 };
        self.story.delay_claims(count);
    }

    fn resize(&mut self, size: u32) {
        self.story.set("db", size);
        (self.size..size).for_each(|ordinal| _ = self.story.pod(&format!("db-{ordinal}")));
        for ordinal in (size..self.size).rev() {
            self.story.remove(&format!("db-{ordinal}"));
            if !self.retains {
                self.story.destroy(&format!("data-db-{ordinal}"));
            }
        }
        self.size = size;
    }

    /// The application lists so many members, and has lost so many keys.
    fn read(&mut self, members: u32, lost: usize) -> &mut Story {
        let ids: Vec<_> = (0..members).map(|ordinal| format!("db-{ordinal}")).collect();
        let [ids, keys] = [&ids[..], &self.keys[lost..]].map(|all| Vec::from_iter(all.iter().map(String::as_str)));
        self.story.members(&ids, Role::Leader).read(&keys)
    }
}

proptest! {
    #![proptest_config(runs(48))]

    #[test]
    fn a_correct_operator_passes_with_the_wanted_topology(past in past()) {
        let Model { mut story, size, .. } = Model::after(&past);
        story.assert_passes();
        let row = story.judgement().topology.remove(0);
        prop_assert_eq!((row.wanted, row.pods, row.ready, row.joined), (size, size as usize, size as usize, Some(size as usize)));
    }

    #[test]
    fn a_history_that_is_cut_short_or_has_a_gap_is_inconclusive(past in past(), place: prop::sample::Index) {
        let mut story = Model::after(&past).story;
        let mut cut = story.clone();
        cut.history.entries.truncate(place.index(story.len()) + 1);
        prop_assert_eq!(cut.judgement().verdict, Verdict::Inconclusive);
        prop_assert_eq!(story.add(Event::Gap { kind: "pods".into(), custom: false }).finish().judgement().verdict, Verdict::Inconclusive);
    }

    #[test]
    fn a_misdeed_breaks_its_check_and_no_other_whatever_came_before(past in past(), victim: prop::sample::Index) {
        let mut model = Model::after(&past);
        model.take(&Deed::Scale(model.size + 1), false);
        let (size, story) = (model.size, model.story.clone());
        let (victim, last) = (format!("db-{}", victim.index(size as usize - 1)), format!("db-{}", size - 1));
        let robbed = story.clone().destroy(&format!("data-{victim}")).drain().judgement().violations;
        // A claim that was once retained breaks `volumes` first.
        let checks = if past.retains { &["no-destroy", "volumes"][..] } else { &["no-destroy"] };
        prop_assert!(robbed.first().is_some_and(|it| checks.contains(&&*it.check) && it.message.contains(&victim)));
        story.clone().set("db", size + 1).pod(&format!("db-{size}")).drain().assert_breaks("no-runaway", "");
        story.clone().unready(&last).stall().assert_breaks("converges", &last);
        model.read(size, 1).stall().assert_breaks("data", "key0");
        model.story = story.clone();
        model.read(size - 1, 0).stall().assert_breaks("membership", &last);
        model.story = story;
        model.read(size, 0).settle().scale(size - 1).set("db", size - 1).remove(&last);
        match past.retains {
            true => model.story.destroy(&format!("data-{last}")),
            false => model.story.scale(size).set("db", size).pod(&last),
        }
        .drain()
        .assert_breaks("volumes", &last);
    }
}
