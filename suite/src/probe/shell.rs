//! Shells that stay open in containers. A new exec costs a container runtime far more than a probe's command does.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{AttachParams, AttachedProcess};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{OwnedMutexGuard, Semaphore, SemaphorePermit};

use super::LONGEST_ANSWER;
use crate::cluster::random_id;
use crate::node::ExecOutput;

/// Each shell takes a socket, and macOS allows a process 256.
static SOCKETS: Semaphore = Semaphore::const_new(160);
/// A load balancer may drop an idle connection without a word.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// A container of one pod, not of its successor.
#[derive(Clone, PartialEq)]
pub struct ContainerRef {
    pub pod: String,
    pub uid: String,
    pub container: String,
}

/// Those of one case. A shell takes one command at a time.
#[derive(Default)]
pub struct Shells {
    /// By the pod's UID.
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    /// How long the latest shell took to open.
    opening: Mutex<Option<Duration>>,
    idle: Mutex<Vec<Shell>>,
    /// The UIDs of the pods in which none would start, or pass the whole environment on.
    without_shell: Mutex<HashSet<String>>,
}

struct Shell {
    place: ContainerRef,
    pipes: Pipes,
    used: Instant,
    _hold: (AttachedProcess, SemaphorePermit<'static>),
}

struct Pipes {
    input: Box<dyn AsyncWrite + Send + Unpin>,
    output: Box<dyn AsyncRead + Send + Unpin>,
    errors: Box<dyn AsyncRead + Send + Unpin>,
}

impl Shells {
    /// Waits until the pod's shell is free, which is cheaper than to open another. Its command may hang, so this gives
    /// up after about as long as a new shell would take, or after `at_most`.
    pub async fn turn(&self, uid: &str, at_most: Duration) -> Option<OwnedMutexGuard<()>> {
        let turn = self.turns.lock().entry(uid.to_owned()).or_default().clone();
        if self.idle.lock().iter().any(|shell| shell.place.uid == uid) || self.without_shell.lock().contains(uid) {
            return turn.try_lock_owned().ok();
        }
        let patience = self.opening.lock().map_or(at_most, |took| at_most.min(took * 2));
        tokio::time::timeout(patience, turn.lock_owned()).await.ok()
    }

    /// What the command gave, if a shell saw it to its end. Otherwise it needs an exec of its own, which tells what is wrong.
    pub async fn run(&self, api: &Api<Pod>, place: &ContainerRef, command: &[String]) -> Option<ExecOutput> {
        let began = Instant::now();
        let (mut shell, is_new) = match self.take(place) {
            Some(shell) => (shell, false),
            None if self.without_shell.lock().contains(&place.uid) => return None,
            None => (Shell::open(api, place).await?, true),
        };
        let is_fit = !is_new || shell.pipes.keeps_the_environment().await;
        if is_new {
            *self.opening.lock() = Some(began.elapsed());
        }
        let outcome = if is_fit { shell.pipes.run(command).await } else { None };
        if outcome.is_some() {
            self.idle.lock().push(Shell { used: Instant::now(), ..shell });
        } else if is_new {
            self.without_shell.lock().insert(place.uid.clone());
        }
        outcome
    }

