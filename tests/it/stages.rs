//! The optional parts of the Python contract.

use crate::support::{Desk, repo};

const OPTIONAL: &str = "--suite quick --cases half,penalties,constraints,logprobs,server";
const PYTHON_WITH_TORCH: &str = "--python \"$REPO/.tools/cache/python/bin/python\"";

fn desk() -> Desk {
    let desk = Desk::new();
    for name in ["server.py", "stateless.py"] {
        std::fs::copy(repo("patches/honest").join(name), desk.path(name)).unwrap();
    }
    desk
}

/// The same sampler with this function alone.
fn with_only(desk: &Desk, file: &str, function: &str) {
    let others = ["mask", "sample", "logprobs"].into_iter().filter(|name| *name != function);
    let hide = |text: String, name| text.replace(&format!(" {name}("), &format!(" own_{name}("));
    let text = others.fold(desk.read(file), hide);
    desk.write(file, if function == "logprobs" { text } else { text.replace(", \"logprobs\")", ")") });
}

#[test]
fn a_fault_in_a_penalty_regresses_and_its_example_replays_with_its_history() {
    let desk = desk();
    let patch = "--patch \"$REPO/patches/faults/repetition-for-each-time.patch\"";
    desk.run(1, &format!("gate --baseline server.py {patch} {OPTIONAL} --out b"))
        .says("applies a penalty or a bias wrongly")
        .says("a repetition penalty");
    desk.run(0, "verify b");
    let results = desk.json("b/results.json");
    let mut groups = results["groups"].as_array().unwrap().iter();
    let example = &groups.find(|group| group["check"] == "values").unwrap()["example"];
    assert!(example["vocab"].as_u64().unwrap() <= 64, "{example}");
    let replay = format!("replay b/{} server.py", example["file"].as_str().unwrap());
    desk.run(1, &format!("{replay} {patch}")).says("\"repetition\":");
    desk.run(0, &replay);
}

#[test]
fn draws_alone_show_a_wrong_penalty_and_a_wrong_ban() {
    let desk = desk();
    with_only(&desk, "server.py", "sample");
    let cases = "--suite quick --cases penalties,constraints";
    desk.run(0, &format!("audit server.py {cases}"));
    for (right, wrong) in [
        ("= requests.repetition[slot]", "= requests.repetition[slot] ** 1.02"),
        ("+ requests.presence[slot]", "+ 0.98 * requests.presence[slot]"),
        ("len(output) < requests", "len(output) + 1 < requests"),
    ] {
        desk.edit("server.py", "wrong.py", right, wrong);
        desk.run(1, &format!("audit wrong.py {cases}")).says("draws a token that is not kept");
    }
}

#[test]
fn processed_logprobs_pass_on_every_row_of_the_catalogue() {
    let desk = desk();
    with_only(&desk, "stateless.py", "logprobs");
    desk.run(0, "audit stateless.py --suite quick --out b");
    assert!(desk.json("b/results.json")["cases"].as_array().unwrap().len() > 200);
}

#[test]
fn each_convention_is_held_to_and_a_change_of_one_must_be_accepted() {
    let desk = desk();
    let cases = "--suite quick --cases penalties,constraints,logprobs,mixed/filters";
    for key in
        ["penalty_order", "repetition_over", "frequency_over", "bad_words_over", "logprobs_of", "logprobs_as"]
    {
        desk.edit("stateless.py", "undeclared.py", &format!("\"{key}\":"), "#");
        desk.run(1, &format!("audit undeclared.py {cases} --fail-fast"));
    }
    desk.edit("server.py", "other.py", "\"k_off\": 0", "\"k_off\": None");
    desk.edit("other.py", "other.py", "\"float16\", ", "");
    let keys = "baseline = 'server.py'\ncandidate = 'other.py'\nsuite = 'quick'\ncases = 'mixed/filters'\n";
    desk.write("gate.toml", keys);
    let printed = desk.sh(0, "! samplegate gate gate.toml");
    printed.says("no longer takes float16 logits").says("k_off");
    desk.write("gate.toml", format!("{keys}accept = ['float16', 'k_off']\n"));
    desk.run(0, "gate gate.toml");
}

#[test]
fn lines_that_only_optional_inputs_reach_are_accounted_for() {
    let desk = desk();
    let gate = "gate --baseline server.py --candidate new.py --suite quick --cases half,penalties";
    desk.edit("server.py", "new.py", "OUTPUTS[slot].append(token)", "OUTPUTS[slot] += [token]");
    desk.run(0, gate);
    let narrow = "    if row.dtype == np.float16 and row.ndim == 3:\n        return row\n";
    let widens = "    return row.astype(np.float32)\n\n\ndef penalised";
    desk.edit("server.py", "new.py", widens, &format!("{narrow}{widens}"));
    desk.run(3, gate).says("row.ndim == 3");
}

#[test]
fn torch_gets_both_types_and_may_give_probabilities() {
    let desk = desk();
    let sampler = "import torch\nARRAYS, FEATURES = 'torch', ['bfloat16', 'float16', 'probs', 'bias']\n\
        SEMANTICS = {'ties_k': 'lowest_id'}\n\
        def probs(logits, k, p, temperature, requests):\n    \
            rows = logits.float().scatter_add(1, requests.bias_ids.clamp(min=0).long(), requests.bias)\n    \
            rows = rows / torch.where(temperature > 0, temperature, 1)[:, None]\n    \
            ranked, ids = rows.sort(descending=True, stable=True)\n    \
            ranked[torch.arange(rows.shape[1]) >= torch.where(temperature > 0, k, 1)[:, None]] = -torch.inf\n    \
            shares = ranked.double().softmax(1)\n    \
            ranked[(shares.cumsum(1) - shares >= p[:, None]) & (p < 1)[:, None]] = -torch.inf\n    \
            return torch.zeros_like(rows).scatter(1, ids, ranked.softmax(1))\n";
    desk.write("own.py", sampler);
    let cases = format!("--suite quick --cases half,penalties {PYTHON_WITH_TORCH}");
    desk.run(0, &format!("audit own.py {cases}"));
    desk.edit("own.py", "own.py", "ranked.softmax(1))", "ranked.to(logits.dtype).softmax(1).float())");
    desk.run(1, &format!("audit own.py {cases} --fail-fast")).says("half/bfloat16");
}

#[test]
fn a_wrong_declaration_is_an_error_and_an_undeclared_function_is_named() {
    let desk = desk();
    let audit = |code, more: &str| {
        desk.write("own.py", format!("{}\n{more}\n", desk.read("sort.py")));
        desk.run(code, "audit own.py --suite quick --cases mixed/filters")
    };
    audit(2, "FEATURES = ['float16', 'bf16']").says("'bf16', which is none of bfloat16");
    audit(0, "FEATURES = ['bf16']").says("FEATURES was ignored, since it has none of bfloat16");
    audit(2, "FEATURES = 'float16'").says("must be a list");
    audit(2, "FEATURES = ['presence']").says("no function takes the argument `requests`");
    audit(2, "FEATURES = ['logprobs']").says("no such function");
    audit(2, "SEMANTICS['penalty_order'] = ['bias', 'bias', 'frequency']")
        .says("each stage must be listed once");
    audit(2, "SEMANTICS['k_off'] = 5").says("k_off");
    audit(0, "def logprobs(row): return row").says("`logprobs` was not called");
}
