//! The function `symptom`. It returns 0 if the bug shows, 1 if it does not, and 2 if it cannot tell.

use std::collections::BTreeSet;

use super::quote::literal;
use super::{Writer, seconds};
use crate::case::Action;
use crate::checks::Symptom;

#[derive(Default)]
pub struct Test {
    /// What the script says when it sees the bug.
    pub bug: String,
    pub lines: Vec<String>,
    /// The bug shows at any moment from this step on. Otherwise it is what lasts when the operator has come to rest.
    pub from: Option<usize>,
    /// Commands that note how things stand, and the step before which they run.
    pub notes: Option<(usize, String)>,
    pub is_about_unready_pods: bool,
}

fn lasting(bug: String, line: String) -> Test {
    Test { bug, lines: vec![line], ..Test::default() }
}

fn at_once(bug: String, step: usize, note: String, line: String) -> Test {
    Test { from: Some(step), notes: Some((step, note)), ..lasting(bug, line) }
}

/// Logs every change, and returns once the present state is in the log.
fn watch(what: &str, fields: &str) -> String {
    format!(
        "kubectl get {what} --watch -o jsonpath='{fields}{{\"\\n\"}}' >\"$work/watch\" & hold=1 await test -s \"$work/watch\""
    )
}

fn in_watch(program: &str) -> String {
    format!("awk '{program} END {{ exit !seen }}' \"$work/watch\"")
}