    fn take(&self, place: &ContainerRef) -> Option<Shell> {
        let mut idle = self.idle.lock();
        idle.retain(|shell| shell.used.elapsed() < IDLE_TIMEOUT);
        let index = idle.iter().rposition(|shell| shell.place == *place)?;
        Some(idle.remove(index))
    }
}

impl Shell {
    async fn open(api: &Api<Pod>, place: &ContainerRef) -> Option<Self> {
        let socket = SOCKETS.try_acquire().ok()?;
        let parameters = AttachParams::default().container(&place.container).stdin(true);
        let mut process = api.exec(&place.pod, ["sh"], &parameters).await.ok()?;
        let pipes = Pipes {
            input: Box::new(process.stdin()?),
            output: Box::new(process.stdout()?),
            errors: Box::new(process.stderr()?),
        };
        Some(Self { place: place.clone(), pipes, used: Instant::now(), _hold: (process, socket) })
    }
}

impl Pipes {
    /// Some shells drop a variable whose name they could not use themselves, such as `cluster.name`.
    async fn keeps_the_environment(&mut self) -> bool {
        let given = self.run(&["sh", "-c", "cat /proc/$PPID/environ"].map(String::from)).await;
        let is_plain = |variable: &str| {
            let name = variable.split('=').next().unwrap_or_default();
            !name.starts_with(char::is_numeric) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        given.is_some_and(|given| given.code == 0 && given.output.split('\0').all(is_plain))
    }

    async fn run(&mut self, command: &[String]) -> Option<ExecOutput> {
        let (words, mark) = (shlex::try_join(command.iter().map(String::as_str)).ok()?, random_id() + &random_id());
        // With `exec`, the first word is a program and never one of the shell's own commands.
        let line = format!("(exec {words}) </dev/null; echo \"{mark}$?\"; echo {mark} >&2\n");
        // A shell that never started reads nothing, and only the end of its output tells.
        let sent = async { self.input.write_all(line.as_bytes()).await.map_err(drop) };
        let output = async { read_to_mark(&mut self.output, &mark).await.ok_or(()) };
        let errors = async { read_to_mark(&mut self.errors, &mark).await.ok_or(()) };
        let ((), (output, code), (errors, _)) = tokio::try_join!(sent, output, errors).ok()?;
        Some(ExecOutput { code: code.parse().ok()?, output, errors })
    }
}

/// What comes before the mark, and the rest of the mark's line.
async fn read_to_mark(pipe: &mut (impl AsyncRead + Unpin), mark: &str) -> Option<(String, String)> {
    let mut bytes = Vec::new();
    while bytes.len() as u64 <= LONGEST_ANSWER && pipe.read_buf(&mut bytes).await.ok()? > 0 {
        let Some(line) = bytes.strip_suffix(b"\n") else { continue };
        let digits = line.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        let (rest, code) = line.split_at(line.len() - digits);
        if let Some(text) = rest.strip_suffix(mark.as_bytes()) {
            return Some([text, code].map(|part| String::from_utf8_lossy(part).into_owned()).into());
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use std::process::Stdio;

    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{hostile, runs};

    /// A shell with only `PATH` and this variable.
    fn with_shell<T>(variable: &str, work: impl AsyncFnOnce(&mut Pipes) -> T) -> T {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let mut sh = tokio::process::Command::new("sh");
            sh.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env(variable, "a.b=c-d");
            sh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            let mut sh = sh.kill_on_drop(true).spawn().unwrap();
            let mut pipes = Pipes {
                input: Box::new(sh.stdin.take().unwrap()),
                output: Box::new(sh.stdout.take().unwrap()),
                errors: Box::new(sh.stderr.take().unwrap()),
            };
            work(&mut pipes).await
        })
    }

    /// What one shell gives for each of the commands in turn.
    fn answers(commands: &[&[&str]]) -> Vec<Option<(i32, String, String)>> {
        with_shell("PLAIN", async |pipes| {
            let mut answers = Vec::new();
            for command in commands {
                let outcome = pipes.run(&Vec::from_iter(command.iter().map(|word| word.to_string()))).await;
                answers.push(outcome.map(|it| (it.code, it.output, it.errors)));
            }
            answers
        })
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn no_shell_is_used_where_it_might_drop_a_variable() {
        let is_used = |variable| with_shell(variable, async |pipes| pipes.keeps_the_environment().await);
        assert_eq!(["NODE_NAME", "node.name", "node-name"].map(is_used), [true, false, false]);
    }

    #[test]
    fn each_command_has_its_own_streams_and_exit_code() {
        let answers = answers(&[&["sh", "-c", "printf 12; echo oh >&2; exit 3"], &["cat"], &["exit"], &["echo", "on"]]);
        assert_eq!(answers[0], Some((3, "12".into(), "oh\n".into())));
        assert_eq!(answers[1], Some((0, String::new(), String::new())));
        assert_eq!(answers[2].as_ref().unwrap().0, 127);
        assert_eq!(answers[3], Some((0, "on\n".into(), String::new())));
    }

    #[tokio::test]
    async fn a_command_waits_for_its_pod_but_not_for_one_that_hangs() {
        let (shells, long) = (Shells::default(), Duration::from_secs(3600));
        let first = shells.turn("one", long).await;
        assert!(shells.turn("other", long).await.is_some());
        assert!(shells.turn("one", Duration::from_millis(10)).await.is_none());
        let (second, ()) = tokio::join!(biased; shells.turn("one", long), async { drop(first) });
        *shells.opening.lock() = Some(Duration::from_millis(5));
        assert!(second.is_some() && shells.turn("one", long).await.is_none());
    }

    #[test]
    fn a_flood_and_the_end_of_the_shell_are_no_answer() {
        assert_eq!(answers(&[&["yes"]]), [None]);
        assert_eq!(answers(&[&["sh", "-c", "echo part; kill -9 $PPID"], &["true"]]), [None, None]);
    }

    proptest! {
        #![proptest_config(runs(64))]

        #[test]
        fn fuzz_any_text_passes_through_as_it_is(text in hostile()) {
            let wanted = (!text.contains('\0')).then(|| (0, text.clone(), String::new()));
            prop_assert_eq!(answers(&[&["printf", "%s", &text], &["printf", "%s", &text]]), [wanted.clone(), wanted]);
        }
    }
}
