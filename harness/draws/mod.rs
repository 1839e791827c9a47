//! The battery for draws: many draws from rows with one legal cut, and statistical tests on them.

mod aimed;
mod battery;
#[cfg(test)]
mod calibration;
mod experiment;
mod fit;
mod independence;
mod long;
mod routes;
mod serving;
pub mod statistics;
mod streams;

use anyhow::{Result, ensure};
pub use battery::{Scope, battery, for_own_rows};
use evidence::{Status, Subject, TestResult};
pub use experiment::Experiment;
pub use fit::Fit;
use serde::Deserialize;
pub use serving::for_serving;

use crate::limits;

/// What a gate file can set.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The chance that an honest run is rejected, over all of its tests.
    pub alpha: f64,
    /// In total variation. The default depends on the suite.
    pub margin: Option<f64>,
    /// Draws from each row. The default is as many as the margin needs.
    pub count: Option<usize>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { alpha: 1e-3, margin: None, count: None }
    }
}

impl Settings {
    pub fn validate(&self) -> Result<()> {
        ensure!((1e-9..=0.1).contains(&self.alpha), "`alpha` must be from 1e-9 to 0.1");
        ensure!(
            self.margin.is_none_or(|margin| (0.002..=0.2).contains(&margin)),
            "`margin` must be from 0.002 to 0.2"
        );
        ensure!(
            self.count.is_none_or(|count| (1000..=limits::DRAWS).contains(&count)),
            "`count` must be from 1,000 to {}",
            limits::DRAWS
        );
        Ok(())
    }
}

/// One statistical test. Each is planned before any draw. Those that an honest sampler could fail share α equally.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    Support,
    Equivalence(Partition),
    G(Partition),
    Grain,
    LastToken,
    /// The least likely part of the nucleus gets its share, whichever legal cut was made.
    NucleusEnd,
    EachToken,
    FarTail,
    /// More draws in the far tail than rounding explains.
    Strays,
    /// Each call comes twice, and must give the same ids.
    Again,
    TooEven,
    /// Between the first stream and that of this related seed.
    Seeds(usize),
    Lag(usize),
    Neighbours,
    Overlap,
    /// Two slots of a batch draw alike in every call.
    Slots,
    Repeats,
    /// Between the low bits of one id and the high bits of the next, or the reverse.
    Digits(bool),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partition {
    Rank,
    Id,
    IdModulo,
}

impl Partition {
    const ALL: [Self; 3] = [Self::Rank, Self::Id, Self::IdModulo];

    fn name(self) -> &'static str {
        ["by rank", "by id", "by id mod 64"][self as usize]
    }
}

impl Test {
    pub fn name(self) -> String {
        match self {
            Self::Support => "support".into(),
            Self::Equivalence(partition) => format!("equivalence {}", partition.name()),
            Self::G(partition) => format!("G-test {}", partition.name()),
            Self::Grain => "Pearson by id mod 4096".into(),
            Self::LastToken => "last kept token".into(),
            Self::NucleusEnd => "end of the nucleus".into(),
            Self::EachToken => "each token".into(),
            Self::FarTail => "far tail".into(),
            Self::Strays => "stray draws".into(),
            Self::Again => "same draws again".into(),
            Self::TooEven => "dispersion".into(),
            Self::Seeds(related) => format!("independence of {}", independence::RELATED_SEEDS[related].0),
            Self::Lag(lag) => format!("independence at lag {lag}"),
            Self::Neighbours => "independence of neighbouring seeds".into(),
            Self::Overlap => "no repeated stretch".into(),
            Self::Slots => "no two slots alike".into(),
            Self::Repeats => "rate of repeats".into(),
            Self::Digits(true) => "independence of low bits and the next high bits".into(),
            Self::Digits(false) => "independence of high bits and the next low bits".into(),
        }
    }

    /// Whether it could reject an honest sampler, and so takes a share of α.
    pub fn is_by_chance(self) -> bool {
        !matches!(self, Self::Support | Self::Again)
    }

    pub fn subject(self) -> Subject {
        use Test::*;
        match self {
            Support | Strays | Again => Subject::Support,
            Equivalence(_) | G(_) | Grain | LastToken | NucleusEnd | EachToken | FarTail => {
                Subject::Frequencies
            }
            TooEven | Seeds(_) | Lag(_) | Neighbours | Overlap | Slots | Repeats | Digits(_) => {
                Subject::Independence
            }
        }
    }
}

/// What one sampler drew in one experiment.
pub struct Tally {
    /// For each token.
    pub counts: Vec<u64>,
    pub out_of_range: u64,
    /// Every id in the order of the calls, where a test needs that.
    pub ids: Option<Vec<i64>>,
}

impl Tally {
    pub fn new(experiment: &Experiment) -> Self {
        let needs_order = experiment
            .tests
            .iter()
            .any(|test| test.subject() == Subject::Independence || *test == Test::Again);
        Self { counts: vec![0; experiment.row.len()], out_of_range: 0, ids: needs_order.then(Vec::new) }
    }

    /// The last `count` ids, where they are kept.
    pub fn latest(&self, count: usize) -> Vec<i64> {
        self.ids.as_deref().and_then(|ids| ids.rchunks(count).next()).unwrap_or_default().to_vec()
    }

    pub fn add(&mut self, ids: &[i64]) {
        for &id in ids {
            *self.counts.get_mut(id as usize).unwrap_or(&mut self.out_of_range) += 1;
        }
        self.ids.iter_mut().for_each(|kept| kept.extend(ids));
    }
}

/// The result of each of an experiment's tests, at level `alpha` each.
pub fn evaluate(experiment: &Experiment, tally: &Tally, alpha: f64) -> Vec<TestResult> {
    let fit = Fit::new(experiment, tally, alpha);
    let ids = tally.ids.as_deref().unwrap_or_default();
    let run = |test: &Test| match *test {
        Test::Support => fit.support(),
        Test::Equivalence(partition) => fit.equivalence(partition),
        Test::G(partition) => fit.g_test(partition),
        Test::Grain => fit.grain(),
        Test::LastToken => fit.last_token(),
        Test::NucleusEnd => fit.nucleus_end(),
        Test::EachToken => fit.each_token(),
        Test::FarTail => fit.far_tail(),
        Test::Strays => fit.strays(),
        Test::Again => independence::again(experiment, ids),
        Test::TooEven => fit.too_even(),
        Test::Seeds(related) => independence::between_seeds(experiment, ids, related, alpha),
        Test::Lag(lag) => independence::at_lag(ids, experiment.draws_per_row, lag, alpha),
        Test::Neighbours => independence::at_lag(ids, ids.len(), 1, alpha),
        Test::Repeats => independence::repeats(tally, ids, alpha),
        Test::Digits(low_first) => independence::digits(ids, experiment.row.len(), low_first, alpha),
        Test::Overlap => independence::overlap(experiment, ids, alpha),
        Test::Slots => independence::slots(experiment, ids, alpha),
    };
    let mut results: Vec<_> = experiment.tests.iter().map(run).collect();
    // More draws would not save a sampler that another test has rejected.
    if results.iter().any(|result| result.status == Status::Reject) {
        results
            .iter_mut()
            .filter(|result| result.status == Status::Unsettled)
            .for_each(|result| result.status = Status::Reject);
    }
    results
}
