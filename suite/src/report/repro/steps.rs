//! The function `steps`, which reads like the numbered steps of the report.

use super::Writer;
use super::pattern::extended;
use super::quote::{literal, one_line};
use super::settings::{Pace, group_name, seconds, type_name};
use crate::case::{Action, Assertion, Edit};
use crate::history::Event;
use crate::input::Duration;
use crate::problem::Problem;
use crate::profile::Change;

/// The edits whose effect the script can wait for.
const PATCHES: [Change; 5] = [Change::ScaleUp, Change::ScaleDown, Change::Template, Change::Patch, Change::Metadata];

impl Writer<'_> {
    /// Fails if kubectl cannot take one of the steps.
    pub fn steps(&mut self) -> Result<String, Problem> {
        if self.input.history.entries.iter().any(|entry| matches!(entry.event, Event::Unsettled { .. })) {
            return Err(Problem::new("kubectl cannot tell when to take back a value that does not settle"));
        }
        let mut steps = Vec::new();
        for (index, step) in self.script.steps.iter().enumerate() {
            let mut lines = vec![format!("step {} {}", index + 1, self.quoter.word(&one_line(&step.title)))];
            let unsupported = || Problem::new(format!("kubectl cannot take step {}", index + 1));
            lines.extend(self.commands(index).ok_or_else(unsupported)?);
            if self.symptoms.reported.iter().any(|violation| violation.step == index + 1) {
                lines.insert(0, "# The bug showed in this step.".into());
            }
            steps.push(lines.iter().map(|line| format!("  {line}\n")).collect::<String>());
        }
        Ok(format!("steps() {{\n{}}}\n", steps.join("\n")))
    }

    /// None for a step that has no shell here, which any new step is at first. The whole script then declines.
    fn commands(&mut self, index: usize) -> Option<Vec<String>> {
        let (script, profile) = (self.script, self.input.profile);
        let name = |group: &usize| literal(&group_name(script, *group));
        Some(match &script.steps[index].action {
            Action::Create { .. } => {
                vec![self.want(index), "manifest \"$here/manifests/resource.yaml\" | kubectl create -f -".into()]
            }
            Action::Settle { nudge } => {
                let pace = Pace::new(profile, *nudge, index + 1 == script.steps.len());
                vec![format!("{}settle", pace.overrides(profile))]
            }
            Action::Write { keys } => self.write(keys),
            action @ Action::Edit(edit) if PATCHES.contains(&edit.change) && !action.effects().needs_node => {
                self.edit(index, edit)
            }
            Action::WaitForRemovedPods => {
                self.parts.add("removal");
                let pace = Pace { hold: Pace::usual(profile).hold, ..Pace::new(profile, false, false) };
                vec![format!("{}wait_until_removed", pace.overrides(profile))]
            }
            Action::DeleteWorkload { group } => self.using("delete", format!("delete_first workload {}", name(group))),
            Action::DeletePod { group } => self.using("delete", format!("delete_first pod {}", name(group))),
            Action::Disown { group } => {
                let disown = self.using("disown", format!("disown_workload {}", name(group)));
                self.note("disowned").into_iter().chain(disown).collect()
            }
            Action::Run { command } => {
                self.parts.add("within");
                self.parts.add("workdir");
                let run = format!("within {} {}", seconds(profile.spec.timing.deadline()), self.quoter.words(command));
                self.note("opaque").into_iter().chain([run]).collect()
            }
            Action::Assert(Assertion::Always(_)) => {
                vec!["say 'kubectl cannot evaluate CEL, so this is not checked'".into()]
            }
            Action::Assert(Assertion::Eventually(_)) => {
                vec!["say 'kubectl cannot evaluate CEL, so this step does not wait'".into()]
            }
            Action::DeletePods { all } => {
                self.using("kill", format!("delete_pods {}", if *all { "all" } else { "most" }))
            }
            Action::Hold { resyncs, resync } => {
                self.using("hold", format!("hold_for {}", seconds(Duration(resync.0 * u32::from(*resyncs)))))
            }
            Action::KeepWriting => vec!["say 'this script has no background writer'".into()],
            Action::Omitted => vec![],
            _ => return None,
        })
    }

    fn using(&mut self, part: &'static str, command: String) -> Vec<String> {
        self.parts.add(part);
        vec![command]
    }

    fn want(&self, index: usize) -> String {
        let sizes = self.script.steps[index].sizes.iter().enumerate();
        let sizes: Vec<_> = sizes.map(|(group, size)| format!("{}={size}", group_name(self.script, group))).collect();
        format!("want {}", sizes.join(" "))
    }

    /// Tells the checks that ask what the steps have done since the resource settled.
    fn note(&self, words: &str) -> Option<String> {
        let asked =
            self.parts.has("no-destroy") || (words != "edit" && self.parts.has("no-runaway undersized volumes"));
        asked.then(|| format!("since_settled+=' {words}'"))
    }

    fn write(&mut self, keys: &[String]) -> Vec<String> {
        match &self.probes.write {
            _ if keys.is_empty() => vec![],
            Some(Ok(_)) => {
                let stem = keys[0].strip_suffix('1').filter(|stem| stem.chars().all(|c| c.is_ascii_alphanumeric()));
                let counted = |stem: &&str| keys.iter().zip(1..).all(|(key, number)| *key == format!("{stem}{number}"));
                let words = match stem.filter(counted).filter(|_| keys.len() > 1) {
                    Some(stem) => format!("{stem}{{1..{}}}", keys.len()),
                    None => self.quoter.words(keys),
                };
                self.using("write", format!("write_keys {words}"))
            }
            _ => vec!["say 'the probe that writes cannot be put in shell, so nothing is written'".into()],
        }
    }

    fn edit(&mut self, index: usize, edit: &Edit) -> Vec<String> {
        let (script, mut lines) = (self.script, vec![]);
        let before = index.checked_sub(1).map(|before| &script.steps[before]);
        let shrinks =
            before.is_some_and(|it| it.sizes.iter().zip(&script.steps[index].sizes).any(|(old, new)| new < old));
        let looked = matches!(before.map(|it| &it.action), Some(Action::Settle { .. } | Action::Write { .. }));
        if shrinks && !looked && self.parts.has("volumes") {
            lines.push("look".into());
        }
        if edit.revision.is_some() {
            let rolling = (0..script.groups.len()).filter(|group| script.groups[*group].rolls);
            let rolling = self.quoter.words(rolling.map(|group| group_name(script, group)));
            lines.extend(self.using("rollout", format!("expect_rollout {rolling}")));
        }
        lines.extend(self.refusal(edit.change));
        lines.extend(self.note(match edit.change {
            Change::Patch => "edit opaque",
            _ if edit.revision.is_some() => "edit rollout",
            _ => "edit",
        }));
        if before.is_none_or(|before| before.sizes != script.steps[index].sizes) {
            lines.push(self.want(index));
        }
        for patch in &edit.patches {
            let target = self.quoter.words([type_name(&patch.target), patch.target.name.clone()]);
            let kind = if patch.body.is_array() { "json" } else { "merge" };
            lines.push(format!("kubectl patch {target} --type {kind} \\"));
            lines.push(format!("  -p {}", self.quoter.word(&patch.body.to_string())));
        }
        lines
    }

    /// A denial needs no line: the patch fails, and the script cannot tell.
    fn refusal(&mut self, change: Change) -> Vec<String> {
        let (mut events, mut opaque) = (vec![], vec![]);
        for refusal in self.script.refusals.iter().filter(|refusal| refusal.of == change) {
            opaque.extend(refusal.status.iter().map(|status| one_line(status.source())));
            if let Some(event) = &refusal.event {
                match extended(event.as_str()) {
                    Some(pattern) => events.push(pattern.text),
                    None => opaque.push(one_line(event.as_str())),
                }
            }
        }
        if events.is_empty() && opaque.is_empty() {
            return vec![];
        }
        let words = self.quoter.words([events.join("|"), opaque.join(", ")]);
        self.parts.add_if(words.contains("\"$edge\""), "edge");
        self.using("refusal", format!("may_refuse {words}"))
    }
}
