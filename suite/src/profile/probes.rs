//! How to ask the application about its members and its data.

use std::collections::BTreeMap;
use std::ops::Deref;

use include_dir::{Dir, include_dir};
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Role;
use crate::input::{Duration, Error, Text, nearest};
use crate::problem::Problem;

/// Questions to the application. A check whose probe is missing is reported as not checked.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Probes {
    /// Ready-made probes for an application, such as `postgresql`. A probe beside it replaces that one, and `null` drops it.
    pub preset: Option<String>,
    /// Prints the members that have joined; `find` picks them out.
    pub members: Option<Probe>,
    /// Asked of every running pod that may lead. A `find` with the role `leader` matches if that pod takes writes, any
    /// other if it does not; the first group, if there is one, captures the name of its shard.
    pub leaders: Option<Probe>,
    /// Stores `${{ key }}`, and succeeds only if the application acknowledged it.
    pub write: Option<Probe>,
    /// Prints the keys that are stored, among any other text, and never one that is not.
    pub read: Option<Probe>,
    /// Prints every setting that the running application has, one on each line.
    pub settings: Option<Probe>,
}

static PRESETS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/probes");

impl Probes {
    pub fn presets() -> impl Iterator<Item = &'static str> {
        PRESETS.files().filter_map(|file| file.path().file_stem()?.to_str())
    }

    /// Adds the probes of its `preset` to a profile's `probes`.
    pub(super) fn expand(probes: &mut Value) -> Result<(), Error> {
        let Some(name) = probes["preset"].as_str() else { return Ok(()) };
        let text = PRESETS.get_file(format!("{name}.yaml")).and_then(|file| file.contents_utf8());
        let unknown = || Error::new(format!("there is no preset `{name}`")).cure(nearest(name, Self::presets()));
        let mut all: Map<String, Value> = serde_yaml::from_str(text.ok_or_else(unknown)?).map_err(Error::new)?;
        all.extend(probes.as_object().cloned().unwrap_or_default());
        *probes = all.into();
        Ok(())
    }
}

/// One question. Give one of `exec`, `http` and `command`; each sees `pod.name`, `pod.ip` and `pod.uid`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Probe {
    /// A command to run inside the pod, with no shell.
    pub exec: Option<Vec<Text>>,
    /// The container for `exec`. Default: the pod's first.
    pub container: Option<String>,
    /// A request to one of the pod's ports.
    pub http: Option<Http>,
    /// A command to run on this machine, with no shell and with `KUBECONFIG` set.
    pub command: Option<Vec<Text>>,
    /// Whose pods to ask: a group's name, `leader`, `follower`, `first`, `last` or `all`. A pod that takes over
    /// from one of their leaders is asked too.
    #[serde(default = "leader")]
    pub on: String,
    /// Whether one of those pods knows the whole answer.
    #[serde(default)]
    pub ask: Ask,
    /// A pattern that the output must match to count as an answer, for programs that exit 0 on an error.
    pub expect: Option<Pattern>,
    /// For `members` and `leaders`: how to read the output.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub find: Vec<Find>,
    /// For `members`: text that changes only while the application is at work, such as the shards of each member.
    pub progress: Option<Pattern>,
    /// How long one answer may take.
    #[serde(default = "ten_seconds")]
    pub timeout: Duration,
}

impl Probe {
    /// The words of its command, or the path of its request.
    pub fn question(&self) -> Result<Vec<&Text>, Problem> {
        match (&self.exec, &self.command, &self.http) {
            (Some(words), None, None) | (None, Some(words), None) if !words.is_empty() => Ok(words.iter().collect()),
            (None, None, Some(http)) => Ok(vec![&http.path]),
            _ => Err(Problem::new("it is unclear how to run this probe")
                .cure("give exactly one of `exec`, `http` and `command`")),
        }
    }

    /// Whether no `find` of a `members` probe captures a name, so that each member has to be asked.
    pub fn lists_only_the_pod_asked(&self) -> bool {
        self.find.iter().all(|find| find.pattern.captures_len() == 1)
    }
}

fn leader() -> String {
    "leader".into()
}

fn ten_seconds() -> Duration {
    Duration::from_millis(10_000)
}

/// How many pods a probe asks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Ask {
    /// A leader if one is known, or else the first by name. Writes take the pods in turn.
    #[default]
    One,
    /// Every one, and the answers add up.
    Each,
}

/// A plain HTTP request. Any status but 2xx is no answer.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Http {
    /// The pod's port.
    pub port: u16,
    /// The path, with any query.
    pub path: Text,
    /// Default: `POST` with a body, otherwise `GET`.
    pub method: Option<String>,
    /// Headers to send.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Text>,
    /// The body to send.
    pub body: Option<Text>,
}

/// Each match is one member.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Find {
    /// Its first group captures the member's pod name, DNS name, address or UID. With no group, the member is the pod that was asked.
    #[serde(rename = "match")]
    pub pattern: Pattern,
    /// The role of such a member.
    pub role: Option<Role>,
}

/// A regular expression, in which `^` and `$` match at each line.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(Regex);

impl Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        &self.0
    }
}

impl TryFrom<String> for Pattern {
    type Error = Problem;

    fn try_from(source: String) -> Result<Self, Problem> {
        RegexBuilder::new(&source).multi_line(true).crlf(true).build().map(Self).map_err(|error| {
            let error = error.to_string();
            let why = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Problem::new(format!("`{source}` is not a valid regular expression ({why})"))
                .cure("put a backslash before each bracket that is meant literally")
        })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.as_str().to_owned()
    }
}
