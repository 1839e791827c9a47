//! Serving profiles, the report's first screen, and reproducers.

use serde_json::{Value, json};

use crate::gpu::STAND_IN;
use crate::support::{Desk, FORCED, tool};

const SMALL: &str = "vocab = 4000\nmax_batch = 4\n";
const QUICK: &str = "--suite quick";
const SORT: &str = "ids = np.argsort(-row, kind=\"stable\")[:k]";
const VLLM_PROFILE: &str = "temperature = 0.6\ntop_k = 20\ntop_p = 0.95\ngrammar = true\n";

/// With `name` as the honest sampler, but for its choice of k.
fn with_k(desk: &Desk, name: &str, k: &str) {
    desk.edit("sort.py", name, SORT, &SORT.replace(":k]", &format!(":{k}]")));
}

/// Audits only the profile's cases, and returns results.json's `serving`.
#[track_caller]
fn audit(desk: &Desk, sampler: &str, profile: &str, is_affected: bool) -> Value {
    desk.write("serving.toml", profile);
    desk.sh(0, "rm -rf b");
    desk.run(
        is_affected.into(),
        &format!("audit {sampler} --serving serving.toml {QUICK} --cases serving --out b"),
    );
    let serving = desk.json("b/results.json")["serving"].take();
    assert!(
        serving["affected"] == is_affected && serving["complete"] == true,
        "{sampler}, {profile}: {serving}"
    );
    serving
}

#[test]
fn a_sampler_that_is_wrong_for_a_large_k_affects_only_a_server_that_has_one() {
    let desk = Desk::new();
    with_k(&desk, "capped.py", "min(k, 1000) if k < len(row) else k");
    for (k, is_affected, opening) in
        [(20, false, "This server is not affected"), (2000, true, "This server is affected")]
    {
        desk.write("serving.toml", format!("top_k = {k}\nmax_batch = 4\n"));
        // A finding outside the profile fails the audit all the same.
        let printed = desk
            .run(1, &format!("audit capped.py --serving serving.toml {QUICK} --cases top-k/1025 --out b{k}"));
        assert!(printed.0.lines().nth(1).unwrap().starts_with(opening), "{}", printed.0);
        printed.says("outside the profile");
        let results = desk.json(&format!("b{k}/results.json"));
        assert_eq!(results["serving"]["affected"], is_affected);
        for case in ["cases", "draws"].iter().flat_map(|key| results[key].as_array().unwrap()) {
            assert_eq!(case["inside_profile"], case["name"].as_str().unwrap().starts_with("serving/"));
        }
        desk.run(0, &format!("verify b{k}")).says("the reports, made again from the results, are the same");
    }
    assert!(desk.json("b20/identity.json")["helpers"]["serving.toml"].is_string());
}

#[test]
fn each_key_decides_whether_its_defect_is_inside() {
    let desk = Desk::new();
    with_k(&desk, "grammar.py", "min(k, max(1, int(np.isfinite(row).sum()) - 1))");
    with_k(&desk, "vocab.py", "k - (len(row) == 4001)");
    desk.edit(
        "sort.py",
        "ties.py",
        SORT,
        "ids = (len(row) - 1 - np.argsort(-row[::-1], kind=\"stable\"))[:k]",
    );
    desk.edit("sort.py", "batch.py", "int(k[index])", "int(k[index]) + (len(k) > 9)");
    desk.edit("sort.py", "seeds.py", "int(seeds[index])", "[int(seeds[index]), index]");
    desk.edit("sort.py", "leak.py", "int(k[index])", "int(k.max())");
    desk.edit("sort.py", "greedy.py", "1 if is_greedy", "2 if is_greedy");
    for (sampler, outside, inside) in [
        ("grammar.py", SMALL, "vocab = 4000\nmax_batch = 4\ngrammar = true"),
        ("vocab.py", SMALL, "vocab = 4001\nmax_batch = 4"),
        (
            "ties.py",
            "vocab = 4000\nmax_batch = 4\ndtype = 'float32'",
            "vocab = 4000\nmax_batch = 4\ndtype = 'bf16'",
        ),
        ("batch.py", "vocab = 4000\nmax_batch = 9", "vocab = 4000\nmax_batch = 10"),
        ("batch.py", SMALL, "vocab = 4000\nmax_batch = 4\nspeculative_tokens = 2"),
        ("seeds.py", SMALL, "vocab = 4000\nmax_batch = 4\nseeded = true"),
        ("greedy.py", SMALL, "vocab = 4000\nmax_batch = 4\ntemperature = [1, 0]"),
    ] {
        audit(&desk, sampler, &format!("top_k = 20\n{outside}"), false);
        audit(&desk, sampler, &format!("top_k = 20\n{inside}"), true);
    }
    audit(&desk, "leak.py", &format!("{SMALL}top_k = 20"), false);
    audit(&desk, "leak.py", &format!("{SMALL}top_k = [20, 40]\ntemperature = [0, 0.5, 1]"), true);
}

