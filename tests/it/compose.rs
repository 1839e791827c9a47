use rand::{Rng, SeedableRng};

use crate::support::{Desk, FORCED};

#[test]
fn it_agrees_with_gnu_patch_at_fuzz_0_on_what_applies_and_on_the_result() {
    let (desk, mut rng, mut applied) = (Desk::new(), rand_chacha::ChaCha8Rng::seed_from_u64(1), 0);
    let mut below = |limit: usize| rng.next_u32() as usize % limit;
    for round in 0..120 {
        // Few distinct lines, so that context often matches in more than one place.
        let old: Vec<_> = (0..5 + below(40)).map(|_| below(6)).collect();
        let mut edited = |edits| {
            let mut lines = old.clone();
            for _ in 0..edits {
                let at = below(lines.len() + 1);
                lines.splice(
                    at..lines.len().min(at + below(2)),
                    (0..below(3)).map(|_| 6 + below(90)).collect::<Vec<_>>(),
                );
            }
            lines
        };
        let text = |lines: &[usize]| lines.iter().map(|line| format!("{line}\n")).collect::<String>();
        desk.write("a/f", text(&old));
        desk.write("b/f", text(&edited(3)) + if round % 7 == 0 { "end" } else { "" });
        desk.write("base/f", text(&edited(round % 3)));
        let line = format!(
            "rm -rf out gnu; diff -U{} a/f b/f > p && exit 9; cp -r base gnu; ours=0; theirs=0
             patch -s -f -F0 -p1 -d gnu < p || theirs=1; samplegate compose --base base --patch p --out out || ours=1
             [[ $ours == $theirs ]] || exit 7; [[ $ours == 0 ]] || exit 9; cmp gnu/f out/tree/f",
            1 + round % 3
        );
        let output = desk.command(&line).output().unwrap();
        assert!(
            matches!(output.status.code(), Some(0 | 9)),
            "round {round}: {output:?}\n{}\n{}",
            desk.read("p"),
            desk.read("base/f")
        );
        applied += usize::from(output.status.success());
    }
    assert!((60..115).contains(&applied), "{applied}");
}

#[test]
fn a_mailed_series_from_two_origins_gives_gits_own_tree_and_a_manifest_that_verifies() {
    let desk = Desk::new();
    let history = "mkdir -p work/d donor && cd work && git init -q . && seq 30 > d/a && seq 9 > gone && echo x > 'é f' && git add . && git commit -qm 0
        cp -r . ../base
        git mv d/a d/b && sed -i s/15/x/ d/b && git rm -q gone && git commit -qam 1 && git format-patch -1 --stdout > ../donor/one.patch
        echo y >> 'é f' && echo '#!/bin/sh' > run && chmod +x run && touch empty && git add . && git commit -qm 2 && git diff HEAD~ > ../two.patch
        cd ../donor && git init -q . && git add . && git commit -qm p";
    desk.sh(0, history);
    let compose = "compose --base base --donor donor --donor-sha $(git -C donor rev-parse HEAD) --patch donor:one.patch two.patch --out";
    desk.run(0, &format!("{compose} out"));
    desk.sh(0, "diff -r -x .git work out/tree && test -x out/tree/run");
    let manifest = desk.json("out/composition-manifest.json");
    assert!(
        manifest["steps"][0]["kind"] == "donor"
            && manifest["steps"][1]["kind"] == "repo"
            && manifest["fuzz"] == 0
    );
    assert_eq!(manifest["inputs_lock_sha256"], desk.sha256("out/inputs.lock.json"));
    desk.run(0, "verify out/composition-manifest.json --root out/tree");
    desk.run(0, "verify out");
    desk.run(1, "verify out/composition-manifest.json --root base")
        .says("d/b: missing")
        .says("é f: changed")
        .says("gone: extra");

    desk.run(2, "compose --base base --donor donor --donor-sha 0123456789 --patch donor:one.patch --out x")
        .says("pinned");
    desk.sh(0, "echo >> donor/one.patch");
    desk.run(2, &format!("{compose} x")).says("not clean");
}

#[test]
fn paths_that_leave_the_tree_are_refused() {
    let desk = Desk::new();
    desk.write("base/f", "x\n");
    for path in
        ["b/../../escaped", "../escaped", &desk.path("escaped").display().to_string(), "b/.git/hooks/x"]
    {
        desk.write("p", format!("--- /dev/null\n+++ {path}\t\n@@ -0,0 +1 @@\n+x\n"));
        desk.run(2, "compose --base base --patch p --out out").says("leaves the tree");
    }
    desk.sh(0, "ln -s ../sort.py base/link; printf -- '--- a/f\\n+++ b/f\\n@@ -1 +1 @@\\n-x\\n+y\\n' > p");
    desk.run(2, "compose --base base --patch p --out out").says("link that leaves the tree");
    assert!(!desk.path("escaped").exists() && !desk.path("out").exists());
}

#[test]
fn a_gate_takes_its_candidate_from_a_series() {
    let desk = Desk::new();
    desk.sh(0, "mkdir donor && mv split-topp.patch donor && cd donor && git init -q . && git add . && git commit -qm p");
    let sha = desk.sh(0, "git -C donor rev-parse HEAD").0.trim().to_owned();
    desk.sh(1, "sed '1i // A note.' sampler.cu > noted.cu; diff -u sampler.cu noted.cu > note.patch");
    desk.write("series", "# ours first\nnote.patch\ndonor:split-topp.patch\n");
    desk.write("gate.toml", format!("baseline = 'sampler.cu'\nseries = 'series'\ncases = ['{FORCED}', 'top-k/1']\ndonor = {{ path = 'donor', sha = '{sha}' }}"));
    desk.run(0, "gate gate.toml --out b");
    let manifest = desk.json("b/composition-manifest.json");
    assert!(
        manifest["donor_sha"] == sha && manifest["steps"][1]["changes"][0]["offsets"][0].as_i64() > Some(0)
    );
    desk.run(0, "verify b");
}
