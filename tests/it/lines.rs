//! Every changed line is accounted for, and the search reaches those behind narrow guards.

use serde_json::Value;

use crate::support::Desk;

const SEARCH: &str = "--suite quick --cases search";
const ROW: &str = "    float* logits = row_logits(call, row);\n    const auto key_of = [=](int id)";
const RANKED: &str = "    weights = np.exp(";

/// Puts `added` in front of `anchor`, as the file `to`.
fn insert(desk: &Desk, from: &str, to: &str, anchor: &str, added: &str) {
    desk.edit(from, to, anchor, &format!("{added}\n{anchor}"));
}

/// The status and the note of each span of the account.
fn spans(results: &Value) -> Vec<(&str, &str)> {
    let files = results["lines"]["files"].as_array().unwrap().iter();
    let spans = files.flat_map(|file| file["spans"].as_array().unwrap());
    spans.map(|span| (span["status"].as_str().unwrap(), span["note"].as_str().unwrap())).collect()
}

/// Each guard has `{}` where its two bodies go: the first must fail, and the second pass.
fn only_the_harmful_twins_fail(file: &str, twins: &[(&str, &str, &str, &str)]) {
    let (desk, new) = (Desk::new(), format!("new-{file}"));
    desk.sh(0, "cp \"$REPO/patches/honest/server.py\" .");
    for (index, (anchor, guard, harmful, harmless)) in twins.iter().enumerate() {
        for (code, body) in [(1, harmful), (0, harmless)] {
            insert(&desk, file, &new, anchor, &guard.replace("{}", body));
            desk.run(
                code,
                &format!("gate --baseline {file} --candidate {new} {SEARCH} --out b{index}-{code}"),
            );
        }
    }
}

#[test]
fn a_fast_path_for_large_batches_fails_with_an_input_that_replays() {
    let desk = Desk::new();
    insert(&desk, "sampler.cu", "new.cu", ROW, "    if (call.batch >= 96 && call.vocab >= 12000) return;");
    desk.run(1, &format!("gate --baseline sampler.cu --candidate new.cu {SEARCH} --out b"))
        .says("96 × 12,000");
    let results = desk.json("b/results.json");
    let example = results["groups"][0]["example"]["file"].as_str().unwrap();
    let reached = results["lines"]["inputs"]
        .as_array()
        .unwrap()
        .iter()
        .find_map(|input| input["file"].as_str())
        .unwrap();
    for file in [example, reached] {
        desk.run(1, &format!("replay b/{file} new.cu")).says("96 × 12000");
        desk.run(0, &format!("replay b/{file} sampler.cu"));
    }
    assert!(desk.read("b/report.html").contains(&format!("stored as {reached}")));
    desk.run(0, "verify b");
}

#[test]
fn narrow_guards_in_a_kernel() {
    let with_k = "    if (k >= 90 && k <= 96 && call.vocab % 128 == 5) __syncthreads();\n    {}";
    only_the_harmful_twins_fail(
        "sampler.cu",
        &[
            (ROW, with_k, "if (k == 96 && call.vocab % 128 == 5) return;", ""),
            // Wrong only on a vocabulary that needs another padding to keep the guard true.
            (
                ROW,
                "    if (call.stride > call.vocab && call.stride % 64 == 0) call.vocab -= {};",
                "call.vocab & 1",
                "0",
            ),
            // The guard is on what the kernel computes, and on the card.
            (
                "        const auto share =",
                "        const bool is_hot = 2 * best > 83 && best < 42;\n        const float p = call.p[row] * (is_hot && call.multiprocessors > 200 ? {} : 1);",
                "0.999f",
                "1.0f",
            ),
        ],
    );
}

#[test]
fn narrow_guards_in_python() {
    only_the_harmful_twins_fail(
        "sort.py",
        &[
            // Wrong only where k is one short of the tokens that are left.
            (
                RANKED,
                "    if 96 <= k <= 192 and np.isfinite(row).sum() - {} <= k:\n        ids = np.argsort(-row, kind='stable')",
                "1",
                "0",
            ),
            // A cap has no branch.
            (RANKED, "    ids = ids[:{}]", "70001", "len(row) + 70001"),
            // Every row of the batch must meet the guard.
            (
                "    masked = np.full(",
                "    if len(k) > 15 and ((k > 2) & (k < 9)).all() and not (p > 0.7).any():\n        p = p * {}",
                "0.9",
                "1.0",
            ),
            // Whole shapes are compared.
            (
                "    masked = np.full(",
                "    if logits.shape in ((41, 3001), (43, 90001)) or logits.shape[1:] == (7013,):\n        p = p * {}",
                "0.9",
                "1.0",
            ),
            // Only the draws are wrong.
            (
                "        cumulative = np.cumsum(weights)\n        places",
                "        if len(logits) == 37:\n            weights = weights ** {}",
                "1.05",
                "1.0",
            ),
        ],
    );
}

