//! For each way to synchronise, a correct kernel and its racy twins.
//!
//! A twin is the same text with one edit. The lines that must race are marked `FIRST` and `SECOND`.

use samplegate_ptx::HazardKind;

use crate::support::{SCHEDULES, Test, assert_clean, line_of};

#[track_caller]
fn assert_twins(correct: &Test, edits: &[(&str, &str)]) {
    for schedule in SCHEDULES {
        assert_clean(&correct.under(schedule).run().report, schedule);
    }
    for (from, to) in edits {
        assert!(correct.body.contains(from), "the kernel has no `{from}`");
        let racy = Test { body: correct.body.replace(from, to), ..correct.clone() };
        let expected = [racy.line("FIRST"), racy.line("SECOND")];
        for schedule in SCHEDULES {
            let report = racy.under(schedule).run().report;
            let races = report.hazards.iter().filter(|hazard| hazard.kind == HazardKind::Race);
            let lines = races.map(|race| [line_of(&race.access), line_of(race.other.as_ref().unwrap())]);
            let places: Vec<_> = lines.map(|[a, b]| [a.min(b), a.max(b)]).collect();
            assert_eq!(places, [expected], "with `{from}` as `{to}`, under {schedule:?}");
        }
    }
}

#[test]
fn a_block_barrier_orders_each_pair_of_accesses() {
    for (first, second) in [
        ("st.shared.u32 [%s], %t", "ld.shared.u32 %r0, [%r1]"),
        ("ld.shared.u32 %r0, [%r1]", "st.shared.u32 [%s], 1"),
        ("st.shared.u32 [%s], 1", "st.shared.u32 [%r1], 2"),
        ("st.shared.u32 [%s], 7", "red.shared.add.u32 [%r1], 1"),
        ("red.shared.add.u32 [tile], 1", "ld.shared.u32 %r0, [tile]"),
        ("st.shared.u8 [%s+1], 1", "ld.shared.u32 %r0, [%r1]"),
        ("st.shared.u32 [%s], 1", "ld.shared.v4.u32 {%r2, %r3, %r4, %r5}, [tile+16]"),
        ("st.global.u32 [%o], %t", "ld.global.u32 %r0, [%d1]"),
        ("ld.global.u16 %h0, [%d1]", "st.global.u32 [%o], %t"),
    ] {
        let body = format!(
            "st.shared.u32 [%s], 0; xor.b32 %r1, %s, 128; xor.b64 %d1, %o, 128; bar.sync 1;
             {first}; // FIRST
             bar.sync 0;
             {second}; // SECOND"
        );
        assert_twins(
            &Test::new(2, 64, &body),
            &[("bar.sync 0", ""), ("bar.sync 0", "bar.warp.sync -1"), ("bar.sync 0", "membar.gl")],
        );
    }
}

#[test]
fn a_loop_needs_a_barrier_after_its_reads_too() {
    let body = "mov.u32 %r2, 0; xor.b32 %r1, %s, 128;
        again: st.shared.u32 [%s], %r2; // FIRST
        bar.sync 0;
        ld.shared.u32 %r0, [%r1]; // SECOND
        bar.sync 1;
        add.u32 %r2, %r2, 1; setp.lt.u32 %p0, %r2, 3; @%p0 bra again;";
    assert_twins(&Test::new(1, 64, body), &[("bar.sync 1", "")]);
}

#[test]
fn a_warp_barrier_orders_only_its_members() {
    let body = "st.shared.u32 [%s], %t; // FIRST
        setp.lt.u32 %p0, %t, 16; selp.b32 %r2, 0xFFFF, 0xFFFF0000, %p0; bar.warp.sync %r2;
        xor.b32 %r1, %s, 4; ld.shared.u32 %r0, [%r1]; // SECOND";
    assert_twins(&Test::new(1, 32, body), &[("bar.warp.sync %r2", ""), ("%s, 4", "%s, 64")]);
    for whole in ["bar.warp.sync -1", "shfl.sync.bfly.b32 %r3, %t, 1, 31, -1"] {
        assert_twins(&Test::new(1, 32, &body.replace("bar.warp.sync %r2", whole)), &[(whole, "")]);
    }
}

#[test]
fn named_barriers_order_only_the_warps_that_take_part() {
    let pairs = "st.shared.u32 [%s], %t; // FIRST
        shr.u32 %r2, %t, 6; bar.sync %r2, 64;
        xor.b32 %r1, %s, 128; ld.shared.u32 %r0, [%r1]; // SECOND";
    assert_twins(&Test::new(1, 128, pairs), &[("%s, 128", "%s, 256")]);
    let producer = "setp.ge.u32 %p0, %t, 32; @%p0 bra consume;
        st.shared.u32 [%s], %t; // FIRST
        bar.arrive 1, 64; ret;
        consume: bar.sync 1, 64;
        ld.shared.u32 %r0, [%s-128]; // SECOND";
    let too_early = "bar.arrive 1, 64; st.shared.u32 [%s], 99; ret; // FIRST";
    assert_twins(&Test::new(1, 64, producer), &[("st.shared.u32 [%s], %t; // FIRST", too_early)]);
}

