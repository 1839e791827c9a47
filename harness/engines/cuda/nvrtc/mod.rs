//! Compiling a CUDA sampler with NVRTC. None of this needs a GPU.

mod find;
mod library;

use std::collections::BTreeMap;

use anyhow::Result;
use evidence::Resources;
pub use find::{Needs, Nvrtc};
use library::Product;

use super::Program;
use crate::digest::sha256_file;
use crate::sampler::{Build, cache};
use crate::tree::file_name;

pub struct Cubin {
    pub image: Vec<u8>,
    pub resources: BTreeMap<String, Resources>,
}

impl Nvrtc {
    /// What a card loads.
    pub fn cubin(&self, program: &Program, architecture: u32) -> Result<(Cubin, Build)> {
        let (mut build, flags, recipe) = self.prepare(&format!("sm_{architecture}"), "--ptxas-options=-v")?;
        let compile = || self.library.compile(&program.labelled(&program.text), &flags, Product::Cubin);
        let mut log = None;
        let image = cache::object(&program.text, &recipe, "cubin", &mut build, || {
            let (image, messages) = compile()?;
            log = Some(messages);
            Ok(image)
        })?;
        // The log is cached beside the cubin, and is no object of the build.
        let log = cache::object(&program.text, &recipe, "log", &mut Build::default(), || {
            Ok(log.map_or_else(|| compile().map(|(_, log)| log), Ok)?.into_bytes())
        })?;
        Ok((Cubin { image, resources: resources(&String::from_utf8_lossy(&log)) }, build))
    }

    /// What the executor runs. Its line numbers are those of the file [`Program::LABEL`].
    pub fn ptx(&self, program: &Program, architecture: u32) -> Result<(String, Build)> {
        let (mut build, flags, recipe) =
            self.prepare(&format!("compute_{architecture}"), "--generate-line-info")?;
        let ptx = cache::object(&program.text, &recipe, "ptx", &mut build, || {
            let compiled = self.library.compile(&program.text, &flags, Product::Ptx);
            Ok(compiled
                .map_err(|error| anyhow::anyhow!(error.to_string().replace(Program::LABEL, &program.name)))?
                .0)
        })?;
        Ok((String::from_utf8(ptx)?, build))
    }

    /// The record of the build, the flags with this machine's paths, and all else that the object depends on.
    fn prepare(&self, target: &str, flag: &str) -> Result<(Build, Vec<String>, String)> {
        // A header beside the sampler would be part of it, and is not hashed.
        let flags = [&format!("--gpu-architecture={target}"), "--std=c++17", "--no-source-include", flag];
        let mut build = Build { flags: flags.map(String::from).into(), ..Build::default() };
        build.toolchain.insert("nvrtc".into(), self.version());
        for file in &self.files {
            build.compiler_files.insert(file_name(file), sha256_file(file)?);
        }
        let headers = self.headers.iter().map(|folder| format!("--include-path={}", folder.display()));
        let flags: Vec<_> = build.flags.iter().cloned().chain(headers).collect();
        let recipe = format!("{flags:?}{:?}", build.compiler_files);
        Ok((build, flags, recipe))
    }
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
