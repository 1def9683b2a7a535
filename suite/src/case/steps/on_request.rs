//! `onRequest` and `sweep`: faults in the operator's requests.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::case::in_force::InForce;
use crate::case::plan::{Plan, Planner};
use crate::case::{Action, Effects};
use crate::input::Error;

/// A fault for one of the operator's requests. It must fire before the next `settle` ends.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct OnRequest {
    /// What happens.
    #[serde(rename = "do")]
    pub fault: RequestFault,
    /// Which requests count. Those for Leases and Events never do.
    #[serde(default)]
    pub verb: Verb,
    /// A plural with any subresource, such as `statefulsets` or `pods/exec`. Default: any.
    pub resource: Option<String>,
    /// The object's name, in which `*` is any text. Default: any.
    pub name: Option<String>,
    /// Which of the matching requests gets the fault, counted from 1.
    #[serde(default = "first")]
    pub nth: std::num::NonZeroU32,
    /// If no such request comes, the case goes on, and is not inconclusive.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub if_sent: bool,
}

fn first() -> std::num::NonZeroU32 {
    std::num::NonZeroU32::MIN
}

/// What happens to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RequestFault {
    /// It succeeds, and the operator is killed before it hears so. The operator is then started again.
    Kill,
    /// It succeeds, and then all requests hang until `heal`.
    Stall,
    /// Somebody else has just written the object. Only a request that names a resource version can meet this.
    Conflict,
    /// It fails with status 500.
    Error,
    /// It fails with status 429, in a way that the client library passes on.
    Throttle,
    /// It succeeds, and the connection breaks before the answer.
    NoAnswer,
}

/// What a request does.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Deserialize,
    Serialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    /// Any of `create`, `update`, `patch` and `delete`.
    #[default]
    Write,
    /// `get` or `list`.
    Read,
    /// Reads one object.
    Get,
    /// Reads many.
    List,
    /// Follows changes.
    Watch,
    /// Makes an object.
    Create,
    /// Replaces one.
    Update,
    /// Changes a part of one.
    Patch,
    /// Deletes one or many.
    Delete,
    /// Reaches into a pod: exec, attach or port-forward.
    Connect,
}

pub(super) fn effects() -> Effects {
    Effects { needs_proxy: true, hinders_operator: true, ..Effects::of("onRequest") }
}

pub(super) fn sweep_effects() -> Effects {
    Effects { needs_proxy: true, ..Effects::of("sweep") }
}

impl OnRequest {
    pub(super) fn plan(&self, Planner { in_force, .. }: &mut Planner<'_>) -> Plan {
        refuse_in_sweep(in_force);
        let armed = std::mem::replace(&mut in_force.fault_armed, true);
        in_force.refuse_if(armed, "another fault is still armed", "put `settle` or `waitFor: fault` between them");
        in_force.blocked |= self.fault == RequestFault::Stall;
        Ok((self.to_string(), Action::OnRequest(self.clone())))
    }
}

pub(super) fn plan_sweep(Planner { in_force, .. }: &mut Planner<'_>, faults: &[RequestFault]) -> Plan {
    if faults.is_empty() || faults.contains(&RequestFault::Stall) {
        Err(Error::new("an empty list, or `stall`, cannot be swept")
            .cure("list some of kill, conflict, error, throttle and no-answer"))?;
    }
    refuse_in_sweep(in_force);
    in_force.in_sweep = true;
    Ok(("from now on, record the operator's requests for the sweep".into(), Action::Sweep))
}

fn refuse_in_sweep(in_force: &mut InForce) {
    in_force.refuse_if(in_force.in_sweep, "a sweep injects its own request faults", "move this step before `sweep`");
}

impl Verb {
    pub fn covers(self, other: Self) -> bool {
        matches!((self, other), (Self::Write, Self::Create | Self::Update | Self::Patch | Self::Delete))
            || matches!((self, other), (Self::Read, Self::Get | Self::List))
            || self == other
    }
}

impl RequestFault {
    /// What it does to `request`, as an instruction.
    pub fn describe(self, request: &str) -> String {
        match self {
            Self::Kill => format!("kill the operator after {request}"),
            Self::Stall => format!("hold the operator's requests after {request}"),
            Self::Conflict => format!("have {request} meet a conflict"),
            Self::Error => format!("fail {request} with status 500"),
            Self::Throttle => format!("fail {request} with status 429"),
            Self::NoAnswer => format!("apply {request}, and drop the answer"),
        }
    }
}

impl fmt::Display for OnRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = [Some(self.verb.to_string()), self.resource.clone(), self.name.clone()];
        let words = words.into_iter().flatten().collect::<Vec<_>>().join(" ");
        f.write_str(&self.fault.describe(&match self.nth.get() {
            1 => format!("the next `{words}`"),
            nth => format!("`{words}` number {nth}"),
        }))
    }
}