#[test]
fn a_cluster_barrier_orders_its_blocks() {
    let body = "mov.u32 %r2, %cluster_ctarank; xor.b32 %r2, %r2, 1; mapa.shared::cluster.u32 %r1, %s, %r2;
        st.shared.u32 [%s], %t; // FIRST
        barrier.cluster.arrive.release.aligned; SPLIT barrier.cluster.wait.acquire.aligned;
        ld.shared::cluster.u32 %r0, [%r1]; // SECOND
        barrier.cluster.arrive; barrier.cluster.wait;";
    for between in ["", "mov.u32 %r5, 0;"] {
        let test = Test::new(4, 64, &body.replace("SPLIT", between)).cluster(2);
        let barrier = format!(
            "barrier.cluster.arrive.release.aligned; {between} barrier.cluster.wait.acquire.aligned;"
        );
        assert_twins(&test, &[(&barrier, "bar.sync 0;"), ("arrive.release", "arrive.relaxed")]);
    }
}

/// Block 0 writes a word and raises a flag, and block 1 waits for the flag and reads the word.
fn message(send: &str, poll: &str, after: &str) -> Test {
    let body = format!(
        "setp.eq.u32 %p0, %b, 1; @%p0 bra spin;
         st.global.u32 [%aux+4], 7; // FIRST
         {send}; ret;
         spin: {poll}; setp.eq.u32 %p1, %r0, 0; @%p1 bra spin; {after}
         ld.global.u32 %r1, [%aux+4]; // SECOND"
    );
    Test::new(2, 1, &body)
}

#[test]
fn a_release_orders_with_an_acquire_in_its_scope() {
    let edits = [("release", "relaxed"), ("acquire", "relaxed")];
    assert_twins(
        &message("st.release.gpu.global.u32 [%aux], 1", "ld.acquire.gpu.global.u32 %r0, [%aux]", ""),
        &edits,
    );
    assert_twins(
        &message(
            "red.release.sys.global.add.u32 [%aux], 1",
            "atom.acquire.gpu.global.or.b32 %r0, [%aux], 0",
            "",
        ),
        &edits,
    );
}

#[test]
fn fences_order_through_a_relaxed_flag() {
    let edits = [("membar.gl", ""), ("membar.gl", "membar.cta"), ("fence.acq_rel.gpu;", "")];
    let volatile = message(
        "membar.gl; st.volatile.global.u32 [%aux], 1",
        "ld.volatile.global.u32 %r0, [%aux]",
        "fence.acq_rel.gpu;",
    );
    assert_twins(&volatile, &edits);
    let atomic = message(
        "membar.gl; atom.global.exch.b32 %r0, [%aux], 1",
        "atom.global.add.u32 %r0, [%aux], 0",
        "fence.acq_rel.gpu;",
    );
    assert_twins(&atomic, &edits);
}

#[test]
fn an_atomic_continues_a_release_sequence_and_a_store_ends_it() {
    let body = "setp.eq.u32 %p0, %b, 0; @!%p0 bra spin;
        st.global.u32 [%aux+4], 7; // FIRST
        st.release.gpu.global.u32 [%aux], 1; ret;
        spin: sub.u32 %r2, %b, 1; mad.wide.u32 %d0, %r2, 8, %aux;
        ld.relaxed.gpu.global.u32 %r0, [%d0]; setp.eq.u32 %p1, %r0, 0; @%p1 bra spin;
        setp.eq.u32 %p2, %b, 2; @%p2 bra last;
        red.relaxed.gpu.global.max.u32 [%aux], 2; st.relaxed.gpu.global.u32 [%aux+8], 1; ret;
        last: ld.acquire.gpu.global.u32 %r0, [%aux]; ld.global.u32 %r1, [%aux+4]; // SECOND";
    assert_twins(&Test::new(3, 1, body), &[("red.relaxed.gpu.global.max", "st.relaxed.gpu.global")]);
}

#[test]
fn one_thread_releases_for_its_block_only_after_a_barrier() {
    let body = "and.b32 %r3, %t, 7; mad.wide.u32 %d0, %r3, 4, %aux;
        red.global.add.u32 [%d0+64], 1; // FIRST
        bar.sync 1;
        setp.ne.u32 %p0, %t, 0; @%p0 bra wait;
        fence.acq_rel.gpu; red.relaxed.gpu.global.add.u32 [%aux], 1;
        spin: ld.acquire.gpu.global.u32 %r0, [%aux]; setp.lt.u32 %p1, %r0, 3; @%p1 bra spin;
        wait: bar.sync 2;
        ld.global.u32 %r0, [%d0+64]; // SECOND";
    assert_twins(
        &Test::new(3, 64, body),
        &[("bar.sync 1", ""), ("bar.sync 2", ""), ("fence.acq_rel.gpu", "")],
    );
}