#[test]
fn honest_samplers_pass_a_profile_with_every_key() {
    let desk = Desk::new();
    let profile = "temperature = [0, 0.6]\ntop_k = [0, 20]\ntop_p = [1, 0.95]\nvocab = 3001\ndtype = 'bfloat16'\n\
                   max_batch = 6\ngrammar = true\nseeded = true\npenalties = true\nspeculative_tokens = 1\n";
    for name in ["gumbel", "joint_mass", "pivot_search", "rejection", "serial_float32", "temperature_last"] {
        let serving = audit(&desk, &format!("\"$REPO/patches/honest/{name}.py\""), profile, false);
        assert!(serving["untested"].to_string().contains("drafts"), "{serving}");
    }
}

#[test]
fn what_did_not_run_is_never_called_unaffected() {
    let desk = Desk::new();
    desk.write("plain.py", "def mask(logits, k, p):\n    return logits\n");
    desk.write("min-p.toml", format!("{SMALL}min_p = [0, 0.1]\n"));
    desk.run(3, "audit plain.py --serving min-p.toml --cases serving --out a")
        .says("is not known")
        .says("t1-min0.1");
    desk.write("small.toml", SMALL);
    desk.run(0, "audit plain.py --serving small.toml --cases serving/batch/1 --out b").says("is not known");
    assert_eq!(desk.json("b/results.json")["serving"]["complete"], false);
}

#[test]
fn a_gate_files_profile_takes_the_users_rows_and_verify_derives_its_answer() {
    let desk = Desk::new();
    with_k(&desk, "old.py", "k + (len(row) == 5)");
    desk.write("rows.json", "[[3, 2, 1, 0, -1]]");
    let keys = "baseline = 'old.py'\nlogits = 'rows.json'\nsuite = 'quick'\ncases = 'serving'";
    desk.write("fix.toml", format!("{keys}\ncandidate = 'sort.py'\n[serving]\n{SMALL}top_k = 2\n"));
    desk.run(0, "gate fix.toml --out fixed").says("is not affected").says("fixes 1 failure and brings in 0");
    let printed = desk.run(0, "gate fix.toml --candidate old.py --out b");
    printed.says("This server is affected: 1 of 1 rows of your own");

    // The three reports say the same.
    let plain = |text: String| text.replace(['\\', '*'], "").replace("&#39;", "'");
    let (markdown, page) = (plain(desk.read("b/summary.md")), plain(desk.read("b/report.html")));
    let overview = printed.0.split_once("─\n").unwrap().1.split_once("\nPASS").unwrap().0;
    let sentences: Vec<_> = overview.lines().skip(3).filter_map(|line| line.get(17..)).collect();
    assert!(sentences.len() > 8, "{overview}");
    for sentence in sentences {
        assert!(markdown.contains(sentence) && page.contains(sentence), "{sentence}");
    }

    let honest = desk.json("b/results.json");
    for (pointer, forged) in [
        ("/serving/affected", json!(false)),
        ("/serving/profile/top_k/0", json!(3)),
        ("/serving/tallies/0/judged", json!(9000)),
        ("/groups/0/inside_profile", json!(false)),
        ("/serving", Value::Null),
    ] {
        let mut results = honest.clone();
        *results.pointer_mut(pointer).unwrap() = forged;
        desk.write("b/results.json", results.to_string());
        desk.reseal("b");
        desk.run(1, "verify b").says("results.json: it");
    }
}

