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
    let words = probe.question().map_err(Error::from)?;
    if !probe.find.is_empty() || probe.progress.is_some() {
        Err(Error::new("this step takes no `find` and no `progress`").cure("put the pattern under `expect`"))?;
    }
    planner.groups(&probe.on)?;
    let vars = planner.vars.with("pod", json!({"name": "POD", "ip": "IP", "uid": "UID"}));
    let question = words.iter().map(|word| word.render(&vars)).collect::<Result<Vec<_>, _>>()?.join(" ");
    let answer = probe.expect.as_ref().map_or("succeeds".into(), |it| format!("prints `{}`", it.as_str()));
    Ok((format!("wait until `{question}` {answer}"), Action::Expect(Box::new(probe.clone()))))
}
