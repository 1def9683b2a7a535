//! Runs the command in a folder of its own.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// The variables that say where programs come from. All other settings are the test's to choose.
const INHERITED: [&str; 3] = ["SHAKEDOWN_CACHE_DIR", "SHAKEDOWN_CHANNEL", "SHAKEDOWN_OFFLINE"];

/// A file of this package.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The text of a built-in case.
pub fn built_in(name: &str) -> String {
    let mut texts =
        project("cases").read_dir().unwrap().map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap());
    texts.find(|text| text.contains(&format!("\nname: {name}\n"))).unwrap_or_else(|| panic!("there is no case {name}"))
}

/// A setting without which an ignored test cannot run.
pub fn required(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("this test needs {variable}"))
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A working folder. The command's temporary files go to its `tmp`, and reports to its `reports`.
pub struct Place(TempDir);

impl Place {
    pub fn new() -> Self {
        let place = Self(TempDir::new().unwrap());
        fs::create_dir(place.path("tmp")).unwrap();
        place
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// Replaces text that must be there.
    #[track_caller]
    pub fn edit(&self, path: &str, old: &str, new: &str) -> &Self {
        let text = self.read(path);
        assert!(text.contains(old), "{path} has no `{old}`");
        self.write(path, text.replace(old, new))
    }

    /// Makes the profile's `value` in the file `path` depend on how a case's name starts, so that one run serves them all.
    pub fn choose_by_case(&self, path: &str, value: &str, choices: &[(impl Display, &str)]) -> &Self {
        let table: String = choices.iter().map(|(case, choice)| format!("['{case}-', '{choice}'], ")).collect();
        let choice = format!("[{table}['', 'none']].filter(it, namespace.startsWith(it[0]))[0][1]");
        self.edit(path, &format!("${{{{ values.{value} }}}}"), &format!("${{{{ {choice} }}}}"))
    }

    /// A place with a copy of the reference `profile.yaml` and its manifests.
    pub fn with_reference() -> Self {
        let place = Self::new();
        Ran::of(Command::new("cp").arg("-RL").arg(project("manifests/reference/.")).arg(place.path(""))).exits(0);
        place
    }

    /// Writes the case `NAME.yaml`, which takes these steps after `create` and `settle`.
    pub fn case(&self, name: &str, steps: &[&str]) -> &Self {
        let steps: String = ["create", "settle"].iter().chain(steps).map(|step| format!("  - {step}\n")).collect();
        let head = format!("apiVersion: shakedown/v1\nkind: Case\nname: {name}\ndescription: A test.\nsteps:\n");
        self.write(&format!("{name}.yaml"), head + &steps)
    }

    /// The command, for the local cluster.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.command_under(&[], arguments)
    }

    /// The same, as the last arguments of the command line `wrapper`.
    pub fn command_under(&self, wrapper: &[&str], arguments: &[&str]) -> Command {
        let words = [wrapper, &[env!("CARGO_BIN_EXE_shakedown")], arguments].concat();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(self.path("")).env("TMPDIR", self.path("tmp")).stdin(Stdio::null());
        for (name, _) in std::env::vars() {
            let foreign = ["SHAKEDOWN_", "GITHUB_", "CARGO"].iter().any(|prefix| name.starts_with(prefix));
            if foreign && !INHERITED.contains(&name.as_str()) {
                command.env_remove(name);
            }
        }
        command
    }

    /// The command, for the running kind cluster that `SHAKEDOWN_CONTEXT` names.
    pub fn on_kind(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(arguments);
        command.env("SHAKEDOWN_CLUSTER", "kind").env("SHAKEDOWN_CONTEXT", required("SHAKEDOWN_CONTEXT"));
        command.env("SHAKEDOWN_SET", std::env::var("SHAKEDOWN_SET").unwrap_or_default());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn summary(&self) -> Value {
        serde_json::from_str(&self.read("reports/summary.json")).unwrap()
    }

    #[track_caller]
    pub fn verdicts(&self) -> Vec<String> {
        let summary = self.summary();
        summary["cases"].as_array().unwrap().iter().map(|case| case["verdict"].as_str().unwrap().into()).collect()
    }

    /// The id and command line of each process that names this place, in those or in its environment.
    pub fn processes(&self) -> Vec<(i32, String)> {
        let mark = self.0.path().to_str().unwrap();
        let process = |folder: PathBuf| {
            let text =
                |file: &str| String::from_utf8_lossy(&fs::read(folder.join(file)).unwrap_or_default()).into_owned();
            let (id, line) = (folder.file_name()?.to_str()?.parse().ok()?, text("cmdline").replace('\0', " "));
            let works_here = fs::read_link(folder.join("cwd")).is_ok_and(|cwd| cwd.starts_with(mark));
            (works_here || line.contains(mark) || text("environ").contains(mark)).then_some((id, line))
        };
        fs::read_dir("/proc").unwrap().filter_map(|entry| process(entry.ok()?.path())).collect()
    }

    /// Processes and temporary files.
    pub fn leftovers(&self) -> Vec<String> {
        let files = fs::read_dir(self.path("tmp")).unwrap().map(|entry| entry.unwrap().path().display().to_string());
        self.processes().into_iter().map(|(_, line)| line).chain(files).collect()
    }
}

/// A command that has ended.
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { code: output.status.code(), stdout, stderr }
    }
}

impl Ran {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap_or_else(|error| panic!("this test needs {:?}: {error}", command.get_program())).into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that each phrase is on standard output or standard error.
    #[track_caller]
    pub fn says(self, phrases: &[&str]) -> Self {
        let said = format!("{}\n{}", self.stdout, self.stderr);
        phrases.iter().for_each(|phrase| assert!(said.contains(phrase), "`{phrase}` is not in:\n{said}"));
        self
    }
}
