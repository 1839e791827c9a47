//! What a `.cu` file says of itself, in `// samplegate: key = value` lines.

use anyhow::{Context, Result, bail, ensure};
use evidence::Abilities;
use samplegate_reference::Semantics;
use serde_json::{Map, Value};

use super::abi::RECEIPT_FIELDS;

pub struct Directives {
    pub semantics: Semantics,
    pub abilities: Abilities,
    /// The names of the numbers in a row's receipt.
    pub receipts: Vec<String>,
}

impl Directives {
    pub fn parse(text: &str) -> Result<Self> {
        let abilities = Abilities { mask: true, ..Abilities::default() };
        let mut directives = Self { semantics: Semantics::default(), abilities, receipts: Vec::new() };
        let mut semantics = Map::new();
        for (index, line) in text.lines().enumerate() {
            let comment = line.trim_start().strip_prefix("//").unwrap_or_default();
            if let Some(setting) = comment.trim_start().strip_prefix("samplegate:") {
                directives.set(setting, &mut semantics).with_context(|| format!("line {}", index + 1))?;
            }
        }
        Ok(directives)
    }

    fn set(&mut self, setting: &str, semantics: &mut Map<String, Value>) -> Result<()> {
        let (key, value) = setting.split_once('=').context("write `// samplegate: key = value`")?;
        let words: Vec<_> = value.split(',').map(str::trim).collect();
        let both = |first: &str, second: &str| match words.iter().find(|word| ![first, second].contains(word))
        {
            Some(word) => bail!("`{word}` is neither `{first}` nor `{second}`"),
            None => Ok((words.contains(&first), words.contains(&second))),
        };
        let abilities = &mut self.abilities;
        match key.trim() {
            "provides" => (abilities.mask, abilities.sample) = both("mask", "sample")?,
            "takes" => {
                let takes = both("temperature", "min_p")?;
                (abilities.mask_takes_temperature, abilities.mask_takes_min_p) = takes;
                (abilities.sample_takes_temperature, abilities.sample_takes_min_p) = takes;
            }
            "receipts" => {
                ensure!(words.len() <= RECEIPT_FIELDS, "a receipt has at most {RECEIPT_FIELDS} numbers");
                self.receipts = words.iter().map(|&word| word.to_owned()).collect();
                abilities.receipts = true;
            }
            key => {
                let value = match words[..] {
                    [word] => word.parse().map_or_else(|_| word.into(), Value::Bool),
                    _ => words.into(),
                };
                semantics.insert(key.to_owned(), value);
                self.semantics = serde_json::from_value(Value::Object(semantics.clone()))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use samplegate_reference::Ties;

    use super::*;

    #[test]
    fn settings_are_read_and_a_mistyped_one_names_its_line() {
        let text =
            "// samplegate: ties_k = all\n//samplegate: batch_invariant=false\n// samplegate: takes = min_p";
        let Directives { semantics, abilities, .. } = Directives::parse(text).unwrap();
        assert_eq!((semantics.ties_k, semantics.batch_invariant), (Ties::All, false));
        assert!(abilities.mask && abilities.mask_takes_min_p && !abilities.sample);
        let error = format!("{:#}", Directives::parse("\n// samplegate: tie_k = all").err().unwrap());
        assert!(error.contains("line 2") && error.contains("tie_k"), "{error}");
    }
}
