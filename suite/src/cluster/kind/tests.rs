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

#[test]
fn a_node_image_gets_the_digest_of_the_installed_release() {
    let pinned = |release| images::pinned("kindest/node:v1.34.3".into(), release);
    assert!(pinned("kind v0.31.0 go1.26.1 linux/amd64").starts_with("kindest/node:v1.34.3@sha256:08497ee19e"));
    assert_eq!(pinned("kind v0.30.0 go1.24.6 linux/amd64"), "kindest/node:v1.34.3");
}

/// The stand-ins answer as Docker does with containerd's store, for an image of several platforms.
#[tokio::test]
async fn an_image_that_kind_cannot_load_goes_as_an_archive_of_one_platform() {
    use std::os::unix::fs::PermissionsExt;
    let scratch = Scratch::new().unwrap();
    let (calls, program) = (scratch.path().join("calls"), scratch.path().join("program"));
    let script = r#"#!/bin/sh
        echo "$*" >>"${0%/*}/calls"
        case $2 in docker-image) exit 1 ;; inspect) echo linux/arm64 1 ;; save) : >"$4" ;; image-archive) test -f "$5" ;; esac
    "#;
    // A file that this process had open for writing could not be run while another test forks.
    let mut write = Command::new("tee");
    write.arg(&program);
    output(write, Some(script.as_bytes())).await.unwrap();
    std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o700)).unwrap();
    let cluster = KindCluster::new("one".into(), program.clone(), Engine { program, is_podman: false }).unwrap();
    cluster.load_image("db:1").await.unwrap();
    let calls = std::fs::read_to_string(calls).unwrap();
    assert!(calls.contains("--platform linux/arm64 -- db:1\nload image-archive --name one"), "{calls}");
    assert_eq!(std::fs::read_dir(cluster.scratch.path()).unwrap().count(), 0);
}

#[rstest]
#[case(&[], "Docker is not installed")]
#[case(&[("docker", "false")], "the Docker engine does not answer")]
#[case(&[("docker", "true")], "kind is not installed")]
#[case(&[("podman", "true")], "kind is not installed")]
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
