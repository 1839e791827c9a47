//! Compiling a CUDA sampler with NVRTC. None of this needs a GPU.

mod find;
mod library;
mod packed;

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use evidence::Resources;
use find::Installed;
pub use find::Needs;
use library::Product;
use packed::Packed;
pub use packed::{Runs, pack};

use super::Program;
use crate::digest::sha256_file;
use crate::sampler::{Build, Host, cache};
use crate::tree::file_name;

pub enum Nvrtc {
    Installed(Installed),
    /// Objects that `samplegate pack` compiled on another machine.
    Packed(Packed),
}

pub struct Cubin {
    pub image: Vec<u8>,
    pub resources: BTreeMap<String, Resources>,
}

impl Nvrtc {
    /// Uses the pack beside the binary if it holds the source, and otherwise the first suitable NVRTC on this machine.
    pub fn find(needs: Needs, host: &Host) -> Result<Self> {
        match Packed::find(needs) {
            Ok(Some(packed)) => Ok(Self::Packed(packed)),
            Ok(None) => Installed::find(needs, host).map(Self::Installed),
            Err(unfit) => Installed::find(needs, host)
                .map(Self::Installed)
                .map_err(|none| anyhow!("{unfit:#}, and {none:#}")),
        }
    }

    pub fn version(&self) -> String {
        let (major, minor) = match self {
            Self::Installed(installed) => installed.version,
            Self::Packed(packed) => packed.version(),
        };
        format!("{major}.{minor}")
    }

    /// Compiles a cubin for a GPU.
    pub fn cubin(&self, program: &Program, architecture: u32) -> Result<(Cubin, Build)> {
        let (image, log, build) = self.object(program, architecture, Product::Cubin)?;
        Ok((Cubin { image, resources: resources(&log) }, build))
    }

    /// Compiles PTX for the executor. Its line information refers to the file [`Program::LABEL`].
    pub fn ptx(&self, program: &Program, architecture: u32) -> Result<(String, Build)> {
        let (ptx, _, build) = self.object(program, architecture, Product::Ptx)?;
        Ok((String::from_utf8(ptx)?, build))
    }

    /// The object, ptxas's log of a cubin, and the record of the build.
    fn object(
        &self,
        program: &Program,
        architecture: u32,
        product: Product,
    ) -> Result<(Vec<u8>, String, Build)> {
        let installed = match self {
            Self::Installed(installed) => installed,
            Self::Packed(packed) => return packed.object(program, architecture, product),
        };
        let mut build = Build { flags: flags(architecture, product), ..Build::default() };
        build.toolchain.insert("nvrtc".into(), self.version());
        for file in &installed.files {
            build.compiler_files.insert(file_name(file), sha256_file(file)?);
        }
        let headers = installed.headers.iter().map(|folder| format!("--include-path={}", folder.display()));
        let flags: Vec<_> = build.flags.iter().cloned().chain(headers).collect();
        let recipe = format!("{flags:?}{:?}", build.compiler_files);
        let compile = || {
            let compiled = installed.library.compile(&program.text, &flags, product);
            compiled.map_err(|error| anyhow!(error.to_string().replace(Program::LABEL, &program.name)))
        };
        let mut log = None;
        let object = cache::object(&program.text, &recipe, product.extension(), &mut build, || {
            let (object, messages) = compile()?;
            log = Some(messages);
            Ok(object)
        })?;
        let log = match product {
            Product::Ptx => Vec::new(),
            // The log is cached beside the cubin, but is not listed in the build receipt.
            Product::Cubin => cache::object(&program.text, &recipe, "log", &mut Build::default(), || {
                Ok(log.map_or_else(|| compile().map(|(_, log)| log), Ok)?.into_bytes())
            })?,
        };
        Ok((object, String::from_utf8_lossy(&log).into_owned(), build))
    }
}

/// `--no-source-include` rejects headers beside the sampler, which would escape its hash. Line information changes no
/// machine code, and lets a debugger map a cubin's instructions to the source.
fn flags(architecture: u32, product: Product) -> Vec<String> {
    let (target, own) = match product {
        Product::Ptx => ("compute", None),
        Product::Cubin => ("sm", Some("--ptxas-options=-v")),
    };
    let target = format!("--gpu-architecture={target}_{architecture}");
    [&target, "--std=c++17", "--no-source-include", "--generate-line-info"]
        .into_iter()
        .chain(own)
        .map(String::from)
        .collect()
}

fn resources(log: &str) -> BTreeMap<String, Resources> {
    let kernel = |section: &str| {
        let before = |unit| {
            section.split_once(unit).and_then(|(text, _)| text.split_whitespace().last()?.parse::<u32>().ok())
        };
        let resources = Resources {
            registers: before(" registers")?,
            shared_bytes: before(" bytes smem").unwrap_or(0),
            spill_bytes: before(" bytes spill stores")? + before(" bytes spill loads")?,
        };
        Some((section.split('\'').next()?.to_owned(), resources))
    };
    log.split("Compiling entry function '").skip(1).filter_map(kernel).collect()
}
