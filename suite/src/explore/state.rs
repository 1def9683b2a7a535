//! `search.json`: all that a later search needs in order to go on from this one.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::cause::Cause;
use super::digest;
use super::generator::Generator;
use crate::case::Step;
use crate::input::Error;
use crate::profile::LoadedProfile;
use crate::report::{SearchTotals, stored};

const FORMAT: u32 = 1;

#[derive(Deserialize, Serialize)]
pub struct SearchState {
    format: u32,
    /// A digest of the profile's name and values.
    subject: Option<u64>,
    pub(super) searched: SearchTotals,
    /// The number of the next sequence.
    pub(super) next: u64,
    #[serde(rename = "guide")]
    pub(super) generator: Generator,
    pub(super) known: Vec<KnownCause>,
    /// The steps of the sequences that failed, and have not been shrunk.
    #[serde(rename = "suspects")]
    pub(super) unshrunk: Vec<Vec<Step>>,
}

/// One way to bring a finding about.
#[derive(Deserialize, Serialize)]
pub(super) struct KnownCause {
    pub finding: String,
    pub check: String,
    /// A digest of the violation's message, without names and numbers.
    pub symptom: u64,
    pub cause: Cause,
}

impl KnownCause {
    pub fn symptom(&self) -> (String, u64) {
        (self.check.clone(), self.symptom)
    }
}

impl SearchState {
    pub const FILE: &str = "search.json";

    pub fn new(seed: u64) -> Self {
        let (searched, generator) = (SearchTotals { seed, ..SearchTotals::default() }, Generator::default());
        Self { format: FORMAT, subject: None, searched, next: 0, generator, known: vec![], unshrunk: vec![] }
    }

    pub fn read(folder: &Path) -> Result<Self, Error> {
        stored(folder, Self::FILE, FORMAT, "name the folder of an earlier search with --report-dir, or drop --resume")
    }

    /// Refuses to go on with another operator, of which the findings so far would say nothing.
    pub fn bind_profile(&mut self, profile: &LoadedProfile, folder: &Path) -> Result<(), Error> {
        let mut values = profile.values();
        values.sort_all_objects();
        // So few bits tell nothing of a secret among the values.
        let subject = digest(&format!("{} {values}", profile.spec.name)) % (1 << 16);
        if *self.subject.get_or_insert(subject) != subject {
            let message = format!("the search in {} had another profile, or other values", folder.display());
            return Err(Error::new(message).cure("give the same --profile and --set, or drop --resume"));
        }
        Ok(())
    }
}
