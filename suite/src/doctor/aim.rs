//! The parts of a profile that take an edit to prove, and the case that makes those edits.

use serde_json::{Value, json};

use super::untouched::unless_simulated;
use super::{Evidence, Part};
use crate::case::Case;
use crate::checks::Verdict;
use crate::input::{self, API_VERSION, Error, Source};
use crate::profile::Loaded;

const KEYS: u16 = 3;
/// Each aim is an act and a `settle`.
const STEPS: usize = 2;

#[derive(Clone, Copy)]
pub enum Aim {
    Nudge,
    Data,
    Resize(usize),
    Template,
}

impl Aim {
    /// Those that the profile has, and a note for each that it lacks.
    pub fn all(profile: &Loaded) -> (Vec<Self>, Vec<Part>) {
        let spec = &profile.spec;
        let grows = |(index, group): (usize, &crate::profile::Group)| {
            let has_room = group.max.is_none_or(|max| max - group.min >= group.step);
            (Self::Resize(index), has_room, "`max` leaves the group no room to grow")
        };
        let all = (spec.changes.nudge.iter().map(|_| (Self::Nudge, true, "")))
            .chain([(Self::Data, spec.probes.write.is_some(), "the profile has none, so `data` is not checked")])
            .chain(spec.groups.iter().enumerate().map(grows))
            .chain([(
                Self::Template,
                spec.changes.template.is_some(),
                "the profile has none, so rollouts are skipped",
            )]);
        let (has, lacks): (Vec<_>, Vec<_>) = all.partition(|(_, has, _)| *has);
        let note = |(aim, _, why): (Self, bool, &str)| Part::noted(aim.name(profile), why);
        (has.into_iter().map(|(aim, ..)| aim).collect(), lacks.into_iter().map(note).collect())
    }

    pub fn name(self, profile: &Loaded) -> String {
        match self {
            Self::Nudge => "nudge".into(),
            Self::Data => "probes write and read".into(),
            Self::Resize(group) => format!("resize {}", profile.spec.groups[group].name),
            Self::Template => "template".into(),
        }
    }

    fn step(self, profile: &Loaded) -> Result<Value, Error> {
        Ok(match self {
            Self::Nudge => {
                // A case's patch has no `revision`, and its namespace is not known yet.
                let vars = profile.vars_in("${{ namespace }}").with("revision", "doctor");
                let patch = json!(profile.spec.changes.nudge.as_ref().map(|nudge| &nudge.patch));
                json!({"patch": input::render(&patch, &vars)?})
            }
            Self::Data => json!({"write": KEYS}),
            Self::Resize(group) => json!({"scale": {"group": profile.spec.groups[group].name, "by": "step"}}),
            Self::Template => json!({"change": "template"}),
        })
    }

    /// For an aim whose steps were all taken, the last of them being `end`.
    pub fn reached(self, profile: &Loaded, evidence: &Evidence<'_>, end: usize) -> Part {
        let text = match self {
            Self::Nudge => match evidence.replaced(evidence.during(end + 1 - STEPS, end)) {
                Some(pod) => return harmful_nudge(pod),
                None => "it replaces no pod".to_owned(),
            },
            Self::Data => "what is written can be read".to_owned(),
            Self::Resize(group) => {
                let group = &profile.spec.groups[group];
                format!("`{}` from {} to {} takes effect", group.size, group.min, group.min + group.step)
            }
            Self::Template if profile.spec.groups.iter().all(|group| !group.rolls) => {
                return Part::noted(self.name(profile), "no group `rolls`, so nothing shows whether it works");
            }
            Self::Template => "the change replaces the pods".to_owned(),
        };
        Part::proved(self.name(profile), text)
    }

    /// For the aim in whose steps the case ended.
    pub fn missed(self, profile: &Loaded, evidence: &Evidence<'_>) -> Part {
        let (judgement, symptoms) = (&evidence.record.judgement, evidence.symptoms());
        // The steps are ours, and their numbers mean nothing to the user.
        let numbered = symptoms.strip_prefix("step ").and_then(|rest| rest.split_once("): "));
        let symptoms = numbered.map_or(symptoms.as_str(), |(_, rest)| rest);
        let Some(broken) = judgement.violations.first() else {
            let part = if judgement.verdict == Verdict::Skipped { Part::noted } else { Part::wrong };
            return part(self.name(profile), symptoms);
        };
        let cure = match (broken.check.as_str(), self) {
            ("membership", _) => "correct `probes.members`, or the groups' roles",
            ("data", _) => "correct `probes.read`, perhaps with `ask: each`",
            ("operator-alive", _) => "give the operator what it lacks",
            (_, Self::Nudge) => "make `changes.nudge` an edit that the operator ignores",
            ("converges", Self::Resize(_)) => {
                "correct the group's `size`, `step` or `pods`, or declare the refusal under `refusals`"
            }
            ("converges", Self::Template) => {
                "make `changes.template` an edit that replaces pods, or set `rolls: false` on a group that it spares"
            }
            _ => "state under `promises` what the operator does by design",
        };
        let simulated = evidence.state.as_ref().filter(|_| broken.check == "converges").map_or("", unless_simulated);
        let text = format!(
            "{symptoms}\n  cure: {cure}{simulated}\n  If the profile is right, `shakedown run` will report this as a bug.{}",
            evidence.operators_word()
        );
        Part::wrong(self.name(profile), text)
    }
}

pub fn harmful_nudge(pod: &str) -> Part {
    let cure = "make `changes.nudge` an edit that reaches no pod template";
    Part::wrong("nudge", format!("pod {pod} was deleted after it\n  cure: {cure}"))
}

/// The case, and the position of each aim's last step.
pub fn case(aims: &[Aim], profile: &Loaded) -> Result<(Case, Vec<usize>), Error> {
    let acts = aims.iter().map(|aim| aim.step(profile)).collect::<Result<Vec<_>, _>>()?;
    let acts = [json!("create")].into_iter().chain(acts);
    let case = json!({
        "apiVersion": API_VERSION,
        "kind": "Case",
        "name": "doctor",
        "description": "Each part of the profile has its effect.",
        "steps": acts.flat_map(|act| [act, json!("settle")]).collect::<Value>(),
    });
    let ends = (1..=aims.len()).map(|aim| (aim + 1) * STEPS - 1).collect();
    Ok((Case::parse(Source::new("the doctor's case", &input::to_yaml(&case)))?, ends))
}
