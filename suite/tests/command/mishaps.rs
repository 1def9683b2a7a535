//! What goes wrong around a run is never the operator's failure, and leaves nothing behind.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Api, Patch};
use kube::config::Kubeconfig;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use rstest::rstest;

use crate::shakedown::{Place, Ran, eventually};

const WAIT: &str = "run: [sh, -c, 'touch waiting; until [ -e go ]; do sleep 0.1; done']";

/// A run whose first case has passed, and whose second has its pods and waits for the file `go`.
fn in_mid_run(place: &Place) -> Child {
    in_mid_run_with(place, &[])
}

fn in_mid_run_with(place: &Place, flags: &[&str]) -> Child {
    place.case("first", &[]);
    place.case("second", &[WAIT]);
    let mut command = place.command(&[&["run", "first.yaml", "second.yaml"], flags].concat());
    command.env("SHAKEDOWN_LOG", "shakedown::runner::watch=info");
    let child = command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("the middle of the run", || place.path("waiting").exists() && place.verdicts()[0] == "pass");
    for program in ["etcd", "valkey-server", "shakedown-reference-operator"] {
        assert!(place.processes().iter().any(|(_, line)| line.contains(program)), "{program} is not seen");
    }
    child
}

fn process(place: &Place, program: &str) -> Pid {
    let is_it = |line: &str| line.split(' ').next().unwrap().ends_with(program);
    Pid::from_raw(place.processes().into_iter().find(|(_, line)| is_it(line)).unwrap().0)
}

