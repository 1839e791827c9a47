//! Verifiers of speculative drafts in Python. The engines' own are tested in vllm.rs and flashinfer.rs.

use serde_json::Value;

use crate::support::{Desk, repo};

const TEST: &str = "noise[:, :steps] * q_drafted < p_drafted";

/// With an honest verifier, and one that is 5% too lenient.
fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("honest.py", std::fs::read(repo("patches/honest/verify_tokens.py")).unwrap());
    desk.edit("honest.py", "lenient.py", TEST, "noise[:, :steps] * q_drafted < 1.05 * p_drafted");
    desk
}

fn case<'r>(results: &'r Value, name: &str) -> &'r Value {
    results["draws"].as_array().unwrap().iter().find(|case| case["name"] == name).unwrap()
}

/// The labels of a case's tests, without `passing`.
pub fn test_labels<'r>(results: &'r Value, name: &str) -> Vec<&'r str> {
    let labels =
        case(results, name)["tests"].as_array().unwrap().iter().map(|test| test["label"].as_str().unwrap());
    let mut labels: Vec<_> = labels.filter(|label| *label != "passing").collect();
    labels.dedup();
    labels
}

#[test]
fn a_file_with_verify_alone_is_audited_and_its_rate_of_acceptance_reported() {
    let desk = desk();
    desk.run(0, "audit honest.py --suite quick --out b").says("where the best possible is");
    let rates = &case(&desk.json("b/results.json"), "verify/residual/sampled")["speculation"].clone();
    let rate = |side: &str| rates[side]["first_draft"].as_f64().unwrap();
    // Σ min(p, q) = 0.02 + 0.005 + 0.415.
    assert!((rate("expected") - 0.44).abs() < 1e-6 && (rate("candidate") - 0.44).abs() < 0.04);
    assert!(desk.read("b/report.html").contains("best possible"));
    assert!(desk.read("b/summary.md").contains("only verifies drafts"));
    desk.run(0, "verify b");
}

#[test]
fn a_gate_shows_a_lenient_verifier_as_regressed_and_its_example_replays() {
    let (desk, gate) = (desk(), "gate --suite quick --cases verify/close");
    desk.run(1, &format!("{gate} --baseline honest.py --candidate lenient.py --out b"));
    assert_eq!(test_labels(&desk.json("b/results.json"), "verify/close/fixed"), ["regressed"]);
    desk.run(0, "verify b");
    let example = "b/examples/verify-close-fixed.safetensors";
    desk.run(1, &format!("replay {example} lenient.py")).says("each position");
    desk.run(0, &format!("replay {example} honest.py"));
    desk.run(0, &format!("replay {example} reference"));
    desk.run(2, &format!("replay {example} sort.py")).says("has no `verify`");

    desk.run(
        0,
        &format!("{gate} --baseline lenient.py --candidate honest.py --must-fix verify/close --out back"),
    );
    assert_eq!(test_labels(&desk.json("back/results.json"), "verify/close/fixed"), ["fixed"]);
    // The same defect with other noise is no regression, and a greater one is.
    desk.edit("lenient.py", "reseeded.py", "mixed(mixed(seeds)", "mixed(mixed(~seeds)");
    desk.run(0, &format!("{gate} --baseline lenient.py --candidate reseeded.py")).says("still failed");
    desk.edit("lenient.py", "worse.py", "1.05 * p_drafted", "2 * p_drafted");
    desk.run(
        1,
        "gate --suite quick --cases verify/joint,verify/close --baseline lenient.py --candidate worse.py",
    );
}

#[test]
fn a_verifiers_changed_lines_must_run() {
    let (desk, gate) = (desk(), "gate --suite quick --baseline honest.py --cases verify/joint");
    desk.edit("honest.py", "same.py", TEST, "p_drafted > q_drafted * noise[:, :steps]");
    desk.run(0, &format!("{gate} --candidate same.py")).says("1 run");
    let guard = "    if steps > 64:\n        accepted[:] = steps\n    residual = np.maximum(";
    desk.edit("honest.py", "guarded.py", "    residual = np.maximum(", guard);
    desk.run(3, &format!("{gate} --candidate guarded.py")).says("`steps > 64` was never true");
}

#[test]
fn a_sampler_that_also_verifies_gets_both_kinds_of_case_and_may_not_drop_either() {
    let (desk, cases) = (desk(), "--suite quick --cases draws/top-k,verify/joint");
    desk.write("both.py", desk.read("sort.py") + "\nfrom honest import verify\n");
    desk.run(0, &format!("audit both.py {cases} --out b")).says("draws/top-k").says("verify/joint/fixed");
    desk.run(0, "verify b");
    let gate = "gate --suite quick --cases draws/top-k --baseline both.py --candidate sort.py";
    desk.run(3, gate).says("no longer has the verifier `verify`");
    desk.write(
        "helper.py",
        desk.read("sort.py") + "\nFEATURES = {'fused': True}\ndef verify(logits, k, p, out): ...\n",
    );
    desk.run(0, "audit helper.py --suite quick --cases draws/top-k")
        .lacks("Drafts")
        .says("`verify` was not called")
        .says("FEATURES was ignored");
}

#[test]
fn a_verifier_that_gives_no_usable_answer_on_either_side_does_not_pass() {
    let desk = desk();
    for answer in ["outcome / 1", "0 * outcome - 1"] {
        desk.edit("honest.py", "old.py", "return outcome", &format!("return {answer}"));
        desk.edit("old.py", "new.py", TEST, "noise[:, :steps] * q_drafted < 9 * p_drafted");
        desk.run(3, "gate --suite quick --cases verify/close --baseline old.py --candidate new.py")
            .says("verifier gave no usable answer");
    }
}

#[test]
fn a_verifier_that_breaks_the_contract_is_told_how() {
    let (desk, audit) = (desk(), "audit v.py --suite quick --cases verify/short/fixed");
    desk.write("v.py", "def verify(target, draft_ids): ...\n");
    desk.run(2, audit).says("`verify` must take (target, draft, draft_ids, seeds)");
    let answers = [
        ("outcome[:, 1:]", "`verify` returned int64 [24, 3], not integer [24, 4]"),
        ("np.maximum(outcome, 0)", "are not some of the drafts, one more token and then -1"),
        ("outcome[batch]", "IndexError"),
    ];
    for (answer, message) in answers {
        desk.edit("honest.py", "v.py", "return outcome", &format!("return {answer}"));
        desk.run(1, audit).says(message);
    }
}

#[test]
fn a_profile_with_drafts_says_whether_the_verifier_affects_it() {
    let (desk, cases) = (desk(), "--suite quick --serving server.toml --cases serving");
    desk.write("server.toml", "temperature = [0, 0.7]\ntop_p = 0.95\nvocab = 5000\nspeculative_tokens = 3\n");
    desk.edit("honest.py", "eager.py", TEST, "noise[:, :steps] * q_drafted < 3 * p_drafted");
    for (name, is_affected) in [("honest", false), ("eager", true)] {
        desk.run(i32::from(is_affected), &format!("audit {name}.py {cases} --out {name}"));
        let serving = &desk.json(&format!("{name}/results.json"))["serving"];
        assert_eq!((&serving["affected"], &serving["complete"]), (&is_affected.into(), &true.into()));
        desk.run(0, &format!("verify {name}"));
    }
}
