//! The kernels of FlashInfer's sampling module, so that one which changed and never ran is not passed.

use std::collections::{BTreeMap, BTreeSet};

use crate::engines::cuda::kernels::Declarations;
use crate::tree::Tree;

const UNITS: [&str; 2] = ["csrc/sampling.cu", "csrc/renorm.cu"];
/// Its other kernels serve attention as much as sampling, and the card decides which of them run.
const SHARED_HEADER: &str = "include/flashinfer/topk.cuh";
const ITS_SAMPLING_KERNELS: [&str; 2] = ["MaskLogits", "RenormProb"];

/// Each template's name, and a hash of its code and of what it calls in its own file.
pub fn of(tree: &Tree) -> BTreeMap<String, String> {
    let (mut kernels, mut seen, mut due) =
        (BTreeMap::new(), BTreeSet::new(), Vec::from(UNITS.map(String::from)));
    while let Some(path) = due.pop() {
        let Some(bytes) = tree.get(&path).filter(|_| seen.insert(path.clone())) else { continue };
        let text = String::from_utf8_lossy(bytes);
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        let declared = Declarations::of(&text);
        for name in &declared.includes {
            due.extend([folder, "include", "csrc"].map(|folder| format!("{folder}/{name}")));
        }
        let is_for_sampling = |name: &String| {
            path != SHARED_HEADER || ITS_SAMPLING_KERNELS.iter().any(|word| name.contains(word))
        };
        kernels.extend(declared.kernels().into_iter().filter(|(name, _)| is_for_sampling(name)));
    }
    kernels
}
