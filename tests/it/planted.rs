use crate::support::Desk;

#[test]
fn the_standard_suite_catches_every_planted_fault_and_passes_every_honest_sampler() {
    let printed = Desk::new().run(0, "faults --fail-fast");
    printed.lacks("missed").lacks("FALSE ALARM");
    let rows = |folder| printed.0.lines().filter(move |line| line.starts_with(folder));
    let kinds: std::collections::HashSet<_> = rows("  faults/")
        .map(|row| row.split("  ").filter(|cell| !cell.is_empty()).nth(1).map(str::trim))
        .collect();
    assert_eq!(kinds.len(), 15);
    assert!(rows("  faults/").count() >= 25 && rows("  honest/").count() >= 8);
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn the_same_holds_at_two_more_seeds() {
    for seed in [1, 2] {
        Desk::new().run(0, &format!("faults --fail-fast --seed {seed}")).lacks("missed").lacks("FALSE ALARM");
    }
}

#[test]
fn draws_that_stray_from_the_users_own_peaked_row_fail() {
    let desk = Desk::new();
    // Only this vocabulary size draws stray tokens, so no built-in row can show the fault.
    let strays = "        places[np.random.default_rng(int(seeds[index]) ^ 1).random(n) < 1e-3 * (logits.shape[1] == 20_000)] = len(ids) - 1\n";
    let draw = "        drawn[index] = ids[";
    desk.edit("sort.py", "strays.py", draw, &format!("{strays}{draw}"));
    let rows = "rows = np.random.default_rng(0).normal(size=(3, 20_000)).astype('f4'); rows[1, 77] = 30";
    desk.sh(0, &format!("python -c \"import numpy as np; {rows}; np.save('rows.npy', rows)\""));
    let cases = "--logits rows.npy --cases draws/logits";
    desk.run(1, &format!("audit strays.py {cases}")).says("draws/logits/row-1/off").says("stray draws");
    desk.run(0, &format!("audit sort.py {cases}"));
}

#[test]
fn the_peers_get_no_credit_for_a_fault_that_they_cannot_see() {
    Desk::new()
        .run(0, "faults --suite quick faults/unfiltered-draw* faults/top-p-on-whole-row*")
        .says("samplegate: caught 2 of 2")
        .says("kept count: caught 1 of 2 faults, and rejected 2 of 2");
}

#[test]
fn the_built_in_samplers_pass_their_audits() {
    let desk = Desk::new();
    desk.run(0, "audit reference --strict --suite quick");
    desk.run(0, "audit candle --suite quick").says("fewer draws");
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn transformers_and_candle_pass_standard_audits() {
    let desk = Desk::new();
    desk.run(0, "audit transformers --python \"$REPO/.tools/torch/bin/python\" --out b");
    assert!(desk.json("b/build-receipt.json")["modules"]["candidate/transformers.generation.logits_process"]["sha256"].is_string());
    desk.run(0, "audit candle");
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn float32_gumbel_noise_is_caught_by_the_deep_tail() {
    let desk = Desk::new();
    let gumbel = "import numpy as np\ndef sample(logits, k, p, seeds, n):\n    \
        noise = lambda seed: np.random.default_rng(int(seed)).random((n, logits.shape[1]), np.float32)\n    \
        return np.stack([np.argmax(row - np.log(-np.log(noise(seed))), axis=1) for row, seed in zip(logits, seeds)])";
    desk.write("gumbel.py", gumbel);
    desk.run(1, "audit gumbel.py --suite full --strict --cases draws/deep-tail").says("far tail");
    desk.run(0, "audit sort.py --suite full --strict --cases draws/deep-tail");
}
