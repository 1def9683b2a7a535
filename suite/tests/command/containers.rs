//! `--pods containers`, with the Valkey image in the archive that `SHAKEDOWN_TEST_IMAGE_ARCHIVE` names.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::shakedown::{Place, Ran, eventually, required};

const IMAGE: &str = "image=offline/valkey:1";
const OUR_ARCHITECTURE: &str = "amd64";

pub fn from_archive(place: &Place, arguments: &[&str]) -> Command {
    let mut command = place.command(arguments);
    command.args([
        "--pods",
        "containers",
        "--set",
        IMAGE,
        "--set=newImage=offline/valkey:2",
        "--image-archive",
        &required("SHAKEDOWN_TEST_IMAGE_ARCHIVE"),
    ]);
    command
}

#[test]
#[ignore = "needs an image archive, and user namespaces"]
fn the_core_cases_pass_and_a_defect_is_caught() {
    let place = Place::new();
    Ran::of(&mut from_archive(&place, &["run", "--tag", "core"]))
        .exits(0)
        .says(&["5 passed", "real containers (offline/valkey:1)"]);
    let defect = ["run", "scale-down-up", "--set", "defect=late-volume-cleanup"];
    Ran::of(&mut from_archive(&place, &defect)).exits(1).says(&["FAIL scale-down-up", "volumes"]);
    assert_eq!(place.leftovers(), Vec::<String>::new());
}

#[test]
#[ignore = "needs an image archive, and user namespaces"]
fn a_container_sees_no_file_of_ours_and_does_not_outlast_a_kill() {
    let place = Place::with_reference();
    // The probe answers only in a container that cannot find this folder.
    let blind = format!(
        "exec: [sh, -c, 'test ! -e {} && valkey-cli -e -h ${{{{ pod.ip }}}} info replication']",
        place.path("").display()
    );
    place.edit("profile.yaml", "exec: [valkey-cli, -e, -h, \"${{ pod.ip }}\", info, replication]", &blind);
    place.case("long", &["run: [sh, -c, 'touch settled; sleep 1000']"]);
    let mut run =
        from_archive(&place, &["run", "long.yaml", "--profile", "profile.yaml"]).stdout(Stdio::null()).spawn().unwrap();
    eventually("the resource to settle", || {
        assert!(run.try_wait().unwrap().is_none());
        place.path("settled").exists()
    });
    let mounts_of = |pid: &str| fs::read_to_string(format!("/proc/{pid}/mountinfo")).unwrap_or_default();
    let inside = || {
        let all = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().into_string().ok());
        all.filter(|pid| mounts_of(pid).contains(&format!("{}/shakedown-cluster-", place.path("tmp").display())))
            .count()
    };
    assert!(inside() > 0);
    run.kill().and_then(|()| run.wait()).unwrap();
    eventually("nothing to be left", || inside() == 0 && place.leftovers().is_empty());
}

#[test]
fn an_archive_that_would_not_be_used_is_refused() {
    let place = Place::new();
    place.run(&["run", "--image-archive", "images.tar"]).exits(2).says(&["no effect", "add --pods containers"]);
    place
        .run(&["run", "--pods", "containers", "--image-archive", "images.tar"])
        .exits(2)
        .says(&["images.tar", "docker save"]);
}

/// The password of the user `reader` is `secret`.
const USERS: &str = "reader:$2b$04$yIe8ISe4SKzqfrJV8roFAOLCIP6vTKKzNGUxmwdE9D6CuKnD0JE4G";

