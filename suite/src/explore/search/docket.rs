//! The failures that wait to be shrunk, and the order in which they get their turn.
//!
//! An *echo* has the symptom of a finding or of an earlier failure. It can add no finding, and to shrink it serves
//! only to keep later sequences from repeating its steps.

use serde_json::Value;

/// With this many new symptoms waiting, the search waits too. Beyond this many failures, echoes are dropped.
pub const ROOM: usize = 12;

/// A check, and a digest of its message without names and numbers.
pub type Symptom = (String, u64);

/// A failed sequence.
struct Suspect<R> {
    ticket: u64,
    steps: Vec<Value>,
    symptom: Symptom,
    /// Gone while it is being shrunk.
    run: Option<R>,
}

pub struct Docket<R> {
    suspects: Vec<Suspect<R>>,
    /// Those of the findings.
    explained: Vec<Symptom>,
    tickets: u64,
}

impl<R> Docket<R> {
    pub fn new(explained: Vec<Symptom>) -> Self {
        Self { suspects: vec![], explained, tickets: 0 }
    }

    pub fn add(&mut self, steps: Vec<Value>, symptom: Symptom, run: R) {
        self.tickets += 1;
        self.suspects.push(Suspect { ticket: self.tickets, steps, symptom, run: Some(run) });
        let spare = (0..self.suspects.len()).rfind(|&place| self.is_echo(place) && self.suspects[place].run.is_some());
        if let Some(place) = spare.filter(|_| self.suspects.len() > ROOM) {
            self.suspects.remove(place);
        }
    }

    fn is_echo(&self, place: usize) -> bool {
        let symptom = &self.suspects[place].symptom;
        self.explained.contains(symptom) || self.suspects[..place].iter().any(|earlier| earlier.symptom == *symptom)
    }

    /// How many failures are no echoes, those being shrunk included.
    pub fn news(&self) -> usize {
        (0..self.suspects.len()).filter(|&place| !self.is_echo(place)).count()
    }

    /// A new symptom goes first. An echo waits until no new one is left, and then for the echo before it.
    fn turn(&self) -> Option<usize> {
        let waits = |place: &usize| self.suspects[*place].run.is_some();
        let new = (0..self.suspects.len()).filter(waits).find(|&place| !self.is_echo(place));
        new.or(Some(0).filter(|first| !self.is_empty() && waits(first) && self.news() == 0))
    }

    pub fn has_work(&self) -> bool {
        self.turn().is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.suspects.is_empty()
    }

    /// The run whose turn it is, and the ticket with which to [`close`](Self::close) it.
    pub fn take(&mut self) -> Option<(u64, R)> {
        let turn = self.turn()?;
        Some((self.suspects[turn].ticket, self.suspects[turn].run.take()?))
    }

    /// Returns its steps.
    pub fn close(&mut self, ticket: u64) -> Option<Vec<Value>> {
        let place = self.suspects.iter().position(|suspect| suspect.ticket == ticket)?;
        Some(self.suspects.remove(place).steps)
    }

    pub fn explain(&mut self, symptom: Symptom) {
        self.explained.push(symptom);
    }

    pub fn steps(&self) -> impl Iterator<Item = &Vec<Value>> {
        self.suspects.iter().map(|suspect| &suspect.steps)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each run is its position among the `symptoms`.
    fn docket(symptoms: &[u64]) -> Docket<usize> {
        let mut docket = Docket::new(vec![("data".into(), 0)]);
        symptoms.iter().enumerate().for_each(|(run, symptom)| docket.add(vec![], ("data".into(), *symptom), run));
        docket
    }

    #[test]
    fn new_symptoms_go_first_and_an_echo_takes_the_place_of_one_that_came_to_nothing() {
        let mut docket = docket(&[0, 1, 1, 2, 2]);
        let [(one, 1), (two, 3)] = [(); 2].map(|()| docket.take().unwrap()) else { panic!("an echo went first") };
        assert_eq!((docket.take(), docket.news()), (None, 2));
        docket.explain(("data".into(), 1));
        docket.close(one);
        docket.close(two);
        for run in [4, 0, 2] {
            let (ticket, taken) = docket.take().unwrap();
            assert_eq!((taken, docket.has_work()), (run, false));
            docket.close(ticket);
        }
        assert!(docket.is_empty());
    }

    #[test]
    fn echoes_never_crowd_a_new_symptom_out() {
        let mut docket = docket(&[vec![0; ROOM * 2], vec![1]].concat());
        assert_eq!((docket.steps().count(), docket.news()), (ROOM, 1));
        assert_eq!(docket.take().unwrap().1, ROOM * 2);
    }
}
