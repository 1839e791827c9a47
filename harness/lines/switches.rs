//! Which code a run must cover, and which features it leaves switched off.

use evidence::Dtype;
use heck::ToSnakeCase;
use serde::{Deserialize, Serialize};

/// Declared by an engine's adapter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    /// The path prefixes of its sampling code. Empty if every file counts.
    pub folders: Vec<String>,
    pub switches: Vec<Switch>,
    /// The half-precision types that calls pass, so that code for them is not switched off.
    #[serde(skip)]
    pub input_types: Vec<Dtype>,
}

/// A feature that no call turns on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Switch {
    pub name: String,
    /// The path prefixes of the files that only this feature uses.
    pub paths: Vec<String>,
    /// The words that identify it in code, in snake case.
    pub words: Vec<String>,
    /// Comparisons, as the code spells them, that are true only with this feature on.
    pub comparisons: Vec<String>,
}

pub const INPUT_TYPE: &str = "another type of input";

/// The switches that apply to every sampler.
const COMMON: [(&str, &str); 5] = [
    ("an environment variable", "environ getenv envs"),
    (
        "another platform",
        "platform rocm hip aiter xpu tpu is_cpu is_cuda is_available has_triton capability compute_capacity \
         cuda_arch cuda_version cudart_version torch_version pin_memory import_error module_not_found_error",
    ),
    (INPUT_TYPE, "dtype float16 bfloat16"),
    ("a script or a type checker", "name_main type_checking"),
    // The harness passes each optional argument that a sampler takes.
    (
        "an argument that is left out",
        "temperature_is_none temperature_is_not_none min_p_is_none min_p_is_not_none",
    ),
];

impl Scope {
    pub fn is_sampling_code(&self, path: &str) -> bool {
        self.folders.is_empty() || self.folders.iter().any(|folder| path.starts_with(folder))
    }

    pub fn switch_of_file(&self, path: &str) -> Option<&str> {
        let holds = |switch: &&Switch| switch.paths.iter().any(|start| path.starts_with(start));
        self.switches.iter().find(holds).map(|switch| switch.name.as_str())
    }

    pub fn switch_of_comparison(&self, text: &str) -> Option<&str> {
        let holds = |switch: &&Switch| {
            switch.comparisons.iter().any(|one| one.to_snake_case() == text.to_snake_case())
        };
        self.switches.iter().find(holds).filter(|_| text.contains("==")).map(|switch| switch.name.as_str())
    }

    /// The switch that a piece of code names.
    pub fn switch_in(&self, code: &str) -> Option<&str> {
        let joined = format!("_{}_", code.to_snake_case());
        let has = |word: &str| joined.contains(&format!("_{word}_"));
        let own = self.switches.iter().find(|switch| switch.words.iter().any(|word| has(word)));
        let is_passed = self.input_types.iter().any(|dtype| has(dtype.name()));
        let common = || {
            let mut off = COMMON.iter().filter(|(name, _)| !(is_passed && *name == INPUT_TYPE));
            off.find(|(_, words)| words.split_whitespace().any(has)).map(|(name, _)| *name)
        };
        own.map(|switch| switch.name.as_str()).or_else(common)
    }
}
