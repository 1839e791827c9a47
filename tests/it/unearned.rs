//! A gate must not pass through a loophole in the rule, or through a fault of the machine.

use crate::support::{Desk, labels};

const CASES: &str = "--suite quick --cases top-k/1,top-k/33,top-k/257";

/// sort.py, with a line at the top of the function that picks a row's tokens.
fn with_line(desk: &Desk, name: &str, line: &str) {
    let top = "    ids = np.argsort(";
    desk.edit("sort.py", name, top, &format!("    import os, time\n    {line}\n{top}"));
}

#[test]
fn a_baseline_that_gives_no_answer_is_no_licence() {
    let desk = Desk::new();
    with_line(&desk, "greedy.py", "k = 1 if k == 257 else k");
    for silence in ["time.sleep(60)", "os.abort()", "raise KeyError", "return np.zeros(0, int), np.zeros(0)"]
    {
        with_line(&desk, "old.py", &format!("if k == 257: {silence}"));
        let gate = format!("gate --baseline old.py {CASES} --call-timeout 2");
        desk.run(1, &format!("{gate} --candidate greedy.py")).says("regressed").says("keeps too few");
        desk.run(0, &format!("{gate} --candidate sort.py --must-fix top-k/257"));
    }
}

#[test]
fn a_defect_that_the_baseline_shows_elsewhere_is_not_new_where_it_crashes() {
    let desk = Desk::new();
    with_line(&desk, "old.py", "k = os.abort() if k == 257 else k + 1");
    with_line(&desk, "same.py", "k += 1");
    with_line(&desk, "worse.py", "k += 2000 if k == 257 else 1");
    let gate = "gate --baseline old.py --suite quick --cases top-k/257,top-k/1025";
    desk.run(0, &format!("{gate} --candidate same.py --out b"));
    assert_eq!(labels(&desk.json("b/results.json"), "top-k/257"), ["still_failing"; 2]);
    desk.run(1, &format!("{gate} --candidate worse.py"));
}

#[test]
fn a_baseline_that_crashes_in_the_battery_excuses_no_bias() {
    let desk = Desk::new();
    let line = "        uniform = ";
    desk.edit("sort.py", "old.py", line, &format!("        assert n < 5000\n{line}"));
    desk.edit("sort.py", "new.py", line, &format!("        weights[0] *= 1.5\n{line}"));
    desk.run(1, "gate --baseline old.py --candidate new.py --suite quick --cases draws/top-k,top-k/1")
        .says("regressed");
}

#[test]
fn a_fault_that_does_not_repeat_is_not_fixed() {
    let desk = Desk::new();
    let mark = desk.path("crashed");
    with_line(&desk, "old.py", &format!("if not os.path.exists({mark:?}): open({mark:?}, 'w'); os.abort()"));
    for case in ["top-k/33", "draws/top-k"] {
        desk.run(
            3,
            &format!(
                "gate --baseline old.py --candidate sort.py --suite quick --cases {case} --must-fix {case}"
            ),
        )
        .says("does not reproduce");
        desk.sh(0, "rm crashed");
    }
}

#[test]
fn a_row_that_both_get_wrong_may_not_become_more_harmful() {
    let desk = Desk::new();
    with_line(&desk, "lax.py", "k = len(row) if k == 257 else k");
    with_line(&desk, "greedy.py", "k = 1 if k == 257 else k");
    desk.run(1, &format!("gate --baseline lax.py --candidate greedy.py {CASES}")).says("regressed");

    // On rows that both get wrong, a different choice among equal logits is not a regression.
    desk.edit("sort.py", "any.py", "SEMANTICS = ", "UNUSED = ");
    desk.edit("any.py", "low.py", "[:k]", "[: k + 1]");
    desk.edit(
        "low.py",
        "high.py",
        "np.argsort(-row, kind=\"stable\")",
        "np.argsort(row, kind=\"stable\")[::-1]",
    );
    desk.run(0, "gate --baseline low.py --candidate high.py --suite quick --cases 'ties/*/top-k'")
        .says("still failed");
}

