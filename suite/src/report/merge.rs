//! Joins the report folders of several runs. A missing or foreign one must never look like a pass.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::summary::SUMMARY;
use super::{Reports, Summary, folder, sanitize_line};
use crate::case::catalogue;
use crate::input::Error;
use crate::runner::ReportFolder;

type Run = (PathBuf, Summary);

/// Writes to `to` what one run of all the cases would have. Nothing is written if the runs do not fit together.
pub fn merge(folders: &[PathBuf], to: &Path) -> Result<Reports, Error> {
    let mut runs = Vec::new();
    for folder in folders {
        for found in report_folders(folder, to)? {
            let summary = Summary::read(&found)?;
            runs.push((found, summary));
        }
    }
    check_runs(&runs).and_then(|()| check_cases(&runs))?;
    let mut reports = Reports::open(to, &runs[0].1.operator.name, ReportFolder::Anew)?;
    let unwritten = |error| Error::new(format!("the reports in {} are incomplete: {error}", to.display()));
    let names: Vec<_> = catalogue().iter().map(|case| case.name().to_owned()).collect();
    for (from, mut run) in runs {
        for case in run.cases.iter_mut().filter(|_| run.shard.is_none()) {
            case.details.order = names.iter().position(|name| *name == case.name).unwrap_or(names.len());
        }
        reports.import(&from, run).map_err(unwritten)?;
    }
    reports.close().map_err(unwritten)?;
    Ok(reports)
}

/// `folder` itself if it is a report folder, and otherwise the folders in it.
fn report_folders(folder: &Path, to: &Path) -> Result<Vec<PathBuf>, Error> {
    let is_target = |path: &Path| path.canonicalize().is_ok_and(|path| to.canonicalize().is_ok_and(|to| path == to));
    let refuse = |why: &dyn std::fmt::Display| {
        Error::new(format!("cannot read {}: {why}", folder.display())).cure("name the report folder of each shard")
    };
    let entries = std::fs::read_dir(folder).map_err(|error| refuse(&error))?;
    let mut inner: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    inner.retain(|path| path.join(SUMMARY).exists() && !is_target(path));
    inner.sort();
    match (folder.join(SUMMARY).exists(), is_target(folder)) {
        (true, false) => Ok(vec![folder.to_owned()]),
        (true, true) if inner.is_empty() => Err(Error::new(format!("{} would be merged into itself", to.display()))
            .cure("name another folder with --report-dir")),
        _ if inner.is_empty() => Err(refuse(&format!("neither it nor a folder in it has a {SUMMARY}"))),
        _ => Ok(inner),
    }
}

/// Refuses runs of which two give different answers.
fn agree(runs: &[Run], what: &str, of: impl Fn(&Summary) -> Option<String>) -> Result<(), Error> {
    let mut answers = runs.iter().filter_map(|(folder, run)| Some((folder.display(), of(run)?)));
    let Some((first, ours)) = answers.next() else { return Ok(()) };
    answers.find(|(_, theirs)| *theirs != ours).map_or(Ok(()), |(other, theirs)| {
        Err(Error::new(sanitize_line(&format!("{what} is {ours} in {first}, but {theirs} in {other}")))
            .cure("merge only shards of the same run"))
    })
}

/// The runs must be of one operator on one kind of cluster, and any shards must be complete.
fn check_runs(runs: &[Run]) -> Result<(), Error> {
    agree(runs, "the operator", |run| Some(run.operator.name.clone()))?;
    agree(runs, "the operator's version", |run| run.operator.version.clone())?;
    agree(runs, "Shakedown's version", |run| Some(run.shakedown.clone()))?;
    agree(runs, "the cluster", |run| run.cluster.as_ref().map(|it| format!("{} {}", it.kind, it.kubernetes_version)))?;
    agree(runs, "the choice of cases", |run| {
        Some(run.shard.as_ref().map_or("not in shards".into(), |it| {
            format!("{} shards of {} (each {} times)", it.parts, it.cases.join(", "), it.repeats)
        }))
    })?;
    let Some(whole) = &runs[0].1.shard else { return Ok(()) };
    for part in 1..=whole.parts {
        let shard = format!("shard {part}/{}", whole.parts);
        let wanted = whole.cases.iter().skip(part - 1).step_by(whole.parts).count() * whole.repeats as usize;
        let has_it = |(_, run): &&Run| run.shard.as_ref().is_some_and(|it| it.part == part);
        let (message, cure) = match runs.iter().filter(has_it).collect::<Vec<_>>()[..] {
            [(_, run)] if run.cases.len() == wanted || run.fields.is_some() => continue,
            [(folder, _)] => (format!("{shard} in {} did not finish", folder.display()), "run it again"),
            [] => (format!("{shard} is missing"), "name its report folder too"),
            [(one, _), (other, _), ..] => {
                (format!("{shard} is in both {} and {}", one.display(), other.display()), "leave one out")
            }
        };
        return Err(Error::new(message).cure(cure));
    }
    Ok(())
}

fn check_cases(runs: &[Run]) -> Result<(), Error> {
    let mut seen = HashMap::new();
    for (from, case) in runs.iter().flat_map(|(from, run)| run.cases.iter().map(move |case| (from, case))) {
        if case.unfinished {
            return Err(Error::new(format!("the run in {} did not finish", from.display())).cure("run it again"));
        }
        if let Some(other) = seen.insert(case.title(), from) {
            let message = format!("{} ran in both {} and {}", case.title(), other.display(), from.display());
            return Err(Error::new(sanitize_line(&message)).cure("leave one out"));
        }
        for name in &case.details.files {
            folder::open_below(from, name).map_err(|error| {
                Error::new(sanitize_line(&format!("cannot read {}: {error}", from.join(name).display())))
                    .cure("copy the whole report folder")
            })?;
        }
    }
    Ok(())
}
