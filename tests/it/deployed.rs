//! `exec` and `verify --root`: the sampler that is deployed must be the one that passed.

use crate::support::{Desk, Printed, wheel};

const EXEC: &str = "samplegate exec --cases top-k/1 --allow-no-gpu";
const PACKAGE: &str = "--baseline stock/pkg/main.py --patch fix.patch";

/// `stock` and `fixed` hold a package whose main file is the same, and `fix.patch` leads from one to the other.
fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("stock/pkg/__init__.py", "");
    desk.write("stock/pkg/main.py", "from pkg.core import mask\n");
    desk.sh(0, "cp sort.py stock/pkg/core.py; cp -r stock fixed");
    desk.edit("sort.py", "fixed/pkg/core.py", "[:k]", "[0:k]");
    desk.sh(1, "diff -u --label a/pkg/core.py --label b/pkg/core.py {stock,fixed}/pkg/core.py > fix.patch");
    desk.write("server.py", "from pkg.main import mask\nopen('started', 'w')\n");
    desk
}

#[track_caller]
fn refused(desk: &Desk, line: &str) -> Printed {
    let printed = desk.sh(2, line);
    printed.says("the command was not started");
    assert!(!desk.path("started").exists());
    printed
}

#[track_caller]
fn started(desk: &Desk, line: &str) -> Printed {
    desk.sh(0, &format!("{line}; rm started"))
}

#[test]
fn exec_follows_a_command_to_the_package_that_it_would_import() {
    let desk = desk();
    desk.sh(0, "python -m venv --without-pip venv; python -c 'import numpy as n; print(n.__path__[0] + \"/..\")' > $(echo venv/lib/*/site-packages)/numpy.pth");
    desk.write("bin/serve", format!("#!/usr/bin/env python\n{}", desk.read("server.py")));
    desk.write(
        "bin/long",
        format!("#!/bin/sh\n'''exec' \"python\" \"$0\" \"$@\"\n' '''\n{}", desk.read("server.py")),
    );
    let wrapper = "#!/bin/bash\nset -euo pipefail\nHERE=\"$(cd \"$(dirname \"$0\")\" && pwd)\" # bin\n\
        export PYTHONPATH=\"$HERE/../$1${PYTHONPATH:+:$PYTHONPATH}\"\necho starting >&2\nexec python server.py\n";
    desk.write("bin/wrapper", wrapper);
    desk.write("bin/entry", "#!/bin/sh\n. venv/bin/activate\nexec \"$@\"\n");
    desk.sh(0, "chmod +x bin/*; cp server.py stock; cp server.py fixed");
    let commands = [
        "env PYTHONPATH=WHICH python server.py",
        "env PYTHONPATH=WHICH nohup python -um server",
        "env PYTHONPATH=WHICH bin/serve",
        "env PYTHONPATH=WHICH bin/long",
        "python WHICH/server.py",
        "sh -c 'cd WHICH && python -c \"import pkg.main; open(\\\"../started\\\", \\\"w\\\")\" 2>&1 | tee log'",
        "bin/wrapper WHICH",
    ];
    for command in commands {
        // The gate's own PYTHONPATH points at the other copy.
        let line = |which, other| {
            format!("PYTHONPATH={other} {EXEC} {PACKAGE} -- {}", command.replace("WHICH", which))
        };
        refused(&desk, &line("stock", "fixed")).says("stock/pkg/core.py is the baseline's").lacks("PASS");
        started(&desk, &line("fixed", "stock")).says("finds the candidate at");
    }
    desk.sh(0, "cp -r stock/pkg venv/lib/*/site-packages");
    for command in ["venv/bin/python -E server.py", "bin/entry python -I server.py"] {
        refused(&desk, &format!("PYTHONPATH=fixed {EXEC} {PACKAGE} -- {command}"))
            .says("site-packages/pkg/core.py");
    }
}

#[test]
fn exec_fails_closed_where_it_cannot_tell_and_takes_a_root() {
    let desk = desk();
    desk.write("moves.py", "import os, sys\nsys.path.insert(0, os.environ['WHERE'])\nopen('started', 'w')\n");
    for command in ["sh -c 'if true; then touch started; fi'", "touch started", "python moves.py"] {
        let line = |root| format!("WHERE=x PYTHONPATH=fixed {EXEC} {PACKAGE} {root} -- {command}");
        refused(&desk, &line("")).says("--root DIR");
        refused(&desk, &line("--root stock")).says("pkg/core.py");
        started(&desk, &line("--root fixed")).says("Not checked");
    }
    // `--root` does not override what the command is known to load.
    refused(&desk, &format!("PYTHONPATH=stock {EXEC} {PACKAGE} --root fixed -- python server.py"));
}

