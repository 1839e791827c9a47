//! Checks evidence offline. Nothing that is checked is ever run.

mod consistency;
pub mod copies;
pub mod documents;
mod identity;
mod root;
mod sealed;

use std::path::Path;

use anyhow::Result;
use evidence::review::{self, Decision, Signed};
use evidence::{Verdict, seal};
pub use root::Root;
pub use sealed::Sealed;

use crate::review::allowed::AllowedSigners;

/// What was confirmed, what is wrong and what was not checked, as sentences for the user.
#[derive(Default)]
pub struct Checklist {
    pub confirmed: Vec<String>,
    /// Each names its file.
    pub problems: Vec<String>,
    pub unchecked: Vec<String>,
    unsupported_reports: Vec<String>,
}

impl Checklist {
    pub fn doubt_about_reports(&self) -> Option<String> {
        (!self.unsupported_reports.is_empty()).then(|| {
            format!(
                "{}: not what this release makes of results.json. Either it was altered before sealing, or another release wrote it",
                self.unsupported_reports.join(", ")
            )
        })
    }

    fn require(&mut self, holds: bool, file: &str, problem: &str) {
        self.problems.extend((!holds).then(|| format!("{file}: {problem}")));
    }
}

/// Whether a folder looks like a bundle, even a damaged one.
pub fn is_bundle(folder: &Path) -> bool {
    [seal::FILE, evidence::identity::FILE, crate::bundle::RESULTS]
        .iter()
        .any(|file| folder.join(file).exists())
}

/// Returns the bundle and its verdict, if it is complete and consistent.
pub fn bundle(folder: &Path, checklist: &mut Checklist) -> Result<Option<(Sealed, Verdict)>> {
    let Some(sealed) = Sealed::open(folder, checklist)? else { return Ok(None) };
    checklist.confirmed.push(format!(
        "all {} files match the seal {}",
        sealed.seal.files.len(),
        sealed.seal.digest
    ));
    let verdict = consistency::check(&sealed, checklist);
    Ok(verdict.filter(|_| checklist.problems.is_empty()).map(|verdict| (sealed, verdict)))
}

/// Whether the sampler that is deployed below `root` is the bundle's candidate.
pub fn deployment(sealed: &Sealed, root: &Root, checklist: &mut Checklist) -> Result<()> {
    let baseline_files = consistency::below(sealed, crate::bundle::BASELINE_SOURCES);
    identity::check(&sealed.document(evidence::identity::FILE)?, Some(baseline_files), root, checklist)
}

pub fn signers(reviews: &[Signed], allowed: Option<&AllowedSigners>, checklist: &mut Checklist) {
    let mut is_approved = false;
    for Signed { review, key } in review::standing(reviews) {
        let [file, _] = review::paths(review.number);
        let against = review
            .overrides
            .map_or(String::new(), |verdict| format!(", overriding a verdict of {}", verdict.name()));
        let said = format!("{} by {}{against}, with the key {key}", review.decision.name(), review.reviewer);
        match (allowed.map(|allowed| allowed.principals(key)), review.decision) {
            (None, _) => checklist
                .unchecked
                .push(format!("{said}; the signer was not checked, which takes --allowed-signers")),
            (Some(None), _) => checklist.unchecked.push(format!("{said}, which is not an allowed signer's")),
            (Some(Some(principals)), Decision::Rejected) => {
                checklist.problems.push(format!("{file}: {said} of {principals}"))
            }
            (Some(Some(principals)), Decision::Approved) => {
                is_approved = true;
                checklist.confirmed.push(format!("{said} of {principals}"));
            }
        }
    }
    match allowed {
        Some(_) => checklist.require(is_approved, "reviews", "no allowed signer has approved this bundle"),
        None if reviews.is_empty() => checklist.unchecked.push(
            "nobody has signed it, so no signer was checked and anyone could have made the seal".into(),
        ),
        None => {}
    }
}
