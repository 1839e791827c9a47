use crate::support::Desk;

const SMALL: &str = "--cases sharp/staircase,padding/b3-v1001+23 --call-timeout 3";

/// sort.py, with a line put at the top of `mask`.
fn with_line(desk: &Desk, name: &str, line: &str) {
    desk.edit("sort.py", name, "    masked = np.full(", &format!("    {line}\n    masked = np.full("));
}

#[test]
fn what_a_sampler_prints_or_reads_cannot_corrupt_the_protocol() {
    let desk = Desk::new();
    with_line(
        &desk,
        "loud.py",
        "import os, sys; print('x' * 300000); os.write(1, b'\\0\\xff' * 99); os.write(2, b'}'); sys.stdin.read()",
    );
    desk.run(0, &format!("audit loud.py {SMALL}")).lacks("xxx");
}

#[test]
fn every_way_to_misbehave_is_a_finding() {
    let desk = Desk::new();
    let faults = [
        ("raise KeyError('lost')", "File \"bad.py\", line"),
        ("raise SystemExit(0)", "SystemExit"),
        ("import os; os._exit(0)", "exited with code 0"),
        ("import ctypes; ctypes.string_at(0)", "SIGSEGV"),
        ("while True: pass", "no answer within 3 s"),
        ("while True: print('y' * 100000)", "hang"),
        ("return logits[:, 1:]", "not float32 ["),
        ("return logits.astype(np.float64)", "returned float64"),
        ("return None", "returned NoneType"),
        ("logits.base.base.base[:] = 0", "a write past the end"),
        (
            "np.lib.stride_tricks.as_strided(logits, (1, logits.shape[1] + 1))[0, -1] = 0",
            "writes to the padding",
        ),
        ("given, p = p, p.copy(); given[0] = 0.123", "`p` was overwritten"),
    ];
    for (line, finding) in faults {
        with_line(&desk, "bad.py", line);
        desk.run(1, &format!("audit bad.py {SMALL}")).says(finding).lacks("désk");
    }
}

#[test]
fn a_patch_that_ends_a_hang_passes() {
    let desk = Desk::new();
    with_line(&desk, "stuck.py", "while np.isnan(logits).all(axis=1).any(): pass");
    desk.run(
        0,
        "gate --baseline stuck.py --candidate sort.py --cases undefined/all-nan/top-p --call-timeout 3",
    )
    .says("the baseline hangs");
}

#[test]
fn a_fault_of_the_set_up_is_an_error_that_says_what_to_do() {
    let desk = Desk::new();
    let mask = "def mask(logits, k, p): return logits\n";
    let modules = [
        (format!("import no_such_package\n{mask}"), "pip install no_such_package"),
        ("def mask(logits, k, p):\n    import no_such_package".into(), "pip install no_such_package"),
        ("def mask(:".into(), "SyntaxError"),
        ("x = 1".into(), "defines neither"),
        ("def mask(logits): pass".into(), "must take (logits, k, p)"),
        (format!("SEMANTICS = {{'ties_k': 'first'}}\n{mask}"), "`first`"),
        (format!("SEMANTICS = {{'tie_k': 'any'}}\n{mask}"), "`tie_k`"),
    ];
    for (text, advice) in modules {
        desk.write("bad.py", text);
        desk.run(2, "audit bad.py").says(advice);
    }
    desk.run(2, "audit sort.py --python no-such-python").says("no-such-python");
    desk.run(2, "audit transformers").says("pip install torch");
    desk.run(2, "audit vllm").says("pip install vllm");
}