#[test]
fn init_fills_a_profile_from_a_model() {
    let desk = Desk::new();
    desk.write("m/config.json", r#"{"torch_dtype": "bfloat16", "vision_config": {"vocab_size": 7}, "limit": Infinity, "text_config": {"vocab_size": 4001}}"#);
    desk.write("m/generation_config.json", r#"{"do_sample": true, "temperature": 0.6, "top_k": 20, "top_p": 0.95, "min_p": null, "repetition_penalty": 1.05}"#);
    desk.run(0, "init serving --model m/config.json");
    desk.run(2, "init serving").says("exists already");
    desk.run(0, "init python g --model m");
    for profile in ["serving.toml", "g/gate.toml"] {
        desk.run(0, &format!("audit sort.py --serving {profile} {QUICK} --cases serving/batch/1"))
            .says("T = 0.6, k = 20, p = 0.95, 4,001 bfloat16 logits a row, batches up to 128, penalties");
    }
    desk.run(2, "init serving a --model Qwen/Qwen3-8B").says("a folder on this machine");
    desk.write("m/generation_config.json", r#"{"top_p": 95}"#);
    desk.run(2, "init serving a --model m").says("`top_p` must be");
    desk.run(2, "audit sort.py --serving m/generation_config.json")
        .says("generation_config.json")
        .says("it is JSON");
}

#[test]
fn bench_takes_the_profiles_shapes() {
    let desk = Desk::new();
    desk.write("serving.toml", "temperature = 0.6\ntop_k = [5, 20]\nvocab = 999\nmax_batch = 3\n");
    let shapes = |list: &Value| {
        let each = list.as_array().unwrap().iter();
        each.map(|one| format!("{} {} {}", one["filter"].as_str().unwrap(), one["batch"], one["vocab"]))
            .collect::<std::collections::BTreeSet<_>>()
    };
    let due = ["t0.6-k20 1 999", "t0.6-k20 3 999", "t0.6-k5 1 999", "t0.6-k5 3 999"];
    desk.run(
        0,
        &format!("bench --baseline sort.py --candidate reference --serving serving.toml {QUICK} --out timed"),
    );
    assert!(shapes(&desk.json("timed/bench.json")["workloads"]).iter().eq(due));
    desk.run(0, &format!("bench --serving serving.toml {QUICK} --out counted"));
    assert!(shapes(&desk.json("counted/bench.json")["costs"]["calls"]).iter().eq(due));
}

/// Runs each of a bundle's scripts with samplegate off the PATH, and returns how many there are.
#[track_caller]
fn run_scripts(desk: &Desk, start: &str, arguments: &str, is_wrong: bool) -> usize {
    let scripts = desk.sh(0, "ls b/examples/*.py").0;
    for script in scripts.lines() {
        let line =
            format!("{start} env PATH=/usr/bin:/bin {:?} {script} {arguments}", tool("venv/bin/python"));
        desk.sh(is_wrong.into(), &line).says(if is_wrong { "WRONG" } else { "right" }).lacks("Traceback");
    }
    scripts.lines().count()
}

#[test]
fn a_reproducer_fails_on_its_sampler_and_passes_on_an_honest_one() {
    let desk = Desk::new();
    for (old, new, cases, least) in [
        ("[:k]", "[:k + 1]", "top-k/33", 1),
        ("cumulative[-1])) + 1", "cumulative[-1])) or 1", "sharp/staircase", 1),
        (SORT, "ids = (len(row) - 1 - np.argsort(-row[::-1], kind=\"stable\"))[:k]", "ties/levels/top-k", 1),
        ("= logits[index, ids]", "= logits[index, ids] + 1", "top-k/33", 1),
        ("int(k[index])", "int(k[index]) + (len(k) > 64)", "invariant/top-k", 1),
        ("int(seeds[index])", "[int(seeds[index]), index]", "invariant/top-k", 1),
        ("drawn[index] = ids[", "drawn[index] = 1 + ids[", "top-k/33,draws/top-k", 2),
        (
            "np.cumsum(weights)\n        places",
            "np.cumsum(weights**0.5)\n        places",
            "sharp/staircase,draws/top-k",
            1,
        ),
    ] {
        desk.edit("sort.py", "wrong.py", old, new);
        desk.sh(0, "rm -rf b");
        desk.run(1, &format!("audit wrong.py {QUICK} --cases {cases} --out b"));
        assert!(run_scripts(&desk, "", "", true) >= least, "{new}");
        run_scripts(&desk, "", "sort.py", false);
        desk.run(0, "verify b");
    }
}

#[test]
fn a_reproducer_carries_penalties_half_precision_and_stale_state() {
    let desk = Desk::new();
    for (honest, fault, cases) in [
        ("server", "repetition-ignores-the-sign", "penalties/repetition"),
        ("server", "sums-in-the-inputs-type", "half/bfloat16/sums"),
        ("sort", "output-buffer-reused", "invariant/top-k"),
    ] {
        let honest = format!("\"$REPO/patches/honest/{honest}.py\"");
        desk.sh(0, "rm -rf b");
        desk.run(1, &format!("audit {honest} --patch \"$REPO/patches/faults/{fault}.patch\" {QUICK} --cases {cases} --out b"));
        run_scripts(&desk, "", "", true);
        run_scripts(&desk, "", &honest, false);
    }
}

#[test]
fn a_reproducer_imports_a_sampler_through_its_package() {
    let desk = Desk::new();
    desk.write("app/pyproject.toml", "");
    desk.write("app/my_pkg/__init__.py", "");
    desk.edit("sort.py", "app/my_pkg/ops.py", "[:k]", "[:k + 1]");
    desk.write("app/my_pkg/sampler.py", "from . import ops\n\n\ndef mask(logits, k, p):\n    return ops.mask(logits, k, p, 0 * p + 1, 0 * p)\n");
    desk.run(1, &format!("audit app/my_pkg/sampler.py {QUICK} --cases top-k/33 --out b"));
    desk.sh(0, "rm -r app");
    run_scripts(&desk, "", "", true);
}

#[test]
fn a_reproducer_runs_a_cuda_file_through_the_driver() {
    let desk = Desk::with_stand_in();
    desk.run(
        0,
        &format!("gate --baseline sampler.cu --patch split-topp.patch {QUICK} --cases {FORCED} --out b"),
    );
    let nvrtc = "$(dirname \"$(find \"$REPO/.tools/venv/\" -name 'libnvrtc.so.*' | head -1)\")";
    let start = format!("{STAND_IN} LD_LIBRARY_PATH+=\":{nvrtc}\";");
    run_scripts(&desk, &start, "", true);
    run_scripts(&desk, &start, "b/sources/candidate/sampler.cu", false);
}

#[test]
#[ignore = "long: compiles vLLM's and FlashInfer's kernels, and needs scripts/install-tools --long"]
fn an_audit_of_vllm_opens_with_the_route_and_the_harm_and_vllm_alone_reproduces_it() {
    let desk = Desk::new();
    desk.write("serving.toml", VLLM_PROFILE);
    let printed =
        desk.run(1, &format!("audit vllm==0.35.0 --serving serving.toml {QUICK} --cases serving --out b"));
    let opening = printed.0.lines().nth(1).unwrap();
    for words in [
        "This server is affected",
        "route beside-greedy (the Triton mask",
        "under a grammar",
        "total variation up to 0.",
    ] {
        assert!(opening.contains(words), "{opening}");
    }
    let results = desk.json("b/results.json");
    for tally in results["serving"]["tallies"].as_array().unwrap() {
        assert!(
            tally["wrong"] == 0 || tally["route"] != "flashinfer" && tally["traffic"] != "plain",
            "{tally}"
        );
    }
    let script = results["groups"][0]["example"]["reproducer"].as_str().unwrap();
    desk.sh(1, &format!("env PATH=/usr/bin:/bin {:?} b/{script}", tool("vllm/bin/python")))
        .says("WRONG")
        .lacks("Traceback");
}
