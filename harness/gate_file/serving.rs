//! A serving profile, as a file of its own or as a gate file's `[serving]`. docs/serving.md describes each key.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use evidence::{Dtype, ServingProfile};
use serde::Deserialize;
use toml::{Table, Value};

use super::{GateFile, from_toml};
use crate::digest::sha256;
use crate::limits;
use crate::text::{decode_toml, thousands};
use crate::tree::{file_name, read_limited};

/// That of the smaller model whose rows are built in.
const USUAL_VOCAB: usize = 49_152;
/// Over 64, where engines change kernels.
const USUAL_MAX_BATCH: usize = 128;

/// The keys as they were written. Each value is checked by [`Self::profile`], so that an error can name its key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServingKeys {
    temperature: Option<Value>,
    top_k: Option<Value>,
    top_p: Option<Value>,
    min_p: Option<Value>,
    vocab: Option<Value>,
    dtype: Option<Value>,
    max_batch: Option<Value>,
    grammar: Option<Value>,
    seeded: Option<Value>,
    penalties: Option<Value>,
    speculative_tokens: Option<Value>,
}

/// A profile that keeps the heading that it had in a gate file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Headed {
    serving: ServingKeys,
}

/// The profile, and the name and SHA-256 of its file.
pub fn read(path: &Path) -> Result<(ServingProfile, (String, String))> {
    let bytes = read_limited(path, limits::GATE_FILE_BYTES)?;
    let profile =
        parse(&bytes).with_context(|| format!("cannot use {} as a serving profile", path.display()))?;
    Ok((profile, (file_name(path), sha256(&bytes))))
}

pub fn parse(bytes: &[u8]) -> Result<ServingProfile> {
    let text = decode_toml(bytes)?;
    ensure!(
        !text.trim_start().starts_with('{'),
        "it is JSON, and a profile is TOML. `samplegate init serving --model FOLDER` writes one from a model's files"
    );
    let table: Table = from_toml(&text)?;
    let keys = if table.contains_key("baseline") {
        GateFile::parse("", bytes)?.serving.context("it is a gate file with no [serving]")?
    } else if table.contains_key("serving") {
        if let Some(stray) = table.keys().find(|key| *key != "serving") {
            bail!("`{stray}` is outside [serving]: put every key under that heading, or drop the heading");
        }
        from_toml::<Headed>(&text)?.serving
    } else {
        from_toml(&text)?
    };
    keys.profile()
}

impl ServingKeys {
    pub fn profile(&self) -> Result<ServingProfile> {
        let narrow = |number: f64| Some(number as f32 + 0.0).filter(|&near| (near == 0.0) == (number == 0.0));
        let profile = ServingProfile {
            temperature: list("temperature", &self.temperature, 1.0, "0 or more", |number| {
                narrow(number).filter(|temperature| temperature.is_finite() && *temperature >= 0.0)
            })?,
            top_k: list("top_k", &self.top_k, 0, "a whole number, where 0 and -1 are off", |number| {
                (number.fract() == 0.0 && number >= -1.0).then_some(number as u32)
            })?,
            top_p: list("top_p", &self.top_p, 1.0, "above 0 and at most 1, where 1 is off", |number| {
                narrow(number).filter(|_| number > 0.0 && number <= 1.0)
            })?,
            min_p: list("min_p", &self.min_p, 0.0, "from 0 to 1, where 0 is off", |number| {
                narrow(number).filter(|_| (0.0..=1.0).contains(&number))
            })?,
            vocab: whole("vocab", &self.vocab, 2, limits::VOCAB)?.unwrap_or(USUAL_VOCAB),
            dtype: self.dtype.as_ref().map(dtype).transpose()?,
            max_batch: whole("max_batch", &self.max_batch, 1, limits::SERVING_BATCH)?
                .unwrap_or(USUAL_MAX_BATCH),
            grammar: flag("grammar", &self.grammar)?,
            seeded: flag("seeded", &self.seeded)?,
            penalties: flag("penalties", &self.penalties)?,
            speculative_tokens: whole(
                "speculative_tokens",
                &self.speculative_tokens,
                0,
                limits::SERVING_DRAFTS,
            )?
            .unwrap_or(0),
        };
        let lengths =
            [profile.temperature.len(), profile.top_k.len(), profile.top_p.len(), profile.min_p.len()];
        let combinations = lengths.into_iter().fold(1, usize::saturating_mul);
        ensure!(
            combinations <= limits::SERVING_SETTINGS,
            "its lists make {} combinations, and the limit is {}",
            thousands(combinations),
            limits::SERVING_SETTINGS
        );
        if let Some(k) = profile.top_k.iter().find(|&&k| self.vocab.is_none() && k as usize >= profile.vocab)
        {
            bail!("`top_k` = {k} would be off at the default vocabulary of {USUAL_VOCAB}: give `vocab` too");
        }
        Ok(profile)
    }
}

