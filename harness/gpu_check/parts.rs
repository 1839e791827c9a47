//! What the check runs. Each part is one command, in a folder that holds the shipped sampler and its patches.

use anyhow::Result;

use super::defects::{Defect, FLASHINFER, RELEASES, VLLM};
use crate::gate_file::GateFile;
use crate::shipped;
use crate::suite::Suite;

pub const SAMPLER: &str = "sampler.cu";
const TRACED: [&str; 2] = ["split-topp.patch", "trace.patch"];
/// The shapes of the counts table in docs/speed.md. They are few, since an engine's worker may restart for each.
const ENGINE_SHAPES: &str = "--batch 1,8,64,256 --vocab 131072";

pub struct Part {
    /// `cuda/...`, or an engine's name first.
    pub name: String,
    pub arguments: Vec<String>,
    pub evidence: Evidence,
}

/// What a part leaves in its folder.
#[derive(Clone, Copy)]
pub enum Evidence {
    Comparison,
    Bundle,
    Benchmark,
    /// A bundle of an audit that is expected to fail.
    Defects(&'static [Defect]),
}

impl Part {
    fn new(name: &str, evidence: Evidence, command: &str) -> Self {
        Self {
            name: name.into(),
            arguments: command.split_whitespace().map(String::from).collect(),
            evidence,
        }
    }

    pub fn is_of_an_engine(&self) -> bool {
        !self.name.starts_with("cuda/")
    }

    pub fn folder(&self) -> String {
        self.name.replace('/', "-")
    }
}

/// A shipped gate, with the patches that make its candidate.
struct Gate {
    name: &'static str,
    file: &'static str,
    patches: Vec<String>,
}

/// The shipped gates, each with one more patch than the last. Gates that only add a time limit are covered by `bench`.
fn gates() -> Result<Vec<Gate>> {
    let mut gates = Vec::new();
    for (file, text) in shipped::top_level() {
        let Some(name) = file.strip_suffix(".toml") else { continue };
        let gate = GateFile::parse(file, text.as_bytes())?;
        let name = if name == "gate" { "split" } else { name };
        let patches = [gate.baseline_patches, gate.patches].concat();
        gates.extend(gate.speed.max_slowdown.is_none().then_some(Gate { name, file, patches }));
    }
    gates.sort_by_key(|gate| gate.patches.len());
    Ok(gates)
}

/// The patches of each form of the shipped sampler that some part runs.
pub fn patch_series() -> Result<Vec<Vec<String>>> {
    Ok([Vec::new(), TRACED.map(String::from).into()]
        .into_iter()
        .chain(gates()?.into_iter().map(|gate| gate.patches))
        .collect())
}

/// The gate files that some part runs.
pub fn gate_files() -> Result<Vec<&'static str>> {
    Ok(gates()?.into_iter().map(|gate| gate.file).collect())
}

/// The patches of each sampler that some part audits.
pub fn audited() -> Result<Vec<Vec<String>>> {
    Ok([TRACED.map(String::from).into()]
        .into_iter()
        .chain(gates()?.pop().map(|newest| newest.patches))
        .collect())
}

/// The releases that some part fetches.
pub fn releases() -> impl Iterator<Item = &'static str> {
    RELEASES.iter().map(|release| release.sampler)
}

/// Every part, the most informative first in case time runs out. `is_installed` says whether the Python has an engine.
pub fn all(suite: Suite, is_installed: impl Fn(&str) -> bool) -> Result<Vec<Part>> {
    let (gates, size) = (gates()?, format!("--suite {}", suite.pick("quick", "standard", "full")));
    let patched = |gate: &Gate| format!("{SAMPLER} --patch {}", gate.patches.join(" "));
    let newest = gates.last().expect("a gate is shipped");
    let mut parts = vec![
        Part::new("cuda/limits", Evidence::Comparison, "compare limits"),
        Part::new("cuda/instructions", Evidence::Comparison, "compare instructions"),
    ];
    let mut add = |name: &str, evidence, command: String| parts.push(Part::new(name, evidence, &command));
    for gate in &gates {
        let command = format!("compare kernels --sampler {} {size}", patched(gate));
        add(&format!("cuda/kernels/{}", gate.name), Evidence::Comparison, command);
    }
    for gate in &gates {
        add(&format!("cuda/gate/{}", gate.name), Evidence::Bundle, format!("gate {} {size}", gate.file));
    }
    for gate in &gates[1..] {
        add(&format!("cuda/bench/{}", gate.name), Evidence::Benchmark, format!("bench {} {size}", gate.file));
    }
    let traced = format!("audit {SAMPLER} --patch {} --trace --suite quick", TRACED.join(" "));
    add("cuda/audit/trace", Evidence::Bundle, traced);
    let strict =
        format!("audit {} --strict --suite {}", patched(newest), suite.pick("quick", "full", "full"));
    add(&format!("cuda/audit/{}", newest.name), Evidence::Bundle, strict);

    for release in &RELEASES {
        let cases: Vec<_> = release.defects.iter().flat_map(|defect| defect.cases).copied().collect();
        let command =
            format!("audit {} --suite {} --cases {}", release.sampler, release.suite, cases.join(","));
        add(release.part, Evidence::Defects(release.defects), command);
    }
    for release in [VLLM, FLASHINFER] {
        let engine = release.split("==").next().unwrap_or_default();
        let sampler = if is_installed(engine) { engine } else { release };
        // The engine is gated against itself, so any regression is a false alarm.
        add(
            &format!("{engine}/gate"),
            Evidence::Bundle,
            format!("gate --baseline {sampler} --candidate {sampler} {size}"),
        );
        let command =
            format!("bench --baseline {sampler} --candidate {} {size} {ENGINE_SHAPES}", super::NEWEST);
        add(&format!("{engine}/bench"), Evidence::Benchmark, command);
    }
    Ok(parts)
}
