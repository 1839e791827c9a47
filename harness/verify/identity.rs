//! Checks an identity against the tree in which its sampler is deployed.

use std::collections::BTreeMap;

use anyhow::Result;
use evidence::identity::Identity;

use super::copies::{Gated, Side};
use super::{Checklist, Root};

/// `baseline_files` come from the enclosing bundle. An identity alone records only the baseline's main file.
pub fn check(
    identity: &Identity,
    baseline_files: Option<BTreeMap<String, String>>,
    root: &Root,
    checklist: &mut Checklist,
) -> Result<()> {
    let (own, runtime) = (identity.samplegate.as_ref(), &identity.runtime);
    let candidate = Side {
        entry: own.and_then(|own| own.candidate_path.clone()),
        sha256: runtime.patched_sampler_sha256.as_deref().map(str::to_lowercase),
        files: own.map(|own| own.candidate_files.clone()).unwrap_or_default(),
    };
    if baseline_files.is_none() && candidate.files.len() > 1 && runtime.baseline_sampler_sha256.is_some() {
        checklist
            .unchecked
            .push("stray copies of the baseline's other modules, which only the bundle knows".into());
    }
    let baseline = Side {
        entry: own.and_then(|own| own.baseline_path.clone()),
        sha256: runtime.baseline_sampler_sha256.as_deref().map(str::to_lowercase),
        files: baseline_files.unwrap_or_default(),
    };
    Gated { baseline, candidate }.check(&Root::open_deployment(&root.folder)?, checklist)?;

    let (found, absent): (Vec<_>, Vec<_>) =
        identity.helpers.iter().partition(|(name, _)| root.files.contains_key(*name));
    for (name, hash) in found {
        if root.expect(name, hash, checklist)? {
            checklist.confirmed.push(format!("the helper {name} matches"));
        }
    }
    let absent: Vec<_> = absent.iter().map(|(name, _)| name.as_str()).collect();
    checklist.unchecked.extend(
        (!absent.is_empty()).then(|| format!("helpers that are not in the tree: {}", absent.join(", "))),
    );
    checklist.unchecked.push(
        "the revisions, images, model, hardware and review, which cannot be checked against files".into(),
    );
    Ok(())
}