#[test]
fn modules_and_data_beside_a_sampler_work_and_can_be_patched() {
    let desk = Desk::new();
    desk.sh(0, "mkdir -p s/lib && cp sort.py s/lib/core.py && echo 1 > s/data.txt");
    desk.write("s/main.py", "import pathlib\nfrom lib.core import mask\nassert (pathlib.Path(__file__).parent / 'data.txt').exists()\n");
    desk.edit("sort.py", "wrong.py", "[:k]", "[: k + 1]");
    desk.sh(1, "diff -u --label a/lib/core.py --label b/lib/core.py sort.py wrong.py > core.patch");
    desk.run(1, &format!("gate --baseline s/main.py --patch core.patch {SMALL} --out b"))
        .says("keeps too many");
    assert_eq!(desk.read("b/sources/candidate/lib/core.py"), desk.read("wrong.py"));
    assert_eq!(desk.read("s/lib/core.py"), desk.read("sort.py"));
    desk.run(0, "verify b");
}

#[test]
fn all_the_code_that_runs_is_hashed_however_it_is_imported() {
    let desk = Desk::new();
    let find = "import os, sys; sys.path.insert(0, os.path.join(os.path.dirname(__file__), ";
    let ways = [
        (format!("{find}'lib'))\nfrom core import mask"), "p/s/lib/core.py", "lib/core.py"),
        (format!("{find}'..'))\nfrom core import mask"), "p/core.py", "core.py"),
        (
            "import importlib\nmask = importlib.import_module('co' + 're').mask".into(),
            "p/s/core.py",
            "core.py",
        ),
        ("from .core import mask".into(), "p/s/core.py", "s/core.py"),
        ("from ..core import mask".into(), "p/core.py", "p/core.py"),
    ];
    for (text, place, stored) in ways {
        desk.sh(0, "rm -rf p b");
        desk.write("p/s/main.py", text);
        desk.write(place, desk.read("sort.py"));
        desk.run(0, "audit p/s/main.py --cases top-k/1 --out b");
        assert_eq!(desk.read(&format!("b/sources/candidate/{stored}")), desk.read("sort.py"));
    }
    desk.write("late.py", "def mask(x, k, p): return __import__('sort').mask(x, k, p, p * 0 + 1, p * 0)");
    desk.run(2, "audit late.py --cases top-k/1").says("sort.py, which is not among its hashed files");
}

#[test]
fn a_pull_request_may_change_imports_and_docs_and_may_not_remove_what_is_imported() {
    let desk = Desk::new();
    desk.write("main.py", "from sort import mask\n");
    desk.sh(
        0,
        "cp sort.py other.py; echo a > README.md; git init -q .; git add *.py README.md; git commit -qm x",
    );
    desk.sh(0, "sed -i s/sort/other/ main.py; echo b > README.md; git diff > a.patch; git checkout -q .");
    desk.sh(0, "git mv sort.py moved.py; echo '#' >> main.py; git diff HEAD > b.patch; git reset -q --hard");
    desk.run(0, "gate --baseline main.py --patch a.patch --cases top-k/1 --out b").says("README.md");
    desk.sh(0, "cmp other.py b/kernel/other.py; samplegate verify b");
    desk.run(2, "gate --baseline main.py --patch b.patch --cases top-k/1").says("a patch removed it");

    desk.sh(0, "mkdir new; cd new; patch -s -o sampler.cu ../sampler.cu ../split-topp.patch; git diff --no-index ../sampler.cu sampler.cu > ../c.patch || true");
    desk.run(0, "audit sampler.cu --patch c.patch --cases top-k/1 --out c");
    assert_eq!(desk.read("c/sources/patches/01-c.patch"), desk.read("c.patch"));
}

#[test]
fn nothing_passes_for_want_of_being_tried() {
    let desk = Desk::new();
    desk.edit("sort.py", "masks.py", "def sample(", "def unused(");
    desk.run(3, &format!("gate --baseline sort.py --candidate masks.py {SMALL}")).says("no longer draws");
    with_line(&desk, "broken.py", "raise ValueError");
    desk.edit("broken.py", "also.py", "ValueError", "KeyError");
    desk.run(3, &format!("gate --baseline broken.py --candidate also.py {SMALL}")).says("no usable answer");
}

