//! Triton kernels, compiled by Triton and run on the executor.

use std::collections::BTreeSet;

use crate::support::{Desk, repo, tool, wheel};

/// The Python that `samplegate setup` makes.
const PYTHON: &str = "\"$SAMPLEGATE_CACHE/python/bin/python\"";

fn desk() -> Desk {
    let desk = Desk::new();
    std::fs::copy(repo("tests/python/triton_top_one.py"), desk.path("own.py")).unwrap();
    desk
}

fn audit(file: &str) -> String {
    let python = tool("cache/python/bin/python");
    format!("audit {file} --suite quick --cases top-k/1 --python '{}'", python.display())
}

fn unpack_newest_vllm(desk: &Desk) {
    let unpack = "import sys, zipfile as z; w = z.ZipFile(sys.argv[1]); w.extractall('tree', [n for n in w.namelist() if n.endswith('.py')])";
    desk.sh(0, &format!("python -c \"{unpack}\" '{}'", wheel("vllm-0.35.0").display()));
}

#[test]
fn a_users_kernel_shows_its_races_stray_accesses_and_hangs_by_line() {
    let desk = desk();
    desk.run(0, &audit("own.py")).says("PTX executor");
    // Triton moves the second load down to the line that uses it.
    for (old, new, words) in [
        ("    tl.debug_barrier()\n", "\n", ["a race in global memory", "edited.py:15 and "]),
        ("    tl.store(scratch + row * BLOCK + ids, values)\n", "\n", ["nothing wrote", "edited.py:18"]),
        ("ids, ids < vocab, other", "ids, ids <= vocab, other", ["stray access", "edited.py:14"]),
        (
            "    tl.debug_barrier()\n",
            "    while vocab > 0:\n        tl.debug_barrier()\n",
            ["hangs", "budget"],
        ),
    ] {
        desk.edit("own.py", "edited.py", old, new);
        desk.run(1, &audit("edited.py")).says(words[0]).says(words[1]);
    }
}

#[test]
fn a_kernel_is_compiled_again_only_if_its_meaning_or_its_cache_entry_changes() {
    let desk = desk();
    desk.edit("own.py", "own.py", "values < best,", "values < best - constants.SLACK,");
    desk.edit("own.py", "own.py", "    tl.debug_barrier()\n", "\n");
    desk.edit("own.py", "own.py", "import torch\n", "import torch, constants\n");
    let run = |slack: &str| {
        desk.write("constants.py", format!("import triton.language as tl\nSLACK = tl.constexpr({slack})\n"));
        let printed =
            desk.sh(1, &format!("rm -rf b; SAMPLEGATE_CACHE=cache samplegate {} --out b", audit("own.py")));
        let compiled = desk.json("b/build-receipt.json")["rebuilt_objects"].as_u64().unwrap();
        (printed, compiled > 0)
    };
    let (printed, compiled) = run("0.0");
    assert!(compiled);
    printed.says("own.py:15 and ");

    desk.edit("own.py", "own.py", "ARRAYS", "# Two more\n# lines.\nARRAYS");
    let (printed, compiled) = run("0.0");
    assert!(!compiled);
    printed.says("own.py:17 and ").lacks("keeps too many");

    desk.sh(0, "find cache -name '*.cubin' -exec truncate -s 100 {} +");
    let (printed, compiled) = run("0.0");
    assert!(compiled);
    printed.says("own.py:17 and ");

    // Triton's own cache key does not cover this change.
    run("9.0").0.says("keeps too many");
}

#[test]
fn the_executor_and_tritons_interpreter_agree_on_vllms_kernels() {
    let desk = Desk::new();
    unpack_newest_vllm(&desk);
    let run = format!(
        "{PYTHON} \"$REPO/tests/python/vllm_kernels.py\" samplegate tree \"$SAMPLEGATE_CACHE\" out.npz"
    );
    let printed = desk.sh(0, &format!("TRITON_INTERPRET=1 {run}; {run}"));
    assert_eq!(printed.0.matches(" agrees\n").count(), 7, "{}", printed.0);
}

#[test]
fn every_sampling_kernel_of_vllm_decodes_for_both_architectures() {
    let desk = Desk::new();
    unpack_newest_vllm(&desk);
    desk.sh(0, &format!("{PYTHON} \"$REPO/tests/python/vllm_ptx.py\" tree \"$SAMPLEGATE_CACHE\" ptx 90 120"));
    let mut decoded = BTreeSet::new();
    for file in desk.path("ptx").read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let module = samplegate_ptx::Module::parse(std::fs::read_to_string(&file).unwrap()).unwrap();
        for name in module.kernel_names() {
            let kernel = module.kernel(name).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
            decoded.insert((name.to_owned(), kernel.signature().target));
        }
    }
    assert_eq!(decoded.len(), 2 * 40);
    for name in ["_topk_topp_kernel", "_gumbel_sample_kernel", "_penalties_kernel", "_rejection_kernel"] {
        assert!([90, 120].iter().all(|&target| decoded.contains(&(name.to_owned(), target))), "{name}");
    }
}
