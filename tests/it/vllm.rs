//! The real wheels of vLLM, on the executor.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::speculative::test_labels;
use crate::support::{Desk, labels, wheel};

const ENTRY: &str = "vllm/v1/sample/ops/topk_topp_triton.py";
const VERIFIERS: &str = "verify/short,verify/block/short";

/// Each stage of tests/python/vllm_edits.py, and cases that show its fault.
const STAGES: [(&str, &str); 14] = [
    ("temperature", "gumbel/temperature/0.6"),
    ("min-p", "gumbel/min-p"),
    ("top-k", "top-k/33"),
    ("top-p", "sharp/deep"),
    ("hint", "mixed/filters"),
    ("stale-state", "gumbel/mixed/all-off"),
    ("noise", "gumbel/draws/three-tokens"),
    ("position", "gumbel/draws/streams"),
    ("blocks", "top-k/33"),
    ("greedy", "greedy/spread/narrow"),
    ("own-seed", "beside-greedy/draws"),
    ("flashinfer", "flashinfer/draws/top-k-top-p"),
    ("route-of-seeds", "beside-unseeded/invariant"),
    ("route-of-greedy", "beside-greedy/temperature"),
];

/// The same for its optional stages.
const OPTIONAL_STAGES: [(&str, &str); 9] = [
    ("repetition", "gumbel/penalties/repetition"),
    ("presence", "gumbel/penalties/presence"),
    ("stale-counts", "gumbel/penalties/frequency"),
    ("min-tokens", "gumbel/constraints/min-tokens"),
    ("bad-words", "gumbel/constraints/bad-words"),
    ("grammar", "gumbel/constraints/long"),
    ("logprob", "gumbel/logprobs/long"),
    ("rank", "gumbel/logprobs/greedy"),
    ("half", "gumbel/half/bfloat16/temperature"),
];

fn desk() -> Desk {
    let desk = Desk::new();
    for version in [30, 32, 33, 35] {
        std::os::unix::fs::symlink(
            wheel(&format!("vllm-0.{version}.0")),
            desk.path(&format!("{version}.whl")),
        )
        .unwrap();
    }
    desk.sh(0, "python \"$REPO/tests/python/backport.py\" 32.whl 33.whl > backport.patch");
    desk.sh(0, "python \"$REPO/tests/python/vllm_edits.py\" 35.whl");
    desk
}

/// Whether any row of a case shows this symptom.
fn shows(results: &Value, case: &str, symptom: &str) -> bool {
    let case = results["cases"].as_array().unwrap().iter().find(|one| one["name"] == case).unwrap();
    case["rows"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|row| row["candidate"]["failures"].as_array().unwrap())
        .any(|failure| failure["symptom"] == symptom)
}

/// The lines of each race that the candidate has.
fn races(results: &Value) -> BTreeSet<Vec<u64>> {
    let sightings = results["hazards"].as_array().unwrap().iter().map(|hazard| &hazard["candidate"]);
    let lines = |race: &Value| {
        race["lines"].as_array().unwrap().iter().map(|at| at["line"].as_u64().unwrap()).collect()
    };
    sightings.filter(|sighting| sighting["kind"] == "race").map(lines).collect()
}

fn the_backport_passes(scope: &str) {
    let desk = desk();
    desk.run(
        0,
        &format!("gate --baseline vllm:30.whl --patch backport.patch --must-fix forced {scope} --out b"),
    )
    .says("PTX executor")
    .says("tests/v1/sample/test_mask.py");
    let (results, identity) = (desk.json("b/results.json"), desk.json("b/identity.json"));
    assert_eq!(labels(&results, "forced/b1-v131072-1e9"), ["fixed"]);
    assert_eq!(labels(&results, "slices/long-ties-3"), ["still_failing"]);
    assert_eq!(results["reach"]["changed_kernels"], json!(["_topp_sb_mask_kernel"]));
    assert_eq!(
        identity["runtime"]["baseline_sampler_sha256"],
        "0b5fc337058e22bc28a8530ccec904d6ccd89b9548b02955c657ac429b1669d2"
    );
    assert_eq!(
        identity["runtime"]["patched_sampler_sha256"],
        desk.sha256(&format!("b/sources/candidate/{ENTRY}"))
    );
    assert!(identity["helpers"]["flashinfer-python==0.6.18.post1"].is_string());
    desk.run(0, "verify b").says("applied again");
}

fn the_upgrade_passes_and_the_way_back_fails(scope: &str) {
    let desk = desk();
    desk.run(0, &format!("gate --baseline vllm:32.whl --candidate vllm:33.whl {scope} --out b"));
    assert_eq!(labels(&desk.json("b/results.json"), "slices/long-ties-3"), ["fixed"]);
    desk.run(1, &format!("gate --baseline vllm:33.whl --candidate vllm:32.whl {scope} --fail-fast"));
}