impl Writer<'_> {
    /// None if kubectl cannot see the symptom.
    pub fn test(&mut self) -> Option<Test> {
        let recording = self.recording;
        let object = |uid: &str| recording.name(uid).map(|name| (self.quoter.word(&name), name));
        let first = recording.first_step_at_issue(None)?;
        let pods =
            "{.metadata.uid} ready={.status.conditions[?(@.type==\"Ready\")].status} {.metadata.deletionTimestamp}";
        Some(match &recording.symptom {
            Symptom::Unsettled => Test {
                is_about_unready_pods: true,
                ..lasting("the resource does not settle".into(), "! settled".into())
            },
            Symptom::WrongPods { group, unready } => {
                let bug = format!("group {} does not get the wanted pods", self.script.groups[*group].name);
                // An operator may leave a workload alone that it no longer owns, if it says so.
                let silent = recording.end.disowned().map(|(workload, _)| {
                    let warnings = "get events --field-selector type=Warning";
                    format!(
                        " && ! {warnings} | grep -F -- {} | grep -iE 'own|adopt|managed by'",
                        self.quoter.word(&workload.name)
                    )
                });
                Test {
                    is_about_unready_pods: *unready,
                    ..lasting(bug, format!("! has {group}{}", silent.unwrap_or_default()))
                }
            }
            Symptom::NotReportedReady if recording.ends_unready() => {
                lasting("the pods are right, but the resource is not ready".into(), "has_pods && ! settled".into())
            }
            Symptom::ReadyTooEarly { step } if *step < recording.step => {
                let ((is, ought), sizes) = (recording.readiness()?, &self.script.steps[*step].sizes);
                let few =
                    format!("(($(pods \"${{!groups[@]}}\" | serving | grep -c .) < {}))", sizes.iter().sum::<u32>());
                let note = format!(
                    "kubectl get \"$resource\" --watch -o jsonpath={} |\n    while IFS='|' read -r is ought; do \
                     if [ \"$is\" = \"$ought\" ] && {few}; then echo early; fi; done >\"$work/watch\" &",
                    literal(&format!("{is}|{ought}{{\"\\n\"}}"))
                );
                at_once(
                    "the resource is ready before its pods are".into(),
                    step + 1,
                    note,
                    "[ -s \"$work/watch\" ]".into(),
                )
            }
            Symptom::Missing(uid) => {
                let (word, name) = object(uid)?;
                lasting(format!("{name} does not come back"), format!("[ -z \"$(field {word} '{{.kind}}')\" ]"))
            }
            Symptom::Remains(uid) => {
                let (word, name) = object(uid)?;
                lasting(format!("{name} does not go"), format!("[ -n \"$(field {word} '{{.kind}}')\" ]"))
            }
            Symptom::Stays { uid, path, value } => {
                let ((word, name), read) = (object(uid)?, literal(&format!("{{{path}}}")));
                let line = format!("[ \"$(field {word} {read})\" = {} ]", self.quoter.word(value));
                lasting(format!("{name} keeps {value} in {path}"), line)
            }
            Symptom::Deleted(uid) => {
                let ((word, name), step) = (object(uid)?, recording.first_step_at_issue(Some(uid))?);
                let read = format!("$(field {word} '{{.metadata.uid}}{{.metadata.deletionTimestamp}}')");
                let note = format!("noted={read}; [ -n \"$noted\" ]");
                at_once(format!("{name} was deleted"), step, note, format!("[ \"{read}\" != \"$noted\" ]"))
            }
            Symptom::Rewritten(uid) => {
                let (word, name) = object(uid)?;
                let read = format!("$(field {word} '{{.data}}')");
                let line = format!("now={read} && [[ $now && $now != \"$noted\" ]]");
                at_once(format!("{name} got other data"), first, format!("noted={read}; [ -n \"$noted\" ]"), line)
            }
            Symptom::StaleClaim { claim, old_pod, pod } => {
                let step = recording.first_step_at_issue(Some(old_pod))?;
                let ((claim, name), old_pod, pod) = (object(claim)?, object(old_pod)?.0, object(pod)?.0);
                let uid = |word: &str| format!("$(field {word} '{{.metadata.uid}}')");
                let note = format!("claim={} old_pod={}; [ -n \"$claim\" ]", uid(&claim), uid(&old_pod));
                // The pod got the old claim if that is still there after the pod has started.
                let runs = format!(
                    "now=$(field {pod} '{{.status.phase}} {{.metadata.uid}}') && [[ $now == Running* && $now != *$old_pod ]]"
                );
                let line = format!("{runs} &&\n    [ \"{}\" = \"$claim\" ]", uid(&claim));
                at_once(format!("a new pod runs on the removed member's {name}"), step, note, line)
            }
            Symptom::Grown(uid) => {
                let (word, name) = object(uid)?;
                let line = in_watch("NR > 1 && $1 > last { seen = 1 } { last = $1 }");
                at_once(
                    format!("{name} grew while it was being replaced"),
                    first,
                    watch(&word, "{.spec.replicas}"),
                    line,
                )
            }
            Symptom::ScaledBelow { uid, fewest } => {
                let ((word, name), line) = (object(uid)?, in_watch(&format!("$1 < {fewest} {{ seen = 1 }}")));
                at_once(format!("{name} was scaled below {fewest}"), first, watch(&word, "{.spec.replicas}"), line)
            }
            Symptom::TooManyPods { group, allowed } => {
                let count = format!("{{ n -= live[$1]; n += live[$1] = !$3 }} n > {allowed} {{ seen = 1 }}");
                let note = watch(&format!("pods -l \"!job-name,${{groups[{group}]}}\""), pods);
                at_once(format!("a group has more than {allowed} pods"), first, note, in_watch(&count))
            }
            Symptom::TooManyDown { allowed } => {
                let (selector, members) = self.members_selector(first)?;
                let program = format!(
                    "$3 && up[$1] {{ up[$1] = 0; if (--n < {}) seen = 1 }} !$3 && /=True/ && !up[$1] {{ up[$1] = 1; n++ }}",
                    members.checked_sub(*allowed as usize)?
                );
                let note = watch(&format!("pods -l {}", self.quoter.word(&selector)), pods);
                at_once(
                    format!("more than {allowed} of the members were down at once"),
                    first,
                    note,
                    in_watch(&program),
                )
            }
            Symptom::Loop { uid, most } => {
                let Action::Hold { resync, .. } = self.script.steps[recording.step].action else { return None };
                let ((word, name), span) = (object(uid)?, 2 * seconds(resync));
                let changes = format!("kubectl get {word} --watch-only --request-timeout={span}s -o name 2>/dev/null");
                // On a busy machine a loop is slow, so a few changes prove nothing either way.
                let count = format!("n=$({changes} | grep -c .)\n  ((n > {most})) || return $((n > 2 ? 2 : 1))");
                let test = lasting(format!("{name} keeps changing"), count);
                Test { from: Some(recording.step), ..test }
            }
            Symptom::NotEvicted => lasting("a member cannot be evicted".into(), "[ -n \"${node:-}\" ]".into()),
            Symptom::OperatorExited => {
                self.operator_pods();
                let restarts = "$(operator_pods -o jsonpath='{..restartCount} ' | xargs -n 1 | awk '{ n += $1 } END { print n + 0 }')";
                let note = format!("[ -n \"$pid\" ] || noted={restarts}");
                let line =
                    format!("if [ -n \"$pid\" ]; then ! kill -0 \"$pid\" || return 1; else (({restarts} > noted)); fi");
                at_once("the operator has exited".into(), first, note, line)
            }
            Symptom::Members { role } => {
                self.asking("the application's members do not match its pods", first, |it| it.count_members(*role))?
            }
            Symptom::LostKey(key) => {
                self.script.actions().find(|it| matches!(it, Action::Write { keys } if keys.contains(key)))?;
                self.asking("an acknowledged write is lost", first, Self::look_for_keys)?
            }
            Symptom::NotReportedReady | Symptom::ReadyTooEarly { .. } => return None,
        })
    }

    /// A probe must first be seen to give the right answer, or a wrong probe would look like the bug.
    fn asking(&mut self, bug: &str, step: usize, ask: impl FnOnce(&mut Self) -> Option<Vec<String>>) -> Option<Test> {
        let lines = ["has_pods || return 1".to_owned()].into_iter().chain(ask(self)?).collect();
        let runs =
            |step: &usize| self.recording.before(*step).is_some_and(|state| state.member_pods().next().is_some());
        let notes = (2..=step).rfind(runs).map(|step| (step, "looking=first await has_pods".to_owned()));
        Some(Test { bug: bug.into(), lines, notes, ..Test::default() })
    }

    /// One selector for all members, and their number, if that stays the same from this step on.
    fn members_selector(&self, step: usize) -> Option<(String, usize)> {
        let (state, steps) = (self.recording.before(step)?, &self.script.steps[step - 1..=self.recording.step]);
        steps.iter().all(|it| it.sizes == steps[0].sizes).then_some(())?;
        let terms =
            |group: &crate::case::Group| BTreeSet::from_iter(group.pods.to_string().split(',').map(str::to_owned));
        let common = self.script.groups.iter().map(terms).reduce(|all, one| &all & &one)?;
        let selector = crate::input::Selector::try_from(Vec::from_iter(common).join(",")).ok()?;
        let selected = state.objects().filter(|it| it.serves() && selector.matches(&it.labels)).count();
        (selected == state.member_pods().count()).then(|| (selector.to_string(), selected))
    }
}