#[test]
fn the_last_block_to_finish_may_read_what_all_have_fenced() {
    let body = "st.global.u32 [%o], %g; // FIRST
        membar.gl; bar.sync 0;
        setp.eq.u32 %p0, %t, 0; @%p0 atom.global.inc.u32 %r0, [%aux], 99; @%p0 st.shared.u32 [tile], %r0;
        bar.sync 0; ld.shared.u32 %r0, [tile]; setp.ne.u32 %p1, %r0, 39; @%p1 ret;
        mad.wide.u32 %d0, %t, 156, %out; ld.global.u32 %r1, [%d0]; // SECOND";
    assert_twins(
        &Test::new(40, 64, body),
        &[("membar.gl;", ""), ("membar.gl; bar.sync 0;", "bar.sync 0; membar.cta;")],
    );
}

#[test]
fn atomics_race_outside_their_scope() {
    assert_twins(&Test::new(2, 32, "red.gpu.global.add.u32 [%aux], 1; // FIRST SECOND"), &[("gpu", "cta")]);
}

#[test]
fn stores_of_one_value_do_not_race() {
    assert_twins(
        &Test::new(3, 128, "st.global.u32 [%out], 5; // FIRST SECOND"),
        &[("], 5", "], %t"), ("], 5", "], %b")],
    );
    // Each thread may read back what it stored itself, but not what only another warp did.
    let body = "shr.u32 %r1, %t, 5; mov.u32 %r2, tile; mad.lo.u32 %r2, %r1, 4, %r2;
        st.shared.u32 [%r2], 5; st.shared.u32 [tile+64], 6; // FIRST
        ld.shared.u32 %r0, [tile+64]; ld.shared.u32 %r0, [%r2]; // SECOND";
    assert_twins(&Test::new(1, 128, body), &[("%r0, [%r2]", "%r0, [tile]")]);
}

#[test]
fn neighbouring_bytes_do_not_race() {
    let body = "mad.wide.u32 %d0, %g, 1, %out; st.global.u8 [%d0], %t; // FIRST SECOND";
    assert_twins(&Test::new(2, 35, body), &[]);
    assert_twins(&Test::new(2, 35, &body.replace("], %t", "], %g")), &[("%g, 1", "%t, 1")]);
}

#[test]
fn a_warp_may_overwrite_what_it_has_read_but_not_what_another_has() {
    let body = "ld.global.u32 %r0, [%aux]; // FIRST
        setp.eq.u32 %p0, %t, 0; @%p0 st.global.u32 [%aux], 1; // SECOND";
    assert_twins(&Test::new(1, 32, body), &[]);
    assert_twins(&Test::new(1, 64, &body.replace("setp", "bar.sync 0; setp")), &[("bar.sync 0;", "")]);
}

#[test]
fn a_race_is_reported_with_its_threads_and_address() {
    let body = "setp.eq.u32 %p0, %g, 3; @%p0 st.global.u32 [%aux+8], 1;\nsetp.eq.u32 %p0, %g, 70; @%p0 ld.global.u32 %r0, [%aux+8];";
    let hazards = Test::new(2, 64, body).run().report.hazards;
    assert_eq!(
        hazards.iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            "a race in global memory at 0x401000000008: thread [6, 0, 0] of block [1, 0, 0] reads at test.cu:2, \
          and thread [3, 0, 0] of block [0, 0, 0] writes at test.cu:1"
        ]
    );
}

#[test]
fn a_report_says_when_the_race_checker_ran_out_of_room() {
    let mut test = Test::new(1, 1, &format!("again: {} bra again;", "membar.gl;".repeat(64)));
    test.options.budget = 9 << 20;
    assert!(test.run().report.races_incomplete);
}

#[test]
fn of_the_lanes_of_one_atomic_only_those_that_change_the_word_race_with_a_read() {
    for (adder, races) in [(13, 0), (14, 1)] {
        // The read is made by a diverged warp, so the warp's own order does not cover it.
        let body = format!(
            "setp.eq.u32 %p0, %t, 13; @!%p0 bra on; ld.global.u32 %r0, [%aux]; on:
            setp.eq.u32 %p1, %t, {adder}; selp.u32 %r1, 1, 0, %p1; red.global.add.u32 [%aux], %r1;"
        );
        let ran = Test::new(1, 32, &body).run();
        assert_eq!((ran.aux[0], ran.report.hazards.len()), (1, races), "{:?}", ran.report.hazards);
    }
}
