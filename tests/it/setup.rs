//! `setup`, and releases that are named by their version.

use std::net::TcpListener;

use crate::support::{Desk, tool, wheel};

/// The tests' pip sees only the wheels in this folder of the desk.
const LOCAL_INDEX: &str = "export SAMPLEGATE_CACHE=$PWD/cache PIP_NO_INDEX=1 PIP_FIND_LINKS=index;";

/// Settings under which pip asks an index that hangs up on it.
fn with_no_network() -> String {
    let index = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = index.local_addr().unwrap();
    std::thread::spawn(move || index.incoming().for_each(drop));
    format!(
        "unset PIP_EXTRA_INDEX_URL PIP_FIND_LINKS; export SAMPLEGATE_CACHE=$PWD/cache PIP_CONFIG_FILE=/dev/null \
         no_proxy=127.0.0.1 NO_PROXY=127.0.0.1 PIP_INDEX_URL=http://{address}/simple;"
    )
}

#[test]
fn a_second_setup_only_prints_the_python() {
    let desk = Desk::new();
    let printed = desk.sh(0, "PIP_NO_INDEX=1 samplegate setup");
    assert_eq!(printed.0.trim_end(), tool("cache/python/bin/python").to_str().unwrap());
    desk.run(0, "doctor").says(printed.0.trim_end()).lacks("samplegate setup");
}

#[test]
fn with_no_network_the_cause_is_named_and_nothing_is_left() {
    let (desk, offline) = (Desk::new(), with_no_network());
    desk.sh(2, &format!("{offline} samplegate setup")).says("pip cannot reach the package index");
    desk.sh(2, &format!("{offline} samplegate audit vllm==0.35.0"))
        .says("cannot fetch vllm 0.35.0: pip cannot reach the package index");
    assert_eq!(desk.sh(0, "find cache -mindepth 1 ! -name '*.lock'").0, "cache/wheels\n");
    desk.sh(0, &format!("{offline} samplegate doctor")).says("To get what it lacks, run `samplegate setup`.");
}

#[test]
fn a_release_is_fetched_once_and_again_if_it_is_damaged() {
    let desk = Desk::new();
    let wheel = wheel("flashinfer_python-0.7.8");
    desk.sh(0, &format!("mkdir index; ln -s {wheel:?} index"));
    // With a Python that lacks torch, so that it ends once the release is read.
    let audit = |before: &str, version: &str| {
        desk.sh(
            2,
            &format!("{LOCAL_INDEX} {before} samplegate audit 'flashinfer=={version}' --python python"),
        )
    };
    audit("ulimit -f 9000;", "0.7.8").says("there is no room on the disk");
    assert_eq!(desk.sh(0, "find cache/wheels -mindepth 1 ! -name '*.lock'").0, "");
    audit("", "0.7.8").says("Fetching").says("FlashInfer needs torch").says("samplegate setup");
    audit("", "0.7.8.0").lacks("Fetching").says("FlashInfer needs torch");
    audit("truncate -s 5000 cache/wheels/*.whl;", "0.7.8").says("Fetching").says("FlashInfer needs torch");
    audit("", "9.9").says("no wheel of flashinfer-python==9.9; its newest are 0.7.8");
    audit("", "0.7.*").says("is not one release");
}

#[test]
fn a_python_sampler_stays_in_python3_unless_that_cannot_load_it() {
    let desk = Desk::new();
    let audit = "audit sampler.py --suite quick --cases top-k/1";
    // Only python3 has SciPy, and only the set-up's Python has torch.
    for module in ["scipy", "torch"] {
        desk.write("sampler.py", format!("import {module}\n{}", desk.read("sort.py")));
        desk.run(0, audit);
    }
    let stays = "import scipy\n'''\nimport torch\n'''";
    for start in [stays, "import os, torch as t"] {
        desk.write("sampler.py", format!("{start}\n{}", desk.read("sort.py")));
        desk.run(0, audit);
    }
    desk.run(2, &format!("{audit} --python python3")).says("there is no Python module `torch`");
}
