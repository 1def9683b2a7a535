//! `summary.json`: the verdicts of a run.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::page::Timeline;
use crate::case::Case;
use crate::checks::{Judgement, Status, Verdict};
use crate::cluster::ClusterInfo;
use crate::fields::FieldTable;
use crate::input::Error;
use crate::runner::{Rate, SweepSummary};

pub(super) const SUMMARY: &str = "summary.json";
pub(super) const DETAILS: &str = "details.json";

/// The version of this file's format.
const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Summary {
    pub format: u32,
    /// Our own version.
    pub shakedown: String,
    pub operator: Operator,
    /// Missing if no cluster started.
    pub cluster: Option<ClusterInfo>,
    pub seconds: f64,
    pub cases: Vec<CaseSummary>,
    /// Missing unless the run is one shard of several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// Missing unless the run is a search.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search: Option<SearchTotals>,
    /// Missing unless the run is one of `shakedown fields`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<FieldTable>,
}

/// The totals of a search, including the searches that it resumed.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct SearchTotals {
    pub seed: u64,
    pub seconds: f64,
    pub sequences: usize,
    pub passed: usize,
    pub inconclusive: usize,
    pub behaviours: usize,
}

impl SearchTotals {
    pub fn count(&mut self, verdict: Verdict) {
        self.sequences += 1;
        self.passed += usize::from(verdict == Verdict::Pass);
        self.inconclusive += usize::from(verdict == Verdict::Inconclusive);
    }
}

impl std::fmt::Display for SearchTotals {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { seed, sequences, passed, inconclusive, behaviours, .. } = self;
        write!(f, "seed {seed}: {sequences} sequences, of which {passed} passed and {inconclusive} were inconclusive")?;
        write!(f, "; {behaviours} behaviours")
    }
}

/// The share of the cases that `--shard` gave to a run.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Shard {
    /// From 1.
    pub part: usize,
    pub parts: usize,
    /// The cases of all parts.
    pub cases: Vec<String>,
    pub repeats: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Operator {
    pub name: String,
    pub version: Option<String>,
}

impl std::fmt::Display for Operator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)?;
        self.version.iter().try_for_each(|version| write!(f, " {version}"))
    }
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct CaseSummary {
    pub name: String,
    /// Which run of this case it is, from 1.
    pub repeat: u32,
    pub tags: Vec<String>,
    pub seconds: f64,
    #[serde(flatten)]
    pub judgement: Judgement,
    /// The path of its `issue.md`, from the report folder.
    pub reproducer: Option<String>,
    pub sweep: Option<SweepSummary>,
    pub rate: Option<Rate>,
    #[serde(rename = "foundAfter")]
    pub found_after: Option<f64>,
    /// For a finding, the other failures that were taken to have its cause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<String>,
    /// A placeholder for a case that has not ended, so that a killed run leaves no green report.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
    #[serde(skip)]
    pub details: Details,
}

/// What the other reports need of a case. `details.json` keeps it for `merge`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    /// Its position among the cases of all shards.
    pub order: usize,
    /// The end of the operator's log.
    pub operator_log: String,
    /// The files of its folder, from the report folder.
    pub files: Vec<String>,
    pub timeline: Option<Timeline>,
    /// When the application took no writes, in words.
    #[serde(default, rename = "outages")]
    pub downtime: Option<String>,
}

impl CaseSummary {
    /// What the reports say of a case until it ends.
    pub fn unfinished(case: &Case, order: usize, repeat: u32) -> Self {
        let (name, tags) = (case.name().to_owned(), case.spec.tags.clone());
        Self { name, repeat, tags, details: Details { order, ..Details::default() }, ..Self::unfinished_run() }
    }

    /// The same for a run whose further cases are not known.
    pub(super) fn unfinished_run() -> Self {
        Self {
            name: "unfinished-run".into(),
            repeat: 1,
            tags: vec![],
            seconds: 0.0,
            judgement: Judgement::unjudged(
                Verdict::Inconclusive,
                "it did not finish: the run was killed or is still running",
            ),
            reproducer: None,
            sweep: None,
            rate: None,
            found_after: None,
            also: vec![],
            unfinished: true,
            details: Details { order: usize::MAX, ..Details::default() },
        }
    }

    pub(super) fn sort_key(&self) -> (usize, u32) {
        (self.details.order, self.repeat)
    }

    /// Its name, made unique among repeats.
    pub fn title(&self) -> String {
        if self.repeat > 1 { format!("{}#{}", self.name, self.repeat) } else { self.name.clone() }
    }

    /// The name of its folder. No case has a dot in its own name.
    pub fn folder(&self) -> String {
        self.title().replace('#', ".")
    }

    /// What Shakedown did for the operator, in one sentence.
    pub fn help(&self) -> Option<String> {
        let help = &self.judgement.help;
        (!help.is_empty()).then(|| format!("Shakedown {}", help.join("; ")))
    }

    /// Its failure rate, related failures, sweep and downtime, a line each.
    pub(super) fn notes(&self) -> Vec<String> {
        let downtime = self.details.downtime.iter().flat_map(|text| text.lines().map(str::to_owned));
        let rate = self.rate.map(|Rate { failed, runs }| format!("it failed in {failed} of {runs} further runs"));
        let also = self.also.iter().map(|also| format!("probably has the same cause: {also}"));
        let sweep = self.sweep.iter().map(|sweep| format!("sweep: {sweep}"));
        rate.into_iter().chain(also).chain(sweep).chain(downtime).collect()
    }

