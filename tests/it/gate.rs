use crate::support::{Desk, FORCED, labels, repo};

#[test]
fn the_default_gate_fixes_the_forced_cases_and_is_what_the_example_bundle_records() {
    let desk = Desk::new();
    desk.run(0, "gate --out b").says("PASS").says("the PTX executor").says("between them");
    let results = desk.json("b/results.json");
    assert_eq!([&results["counts"]["regressed"], &results["counts"]["still_failing"]], [0, 0]);
    for (batch, vocab, logit) in [4, 64].into_iter().flat_map(|b| {
        [131_072, 154_856].into_iter().flat_map(move |v| ["1e9", "1e9-over-0.6"].map(|l| (b, v, l)))
    }) {
        assert_eq!(labels(&results, &format!("forced/b{batch}-v{vocab}-{logit}")), vec!["fixed"; batch]);
    }
    desk.sh(0, "patch -s -o patched.cu sampler.cu split-topp.patch");
    let identity = desk.json("b/identity.json");
    assert_eq!(identity["runtime"]["baseline_sampler_sha256"], desk.sha256("sampler.cu"));
    assert_eq!(identity["runtime"]["patched_sampler_sha256"], desk.sha256("patched.cu"));

    desk.run(0, "verify b");
    desk.run(0, "verify \"$REPO/results/example\"");
    for file in ["plan.json", "composition-manifest.json"] {
        let example = std::fs::read_to_string(repo("results/example").join(file)).unwrap();
        assert!(
            example == desk.read(&format!("b/{file}")),
            "results/example is out of date: remove it, and run `samplegate gate --out results/example`"
        );
    }
}

#[test]
fn going_back_fails_and_names_the_row_and_the_harm() {
    let desk = Desk::new();
    let printed = desk.run(1, &format!("gate --baseline sampler.cu --baseline-patch split-topp.patch --candidate sampler.cu --cases {FORCED} --out b"));
    printed
        .says("regressed")
        .says(&format!("{FORCED}, row 0"))
        .says("at least one token")
        .says("total variation 1.00");
    desk.run(1, "replay b/examples/01-empty.safetensors sampler.cu").says("← differs");
    desk.run(0, "replay b/examples/01-empty.safetensors sampler.cu --patch split-topp.patch");
    desk.run(0, "replay b/examples/01-empty.safetensors sort.py");
    assert!(desk.json("b/results.json")["groups"][0]["example"]["vocab"].as_u64() <= Some(8));
}

#[test]
fn a_claim_must_reproduce_and_be_fixed() {
    let desk = Desk::new();
    desk.edit("sampler.cu", "comment.cu", "// Draws", "// The draws");
    desk.sh(1, "diff -u sampler.cu comment.cu > comment.patch");
    let gate = |code, rest: &str| {
        desk.run(code, &format!("gate --baseline sampler.cu --cases {FORCED},sharp/deep {rest}"))
    };
    gate(1, &format!("--patch comment.patch --must-fix {FORCED}")).says("that it must fix");
    gate(0, "--patch comment.patch").says("still failed on both samplers");
    gate(3, "--patch split-topp.patch --must-fix sharp/deep").says("does not reproduce");
    gate(3, "--patch split-topp.patch --must-fix forced").says("did not run");
    gate(2, "--patch split-topp.patch --must-fix sharp/deap").says("did you mean `sharp/deep`");
    desk.write("strict.toml", format!("baseline = 'sampler.cu'\npatches = 'comment.patch'\nblock_still_failing = true\ncases = '{FORCED}'"));
    desk.run(1, "gate strict.toml");
}

#[test]
fn a_patch_that_does_not_apply_names_its_hunk() {
    let desk = Desk::new();
    desk.edit("split-topp.patch", "bad.patch", " const Slice slice", " const Slab slice");
    desk.run(2, "gate --baseline sampler.cu --patch bad.patch --out b").says("bad.patch").says("hunk 1");
    desk.run(2, "gate --baseline sampler.cu --patch split-topp.patch split-topp.patch")
        .says("already applied");
    assert!(!desk.path("b").exists());
}

#[test]
fn a_changed_kernel_that_no_case_reaches_is_inconclusive() {
    Desk::new()
        .run(3, "gate --baseline sampler.cu --patch split-topp.patch --cases top-k/33")
        .says("split_mask");
}

