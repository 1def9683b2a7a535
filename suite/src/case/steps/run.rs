//! `run`: a command of the case's own.

use crate::case::plan::{Plan, Planner};
use crate::case::{Action, Effects};
use crate::input::{Error, Text};

pub(super) fn effects() -> Effects {
    Effects { opaque: true, ..Effects::of("run") }
}

pub(super) fn plan(planner: &Planner<'_>, command: &[Text]) -> Plan {
    if command.is_empty() {
        Err(Error::new("there is no command").cure("write `run: [PROGRAM, ...]`"))?;
    }
    let command: Vec<String> = command.iter().map(|word| word.render(&planner.vars)).collect::<Result<_, _>>()?;
    Ok((format!("run `{}`", command.join(" ")), Action::Run { command }))
}