fn the_newest_has_its_known_defects_and_barriers_mend_its_races(scope: &str) {
    let desk = desk();
    desk.run(1, &format!("audit vllm:35.whl {scope} --out b"));
    let results = desk.json("b/results.json");
    assert!(shows(&results, "masks/two-left/top-k-top-p", "stops short of p"));
    assert!(shows(&results, "top-p/1e-8-with-k", "keeps no token"));
    assert!(shows(&results, "ties/plateau/top-k", "keeps too few"));
    assert!(shows(&results, "masks/one-sentinel/top-k", "keeps too many"));
    let found = races(&results);
    for place in [[208, 252], [519, 537], [710, 746]] {
        assert!(found.contains(&place[..]), "{place:?} is not among {found:?}");
    }
    desk.run(1, &format!("audit vllm:35.whl --patch barriers.patch {scope} --out mended"));
    assert_eq!(desk.json("mended/results.json")["hazards"], json!([]));
}

#[test]
fn backport() {
    the_backport_passes("--suite quick --cases forced,slices/long-ties-3");
}

#[test]
fn upgrade() {
    the_upgrade_passes_and_the_way_back_fails(&format!(
        "--suite quick --cases scale/forced,slices/long-ties-3,temperature/0.6,verify/filters,{VERIFIERS}"
    ));
}

