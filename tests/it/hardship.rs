//! Interruptions and hostile surroundings. None may leave a process behind, damage a bundle or yield a pass.

use crate::support::{Desk, FORCED};

const SMALL: &str = "--baseline sampler.cu --patch split-topp.patch --cases scale/forced/top-p";
/// Waits for the stuck sampler to say that it has started, and later for it to be gone.
const WAIT: &str = "for _ in {1..600}; do [[ -s pids ]] && break; sleep 0.1; done";
const GONE: &str = "for pid in $(cat pids); do for _ in {1..100}; do grep -qs '^State:.[^Z]' /proc/$pid/status || continue 2; sleep 0.1; done; exit 77; done";

/// A sampler that writes down its process id and those of `children`, and then sleeps.
fn stuck(children: &str) -> Desk {
    let desk = Desk::new();
    let pids = desk.path("pids");
    let body =
        format!("open({pids:?}, 'w').write(' '.join(map(str, [os.getpid(), {children}]))); time.sleep(600)");
    desk.write("stuck.py", format!("import os, subprocess, time\ndef mask(logits, k, p):\n    {body}\n"));
    desk
}

#[test]
fn an_interrupted_run_leaves_nothing() {
    for (signal, code) in [("INT", 130), ("TERM", 143)] {
        let desk = stuck("subprocess.Popen(['sleep', '600']).pid");
        desk.sh(
            code,
            &format!("samplegate audit stuck.py --out runs/b & {WAIT}; kill -{signal} $!; wait $!"),
        );
        assert_eq!(desk.sh(0, &format!("{GONE}; find runs tmp -mindepth 1")).0, "");
    }
}

#[test]
fn a_run_that_is_killed_outright_takes_its_worker_along_and_leaves_no_bundle() {
    let desk = stuck("");
    desk.sh(137, &format!("samplegate audit stuck.py --out b & {WAIT}; kill -KILL $!; wait $!"));
    assert_eq!(desk.sh(0, &format!("{GONE}; test ! -e b; find . -name results.json")).0, "");
}

#[test]
fn under_nohup_a_hang_up_is_ignored() {
    let audit = "samplegate audit stuck.py --cases top-k/1 --call-timeout 2";
    stuck("").sh(1, &format!("nohup {audit} & {WAIT}; kill -HUP $!; wait $!"));
}

#[test]
fn a_worker_that_is_killed_again_and_again_leaves_the_run_inconclusive() {
    let desk = stuck("");
    desk.sh(3, "samplegate audit stuck.py --cases top-k/1 --call-timeout 30 & run=$!; while kill -0 $run 2>/dev/null; do kill -KILL $(cat pids) 2>/dev/null || true; sleep 0.1; done; wait $run").says("SIGKILL");
}

#[test]
fn a_disk_that_takes_no_more_is_an_error_and_no_bundle() {
    let desk = Desk::new();
    desk.bundle("earlier");
    desk.sh(2, "ulimit -f 8; samplegate audit reference --cases top-k --out b")
        .says("cannot write")
        .lacks("PASS");
    desk.sh(2, &format!("samplegate gate {SMALL} --out c > /dev/full")).says("standard output");
    desk.sh(0, "test ! -e b; samplegate verify earlier; test -z \"$(find . -name '.samplegate-*')\"");
}

#[test]
fn a_tight_cap_on_the_harness_itself_is_the_machines_fault() {
    let desk = Desk::new();
    // From the lowest limit at which the binary loads, through too little for threads, to too little for the
    // rows.
    let least = "for cap in $(seq 20000 2000 400000); do (ulimit -v $cap; samplegate --version) &>/dev/null && break; done";
    for more in [0, 2000, 6000, 20_000] {
        let audit = "samplegate audit reference --cases 'forced/b64*' --out b";
        desk.sh(3, &format!("{least}; ulimit -v $((cap + {more})); {audit}")).lacks("PASS");
    }
    assert!(!desk.path("b").exists());
}

#[test]
fn a_folder_that_is_taken_or_cannot_be_written_is_refused_before_any_work() {
    let desk = Desk::new();
    desk.bundle("b");
    desk.run(2, "gate --out b").says("never overwritten").lacks("[0/");
    desk.run(2, "gate --out /proc/samplegate").says("/proc/samplegate").lacks("[0/");
    desk.run(2, "gate --out sort.py").says("it is a file");
    desk.sh(2, "TMPDIR=/proc samplegate gate").says("cannot write in /proc");
    desk.sh(0, &format!("mkdir empty here linked; ln -s linked link; for out in empty link; do samplegate gate {SMALL} --out $out; done"));
    desk.sh(0, "cd here; samplegate audit reference --cases top-k/1 --out .; cd ..; for out in b empty here linked; do samplegate verify $out; done");
}

#[test]
fn two_runs_at_once_keep_apart() {
    let desk = Desk::new();
    let twice = |out| {
        format!(
            "export SAMPLEGATE_CACHE=$PWD/cache; for _ in 1 2; do (samplegate gate {SMALL} {out} >/dev/null 2>&1 && echo 0 || echo $?) & done | sort | xargs"
        )
    };
    desk.sh(0, &twice("")).says("0 0");
    desk.sh(0, "set -- results/*; test $# = 2; for bundle; do samplegate verify $bundle; done");
    desk.sh(0, &twice("--out b")).says("0 2");
    desk.run(0, "verify b");
}

#[test]
fn a_closed_pipe_changes_neither_the_bundle_nor_the_exit_code() {
    let desk = Desk::new();
    desk.sh(1, &format!("samplegate audit sampler.cu --cases {FORCED} --out b 2>&1 | true"));
    desk.sh(0, "samplegate verify b | true; samplegate cases | true; samplegate sample \"$REPO/harness/cases/real/gpt2.safetensors\" --ids | head -c1");
}

#[test]
fn exec_becomes_the_command_only_on_a_pass_in_time() {
    let desk = stuck("");
    desk.sh(7, &format!("samplegate exec {SMALL} --allow-no-gpu -- sh -c 'echo \"$$ $0\" > started; exit 7' '$(x) *' & echo \"$! \\$(x) *\" > expected; wait $!"));
    desk.sh(0, "cmp started expected; rm started; test -z \"$(ls -A tmp)\"");
    desk.run(2, &format!("exec {SMALL} -- touch started")).says("needs a real GPU");
    desk.write("gate.toml", "baseline = 'sampler.cu'\npatches = 'split-topp.patch'\ndevice = 'emulated'");
    desk.run(2, "exec gate.toml -- touch started").says("the gate file asks for emulation");
    desk.run(1, "exec --baseline reference --candidate sampler.cu --cases scale/forced --allow-no-gpu -- touch started");
    desk.run(3, "exec --baseline reference --candidate stuck.py --allow-no-gpu --timeout 3 -- touch started")
        .says("within 3 s");
    desk.run(2, &format!("exec {SMALL} --allow-no-gpu -- no-such-server")).says("no-such-server");
    desk.sh(0, &format!("test ! -e started; touch pids; {GONE}"));
}
