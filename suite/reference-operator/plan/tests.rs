use rstest::rstest;

use super::simulation::{BROKEN, Simulation};
use crate::action::Action;
use crate::defect::Defect;
use crate::resource::{Policy, Rollout};
use crate::world::{Owner, Pod};

const ALL: usize = usize::MAX;

fn followers_per_leader(sim: &Simulation) -> Vec<usize> {
    let servers = |leads| sim.world.pods.iter().filter(move |pod| pod.group.leads() == leads).filter_map(Pod::serving);
    let count = |ip: String| servers(false).filter(|follower| follower.follows.as_ref() == Some(&ip)).count();
    servers(true).map(|leader| count(leader.address.ip.to_string())).collect()
}

fn recreate(sim: &mut Simulation, template: &str) {
    sim.world.spec.rollout = Rollout::Recreate;
    sim.world.template = template.into();
}

#[rstest]
#[case(Defect::None, "demo-rep0", true)]
#[case(Defect::CountAsIndex, "demo-rep0", false)]
#[case(Defect::CountAsIndex, "demo-rep2", true)]
fn a_deleted_set_returns_to_its_claims(#[case] defect: Defect, #[case] name: &str, #[case] returns: bool) {
    let mut sim = Simulation::new(&[2, 2, 2], 0, defect);
    let claims = sim.claim_uids();
    sim.world.sets.retain(|set| set.id.name != name);
    assert_eq!(sim.settle(), returns);
    assert_eq!(sim.keys(), if returns { 60 } else { 40 });
    assert_eq!(sim.claim_uids(), claims);
}

#[test]
fn a_set_that_was_deleted_and_shrunk_at_once_returns_to_be_drained() {
    let mut sim = Simulation::new(&[3, 2], 0, Defect::None);
    sim.world.sets.clear();
    sim.world.spec.leaders.pop();
    sim.world.spec.leaders[0].replicas = 1;
    assert!(sim.settle());
    assert_eq!((sim.keys(), sim.world.pods.len(), sim.world.claims.len()), (50, 1, 1));
}

#[rstest]
#[case(Defect::None, [2, 2, 1])]
#[case(Defect::PairByOrdinal, [1, 1, 1])]
fn followers_outnumber_leaders(#[case] defect: Defect, #[case] spread: [usize; 3]) {
    let mut sim = Simulation::new(&[1, 1, 1], 3, defect);
    sim.world.spec.followers = 5;
    assert!(sim.settle());
    assert_eq!(followers_per_leader(&sim), spread);
}

#[test]
fn followers_find_a_leader_that_moved_and_leave_one_that_goes() {
    let mut sim = Simulation::new(&[2], 4, Defect::None);
    sim.world.pods.retain(|pod| pod.id.name != "demo-rep0-1");
    assert!(sim.settle());
    assert_eq!((followers_per_leader(&sim), sim.did("follower-0"), sim.did("follower-2")), (vec![2, 2], false, false));
    sim.world.spec.leaders[0].replicas = 1;
    assert!(sim.settle());
    assert_eq!(followers_per_leader(&sim), [4]);
}

#[rstest]
#[case(Defect::None, 12)]
#[case(Defect::DrainByStatus, 10)]
fn recreate_moves_every_key_to_a_new_set(#[case] defect: Defect, #[case] size: u16) {
    let mut sim = Simulation::new(&[size], 0, defect);
    let old = sim.claim_uids();
    recreate(&mut sim, "b");
    assert!(sim.settle());
    assert_eq!((sim.keys(), sim.most_pods), (10 * u64::from(size), 2 * usize::from(size)));
    assert!(!sim.sizes().contains_key("demo-rep0"));
    assert!(sim.claim_uids().iter().all(|uid| !old.contains(uid)));
}

#[test]
fn drain_by_status_grows_an_old_set_of_twelve() {
    let mut sim = Simulation::new(&[12], 0, Defect::DrainByStatus);
    recreate(&mut sim, "b");
    assert!(!sim.settle());
    assert!(sim.did("resize StatefulSet demo-rep0 from 12 to 13") && sim.did("from 13 to 15"));
}

#[rstest]
fn an_interrupted_recreate_stays_within_twice_the_size(
    #[values(1, 2, 3, 4, 5, 6)] passes: usize,
    #[values("a", "c")] next: &str,
    #[values(Rollout::Rolling, Rollout::Recreate)] rollout: Rollout,
) {
    let mut sim = Simulation::new(&[3], 2, Defect::None);
    recreate(&mut sim, "b");
    (0..passes).for_each(|_| drop(sim.step(ALL)));
    sim.world.template = next.into();
    sim.world.spec.rollout = rollout;
    assert!(sim.settle());
    assert_eq!((sim.keys(), sim.world.pods.len(), sim.world.claims.len()), (30, 5, 5));
    assert!(sim.most_pods <= 10);
}