fn end(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

/// A terminal sends Ctrl-C to the whole process group.
#[rstest]
#[case::ctrl_c(|id| killpg(id, Signal::SIGINT))]
#[case::sigterm(|id| kill(id, Signal::SIGTERM))]
fn an_interruption_writes_the_reports_and_leaves_nothing(#[case] send: fn(Pid) -> nix::Result<()>) {
    let place = Place::new();
    let child = in_mid_run(&place);
    send(Pid::from_raw(child.id().cast_signed())).unwrap();
    end(child).exits(2).says(&["INCONCLUSIVE second", "the run was interrupted"]);
    assert_eq!(place.verdicts(), ["pass", "inconclusive"]);
    assert!(place.read("reports/junit.xml").trim_end().ends_with("</testsuites>"));
    assert_eq!(place.leftovers(), [""; 0]);
}

#[test]
fn sigkill_leaves_the_unfinished_case_as_an_error_and_nothing_else() {
    let place = Place::new();
    let mut child = in_mid_run(&place);
    child.kill().unwrap();
    child.wait().unwrap();
    eventually("every process and temporary file to go", || place.leftovers().is_empty());
    assert_eq!(place.verdicts(), ["pass", "inconclusive"]);
    assert_eq!(place.summary()["cases"][1]["unfinished"], true);
    let junit = place.read("reports/junit.xml");
    assert!(junit.contains("tests=\"2\" errors=\"1\"") && junit.contains("did not finish"), "{junit}");
    place.run(&["merge", "reports", "--report-dir=merged"]).exits(2).says(&["did not finish"]);
}

#[rstest]
fn a_control_plane_that_dies_is_inconclusive(#[values("etcd", "kube-apiserver")] program: &str) {
    let place = Place::new();
    let child = in_mid_run(&place);
    kill(process(&place, program), Signal::SIGKILL).unwrap();
    end(child).exits(2).says(&["INCONCLUSIVE second", &format!("{program} was killed by SIGKILL")]);
    assert_eq!(place.leftovers(), [""; 0]);
}

/// The operator is silent for longer than the patience of 5 s, but for less than a few answers of that API server.
#[test]
fn a_silence_is_no_stall_while_the_api_server_is_slow() {
    let place = Place::new();
    place.case("slow", &[WAIT, "scale: {group: first, by: 1}", "settle"]);
    let child = place.command(&["run", "slow.yaml"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("the middle of the run", || place.path("waiting").exists());
    let frozen =
        [("kube-apiserver", 3), ("shakedown-reference-operator", 9)].map(|(it, span)| (process(&place, it), span));
    frozen.iter().for_each(|(id, _)| kill(*id, Signal::SIGSTOP).unwrap());
    place.write("go", "");
    for (id, seconds) in frozen {
        std::thread::sleep(Duration::from_secs(seconds));
        kill(id, Signal::SIGCONT).ok();
    }
    end(child).exits(0);
}

/// A new version of a CRD gets a new cache in the API server, which knows no revision from before.
/// The default version runs without that cache.
#[tokio::test]
async fn a_watch_that_expires_with_its_crd_does_not_cost_the_verdict() {
    let place = Place::new();
    let mut child = in_mid_run_with(&place, &["--kubernetes-version=1.33"]);
    let folders = std::fs::read_dir(place.path("tmp")).unwrap().map(|entry| entry.unwrap().path());
    let kubeconfig = folders.filter(|it| it.join("audit.log").exists()).map(|it| it.join("kubeconfig")).next().unwrap();
    let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
    config.proxy_url = None;
    let crds = Api::<CustomResourceDefinition>::all(config.try_into().unwrap());
    let patch = Patch::Merge(serde_json::json!({"spec": {"names": {"shortNames": ["other"]}}}));
    crds.patch("valkeyclusters.reference.shakedown.test", &Default::default(), &patch).await.unwrap();
    let mut said = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(said.any(|line| line.unwrap().contains("valkeyclusters expired")));
    place.write("go", "");
    end(child).exits(0).says(&["PASS second"]);
    assert_eq!(place.leftovers(), [""; 0]);
}

#[test]
fn a_probe_that_hangs_or_floods_is_inconclusive_and_a_closed_output_changes_nothing() {
    let place = Place::with_reference();
    let script = "case $0 in hang*) exec sleep 1000;; flood*) exec yes;; esac; exec \"$@\"";
    let wrapped = format!(
        "timeout: 3s\n    exec: [sh, -c, '{script}', '${{{{ namespace }}}}', valkey-cli, -e, -h, \"${{{{ pod.ip }}}}\", info"
    );
    place.edit("profile.yaml", "exec: [valkey-cli, -e, -h, \"${{ pod.ip }}\", info", &wrapped);
    place.case("sound", &[]).case("hang", &[]).case("flood", &[]);
    let mut command = place.command(&["run", "--profile=profile.yaml", "sound.yaml", "hang.yaml", "flood.yaml"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    (child.stdout, child.stderr) = (None, None);
    end(child).exits(2);
    assert_eq!(place.verdicts(), ["pass", "inconclusive", "inconclusive"]);
    let junit = place.read("reports/junit.xml");
    assert!(junit.contains("no answer within 3s") && junit.contains("printed more than 8 MB"), "{junit}");
    assert_eq!(place.leftovers(), [""; 0]);
}

#[test]
#[ignore = "needs user namespaces, for a small disk"]
fn a_full_disk_is_inconclusive_and_leaves_whole_reports() {
    let place = Place::new();
    place
        .case("full", &["run: [sh, -c, 'cat /dev/zero > tmp/filler; true']", "scale: {group: first, by: 1}", "settle"]);
    let script =
        "mount -t tmpfs -o size=300m small tmp || exit; \"$@\"; code=$?; mv tmp/reports .; ls tmp > left; exit $code";
    let unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"];
    let mut command = place.command_under(&unshare, &["run", "full.yaml", "--report-dir=tmp/reports"]);
    Ran::of(&mut command).exits(2).says(&["INCONCLUSIVE full", "is full", "set TMPDIR"]);
    assert!(place.summary().is_object() && place.read("reports/junit.xml").trim_end().ends_with("</testsuites>"));
    assert_eq!((place.read("left").as_str(), place.leftovers()), ("filler\n", vec![]));
}

#[test]
fn two_runs_do_not_collide_and_the_users_kubeconfig_is_not_touched() {
    let (one, two) = (Place::new(), Place::new());
    let child = in_mid_run(&one);
    two.case("second", &["write: 5"]).write("kubeconfig", "not even YAML: [");
    Ran::of(two.command(&["run", "second.yaml"]).env("KUBECONFIG", two.path("kubeconfig"))).exits(0);
    assert_eq!(two.read("kubeconfig"), "not even YAML: [");
    one.write("go", "");
    end(child).exits(0);
    assert_eq!([one.leftovers(), two.leftovers()].concat(), [""; 0]);
}

#[test]
fn kind_without_docker_is_inconclusive() {
    let place = Place::new();
    let mut command = place.command(&["run", "scale-down-up", "--cluster", "kind"]);
    Ran::of(command.env("PATH", place.path("tmp"))).exits(2).says(&["INCONCLUSIVE", "Docker is not installed"]);
    assert_eq!(place.verdicts(), ["inconclusive"]);
}

#[rstest]
#[case::failed("404 Not Found", "404")]
#[case::corrupt("200 OK", "SHA-256")]
fn a_bad_download_is_inconclusive(#[case] status: &'static str, #[case] cause: &str) {
    let mirror = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", mirror.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in mirror.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            write!(stream, "HTTP/1.1 {status}\r\nContent-Length: 4\r\nConnection: close\r\n\r\njunk").ok();
        }
    });
    let place = Place::new();
    let mut command = place.command(&["run", "scale-down-up"]);
    command.env("SHAKEDOWN_CACHE_DIR", place.path("cache")).env("SHAKEDOWN_CHANNEL", url);
    command.env_remove("SHAKEDOWN_OFFLINE").env_remove("KUBEBUILDER_ASSETS").env("NO_PROXY", "127.0.0.1");
    Ran::of(&mut command).exits(2).says(&["INCONCLUSIVE", cause]);
    assert_eq!(place.verdicts(), ["inconclusive"]);
    assert_eq!(place.leftovers(), [""; 0]);
}
