//! CUDA files. Those tests that name `--device cpp` are of the C++ emulator.

use crate::support::Desk;

#[test]
fn an_unsupported_feature_is_named() {
    let desk = Desk::new();
    let features = [
        ("__activemask();", "__activemask"),
        ("asm(\"trap;\");", "inline PTX"),
        ("__vadd2(1, 2);", "does not support `__vadd2`"),
        ("threadIdx.x +;", "odd.cu:"),
    ];
    for (statement, named) in features {
        desk.edit(
            "sampler.cu",
            "odd.cu",
            "    u64 floor = 0;\n",
            &format!("    u64 floor = 0; {statement}\n"),
        );
        desk.run(2, "audit odd.cu --device cpp").says(named);
    }
}

#[test]
fn the_documented_sampler_passes_and_its_faults_are_findings() {
    let desk = Desk::new();
    desk.sh(0, "cp \"$REPO/examples/minimal.cu\" .");
    let audit = |code, file| {
        desk.run(
            code,
            &format!("audit {file} --device cpp --suite quick --cases sharp/staircase,sharp/near-edge,vocab/33,min-p"),
        )
    };
    audit(0, "minimal.cu").lacks("min-p, so");
    let faults = [
        (
            "const int row = blockIdx.x;",
            "const int row = blockIdx.x; ((int*)call.k)[row] = 1;",
            "`k` was overwritten",
        ),
        (
            "const int row = blockIdx.x;",
            "const int row = blockIdx.x; call.logits[-1] = 0;",
            "before the start of `logits`",
        ),
        (
            "const int row = blockIdx.x;",
            "const int row = blockIdx.x; call.logits[1 << 20] = 0;",
            "outside every buffer",
        ),
        (
            "const int row = blockIdx.x;",
            "const int row = blockIdx.x; __shared__ int few[8]; few[threadIdx.x] = 0;",
            "outside an array",
        ),
        (
            "    __syncthreads();",
            "    if (threadIdx.x % 2) __syncthreads();\n    else __syncthreads();",
            "different barriers",
        ),
        ("    __syncthreads();", "", "minimal"),
    ];
    for (old, new, finding) in faults {
        desk.edit("minimal.cu", "minimal-fault.cu", old, new);
        audit(1, "minimal-fault.cu").says(finding);
    }
}

#[test]
fn dynamic_shared_memory_is_as_large_as_the_launch_asks() {
    let desk = Desk::new();
    desk.sh(0, "cp \"$REPO/examples/minimal.cu\" .");
    desk.edit(
        "minimal.cu",
        "dynamic.cu",
        "const int row = blockIdx.x;",
        "const int row = blockIdx.x;\nextern __shared__ float own[]; own[threadIdx.x] = 1;",
    );
    for (bytes, code) in [(512, 0), (256, 1)] {
        desk.edit("dynamic.cu", "sized.cu", "THREADS, 0, 0}", &format!("THREADS, {bytes}, 0}}"));
        for device in ["cpp", "emulated"] {
            desk.run(code, &format!("audit sized.cu --device {device} --cases sharp/staircase"));
        }
    }
}

#[test]
fn an_offset_past_two_to_the_31_is_caught_by_the_full_suite() {
    let desk = Desk::new();
    desk.edit("sampler.cu", "narrow.cu", "row * call.stride", "row * (int)call.stride");
    desk.run(0, "audit sampler.cu --suite full --cases 'padding/past-*'");
    desk.run(1, "audit narrow.cu --suite full --cases 'padding/past-*'").says("bounds");
}

#[test]
fn the_exact_sampler_gives_the_bits_of_the_block_per_row_route() {
    let desk = Desk::new();
    desk.sh(0, "patch -s -o exact.cu sampler.cu split-topp.patch && patch -s exact.cu exact-topp.patch");
    desk.edit("exact.cu", "rows.cu", "SHORT_ROW = 512", "SHORT_ROW = 1 << 30");
    desk.run(0, "gate --baseline rows.cu --candidate exact.cu --suite quick --cases slices,batch,spread,ties,padding,ordinary,real --out b");
    for case in desk.json("b/results.json")["cases"].as_array().unwrap() {
        assert_eq!(
            case["baseline"]["outputs_sha256"], case["candidate"]["outputs_sha256"],
            "{}",
            case["name"]
        );
    }
}

#[test]
fn receipts_reach_the_bundle_only_when_asked_for_and_are_never_timed() {
    let desk = Desk::new();
    let samplers = "--baseline sampler.cu --patch split-topp.patch trace.patch";
    desk.run(0, &format!("gate {samplers} --cases top-k/33,forced/b4-v131072-1e9 --trace --out on"));
    let receipt =
        |case: usize| desk.json("on/results.json")["cases"][case]["candidate"]["receipts"][0].clone();
    assert_eq!(
        receipt(0),
        serde_json::json!({"route": 1, "slices": 1, "rounds": 0, "forced": 0, "kept": 33})
    );
    assert_eq!(
        receipt(1),
        serde_json::json!({"route": 2, "slices": 32, "rounds": 4, "forced": 1, "kept": 1})
    );
    desk.run(0, &format!("gate {samplers} --cases top-k/33,sharp/deep --out off"));
    assert!(desk.json("off/results.json")["cases"][0]["candidate"]["receipts"].is_null());
    desk.run(2, &format!("bench {samplers} --trace")).says("tracing on");
    desk.run(2, "audit sampler.cu --trace").says("writes no receipts");
}

#[test]
fn nvrtc_compiles_every_shipped_kernel_with_no_spills_and_no_time_is_claimed() {
    let desk = Desk::new();
    desk.sh(0, "cp \"$REPO/examples/minimal.cu\" .");
    for architecture in ["sm_90", "sm_120"] {
        for candidate in [
            "--patch split-topp.patch",
            "--patch split-topp.patch exact-topp.patch",
            "--patch split-topp.patch trace.patch",
            "--candidate minimal.cu",
        ] {
            desk.run(
                0,
                &format!("bench --baseline sampler.cu {candidate} --arch {architecture} --no-counts --json > bench.json"),
            );
            let bench = desk.json("bench.json");
            assert_eq!(bench["workloads"], serde_json::json!([]));
            for side in ["baseline", "candidate"] {
                assert_eq!(bench[side]["architecture"], architecture, "{}", bench["warnings"]);
                let kernels = bench[side]["kernels"].as_object().unwrap();
                assert!(
                    !kernels.is_empty()
                        && kernels.values().all(
                            |kernel| kernel["spill_bytes"] == 0 && kernel["registers"].as_u64() > Some(0)
                        )
                );
            }
        }
    }
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn nvrtc_compiles_every_planted_fault() {
    let each = "for fault in $(grep -l b/sampler.cu \"$REPO\"/patches/faults/*); do for arch in sm_90 sm_120; do
        patch -s -o fault.cu sampler.cu split-topp.patch && patch -s fault.cu $fault
        samplegate bench --baseline sampler.cu --candidate fault.cu --arch $arch --no-counts --call-timeout 5; done; done";
    Desk::new().sh(0, each).says("sm_90").lacks("NVRTC does not compile");
}
