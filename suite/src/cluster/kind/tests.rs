use std::process::Stdio;
use std::time::Duration;

use indicatif::MultiProgress;
use rstest::rstest;

use super::*;
use crate::cluster::wait::{Attempt, until};
use crate::cluster::{Cluster, Kind, random_id};

const RUN: &str = "SHAKEDOWN_TEST_RUN";

fn request() -> Request {
    Request { kind: Kind::Kind, kind_image: std::env::var("SHAKEDOWN_KIND_IMAGE").ok(), ..Request::default() }
}

fn this_binary(test: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", &format!("cluster::kind::tests::{test}"), "--ignored", "--nocapture"])
        .stdin(Stdio::null());
    command
}

#[tokio::test]
#[ignore = "the process that other tests start"]
async fn victim() {
    if let Ok(run) = std::env::var(RUN) {
        println!("{}", KindCluster::start(&request(), &run).await.err().expect("it started"));
    }
}

#[rstest]
#[case(&[], "Docker is not installed")]
#[case(&[("docker", "false")], "the Docker engine does not answer")]
#[case(&[("docker", "true")], "kind is not installed")]
#[tokio::test]
async fn what_is_missing_is_named(#[case] programs: &[(&str, &str)], #[case] phrase: &str) {
    let path = Scratch::new().unwrap();
    for (name, stand_in) in programs {
        std::os::unix::fs::symlink(which::which(stand_in).unwrap(), path.path().join(name)).unwrap();
    }
    let mut victim = this_binary("victim");
    victim.env(RUN, "none").env("PATH", path.path());
    let said = output(victim, None).await.unwrap();
    assert!(said.contains(phrase) && said.contains("--cluster local"), "{said}");
}

mod live {
    use super::*;

    async fn has_node(run: &str) -> bool {
        let mut list = Command::new("docker");
        list.args(["ps", "--all", "--quiet", "--filter", &format!("name=shakedown-{run}")]);
        !output(list, None).await.unwrap().is_empty()
    }

    async fn eventually<F: Future<Output = bool>>(what: &str, holds: impl Fn() -> F) {
        let look =
            || async { Ok::<_, Error>(if holds().await { Attempt::Done(()) } else { Attempt::Waiting("no".into()) }) };
        until(what, Duration::from_secs(300), look).await.unwrap();
    }

    #[tokio::test]
    #[ignore = "needs Docker and kind"]
    async fn kind_is_deleted_when_we_are_killed() {
        let (run, temporary) = (random_id(), Scratch::new().unwrap());
        let mut victim = this_binary("victim");
        victim.env(RUN, &run).env("TMPDIR", temporary.path());
        // As a `Child`, it would be killed together with the shells that clean up after it.
        let mut victim = victim.kill_on_drop(true).spawn().unwrap();
        eventually("the node to exist", || has_node(&run)).await;
        victim.kill().await.unwrap();
        eventually("the node to go", || async { !has_node(&run).await }).await;
        eventually("the folder to go", || async { temporary.path().read_dir().unwrap().count() == 0 }).await;
    }

    #[tokio::test]
    #[ignore = "needs Docker and kind"]
    async fn kind_is_deleted_when_its_start_is_dropped() {
        let (run, request) = (random_id(), request());
        tokio::select! {
            _ = KindCluster::start(&request, &run) => panic!("it ended before its node was seen"),
            () = eventually("the node to exist", || has_node(&run)) => {}
        }
        assert!(!has_node(&run).await);
    }

    #[tokio::test]
    #[ignore = "needs Docker and kind"]
    async fn kind_is_kept_with_the_way_to_remove_it() {
        let _ = tracing_subscriber::fmt().with_env_filter("shakedown=debug").with_test_writer().try_init();
        let crds = input::parse_manifests("crd", include_str!("../../../tests/toy/crd.yaml")).unwrap();
        let cluster = Cluster::start(&Request { keep: true, crds, ..request() }, &MultiProgress::new()).await.unwrap();
        let (run, kubeconfig) = (cluster.objects.run.clone(), cluster.kubeconfig().to_owned());
        let note = cluster.stop().await.unwrap().unwrap();
        drop(cluster);
        let kept = has_node(&run).await && kubeconfig.exists();
        let mut remove = Command::new("sh");
        remove.args(["-c", note.split_once("remove with: ").unwrap().1]);
        output(remove, None).await.unwrap();
        assert!(kept && !has_node(&run).await && !kubeconfig.exists());
    }
}
