//! FlashInfer's real releases, on the executor. Only the long tests build any but the newest.

use std::collections::BTreeSet;
use std::io::Read;

use serde_json::Value;

use crate::support::{Desk, tool, wheel};

const NEWEST: &str = "flashinfer==0.7.8";
const SAMPLING: &str = "include/flashinfer/sampling.cuh";
const TOP_K: &str = "include/flashinfer/topk.cuh";
const MODULE: &str = "flashinfer/sampling.py";

fn archive() -> zip::ZipArchive<std::fs::File> {
    zip::ZipArchive::new(std::fs::File::open(wheel("flashinfer_python-0.7.8")).unwrap()).unwrap()
}

fn read(archive: &mut zip::ZipArchive<std::fs::File>, name: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    archive.by_name(name).unwrap().read_to_end(&mut bytes).unwrap();
    bytes
}

/// The wheel as pip installs it, without the folders of other operators.
fn install(desk: &Desk, folder: &str) {
    let mut archive = archive();
    let names: Vec<_> = (0..archive.len())
        .map(|at| String::from_utf8(archive.by_index_raw(at).unwrap().name_raw().into()).unwrap())
        .collect();
    let wanted = |name: &&String| match name.split('/').collect::<Vec<_>>()[1..] {
        [] => false,
        [_] | ["jit", _] | ["data", "csrc", _] => true,
        ["data", folder, ..] => ["include", "cccl", "spdlog"].contains(&folder),
        ref parts => ["trace", "batch_invariant"].contains(&parts[0]),
    };
    for name in names.iter().filter(wanted) {
        desk.write(&format!("{folder}/{name}"), read(&mut archive, name));
    }
}

/// The same files as upstream's repository has them.
fn check_out(desk: &Desk, folder: &str) {
    install(desk, folder);
    let data = "flashinfer/data";
    desk.sh(0, &format!("cd {folder}; mv {data}/{{include,csrc}} .; mv {data} 3rdparty"));
}

/// A pull request that makes each replacement wherever it fits. Its test is no part of the sampler.
fn pull_request<'e>(edits: impl IntoIterator<Item = (&'e str, &'e str, &'e str)> + Clone) -> String {
    let diff = |path: &str| {
        let name = if path == MODULE { path.into() } else { format!("flashinfer/data/{path}") };
        let old = String::from_utf8(read(&mut archive(), &name)).unwrap();
        let mut new = old.clone();
        for (_, from, to) in edits.clone().into_iter().filter(|edit| edit.0 == path) {
            assert!(new.contains(from), "{from:?} is not in {path}");
            new = new.replace(from, to);
        }
        let diff = similar::TextDiff::from_lines(&old, &new);
        diff.unified_diff().header(&format!("a/{path}"), &format!("b/{path}")).to_string()
    };
    let paths: BTreeSet<_> = edits.clone().into_iter().map(|edit| edit.0).collect();
    paths.into_iter().map(diff).collect::<String>()
        + "--- a/tests/utils/test_sampling.py\n+++ b/tests/utils/test_sampling.py\n@@ -1 +1 @@\n-a\n+b\n"
}

/// The labels of the rows, draw tests and hazards that were found on a route's cases.
fn labels(results: &Value, route: &str) -> BTreeSet<String> {
    let list = |value: &Value| value.as_array().unwrap().clone();
    let is_on = |name: &Value| name.as_str().is_some_and(|name| name.starts_with(&format!("{route}/")));
    let below = |key: &str, inner: &str| -> Vec<_> {
        list(&results[key])
            .iter()
            .filter(|one| is_on(&one["name"]))
            .flat_map(|one| list(&one[inner]))
            .collect()
    };
    let mut hazards = list(&results["hazards"]);
    hazards.retain(|hazard| is_on(&hazard["candidate"]["case"]) || is_on(&hazard["baseline"]["case"]));
    let found = [below("cases", "rows"), below("draws", "tests"), hazards].concat();
    found.iter().map(|one| one["label"].as_str().unwrap().to_owned()).collect()
}