#[test]
#[ignore = "needs an image archive, user namespaces, docker-registry and skopeo"]
fn images_are_pulled_from_a_registry_that_wants_a_password() {
    let place = Place::new();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let auth = json!({"htpasswd": {"realm": "test", "path": "users"}});
    let config = json!({"version": 0.1, "storage": {"filesystem": {"rootdirectory": "stored"}}, "http": {"addr": address}, "auth": auth});
    place.write("registry.yaml", config.to_string()).write("users", USERS);
    let mut registry = Command::new("docker-registry");
    registry.args(["serve", "registry.yaml"]).current_dir(place.path("")).stdout(Stdio::null()).stderr(Stdio::null());
    let registry = scopeguard::guard(registry.spawn().unwrap(), |mut it| drop(it.kill().and_then(|()| it.wait())));
    eventually("the registry", || TcpStream::connect(address).is_ok());
    let layer = push_for_two_platforms(&place, &format!("docker://{address}/library/db:1"));

    // Only the images' part of the cache is the test's own.
    let shared =
        std::env::var("SHAKEDOWN_CACHE_DIR").unwrap_or_else(|_| format!("{}/.cache/shakedown", required("HOME")));
    Ran::of(&mut from_archive(&place, &["doctor"])).exits(0);
    fs::create_dir(place.path("cache")).unwrap();
    for entry in fs::read_dir(shared).unwrap().flatten().filter(|entry| entry.file_name() != "images") {
        std::os::unix::fs::symlink(entry.path(), place.path("cache").join(entry.file_name())).unwrap();
    }
    place.case("start", &[]);
    let run = |image: &str, offline: &str| {
        let mut command =
            place.command(&["run", "start.yaml", "--pods", "containers", "--set", &format!("image={image}")]);
        let files =
            [("DOCKER_CONFIG", "docker"), ("SHAKEDOWN_CACHE_DIR", "cache"), ("CONTAINERS_REGISTRIES_CONF", "mirrors")];
        Ran::of(command.envs(files.map(|(name, path)| (name, place.path(path)))).env("SHAKEDOWN_OFFLINE", offline))
    };
    let image = format!("{address}/library/db:1");
    run(&image, "").exits(2).says(&["denies access", "docker login"]);
    place.write(
        "docker/config.json",
        json!({"auths": {address.to_string(): {"auth": "cmVhZGVyOnNlY3JldA=="}}}).to_string(),
    );
    run(&format!("{image}.1"), "").exits(2).says(&["does not have it", "correct its name"]);

    let blob = format!("stored/docker/registry/v2/blobs/sha256/{}/{layer}/data", &layer[..2]);
    let sound = fs::read(place.path(&blob)).unwrap();
    place.write(&blob, [&sound[1..], b"x"].concat());
    run(&image, "").exits(2).says(&["gave a broken answer", layer.as_str()]);
    place.write(&blob, sound);

    // Nothing listens at the registry of this name, so the image can only come from its mirror.
    place.write("mirrors", format!("[[registry]]\nlocation = '127.0.0.1:1'\nmirror = [{{location = '{address}'}}]"));
    run("127.0.0.1:1/library/db:1", "").exits(0).says(&["fetching", "real containers"]);
    drop(registry);
    run("127.0.0.1:1/library/db:1", "").exits(2).says(&["cannot be reached", "SHAKEDOWN_OFFLINE"]);
    run("127.0.0.1:1/library/db:1", "1").exits(0);
}

/// Pushes an index whose first entry is for another machine. Returns the hex digest of our image's layer.
fn push_for_two_platforms(place: &Place, target: &str) -> String {
    let skopeo = |arguments: &[&str]| {
        Ran::of(Command::new("skopeo").args(["--insecure-policy", "copy"]).args(arguments).current_dir(place.path("")))
            .exits(0)
    };
    skopeo(&[&format!("docker-archive:{}", required("SHAKEDOWN_TEST_IMAGE_ARCHIVE")), "oci:layout:one"]);
    let read = |file: &str| serde_json::from_str::<Value>(&place.read(&format!("layout/{file}"))).unwrap();
    let blob = |entry: &Value| read(&format!("blobs/{}", entry["digest"].as_str().unwrap().replace(':', "/")));
    let add = |kind: &str, content: Value| {
        let (text, kind) = (content.to_string(), format!("application/vnd.oci.image.{kind}.v1+json"));
        let digest = hex::encode(Sha256::digest(&text));
        place.write(&format!("layout/blobs/sha256/{digest}"), &text);
        json!({"mediaType": kind, "digest": format!("sha256:{digest}"), "size": text.len()})
    };
    let manifest = blob(&read("index.json")["manifests"][0]);
    let entries = ["s390x", OUR_ARCHITECTURE].map(|architecture| {
        let (mut config, mut manifest) = (blob(&manifest["config"]), manifest.clone());
        config["architecture"] = architecture.into();
        manifest["config"] = add("config", config);
        let mut entry = add("manifest", manifest);
        entry["platform"] = json!({"os": "linux", "architecture": architecture});
        entry
    });
    let index = add(
        "index",
        json!({"schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json", "manifests": entries}),
    );
    place.write("layout/index.json", json!({"schemaVersion": 2, "manifests": [index]}).to_string());
    skopeo(&["--all", "--dest-tls-verify=false", "--dest-creds=reader:secret", "oci:layout", target]);
    manifest["layers"][0]["digest"].as_str().unwrap()[7..].to_owned()
}