#[test]
fn a_candidate_may_drop_an_ability_or_change_its_semantics_only_if_the_gate_file_says_so() {
    let desk = Desk::new();
    let without = |parameter: &str, neutral: &str| {
        let text = desk.read("sort.py");
        let (helpers, functions) = text.split_at(text.find("def mask").unwrap());
        let functions = functions
            .replace(&format!(", {parameter}: Any"), "")
            .replace(&format!(", {parameter}"), &format!(", 0 * p + {neutral}"));
        format!("{helpers}{functions}")
    };
    let changes = [
        ("temperature", without("temperature", "1"), "no longer takes the temperature"),
        ("min_p", without("min_p", "0"), "no longer takes min-p"),
        ("sample", desk.read("sort.py").split("def sample(").next().unwrap().to_owned(), "no longer draws"),
        (
            "ties_p",
            desk.read("sort.py").replace("\"ties_p\": \"lowest_id\"", "\"ties_p\": \"any\""),
            "declares ties_p",
        ),
    ];
    let gate =
        "baseline = 'sort.py'\ncandidate = 'new.py'\nsuite = 'quick'\ncases = ['temperature', 'min-p']\n";
    for (name, text, what) in changes {
        desk.write("new.py", text);
        desk.write("gate.toml", format!("{gate}accept = 'order'"));
        desk.run(3, "gate gate.toml").says(what).says(&format!("accept = [\"{name}\"]"));
        desk.write("gate.toml", format!("{gate}accept = ['{name}']"));
        desk.run(0, &format!("gate gate.toml --out {name}")).says("Accepted by the gate file");
        desk.run(0, &format!("verify {name}"));
    }
    desk.run(0, "gate --baseline new.py --candidate sort.py --cases top-k/1").says("which is stricter");
    desk.write("gate.toml", format!("{gate}accept = 'temprature'"));
    desk.run(2, "gate gate.toml").says("temprature");
}

#[test]
fn every_one_of_the_users_rows_is_judged_on_a_slow_sampler() {
    let desk = Desk::new();
    std::os::unix::fs::symlink(crate::support::wheel("vllm-0.35.0"), desk.path("35.whl")).unwrap();
    desk.sh(0, "python -c \"import numpy as n; n.save('rows.npy', n.random.default_rng(0).normal(size=(19, 1024)).astype('f4'))\"");
    desk.sh(0, "samplegate audit vllm:35.whl --python python --suite quick --logits rows.npy --cases 'logits/*/top-k' --out b || test $? = 1");
    assert_eq!(desk.json("b/results.json")["cases"][0]["batch"], 19);
}

#[test]
fn a_worker_that_is_killed_once_is_tried_again_on_either_side() {
    let desk = Desk::new();
    let mark = desk.path("killed");
    let once =
        format!("if k == 257 and not os.path.exists({mark:?}): open({mark:?}, 'w'); os.kill(os.getpid(), 9)");
    with_line(&desk, "once.py", &once);
    with_line(&desk, "greedy.py", "k = 1 if k == 257 else k");
    desk.run(1, &format!("gate --baseline once.py --candidate greedy.py {CASES}")).lacks("SIGKILL");
    let waiver = "[[waive]]
lines = 'once.py'
reason = 'A call that is killed reports no line.'";
    desk.write(
        "gate.toml",
        format!(
            "baseline = 'sort.py'
candidate = 'once.py'
{waiver}"
        ),
    );
    desk.sh(0, &format!("rm killed; samplegate gate gate.toml {CASES}; test -e killed"));
}

#[test]
fn a_fault_of_the_machine_that_stays_is_nobodys_finding() {
    let desk = Desk::new();
    with_line(&desk, "greedy.py", "k = 1 if k == 257 else k");
    let hardships = [
        ("os.kill(os.getpid(), 9)", "SIGKILL"),
        ("os.kill(os.getpid(), 15)", "SIGTERM"),
        ("np.ones(1 << 30)", "allocate"),
    ];
    for (hardship, cause) in hardships {
        with_line(&desk, "hard.py", &format!("if k == 257: {hardship}"));
        for samplers in ["--baseline hard.py --candidate greedy.py", "--baseline sort.py --candidate hard.py"]
        {
            desk.sh(3, &format!("ulimit -v 6000000; samplegate gate {samplers} {CASES}"))
                .says("did not run")
                .says(cause);
        }
    }
}

#[test]
fn a_worker_with_no_room_for_the_batch_is_no_crash() {
    let desk = Desk::new();
    let cap = "import resource\nin_use = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()\n\
        resource.setrlimit(resource.RLIMIT_AS, (in_use + (24 << 20),) * 2)\n";
    desk.write("capped.py", desk.read("sort.py") + cap);
    desk.run(3, "audit capped.py --cases top-k/1,forced/b64-v154856-1e9").says("1 case did not run");
}

#[test]
fn a_pause_is_no_hang() {
    let desk = Desk::new();
    let pid = desk.path("pid");
    let slow = format!("open({pid:?}, 'w').write(str(os.getpid())); [time.sleep(0.01) for _ in range(20)]");
    with_line(&desk, "slow.py", &slow);
    let audit = "samplegate audit slow.py --suite quick --cases top-k/33 --call-timeout 2";
    desk.sh(0, &format!("{audit} --out plain"));
    // The worker may be continued after the harness, and it may be stopped alone.
    for (index, pause) in
        ["kill -STOP $! $worker; sleep 4; kill -CONT $!; sleep 3", "kill -STOP $worker; sleep 4"]
            .iter()
            .enumerate()
    {
        let start = "for _ in {1..3000}; do worker=$(cat pid 2>/dev/null) && [[ $worker ]] && break; sleep 0.01; done";
        desk.sh(0, &format!("rm pid; {audit} --out {index} & {start}; {pause}; kill -CONT $worker; wait $!; cmp plain/results.json {index}/results.json"));
    }
}
