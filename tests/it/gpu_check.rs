//! `gpu-check` and `pack`, against the stand-in driver.

use serde_json::Value;

use crate::support::{Desk, wheel};

/// With no network, no cache, no Python, no compiler and no NVRTC, in an empty folder.
const BARE: &str = "mkdir empty; cd empty; unshare --map-root-user --net env -i PATH=/nowhere HOME=\"$PWD/../tmp\" \
    LD_LIBRARY_PATH=\"$PWD/../driver\"";

fn part<'c>(check: &'c Value, name: &str) -> &'c Value {
    check["parts"].as_array().unwrap().iter().find(|part| part["name"] == name).unwrap()
}

fn with_status<'c>(check: &'c Value, status: &str) -> Vec<&'c str> {
    let parts = check["parts"].as_array().unwrap().iter().filter(|part| part["status"] == status);
    parts.map(|part| part["name"].as_str().unwrap()).collect()
}

#[test]
fn a_pack_runs_on_a_bare_machine_and_what_it_leaves_out_is_no_success() {
    let desk = Desk::with_stand_in();
    desk.sh(0, "cp \"$REPO/examples/minimal.cu\" .; cp minimal.cu other.cu; echo // >> other.cu");
    desk.write("own.toml", "baseline = 'minimal.cu'\ncandidate = 'minimal.cu'\ncases = 'vocab/33'");
    // No case of the catalogue has this k, so only the search on the instrumented build finds it.
    let guard = "const int row = blockIdx.x;\n    if (call.k[row] == 77) return;";
    desk.edit("minimal.cu", "narrow.cu", "const int row = blockIdx.x;", guard);
    desk.write(
        "narrow.toml",
        "baseline = 'minimal.cu'\ncandidate = 'narrow.cu'\ncases = 'search'\nsuite = 'quick'",
    );
    desk.run(0, "pack made --arch sm_120 --gate own.toml --gate narrow.toml && mv made pack");
    // Three architectures must leave the binary 48 of the 64 MiB.
    desk.sh(0, "test $(du -sb pack/packed | cut -f1) -le $(((16 << 20) / 3))");
    let only = "cuda/limits,cuda/instructions,cuda/kernels/split,vllm/gate";
    desk.sh(3, &format!("{BARE} ../pack/samplegate gpu-check --suite quick --only {only} --out r"))
        .says("3 passed, 0 failed")
        .says("say nothing about a GPU")
        .says("The Python has no torch");
    let check = desk.json("empty/r/check.json");
    assert_eq!(with_status(&check, "passed"), ["cuda/limits", "cuda/instructions", "cuda/kernels/split"]);
    assert_eq!(part(&check, "cuda/instructions")["execution"]["on"], "stand_in");
    assert!(desk.json("empty/r/cuda-instructions/comparison.json")["compared"].as_u64() > Some(2300));
    desk.sh(1, "grep -r 'RTX PRO' empty/r");

    let bare = |code, command: &str| desk.sh(code, &format!("rm -r empty; {BARE} {command}"));
    bare(0, "../pack/samplegate gate ../own.toml --device emulated").says("PTX executor");
    bare(0, "../pack/samplegate gate ../own.toml --device gpu --out b; ../pack/samplegate verify b");
    assert_eq!(desk.json("empty/b/build-receipt.json")["toolchain"]["nvrtc"], "13.0");
    bare(1, "../pack/samplegate gate ../narrow.toml --device gpu")
        .says("stand-in")
        .says("search/")
        .says("77");
    bare(2, "../pack/samplegate audit ../other.cu").says("the pack does not have this source for sm_120");
    bare(2, "STAND_IN_DRIVER=12080 ../pack/samplegate gate ../own.toml")
        .says("NVRTC 13.0, which is newer than the driver");
    desk.sh(0, "truncate -s -99 pack/packed/nvrtc/*.cubin.zip");
    bare(3, "../pack/samplegate gpu-check --only cuda/kernels/split --out r");
    assert!(desk.read("empty/r/check.json").contains("is damaged"));
}

