//! The four documents as other tools write them, each against a tree.

use serde_json::json;

use crate::support::Desk;

#[test]
fn an_identity_confirms_that_the_deployed_sampler_is_the_patched_one() {
    let desk = Desk::new();
    desk.bundle("b");
    desk.sh(0, "mkdir -p deployed/kernels && cp sampler.cu deployed/kernels && cp b/kernel/sampler.cu deployed/backup.cu");
    for document in ["b", "b/identity.json"] {
        desk.run(1, &format!("verify {document} --root deployed"))
            .says("kernels/sampler.cu: changed: it is the baseline");
    }
    desk.sh(0, "cp b/kernel/sampler.cu deployed/kernels");
    desk.run(0, "verify b/identity.json --root deployed").says("is the patched sampler").says("not checked");
    desk.run(3, "verify b/identity.json").says("needs --root");
    desk.run(0, "verify b/build-receipt.json --root b").says("sources/candidate matches");
    desk.run(0, "verify b/composition-manifest.json --root deployed/kernels");
    desk.run(0, "verify b/kernel/metadata.json");

    desk.sh(0, "mkdir served; cp -r b served/evidence; cp sampler.cu served/top-p.cu");
    desk.run(1, "verify b --root served").says("top-p.cu is the baseline");

    let foreign = json!({"schema": "x", "runtime": {"patched_sampler_sha256": desk.sha256("sort.py")}, "helpers": {"Dockerfile": "0"}, "configured_model": "m"});
    desk.write("foreign.json", foreign.to_string());
    desk.run(0, "verify foreign.json --root .")
        .says("sort.py is the patched sampler")
        .says("not in the tree: Dockerfile");
    desk.run(1, "verify foreign.json --root deployed").says("missing");
}

#[test]
fn a_receipt_hashes_trees_by_path_component() {
    let desk = Desk::new();
    ["t/src/a/b.cu", "t/src/a-b.cu", "t/opt/m.so"].iter().for_each(|path| desk.write(path, path));
    desk.write(
        "listing",
        format!("a/b.cu {}\na-b.cu {}\n", desk.sha256("t/src/a/b.cu"), desk.sha256("t/src/a-b.cu")),
    );
    let modules = json!({"m": {"path": "/opt/m.so", "sha256": desk.sha256("t/opt/m.so")}});
    let receipt = json!({"label": "MEASURED", "modules": modules, "source_tree_sha256": {"src": desk.sha256("listing")}, "compiler_wheels": {"c.whl": "0"}});
    desk.write("receipt.json", receipt.to_string());
    desk.run(0, "verify receipt.json --root t")
        .says("source tree src matches")
        .says("c.whl, which is not in the tree");
    desk.sh(0, "echo >> t/opt/m.so; touch t/src/new");
    desk.run(1, "verify receipt.json --root t").says("opt/m.so: changed").says("src: changed");
}

#[test]
fn kernel_metadata_of_another_dialect_is_read_and_every_violation_named() {
    let desk = Desk::new();
    ["k/a.wgsl", "k/b.wgsl", "k/__pycache__/x.pyc", "k/metadata.json.sigstore"]
        .iter()
        .for_each(|path| desk.write(path, "x"));
    let hash = desk.sh(0, "python -c \"import base64, hashlib; print(base64.b64encode(hashlib.sha512(b'x').digest()).decode())\"").0;
    let digest = json!({"algorithm": "sha512", "files": {"a.wgsl": hash.trim(), "b.wgsl": hash.trim()}});
    desk.write(
        "k/metadata.json",
        json!({"name": "Any.Name", "digest": digest, "webgpu": {"variants": {"v": ["a.wgsl"]}}}).to_string(),
    );
    desk.run(0, "verify k/metadata.json --root k").says("2 files");
    desk.sh(0, "echo >> k/a.wgsl; mv k/b.wgsl k/c.wgsl");
    desk.run(1, "verify k").says("a.wgsl: changed").says("b.wgsl: missing").says("c.wgsl: extra");
}

#[test]
fn a_document_cannot_reach_outside_its_root() {
    let desk = Desk::new();
    desk.write(
        "manifest.json",
        json!({"steps": [], "files": [{"path": "../sort.py", "sha256": desk.sha256("sort.py")}]}).to_string(),
    );
    desk.run(1, "verify manifest.json --root tmp").says("../sort.py: missing");
    desk.run(2, "verify sort.py").says("sort.py");
}
