//! The parts of a profile that take an edit to prove, and the case that makes those edits.

use serde_json::{Value, json};

use super::untouched::unless_simulated;
use super::{Evidence, Part, nudge};
use crate::case::Case;
use crate::checks::Verdict;
use crate::input::{self, API_VERSION, Error, Source};
use crate::profile::LoadedProfile;
use crate::runner::Runner;

const KEYS: u16 = 3;

#[derive(Clone, Copy)]
pub enum Aim {
    Nudge,
    Data,
    Resize(usize),
    Template,
}

impl Aim {
    /// Those that the profile has, and a note for each that it lacks.
    pub fn all(profile: &LoadedProfile) -> (Vec<Self>, Vec<Part>) {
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

    pub fn name(self, profile: &LoadedProfile) -> String {
        match self {
            Self::Nudge => "nudge".into(),
            Self::Data => "probes write and read".into(),
            Self::Resize(group) => format!("resize {}", profile.spec.groups[group].name),
            Self::Template => "template".into(),
        }
    }

    /// They end with a `settle`.
    fn steps(self, profile: &LoadedProfile) -> Result<Vec<Value>, Error> {
        let act = match self {
            Self::Nudge => return Ok(nudge::steps(profile)?.into()),
            Self::Data => json!({"write": KEYS}),
            Self::Resize(group) => json!({"scale": {"group": profile.spec.groups[group].name, "by": "step"}}),
            Self::Template => json!({"change": "template"}),
        };
        Ok(vec![act, json!("settle")])
    }

    /// For an aim whose steps were all taken, the last of them being `end`.
    pub fn reached(self, runner: &Runner, evidence: &Evidence<'_>, end: usize) -> Part {
        let profile = &runner.profile;
        let text = match self {
            Self::Nudge => return nudge::judge(evidence, end, runner.nudge_works()),
            Self::Data => "what is written can be read, and a key that was never written cannot".to_owned(),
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
    pub fn missed(self, profile: &LoadedProfile, evidence: &Evidence<'_>) -> Part {
        let (judgement, symptoms) = (&evidence.record.judgement, evidence.symptoms());
        let Some(broken) = judgement.violations.first() else {
            let part = if judgement.verdict == Verdict::Skipped { Part::noted } else { Part::wrong };
            return part(self.name(profile), symptoms);
        };
        let cure = match (broken.check.as_str(), self) {
            ("membership", _) => "correct `probes.members`, or the groups' roles",
            ("one-leader", _) => "correct `probes.leaders`",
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

/// The case, and the position of each aim's last step.
pub fn case(aims: &[Aim], profile: &LoadedProfile) -> Result<(Case, Vec<usize>), Error> {
    let (mut steps, mut ends) = (vec![json!("create"), json!("settle")], vec![]);
    for aim in aims {
        steps.extend(aim.steps(profile)?);
        ends.push(steps.len() - 1);
    }
    let case = json!({
        "apiVersion": API_VERSION,
        "kind": "Case",
        "name": "doctor",
        "description": "Each part of the profile has its effect.",
        "steps": steps,
    });
    Ok((Case::parse(Source::new("the doctor's case", &input::to_yaml(&case)))?, ends))
}