#[rstest]
fn a_bad_rollout_can_be_reverted(#[values(Rollout::Rolling, Rollout::Recreate)] rollout: Rollout) {
    let mut sim = Simulation::new(&[1, 1, 1], 0, Defect::None);
    sim.world.spec.rollout = rollout;
    sim.world.template = BROKEN.into();
    assert!(!sim.settle());
    assert_eq!(sim.keys(), if rollout == Rollout::Rolling { 20 } else { 30 });
    sim.world.template = "a".into();
    assert!(sim.settle());
    assert_eq!((sim.keys(), sim.world.claims.len()), (30, 3));
}

#[test]
fn rolling_takes_one_set_at_a_time() {
    let mut sim = Simulation::new(&[1, 1, 1], 1, Defect::None);
    sim.world.template = "b".into();
    let done = (0..100).any(|_| {
        assert!(sim.world.pods.iter().filter_map(Pod::serving).count() >= 3);
        sim.step(ALL).ready
    });
    assert!(done && sim.world.pods.iter().all(|pod| pod.template == "b"));
    assert_eq!(sim.keys(), 30);
}

#[rstest]
#[case(Defect::None, Policy::Delete, 1)]
#[case(Defect::None, Policy::Retain, 3)]
#[case(Defect::LateVolumeCleanup, Policy::Delete, 3)]
fn members_return_at_once(#[case] defect: Defect, #[case] policy: Policy, #[case] reused: usize) {
    let mut sim = Simulation::new(&[3], 0, defect);
    let old = sim.claim_uids();
    sim.world.spec.volumes.on_scale_down = policy;
    sim.world.spec.leaders[0].replicas = 1;
    assert!((0..10).any(|_| !sim.step(ALL).ready && sim.sizes()["demo-rep0"] == 1));
    sim.world.spec.leaders[0].replicas = 3;
    assert!(sim.settle());
    assert_eq!(sim.claim_uids().iter().filter(|uid| old.contains(uid)).count(), reused);
    assert_eq!(sim.keys(), 30);
}

#[test]
fn late_volume_cleanup_is_only_late() {
    let mut sim = Simulation::new(&[3], 0, Defect::LateVolumeCleanup);
    sim.world.spec.leaders[0].replicas = 1;
    assert!(sim.settle());
    assert_eq!(sim.world.claims.len(), 3);
    sim.pass_time(10);
    assert!(sim.settle());
    assert_eq!(sim.world.claims.len(), 1);
}

#[test]
fn late_volume_cleanup_is_as_late_after_a_slow_scale_down() {
    let mut sim = Simulation::new(&[3], 0, Defect::LateVolumeCleanup);
    sim.world.spec.leaders[0].replicas = 1;
    while !sim.did("as retired") {
        sim.step(1);
    }
    sim.pass_time(60);
    assert!(sim.settle());
    assert_eq!(sim.world.claims.len(), 3);
}

#[rstest]
fn a_scale_down_is_called_off_after_any_action(#[values(1, 2, 3, 4, 5, 6, 7, 8, 9)] actions: usize) {
    let mut sim = Simulation::new(&[3], 0, Defect::None);
    let old = sim.claim_uids();
    sim.world.spec.leaders[0].replicas = 1;
    for _ in 0..10 {
        sim.step(actions - sim.log.len());
    }
    let removed = sim.did("from 3 to 1");
    sim.world.spec.leaders[0].replicas = 3;
    assert!(sim.settle());
    assert_eq!(sim.keys(), 30);
    assert_eq!(sim.claim_uids().iter().filter(|uid| old.contains(uid)).count(), if removed { 1 } else { 3 });
    assert!(sim.world.pods.iter().all(|pod| pod.serving().is_some_and(|server| !server.fenced)));
    assert!(sim.world.claims.iter().all(|claim| claim.retired.is_none()));
}

#[test]
fn keys_are_never_abandoned() {
    let mut sim = Simulation::new(&[2], 0, Defect::None);
    sim.world.spec.leaders[0].replicas = 0;
    assert!(!sim.settle());
    sim.world.spec.leaders[0].replicas = 1;
    sim.world.pods[1].server = None;
    assert!(sim.step(ALL).waiting[0].contains("demo-rep0-1 must answer"));
    assert_eq!(sim.log, ["keep 0 members from being evicted"]);
}

#[rstest]
#[case(Defect::None, 3)]
#[case(Defect::ExistsMeansDone, 2)]
fn a_set_without_an_owner_is_resized(#[case] defect: Defect, #[case] size: u32) {
    let mut sim = Simulation::new(&[2, 2], 0, defect);
    sim.world.sets[0].owner = Owner::Nobody;
    assert!(sim.step(ALL).ready);
    sim.world.spec.leaders.iter_mut().for_each(|group| group.replicas = 3);
    assert_eq!(sim.settle(), size == 3);
    assert_eq!((sim.sizes()["demo-rep0"], sim.sizes()["demo-rep1"]), (size, 3));
    assert!(sim.step(ALL).waiting.iter().all(|reason| !reason.contains("demo-rep0")));
}

