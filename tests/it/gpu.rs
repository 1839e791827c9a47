//! The GPU code path, with real NVRTC and a stand-in driver.

use crate::support::{Desk, FORCED};

const STAND_IN: &str = "export LD_LIBRARY_PATH=\"$PWD/driver\" SAMPLEGATE_CACHE=\"$PWD/cache\";";

/// The stand-in runs the emulator's builds, so they are made first.
fn desk() -> Desk {
    let desk = Desk::new();
    desk.sh(0, "mkdir driver && c++ -std=c++17 -shared -fPIC \"$REPO/tests/stand_in/libcuda.cpp\" -o driver/libcuda.so -ldl");
    desk.sh(0, &format!("{STAND_IN} samplegate gate --baseline sampler.cu --patch split-topp.patch --device cpp --cases {FORCED}")).lacks("stand-in");
    desk
}

fn whole_gate(suite: &str) {
    let desk = desk();
    desk.sh(0, &format!("{STAND_IN} samplegate gate --device gpu --suite {suite} --out b"))
        .says("fixes the 8 cases");
    assert!(
        desk.json("b/identity.json")["kernel_measured_hardware"]
            .as_str()
            .unwrap()
            .starts_with("No GPU: a stand-in")
    );
    desk.sh(1, "grep -r 'RTX PRO' b");
    let receipt = desk.json("b/build-receipt.json");
    assert_eq!(receipt["flags"]["candidate"][0], "--gpu-architecture=sm_120");
    assert!(
        receipt["toolchain"]["nvrtc"] == "13.0" && receipt["compiler_wheels"]["libnvrtc.so.13"].is_string()
    );
}

#[test]
fn the_quick_gate_runs_through_the_driver_and_never_passes_for_a_gpu() {
    whole_gate("quick");
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn the_standard_gate_runs_through_the_driver() {
    whole_gate("standard");
}

#[test]
fn no_way_falls_back_in_silence() {
    let desk = desk();
    desk.run(2, "gate --device gpu").says("needs an NVIDIA GPU");
    desk.run(2, "audit reference --device gpu").says("cannot be met");
    desk.run(2, "audit sort.py --device gpu").says("needs an NVIDIA GPU");
    desk.sh(2, &format!("{STAND_IN} STAND_IN_INIT_ERROR=803 samplegate gate"))
        .says("present but cannot be used")
        .says("DRIVER_MISMATCH");
    desk.sh(2, &format!("{STAND_IN} SAMPLEGATE_NVRTC=tmp samplegate gate"))
        .says("present but cannot be used");
    desk.sh(2, &format!("{STAND_IN} samplegate exec -- touch started")).says("needs a real GPU");
    assert!(!desk.path("started").exists());
}

#[test]
fn a_write_past_a_buffer_is_seen_in_its_guard_region() {
    let desk = desk();
    desk.edit("sampler.cu", "over.cu", "min(begin + length, call.vocab)};", "begin + length};");
    desk.sh(1, &format!("{STAND_IN} samplegate audit over.cu --device cpp --cases slices/48-sms-b3"));
    desk.sh(1, &format!("{STAND_IN} samplegate audit over.cu --cases slices/48-sms-b3"))
        .says("past the end of `logits`")
        .says("stand-in");
}

#[test]
fn the_benchmark_replays_graphs_and_checks_answers_and_gives_no_time() {
    let desk = desk();
    desk.sh(
        0,
        &format!("{STAND_IN} samplegate bench --suite quick --batch 2 --vocab 3000 --json > bench.json"),
    );
    let bench = desk.json("bench.json");
    assert_eq!(bench["workloads"].as_array().unwrap().len(), 12);
    for workload in bench["workloads"].as_array().unwrap() {
        let timing = &workload["candidate"];
        assert!(timing["graph"] == true && timing["samples"] == 7 && timing["wrong_answer"].is_null());
        assert!(
            timing["median_microseconds"].is_null()
                && workload["ratio"].is_null()
                && workload["floor_microseconds"].is_null()
        );
    }
    desk.edit("sampler.cu", "wrong.cu", "return (u64)k; }", "return (u64)k + 1; }");
    desk.sh(1, &format!("{STAND_IN} samplegate audit wrong.cu --device cpp --cases top-k/33"));
    desk.sh(
        1,
        &format!(
            "{STAND_IN} samplegate bench --baseline sampler.cu --candidate wrong.cu --batch 1 --vocab 3000"
        ),
    )
    .says("timed answer is wrong")
    .lacks("777");
}

#[test]
fn a_limit_on_speed_is_inconclusive_with_no_gpu() {
    let desk = Desk::new();
    desk.write("gate.toml", format!("baseline = 'sampler.cu'\npatches = 'split-topp.patch'\ncases = '{FORCED}'\nspeed.max_slowdown = 1.1"));
    desk.run(3, "gate gate.toml").says("could not be measured");
}
