//! Compares the phases of a case: what each value did when it was set, changed, removed, and given at creation.

use std::collections::{BTreeSet, HashSet};

use indexmap::IndexMap;

use super::config::{self, ConfigChange};
use super::settling::refusal;
use super::trace::{Fact, Trace, is_immutable, is_sticky, kind_of, object_of, path_of, traces, words};
use crate::case::{Action, FieldValues};
use crate::checks::{CheckId, list};
use crate::history::{Phase, Snapshot, State};
use crate::profile::Field;

/// A broken check.
#[derive(Clone, Debug)]
pub struct Fault {
    pub check: CheckId,
    /// Missing where only the edit as a whole can be blamed.
    pub field: Option<Field>,
    /// The children in which it shows.
    pub objects: BTreeSet<String>,
    /// The same more loosely, such as `Service metadata.annotations`. One mistake of the operator's shows in one area.
    pub areas: BTreeSet<String>,
    /// The untouched resource has none of those children, so another field may have brought them.
    pub in_new_children: bool,
    /// Nothing of the edit reached those children, so another of its fields may have been in the way.
    pub blocked: bool,
    /// The position of the step that made it certain.
    pub step: usize,
    pub message: String,
    pub evidence: Vec<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct FieldEffects {
    pub faults: Vec<Fault>,
    /// The checks that had something to judge.
    pub judged: Vec<CheckId>,
    /// For each field whose value was found in a child, the first such place.
    pub seen: IndexMap<Field, String>,
    /// The fields that showed only in configuration, while the members were restarted, perhaps for another field.
    pub restarted_for: Vec<Field>,
    /// The places that an edit changed, in a way that no value explains.
    pub unexplained: BTreeSet<String>,
    /// Of those, the ones that differ between two sets of values.
    pub between_values: BTreeSet<String>,
    /// The places that differ only once the resource has been created with the values, in a way that none explains.
    pub only_when_fresh: BTreeSet<String>,
    /// That of the first values.
    pub refusal: Option<String>,
    /// They were accepted, but changing them or taking them back was refused.
    pub refuses_later: bool,
    /// Why the resource did not settle with the values, and whether the pods or the application were the cause.
    pub unsettled: Option<(String, bool)>,
}

struct Comparison<'a> {
    state: &'a State,
    phases: &'a [Phase],
    snapshots: &'a [Snapshot],
    /// For each phase, what it has that the first does not.
    added: Vec<Vec<Fact<'a>>>,
    /// For each field and each phase, the traces of its value then.
    traces: IndexMap<&'a Field, Vec<BTreeSet<Trace>>>,
    /// For each phase, the refusal that the operator has given since the resource was created.
    refusals: Vec<Option<String>>,
    found: FieldEffects,
}

impl FieldEffects {
    pub fn of(state: &State) -> Self {
        Self::of_phases(state, &state.fields.phases)
    }

    pub(super) fn of_phases(state: &State, phases: &[Phase]) -> Self {
        let snapshots = &Snapshot::of_phases(&state.script, phases);
        let Some(base) = snapshots.first() else { return Self::default() };
        let carry = |earlier: &mut Option<String>, phase: &Phase| {
            *earlier = refusal(&state.script, phase).or(earlier.take().filter(|_| !phase.fresh));
            Some(earlier.clone())
        };
        let mut comparison = Comparison {
            state,
            phases,
            snapshots,
            added: snapshots.iter().map(|snapshot| Fact::added(base, snapshot)).collect(),
            traces: own_traces(phases, base),
            refusals: phases.iter().scan(None, carry).collect(),
            found: Self::default(),
        };
        comparison.survey();
        for (index, phase) in phases.iter().enumerate().skip(1) {
            comparison.unread(index);
            if phase.fresh {
                comparison.ignored(index);
            } else if comparison.is_judged(index) {
                comparison.stale(index);
                comparison.config(index);
            }
        }
        let only_fields = state.script.actions().all(|it| !matches!(it, Action::Edit(edit) if edit.fields.is_none()));
        if only_fields && comparison.found.faults.is_empty() {
            comparison.as_a_whole();
        }
        comparison.found
    }
}

