//! CUDA files, compiled by NVRTC and run on the PTX executor.

use serde_json::Value;

use crate::support::{Desk, FORCED};

const TOP: &str = "const int row = blockIdx.x;";
const SMALL: &str = "--suite quick --cases sharp/staircase";

/// minimal.cu, and a copy with a statement at the top of its kernel.
fn with_statement(desk: &Desk, name: &str, statement: &str) {
    desk.sh(0, "cp \"$REPO/examples/minimal.cu\" .");
    desk.edit("minimal.cu", name, TOP, &format!("{TOP} {statement}"));
}

/// The text of each line of each of the candidate's hazards of this kind.
fn places(desk: &Desk, bundle: &str, kind: &str) -> Vec<Vec<String>> {
    let text = |line: &Value| {
        let source = desk.read(&format!("{bundle}/sources/candidate/{}", line["file"].as_str().unwrap()));
        source.lines().nth(line["line"].as_u64().unwrap() as usize - 1).unwrap().to_owned()
    };
    let results = desk.json(&format!("{bundle}/results.json"));
    let hazards = results["hazards"].as_array().unwrap().iter().map(|one| &one["candidate"]);
    hazards
        .filter(|one| one["kind"] == kind)
        .map(|one| one["lines"].as_array().unwrap().iter().map(text).collect())
        .collect()
}

#[test]
fn it_says_which_of_the_two_ran() {
    let desk = Desk::new();
    let audit = format!("samplegate audit sampler.cu {SMALL}");
    desk.sh(0, &audit).says("the PTX executor").says("sm_120").says("RTX PRO 6000");
    desk.sh(0, &format!("SAMPLEGATE_CACHE=$PWD/cache {audit} --python no-such-python"))
        .says("C++ emulator")
        .lacks("PTX");
}

#[test]
fn whole_kernels_give_the_bits_that_the_cpp_emulator_gives_on_each_architecture() {
    let desk = Desk::new();
    let audit = "audit sampler.cu --patch split-topp.patch exact-topp.patch --suite quick --cases sharp,top-k,ties,slices,padding,batch/65";
    let outputs = ["--device cpp", "--card rtx-pro-6000", "--card h100"].map(|machine| {
        desk.sh(0, &format!("rm -rf b; samplegate {audit} {machine} --out b"));
        let results = desk.json("b/results.json");
        let output = |case: &Value| (case["name"].clone(), case["candidate"]["outputs_sha256"].clone());
        results["cases"].as_array().unwrap().iter().map(output).collect::<Vec<_>>()
    });
    assert!(outputs[0].len() > 40);
    for (emulated, executed) in outputs[0].iter().cycle().zip(outputs[1..].concat()) {
        assert_eq!(*emulated, executed);
    }
}

#[test]
fn each_planted_race_is_reported_with_both_lines_under_the_even_schedule() {
    let desk = Desk::new();
    let races = [
        ("digit-lacks-barrier", "chosen_digit = ", "floor |= chosen_digit"),
        ("draw-lacks-barrier", "cumulative[id] += scan.before", "<= point"),
        ("maximum-lacks-barrier", "of_warp[threadIdx.x / 32] = value", "fmaxf(value, of_warp[warp])"),
    ];
    for (fault, store, load) in races {
        let patches = format!("split-topp.patch \"$REPO/patches/faults/{fault}.patch\"");
        desk.run(
            1,
            &format!(
                "audit sampler.cu --patch {patches} --suite quick --cases vocab/32000/mixed --out {fault}"
            ),
        )
        .says("a race in");
        assert_eq!(
            desk.json(&format!("{fault}/plan.json"))["cases"][0]["recipe"]["variations"],
            serde_json::json!([])
        );
        let places = places(&desk, fault, "race");
        let has_both = |lines: &Vec<String>| {
            [store, load].iter().all(|text| lines.iter().any(|line| line.contains(text)))
        };
        assert!(places.iter().any(has_both), "{fault}: {places:?}");
    }
}