#[test]
fn slots_that_share_a_stream_show_behind_a_guard_on_a_large_batch() {
    let guard = "    if 16 < len(seeds) < 22 and logits.shape[1] >= 200_000:\n        seeds = seeds[np.arange(len(seeds)) % {}]";
    only_the_harmful_twins_fail("sort.py", &[("    drawn = np.empty(", guard, "13", "26")]);
}

#[test]
fn narrow_guards_on_a_request() {
    let counted = "    row[ids] -= requests.frequency";
    only_the_harmful_twins_fail(
        "server.py",
        &[
            (
                counted,
                "    if len(OUTPUTS[slot]) > 700 and repetition > 1.6:\n        counts = counts * {}",
                "2",
                "1",
            ),
            ("    bans[allowed[", "    if len(allowed) > 400:\n        allowed = allowed[{}:]", "1", "0"),
            ("    return tokens[:, 0], own", "    if 40 < n < 48:\n        ranks = ranks + {}", "1", "0"),
        ],
    );
}

#[test]
fn code_for_a_type_that_the_sampler_takes_is_not_switched_off() {
    let desk = Desk::new();
    desk.edit("sort.py", "half.py", "in enumerate(logits)", "in enumerate(logits.astype(np.float32))");
    insert(&desk, "half.py", "half.py", "SEMANTICS", "FEATURES = ['float16']");
    let guard =
        "    if logits.shape[1] > 200_000:\n        if logits.dtype == np.float16:\n            k = k + 1";
    for (code, old) in [(0, "sort.py"), (1, "half.py")] {
        insert(&desk, old, "new.py", "    masked = np.full(", guard);
        desk.run(code, &format!("gate --baseline {old} --candidate new.py {SEARCH}"));
    }
}

/// Under top-p alone, the sampler launches this kernel only for batches of over 64.
#[test]
fn a_batch_size_is_reached_though_it_sends_the_closest_call_to_another_kernel() {
    only_the_harmful_twins_fail(
        "sampler.cu",
        &[(
            ROW,
            "    if (call.batch > 44 && call.batch < 47 && k > 300)\n        {};",
            "return",
            "__nanosleep(1)",
        )],
    );
}

#[test]
fn the_input_that_reached_a_race_shows_it_when_replayed() {
    let desk = Desk::new();
    let race = "    __shared__ int word; word = -1; __syncthreads();\n    \
        if (call.batch == 37 && threadIdx.x < 2)\n        word = threadIdx.x;\n    if (word == 5) __trap();";
    insert(&desk, "sampler.cu", "new.cu", ROW, race);
    desk.run(1, &format!("gate --baseline sampler.cu --candidate new.cu {SEARCH} --out b"));
    let replay = |file: &str| format!("for input in b/inputs/*; do samplegate replay $input {file}; done");
    desk.sh(0, &replay("new.cu")).says("the call has a race in shared memory at new.cu:");
    desk.sh(0, &replay("sampler.cu")).lacks("a race");
}

#[test]
fn a_guard_that_a_patch_removes_is_aimed_at() {
    let desk = Desk::new();
    let guard = "    if 700 <= k < 705:\n        return k\n";
    let limit = format!(
        "def limit(k):\n{guard}    return k - (k % 1000 // 5 * 5 + 3 in SKIPPED)\n\n\nSKIPPED = range(703, 704)\n\n"
    );
    insert(&desk, "sort.py", "old.py", "def survivors", &limit);
    desk.edit("old.py", "old.py", "[:k]", "[: limit(k)]");
    desk.edit("old.py", "new.py", guard, "");
    desk.run(1, &format!("gate --baseline old.py --candidate new.py {SEARCH} --out b")).says("k = 70");
}