/// A trace that two fields share tells nothing about either.
fn own_traces<'a>(phases: &'a [Phase], base: &Snapshot) -> IndexMap<&'a Field, Vec<BTreeSet<Trace>>> {
    let known: HashSet<_> = base.lines().flat_map(|(place, line)| words(place).chain(words(line))).collect();
    let of = |field: &'a Field| {
        let then = |phase: &Phase| phase.values.get(field).map(|value| traces(field.key(), value, &known));
        (field, phases.iter().map(|phase| then(phase).unwrap_or_default()).collect::<Vec<_>>())
    };
    let all: IndexMap<_, _> = phases.iter().flat_map(|phase| phase.values.keys()).map(of).collect();
    let mut own = all.clone();
    for (field, by_phase) in &mut own {
        let others = all.iter().filter(|(other, _)| *other != field).flat_map(|(_, by_phase)| by_phase);
        by_phase.iter_mut().for_each(|traces| traces.retain(|trace| others.clone().all(|it| !it.contains(trace))));
    }
    own
}

impl<'a> Comparison<'a> {
    fn fields(&self) -> Vec<&'a Field> {
        self.traces.keys().copied().collect()
    }

    /// What shows the field's value in this phase.
    fn showing(&self, field: &Field, phase: usize) -> Vec<&Fact<'a>> {
        self.added[phase].iter().filter(|fact| fact.shows(&self.traces[field][phase])).collect()
    }

    /// Whether the operator answers for what this phase lacks.
    fn is_judged(&self, phase: usize) -> bool {
        self.refusals[phase].is_none() && !matches!(self.phases[phase].unsettled, Some((_, true)))
    }

    fn edited(&self) -> impl DoubleEndedIterator<Item = usize> + Clone + use<'a> {
        let phases = self.phases;
        (1..phases.len()).filter(move |&index| !phases[index].fresh)
    }

    fn fresh(&self) -> impl Iterator<Item = usize> + Clone + use<'a> {
        let phases = self.phases;
        (1..phases.len()).filter(move |&index| phases[index].fresh && !phases[index].values.is_empty())
    }

    /// The last phase that an edit gave all the values of this one.
    fn edited_like(&self, fresh: usize) -> Option<usize> {
        self.edited().rfind(|&index| self.phases[index].values == self.phases[fresh].values)
    }

    /// The places that differ between two phases, other than those that show a value.
    fn unexplained(&self, one: usize, other: usize) -> BTreeSet<String> {
        let shown = self.traces.keys().flat_map(|field| [self.showing(field, one), self.showing(field, other)]);
        let explained: HashSet<_> = shown.flatten().map(|fact| fact.place).collect();
        let places = self.snapshots[one].differences(&self.snapshots[other]).into_iter();
        places.filter(|place| !explained.contains(place) && *place != Snapshot::SETTINGS).map(str::to_owned).collect()
    }

    fn survey(&mut self) {
        for field in self.fields() {
            let shown = (1..self.phases.len()).find_map(|phase| Some(self.showing(field, phase).first()?.place));
            self.found.seen.extend(shown.map(|place| (field.clone(), place.to_owned())));
        }
        let valued: Vec<_> = self.edited().filter(|&index| !self.phases[index].values.is_empty()).collect();
        self.found.unexplained = valued.iter().flat_map(|&index| self.unexplained(0, index)).collect();
        self.found.between_values = valued.windows(2).flat_map(|pair| self.unexplained(pair[0], pair[1])).collect();
        if let Some(fresh) = self.fresh().next() {
            let mut places = self.unexplained(0, fresh);
            places.retain(|place| !self.found.unexplained.contains(place));
            self.found.only_when_fresh = places;
        }
        // What is different again once the values are back, such as a counter, moves with any edit.
        if let Some(back) = self.edited().find(|&index| self.phases[index].values.is_empty()) {
            let counters = &self.unexplained(0, back) & &self.unexplained(back - 1, back);
            self.found.unexplained = &self.found.unexplained - &counters;
            self.found.between_values = &self.found.between_values - &counters;
        }
        let denial = self.state.fields.denial.as_ref();
        self.found.refusal = self.refusals.get(1).map_or(denial, Option::as_ref).cloned();
        let later = self.edited().any(|index| self.refusals[index].is_some());
        self.found.refuses_later = self.found.refusal.is_none() && (later || denial.is_some());
        self.found.unsettled = self.phases.iter().find_map(|phase| phase.unsettled.clone());
    }

    /// Notes a fault of the edit that led to the phase `edited`, which became certain in the phase `at`.
    fn fault(
        &mut self,
        check: CheckId,
        field: Option<&Field>,
        places: &[&str],
        [edited, at]: [usize; 2],
        message: String,
    ) {
        let is_pod = |place: &&str| place.starts_with("Pod ");
        let places = places.iter().copied().filter(|place| !is_pod(place) || places.iter().all(is_pod));
        let area = |place: &str| match path_of(place) {
            "" => place.to_owned(),
            _ if is_immutable(place) => "claims".into(),
            path => format!("{} {}", kind_of(place), Vec::from_iter(path.split(['.', '[']).take(2)).join(".")),
        };
        let areas = places.clone().map(area).collect();
        let objects: BTreeSet<_> = places.map(|place| object_of(place).to_owned()).collect();
        let changed = self.snapshots[edited - 1].differences(&self.snapshots[edited]);
        let blocked = check != CheckId::FieldRead && changed.iter().all(|place| !objects.contains(object_of(place)));
        let in_new_children = !objects.is_empty() && objects.iter().all(|it| !self.snapshots[0].has_object(it));
        let (edited, at) = (&self.phases[edited], &self.phases[at]);
        let evidence = vec![edited.edit_entry, edited.entry, at.entry];
        if self.found.faults.iter().all(|it| (it.check, it.field.as_ref()) != (check, field)) {
            let field = field.cloned();
            self.found.faults.push(Fault {
                check,
                field,
                objects,
                areas,
                in_new_children,
                blocked,
                step: at.step,
                message,
                evidence,
            });
        }
    }

    /// A value shows wherever it does in a resource that was created with it.
    fn ignored(&mut self, fresh: usize) {
        for (field, value) in &self.phases[fresh].values {
            // Another value of another field, such as `enabled: false`, may rightly hide this one.
            let agrees = |values: &FieldValues| {
                let mut others = self.phases[fresh].values.iter();
                values.get(field) == Some(value)
                    && others.all(|(other, it)| values.get(other).is_none_or(|own| own == it))
            };
            let same = self.edited().rfind(|&index| agrees(&self.phases[index].values));
            let Some(edited) = same.filter(|&index| self.is_judged(index)) else { continue };
            let (mut wanted, shown) = (self.showing(field, fresh), self.showing(field, edited));
            // What cannot be edited counts only if the field is for nothing else. Then any effect will do.
            let is_for_immutable = wanted.iter().all(|fact| is_immutable(fact.place));
            let judged = !wanted.is_empty();
            wanted.retain(|fact| if is_for_immutable { shown.is_empty() } else { !is_immutable(fact.place) });
            // An object may have a random name.
            let exists = |place: &str| self.snapshots[edited].has_object(object_of(place));
            let is_twin = |one: &'a str, other: &'a str| {
                !exists(one) && kind_of(one) == kind_of(other) && path_of(one) == path_of(other)
            };
            wanted.retain(|fact| shown.iter().all(|it| it.place != fact.place && !is_twin(fact.place, it.place)));
            let (places, missing) = describe(&wanted);
            self.found.judged.extend(judged.then_some(CheckId::EditApplied));
            if !places.is_empty() {
                let message = format!(
                    "the edit of {field} was accepted and ignored: only a resource created with that value has {missing}"
                );
                self.fault(CheckId::EditApplied, Some(field), &places, [edited, fresh], message);
            }
        }
    }

    /// Nothing shows a value that the field no longer has.
    fn stale(&mut self, phase: usize) {
        let born = (0..phase).rfind(|&index| self.phases[index].fresh).unwrap_or(0);
        for field in self.fields() {
            let by_phase = &self.traces[field];
            let old = by_phase[born..phase].iter().flatten().filter(|trace| !by_phase[phase].contains(trace));
            let old: BTreeSet<_> = old.cloned().collect();
            let has_shown = self.added[born..phase].iter().flatten().any(|fact| fact.shows(&old));
            let is_set = self.phases[phase].values.get(field).is_some_and(|value| !value.is_null());
            let may_stay = |place: &str| is_immutable(place) || (!is_set && is_sticky(place));
            let left: Vec<_> = self.added[phase].iter().filter(|it| it.shows(&old) && !may_stay(it.place)).collect();
            // An ordinary value may stand elsewhere by chance, in a child that came with the edit.
            let was_there = |new: &&Fact<'_>| self.showing(field, phase - 1).iter().any(|old| old.place == new.place);
            let is_replaced = !old.iter().any(Trace::is_mark) && self.showing(field, phase).iter().any(was_there);
            let (places, left) = describe(if is_replaced { &[] } else { &left });
            let (check, message) = match is_set {
                true => (CheckId::EditApplied, format!("{field} was changed, but its earlier value remains: {left}")),
                false => {
                    (CheckId::RemovalUndone, format!("the value of {field} was taken out, but it remains: {left}"))
                }
            };
            self.found.judged.extend(has_shown.then_some(check));
            if !places.is_empty() {
                self.fault(check, Some(field), &places, [phase; 2], message);
            }
        }
    }

    fn unread(&mut self, index: usize) {
        let phase = &self.phases[index];
        for field in phase.expect_effect.iter().filter(|_| phase.unsettled.is_none()) {
            let Some(traces) = self.traces.get(field).map(|by_phase| &by_phase[index]) else { continue };
            let is_outside = |mark: &String| {
                self.state.fields.outside_phases.iter().any(|it| it.json().to_lowercase().contains(mark))
            };
            // The operator may have turned the value into something else.
            let changed = self.traces.len() == 1 && !self.found.unexplained.is_empty();
            let is_read = self.found.seen.contains_key(field)
                || changed
                || traces.iter().any(|trace| matches!(trace, Trace::Mark(mark) if is_outside(mark)));
            let is_unread = !is_read && self.found.refusal.is_none() && !traces.is_empty();
            self.found.judged.extend((is_read || is_unread).then_some(CheckId::FieldRead));
            if is_unread {
                let value = &phase.values[field];
                let message = match phase.fresh {
                    true => format!("nothing reads {field}: no child of a resource created with `{value}` shows it"),
                    // A field that counts only at creation looks the same.
                    false => format!("the edit of {field} to `{value}` was accepted, but no child shows the value"),
                };
                self.fault(CheckId::FieldRead, Some(field), &[], [index; 2], message);
            }
        }
    }

    /// A change of configuration comes with a restart, or with another sign that the application has heard of it.
    fn config(&mut self, index: usize) {
        let (before, phase) = (&self.phases[index - 1], &self.phases[index]);
        if before.values == phase.values || phase.unsettled.is_some() {
            return;
        }
        for ConfigChange { config, restarted } in config::changes(before, phase) {
            let title = config.to_string();
            let is_in = |fact: &&Fact<'_>| fact.place.starts_with(&config.kind);
            let is_there = |field: &&Field| {
                let shows = |at: usize| self.showing(field, at).iter().any(|fact| object_of(fact.place) == title);
                before.values.get(*field) != phase.values.get(*field) && (shows(index - 1) || shows(index))
            };
            let fields: Vec<_> = self.fields().into_iter().filter(is_there).collect();
            if restarted {
                let only_there = |field: &&&Field| self.showing(field, index).iter().all(is_in);
                let masked: Vec<_> = fields.iter().filter(only_there).map(|field| (*field).clone()).collect();
                self.found.restarted_for.extend(masked.into_iter().filter(|field| phase.values.contains_key(field)));
                self.found.judged.push(CheckId::ConfigReloaded);
                continue;
            }
            let reloads = self.state.script.promises.reloads.as_ref();
            let reloads = reloads.is_some_and(|it| it.is_match(&format!("{}/{}", config.kind, config.name)));
            let is_asked = before.settings.is_some() && phase.settings.is_some();
            if !is_asked && (reloads || !self.state.observed.sees_writes) {
                continue;
            }
            self.found.judged.push(CheckId::ConfigReloaded);
            let blamed = fields.iter().copied().map(Some).chain(fields.is_empty().then_some(None));
            for field in blamed.collect::<Vec<_>>() {
                let is_live = |field: &Field| {
                    let shown = self.showing(field, index);
                    // An application may print an ordinary value in a form of its own, such as `yes` for `true`.
                    let is_marked = self.traces[field][index].iter().any(Trace::is_mark);
                    !is_marked || shown.iter().any(|fact| fact.place == Snapshot::SETTINGS)
                };
                let heard =
                    if is_asked { before.settings != phase.settings && field.is_none_or(is_live) } else { phase.told };
                let edit = field.map_or("the edit".into(), |field| format!("the edit of {field}"));
                let how = match is_asked {
                    true => "and the `settings` probe does not show the change",
                    false => "or sent a command. If the application gets it in another way, declare `promises.reloads`",
                };
                if !heard {
                    let message = format!("{edit} changed {title}, but no member that uses it was restarted, {how}");
                    self.fault(CheckId::ConfigReloaded, field, &[&title], [index; 2], message);
                }
            }
        }
    }

    /// For values that cannot be followed, such as `true`. A difference counts only if fresh resources confirm it,
    /// since passwords and the like differ by chance.
    fn as_a_whole(&mut self) {
        let settled = |index: &usize| self.phases[*index].unsettled.is_none();
        let all_fresh: Vec<_> = self.fresh().filter(settled).collect();
        let Some((&fresh, edited)) = all_fresh.first().zip(all_fresh.first().and_then(|it| self.edited_like(*it)))
        else {
            return;
        };
        let (fields, snapshots) = (list(self.phases[fresh].values.keys()), self.snapshots);
        if !self.is_judged(edited) {
            return;
        } else if let Some((why, _)) = &self.phases[edited].unsettled {
            let message = format!("the edit of {fields} never settled, though a resource created that way does: {why}");
            return self.fault(CheckId::EditApplied, None, &[], [edited, fresh], message);
        }
        let twin = all_fresh.iter().skip(1).find(|&&it| self.phases[it].values == self.phases[fresh].values);
        if let Some(&twin) = twin {
            let chance = snapshots[fresh].differences(&snapshots[twin]);
            let mut places = self.found.only_when_fresh.clone();
            // An object that two fresh resources name differently cannot be paired with one of the first.
            let unpaired: Vec<_> =
                chance.iter().filter(|place| path_of(place) == "kind").map(|it| kind_of(it)).collect();
            places.retain(|place| {
                !chance.contains(place.as_str()) && !is_immutable(place) && !unpaired.contains(&kind_of(place))
            });
            let places: Vec<_> = places.iter().map(String::as_str).collect();
            self.found.judged.push(CheckId::EditApplied);
            if !places.is_empty() {
                let message = format!(
                    "the edit of {fields} was accepted and ignored: a resource created that way differs in {}",
                    list(&places)
                );
                self.fault(CheckId::EditApplied, None, &places, [edited, twin], message);
            }
        }
        let is_back =
            |index: &usize| *index > edited && self.phases[*index].values.is_empty() && self.is_judged(*index);
        // For an order such as "restart now", the operator may write the effect into the spec, which then asks for it.
        let Some(back) = self.edited().find(is_back) else { return };
        let spec = |index: usize| self.phases[index].resource.as_ref().map(|it| it.value()["spec"].to_string());
        let (at_first, at_last) = (spec(0).unwrap_or_default(), spec(back).unwrap_or_default());
        let known: HashSet<_> = words(&at_first).collect();
        let written: HashSet<_> = words(&at_last).filter(|word| !known.contains(word)).collect();
        let is_of_value = |fact: &&Fact<'_>| {
            [edited, fresh].iter().all(|&it| snapshots[it].has(fact.place, fact.line))
                && !words(fact.place).chain(words(fact.line)).any(|word| written.contains(&word))
                && !is_immutable(fact.place)
                && !is_sticky(fact.place)
                && fact.place != Snapshot::SETTINGS
        };
        let has_shown = self.added[edited].iter().any(|fact| is_of_value(&fact));
        let (places, left) = describe(&self.added[back].iter().filter(is_of_value).collect::<Vec<_>>());
        self.found.judged.extend(has_shown.then_some(CheckId::RemovalUndone));
        if !places.is_empty() {
            let message = format!("the edit of {fields} was taken back, but its effect remains: {left}");
            self.fault(CheckId::RemovalUndone, None, &places, [back, fresh], message);
        }
    }
}

/// Their places, and one fact of each object in words.
fn describe<'a>(facts: &[&Fact<'a>]) -> (Vec<&'a str>, String) {
    let mut objects = HashSet::new();
    let firsts = facts.iter().filter(|fact| objects.insert(object_of(fact.place)));
    (facts.iter().map(|fact| fact.place).collect(), list(firsts.map(|fact| fact.describe())))
}