#[test]
fn a_race_is_a_finding_about_a_place_and_excuses_no_answer() {
    let desk = Desk::new();
    let race = |name: &str| {
        format!(
            "\n__shared__ int {name}; {name} = -1; __syncthreads();\nif (threadIdx.x == 0) {name} = row;\nif (threadIdx.x == 64 && {name} == 999) __nanosleep(1);\n"
        )
    };
    with_statement(&desk, "racy.cu", &race("first"));
    desk.edit("racy.cu", "moved.cu", "struct Call {", "// Two more\n// lines.\nstruct Call {");
    desk.edit("moved.cu", "twice.cu", "    float best = ", &format!("{}float best = ", race("second")));
    desk.edit("racy.cu", "wrong.cu", "keeps[id] = ranks[id] < call.k[row]", "keeps[id] = ranks[id] < 1");
    let gate = |code, old: &str, new: &str| {
        desk.run(code, &format!("gate --baseline {old}.cu --candidate {new}.cu {SMALL} --out {old}-{new}"))
    };
    gate(1, "minimal", "racy")
        .says("The candidate brings in a race in shared memory (racy.cu:38 and racy.cu:39)");
    gate(0, "racy", "moved").says("Both samplers have a race in shared memory (moved.cu:40 and moved.cu:41)");
    gate(1, "racy", "twice").says("brings in a race");
    gate(1, "racy", "wrong").says("regressed").lacks("brings in");
    gate(0, "racy", "minimal").says("the baseline has a race");
    for bundle in ["minimal-racy", "racy-moved"] {
        desk.run(0, &format!("verify {bundle}")).says("made again");
    }
    assert!(desk.read("minimal-racy/junit.xml").contains("memory/a race in shared memory"));
    desk.edit(
        "minimal-racy/results.json",
        "minimal-racy/results.json",
        "\"label\": \"regressed\"",
        "\"label\": \"fixed\"",
    );
    desk.reseal("minimal-racy");
    desk.run(1, "verify minimal-racy").says("do not follow");
}

#[test]
fn a_hostile_schedule_shows_what_a_race_can_do() {
    let desk = Desk::new();
    let patches = "split-topp.patch \"$REPO/patches/faults/maximum-lacks-barrier.patch\"";
    desk.run(1, &format!("audit sampler.cu --patch {patches} --cases top-k/33"))
        .says("effect")
        .says("with threads");
}

#[test]
fn misuse_of_memory_and_barriers_is_named_with_its_line() {
    let desk = Desk::new();
    let faults = [
        ("call.logits[-1] = 0;", "a stray access to global memory"),
        ("__shared__ volatile int few[8]; few[threadIdx.x] = 0;", "a stray access to shared memory"),
        ("*(volatile int*)(call.scratch + 1) = 0;", "misaligned"),
        ("if (*(int*)call.scratch == 7) return; __syncthreads();", "global memory that nothing wrote"),
        ("if (threadIdx.x < 32) asm volatile(\"bar.sync 1, 128;\");", "waits for another"),
        ("while (*(volatile int*)call.k) {}", "waits for another"),
        ("for (long long n = 1; n != 0; n += call.batch) asm volatile(\"\" :: \"l\"(n));", "past its budget"),
    ];
    for (statement, finding) in faults {
        with_statement(&desk, "bad.cu", statement);
        desk.run(1, "audit bad.cu --suite quick --cases sharp/staircase/top-p")
            .says(finding)
            .says("bad.cu:36");
    }
}

#[test]
fn what_is_not_modelled_is_named_and_is_no_pass() {
    let desk = Desk::new();
    with_statement(&desk, "odd.cu", "asm volatile(\"pmevent 1;\");");
    desk.run(3, &format!("audit odd.cu {SMALL}")).says("pmevent").says("did not run");
    desk.run(3, &format!("gate --baseline odd.cu --candidate minimal.cu {SMALL}")).says("pmevent");
    with_statement(&desk, "odd.cu", "threadIdx.x +;");
    desk.run(2, "audit odd.cu").says("odd.cu(36)");
}

#[test]
fn it_takes_headers_cub_half_precision_and_inline_ptx() {
    let desk = Desk::new();
    let statement = "using Sum = cub::BlockReduce<float, THREADS>; __shared__ Sum::TempStorage room; \
        unsigned lane; asm(\"mov.u32 %0, %%laneid;\" : \"=r\"(lane)); \
        const float sum = Sum(room).Sum(__half2float(__hmul(__uint2half_rn(lane), __int2half_rn(call.filters > 0)))); \
        if (threadIdx.x == 0 && sum != 4 * 496) __trap();";
    with_statement(&desk, "rich.cu", statement);
    desk.write(
        "rich.cu",
        format!("#include <cuda_fp16.h>\n#include <cub/block/block_reduce.cuh>\n{}", desk.read("rich.cu")),
    );
    desk.run(0, &format!("audit rich.cu {SMALL}")).says("the PTX executor");
    desk.edit("rich.cu", "other.cu", "4 * 496", "4 * 495");
    desk.run(1, &format!("audit other.cu {SMALL}")).says("trapped");
}

#[test]
fn a_launch_is_held_to_the_limits_of_the_named_card() {
    let desk = Desk::new();
    with_statement(&desk, "large.cu", "");
    desk.edit("large.cu", "large.cu", "THREADS, 0, 0}", "THREADS, 100 << 10, 0}");
    desk.run(1, &format!("audit large.cu {SMALL}"))
        .says("102400 bytes of shared memory, and may have 101376");
    desk.run(0, &format!("audit large.cu {SMALL} --card h100")).says("sm_90");
    desk.write(
        "gate.toml",
        format!("baseline = 'sampler.cu'\npatches = 'split-topp.patch'\ncard = 'b200'\ncases = '{FORCED}'"),
    );
    desk.run(0, "gate gate.toml").says("sm_100");
}
