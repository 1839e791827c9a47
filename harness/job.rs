//! What a gate or an audit is asked to do.

use std::sync::Arc;

use evidence::{Policy, ServingProfile, matches};

use crate::cases::serving;
use crate::draws;
use crate::gate_file::SemanticsOverrides;
use crate::logits::Logits;
use crate::pair::Pair;
use crate::patch::Series;
use crate::sampler::Host;
use crate::source::Source;
use crate::suite::Suite;

pub struct Job {
    /// None in an audit.
    pub baseline: Option<Source>,
    pub candidate: Source,
    /// What made the candidate.
    pub series: Series,
    pub host: Host,
    pub suite: Suite,
    pub seed: u64,
    pub selection: Vec<String>,
    pub logits: Vec<Arc<Logits>>,
    pub serving: Option<ServingProfile>,
    pub policy: Policy,
    pub semantics: SemanticsOverrides,
    pub draws: draws::Settings,
    pub trace: bool,
    pub fail_fast: bool,
    /// Whether a failure of each group is shrunk and saved.
    pub wants_examples: bool,
}

impl Job {
    /// Each logits file, with the family of its cases.
    pub fn labelled_logits(&self) -> impl Iterator<Item = (String, &Arc<Logits>)> {
        let label = |index| if index == 0 { "logits".into() } else { format!("logits{}", index + 1) };
        self.logits.iter().enumerate().map(move |(index, file)| (label(index), file))
    }

    /// With `keeps_profile`, a serving profile's cases count as selected.
    pub fn selects(&self, case: &str, keeps_profile: bool) -> bool {
        self.selection.is_empty()
            || self.selection.iter().any(|pattern| matches(pattern, case))
            || keeps_profile && matches(serving::FAMILY, case)
    }

    pub fn must_fix(&self, case: &str) -> bool {
        self.policy.must_fix.iter().any(|pattern| matches(pattern, case))
    }

    pub fn sources(&self) -> Pair<&Source> {
        Pair { baseline: self.baseline.as_ref(), candidate: &self.candidate }
    }

    /// The standard suite, with nothing else asked for.
    pub fn new(baseline: Option<Source>, candidate: Source, host: Host) -> Self {
        Self {
            baseline,
            candidate,
            series: Series::default(),
            host,
            suite: Suite::Standard,
            seed: 0,
            selection: Vec::new(),
            logits: Vec::new(),
            serving: None,
            policy: Policy::default(),
            semantics: SemanticsOverrides::default(),
            draws: draws::Settings::default(),
            trace: false,
            fail_fast: false,
            wants_examples: true,
        }
    }
}
