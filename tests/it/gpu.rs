//! The GPU code path, with real NVRTC and a stand-in driver.

use std::path::Path;

use serde_json::Value;

use crate::support::{BINARY, Desk, FORCED, Printed, tool};

/// The prefix of a shell line that should load the stand-in driver.
pub const STAND_IN: &str = "export LD_LIBRARY_PATH=\"$PWD/driver\";";
const SMALL: &str = "--baseline sampler.cu --patch split-topp.patch --suite quick --cases scale/forced/top-p";

impl Desk {
    /// With tests/stand_in in `driver/`.
    pub fn with_stand_in() -> Self {
        let (desk, library) =
            (Self::new(), Path::new(BINARY).with_file_name("deps/libsamplegate_stand_in.so"));
        assert!(library.exists(), "{} is missing", library.display());
        desk.sh(0, &format!("mkdir driver; for name in libcuda.so libnvidia-ml.so.1; do ln -s {library:?} driver/$name; done"));
        desk
    }

    #[track_caller]
    pub fn on_stand_in(&self, code: i32, line: &str) -> Printed {
        self.sh(code, &format!("{STAND_IN} {line}"))
    }
}

/// A check of tests/python/on_a_card.py.
#[track_caller]
fn in_python(desk: &Desk, python: &str, check: &str) -> Printed {
    let printed = desk.sh(0, &format!("{:?} \"$REPO/tests/python/on_a_card.py\" {check}", tool(python)));
    printed.says("holds");
    printed
}

#[test]
fn a_gate_runs_through_the_driver_and_never_passes_for_a_gpu() {
    let desk = Desk::with_stand_in();
    desk.on_stand_in(0, "samplegate gate --device gpu --suite quick --out b").says("fixes the 8 cases");
    let hardware = &desk.json("b/identity.json")["kernel_measured_hardware"];
    assert!(hardware.as_str().unwrap().starts_with("No GPU: a stand-in"));
    desk.sh(1, "grep -r 'RTX PRO' b");
    let receipt = desk.json("b/build-receipt.json");
    assert_eq!(receipt["flags"]["candidate"][0], "--gpu-architecture=sm_120");
    assert!(
        receipt["toolchain"]["nvrtc"] == "13.0" && receipt["compiler_wheels"]["libnvrtc.so.13"].is_string()
    );
}

#[test]
fn no_way_falls_back_in_silence() {
    let desk = Desk::with_stand_in();
    desk.run(2, "gate --device gpu").says("needs an NVIDIA GPU");
    desk.run(2, "audit reference --device gpu").says("cannot be met");
    desk.run(2, "audit sort.py --device gpu").says("needs an NVIDIA GPU");
    desk.on_stand_in(2, "STAND_IN_INIT_ERROR=803 samplegate gate")
        .says("present but cannot be used")
        .says("DRIVER_MISMATCH");
    desk.on_stand_in(2, "SAMPLEGATE_NVRTC=tmp samplegate gate").says("present but cannot be used");
    desk.on_stand_in(2, "samplegate exec -- touch started").says("needs a real GPU");
    assert!(!desk.path("started").exists());
}

#[test]
fn a_write_past_a_buffer_is_seen_in_its_guard_region_and_a_far_one_by_the_card() {
    let desk = Desk::with_stand_in();
    desk.edit("sampler.cu", "over.cu", "min(begin + length, call.vocab)};", "begin + length};");
    desk.on_stand_in(1, "STAND_IN_SMS=48 samplegate audit over.cu --cases slices/48-sms-b3")
        .says("past the end of `logits`")
        .says("stand-in");
    desk.edit(
        "sampler.cu",
        "far.cu",
        "call.logits + row * call.stride",
        "call.logits + row * call.stride + (1 << 20)",
    );
    desk.on_stand_in(1, "samplegate audit far.cu --cases top-k/1").says("ILLEGAL_ADDRESS");
}

#[test]
fn on_a_card_a_triton_sampler_gets_few_sizes_and_its_cubins_are_kept_by_content() {
    let desk = Desk::new();
    let sampler = "import triton\nimport triton.language as tl\n@triton.jit\ndef keep(logits, VOCAB: tl.constexpr):\n    \
        tl.store(logits + tl.arange(0, VOCAB), 1.0)\ndef mask(logits, k, p): ...\n";
    desk.write("old/top.py", sampler);
    desk.write("moved/top.py", format!("# One line lower, in another folder.\n{sampler}"));
    in_python(&desk, "venv/bin/python", "triton old").says("pace specialised").says("rebuilt 1 reused 0");
    in_python(&desk, "venv/bin/python", "triton moved").says("rebuilt 0 reused 1");
}

