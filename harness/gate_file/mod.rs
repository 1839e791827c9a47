//! The gate file. docs/gate-file.md describes each key.

mod counts;
pub mod model;
pub mod serving;
mod waive;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
pub use counts::CountSettings;
use samplegate_reference::{RanksBy, Semantics, StageOrder, Ties, TopPMass};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serving::ServingKeys;
pub use waive::Waive;

use crate::digest::sha256;
use crate::patch::list::Donor;
use crate::sampler::{CardName, Device};
use crate::suite::Suite;
use crate::text::{decode_toml, suggestion};
use crate::tree::{file_name, read_limited};
use crate::{draws, limits};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GateFile {
    /// Of the format. A file with none is read as the newest, which takes every earlier key.
    pub version: Option<u32>,
    pub baseline: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub baseline_patches: Vec<String>,
    pub candidate: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub patches: Vec<String>,
    pub series: Option<PathBuf>,
    #[serde(deserialize_with = "one_or_many")]
    pub must_fix: Vec<String>,
    pub suite: Option<Suite>,
    #[serde(deserialize_with = "seed")]
    pub seed: Option<u64>,
    pub strict: bool,
    #[serde(deserialize_with = "one_or_many")]
    pub cases: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub logits: Vec<String>,
    pub tensor: Option<String>,
    pub device: Option<Device>,
    pub card: Option<CardName>,
    pub python: Option<PathBuf>,
    pub flashinfer: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    pub helpers: Vec<String>,
    pub block_still_failing: bool,
    pub waive_precision: bool,
    #[serde(deserialize_with = "one_or_many")]
    pub accept: Vec<String>,
    pub waive: Vec<Waive>,
    pub trace: bool,
    pub pins: Pins,
    pub semantics: SemanticsOverrides,
    pub draws: draws::Settings,
    pub speed: SpeedLimits,
    pub counts: Option<CountSettings>,
    pub serving: Option<ServingKeys>,
    pub identity: Declared,
    pub donor: Option<Donor>,

    /// What its paths are relative to.
    #[serde(skip)]
    pub folder: PathBuf,
    /// Its name and SHA-256. None for a gate that flags alone describe.
    #[serde(skip)]
    pub file: Option<(String, String)>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pins {
    pub baseline: Option<String>,
    pub candidate: Option<String>,
    /// By the name that `patches` gives each.
    pub patches: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, serde::Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct SemanticsOverrides {
    ties_k: Option<Ties>,
    ties_p: Option<Ties>,
    top_p_mass: Option<TopPMass>,
    ranks_by: Option<RanksBy>,
    order: Option<StageOrder>,
    batch_invariant: Option<bool>,
}

/// A name under `accept`, as the verdict spells it.
pub fn accepted_name(written: &str) -> String {
    match written {
        "min-p" => "min_p",
        "draws" => "sample",
        name => name,
    }
    .into()
}

impl SemanticsOverrides {
    /// The keys that are set. To set one is to accept that the two samplers declare it differently.
    pub fn keys(&self) -> Vec<String> {
        let set = serde_json::to_value(self).unwrap_or_default();
        set.as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, _)| key.clone())
            .collect()
    }

    pub fn apply(&self, declared: Semantics) -> Semantics {
        Semantics {
            ties_k: self.ties_k.unwrap_or(declared.ties_k),
            ties_p: self.ties_p.unwrap_or(declared.ties_p),
            top_p_mass: self.top_p_mass.unwrap_or(declared.top_p_mass),
            ranks_by: self.ranks_by.unwrap_or(declared.ranks_by),
            order: self.order.unwrap_or(declared.order),
            batch_invariant: self.batch_invariant.unwrap_or(declared.batch_invariant),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SpeedLimits {
    pub max_slowdown: Option<f64>,
    pub max_peak_mib: Option<f64>,
}

/// What identity.json takes on the user's word.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Declared {
    pub base_revision: Option<String>,
    pub upstream_patch_commit: Option<String>,
    pub base_image: Option<String>,
    pub candidate_image: Option<String>,
    pub configured_model: evidence::identity::Model,
    pub configured_model_topology: Option<String>,
    pub candidate_requests: Option<u64>,
    /// Of the candidate, for its kernel folder.
    pub license: Option<String>,
}

fn one_or_many<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Either {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Either::deserialize(from)? {
        Either::One(one) => vec![one],
        Either::Many(many) => many,
    })
}

/// TOML's integers stop at 2⁶³, so a seed may also be a string.
fn seed<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a whole number that is not negative")]
    enum Either {
        Number(u64),
        Text(String),
    }
    match Either::deserialize(from)? {
        Either::Number(seed) => Ok(Some(seed)),
        Either::Text(seed) => seed.parse().map(Some).map_err(serde::de::Error::custom),
    }
}

impl GateFile {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = read_limited(path, limits::GATE_FILE_BYTES)?;
        let gate = Self::parse(&file_name(path), &bytes)
            .with_context(|| format!("cannot use {}", path.display()))?;
        Ok(Self { folder: path.parent().unwrap_or(Path::new("")).to_owned(), ..gate })
    }

    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        let text = decode_toml(bytes)?;
        // Before the keys, since a later version has keys that this one does not know.
        let version = text.parse::<toml::Table>().ok().and_then(|keys| keys.get("version")?.as_integer());
        version.iter().try_for_each(|version| {
            evidence::ensure_known("it", &format!("samplegate.gate/v{version}")).map(drop)
        })?;
        let gate: Self = from_toml(&text)?;
        ensure!(gate.baseline.is_some(), "it names no `baseline`");
        gate.waive.iter().try_for_each(|waive| waive.waivers().map(drop))?;
        gate.draws.validate().context("[draws]")?;
        let limits = [gate.speed.max_slowdown, gate.speed.max_peak_mib];
        ensure!(
            limits.iter().flatten().all(|limit| limit.is_finite() && *limit > 0.0),
            "[speed]: a limit must be above 0"
        );
        gate.counts.as_ref().map(CountSettings::limits).transpose().context("[counts]")?;
        gate.serving.as_ref().map(ServingKeys::profile).transpose().context("[serving]")?;
        Ok(Self { file: Some((name.to_owned(), sha256(bytes))), ..gate })
    }
}

/// An error names its line.
fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T> {
    // serde would fill the keys from a list, in their order.
    let serving = text.parse::<toml::Table>().ok().and_then(|mut keys| keys.remove("serving"));
    ensure!(serving.is_none_or(|keys| keys.is_table()), "`serving` must be a table of keys, under [serving]");
    toml::from_str(text).map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        anyhow!("line {}: {}", 1 + before.filter(|&byte| byte == b'\n').count(), explain(error.message()))
    })
}

/// serde says "unknown field `x`, expected one of `a`, `b`".
fn explain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(word) if message.starts_with("unknown") => {
            let (hint, message) = (
                suggestion(word, quoted),
                message.replace("unknown field", "unknown key").replace("variant", "value"),
            );
            if hint.is_empty() {
                message
            } else {
                format!("{}{hint}", message.split(", expected").next().unwrap_or_default())
            }
        }
        _ => message.trim().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_damage_makes_it_panic() {
        let gate = "baseline = \"a.cu\"\nseed = \"7\"\n[semantics]\norder = [\"k\", \"p\", \"min_p\", \"temperature\"]\n[draws]\nmargin = 0.02\n";
        crate::fuzz::survives(gate.as_bytes(), |bytes| _ = super::GateFile::parse("gate.toml", bytes));
    }
}
