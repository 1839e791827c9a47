use std::collections::BTreeSet;

use evidence::LineStatus::{self, *};
use proptest::prelude::*;
use samplegate_ptx::Readings;

use super::*;
use crate::source::Source;
use crate::tree::Tree;

const SAMPLER: &str = include_str!("../../patches/sampler.cu");
const SORT: &str = include_str!("../../patches/honest/sort.py");

fn survey(file: &str, old: &str, new: &str) -> Survey {
    let [old, new] = [old, new].map(|text| Tree::from([(file.to_owned(), text.into())]));
    Survey::new(Purpose::Gate, &new, &old, Scope::default(), &BTreeSet::from([file.into()]))
}

/// Each demanded line, with a minus sign where it stands for a deletion.
fn demanded(file: &str, old: &str, new: &str) -> Vec<i64> {
    let signed = |demand: &survey::Demand| i64::from(demand.line) * if demand.is_place { -1 } else { 1 };
    survey(file, old, new).demands.iter().map(signed).collect()
}

fn probed(file: &str, text: &str) -> String {
    let source = instrumented(&survey(file, "", text), &Source::single_file("", file, text)).unwrap();
    let text = String::from_utf8(source.tree[file].clone()).unwrap();
    text.trim_start_matches(CPP_PRELUDE).replace("samplegate_probes::", "").replace("_probes.", "")
}

/// The statuses of a new file's lines. The statements of `ran` ran, and each term had the outcomes that are listed.
fn statuses(
    file: &str,
    text: &str,
    ran: &[u32],
    outcomes: &[(&str, bool)],
) -> Vec<(u32, LineStatus, String)> {
    let (survey, mut readings, mut seen) = (survey(file, "", text), Readings::default(), Seen::default());
    for statement in survey.outline.statements.iter().filter(|one| ran.contains(one.extent.start())) {
        statement
            .marker
            .iter()
            .zip(statement.probe)
            .for_each(|(_, probe)| readings.entry(probe).record(true, [0.0; 2]));
        statement
            .probe
            .into_iter()
            .filter(|_| file.ends_with(".py"))
            .for_each(|probe| readings.entry(probe).record(true, [0.0; 2]));
    }
    for term in
        survey.outline.conditions.iter().flat_map(|one| one.root.leaves().into_iter().chain([&one.root]))
    {
        let own = outcomes.iter().filter(|(text, _)| *text == term.text);
        own.for_each(|&(_, outcome)| readings.entry(term.probe).record(outcome, [1.0, 2.0]));
    }
    seen.add(0, &readings);
    seen.files.insert(file.into());
    let spans = account(&survey, &seen, |_| "case".into()).remove(0).spans;
    spans
        .into_iter()
        .filter(|span| span.status != Run)
        .map(|span| (span.first, span.status, span.note))
        .collect()
}

#[test]
fn comments_spacing_and_line_ends_change_no_code() {
    let old = "void f(int a) {\n    g(a);  // one\n}\n";
    assert!(demanded("a.cu", old, "/* new */\r\nvoid f(int a) {\r\n  g( a );  // two\r\n}\r\n").is_empty());
    assert!(
        demanded("a.py", "def f():\n    return 1\n", "def f():\n    \"\"\"Why.\"\"\"\n    return 1  # one\n")
            .is_empty()
    );
}

#[test]
fn a_deletion_counts_through_its_place() {
    let old = "void f(int a) {\n    if (a) {\n        g();\n        h();\n    }\n    i();\n}\n";
    assert_eq!(demanded("a.cu", old, &old.replace("        g();\n", "")), [-3]);
    assert_eq!(demanded("a.cu", old, &old.replace("        h();\n", "")), [-3]);
    assert_eq!(demanded("a.cu", old, &old.replace("        g();\n", "/*\n        g();\n*/\n")), [-6]);
    assert!(demanded("a.cu", &format!("{old}void unused() {{\n    j();\n}}\n"), old).is_empty());
    let nested = "def f(a):\n    if a:\n        g()\n        h()\n";
    assert_eq!(demanded("a.py", nested, &nested.replace("        h", "    h")), [-4]);
}

#[test]
fn probes_go_around_conditions_and_never_into_constants() {
    let without_ids = |text: String| text.replace(|c: char| c.is_ascii_digit(), "");
    assert_eq!(
        without_ids(probed("a.cu", "void f(int a) { constexpr bool b = A < B; if (a < n && !p) return; }")),
        "void f(int a) {at<>();  at<>(); constexpr bool b = A < B; if (test<>(bool((test<>(bool((left<>((a)) < n))) \
         && test<>(bool((!test<>(bool((p)))))))))) {at<>(); return;} }"
    );
    assert_eq!(
        without_ids(probed("a.py", "def f(a):\n    if b < a <= c: return\n")),
        "def f(a):\n    if test(, (compared(, , operand(, (b)) < operand(, (a)) <= operand(, (c))))): at(); return\n"
    );
}

