//! What is seen of one sampler over the whole run, and belongs to no one case: its files and its hazards.

use std::collections::BTreeSet;

use evidence::{Failure, Hazard, Sighting, matches};

use crate::call::{Trace, add_places};
use crate::cases::serving::FAMILY;

#[derive(Default)]
pub struct Record {
    pub files: BTreeSet<String>,
    pub sightings: Vec<Sighting>,
    /// Those that the even schedule showed.
    pub even_hazards: Vec<Hazard>,
}

impl Record {
    pub fn add(&mut self, case: &str, trace: &Trace) {
        self.files.extend(trace.files.iter().cloned());
        add_places(&mut self.even_hazards, trace.even_hazards.iter().cloned());
        for hazard in &trace.hazards {
            match self.sightings.iter_mut().find(|seen| seen.hazard.is_at_place_of(hazard)) {
                // The case that is stored decides whether the hazard lies inside the serving profile.
                Some(seen) if matches(FAMILY, case) && !matches(FAMILY, &seen.case) => {
                    (seen.hazard, seen.case) = (hazard.clone(), case.into());
                }
                Some(_) => {}
                None => {
                    self.sightings.push(Sighting { hazard: hazard.clone(), case: case.into(), effect: None })
                }
            }
        }
    }

    /// Notes what went wrong in a call that had these hazards, under a hostile schedule.
    pub fn add_effect(&mut self, hazards: &[Hazard], case: &str, row: usize, failure: &Failure) {
        for seen in self
            .sightings
            .iter_mut()
            .filter(|seen| hazards.iter().any(|one| one.is_at_place_of(&seen.hazard)))
        {
            seen.effect.get_or_insert_with(|| {
                format!(
                    "in {case}, row {row} {}: expected {}; {}",
                    failure.symptom, failure.expected, failure.observed
                )
            });
        }
    }
}