#[test]
fn exec_checks_again_after_the_gate_and_looks_at_bytecode() {
    let desk = desk();
    let line = format!("PYTHONPATH=fixed {EXEC} {PACKAGE} -- python server.py");
    desk.write("fixed/pkg/__init__.py", "tampered = True\n");
    refused(&desk, &line)
        .says("PASS")
        .says("fixed/pkg/__init__.py is not the pkg/__init__.py that was gated");
    desk.sh(0, ": > fixed/pkg/__init__.py; python -m compileall -q --invalidation-mode unchecked-hash stock; cp -r stock/pkg/__pycache__ fixed/pkg");
    refused(&desk, &line).says("core.py has a .pyc");
}

#[test]
fn exec_refuses_a_loose_sampler_only_with_a_stale_copy_in_reach() {
    let desk = desk();
    desk.sh(0, "cp fixed/pkg/core.py new.py; mkdir app; cp new.py app/sort.py");
    let (patched, replaced) =
        ("--baseline sort.py --patch fix.patch", "--baseline sort.py --candidate new.py");
    let importing = |module| format!("python -c 'import {module}; open(\"started\", \"w\")'");
    for samplers in [patched, replaced] {
        refused(&desk, &format!("{EXEC} {samplers} -- {}", importing("sort")))
            .says("sort.py is the baseline's");
        refused(&desk, &format!("{EXEC} {samplers} -- sh -c 'for x in 1; do python -m sort; done'"))
            .says("sort.py");
        started(&desk, &format!("{EXEC} {samplers} -- touch started")).says("Not checked");
        desk.write("app/server.py", "import sort\nopen('started', 'w')\n");
        started(&desk, &format!("{EXEC} {samplers} -- python app/server.py")).says("app/sort.py");
    }
    started(&desk, &format!("{EXEC} {replaced} -- {}", importing("new"))).says("finds the candidate");
    desk.write("far/server.py", "import sys\nsys.path.insert(0, '../stock/pkg')\n");
    refused(&desk, &format!("cp sort.py stock/pkg; {EXEC} {replaced} -- python far/server.py"))
        .says("pkg/sort.py");

    let kernel = format!("{EXEC} --baseline sampler.cu --patch split-topp.patch");
    refused(&desk, &format!("{kernel} -- python -c 'open(\"sampler.cu\")'"))
        .says("sampler.cu is the baseline's");
    refused(&desk, &format!("{kernel} -- gzip -k sampler.cu")).says("sampler.cu is the baseline's");
}

#[test]
fn exec_refuses_a_server_that_would_import_a_stock_engine() {
    let desk = Desk::new();
    let engines = [
        ("vllm", "vllm-0.30.0", "vllm/v1/sample/ops/topk_topp_triton.py", ""),
        ("flashinfer", "flashinfer_python-0.7.8", "include/flashinfer/sampling.cuh", "flashinfer/data/"),
    ];
    for (engine, release, file, place) in engines {
        let unpack = "import sys, zipfile as z; w = z.ZipFile(sys.argv[1]); \
            w.extractall('site', [n for n in w.namelist() if 'sampl' in n or n.endswith(('__init__.py', 'ffi_utils.h'))])";
        desk.sh(0, &format!("python -c \"{unpack}\" {:?}", wheel(release)));
        desk.sh(1, &format!("(cat site/{place}{file}; echo) | diff -u --label a/{file} --label b/{file} site/{place}{file} - > fix.patch"));
        let exec = format!("PYTHONPATH=site {EXEC} --python python --baseline {engine} --patch fix.patch --");
        refused(&desk, &format!("{exec} python -m {engine}"))
            .says(&format!("site/{place}{file} is the baseline's"));
        refused(&desk, &format!("{exec} python -E -c pass")).says("--root DIR");
    }
}

