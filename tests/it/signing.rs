use crate::support::{Desk, FORCED};

const VERIFY: &str = "verify b --allowed-signers allowed";

/// A passing bundle, the keys `one` and `two`, and a list that allows `one`.
fn desk() -> Desk {
    let desk = Desk::new();
    desk.bundle("b");
    desk.sh(0, "ssh-keygen -q -t ed25519 -N '' -f one && ssh-keygen -q -t ecdsa -N '' -f two && echo \"one@example.org $(cat one.pub)\" > allowed");
    desk
}

fn review(desk: &Desk) -> String {
    desk.json("b/identity.json")["independent_review"].as_str().unwrap().to_owned()
}

#[test]
fn an_approval_is_needed_and_openssh_accepts_it_and_a_second_leaves_it_standing() {
    let desk = desk();
    desk.run(1, VERIFY).says("no allowed signer has approved");
    desk.run(0, "sign b --key two --reviewer second --approve");
    desk.run(1, VERIFY).says("not an allowed signer's");
    desk.run(0, "sign b --key one --reviewer first --approve --note 'mask \"only\",\n<b>é'");
    assert_eq!(review(&desk), "approved; reviewed by second; mask \"only\",\n<b>é (first)");
    desk.run(0, VERIFY).says("one@example.org");
    desk.run(0, "verify b").says("signer was not checked");
    desk.sh(0, "ssh-keygen -Y verify -f allowed -I one@example.org -n samplegate -s b/reviews/2.json.sig < b/reviews/2.json");

    for options in ["namespaces=\\\"git\\\"", "valid-before=\\\"20200101\\\"", "cert-authority"] {
        desk.sh(
            1,
            &format!(
                "echo \"x {options} $(cat one.pub)\" > narrow; samplegate verify b --allowed-signers narrow"
            ),
        );
    }
    desk.run(0, "sign b --key one --reviewer first --reject");
    assert!(review(&desk).starts_with("rejected; "));
    desk.run(1, VERIFY).says("rejected by first");
}

#[test]
fn changing_removing_or_adding_any_one_file_fails_and_names_it() {
    let desk = desk();
    desk.sh(0, "samplegate sign b --key one --reviewer first --approve && samplegate sign b --key two --reviewer second --approve && mv b signed");
    let files = desk.sh(0, "cd signed && find . -type f | cut -c3-").0;
    assert!(files.lines().count() > 20);
    let flip = "python -S -c \"import sys; b = bytearray(open(sys.argv[1], 'rb').read()); b[len(b) // 2] ^= 1; open(sys.argv[1], 'wb').write(b)\"";
    for file in files.lines() {
        for damage in ["echo >>", "rm", flip, &format!("ln -sf \"$PWD/signed/{file}\"")] {
            desk.sh(
                1,
                &format!("rm -rf b; cp -r signed b; {damage} b/{file}; samplegate {VERIFY} | grep PROBLEM"),
            )
            .says(file);
        }
    }
    for extra in ["notes.txt", ".hidden", "reviews/3.json", "reviews/9.json.sig", "kernel/__pycache__/x.pyc"]
    {
        desk.sh(1, &format!("rm -rf b; cp -r signed b; mkdir -p b/kernel/__pycache__; touch b/{extra}; samplegate {VERIFY}")).says(extra);
    }
    desk.sh(1, &format!("rm -rf b; cp -r signed b; rm b/reviews/2.*; samplegate {VERIFY}"))
        .says("reviews/2.json");
}

#[test]
fn a_review_cannot_be_typed_in_or_carried_over() {
    let desk = desk();
    desk.sh(0, "cp -r b other");
    desk.edit("b/identity.json", "b/identity.json", "\"pending\"", "\"approved; trust me\"");
    desk.run(1, "verify b").says("identity.json");
    desk.run(2, "sign b --key one --reviewer first --approve").says("does not verify");

    desk.sh(0, "rm -r b; mv other b; samplegate sign b --key one --reviewer first --approve");
    desk.edit("b/summary.md", "b/summary.md", "PASS", "FINE");
    desk.reseal("b");
    desk.run(1, VERIFY).says("signs another digest");
}

#[test]
fn two_lines_of_the_seal_cannot_be_made_one() {
    let desk = desk();
    desk.run(0, "sign b --key one --reviewer first --approve");
    let merged = format!("report.html {}\nresults.json", desk.sha256("b/report.html"));
    let seal = desk.read("b/seal.json");
    let lines: Vec<_> = seal.split_inclusive('\n').filter(|line| !line.contains("report.html")).collect();
    desk.write("b/seal.json", lines.concat().replace("\"results.json\"", &format!("{merged:?}")));
    desk.run(1, VERIFY).says("seal.json: changed");
}

#[test]
fn a_report_that_is_not_of_the_results_is_pointed_out() {
    let desk = desk();
    desk.run(0, "verify b").says("the reports, made again");
    desk.edit("b/report.html", "b/report.html", "state.pivot", "state.other");
    desk.reseal("b");
    desk.run(0, "verify b").says("report.html: not what this release makes").lacks("made again");
    desk.run(0, "sign b --key one --reviewer first --reject").says("report.html: not what");
}

#[test]
fn approving_a_run_that_did_not_pass_takes_an_override_which_is_recorded() {
    let desk = desk();
    desk.sh(1, &format!("rm -r b; samplegate audit sampler.cu --cases {FORCED} --out b"));
    desk.run(2, "sign b --key one --reviewer first --approve").says("--override");
    assert_eq!(review(&desk), "pending");
    desk.run(0, "sign b --key one --reviewer first --approve --override");
    assert!(review(&desk).contains("overriding a verdict of fail"));
    desk.run(0, VERIFY).says("overriding");
}

#[test]
fn encrypted_agent_held_and_rsa_keys_sign() {
    let desk = desk();
    desk.write("askpass", "#!/bin/sh\necho phrase\n");
    desk.sh(0, "chmod +x askpass; ssh-keygen -q -t ed25519 -N phrase -f locked; ssh-keygen -q -t rsa -b 2048 -m PEM -N '' -f rsa");
    desk.sh(0, "SSH_ASKPASS=./askpass SSH_ASKPASS_REQUIRE=force samplegate sign b --key locked --reviewer locked --approve");
    desk.sh(2, "SSH_ASKPASS=false SSH_ASKPASS_REQUIRE=force samplegate sign b --key locked --reviewer locked --reject").says("cannot sign");
    desk.run(0, "sign b --key rsa --reviewer rsa --approve");
    desk.sh(0, "ssh-agent -a tmp/agent sh -c 'ssh-add -q one && rm one && samplegate sign b --key one.pub --reviewer agent --approve'");
    desk.run(0, VERIFY).says("approved by locked").says("approved by rsa").says("approved by agent");
}