#[test]
fn claims_are_owned_only_while_they_are_to_go_with_the_resource() {
    let mut sim = Simulation::new(&[1], 1, Defect::None);
    for (policy, owner) in [(Policy::Delete, Owner::Us), (Policy::Retain, Owner::Nobody)] {
        sim.world.spec.volumes.on_delete = policy;
        assert!(sim.settle());
        assert_eq!(sim.world.claims.iter().map(|claim| claim.owner).collect::<Vec<_>>(), [owner; 2]);
    }
}

#[rstest]
#[case(Defect::None, 11)]
#[case(Defect::ReturningLeaderWins, 10)]
fn a_deputy_takes_the_writes_and_hands_them_back(
    #[case] defect: Defect,
    #[case] keys: u64,
    #[values(1, ALL)] limit: usize,
) {
    let mut sim = Simulation::new(&[1], 2, defect);
    sim.down.push("demo-rep0-0".into());
    sim.step(0);
    assert!(!sim.settle());
    assert_eq!(sim.writers(), ["demo-follower-0"]);
    sim.write("demo-follower-0");
    sim.down.clear();
    for _ in 0..20 {
        sim.step(limit);
        assert!(sim.writers().len() <= 1);
    }
    assert!(sim.settle());
    assert_eq!((sim.writers(), sim.keys(), followers_per_leader(&sim)), (vec!["demo-rep0-0"], keys, vec![2]));
}

#[test]
fn a_follower_refills_a_leader_that_lost_its_volume_unseen() {
    let mut sim = Simulation::new(&[1], 1, Defect::None);
    sim.world.pods.retain(|pod| !pod.group.leads());
    sim.world.claims.retain(|claim| !claim.group.leads());
    (0..3).for_each(|_| drop(sim.step(0)));
    assert!(sim.settle());
    assert_eq!(sim.keys(), 10);
}

#[test]
fn a_member_that_is_dropped_while_stopped_returns_to_be_drained() {
    let mut sim = Simulation::new(&[3], 0, Defect::None);
    sim.world.spec.stopped = true;
    assert!(!sim.settle() && sim.world.pods.is_empty());
    (sim.world.spec.stopped, sim.world.spec.leaders[0].replicas) = (false, 1);
    assert!(sim.settle());
    assert_eq!((sim.keys(), sim.world.claims.len()), (30, 1));
}

#[test]
fn a_member_that_never_starts_on_a_retained_claim_can_be_taken_back() {
    let mut sim = Simulation::new(&[2], 0, Defect::None);
    sim.world.spec.volumes.on_scale_down = Policy::Retain;
    sim.world.spec.leaders[0].replicas = 1;
    assert!(sim.settle());
    sim.down.push("demo-rep0-1".into());
    sim.world.spec.leaders[0].replicas = 2;
    assert!(!sim.settle());
    sim.world.spec.leaders[0].replicas = 1;
    assert!(sim.settle());
    assert_eq!((sim.keys(), sim.world.pods.len()), (20, 1));
}

/// To create a set with the new template rolls its orphans, just as to update one does.
#[rstest]
fn a_set_that_is_orphaned_around_the_start_of_a_rollout_waits_its_turn(#[values(false, true)] begun: bool) {
    let mut sim = Simulation::new(&[1, 1], 0, Defect::None);
    sim.world.template = "b".into();
    if begun {
        sim.step(ALL);
    }
    sim.world.sets.retain(|set| set.id.name != "demo-rep1");
    sim.world.pods.iter_mut().filter(|pod| pod.set == "demo-rep1").for_each(|pod| pod.controlled = false);
    let actions = super::plan(&sim.world, Defect::None).actions;
    let rolls =
        |it: &&Action| matches!(it, Action::CreateSet { group, .. } | Action::UpdateSet { group, .. } if group.leads());
    assert_eq!(actions.iter().filter(rolls).count(), usize::from(!begun), "{actions:?}");
    assert!(sim.settle());
}

#[test]
fn an_old_set_that_is_orphaned_as_it_shrinks_returns_to_take_its_pod_away() {
    let mut sim = Simulation::new(&[1], 0, Defect::None);
    recreate(&mut sim, "b");
    assert!((0..20).any(|_| !sim.step(ALL).ready && sim.did("resize StatefulSet demo-rep0 ")));
    sim.world.sets.retain(|set| set.id.name != "demo-rep0");
    let orphan = sim.world.pods.iter_mut().find(|pod| pod.set == "demo-rep0").unwrap();
    (orphan.controlled, orphan.terminating) = (false, false);
    assert!(sim.settle() && sim.did("create StatefulSet demo-rep0 of size 0"), "{:?}", sim.log);
    assert_eq!(sim.keys(), 10);
}

#[test]
fn an_old_set_that_is_lost_in_a_rollout_does_not_displace_its_successor() {
    let mut sim = Simulation::new(&[1], 0, Defect::None);
    recreate(&mut sim, "b");
    sim.step(ALL);
    sim.world.sets.retain(|set| set.id.name != "demo-rep0");
    let leading = |sim: &Simulation| {
        Vec::from_iter(sim.world.sets.iter().filter(|set| set.group.leads()).map(|set| set.id.clone()))
    };
    let successor = leading(&sim);
    assert!(sim.settle());
    assert_eq!((leading(&sim), sim.keys()), (successor, 10));
}
