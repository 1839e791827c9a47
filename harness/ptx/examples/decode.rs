//! Decodes every kernel of some PTX files, and lists what is refused.
//!
//!     cargo run --release -p samplegate-ptx --example decode -- FILE...

use std::collections::BTreeMap;
use std::error::Error;
use std::process::ExitCode;

use samplegate_ptx::Module;

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut status = ExitCode::SUCCESS;
    for path in std::env::args().skip(1) {
        let module =
            Module::parse(std::fs::read_to_string(&path)?).map_err(|error| format!("{path}: {error}"))?;
        // Each reason, with its first example and how many kernels it stops.
        let mut refused = BTreeMap::new();
        for error in module.kernel_names().filter_map(|name| module.kernel(name).err()) {
            let reason = match &error {
                samplegate_ptx::Error::NotModelled { what, .. } => what.clone(),
                other => other.to_string(),
            };
            refused.entry(reason).or_insert((error, 0)).1 += 1;
        }
        let kernels = module.kernel_names().count();
        let decoded = kernels - refused.values().map(|(_, count)| count).sum::<usize>();
        println!("{path}: {decoded} of {kernels} kernels decode");
        for (example, count) in refused.values() {
            println!("  {count}: {example}");
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}
