//! `repro.sh` of real failures, run with nothing but kubectl.

use std::process::Command;

use rstest::rstest;

use crate::defects::defects;
use crate::shakedown::{Place, Ran, project, required};

const IMAGE: &str = "shakedown-reference-operator:script";

/// Builds the operator's image and loads it, as the script's heading asks.
fn load_operator(cluster: &str) {
    let (place, set) = (Place::new(), std::env::var("SHAKEDOWN_SET").unwrap_or_default());
    std::fs::copy(env!("CARGO_BIN_EXE_shakedown-reference-operator"), place.path("shakedown-reference-operator"))
        .unwrap();
    let base = set.split_whitespace().find_map(|pair| pair.strip_prefix("baseImage="));
    let mut build = Command::new("docker");
    build.args(["build", "--tag", IMAGE, "--file"]).arg(project("manifests/reference/Dockerfile"));
    Ran::of(build.args(base.map(|base| format!("--build-arg=BASE={base}"))).arg(place.path(""))).exits(0);
    Ran::of(Command::new("kind").args(["load", "docker-image", IMAGE, "--name", cluster])).exits(0);
}

#[rstest]
#[ignore = "needs a running kind cluster"]
fn kind_shows_the_bug_only_with_the_defect(
    #[values("delete-workloads", "followers-past-leaders", "recreate-rollout", "scale-down-up", "scale-up-unowned")]
    case: &str,
) {
    static LOADED: std::sync::Once = std::sync::Once::new();
    let (place, cluster) = (Place::new(), required("SHAKEDOWN_CONTEXT"));
    let defect = defects().into_iter().find(|defect| defect.case == case).unwrap().defect;
    Ran::of(&mut place.on_kind(&["run", case, "--set", &format!("defect={defect}")])).exits(1);
    LOADED.call_once(|| load_operator(&cluster));

    // The archive is all that a maintainer gets.
    let archive = format!("reports/{case}/bundle.tar.gz");
    Ran::of(Command::new("tar").args(["xzf", &archive]).current_dir(place.path(""))).exits(0);
    let script = place.path(&format!("{case}/repro.sh"));
    Ran::of(Command::new("shellcheck").arg(&script)).exits(0);
    let kubeconfig = Ran::of(Command::new("kind").args(["get", "kubeconfig", "--name", &cluster])).exits(0).stdout;
    place.write("kubeconfig", &kubeconfig);
    let run = || {
        let mut command = Command::new(&script);
        command.args(["--context", &format!("kind-{cluster}"), "--image", IMAGE]);
        Ran::of(command.env("KUBECONFIG", place.path("kubeconfig")).env("TMPDIR", place.path("tmp")))
    };
    run().exits(1).says(&["BUG SEEN"]);
    place.edit(&format!("{case}/manifests/operator.yaml"), &defect, "none");
    run().exits(0).says(&["BUG NOT SEEN"]);
    assert_eq!((place.read("kubeconfig"), place.leftovers()), (kubeconfig, vec![]));
}
