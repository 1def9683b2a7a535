//! `expect`: a question to the application, whose wrong answer fails the case.

use serde_json::json;

use crate::case::plan::{Plan, Planner};
use crate::case::{Action, Effects};
use crate::input::Error;
use crate::profile::Probe;

pub(super) fn effects() -> Effects {
    Effects { needs_resource: true, only_observes: true, ..Effects::of("expect") }
}

pub(super) fn plan(planner: &Planner<'_>, probe: &Probe) -> Plan {
    let words: Vec<_> =
        probe.exec.iter().chain(&probe.command).flatten().chain(probe.http.iter().map(|it| &it.path)).collect();
    if usize::from(probe.exec.is_some()) + usize::from(probe.http.is_some()) + usize::from(probe.command.is_some()) != 1
        || words.is_empty()
    {
        Err(Error::new("it is unclear what to ask").cure("give exactly one of `exec`, `http` and `command`"))?;
    } else if !probe.find.is_empty() || probe.progress.is_some() {
        Err(Error::new("this step takes no `find` and no `progress`").cure("put the pattern under `expect`"))?;
    }
    planner.groups(&probe.on)?;
    let vars = planner.vars.with("pod", json!({"name": "POD", "ip": "IP", "uid": "UID"}));
    let question = words.iter().map(|word| word.render(&vars)).collect::<Result<Vec<_>, _>>()?.join(" ");
    let answer = probe.expect.as_ref().map_or("succeeds".into(), |it| format!("prints `{}`", it.as_str()));
    Ok((format!("wait until `{question}` {answer}"), Action::Expect(Box::new(probe.clone()))))
}
