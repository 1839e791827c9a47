use anyhow::{Context, Result};
use evidence::review::Review;
use evidence::{Benchmark, Plan, Results, build, identity, kernel, manifest, seal};
use schemars::{Schema, schema_for};

use super::output::say;
use crate::exit::Exit;

type Describe = fn() -> Schema;

const SCHEMAS: [(&str, Describe); 11] = [
    ("identity", || schema_for!(identity::Identity)),
    ("results", || schema_for!(Results)),
    ("plan", || schema_for!(Plan)),
    ("seal", || schema_for!(seal::Seal)),
    ("composition-manifest", || schema_for!(manifest::Manifest)),
    ("inputs.lock", || schema_for!(manifest::Lock)),
    ("build-receipt", || schema_for!(build::BuildReceipt)),
    ("reuse-manifest", || schema_for!(build::Reuse)),
    ("metadata", || schema_for!(kernel::Metadata)),
    ("review", || schema_for!(Review)),
    ("bench", || schema_for!(Benchmark)),
];

/// Print the JSON Schema of a document
#[derive(clap::Args)]
#[command(after_help = "Example:\n  samplegate schema results")]
pub struct Args {
    #[arg(value_parser = SCHEMAS.map(|(name, _)| name))]
    document: String,
}

pub fn run(args: &Args) -> Result<Exit> {
    let (_, describe) =
        SCHEMAS.iter().find(|(name, _)| *name == args.document).context("there is no such document")?;
    say(serde_json::to_string_pretty(&describe())?).map(|()| Exit::Pass)
}