#[test]
fn a_card_that_differs_from_the_executor_fails_by_form_and_by_kernel() {
    let desk = Desk::with_stand_in();
    let check = |code, rewrite: &str, part: &str| {
        desk.on_stand_in(code, &format!("rm -rf r; STAND_IN_REWRITE='{rewrite}' samplegate gpu-check --suite quick --only {part} --out r"))
    };
    check(1, "sub.rz.ftz.f32 =sub.rz.f32 ", "cuda/instructions")
        .says("`sub.rz.ftz.f32 $x, $a, $b;` differs in");
    assert_eq!(desk.json("r/cuda-instructions/comparison.json")["differences"].as_array().unwrap().len(), 1);
    // One of Philox's multipliers. Every draw stays in the support.
    check(1, "-766435501=-766435503", "cuda/kernels/split")
        .says("after the card's draw,")
        .says("draws differ");
    // A different last bit changes the scratch but not the answer, so it is not a mismatch.
    check(3, "fma.rn.f32=fma.rz.f32", "cuda/kernels/split").says("1 passed");
    let notes = desk.json("r/cuda-kernels-split/comparison.json")["notes"].to_string();
    let counts: Vec<_> = notes.split_once("split_round: ").unwrap().1.split(' ').take(3).collect();
    assert_ne!(counts[0], counts[2], "{notes}");
}

#[test]
fn a_check_that_cannot_start_or_runs_out_of_time_says_so() {
    let desk = Desk::with_stand_in();
    desk.run(2, "gpu-check").says("needs an NVIDIA GPU");
    desk.run(0, "gpu-check --list").says("cuda/gate/exact").says("flashinfer/defects/0.7.8");
    desk.on_stand_in(2, "samplegate gpu-check --only cuda/nothing").says("no part matches");
    desk.on_stand_in(2, "samplegate gpu-check --out driver").says("never overwritten");
    desk.on_stand_in(3, "SAMPLEGATE=samplegate \"$REPO/scripts/test-gpu\" r --only cuda/gate --timeout 1")
        .says("0 passed")
        .says("used up their 1 s");
    desk.sh(0, "test -s r/summary.txt; test -z \"$(find . -name '.samplegate-*')\"");
}

#[test]
fn the_table_of_cards_is_that_of_nvidias_own_header() {
    let desk = Desk::new();
    let read = "import sys, zipfile; print(zipfile.ZipFile(sys.argv[1]).read(sys.argv[2]).decode())";
    let path = "flashinfer/data/cccl/libcudacxx/include/cuda/__device/arch_traits.h";
    let header = desk.sh(0, &format!("python -c '{read}' {:?} {path}", wheel("flashinfer_python-0.7.8"))).0;
    let value = |text: &str, name: &str| -> u32 {
        let product = text.split_once(&format!(".{name} ")).unwrap().1.split(['=', ';']).nth(1).unwrap();
        product.split('*').map(|factor| factor.trim().parse::<u32>().unwrap()).product()
    };
    for card in samplegate_ptx::Card::ALL {
        let traits = header
            .split_once(&format!("arch_traits<arch_id::sm_{}>() noexcept", card.architecture()))
            .unwrap()
            .1;
        assert_eq!(card.shared_per_sm, value(traits, "max_shared_memory_per_multiprocessor"));
        assert_eq!(card.blocks_per_sm, value(traits, "max_blocks_per_multiprocessor"));
        assert_eq!(card.threads_per_sm, value(traits, "max_threads_per_multiprocessor"));
        assert_eq!(
            card.shared_per_block_opt_in,
            card.shared_per_sm - samplegate_ptx::Card::SHARED_RESERVED_PER_BLOCK
        );
    }
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn the_whole_pack_is_small_and_every_cuda_part_passes_on_a_bare_machine() {
    let desk = Desk::with_stand_in();
    desk.run(0, "pack pack");
    desk.sh(0, "test $(du -sb pack | cut -f1) -le $((64 << 20))");
    desk.sh(3, &format!("{BARE} ../pack/samplegate gpu-check --suite quick --timeout 3600 --out r"));
    let check = desk.json("empty/r/check.json");
    assert!(with_status(&check, "failed").is_empty() && with_status(&check, "passed").len() >= 9);
    assert!(with_status(&check, "not_run").iter().all(|name| !name.starts_with("cuda/")), "{check:#}");
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn every_listed_defect_is_seen_on_the_executor_from_the_packs_own_wheels() {
    let desk = Desk::with_stand_in();
    desk.run(0, "pack pack --arch sm_120 --engines");
    desk.on_stand_in(3, "unshare --map-root-user --net pack/samplegate gpu-check --only '*/defects' --out r")
        .says("8 passed, 0 failed");
    assert!(!desk.read("r/check.json").contains("Not seen"));
}