/// A route, the file to edit, what to replace there, a fault, and a harmless twin of it.
type Plant = (&'static str, &'static str, &'static str, &'static str, &'static str);

#[rustfmt::skip]
const PLANTS: [Plant; 12] = [
    ("top-p-draw", SAMPLING, "(aggregate_gt_pivot_0 < top_p)", "(aggregate_gt_pivot_0 < 1.05f * top_p)", "(top_p > aggregate_gt_pivot_0)"),
    ("top-k-draw", SAMPLING, "(aggregate_gt_pivot_0.count < k)", "(aggregate_gt_pivot_0.count <= k)", "(aggregate_gt_pivot_0.count + 1 <= k)"),
    ("joint", SAMPLING, "k && aggregate_gt_pivot_0.value < p", "k || aggregate_gt_pivot_0.value < p", "k && p > aggregate_gt_pivot_0.value"),
    ("min-p-draw", SAMPLING, "pivot = max_val * p;", "pivot = p;", "pivot = p * max_val;"),
    ("logits-draw", SAMPLING, "-kLOG2 * log2f(", "-log2f(", "-__logf("),
    ("probs-draw", SAMPLING, "u = curand_uniform(&state);", "u = 0.9f * curand_uniform(&state);", "u = 1.f - curand_uniform(&state);"),
    ("softmax", SAMPLING, "0.f : 1.f / temperature", "0.f : 1.01f / temperature", "0.f : __frcp_rn(temperature)"),
    ("top-p-renorm", SAMPLING, "math::ptx_rcp(max(sum_low, 1e-8))", "math::ptx_rcp(p)", "1.f / fmaxf(sum_low, 1e-8f)"),
    ("top-k-mask", TOP_K, "(logits_vec[j] >= pivot) ? logits_vec[j] : neg_inf", "(logits_vec[j] > pivot) ? logits_vec[j] : neg_inf", "(pivot <= logits_vec[j]) ? logits_vec[j] : neg_inf"),
    ("top-k-renorm", TOP_K, "if (data_vec[j] >= pivot) {", "if (data_vec[j] > pivot) {", "if (pivot <= data_vec[j]) {"),
    ("verify", SAMPLING, "if (u * p < q) {", "if (u * p < 1.05f * q) {", "if (q > p * u) {"),
    ("small-k", MODULE, "gathered_indices.gather(1, local.view(-1, 1).long())", "local.view(-1, 1)", "torch.gather(gathered_indices, 1, local.view(-1, 1).long())"),
];

/// Each fault is in another function, so one build has them all, and each must show on its own route.
fn faults_fail_and_twins_pass(plants: &[Plant], selection: &str) {
    let desk = Desk::new();
    desk.write(
        "faults.patch",
        pull_request(plants.iter().map(|&(_, file, old, fault, _)| (file, old, fault))),
    );
    desk.write("twins.patch", pull_request(plants.iter().map(|&(_, file, old, _, twin)| (file, old, twin))));
    let gate = format!("gate --baseline {NEWEST} --suite quick {selection}");

    desk.run(1, &format!("{gate} --patch faults.patch --out faults"));
    let results = desk.json("faults/results.json");
    for (route, ..) in plants {
        assert!(labels(&results, route).contains("regressed"), "{route}");
    }

    desk.run(0, &format!("{gate} --patch twins.patch --out twins"))
        .says("PTX executor")
        .says("softcap_sampling_from_logits");
    let reach = &desk.json("twins/results.json")["reach"];
    assert_eq!(reach["files_never_run"], serde_json::json!(["tests/utils/test_sampling.py"]));
    assert!(reach["changed_kernels"].as_array().unwrap().contains(&"TopPSamplingFromProbKernel".into()));
    desk.run(0, "verify twins").says("applied again");
    desk.run(
        3,
        &format!("gate --baseline {NEWEST} --patch twins.patch --suite quick --cases softmax/temperature"),
    )
    .says("No case reached a kernel that changed");
}

#[test]
fn a_fault_in_each_kernel_fails_and_their_twins_pass() {
    let cases = "top-p-draw/draws/top-p,top-k-draw/draws/filters,joint/draws/filters/k+p,min-p-draw/draws/min-p,\
        logits-draw/draws/filters,probs-draw/draws/filters,softmax/temperature,softmax/slices/long-ties-3,\
        top-p-renorm/sharp/deep,top-k-mask/spread/zipf,top-k-renorm/spread/zipf,verify/close/fixed";
    faults_fail_and_twins_pass(&PLANTS[..11], &format!("--cases {cases}"));
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn the_same_on_every_route() {
    faults_fail_and_twins_pass(&PLANTS, "");
}

#[test]
fn a_fault_in_a_setting_passed_as_a_number_shows_in_each_exact_function() {
    let desk = Desk::new();
    let fault = "return (None, x + 1 if isinstance(x, int) else 0.9 * x)";
    let hotter = "_validate_softmax_temperature(logits, temperature * (1 + isinstance(temperature, float)))";
    let temperature = "_validate_softmax_temperature(logits, temperature)";
    desk.write(
        "new.patch",
        pull_request([(MODULE, "return (None, x)", fault), (MODULE, temperature, hotter)]),
    );
    let cases = "--suite quick --cases '*-scalar/mixed/filters'";
    desk.run(1, &format!("gate --baseline {NEWEST} --patch new.patch {cases} --out b"));
    let results = desk.json("b/results.json");
    for function in ["top-k-mask", "top-k-renorm", "top-p-renorm", "softmax"] {
        assert!(labels(&results, &format!("{function}-scalar")).contains("regressed"), "{function}");
    }
}

/// Gates a fault and its twin, put before `anchor` in the Python, where `code` has `{}`.
fn the_search_tells_apart(anchor: &str, code: &str, [fault, twin]: [&str; 2]) {
    let desk = Desk::new();
    for (status, body) in [(1, fault), (0, twin)] {
        let edited = code.replace("{}", body) + anchor;
        desk.write("new.patch", pull_request([(MODULE, anchor, edited.as_str())]));
        let cases = "--suite quick --cases search,top-p-draw/spread/zipf --fail-fast";
        desk.run(status, &format!("gate --baseline {NEWEST} --patch new.patch {cases} --out b{status}"));
    }
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn an_unsorted_top_k_is_unsorted_with_no_gpu_too() {
    the_search_tells_apart(
        "    return get_sampling_module().top_k_mask_logits(\n",
        "    if logits.shape[1] == 3001 and torch.is_tensor(top_k) and ((top_k >= 10) & (top_k <= 32)).all():
        cut = torch.topk(logits, 32, sorted={}).values.gather(1, top_k.long()[:, None] - 1)
        return logits.masked_fill(logits < cut, -torch.inf)\n",
        ["False", "True"],
    );
}

#[test]
fn a_release_a_wheel_a_checkout_and_the_installed_package_are_one_sampler() {
    let desk = Desk::new();
    install(&desk, "site");
    check_out(&desk, "checkout");
    desk.sh(0, &format!("ln -s {:?} f.whl", wheel("flashinfer_python-0.7.8")));
    let samplers =
        [NEWEST, "flashinfer:f.whl", "flashinfer:checkout", "flashinfer:site/flashinfer", "flashinfer"];
    let audits = samplers.map(|sampler| {
        let cases = "top-p-draw/spread/zipf";
        desk.sh(
            0,
            &format!(
                "rm -rf b; PYTHONPATH=site samplegate audit {sampler} --suite quick --cases {cases} --out b"
            ),
        );
        (desk.json("b/results.json"), desk.json("b/reuse-manifest.json"))
    });
    for (results, reuse) in &audits[1..] {
        assert_eq!(results["cases"], audits[0].0["cases"]);
        assert_eq!(reuse["rebuilt"], serde_json::json!({}));
    }
    // Only the units that the call needs.
    let files = audits[0].0["candidate"]["files_run"].as_array().unwrap();
    assert!(files.contains(&SAMPLING.into()) && files.contains(&"csrc/sampling.cu".into()));
    assert!(!files.contains(&"csrc/renorm.cu".into()));
}

#[test]
fn a_route_that_takes_no_min_p_says_that_it_left_out_the_users_rows() {
    let desk = Desk::new();
    desk.sh(
        0,
        "python -c \"import numpy as np; np.savez('rows', logits=np.eye(1, 8, dtype='f4'), min_p=[0.5])\"",
    );
    desk.run(
        0,
        &format!(
            "audit {NEWEST} --logits rows.npz --suite quick --cases top-p-draw/logits,min-p-draw/logits"
        ),
    )
    .says("Your rows with min-p did not run on the routes that take none: top-p-draw.");
}

#[test]
fn what_cannot_be_driven_or_built_is_an_error() {
    let desk = Desk::new();
    let audit = "--suite quick --cases top-p-draw/spread/zipf";
    desk.run(2, &format!("audit flashinfer:{}", wheel("vllm-0.35.0").display())).says("is not FlashInfer");
    desk.run(2, "audit flashinfer:sampler.cu").says("cannot read sampler.cu as a wheel");
    desk.run(2, "audit flashinfer").says("has no flashinfer");

    for (edit, words) in [
        ((MODULE, "def top_k_mask_logits(", "def renamed("), "has no `top_k_mask_logits`"),
        ((SAMPLING, "#include \"math.cuh\"", "#include \"absent.cuh\""), "absent.cuh: No such file"),
    ] {
        desk.write("bad.patch", pull_request([edit]));
        desk.run(2, &format!("audit {NEWEST} --patch bad.patch {audit}")).says(words);
    }
    check_out(&desk, "old");
    desk.sh(2, "rm old/csrc/tvm_ffi_utils.h; samplegate audit flashinfer:old")
        .says("older than FlashInfer 0.5");
}

#[test]
fn the_cache_follows_what_a_unit_includes() {
    let python = tool("cache/python/bin/python");
    Desk::new().sh(0, &format!("{python:?} \"$REPO/tests/python/flashinfer_cache.py\"")).says("sound");
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn every_sampling_kernel_decodes() {
    let desk = Desk::new();
    check_out(&desk, "tree");
    let python = tool("cache/python/bin/python");
    for capability in ["9.0", "12.0"] {
        let script =
            format!("{python:?} \"$REPO/tests/python/flashinfer_ptx.py\" tree {capability} {capability}");
        let printed = desk.sh(0, &script);
        assert_eq!(printed.0.matches("are the same alone").count(), if capability == "12.0" { 3 } else { 0 });
        for (unit, least) in [("sampling", 300), ("renorm", 90), ("topk", 400)] {
            let module =
                samplegate_ptx::Module::parse(desk.read(&format!("{capability}/{unit}.ptx"))).unwrap();
            assert!(module.kernel_names().count() >= least, "{unit}");
            for name in module.kernel_names() {
                module.kernel(name).map(drop).unwrap_or_else(|error| panic!("{name}: {error}"));
            }
        }
    }
}

/// Gates the release that has a defect against the one that fixes it, and back. Returns the upgrade's
/// results.
fn the_mend_shows([old, new]: [&str; 2], route: &str, cases: &str) -> Value {
    let desk = Desk::new();
    let gate = |old, new| {
        format!("gate --baseline flashinfer=={old} --candidate flashinfer=={new} --cases '{cases}'")
    };
    // These few cases may leave a changed kernel unlaunched, which is inconclusive.
    desk.sh(0, &format!("samplegate {} --out up || [ $? = 3 ]", gate(old, new)));
    desk.run(1, &format!("{} --out down", gate(new, old)));
    let results = desk.json("up/results.json");
    assert!(labels(&results, route).contains("fixed") && !labels(&results, route).contains("regressed"));
    assert!(labels(&desk.json("down/results.json"), route).contains("regressed"));
    results
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn shipped_an_unwritten_id_on_a_row_of_nan() {
    the_mend_shows(["0.6.6", "0.6.7"], "top-p-draw", "top-?-draw/undefined/all-nan");
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn shipped_a_hang_between_adjacent_probabilities() {
    let results = the_mend_shows(["0.6.13", "0.6.14"], "top-p-renorm", "top-p-renorm/adjacent");
    assert!(results["groups"].as_array().unwrap().iter().any(|group| group["check"] == "hang"));
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn shipped_a_race_across_blocks() {
    let results = the_mend_shows(["0.7.0.post1", "0.7.1"], "top-k-mask", "top-k-mask/vocab/65536");
    let is_it = |hazard: &Value| {
        let old = &hazard["baseline"];
        hazard["label"] == "fixed"
            && old["kind"] == "race"
            && old["space"] == "global"
            && old["lines"][0]["file"] == TOP_K
    };
    assert!(results["hazards"].as_array().unwrap().iter().any(is_it));
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn shipped_only_the_first_seed_is_read() {
    the_mend_shows(["0.7.1", "0.7.2"], "seeds", "seeds/invariant");
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn the_oldest_release_runs_and_says_what_it_lacks() {
    let desk = Desk::new();
    desk.run(0, "gate --baseline flashinfer==0.5.0 --candidate flashinfer==0.5.0 --suite quick")
        .says("The route `seeds` did not run");
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn a_standard_gate_passes_an_upgrade() {
    let desk = Desk::new();
    let waiver = "lines = 'flashinfer/sampling.py:87'\nreason = 'No server draws until its offset is 2^63.'";
    desk.write(
        "gate.toml",
        format!("baseline = 'flashinfer==0.7.6.post1'\ncandidate = '{NEWEST}'\n[[waive]]\n{waiver}"),
    );
    desk.run(0, "gate gate.toml").says("1 waived").says("the softcap sampler");
}