#[test]
fn a_bias_that_both_share_is_no_regression_under_another_stream_and_a_greater_one_is() {
    let desk = Desk::new();
    let (line, gate) =
        ("        uniform = ", "gate --baseline old.py --cases draws/hot,draws/first-draws,batch/*/top-p");
    desk.edit("sort.py", "old.py", line, &format!("        weights[0] += 0.04 * weights.sum()\n{line}"));
    desk.edit("old.py", "same.py", "int(seeds[index])", "[1, int(seeds[index])]");
    desk.edit("same.py", "worse.py", "0.04", "0.06");
    desk.run(0, &format!("{gate} --candidate same.py --out b")).says("still failed");
    desk.run(0, "verify b");
    desk.run(1, &format!("{gate} --candidate worse.py"));
}

#[test]
fn a_defect_that_is_fixed_does_not_excuse_stray_draws() {
    let desk = Desk::new();
    desk.edit("sort.py", "strays.py", "    return drawn", "    drawn[:, 50::100] = 0\n    return drawn");
    desk.run(
        1,
        "gate --baseline sampler.cu --candidate strays.py --suite quick --cases forced/b4-*,padding/all-top-k",
    )
    .says("padding/all-top-k, row");
}

#[test]
fn refusing_an_undefined_row_is_allowed_and_starting_to_is_a_regression() {
    let desk = Desk::new();
    with_line(&desk, "wary.py", "assert not np.isnan(logits).any()");
    desk.run(0, "audit wary.py --cases undefined/all-nan").says("Refusals");
    desk.run(1, "gate --baseline sort.py --candidate wary.py --cases undefined/all-nan");
}

#[test]
fn a_tie_rule_that_depends_on_the_batch_is_caught_though_any_is_declared() {
    let desk = Desk::new();
    desk.edit("sort.py", "any.py", "SEMANTICS = ", "UNUSED = ");
    let flipped = "if len(logits) > 64 and logits.strides[1] > 0: return mask(logits[:, ::-1], k, p, temperature, min_p)[:, ::-1]";
    desk.edit(
        "any.py",
        "fickle.py",
        "    masked = np.full(",
        &format!("    {flipped}\n    masked = np.full("),
    );
    desk.run(0, "audit any.py --cases invariant");
    desk.run(1, "audit fickle.py --cases invariant").says("depends on the rest of the batch");
}

#[test]
fn cpu_samplers_are_timed() {
    let desk = Desk::new();
    desk.run(0, "bench --baseline sort.py --candidate reference --batch 1 --vocab 2000 --out b")
        .says("candidate µs");
    assert!(desk.json("b/bench.json")["workloads"][0]["ratio"]["interval"][0].as_f64() > Some(0.0));
    desk.run(0, "bench --baseline candle --candidate sort.py --batch 1 --vocab 2000");
}

#[test]
fn the_flashinfer_adapter_fits_the_published_signatures() {
    let wheel = crate::support::wheel("flashinfer_python");
    Desk::new().sh(0, &format!("python \"$REPO/tests/python/flashinfer_calls.py\" \"$REPO/examples/flashinfer_sampler.py\" {wheel:?}")).says("6 calls fit");
}

#[test]
fn an_old_defect_that_an_ulp_of_the_temperature_uncovers_is_still_failing() {
    let desk = Desk::new();
    // The last bit of the best logit decides whether the last token is lost.
    desk.edit(
        "sort.py",
        "old.py",
        "    return ids[:count]",
        "    count = max(1, count - int(row[ids[0]].view(np.int32) & 1))\n    return ids[:count]",
    );
    desk.edit("old.py", "new.py", "row / temperature[index]", "row * (np.float32(1) / temperature[index])");
    let gate = "gate --baseline old.py --candidate new.py --cases batch/300/k+p+t";
    desk.run(0, &format!("{gate} --out b"));
    assert!(desk.read("b/results.json").contains("with x · (1 / T) for x / T"));
    desk.edit("new.py", "new.py", "np.float32(1) /", "np.float32(1.05) /");
    desk.run(1, gate);
}