fn number(value: &Value) -> Option<f64> {
    value.as_float().or(value.as_integer().map(|whole| whole as f64))
}

/// A number or a list of numbers, each of which `accept` must take.
fn list<T>(
    key: &str,
    value: &Option<Value>,
    off: T,
    range: &str,
    accept: impl Fn(f64) -> Option<T>,
) -> Result<Vec<T>> {
    let Some(value) = value else { return Ok(vec![off]) };
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    ensure!(!values.is_empty(), "`{key}` is an empty list: give a value, or leave the key out");
    let one = |value| {
        let number = number(value)
            .with_context(|| format!("`{key}` takes a number or a list of numbers, and not {value}"))?;
        accept(number).with_context(|| format!("`{key}` must be {range}, and it is {value}"))
    };
    values.iter().map(one).collect()
}

fn whole(key: &str, value: &Option<Value>, least: usize, most: usize) -> Result<Option<usize>> {
    let Some(value) = value else { return Ok(None) };
    let fits = |number: &f64| number.fract() == 0.0 && (least as f64..=most as f64).contains(number);
    let number = number(value).filter(fits).with_context(|| {
        format!("`{key}` must be a whole number from {least} to {}, and it is {value}", thousands(most))
    })?;
    Ok(Some(number as usize))
}

fn flag(key: &str, value: &Option<Value>) -> Result<bool> {
    value.as_ref().map_or(Ok(false), |value| {
        value.as_bool().with_context(|| format!("`{key}` must be true or false, and it is {value}"))
    })
}

fn dtype(value: &Value) -> Result<Dtype> {
    value.as_str().and_then(dtype_named).with_context(|| {
        format!(
            "`dtype` is the type of the logits: \"bfloat16\", \"float16\" or \"float32\", and not {value}"
        )
    })
}