#[test]
fn a_full_card_is_the_machines_fault_and_a_gate_says_what_it_needs() {
    let desk = Desk::with_stand_in();
    let gate = |code, settings| desk.on_stand_in(code, &format!("{settings} samplegate gate {SMALL}"));
    gate(0, "").says("needs about 1537 MiB of device memory, and 16384 MiB are free");
    gate(3, "STAND_IN_FREE_MIB=0").says("only 0 MiB are free. Stop the server first").lacks("[0/");
    gate(3, "STAND_IN_MEMORY_MIB=0").says("cannot create a CUDA context: CUDA_ERROR_OUT_OF_MEMORY");
    // Both samplers run out of memory on the same case, which must not count as a shared defect.
    let large = "--baseline sampler.cu --candidate sampler.cu --cases vocab/262144/top-p,top-k/1";
    desk.on_stand_in(
        3,
        &format!("STAND_IN_MEMORY_MIB=1 STAND_IN_FREE_MIB=99 samplegate gate {large} --out b"),
    )
    .says("A case that does not fit will not run");
    assert_eq!(desk.json("b/results.json")["not_run"], serde_json::json!(["vocab/262144/top-p"]));
    desk.on_stand_in(3, "STAND_IN_MEMORY_MIB=1 samplegate bench --batch 4 --vocab 100000")
        .says("OUT_OF_MEMORY");

    in_python(&desk, "venv/bin/python", "full_card");
    desk.write("full.py", "raise RuntimeError('Triton Error [CUDA]: out of memory')");
    desk.run(3, "audit full.py").says("out of memory");
}

#[test]
fn an_nvrtc_that_is_too_old_or_newer_than_the_driver_is_passed_over() {
    let desk = Desk::with_stand_in();
    desk.write(
        "nvrtc.c",
        "int nvrtcVersion(int* major, int* minor) { *major = MAJOR; return *minor = 0; }
         int nvrtcGetNumSupportedArchs(int* count) { *count = 1; return 0; }
         int nvrtcGetSupportedArchs(int* all) { *all = ARCHITECTURE; return 0; }",
    );
    let real = "$(python -c 'import site; print(site.getsitepackages()[0])')/nvidia/cu13/lib";
    desk.sh(
        0,
        &format!(
            "mkdir old mixed; make() {{ cc -shared -fPIC -DMAJOR=$2 -DARCHITECTURE=$3 nvrtc.c -o $1/libnvrtc.so.$2; }}
             make old 12 90; make mixed 14 120; ln -s \"{real}\"/libnvrtc{{,-builtins}}.so.* mixed"
        ),
    );
    let audit = "samplegate audit sampler.cu --cases top-k/1";
    for (out, settings) in [("a", "LD_LIBRARY_PATH=old:$LD_LIBRARY_PATH"), ("b", "SAMPLEGATE_NVRTC=mixed")] {
        desk.on_stand_in(0, &format!("{settings} {audit} --out {out}"));
        assert_eq!(desk.json(&format!("{out}/build-receipt.json"))["toolchain"]["nvrtc"], "13.0");
    }
    desk.on_stand_in(2, &format!("STAND_IN_DRIVER=12080 LD_LIBRARY_PATH=old:$LD_LIBRARY_PATH {audit}"))
        .says("NVRTC 12.0 cannot compile for sm_120")
        .says("NVRTC 13.0 is newer than the driver");
}

