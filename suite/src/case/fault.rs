//! Faults, spelt the same way in a case file and in a script.

use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::input::Duration;

/// Something that befalls one of the operator's requests. It must fire before the next `settle` ends.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct OnRequest {
    /// What happens.
    #[serde(rename = "do")]
    pub mishap: Mishap,
    /// Which requests count. Those for Leases and Events never do.
    #[serde(default)]
    pub verb: Verb,
    /// A plural with any subresource, such as `statefulsets` or `pods/exec`. Default: any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// The object's name, in which `*` is any text. Default: any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The fault strikes this one of the requests that count, from 1.
    #[serde(default = "first")]
    pub nth: std::num::NonZeroU32,
    /// If no such request comes, the case goes on, and is not inconclusive.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub if_sent: bool,
}

fn first() -> std::num::NonZeroU32 {
    std::num::NonZeroU32::MIN
}

/// What befalls a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mishap {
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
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

impl Verb {
    pub fn covers(self, other: Self) -> bool {
        match self {
            Self::Write => matches!(other, Self::Create | Self::Update | Self::Patch | Self::Delete),
            Self::Read => matches!(other, Self::Get | Self::List),
            _ => self == other,
        }
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Mishap {
    /// What it does to `request`, as an instruction.
    pub fn befall(self, request: &str) -> String {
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
        f.write_str(&self.mishap.befall(&match self.nth.get() {
            1 => format!("the next `{words}`"),
            nth => format!("`{words}` number {nth}"),
        }))
    }
}

/// Something that befalls the operator's watches of one kind.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OnWatch {
    /// A plural such as `pods`; `resource`; `workloads`, for StatefulSets and the like, or pods that the operator
    /// creates itself; or `children`, for every kind that it creates.
    pub of: String,
    /// What happens.
    #[serde(rename = "do")]
    pub hitch: Hitch,
    /// For `delay`: how late each event is.
    #[serde(default = "one_second")]
    pub by: Duration,
}

impl OnWatch {
    /// `own` is the plural of the resource, and `created` holds those of which the operator has created an object.
    pub fn plurals(&self, own: &str, created: &BTreeSet<String>) -> Vec<String> {
        const CHILDREN: [&str; 6] = ["statefulsets", "deployments", "replicasets", "secrets", "configmaps", "services"];
        let created = created.iter().map(String::as_str).filter(|plural| *plural != own);
        // Custom kinds that keep pods running are named as the built-in ones are: CloneSet, PodSet and so on.
        let runs_pods = |plural: &&str| *plural == "pods" || plural.ends_with("sets");
        let plurals: BTreeSet<_> = match self.of.as_str() {
            "resource" => [own].into(),
            "workloads" => created.filter(runs_pods).chain(CHILDREN[..3].iter().copied()).collect(),
            "children" => created.chain(CHILDREN).collect(),
            plural => [plural].into(),
        };
        plurals.into_iter().map(str::to_owned).collect()
    }

    /// Whether it means only kinds that the operator creates.
    pub fn is_of_children(&self) -> bool {
        matches!(self.of.as_str(), "workloads" | "children")
    }
}

fn one_second() -> Duration {
    Duration::from_millis(1000)
}

/// What befalls a watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Hitch {
    /// Its events arrive late, until `heal`.
    Delay,
    /// It breaks, and cannot be resumed until `heal`.
    Cut,
    /// It breaks, and is too old to be resumed, so the operator must list again. This ends a `cut`.
    Expire,
}

/// What to do to the operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Control {
    /// Kills it.
    Stop,
    /// Starts it again, and waits until it is at work.
    Start,
    /// Both.
    Restart,
    /// Restarts it, and until `heal` shows it the resource as it was before the last edit or `recreate`.
    RestartStale,
}