#[test]
#[ignore = "long: scripts/test-long runs it"]
fn a_patched_vllm_is_started_and_verified_where_there_is_no_flashinfer() {
    let (desk, file) = (Desk::new(), "vllm/v1/sample/ops/topk_topp_triton.py");
    std::os::unix::fs::symlink(wheel("vllm-0.35.0"), desk.path("35.whl")).unwrap();
    desk.sh(0, "python -c \"import zipfile as z; w = z.ZipFile('35.whl'); w.extractall('site', [n for n in w.namelist() if n.endswith('.py')])\"");
    desk.sh(1, &format!("cp site/{file} old; echo '# Reviewed.' >> site/{file}; diff -u --label a/{file} --label b/{file} old site/{file} > fix.patch"));
    let exec = "samplegate exec --baseline vllm:35.whl --patch fix.patch --suite quick --cases top-k/1 --allow-no-gpu --out b";
    started(&desk, &format!("{exec} -- env PYTHONPATH=site python -c 'open(\"started\", \"w\")'"))
        .says("finds the candidate");
    for root in ["site", "site/vllm"] {
        desk.run(0, &format!("verify b --root {root}"));
    }
}

#[test]
fn a_pause_does_not_count_against_the_timeout_of_exec() {
    let desk = Desk::new();
    let (waits, go) = (desk.path("waits"), desk.path("go"));
    let wait = format!(
        "import os, time\nopen({waits:?}, 'w')\nwhile not os.path.exists({go:?}): time.sleep(0.05)\n"
    );
    desk.write("slow.py", wait + &desk.read("sort.py"));
    let exec = format!("{EXEC} --baseline reference --candidate slow.py --timeout 20 -- touch started");
    started(
        &desk,
        &format!(
            "{exec} & for _ in {{1..300}}; do [[ -e waits ]] && break; sleep 0.1; done; kill -STOP $!; sleep 21; touch go; kill -CONT $!; wait $!"
        ),
    );
}

#[test]
fn verify_names_every_copy_of_the_baseline_and_no_bystander() {
    let desk = desk();
    desk.run(0, &format!("gate {PACKAGE} --cases top-k/1 --out b"));
    desk.write("clean/venv/site-packages/other/main.py", "print()\n");
    desk.write("clean/venv/site-packages/other/__init__.py", "");
    desk.sh(0, "cp -r fixed clean/app; cp -r b clean/evidence; cp fixed/pkg/main.py clean/spare.py; ln -s .. clean/app/up; ln -s app clean/current");
    let stale = [
        ("cp -r stock t/old", "old/pkg/core.py", true),
        ("ln -s ../stock t/linked", "linked/pkg/core.py", true),
        ("echo \"$PWD/stock\" > t/venv/site-packages/pkg.pth", "stock/pkg/core.py", true),
        ("ln -sfn evidence/sources/baseline t/current", "current/pkg/core.py", true),
        ("cp -r stock t/old; touch t/old/seal.json", "old/pkg/core.py", true),
        ("cp -r fixed t/old; echo 'x = 1' > t/old/pkg/main.py", "old/pkg/main.py: changed", true),
        ("cp -r fixed t/old; rm t/old/pkg/core.py", "old/pkg/core.py: missing", true),
        ("cp stock/pkg/core.py t/renamed.txt", "renamed.txt is the baseline's pkg/core.py", false),
    ];
    for document in ["b", "b/identity.json"] {
        desk.run(0, &format!("verify {document} --root clean"))
            .says("app/pkg/main.py is the patched sampler");
        desk.run(0, &format!("verify {document} --root fixed/pkg"));
        for (change, named, _) in
            stale.iter().filter(|(.., identity_knows)| *identity_knows || document == "b")
        {
            desk.sh(1, &format!("rm -rf t; cp -a clean t; {change}; samplegate verify {document} --root t"))
                .says(named);
        }
    }
}

#[test]
fn verify_finds_the_baseline_of_a_version_1_bundle_beside_a_good_copy() {
    let desk = Desk::new();
    desk.sh(0, "cp -r \"$REPO\"/tests/fixtures/v1/{pass,signed} .; mkdir -p t/app t/site-packages/data");
    desk.write("t/site-packages/data/sampler.py", "class Sampler: ...\n");
    for (bundle, new, old) in [("pass", "sampler.py", "sampler.py"), ("signed", "greedy.py", "old.py")] {
        for document in [bundle.to_owned(), format!("{bundle}/identity.json")] {
            let verify = format!("samplegate verify {document} --root t");
            desk.sh(0, &format!("rm -f t/*.py t/app/*; cp {bundle}/sources/candidate/{new} t; {verify}"));
            desk.sh(1, &format!("cp {bundle}/sources/baseline/{old} t/app/served.py; {verify}"))
                .says("app/served.py is the baseline");
            desk.sh(1, &format!("mv t/app/served.py t/app/{old}; echo >> t/app/{old}; {verify}"))
                .says(&format!("app/{old}: changed"));
        }
    }
}