    /// For a pass, each status that occurs, with the names of its checks.
    pub(super) fn checks_by_status(&self) -> impl Iterator<Item = (Status, String)> {
        [Status::Held, Status::Sampled, Status::NotChecked].into_iter().filter_map(|status| {
            let checks = self.judgement.checks.iter().filter(|result| result.status == status);
            let names: Vec<_> = checks.map(|result| result.check.as_str()).collect();
            (self.judgement.verdict == Verdict::Pass && !names.is_empty()).then(|| (status, names.join(", ")))
        })
    }

    /// Whether it failed, even with a failure that is listed under `knownFailures`, or was inconclusive.
    pub fn needs_attention(&self) -> bool {
        self.judgement.verdict > Verdict::Pass || !self.judgement.violations.is_empty()
    }
}

impl Summary {
    pub fn new(operator: &str) -> Self {
        let operator = Operator { name: operator.to_owned(), version: None };
        Self { format: FORMAT, shakedown: env!("CARGO_PKG_VERSION").into(), operator, ..Self::default() }
    }

    /// Reads the report folder of a run that has ended.
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let mut summary: Self = stored(folder, SUMMARY, FORMAT, "name the report folder of a run")?;
        let unfinished = "copy the whole report folder, or repeat the run if it did not finish";
        let details: Stored<Vec<Details>> = stored(folder, DETAILS, FORMAT, unfinished)?;
        let finished: Vec<_> = summary.cases.iter_mut().filter(|case| !case.unfinished).collect();
        if details.cases.len() != finished.len() {
            let message = format!("{DETAILS} and {SUMMARY} in {} come from different runs", folder.display());
            return Err(Error::new(message).cure(unfinished));
        }
        finished.into_iter().zip(details.cases).for_each(|(case, details)| case.details = details);
        Ok(summary)
    }

    /// The content of `details.json`.
    pub(super) fn details(&self) -> serde_json::Result<Vec<u8>> {
        let cases: Vec<_> = self.cases.iter().map(|case| &case.details).collect();
        serde_json::to_vec(&Stored { format: FORMAT, cases })
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.cases.iter().filter(|case| case.judgement.verdict == verdict).count()
    }

    /// Such as `4 passed, 1 failed`.
    pub fn counts(&self) -> String {
        self.counts_in_order([Verdict::Pass, Verdict::Fail, Verdict::Inconclusive]).unwrap_or("no case ran".into())
    }

    /// The same with the worst first, such as `1 failed, 4 passed`.
    pub(super) fn headline(&self) -> String {
        self.counts_in_order([Verdict::Fail, Verdict::Inconclusive, Verdict::Pass]).unwrap_or("No case ran".into())
    }

    fn counts_in_order(&self, order: [Verdict; 3]) -> Option<String> {
        let count = |verdict| match (self.count(verdict), verdict) {
            (0, _) => None,
            (count, Verdict::Pass) => Some(format!("{count} passed")),
            (count, Verdict::Fail) => Some(format!("{count} failed")),
            (count, _) => Some(format!("{count} {verdict}")),
        };
        order.into_iter().chain([Verdict::Skipped]).filter_map(count).reduce(|all, one| format!("{all}, {one}"))
    }

    pub(super) fn worst_verdict(&self) -> Option<Verdict> {
        self.cases.iter().map(|case| case.judgement.verdict).max()
    }

    /// What was tested, and on what.
    pub fn subject(&self) -> String {
        let cluster = self
            .cluster
            .as_ref()
            .map(|it| format!(" on Kubernetes {} ({} cluster, pods: {})", it.kubernetes_version, it.kind, it.pods));
        format!("{}{}", self.operator, cluster.unwrap_or_default())
    }

    /// Whether every case was skipped before any check had looked at the operator.
    pub fn proves_nothing(&self) -> bool {
        self.count(Verdict::Skipped) == self.cases.len() && self.exit_code() != 0
    }

    /// 1 if a case failed. Otherwise 2 if one was inconclusive, or if none ran. Otherwise 0.
    pub fn exit_code(&self) -> u8 {
        // A known failure and a refusal are skipped, but they did run.
        let mut results = self.cases.iter().flat_map(|case| &case.judgement.checks);
        let ran = results.any(|result| !matches!(result.status, Status::Unknown | Status::NotChecked));
        match self.worst_verdict() {
            Some(Verdict::Fail) => 1,
            Some(Verdict::Pass) => 0,
            Some(Verdict::Skipped) if ran => 0,
            _ => 2,
        }
    }
}

#[derive(Deserialize, Serialize)]
struct Stored<T> {
    format: u32,
    cases: T,
}

/// Reads a JSON file of the report folder, unless its format is newer than `newest`.
pub fn stored<T: DeserializeOwned>(folder: &Path, name: &str, newest: u32, cure: &str) -> Result<T, Error> {
    let path = folder.join(name);
    let refuse = |why: &dyn std::fmt::Display| Error::new(format!("cannot read {}: {why}", path.display())).cure(cure);
    let bytes = std::fs::read(&path).map_err(|error| refuse(&error))?;
    match serde_json::from_slice::<Stored<Option<serde::de::IgnoredAny>>>(&bytes) {
        Ok(Stored { format, .. }) if format > newest => {
            Err(refuse(&format!("it has format {format}, and this Shakedown reads only up to format {newest}"))
                .cure("upgrade Shakedown"))
        }
        _ => serde_json::from_slice(&bytes).map_err(|error| refuse(&error)),
    }
}
