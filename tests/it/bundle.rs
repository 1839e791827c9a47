use crate::support::{Desk, FORCED};

#[test]
fn its_documents_fit_their_schemas_and_the_kernels_package() {
    let desk = Desk::new();
    desk.sh(0, "samplegate init cuda && git init -q . && git add . && git commit -qm x && ssh-keygen -q -t ed25519 -N '' -f key");
    desk.run(0, "gate gate.toml --suite quick --cases 'forced/b4-*,draws/top-k' --out b || test $? = 3");
    desk.run(0, "sign b --key key --reviewer tester --reject");
    desk.sh(0, "python \"$REPO/tests/python/check_bundle.py\" b").says("10 documents");
    assert!(desk.json("b/kernel/metadata.json")["provenance"]["kernel"]["sha"].is_string());
    desk.sh(0, "cp sort.py '2 é.py' && samplegate audit '2 é.py' --cases top-k/1 --out c && python \"$REPO/tests/python/check_bundle.py\" c");
}

#[test]
fn the_identity_has_every_key_of_its_format() {
    let desk = Desk::new();
    desk.bundle("b");
    let identity = desk.json("b/identity.json");
    let keys = "repository_revision runtime/base_revision runtime/upstream_patch_commit runtime/base_image runtime/candidate_image \
        runtime/baseline_sampler_sha256 runtime/patched_sampler_sha256 helpers/split-topp.patch configured_model/repository \
        configured_model/revision configured_model/public_served_label configured_model/weight_format \
        configured_model/kv_dtype configured_model/context configured_model/max_concurrency configured_model/tensor_parallel \
        configured_model/decode_context_parallel configured_model/speculative_tokens \
        kernel_measured_hardware configured_model_topology candidate_requests";
    for key in keys.split_whitespace() {
        assert!(identity.pointer(&format!("/{key}")).is_some(), "{key}");
    }
    assert!(
        identity["schema"] == "anvil-serving.sampling-upstream-identity/v1"
            && identity["independent_review"] == "pending"
    );
}

#[test]
fn it_holds_no_path_user_name_or_variable() {
    let desk = Desk::new();
    desk.edit(
        "sort.py",
        "raises.py",
        "    masked = np.full(",
        "    np.load(__file__)\n    masked = np.full(",
    );
    let secrets = "export USER=someone-private PRIVATE=secret-value;";
    desk.sh(1, &format!("{secrets} samplegate gate --baseline \"$PWD/sort.py\" --candidate \"$PWD/raises.py\" --cases top-k/1,logits --logits \"$REPO/harness/cases/real/gpt2.safetensors\" --out \"$PWD/b\""));
    desk.sh(0, &format!("{secrets} samplegate gate --baseline \"$PWD/sampler.cu\" --patch \"$PWD/split-topp.patch\" --cases {FORCED} --out c"));
    desk.sh(1, "grep -rlE \"désk|${REPO%/}|$HOME/|/tmp/|/usr/|someone-private|secret-value\" b c");
}

#[test]
fn a_forger_who_seals_again_is_caught_by_what_the_documents_say_of_each_other() {
    let desk = Desk::new();
    desk.run(1, &format!("gate --baseline sampler.cu --baseline-patch split-topp.patch --candidate sampler.cu --cases {FORCED},sharp/deep --out failed"));
    desk.bundle("passed");
    let forgeries = [
        (
            "failed",
            "results.json",
            "\"verdict\": \"fail\"",
            "\"verdict\": \"pass\"",
            "do not follow from its findings",
        ),
        (
            "failed",
            "results.json",
            "\"row\": 0,\n          \"label\": \"regressed\"",
            "\"row\": 0,\n          \"label\": \"fixed\"",
            "do not follow",
        ),
        (
            "failed",
            "results.json",
            "\"name\": \"sharp/deep\"",
            "\"name\": \"sharp/other\"",
            "leaves out part of the plan",
        ),
        ("passed", "identity.json", "No GPU: the PTX executor", "One H100", "does not describe"),
        ("passed", "sources/candidate/sampler.cu", "// Draws", "// Other", "sampler hashes"),
        ("passed", "patches/01-split-topp.patch", "> state.pivot;", ">= state.pivot;", "does not give what"),
        ("passed", "kernel/sampler.cu", "// Draws", "// Other", "does not hold the candidate"),
    ];
    for (bundle, file, old, new, problem) in forgeries {
        desk.sh(0, &format!("rm -rf b; cp -r {bundle} b"));
        desk.reseal("b");
        desk.run(0, "verify b");
        desk.edit(&format!("b/{file}"), &format!("b/{file}"), old, new);
        desk.reseal("b");
        desk.run(1, "verify b").says(problem);
    }
}

#[test]
fn the_receipt_counts_what_the_cache_really_gave() {
    let desk = Desk::new();
    let counts = |out: &str| {
        desk.sh(0, &format!("SAMPLEGATE_CACHE=$PWD/cache samplegate gate --baseline sampler.cu --patch split-topp.patch --cases {FORCED} --out {out}"));
        let receipt = desk.json(&format!("{out}/build-receipt.json"));
        ["reused_objects", "rebuilt_objects"].map(|key| receipt[key].as_u64().unwrap())
    };
    assert_eq!([counts("a"), counts("b")], [[0, 2], [2, 0]]);
    let mut after_damage = ["c", "c2", "c3"]
        .into_iter()
        .zip(1..)
        .map(|(out, entry)| {
            desk.sh(0, &format!("set -- cache/*; printf junk | dd of=${entry} bs=1 seek=5000 conv=notrunc"));
            counts(out)
        })
        .collect::<Vec<_>>();
    after_damage.sort_unstable();
    // One entry is the instrumented build, which is neither sampler.
    assert_eq!(after_damage, [[1, 1], [1, 1], [2, 0]]);
    desk.sh(0, "rm -r cache; touch cache");
    assert_eq!(counts("d"), [0, 2]);
    desk.sh(0, "cmp a/results.json c/results.json");
}