#[test]
fn a_line_names_the_outermost_guard_that_never_held() {
    let text = "void f(int k) {\n    if (k < 0) {\n        if (k < -5) g();\n    }\n    assert(k);\n}\nvoid dead() {\n    g();\n}\n";
    let cause = || "`k < 0` was never true".to_owned();
    let lines = statuses("a.cu", text, &[1], &[("k < 0", false)]);
    assert_eq!(lines[..2], [(2, Unreached, cause()), (3, Unreached, cause())]);
    assert_eq!(lines[2].1, NotSamplerCode);
    assert_eq!(lines[4], (8, Unreached, "nothing called `dead`".into()));
}

#[test]
fn a_switch_excuses_only_the_outcomes_that_it_prevents() {
    let status = |condition: &str, outcomes: &[(&str, bool)]| {
        let text = format!("FAST = os.getenv(\"FAST\")\ndef f(k):\n    if {condition}:\n        g()\n");
        statuses("a.py", &text, &[1, 2, 3], &[outcomes, &[(condition, false)]].concat()).pop().unwrap().1
    };
    assert_eq!(status("FAST", &[]), SwitchedOff);
    assert_eq!(status("k > 5 and FAST", &[("k > 5", true), ("FAST", false)]), SwitchedOff);
    assert_eq!(status("FAST or k > 5", &[("FAST", false), ("k > 5", false)]), Unreached);
    assert_eq!(status("not FAST and k > 5", &[("FAST", false), ("k > 5", false)]), Unreached);
}

#[test]
fn a_branch_that_only_raises_need_not_be_taken() {
    let text = "def f(k):\n    if k < 0:\n        message = str(k)\n        raise ValueError(message)\n    return k\n";
    let lines = statuses("a.py", text, &[1, 2, 5], &[("k < 0", false)]);
    assert_eq!(lines.iter().map(|line| line.1).collect::<Vec<_>>(), [NotSamplerCode]);
}

#[test]
fn no_damage_makes_it_panic() {
    let cuda = "#define M(a) if (a) \\\n return\n#if X\ntemplate <int N> __global__ void __align__(8) f(int é) { do { D(a, { if constexpr (N) b = c ? 1 << 4 : 0x1f; }) } while (é < 2); switch (a) { case 1: ; } }\n#else\nstruct S { int a; };\n#endif";
    let python = "@triton.jit\ndef f(é):\n    'doc'\n    if 1 < é <= 3 and not b: return\n    elif c:\n        x = where(a, b, c) if d else [e for e in f if e]\n    try: g()\n    except E: raise\n";
    for (file, text) in [("a.cu", cuda), ("a.py", python)] {
        crate::fuzz::survives(text.as_bytes(), |bytes| {
            let damaged = String::from_utf8_lossy(bytes);
            let survey = survey(file, text, &damaged);
            account(&survey, &Seen::default(), |_| String::new());
            instrumented(&survey, &Source::single_file("", file, bytes)).unwrap();
        });
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: proptest::test_runner::RngSeed::Fixed(13), ..Default::default() })]

    /// Wherever a statement is inserted, it is unreached if no probe fired.
    #[test]
    fn a_new_statement_that_never_ran_is_unreached(at in 0.0..1.0_f64, is_python: bool) {
        let (file, text, end) = if is_python { ("a.py", SORT, ")") } else { ("a.cu", SAMPLER, ");") };
        let mut lines: Vec<_> = text.lines().map(String::from).collect();
        let is_statement = |line: &str| line.starts_with("    ") && line.ends_with(end) && line.contains(" = ") && !line.contains("return");
        let places: Vec<_> = (0..lines.len()).filter(|&at| is_statement(&lines[at])).collect();
        let place = places[(at * places.len() as f64) as usize];
        let indent = lines[place].len() - lines[place].trim_start().len();
        lines.insert(place + 1, format!("{}added({end}", " ".repeat(indent)));
        let survey = survey(file, text, &(lines.join("\n") + "\n"));
        let spans = account(&survey, &Seen::default(), |_| String::new()).remove(0).spans;
        prop_assert_eq!(spans.iter().map(|span| (span.first, span.status)).collect::<Vec<_>>(), [(place as u32 + 2, Unreached)]);
    }
}
