//! The executor's counts, in `bench` and under a gate's limits.

use serde_json::Value;

use crate::support::{Desk, repo, tool};

/// The loop in which `best_logit` reads the row, and the same with each token read twice.
const ONE_READ: &str = "best = fmaxf(best, logits[id]);";
const TWO_READS: &str = "best = fmaxf(best, fmaxf(logits[id], ((const volatile float*)logits)[id]));";
const SMALL: &str =
    "cases = ['top-k/1-with-p', 'top-p/0.5']\nsuite = 'quick'\n[counts]\nbatch = 2\nvocab = 4096\n";

pub fn total(side: &Value, count: &str) -> u64 {
    let launches = side["answered"]["cost"]["launches"].as_array().unwrap_or_else(|| panic!("{side}"));
    launches.iter().map(|launch| launch[count].as_u64().unwrap()).sum()
}

fn desk_with_a_patch_that_reads_twice() -> Desk {
    let desk = Desk::new();
    desk.edit("sampler.cu", "twice.cu", ONE_READ, TWO_READS);
    desk.sh(1, "diff -u --label a/sampler.cu --label b/sampler.cu sampler.cu twice.cu > twice.patch");
    desk
}

fn gate(desk: &Desk, limits: &str) {
    desk.write("gate.toml", format!("baseline = 'sampler.cu'\npatches = 'twice.patch'\n{SMALL}{limits}"));
}

#[test]
fn a_patch_that_doubles_a_kernels_reads_fails_a_limit_on_counts_with_no_gpu() {
    let desk = desk_with_a_patch_that_reads_twice();
    gate(&desk, "max_growth = { sectors_read = 1.05 }");
    desk.run(1, "gate gate.toml --out b").says("the count of sectors read grows from").lacks("µs");
    let mut results = desk.json("b/results.json");
    let call = &results["speed"]["costs"]["calls"][0];
    assert_eq!([&call["function"], &call["filter"], &call["rows"]], ["mask", "top-p", "flat"]);
    // One more pass over two rows of 4,096 floats.
    let read = |side: &str| total(&call[side], "sectors_read");
    assert_eq!(read("candidate") - read("baseline"), 2 * 4096 * 4 / 32);
    desk.run(0, "verify b");
    assert!(desk.read("b/report.html").contains("longest block"));
    assert!(desk.read("b/summary.md").contains("sectors read"));

    // The stored verdict no longer follows once the counts are made to look alike.
    for call in results["speed"]["costs"]["calls"].as_array_mut().unwrap() {
        call["candidate"] = call["baseline"].clone();
    }
    desk.write("b/results.json", results.to_string());
    desk.reseal("b");
    desk.run(1, "verify b").says("verdict");

    gate(&desk, "max_growth = { launches = 1, barriers = 1, atomics = 1 }");
    desk.run(0, "gate gate.toml").says("counts are within their limits in 28 calls");
}

#[test]
fn a_limit_that_cannot_be_measured_is_inconclusive() {
    let desk = desk_with_a_patch_that_reads_twice();
    gate(&desk, "max_growth = 9");
    desk.run(3, "gate gate.toml --device cpp").says("no call could be counted");
    gate(&desk, "max_growth = 9\ncalls = 'mask/top-k/flat'");
    desk.run(3, "gate gate.toml --baseline reference --candidate sampler.cu")
        .says("the baseline does not run on the PTX executor");
}

#[test]
fn a_gate_on_a_card_takes_its_counts_from_the_executor() {
    let desk = Desk::with_stand_in();
    desk.edit("sampler.cu", "twice.cu", ONE_READ, TWO_READS);
    let limits = "calls = 'mask/top-p/flat'\nmax_growth = 1.05";
    desk.write("gate.toml", format!("baseline = 'sampler.cu'\ncandidate = 'twice.cu'\n{SMALL}{limits}"));
    desk.on_stand_in(1, "samplegate gate gate.toml --device gpu").says("the count of sectors grows from");
}

#[test]
fn bad_limits_are_refused_by_name() {
    let desk = desk_with_a_patch_that_reads_twice();
    for (limits, words) in [
        ("max_growth = { sector = 2 }", "sectors"),
        ("max_growth = 0", "above 0"),
        ("max_growth = {}", "names no count"),
        ("max_growth = 'much'", "expected a ratio"),
        ("", "max_growth"),
        ("max_growth = 2\ncalls = 'draw'", "no counted call matches `draw`"),
    ] {
        gate(&desk, limits);
        desk.run(2, "gate gate.toml").says(words);
    }
}

#[test]
fn bench_gives_counts_and_occupancy_on_the_named_card_and_no_time() {
    let desk = Desk::new();
    let bench = "bench \"$REPO/patches/exact.toml\" --batch 1 --vocab 8192 --calls mask/top-p";
    desk.run(0, bench).says("mask/top-p/tied/b1-v8192").says("no measure of time").lacks("µs");
    desk.run(0, &format!("{bench} --launches")).says("split_histogram  4 × 256");
    for (card, architecture, resident_blocks) in [("rtx-pro-6000", "sm_120", 5), ("h100", "sm_90", 8)] {
        desk.run(0, &format!("{bench} --card {card} --arch {architecture} --json > bench.json"));
        let calls = &desk.json("bench.json")["costs"]["calls"];
        let launches = |side: &str| calls[0][side]["answered"]["cost"]["launches"].as_array().unwrap();
        assert_eq!([launches("baseline").len(), launches("candidate").len()], [8, 3]);
        assert_eq!(launches("candidate")[1]["resident_blocks"], resident_blocks, "{card}");
        let contended = |call: usize| total(&calls[call]["candidate"], "contended_atomics");
        assert!(contended(3) > 10 * contended(0), "tied rows contend far more than flat ones");
    }
}

#[test]
fn work_that_a_triton_sampler_hands_to_torch_is_named_and_does_not_pass() {
    let desk = Desk::new();
    std::fs::copy(repo("tests/python/triton_top_one.py"), desk.path("own.py")).unwrap();
    desk.edit("own.py", "own.py", " and (k == 1).all()", "");
    desk.edit("own.py", "sorts.py", "    return logits\n", "    logits.sort()\n    return logits\n");
    let samplers = format!(
        "baseline = 'own.py'\ncandidate = 'sorts.py'\npython = '{}'",
        tool("cache/python/bin/python").display()
    );
    let counts =
        "[counts]\nbatch = 1\nvocab = 1024\ncalls = 'mask/top-k/flat'\nmax_growth = { sectors = 1.1 }";
    desk.write("gate.toml", format!("{samplers}\ncases = 'top-k/1'\nsuite = 'quick'\n{counts}"));
    desk.run(3, "gate gate.toml --out b").says("the candidate does more in torch's `sort`");
    let call = &desk.json("b/results.json")["speed"]["costs"]["calls"][0];
    assert!(total(&call["baseline"], "sectors_read") >= 2 * 1024 * 4 / 32);
    assert_eq!(call["baseline"]["answered"]["cost"]["uncounted"], serde_json::json!({}));
    assert_eq!(call["candidate"]["answered"]["cost"]["uncounted"]["sort"]["operand_bytes"], 1024 * 4);
}
