//! Coverage, comparisons and counts.

use samplegate_ptx::{Counts, Coverage, Number, Observe, Operands};

use crate::support::{Test, decode};

const BODY: &str = "setp.gt.u32 %p0, %t, 40;
    @!%p0 bra skip;
    add.u32 %r0, %t, 1;
    skip: cvt.rn.f32.u32 %r1, %t; setp.eq.f32 %p1, %r1, 0f40400002;
    @%p1 st.global.u32 [%o], 1;";

fn observe(threads: u32, observe: Observe) -> Coverage {
    let mut test = Test::new(1, threads, BODY);
    test.options.observe = observe;
    test.run().report.coverage
}

#[test]
fn coverage_has_the_lines_and_sides_that_ran_and_accumulates() {
    let lines = |coverage: &Coverage| {
        coverage.lines.iter().filter_map(|at| Some(at.frames().first()?.line)).collect::<Vec<_>>()
    };
    let sides = |coverage: &Coverage| {
        coverage.branches.values().map(|sides| (sides.when_true, sides.when_false)).collect::<Vec<_>>()
    };
    assert_eq!(observe(32, Observe::Nothing), Coverage::default());
    assert_eq!(decode(BODY).unwrap().lines().iter().filter(|at| !at.frames().is_empty()).count(), 5);

    let mut seen = observe(32, Observe::Coverage);
    // The exit at the end of the kernel belongs to the last line.
    assert_eq!(lines(&seen), [1, 2, 4, 5]);
    assert_eq!(sides(&seen), [(false, true), (true, false), (false, true), (false, true)]);
    assert!(seen.comparisons.is_empty() && !seen.merge(&observe(41, Observe::Coverage)));
    assert!(seen.merge(&observe(42, Observe::Coverage)));
    assert_eq!((lines(&seen), &sides(&seen)[..2]), (vec![1, 2, 3, 4, 5], &[(true, true); 2][..]));
}

#[test]
fn a_comparison_keeps_its_nearest_miss() {
    let misses = |coverage: &Coverage| {
        coverage.comparisons.values().map(|seen| seen.nearest_miss()).collect::<Vec<_>>()
    };
    let integer = Operands { left: Number::Unsigned(31), right: Number::Unsigned(40), distance: 9 };
    let float = Operands {
        left: Number::Float(3.0),
        right: Number::Float(f32::from_bits(0x4040_0002).into()),
        distance: 2,
    };
    let mut seen = observe(32, Observe::Comparisons);
    assert_eq!(misses(&seen), [Some(integer), Some(float)]);
    seen.merge(&observe(64, Observe::Comparisons));
    assert_eq!(misses(&seen), [None, Some(float)]);
}

#[test]
fn counts_are_exact() {
    let empty = Test::new(2, 40, "").run().report.counts;
    let body = "mad.wide.u32 %d0, %t, 32, %aux; ld.global.u16 %h0, [%d0]; bar.sync 0; st.global.u32 [%o], 0; red.shared.or.b32 [tile], 0;";
    let expected = Counts {
        blocks: 2,
        warp_instructions: empty.warp_instructions + 5 * 4,
        thread_instructions: empty.thread_instructions + 5 * 80,
        longest_block: empty.longest_block + 5 * 2,
        global_bytes_read: 2 * 80,
        global_bytes_written: 4 * 80,
        global_sectors: 80 + 10,
        global_sectors_read: 80,
        atomics: 80,
        contended_atomics: 80 - 4,
        barriers: 2,
    };
    let mut test = Test::new(2, 40, body);
    test.options.count_traffic = true;
    assert_eq!(test.run().report.counts, expected);
    let shuffled = "and.b32 %r0, %t, 2; mad.wide.u32 %d0, %r0, 64, %aux; ld.global.u32 %r0, [%d0];";
    assert_eq!(Test::new(1, 32, shuffled).run().report.counts.global_sectors, 2);
}

#[test]
fn a_report_says_whether_an_approximation_ran() {
    let test = |threads| {
        Test::new(1, threads, "setp.eq.u32 %p0, %t, 1; @%p0 ex2.approx.f32 %r0, %t; div.rn.f32 %r0, %t, %t;")
    };
    assert_eq!([1, 2].map(|threads| test(threads).run().report.approximate), [false, true]);
}