#[test]
fn audit() {
    the_newest_has_its_known_defects_and_barriers_mend_its_races(
        "--suite quick --cases masks/two-left,masks/one-sentinel,top-p/1e-8-with-k,ties/plateau,batch/65",
    );
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn standard_gates_and_audit() {
    the_backport_passes("--suite standard");
    the_upgrade_passes_and_the_way_back_fails("--suite standard");
    the_newest_has_its_known_defects_and_barriers_mend_its_races("--suite standard");
}

#[test]
fn a_lenient_test_of_acceptance_fails_and_a_harmless_rewrite_of_the_verifier_has_run() {
    let (desk, gate) = (desk(), "gate --baseline vllm:35.whl --suite quick");
    desk.run(1, &format!("{gate} --patch lenient.patch --cases verify/close/fixed --fail-fast --out b"));
    assert_eq!(test_labels(&desk.json("b/results.json"), "verify/close/fixed"), ["regressed"]);
    desk.run(0, &format!("{gate} --patch verifier.patch --cases {VERIFIERS}"))
        .says("3 run")
        .says("best possible");
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn noise_that_drafts_shared_with_the_resample_is_fixed_in_0_29() {
    let (desk, case) = (Desk::new(), "verify/residual/sampled");
    // 0.29.0 also adds a load of the stop tokens' logits, with no barrier after the store of their bias.
    desk.run(1, "gate --baseline vllm==0.28.0 --candidate vllm==0.29.0 --suite quick --out b")
        .says("1 regressed (0 cases)")
        .says("a race in global memory (logit_bias.py:239 and logit_bias.py:256)");
    assert_eq!(test_labels(&desk.json("b/results.json"), case), ["fixed"]);
    desk.run(1, "gate --baseline vllm==0.29.0 --candidate vllm==0.28.0 --suite quick --out back");
    assert_eq!(test_labels(&desk.json("back/results.json"), case), ["regressed"]);
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn each_change_from_0_32_to_0_35_runs_or_is_named() {
    let desk = desk();
    desk.run(3, "gate --baseline vllm:32.whl --candidate vllm:35.whl --out b")
        .says("`logprobs_dims is None` was never false")
        .says("watermarks");
    let (results, mut run) = (desk.json("b/results.json"), BTreeSet::new());
    for file in results["lines"]["files"].as_array().unwrap() {
        let path = file["file"].as_str().unwrap();
        if path.starts_with("vllm/v1/") && ["sample", "structured_outputs"].iter().any(|of| path.contains(of))
        {
            for span in file["spans"].as_array().unwrap() {
                assert_ne!(span["note"], "", "{path}: {span}");
                run.extend(
                    span["function"].as_str().filter(|_| span["status"] == "run").map(|own| (path, own)),
                );
            }
        }
    }
    assert!(run.len() >= 45, "{run:?}");
}

#[test]
fn a_fault_in_any_stage_fails_and_a_harmless_rewrite_of_each_passes() {
    let (desk, gate) = (desk(), "gate --baseline vllm:35.whl --suite quick");
    for (stage, cases) in STAGES {
        desk.run(1, &format!("{gate} --patch {stage}.patch --cases {cases} --fail-fast")).says("regressed");
    }
    // The verifier's resample shares the Gumbel noise's code.
    let cases = STAGES.map(|(_, cases)| cases).join(",");
    desk.run(0, &format!("{gate} --patch harmless.patch --cases {cases},verify/short"));
}

fn faults_fail_and_their_twins_pass(stages: &[(&str, &str)]) {
    let (desk, gate) = (desk(), "gate --baseline vllm:35.whl --suite quick");
    for (stage, cases) in stages {
        desk.run(1, &format!("{gate} --patch {stage}.patch --cases {cases} --fail-fast")).says("regressed");
    }
    let cases = OPTIONAL_STAGES.map(|(_, cases)| cases).join(",");
    desk.run(0, &format!("{gate} --patch harmless-optional.patch --cases {cases}"));
}

#[test]
fn a_fault_in_the_penalties_fails_and_a_harmless_rewrite_passes() {
    faults_fail_and_their_twins_pass(&OPTIONAL_STAGES[..1]);
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn a_fault_in_any_optional_stage_fails() {
    faults_fail_and_their_twins_pass(&OPTIONAL_STAGES[1..]);
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn the_whole_quick_suite_passes_the_harmless_rewrite() {
    desk().run(0, "gate --baseline vllm:35.whl --suite quick --patch harmless.patch");
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn every_release_is_driven_on_every_route() {
    let desk = Desk::new();
    for release in 28..=35 {
        let audit =
            format!("audit vllm==0.{release}.0 --suite quick --cases '*temperature/mixed' --out {release}");
        // Each has the mask's races, which these rows may show.
        desk.sh(0, &format!("samplegate {audit} || test $? = 1"));
        let results = desk.json(&format!("{release}/results.json"));
        assert_eq!(results["candidate"]["left_out"], json!([]));
        let cases = results["cases"].as_array().unwrap();
        assert_eq!(cases.len(), 7);
        assert!(cases.iter().all(|case| case["rows"] == json!([])), "0.{release}");
    }
}

#[test]
fn every_form_gives_one_answer_and_says_what_it_leaves_out() {
    let desk = desk();
    desk.sh(0, &format!("python -c \"import zipfile as z; w = z.ZipFile('30.whl'); w.extractall('tree', [n for n in w.namelist() if n.endswith(('.py', 'METADATA'))])\" && cp tree/{ENTRY} alone.py"));
    let mask_alone = "Only the Triton mask ran";
    let outputs = |spec: &str, words: &[&str]| {
        let gate = format!(
            "gate --baseline {spec} --patch backport.patch --suite quick --cases scale/forced/top-p --out b"
        );
        let printed = desk.sh(0, &format!("rm -rf b; PYTHONPATH=tree samplegate {gate}"));
        assert_eq!(printed.0.contains("Left out"), !words.is_empty(), "{}", printed.0);
        words.iter().for_each(|words| _ = printed.says(words));
        desk.json("b/results.json")["cases"][0]["candidate"]["outputs_sha256"].clone()
    };
    let whole = ["vllm:30.whl", "vllm:tree", "vllm"].map(|spec| outputs(spec, &[]));
    assert!(whole[0].is_string() && whole.iter().all(|one| *one == whole[0]));
    let alone = outputs("vllm:alone.py", &[mask_alone, "that one file"]);
    assert_eq!(alone, outputs("vllm:tree/vllm --python python", &[mask_alone, "no torch"]));

    desk.edit("tree/vllm/_version.py", "tree/vllm/_version.py", "'0.30.0'", "'0.27.0'");
    assert_eq!(alone, outputs("vllm:tree", &[mask_alone, "0.28 and later"]));

    let gate = "gate --baseline vllm:30.whl --patch backport.patch --suite quick --cases scale/forced/top-p";
    desk.sh(0, &format!("TRITON_INTERPRET=1 samplegate {gate}"))
        .says("TRITON_INTERPRET is set")
        .says(mask_alone);
}

#[test]
fn what_cannot_be_driven_or_was_not_reached_does_not_pass() {
    let desk = desk();
    let gate = "gate --baseline vllm:35.whl --suite quick --cases gumbel/temperature/0.6 --patch";
    // No picked case launches the changed kernel, so the search does.
    desk.run(1, &format!("{gate} top-p.patch")).says("search/").says("_topp_sb_mask_kernel");

    let adding = |file: &str, line: usize, before: &str, new: &str, after: &str| {
        let path = format!("vllm/v1/worker/gpu/sample/{file}");
        desk.write(
            "own.patch",
            format!("--- a/{path}\n+++ b/{path}\n@@ -{line},2 +{line},3 @@\n {before}\n+{new}\n {after}\n"),
        );
    };
    adding("sampler.py", 44, "        self,", "        novelty: int,", "        vllm_config: VllmConfig,");
    desk.run(2, &format!("{gate} own.patch")).says("cannot drive").says("`novelty`");
    adding("prompt_logprob.py", 6, "import numpy as np", "import math", "import torch");
    desk.run(3, &format!("{gate} own.patch")).says("None of the changed files ran");
}

#[test]
fn a_gate_file_may_name_another_flashinfer() {
    let desk = desk();
    let gate = |flashinfer: &str| {
        let keys =
            "baseline = 'vllm:35.whl'\npatches = 'route-of-seeds.patch'\ncases = 'gumbel/temperature/0.6'";
        desk.write("gate.toml", format!("{keys}\nsuite = 'quick'\nflashinfer = '{flashinfer}'\n"));
    };
    gate("flashinfer==0.7.8");
    desk.run(0, "gate gate.toml --out b");
    assert!(desk.json("b/identity.json")["helpers"]["flashinfer-python==0.7.8"].is_string());
    gate("0.7.8");
    desk.run(2, "gate gate.toml").says("flashinfer==VERSION");
}
