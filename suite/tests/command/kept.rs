//! A local cluster that one run keeps, and others use.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::shakedown::{Place, eventually};

/// Ends the cluster even if the test fails.
pub struct Kept(pub Pid);

impl Drop for Kept {
    fn drop(&mut self) {
        kill(self.0, Signal::SIGTERM).ok();
    }
}

#[test]
fn a_kept_cluster_serves_later_runs_of_its_profile_until_it_is_removed() {
    let place = Place::with_reference();
    place.case("first", &[]).case("faults", &["operator: restart", "onPods: {of: first, do: unready}"]);
    let said = place.run(&["run", "first.yaml", "--keep"]).stdout;
    let after = |words: &str| said.split_once(words).unwrap().1.lines().next().unwrap();
    let (kept, context) = (Kept(Pid::from_raw(after("kill ").parse().unwrap())), after("--context "));
    let run = |more: &[&str]| place.run(&[&["run", "faults.yaml", "--context", context], more].concat());
    let pods = || place.processes().iter().filter(|(_, line)| line.contains("valkey-server")).count();

    let before = pods();
    run(&[]).exits(0);
    eventually("the later run's pods to go", || pods() == before);
    run(&["--set=image=other"]).exits(2).says(&["another `local` section", &format!("kill {}", kept.0)]);
    place.edit("profile.yaml", "scope: namespace", "scope: cluster");
    run(&["--profile=profile.yaml"]).exits(2).says(&["what earlier runs have left", "drop --context"]);
    drop(kept);
    eventually("the cluster to go", || place.leftovers().is_empty());
    run(&[]).exits(2).says(&["no cluster is kept in", "add --keep"]);
}