#[test]
fn dead_code_is_inconclusive_until_it_is_waived_with_a_reason() {
    let desk = Desk::new();
    insert(&desk, "sort.py", "new.py", RANKED, "    if k < 0:\n        ids = ids[:1]");
    let gate = |waiver: &str| {
        desk.write("gate.toml", format!("baseline = 'sort.py'\ncandidate = 'new.py'\n{waiver}"))
    };
    gate("");
    desk.run(3, &format!("gate gate.toml {SEARCH} --out dead"))
        .says("`k < 0` was never true")
        .says("new.py:13  if k < 0:")
        .says("new.py:14  ids = ids[:1]");
    gate("[[waive]]\nlines = 'new.py:14'\nreason = 'Half of it.'");
    desk.run(3, &format!("gate gate.toml {SEARCH} --out half")).says("1 changed line: new.py:13");
    gate("[[waive]]\nlines = 'new.py:13-14'\nreason = 'The server <never> sends a negative k.'");
    desk.run(0, &format!("gate gate.toml {SEARCH} --out b")).says("The server <never> sends a negative k.");
    assert!(desk.read("b/summary.md").contains("The server &lt;never&gt; sends a negative k."));
    assert!(
        desk.read("b/report.html").contains("sends a negative k.")
            && !desk.read("b/report.html").contains("<never>")
    );
    desk.run(0, "verify b");

    desk.sh(0, "sed -i 's/\"status\": \"unreached\"/\"status\": \"waived\"/' dead/results.json");
    desk.reseal("dead");
    desk.run(1, "verify dead").says("results.json");
    for (waiver, cause) in [
        ("lines = 'new.py:13'\nreason = ' '", "needs a reason"),
        ("lines = 'new.py:9-3'\nreason = 'x'", "is not FILE:LINE"),
        ("lines = 'neww.py:13'\nreason = 'x'", "did you mean `new.py`"),
    ] {
        gate(&format!("[[waive]]\n{waiver}"));
        desk.run(2, "gate gate.toml --out bad").says(cause);
    }
}

#[test]
fn what_is_switched_off_or_only_raises_does_not_block_and_the_run_repeats() {
    let desk = Desk::new();
    let added = "    import os\n    if os.environ.get('FAST_TOP_K'):\n        ids = ids[:1]\n    if k < 0:\n        raise ValueError(k)";
    insert(&desk, "sort.py", "new.py", RANKED, added);
    for out in ["a", "b"] {
        desk.run(0, &format!("gate --baseline sort.py --candidate new.py {SEARCH} --out {out}"))
            .says("an environment variable");
    }
    assert_eq!(desk.read("a/results.json"), desk.read("b/results.json"));
    let results = desk.json("a/results.json");
    let statuses: Vec<_> = spans(&results).into_iter().map(|(status, _)| status).collect();
    assert_eq!(statuses, ["run", "switched_off", "not_sampler_code"]);
    assert!(spans(&results)[1].1.contains("FAST_TOP_K"));
}

#[test]
fn a_template_branch_that_is_never_instantiated_has_not_run_on_either_cpu_device() {
    let desk = Desk::new();
    let helper = "template <int N> __device__ int same(int k) {\n    if constexpr (N == 2)\n        return k + 1;\n    return k;\n}";
    insert(&desk, "sampler.cu", "new.cu", "__device__ float masked()", helper);
    desk.edit("new.cu", "new.cu", "k = call.k[row];", "k = same<1>(call.k[row]);");
    for device in ["emulated", "cpp"] {
        desk.run(3, &format!("gate --baseline sampler.cu --candidate new.cu --suite quick --cases top-k/1 --device {device} --out {device}"))
            .says("`N == 2` was never true")
            .says("1 changed line: new.cu:");
    }
}

#[test]
fn an_audit_searches_for_the_lines_that_have_not_run() {
    let desk = Desk::new();
    insert(
        &desk,
        "sort.py",
        "new.py",
        RANKED,
        "    if len(row) == 50272 and 0.61 < p < 0.62:\n        ids = ids[:1]",
    );
    desk.run(1, &format!("audit new.py {SEARCH} --out b")).says("50,272");
}

#[test]
#[ignore = "standard gates"]
fn the_shipped_patches_need_no_waiver() {
    let desk = Desk::new();
    for gate in ["exact", "exact-cluster"] {
        desk.run(0, &format!("gate \"$REPO/patches/{gate}.toml\" --out {gate}")).lacks("unreached");
    }
    for trace in ["", "--trace"] {
        desk.run(0, &format!("gate --baseline sampler.cu --patch split-topp.patch trace.patch {trace} --suite quick --out b{trace}"));
    }
}