/// As torch, vLLM and safetensors spell it.
pub fn dtype_named(name: &str) -> Option<Dtype> {
    match name.to_lowercase().trim_start_matches("torch.") {
        "bfloat16" | "bf16" => Some(Dtype::Bfloat16),
        "float16" | "fp16" | "f16" | "half" => Some(Dtype::Float16),
        "float32" | "fp32" | "f32" | "float" => Some(Dtype::Float32),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PLAIN: &str =
        "temperature = 0.6\ntop_k = [20, 0]\ntop_p = 0.95\ndtype = \"bfloat16\"\ngrammar = true\n";

    #[test]
    fn every_ordinary_way_to_write_it_gives_one_profile() {
        let plain = parse(PLAIN.as_bytes()).unwrap();
        assert_eq!(
            (&plain.temperature[..], &plain.top_k[..], plain.grammar),
            (&[0.6][..], &[20, 0][..], true)
        );
        for text in [
            format!("\u{feff}{}", PLAIN.replace('\n', "\r\n")),
            format!("# Notes\n[serving]\n{PLAIN}"),
            format!("baseline = \"vllm\"\nseed = 3\n[serving]\n{PLAIN}[speed]\nmax_slowdown = 2\n"),
            PLAIN.lines().map(|line| format!("serving.{line}\n")).collect(),
            PLAIN
                .replace("[20, 0]", "[20.0, -1,]")
                .replace("0.6", "[6e-1]")
                .replace("bfloat16", "torch.BF16"),
        ] {
            assert_eq!(parse(text.as_bytes()).unwrap(), plain, "{text}");
        }
        let wide: Vec<u8> = format!("\u{feff}{PLAIN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(parse(&wide).unwrap(), plain);
    }

    #[test]
    fn anything_else_is_refused_with_its_cause() {
        for (text, cause) in [
            ("top_p = 95", "`top_p` must be above 0 and at most 1"),
            ("top_p = 0", "`top_p` must be above 0"),
            ("top_k = 0.95", "`top_k` must be a whole number"),
            ("top_k = -2", "`top_k` must be"),
            ("top_k = inf", "`top_k` must be"),
            ("top_k = 50000", "give `vocab` too"),
            ("top_k = []", "empty list"),
            ("top_k = [[20]]", "a list of numbers"),
            ("top_k = true", "a list of numbers"),
            ("temperature = \"0.6\"", "and not \"0.6\""),
            ("temperature = nan", "`temperature` must be"),
            ("temperature = 1e-60", "`temperature` must be"),
            ("temperature = 0,6", "line 1"),
            ("min_p = 5", "`min_p` must be"),
            ("vocab = 151.936", "`vocab` must be a whole number"),
            ("vocab = [8, 9]", "`vocab` must be"),
            ("max_batch = 0", "`max_batch` must be"),
            ("speculative_tokens = true", "`speculative_tokens` must be"),
            ("grammar = \"false\"", "true or false"),
            ("penalties = 1.1", "true or false"),
            ("dtype = \"fp8\"", "type of the logits"),
            ("top-k = 20", "did you mean `top_k`"),
            ("top_k = 20\ntop_k = 30", "line 2"),
            ("top_k: 20", "line 1"),
            ("top_k = 20\n[serving]\ntop_p = 0.9", "`top_k` is outside [serving]"),
            ("[sampling]\ntop_k = 20", "unknown key `sampling`"),
            ("[[serving]]\ntop_k = 20", "must be a table"),
            ("serving = [0.6, 20]", "must be a table"),
            ("# notes\rtop_k = 20\r", "line 1"),
            ("{\"top_k\": 20}", "it is JSON"),
            ("baseline = \"vllm\"", "no [serving]"),
            (&format!("top_k = {0:?}\ntemperature = {0:?}", Vec::from_iter(1..20)), "361 combinations"),
        ] {
            let error = format!("{:#}", parse(text.as_bytes()).expect_err(text));
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn no_damage_makes_it_panic() {
        crate::fuzz::survives(PLAIN.as_bytes(), |bytes| _ = parse(bytes));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(0), ..ProptestConfig::default() })]
        #[test]
        fn every_setting_of_an_accepted_profile_is_valid(
            t in prop::collection::vec(-0.1..3.0f64, 1..4), k in -2..70_000, p in 0.0..1.1f64, vocab in 2..70_000,
        ) {
            let text = format!("temperature = {t:?}\ntop_k = {k}\ntop_p = {p:?}\nvocab = {vocab}");
            let profile = parse(text.as_bytes());
            prop_assert_eq!(profile.is_ok(), t.iter().all(|t| *t >= 0.0) && k >= -1 && p > 0.0 && p <= 1.0);
            for params in profile.iter().flat_map(ServingProfile::settings) {
                prop_assert!(params.validate().is_ok());
                prop_assert_eq!(params.top_k == k as u32 && k > 0, (1..vocab).contains(&k));
            }
        }
    }
}
