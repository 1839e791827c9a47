use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::{Kind, Source, python, vllm};
use crate::limits;
use crate::sampler::Host;
use crate::sampler::python::TRANSFORMERS;
use crate::tree::{Tree, file_name, read_limited};

/// A sampler as the user names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Spec {
    Cuda(PathBuf),
    Python(PathBuf),
    /// A wheel, a source tree or the sampler file; None for the installed package.
    Vllm(Option<PathBuf>),
    Transformers,
    Candle,
    Reference,
}

impl Spec {
    /// Paths are taken relative to `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Self> {
        let extension = Path::new(text).extension().map(|e| e.to_string_lossy().to_lowercase());
        Ok(match (text, text.strip_prefix("vllm:"), extension.as_deref()) {
            ("vllm", ..) => Self::Vllm(None),
            ("transformers", ..) => Self::Transformers,
            ("candle", ..) => Self::Candle,
            ("reference", ..) => Self::Reference,
            (_, Some(path), _) => Self::Vllm(Some(base.join(path))),
            (.., Some("cu")) => Self::Cuda(base.join(text)),
            (.., Some("py")) => Self::Python(base.join(text)),
            (.., Some("whl")) => bail!("`{text}` is not a sampler; for a vLLM wheel, write `vllm:{text}`"),
            _ => bail!(
                "`{text}` is not a sampler; give FILE.cu, FILE.py, vllm:PATH, vllm, transformers, candle or reference"
            ),
        })
    }

    pub fn load(&self, host: &Host) -> Result<Source> {
        let compiled_in = |kind, name: &str| Source {
            kind,
            name: name.into(),
            tree: Tree::new(),
            entry: String::new(),
            home: None,
        };
        Ok(match self {
            Self::Cuda(path) => {
                Source::single_file(Kind::Cuda, &file_name(path), read_limited(path, limits::SOURCE_BYTES)?)
            }
            Self::Python(path) => python::load(path, host)?,
            Self::Vllm(path) => vllm::load(path.as_deref(), &host.python)?,
            Self::Transformers => {
                let adapter =
                    Source::single_file(Kind::Transformers, "transformers_warpers.py", TRANSFORMERS);
                Source { name: "transformers".into(), ..adapter }
            }
            Self::Candle => compiled_in(Kind::Candle, "candle"),
            Self::Reference => compiled_in(Kind::Reference, "reference"),
        })
    }
}