#[test]
fn one_seed_gives_the_same_findings_on_any_number_of_threads() {
    let desk = Desk::new();
    for (threads, seed, out) in [(1, 5, "a"), (4, 5, "b"), (4, 6, "c")] {
        desk.sh(0, &format!("RAYON_NUM_THREADS={threads} samplegate gate --baseline sampler.cu --patch split-topp.patch --suite quick --cases scale,draws --seed {seed} --out {out}"));
    }
    desk.sh(0, "for file in results.json identity.json plan.json report.html; do cmp a/$file b/$file; done; diff -r a/examples b/examples");
    assert_ne!(
        desk.json("a/results.json")["cases"][0]["inputs_sha256"],
        desk.json("c/results.json")["cases"][0]["inputs_sha256"]
    );
}

#[test]
fn a_gate_file_is_read_as_people_save_it_and_its_pins_hold() {
    let desk = Desk::new();
    desk.sh(0, "mkdir 'mes noyaux é' && mv sampler.cu split-topp.patch 'mes noyaux é' && git init -q . && git add . && git commit -qm x");
    let text = format!(
        "\u{feff}baseline = \"sampler.cu\"\r\npatches = [\"split-topp.patch\"]\r\ncases = \"{FORCED}\"\r\nhelpers = [\"../sort.py\"]\r\n\
         [identity]\r\nbase_image = \"image\"\r\n[pins]\r\nbaseline = \"{}\"\r\npatches.\"split-topp.patch\" = \"{}\"",
        desk.sha256("mes noyaux é/sampler.cu"),
        desk.sha256("mes noyaux é/split-topp.patch")
    );
    desk.write("mes noyaux é/gate.toml", &text);
    desk.run(0, "gate 'mes noyaux é/gate.toml' --out b");
    let identity = desk.json("b/identity.json");
    assert_eq!(identity["repository_revision"], desk.sh(0, "git rev-parse HEAD").0.trim());
    assert_eq!(identity["helpers"]["gate.toml"], desk.sha256("mes noyaux é/gate.toml"));
    assert_eq!(identity["helpers"]["sort.py"], desk.sha256("sort.py"));
    assert!(identity["runtime"]["base_image"] == "image" && identity["runtime"]["candidate_image"].is_null());

    desk.sh(0, "echo >> 'mes noyaux é/split-topp.patch'");
    desk.run(2, "gate 'mes noyaux é/gate.toml'").says("split-topp.patch has the SHA-256");
    desk.sh(0, "echo >> 'mes noyaux é/sampler.cu'");
    desk.write("mes noyaux é/gate.toml", text.split("\r\npatches.").next().unwrap());
    desk.run(2, "gate 'mes noyaux é/gate.toml'").says("the baseline has the SHA-256");
}

#[test]
fn a_mistyped_key_is_an_error_with_its_line_and_a_suggestion() {
    let desk = Desk::new();
    for (text, line, meant) in [
        ("pacthes = []", 2, "patches"),
        ("[speed]\nmax_slowdwn = 2", 3, "max_slowdown"),
        ("suite = 'quik'", 2, "quick"),
    ] {
        desk.write("gate.toml", format!("baseline = 'sampler.cu'\n{text}"));
        desk.run(2, "gate gate.toml")
            .says("gate.toml")
            .says(&format!("line {line}"))
            .says(&format!("did you mean `{meant}`"));
    }
}

#[test]
fn too_few_draws_are_inconclusive_and_say_how_many_would_do() {
    let desk = Desk::new();
    desk.write(
        "gate.toml",
        "baseline = 'reference'\ncandidate = 'sort.py'\ncases = 'draws/top-k'\ndraws.count = 5000",
    );
    desk.run(3, "gate gate.toml")
        .says("lacks power")
        .says("draws would settle it")
        .says("seeded outputs change");
}

#[test]
fn precision_can_regress_inside_the_band_and_be_waived() {
    let desk = Desk::new();
    desk.edit("sort.py", "loose.py", "p * cumulative[-1])) + 1", "(p - 0.003) * cumulative[-1])) + 1");
    let gate = "baseline = 'sort.py'\ncandidate = 'loose.py'\ncases = 'ordinary/b4-v154856-seed42'\n";
    desk.write("gate.toml", gate);
    desk.run(1, "gate gate.toml").says("Precision regressed");
    desk.write("gate.toml", format!("{gate}waive_precision = true"));
    desk.run(0, "gate gate.toml").says("Waived");
    desk.run(1, "gate gate.toml --strict").says("stops short of p");
}

#[test]
fn the_exact_patch_passes_its_gate() {
    Desk::new()
        .run(0, "gate \"$REPO/patches/exact.toml\" --suite quick")
        .says("strict band")
        .says("seeded outputs are unchanged");
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn the_exact_patch_passes_its_standard_gate_and_a_full_strict_audit() {
    let desk = Desk::new();
    desk.run(0, "gate \"$REPO/patches/exact.toml\"");
    desk.run(0, "audit sampler.cu --patch split-topp.patch exact-topp.patch --strict --suite full");
}
