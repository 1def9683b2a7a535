//! Containers with no cluster around them. They aim only at files and processes that the test has made.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use rstest::rstest;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;
use crate::process::Scratch;

struct Fixture {
    shim: Shim,
    scratch: Scratch,
}

impl Fixture {
    /// A container that may write in its folder `own`. There is none where the machine lacks the means.
    async fn start(confinement: Confinement) -> Option<Self> {
        let is_forbidden = match confinement {
            Confinement::Namespaces => !succeeds("unshare", &["-Urm", "true"]),
            Confinement::Landlock => landlock_version() < 2,
            Confinement::None => false,
        };
        if is_forbidden {
            // The test harness captures `eprintln!`, and a skip must be seen.
            io::Write::write_all(&mut io::stderr(), format!("SKIPPED: no {confinement:?}\n").as_bytes()).unwrap();
            return None;
        }
        let scratch = Scratch::new().unwrap();
        fs::create_dir(scratch.path().join("own")).unwrap();
        let config = Config { confinement, isolated: false, writable: vec![scratch.path().join("own")] };
        Some(Self { shim: Shim::start(&config, Vec::new()).unwrap(), scratch })
    }

    async fn spawn(&self, script: &str) -> Process {
        let request = Request {
            argv: ["sh", "-c", script].map(String::from).into(),
            variables: [("PATH".to_owned(), std::env::var("PATH").unwrap())].into(),
            directory: self.scratch.path().join("own"),
        };
        self.shim.spawner.spawn(&request, [Stream::Null, Stream::Piped, Stream::Null]).await.unwrap()
    }

    async fn code(&self, script: &str) -> i32 {
        self.spawn(script).await.wait().await
    }
}

fn succeeds(program: &str, arguments: &[&str]) -> bool {
    std::process::Command::new(program).args(arguments).status().is_ok_and(|status| status.success())
}

#[allow(unsafe_code)]
fn landlock_version() -> nix::libc::c_long {
    // SAFETY: with this flag the call only gives its version.
    unsafe { nix::libc::syscall(nix::libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, 1) }
}

#[rstest]
#[tokio::test]
async fn only_its_own_files_can_be_changed(#[values(Confinement::Namespaces, Confinement::Landlock)] by: Confinement) {
    let Some(container) = Fixture::start(by).await else { return };
    let theirs = container.scratch.path().join("file");
    fs::write(&theirs, "precious").unwrap();
    let facts = || fs::metadata(&theirs).map(|it| (it.permissions().mode(), it.len(), it.mtime(), it.nlink())).unwrap();
    let before = facts();
    for script in [
        "rm ../file",
        "echo >> ../file",
        "truncate -s 0 ../file",
        "mv ../file .",
        "ln ../file hard",
        "mkdir ../new",
        "chmod 777 ../file",
        "chmod 777 ..",
        "touch -d 2001-01-01 ../file",
        "ln -s ../file link; chmod 777 link",
    ] {
        assert_ne!(container.code(script).await, 0, "{script}");
    }
    assert_eq!(facts(), before);
    let own = "mkdir a && cp -p ../file a && chmod 700 a/file && touch a/file && mv a/file . && touch -h link && \
               chown -R $(id -u) a && rm -r a && echo > /dev/null && echo > /dev/stdout && head -c 1 /dev/urandom";
    assert_eq!(container.code(own).await, 0);
}

#[rstest]
#[tokio::test]
async fn only_its_own_processes_can_be_signalled(
    #[values(Confinement::Namespaces, Confinement::Landlock)] by: Confinement,
) {
    let Some(container) = Fixture::start(by).await else { return };
    let mut theirs = Command::new("sleep").arg("600").process_group(0).kill_on_drop(true).spawn().unwrap();
    let mut main = container.spawn("echo $$; exec sleep 600").await;
    let own = BufReader::new(main.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();

    let pid = theirs.id().unwrap();
    assert_ne!(container.code(&format!("kill -s TERM {pid} || kill -s TERM -- -{pid}")).await, 0);
    assert!(theirs.try_wait().unwrap().is_none());
    assert_eq!(container.code(&format!("kill -s TERM -- -{own}")).await, 0);
    assert_eq!(main.wait().await, 143);
    assert_eq!(container.code("sleep 600 & kill $!; wait $!").await, 143);
}

#[rstest]
#[tokio::test]
async fn every_process_ends_with_its_container(
    #[values(Confinement::Namespaces, Confinement::Landlock, Confinement::None)] by: Confinement,
) {
    let Some(container) = Fixture::start(by).await else { return };
    let (main, mut hook) =
        (container.spawn("exec sleep 600").await, container.spawn("setsid sh -c 'echo up; sleep 600' &").await);
    let mut output = BufReader::new(hook.stdout.take().unwrap()).lines();
    assert_eq!((hook.wait().await, output.next_line().await.unwrap().unwrap()), (0, "up".to_owned()));
    container.shim.end().await.unwrap();
    // A pipe ends only when every process that inherited it has.
    assert_eq!((main.wait().await, output.next_line().await.unwrap()), (KILLED, None));
}
