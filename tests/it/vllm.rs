//! The real wheels, in Triton's interpreter.

use serde_json::Value;

use crate::support::{Desk, labels, wheel};

const ENTRY: &str = "vllm/v1/sample/ops/topk_topp_triton.py";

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

fn the_backport_passes(suite: &str) {
    let desk = desk();
    let printed = desk.run(
        0,
        &format!(
            "gate --baseline vllm:30.whl --patch backport.patch --must-fix forced --suite {suite} --out b"
        ),
    );
    printed
        .says("Triton's interpreter")
        .says("Scaled down")
        .says("tests/v1/sample/test_mask.py")
        .says("Upstream's rule");
    let results = desk.json("b/results.json");
    assert_eq!(labels(&results, "forced/b1-v131072-1e9"), ["fixed"]);
    assert_eq!(labels(&results, "slices/long-ties-3"), ["still_failing"]);
    assert_eq!(results["reach"]["changed_kernels"], serde_json::json!(["_topp_sb_mask_kernel"]));
    assert_eq!(
        results["baseline"]["sha256"],
        "0b5fc337058e22bc28a8530ccec904d6ccd89b9548b02955c657ac429b1669d2"
    );
    desk.run(0, "verify b").says("applied again");
}

fn the_upgrade_passes_and_the_way_back_fails(suite: &str) {
    let desk = desk();
    desk.run(0, &format!("gate --baseline vllm:32.whl --candidate vllm:33.whl --suite {suite} --out b"));
    assert_eq!(labels(&desk.json("b/results.json"), "slices/long-ties-3"), ["fixed"]);
    desk.run(1, &format!("gate --baseline vllm:33.whl --candidate vllm:32.whl --suite {suite} --fail-fast"));
}

fn the_newest_has_its_known_defects(suite: &str) {
    let desk = desk();
    desk.run(1, &format!("audit vllm:35.whl --suite {suite} --out b"));
    let results = desk.json("b/results.json");
    assert!(shows(&results, "masks/two-left/top-k-top-p", "stops short of p"));
    assert!(shows(&results, "top-p/1e-8-with-k", "keeps no token"));
    assert!(shows(&results, "ties/plateau/top-k", "keeps too few"));
    assert!(shows(&results, "masks/one-sentinel/top-k", "keeps too many"));
}

#[test]
fn quick_backport() {
    the_backport_passes("quick");
}

#[test]
fn quick_upgrade() {
    the_upgrade_passes_and_the_way_back_fails("quick");
}

#[test]
fn quick_audit() {
    the_newest_has_its_known_defects("quick");
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn standard_gates_and_audit() {
    the_backport_passes("standard");
    the_upgrade_passes_and_the_way_back_fails("standard");
    the_newest_has_its_known_defects("standard");
}

#[test]
fn a_wheel_a_tree_the_file_and_the_installed_package_give_one_answer() {
    let desk = desk();
    desk.sh(0, &format!("python -c \"import zipfile as z; w = z.ZipFile('30.whl'); w.extractall('tree', [n for n in w.namelist() if n.endswith('.py')])\" && cp tree/{ENTRY} alone.py"));
    let specs = ["vllm:30.whl", "vllm:tree", "vllm:tree/vllm", "vllm:alone.py", "vllm"];
    let outputs = specs.map(|spec| {
        desk.sh(0, &format!("rm -rf b; PYTHONPATH=tree samplegate gate --baseline {spec} --patch backport.patch --suite quick --cases scale/forced,padding --out b"));
        desk.json("b/results.json")["cases"].as_array().unwrap().iter().map(|case| case["candidate"]["outputs_sha256"].clone()).collect::<Vec<_>>()
    });
    assert!(outputs.iter().all(|one| *one == outputs[0]));

    desk.write("other.patch", "--- /dev/null\n+++ b/vllm/v1/sample/other.py\n@@ -0,0 +1 @@\n+x = 1\n");
    desk.run(3, "gate --baseline vllm:30.whl --patch other.patch --suite quick --cases top-k/1")
        .says("None of the changed files ran");
    desk.run(3, "gate --baseline vllm:30.whl --patch backport.patch --suite quick --cases top-k/1")
        .says("_topp_sb_mask_kernel");
}
