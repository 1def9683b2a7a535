//! The function `steps`, which reads like the numbered steps of the report.

use super::quote::one_line;
use super::recording::name;
use super::symptom::Test;
use super::{Writer, function, seconds};
use crate::case::{Action, Assertion, OperatorAction, Patch, Target};
use crate::input::Duration;
use crate::profile::Change;

/// The seconds for which the last state must stand, at least, before the bug counts as absent.
const LEAST_LAST_HOLD: u64 = 5;
const WIDTH: usize = 120;

/// The eviction is asked for as `kubectl drain` does, but pod by pod, since a node may hold all the members.
const EVICT: [&str; 5] = [
    r#"node=$(field "pod/$1" '{.spec.nodeName}') && [ -n "$node" ] || return 0"#,
    "# A member whose volume is on this node can come back only there.",
    r#"if [ -z "$(get pods --field-selector spec.nodeName= -o name)" ]; then kubectl cordon "$node"; else kubectl uncordon "$node"; fi"#,
    r#"kubectl create --raw "/api/v1/namespaces/$namespace/pods/$1/eviction" -f - \"#,
    r#"  <<<'{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "'"$1"'"}}' && kubectl uncordon "$node" && node=''"#,
];

impl Writer<'_> {
    /// The steps up to the failing one. None if kubectl cannot take one of them.
    pub fn steps(&mut self, test: &Test) -> Option<Vec<String>> {
        let (last, mut lines, mut runs, mut wanted) = (self.recording.step, Vec::new(), true, String::new());
        for (index, step) in self.script.steps.iter().enumerate().take(last + 1) {
            runs = match &step.action {
                Action::Edit(edit) if [Change::Stop, Change::Resume].contains(&edit.change) => {
                    edit.change == Change::Resume
                }
                Action::DeleteResource { .. } => false,
                action => runs || matches!(action, Action::Recreate { .. }),
            };
            lines.extend(test.notes.iter().filter(|(step, _)| *step == index).map(|(_, note)| note.clone()));
            let mut commands = Vec::new();
            let sizes: Vec<_> =
                step.sizes.iter().map(|size| if runs { size.to_string() } else { "0".into() }).collect();
            if std::mem::replace(&mut wanted, sizes.join(" ")) != wanted {
                commands.push(format!("want=({wanted})"));
            }
            if test.from.unwrap_or(last) == index {
                commands.push(format!("looking={}", if test.from.is_some() { "always" } else { "last" }));
            }
            let wait = if runs { "await settled" } else { "await has_pods" };
            let only_waits = matches!(step.action, Action::Settle { .. } | Action::WaitForRemovedPods);
            match step.action {
                _ if index == last && only_waits => {}
                Action::Settle { .. } => commands.extend(self.await_deletion(index).into_iter().chain([wait.into()])),
                _ => commands.extend(self.commands(index)?),
            }
            if index == last {
                let late = if test.from.is_some() { (2 * self.recording.delay()).div_ceil(1000) } else { 0 };
                let hold = seconds(self.input.profile.spec.timing.hold(true)).max(late).max(LEAST_LAST_HOLD);
                commands.push(format!("hold={hold} {wait} # The bug showed in this step."));
            }
            if !commands.is_empty() {
                let title = format!("say {}", self.quoter.word(&one_line(&format!("{}. {}", index + 1, step.title))));
                lines.push(title);
                commands.into_iter().for_each(|command| append(&mut lines, command));
            }
        }
        Some(lines)
    }

    fn await_deletion(&self, index: usize) -> Option<String> {
        let is_deleted = self.recording.before(index)?.wanted.deleted.is_some();
        is_deleted.then(|| "kubectl wait --for=delete \"$resource\" --timeout=\"${deadline}s\"".into())
    }

    fn commands(&mut self, index: usize) -> Option<Vec<String>> {
        let (recording, action) = (self.recording, &self.script.steps[index].action);
        let names = |uids: &[String]| uids.iter().map(|uid| recording.name(uid)).collect::<Option<Vec<_>>>();
        let chosen = recording.start(index)?.1;
        let targets = names(chosen).map(|names| self.quoter.words(names));
        let create = |file: &str| format!("manifest \"$here/{file}\" | kubectl create -f -");
        Some(match action {
            Action::Edit(_) if action.effects().needs_node => return None,
            Action::Create { .. } => vec![create("manifests/resource.yaml")],
            Action::Recreate { objects, .. } => {
                let delete = targets?;
                let delete = (!delete.is_empty()).then(|| format!("kubectl delete --ignore-not-found {delete}"));
                delete
                    .into_iter()
                    .chain([create(&self.manifests.add(&format!("step-{}", index + 1), objects))])
                    .collect()
            }
            Action::Apply { object } => {
                let file = self.manifests.add(&format!("step-{}", index + 1), std::slice::from_ref(object));
                // Only the namespace is removed at the end, so an object of the whole cluster must be noted.
                vec![format!("install \"$here/{file}\"")]
            }
            Action::Write { keys } => self.write(keys)?,
            Action::Edit(edit) => {
                let rolling = (0..self.script.groups.len()).filter(|it| self.script.groups[*it].rolls);
                let outdate = edit.revision.as_ref().map(|_| self.outdate(rolling));
                outdate.into_iter().chain(edit.patches.iter().map(|patch| self.patch(patch, ""))).collect()
            }
            Action::PatchObject { patch, subresource } => {
                let flag = subresource.as_ref().map(|it| format!(" --subresource {}", self.quoter.word(it)));
                vec![self.patch(patch, &flag.unwrap_or_default())]
            }
            Action::Disown { .. } => {
                vec![format!(
                    r#"kubectl patch {} --type merge -p '{{"metadata":{{"ownerReferences":null}}}}'"#,
                    targets?
                )]
            }
            Action::Drift(drift) => {
                let (before, mut commands) = (recording.before(index)?, Vec::new());
                for (uid, name) in chosen.iter().zip(names(chosen)?) {
                    let object = before.live(uid)?;
                    let (patch, path, value) = drift.edit(object);
                    commands.push(self.patch(&Patch { target: Target::of(&object.value()), body: patch }, ""));
                    commands.push(format!("await differs {}", self.quoter.words([name, format!("{{{path}}}"), value])));
                    self.functions.insert(function("differs", &[r#"[ "$(field "$1" "$2")" != "$3" ]"#.into()]));
                }
                commands
            }
            Action::WaitForRemovedPods => {
                let (before, after) = (recording.before(index - 1)?, recording.before(index + 1)?);
                let gone: Vec<_> =
                    before.member_pods().map(|it| it.uid.clone()).filter(|it| after.live(it).is_none()).collect();
                let gone = Some(self.quoter.words(names(&gone)?)).filter(|gone| !gone.is_empty())?;
                vec![format!("kubectl wait --for=delete {gone} --timeout=\"${{deadline}}s\"")]
            }
            Action::DeleteWorkload { group } => {
                vec![self.outdate([*group].into_iter()), format!("kubectl delete {}", targets?)]
            }
            Action::DeletePod { .. } | Action::DeletePods { .. } | Action::DeleteVolume(_) => {
                vec![format!("kubectl delete {} --timeout=\"${{deadline}}s\"", targets?)]
            }
            Action::DeleteSecrets if chosen.is_empty() => vec![],
            Action::DeleteSecrets => vec![format!("kubectl delete {}", targets?)],
            Action::DeleteChildren | Action::Orphan { .. } => {
                let (targets, is_orphan) = (targets?, matches!(action, Action::Orphan { .. }));
                let delete = format!("kubectl delete {targets}{}", if is_orphan { " --cascade=orphan" } else { "" });
                // If they never come back, that is for the symptom to say.
                let is_back = (recording.step > index + 1).then(|| format!("await kubectl get {targets} >/dev/null"));
                [delete].into_iter().chain(is_back).collect()
            }
            Action::DeleteResource { foreground } => {
                let how = if *foreground { "foreground" } else { "background" };
                vec![format!("kubectl delete \"$resource\" --cascade={how} --wait=false")]
            }
            Action::Operator(OperatorAction::Stop) => vec![self.scale_operator(0)],
            Action::Operator(OperatorAction::Start) => vec![self.scale_operator(1)],
            Action::Operator(OperatorAction::Restart) => vec![self.scale_operator(0), self.scale_operator(1)],
            Action::Drain => {
                self.needs.insert("evict");
                self.functions.insert(function("evict", &EVICT.map(String::from)));
                let has_budget = recording.end.objects().any(|it| it.kind == "PodDisruptionBudget");
                let paced = crate::checks::most_evicted(self.script, has_budget).map_or("; await settled", |_| "");
                let pods = "$(pods \"${!groups[@]}\" | serving)";
                vec![format!("for pod in {pods}; do hold=0 await evict \"$pod\"{paced}; done")]
            }
            Action::Hold { resyncs, resync } => {
                vec![format!("hold={} await true", seconds(Duration(resync.0 * u32::from(*resyncs))))]
            }
            Action::Run { command } => vec![format!("(cd \"$workdir\" && {})", self.quoter.words(command))],
            Action::KeepWriting | Action::Assert(Assertion::Always(_)) => {
                vec!["say 'The symptom does not need this.'".into()]
            }
            // With a fault to heal, there would be no script.
            Action::Omitted | Action::Heal => vec![],
            _ => return None,
        })
    }

    fn outdate(&mut self, groups: impl Iterator<Item = usize>) -> String {
        self.needs.insert("outdate");
        groups.fold("outdate".into(), |command, group| format!("{command} {group}"))
    }

    fn patch(&self, Patch { target, body }: &Patch, flags: &str) -> String {
        let object =
            if *target == self.script.resource { "\"$resource\"".into() } else { self.quoter.word(&name(target)) };
        let kind = if body.is_array() { "json" } else { "merge" };
        format!("kubectl patch {object}{flags} --type {kind} -p {}", self.quoter.word(&body.to_string()))
    }
}

/// Puts a command at the end of the last line if it fits there.
fn append(lines: &mut Vec<String>, command: String) {
    match lines.last_mut().filter(|line| line.len() + command.len() < WIDTH) {
        Some(line) => line.extend(["; ", &command]),
        None => lines.push(format!("  {command}")),
    }
}
