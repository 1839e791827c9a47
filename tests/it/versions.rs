//! Files stored under a released format version must still open in full.

use crate::support::Desk;

const BUNDLES: [(&str, &str); 5] = [
    ("pass", "PASS"),
    ("fail", "FAIL"),
    ("inconclusive", "INCONCLUSIVE"),
    ("audit", "FAIL"),
    ("signed", "PASS"),
];

fn desk() -> Desk {
    let desk = Desk::new();
    desk.sh(0, "cp -r \"$REPO\"/tests/fixtures/v1/* .");
    desk
}

#[test]
fn version_1_is_never_edited() {
    let digest = |folder: &str| {
        let line =
            format!("cd \"$REPO/{folder}\"; find . -type f | LC_ALL=C sort | xargs sha256sum | sha256sum");
        Desk::new().sh(0, &line).0[..64].to_owned()
    };
    assert_eq!(
        digest("tests/fixtures/v1"),
        "8669a05dd70a01bb0c3a7a8db2d1cce388e702fa999b407c16a2dbd84826bdb6"
    );
    assert_eq!(
        digest("harness/evidence/src/v1"),
        "b8295c698ff1d615fa31d1609aa44d461ebc7ca5b487dc17a1d2b75891fd23eb"
    );
}

#[test]
fn every_bundle_verifies_with_its_verdict_and_its_labels_are_still_derived() {
    let desk = desk();
    for (bundle, verdict) in BUNDLES {
        desk.run(0, &format!("verify {bundle}")).says(&format!("the verdict, {verdict}, follows"));
    }
    desk.run(0, "verify pass").says("applied again");
    let (old, new) = (
        "\"row\": 0,\n          \"label\": \"still_failing\"",
        "\"row\": 0,\n          \"label\": \"fixed\"",
    );
    desk.edit("audit/results.json", "audit/results.json", old, new);
    desk.reseal("audit");
    desk.run(1, "verify audit").says("do not follow");
}

#[test]
fn a_signed_bundle_keeps_its_reviews_and_takes_another() {
    let desk = desk();
    let verify = "verify signed --allowed-signers allowed_signers";
    desk.run(0, verify).says("approved by test key 1").says("approved by test key 2");
    desk.sh(0, "ssh-keygen -q -t ed25519 -N '' -f key; echo \"third $(cat key.pub)\" >> allowed_signers");
    desk.run(0, "sign signed --key key --reviewer third --approve").lacks("warning");
    desk.run(0, verify).says("approved by test key 1").says("approved by third");
    assert_eq!(
        desk.json("signed/identity.json")["independent_review"],
        "approved; a format fixture, and no review (test key 1); reviewed by test key 2; reviewed by third"
    );
    desk.run(2, "sign fail --key key --reviewer third --approve").says("--override");
}

#[test]
fn a_gate_file_still_runs_and_an_example_still_replays() {
    let desk = desk();
    desk.run(0, "gate gate/gate.toml --out again").says("fixes the 1 case");
    assert_eq!(desk.json("again/identity.json")["runtime"], desk.json("pass/identity.json")["runtime"]);
    desk.run(1, "replay fail/examples/01-count.safetensors fail/sources/candidate/greedy.py");
    desk.run(0, "replay fail/examples/01-count.safetensors sort.py");
}

#[test]
fn a_version_that_is_newer_than_the_binary_is_called_that() {
    let desk = desk();
    for file in ["results.json", "plan.json", "seal.json", "composition-manifest.json", "reviews/2.json"] {
        desk.sh(0, "rm -rf b; cp -r signed b");
        desk.edit(&format!("b/{file}"), &format!("b/{file}"), "/v1\"", "/v9\"");
        desk.run(2, "verify b").says(&format!("{file} is of format version 9, which is newer"));
    }
    desk.edit("pass/build-receipt.json", "receipt.json", "/v1\"", "/v9\"");
    desk.run(2, "verify receipt.json --root pass").says("newer");
    desk.write("gate.toml", "version = 9\nbaseline = 'sort.py'\nlater_key = 1");
    desk.run(2, "gate gate.toml").says("gate.toml").says("newer");
    desk.sh(0, "sed 's,example/v1,example/v9,' fail/examples/01-count.safetensors > later.safetensors");
    desk.run(2, "replay later.safetensors sort.py").says("newer");
}

#[test]
fn a_gate_file_with_a_value_in_windows_1252_opens_after_the_command_that_its_error_names() {
    let desk = Desk::new();
    desk.sh(0, "cp sort.py café.py");
    desk.write(
        "old.toml",
        b"baseline = 'sort.py'\ncandidate = 'caf\xe9.py'\ncases = 'top-k/33'\nsuite = 'quick'\n",
    );
    let migration = "iconv -f WINDOWS-1252 -t UTF-8";
    desk.run(2, "gate old.toml").says(migration);
    desk.sh(0, &format!("{migration} old.toml > new.toml; samplegate gate new.toml"));
}
