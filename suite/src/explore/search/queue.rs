//! The failures that wait to be shrunk, and the order in which they get their turn.
//!
//! A *duplicate* has the symptom of a finding or of an earlier failure. It can add no finding, and to shrink it serves
//! only to keep later sequences from repeating its steps.

use crate::case::Step;

/// With this many new symptoms waiting, the search waits too. Beyond this many failures, duplicates are dropped.
pub const CAPACITY: usize = 12;

/// A check, and a digest of its message without names and numbers.
pub type Symptom = (String, u64);

/// A failed sequence.
struct Failure<R> {
    id: u64,
    steps: Vec<Step>,
    symptom: Symptom,
    /// Gone while it is being shrunk.
    run: Option<R>,
}

pub struct ShrinkQueue<R> {
    failures: Vec<Failure<R>>,
    /// Those of the findings.
    explained: Vec<Symptom>,
    last_id: u64,
}

impl<R> ShrinkQueue<R> {
    pub fn new(explained: Vec<Symptom>) -> Self {
        Self { failures: vec![], explained, last_id: 0 }
    }

    pub fn add(&mut self, steps: Vec<Step>, symptom: Symptom, run: R) {
        self.last_id += 1;
        self.failures.push(Failure { id: self.last_id, steps, symptom, run: Some(run) });
        let spare =
            (0..self.failures.len()).rfind(|&place| self.is_duplicate(place) && self.failures[place].run.is_some());
        if let Some(place) = spare.filter(|_| self.failures.len() > CAPACITY) {
            self.failures.remove(place);
        }
    }

    fn is_duplicate(&self, place: usize) -> bool {
        let symptom = &self.failures[place].symptom;
        self.explained.contains(symptom) || self.failures[..place].iter().any(|earlier| earlier.symptom == *symptom)
    }

    /// How many failures are no duplicates, those being shrunk included.
    pub fn new_symptoms(&self) -> usize {
        (0..self.failures.len()).filter(|&place| !self.is_duplicate(place)).count()
    }

    /// A new symptom goes first. A duplicate waits until no new one is left, and then for the duplicate before it.
    fn turn(&self) -> Option<usize> {
        let waits = |place: &usize| self.failures[*place].run.is_some();
        let new = (0..self.failures.len()).filter(waits).find(|&place| !self.is_duplicate(place));
        new.or(Some(0).filter(|first| !self.is_empty() && waits(first) && self.new_symptoms() == 0))
    }

    pub fn has_work(&self) -> bool {
        self.turn().is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.failures.is_empty()
    }

    /// The run whose turn it is, and the id with which to [`close`](Self::close) it.
    pub fn take(&mut self) -> Option<(u64, R)> {
        let turn = self.turn()?;
        Some((self.failures[turn].id, self.failures[turn].run.take()?))
    }

    /// Returns its steps.
    pub fn close(&mut self, id: u64) -> Option<Vec<Step>> {
        let place = self.failures.iter().position(|failure| failure.id == id)?;
        Some(self.failures.remove(place).steps)
    }

    pub fn explain(&mut self, symptom: Symptom) {
        self.explained.push(symptom);
    }

    pub fn steps(&self) -> impl Iterator<Item = &Vec<Step>> {
        self.failures.iter().map(|failure| &failure.steps)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each run is its position among the `symptoms`.
    fn queue(symptoms: &[u64]) -> ShrinkQueue<usize> {
        let mut queue = ShrinkQueue::new(vec![("data".into(), 0)]);
        symptoms.iter().enumerate().for_each(|(run, symptom)| queue.add(vec![], ("data".into(), *symptom), run));
        queue
    }

    #[test]
    fn new_symptoms_go_first_and_a_duplicate_takes_the_place_of_one_that_came_to_nothing() {
        let mut queue = queue(&[0, 1, 1, 2, 2]);
        let [(one, 1), (two, 3)] = [(); 2].map(|()| queue.take().unwrap()) else { panic!("a duplicate went first") };
        assert_eq!((queue.take(), queue.new_symptoms()), (None, 2));
        queue.explain(("data".into(), 1));
        queue.close(one);
        queue.close(two);
        for run in [4, 0, 2] {
            let (id, taken) = queue.take().unwrap();
            assert_eq!((taken, queue.has_work()), (run, false));
            queue.close(id);
        }
        assert!(queue.is_empty());
    }

    #[test]
    fn duplicates_never_crowd_a_new_symptom_out() {
        let mut queue = queue(&[vec![0; CAPACITY * 2], vec![1]].concat());
        assert_eq!((queue.steps().count(), queue.new_symptoms()), (CAPACITY, 1));
        assert_eq!(queue.take().unwrap().1, CAPACITY * 2);
    }
}