#[test]
fn static_and_dynamic_shared_memory_count_together_towards_each_limit() {
    let desk = Desk::with_stand_in();
    desk.sh(0, "cp \"$REPO/examples/minimal.cu\" .");
    let tile = "__shared__ volatile int tile[8192]; tile[threadIdx.x] = 0; const int row = blockIdx.x + tile[threadIdx.x];";
    desk.edit("minimal.cu", "tiled.cu", "const int row = blockIdx.x;", tile);
    let with_dynamic =
        |bytes: &str| desk.edit("tiled.cu", "it.cu", "THREADS, 0, 0}", &format!("THREADS, {bytes}, 0}}"));
    let audit = "samplegate audit it.cu --cases vocab/33";
    // Each part is under 48 KiB, and their sum needs the opt-in.
    for fits in ["32 << 10", "67 << 10"] {
        with_dynamic(fits);
        desk.on_stand_in(0, audit);
    }
    with_dynamic("68 << 10");
    for device in ["gpu", "emulated"] {
        desk.on_stand_in(1, &format!("{audit} --device {device}"))
            .says("102400 bytes of shared memory, and may have 101376");
    }
    desk.edit("minimal.cu", "it.cu", "THREADS, 0, 0}", "THREADS, 100 << 10, 0}");
    desk.sh(1, &format!("{audit} --device cpp")).says("may have 101376");
    desk.sh(0, &format!("{audit} --device cpp --card h100"));

    // A graph keeps the larger launch while a smaller one follows.
    let second = "plan->launches[1] = {\"nothing\", 1, 1, 1, 32, 90 << 10, 0}; plan->launches[2] = {\"nothing\", 1, 1, 1, 32, 50 << 10, 0};";
    desk.edit("minimal.cu", "it.cu", "plan->count = 1;", &format!("plan->count = 3; {second}"));
    desk.edit(
        "it.cu",
        "it.cu",
        "constexpr int THREADS",
        "extern \"C\" __global__ void nothing(Call) {}\nconstexpr int THREADS",
    );
    desk.on_stand_in(
        0,
        "samplegate bench --baseline it.cu --candidate it.cu --suite quick --batch 1 --vocab 60",
    );
}

#[test]
fn on_a_card_the_slices_cases_are_what_their_names_say() {
    let desk = Desk::with_stand_in();
    let audit = "samplegate audit sampler.cu --patch split-topp.patch trace.patch --trace --suite quick --cases 'slices/*-sms-*'";
    desk.on_stand_in(0, &format!("STAND_IN_SMS=5 {audit} --out b"));
    let slices = |case: &Value| {
        format!("{} {}", case["name"].as_str().unwrap(), case["candidate"]["receipts"][0]["slices"])
    };
    let ran: Vec<_> = desk.json("b/results.json")["cases"].as_array().unwrap().iter().map(slices).collect();
    // The sampler cuts a row into two slices for each multiprocessor that the row gets.
    let claimed = ["slices/1-sms-b1 2", "slices/4-sms-b1 8", "slices/5-sms-b2 5"];
    assert_eq!(ran, [&claimed[..], &["slices/5-sms-b5 2", "slices/5-sms-b1 10"]].concat());
    in_python(&desk, "venv/bin/python", "claims");
}

#[test]
fn a_python_samplers_peak_is_the_logits_and_what_the_sampler_takes() {
    in_python(&Desk::new(), "venv/bin/python", "peak_memory");
}

#[test]
fn flashinfer_is_timed_as_a_server_calls_it() {
    in_python(&Desk::new(), "cache/python/bin/python", "served");
}

#[test]
fn rounds_at_the_power_cap_count_while_the_clock_is_steady() {
    let desk = Desk::with_stand_in();
    // NVML's reasons: 4 is the power cap, and 128 the power brake.
    for (settings, samples) in [("4 STAND_IN_CLOCK_STEP=15", 7), ("4 STAND_IN_CLOCK_STEP=200", 0), ("128", 0)]
    {
        let bench = "samplegate bench --suite quick --batch 1 --vocab 64 --json > bench.json";
        desk.on_stand_in(0, &format!("STAND_IN_THROTTLE={settings} {bench}"));
        let bench = desk.json("bench.json");
        assert!(bench["card"].is_null());
        assert_eq!(bench["workloads"][0]["candidate"]["samples"], samples, "{settings}");
    }
}

#[test]
fn the_benchmark_replays_graphs_and_checks_answers_and_gives_no_time() {
    let desk = Desk::with_stand_in();
    desk.on_stand_in(0, "samplegate bench --suite quick --batch 2 --vocab 3000 --json > bench.json");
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
    desk.on_stand_in(1, "samplegate bench --baseline sampler.cu --candidate wrong.cu --batch 1 --vocab 3000")
        .says("timed answer is wrong")
        .lacks("777");
}

#[test]
fn a_limit_on_speed_is_inconclusive_with_no_gpu() {
    let desk = Desk::new();
    desk.write("gate.toml", format!("baseline = 'sampler.cu'\npatches = 'split-topp.patch'\ncases = '{FORCED}'\nspeed.max_slowdown = 1.1"));
    desk.run(3, "gate gate.toml").says("could not be measured");
}
