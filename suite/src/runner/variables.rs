//! The `SHAKEDOWN_*` variables. A misspelt one would leave its setting at the default, and so test something else.

use clap::{Args, Command};

use super::Settings;
use crate::input::{Error, nearest};

const PREFIX: &str = "SHAKEDOWN_";
/// Those that are no flag of [`Settings`].
const OTHERS: &str =
    "SET LOG CACHE_DIR CHANNEL KUBERNETES_MIRROR GITHUB_MIRROR OFFLINE TAG SHARD REPEAT FAIL_FAST SEED BUDGET RESUME";
/// No settings: those of the manual's GitLab job, and the one that `init` puts into a pod template.
const TOLERATED: [&str; 3] = ["GIT", "REV", "REVISION"];
/// What we tell our own children, and what our tests are told.
const RESERVED: [&str; 2] = ["INTERNAL_", "TEST_"];

/// Refuses an environment that has a `SHAKEDOWN_*` variable which means nothing to us.
pub fn check_variables() -> Result<(), Error> {
    std::env::vars_os().try_for_each(|(name, _)| check_variable(&name.to_string_lossy()))
}

fn check_variable(name: &str) -> Result<(), Error> {
    let Some(name) = name.strip_prefix(PREFIX) else { return Ok(()) };
    let flags = Settings::augment_args(Command::new(""));
    let flags = flags.get_arguments().filter_map(|flag| flag.get_env()?.to_str()?.strip_prefix(PREFIX));
    let known: Vec<_> = flags.chain(OTHERS.split(' ')).collect();
    if known.contains(&name) || TOLERATED.contains(&name) || RESERVED.iter().any(|start| name.starts_with(start)) {
        return Ok(());
    }
    // With their prefix, any two names would seem alike.
    let near = known.iter().find(|it| nearest(name, &known).contains(&format!("`{it}`")));
    let cure = match near {
        Some(near) => format!("did you mean `{PREFIX}{near}`?"),
        None => format!("rename it, or after `{PREFIX}` use one of: {}", known.join(", ")),
    };
    Err(Error::new(format!("the variable {PREFIX}{} is no setting of Shakedown", name.escape_debug())).cure(cure))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("PROFLE", "did you mean `SHAKEDOWN_PROFILE`?")]
    #[case("profile", "did you mean `SHAKEDOWN_PROFILE`?")]
    #[case("TAGS", "did you mean `SHAKEDOWN_TAG`?")]
    #[case("XYZ", "rename it, or after `SHAKEDOWN_` use one of: PROFILE, CLUSTER")]
    fn an_unknown_variable_is_refused_with_the_nearest(#[case] name: &str, #[case] cure: &str) {
        let error = check_variable(&format!("{PREFIX}{name}")).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(cure), "{error}");
    }

    #[test]
    fn every_variable_that_the_project_names_is_accepted() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let mut paths = Vec::from(["suite/src", "docs", "scripts", "README.md", "action.yml"].map(|it| root.join(it)));
        let (variable, mut seen) = (regex::bytes::Regex::new("SHAKEDOWN_[A-Z_]+").unwrap(), 0);
        while let Some(path) = paths.pop() {
            if path.is_dir() {
                paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
                continue;
            }
            for found in variable.find_iter(&std::fs::read(&path).unwrap()) {
                let checked = check_variable(str::from_utf8(found.as_bytes()).unwrap());
                checked.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
                seen += 1;
            }
        }
        assert!(seen > 30, "only {seen} were found");
    }
}
