//! The exact sampler's cluster route.

use crate::counts::total;
use crate::support::Desk;

fn desk() -> Desk {
    let desk = Desk::new();
    let patches = "split-topp.patch exact-topp.patch \"$REPO/patches/exact-cluster.patch\"";
    desk.sh(0, &format!("cp sampler.cu exact.cu; for one in {patches}; do patch -s exact.cu \"$one\"; done"));
    desk
}

#[test]
fn it_gives_the_masks_of_the_block_per_row_route_on_rows_that_strain_its_search() {
    let desk = desk();
    // The two routes draw in different orders.
    desk.edit("exact.cu", "exact.cu", "provides = mask, sample", "provides = mask");
    desk.edit("exact.cu", "rows.cu", "SHORT_ROW = 512", "SHORT_ROW = 1 << 30");
    desk.sh(0, "python \"$REPO/tests/python/straining_rows.py\" 20481 rows.npy");
    let samplers = "--baseline rows.cu --candidate exact.cu --logits rows.npy --strict";
    let output = desk
        .command(&format!("samplegate gate {samplers} --suite quick --cases logits,ties,masks --out b"))
        .output();
    // So few cases leave changed lines unreached, which is no concern here.
    assert!(matches!(output.unwrap().status.code(), Some(0 | 3)));
    let results = desk.json("b/results.json");
    assert_eq!(results["not_run"], serde_json::json!([]));
    assert_eq!(results["hazards"], serde_json::json!([]));
    for case in results["cases"].as_array().unwrap() {
        assert_eq!(case["rows"], serde_json::json!([]), "{}", case["name"]);
        assert_eq!(
            case["baseline"]["outputs_sha256"], case["candidate"]["outputs_sha256"],
            "{}",
            case["name"]
        );
    }
}

#[test]
fn it_reads_a_row_once_in_one_launch_with_no_spills_and_little_contention() {
    let desk = desk();
    desk.run(0, "bench --baseline reference --candidate exact.cu --strict --batch 1 --vocab 154856 --suite quick --json > b.json");
    let bench = desk.json("b.json");
    assert_eq!(bench["candidate"]["kernels"].as_object().unwrap().len(), 6);
    assert!(
        bench["candidate"]["kernels"].as_object().unwrap().values().all(|kernel| kernel["spill_bytes"] == 0)
    );
    assert_eq!(bench["costs"]["calls"].as_array().unwrap().len(), 28);
    for call in bench["costs"]["calls"].as_array().unwrap() {
        let count = |name| total(&call["candidate"], name);
        assert_eq!(call["candidate"]["answered"]["cost"]["launches"].as_array().unwrap().len(), 1);
        assert!((1.0..1.002).contains(&(count("sectors_read") as f64 * 8.0 / 154_856.0)), "{call}");
        assert!(4 * count("contended_atomics") <= 3 * count("atomics"), "{call}");
    }
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn it_passes_its_gate_and_a_full_strict_audit() {
    let desk = desk();
    desk.run(0, "gate \"$REPO/patches/exact-cluster.toml\"").says("counts are within their limits");
    // The longest rows that a cluster takes, which fill every thread's set.
    desk.sh(0, "python \"$REPO/tests/python/straining_rows.py\" 524288 rows.npy");
    desk.run(0, "audit exact.cu --strict --suite full --logits rows.npy");
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn it_reads_no_more_global_memory_than_either_engine() {
    desk()
        .sh(0, "python \"$REPO/benches/engine_counts.py\" samplegate --batch 1,8")
        .says("| top-p | real | 8 |");
}
