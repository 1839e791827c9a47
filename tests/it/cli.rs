use crate::support::Desk;

#[test]
fn every_verb_has_an_example_and_a_completion() {
    let desk = Desk::new();
    let completions = desk.run(0, "completions bash");
    for verb in
        "gate audit sample bench replay cases faults verify sign compose exec init setup doctor gpu-check pack schema completions"
            .split(' ')
    {
        desk.run(0, &format!("{verb} --help")).says("Example");
        completions.says(verb);
    }
    desk.run(2, "audit sampler.txt").says("is not a sampler");
    desk.run(2, "audit missing.cu").says("missing.cu");
    desk.run(2, "gate --baseline sampler.cu").says("nothing to compare");
}

#[test]
fn init_writes_gates_that_run_and_every_commented_key_is_real() {
    let desk = Desk::new();
    desk.run(0, "init python p && samplegate gate p/gate.toml --cases sharp/deep");
    desk.run(2, "init cuda p").says("exists already");
    desk.run(0, "init vllm v");
    desk.run(2, "gate v/gate.toml").says("pip install vllm");
    // With every key uncommented, it fails only at the first pin.
    desk.sh(2, "sed -i -E 's/^# (\\[?[a-z_.]+(\\]| = ))/\\1/' p/gate.toml; samplegate gate p/gate.toml")
        .says("the gate file pins ...");
}

#[test]
fn doctor_says_what_is_there_and_how_to_get_the_rest() {
    let printed = Desk::new().run(0, "doctor");
    let line =
        |name: &str| printed.0.lines().find(|line| line.trim_start().starts_with(name)).unwrap().to_owned();
    assert!(["C++", "NVRTC", "numpy", "triton"].iter().all(|name| line(name).contains(" ok ")));
    assert!(line("vllm").contains("missing") && line("vllm").contains("pip install vllm"));
}

#[test]
fn cases_are_listed_with_what_they_expose() {
    let printed = Desk::new().run(0, "cases forced ordinary");
    assert_eq!(
        printed
            .says("forced/b64-v154856-1e9-over-0.6")
            .says("ordinary/b4-v131072-seed58231")
            .0
            .lines()
            .count(),
        17
    );
}

#[test]
fn colour_and_the_progress_bar_are_for_terminals() {
    let desk = Desk::new();
    let on_terminal =
        "python -c 'import pty, sys; pty.spawn(sys.argv[1:])' samplegate audit reference --cases top-k/1";
    desk.sh(0, &format!("env -u NO_COLOR TERM=xterm {on_terminal}")).says("\x1b[32m");
    desk.sh(0, &format!("NO_COLOR=1 TERM=xterm {on_terminal}")).lacks("\x1b[32m");
    desk.run(0, "audit reference --cases top-k/1").says("[0/1] top-k/1\n").lacks("\x1b").lacks("\r");
}
