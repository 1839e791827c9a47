//! Barriers, atomics, clusters, schedules, and the ways a launch can fail to end.

use samplegate_ptx::{Card, Device, FaultKind, HazardKind, Schedule};

use crate::support::{SCHEDULES, Test, assert_clean, line_of};

/// Every block waits until all have counted themselves in, then stores the count.
const GRID_BARRIER: &str = "setp.ne.u32 %p0, %t, 0; @%p0 bra wait;
    red.release.gpu.global.add.u32 [%aux], 1; mov.u32 %r1, %nctaid.x;
    spin: ld.acquire.gpu.global.u32 %r0, [%aux]; setp.lt.u32 %p1, %r0, %r1; @%p1 bra spin;
    wait: bar.sync 0;
    ld.global.u32 %r0, [%aux]; st.global.u32 [%o], %r0;";

#[track_caller]
fn assert_faults(test: &Test, kind: &FaultKind, at: &str) {
    for schedule in SCHEDULES {
        let fault = test.under(schedule).run().report.fault.expect("a fault");
        assert_eq!(
            (&fault.kind, fault.location.frames()[0].line),
            (kind, test.line(at)),
            "under {schedule:?}"
        );
    }
}

#[test]
fn threads_know_their_place_in_three_dimensions() {
    let mut test = Test::new(1, 1, "");
    (test.launch.grid, test.launch.block) = ([2, 3, 2], [5, 3, 4]);
    let axes = [("ctaid.z", 2), ("ctaid.y", 3), ("ctaid.x", 2), ("tid.z", 4), ("tid.y", 3), ("tid.x", 5)];
    let index = axes
        .map(|(axis, extent)| format!("mov.u32 %r1, %{axis}; mad.lo.u32 %r0, %r0, {extent}, %r1;"))
        .concat();
    test.body = format!(
        "mov.u32 %r0, 0; {index} mad.wide.u32 %o, %r0, 4, %out; mov.u32 %r1, %laneid; st.global.u32 [%o], %r1;"
    );
    for schedule in SCHEDULES {
        let ran = test.under(schedule).run();
        assert_clean(&ran.report, schedule);
        assert!(ran.out[..720].iter().copied().eq((0..720).map(|thread| thread % 60 % 32)));
    }
}

#[test]
fn a_barrier_reduces_and_does_not_wait_for_threads_that_exit() {
    let body = "st.global.u32 [%o], 0; setp.ge.u32 %p0, %t, 70; @%p0 ret;
                and.b32 %r1, %t, 1; setp.eq.u32 %p1, %r1, 1; bar.red.popc.u32 %r0, 0, %p1;
                bar.red.and.pred %p2, 0, %p1; bar.red.or.pred %p3, 0, %p1;
                @%p2 add.u32 %r0, %r0, 1000; @%p3 add.u32 %r0, %r0, 100; st.global.u32 [%o], %r0;";
    Test::new(1, 128, body).gives(|t| if t < 70 { 135 } else { 0 });
}

#[test]
fn atomics_take_effect_one_at_a_time() {
    for (atomic, expected) in [
        ("add.u32 %r0, [%aux], %g", (0..200).sum()),
        ("max.s32 %r0, [%aux], %r1", 99),
        ("min.s32 %r0, [%aux], %r1", -100_i32 as u32),
        ("max.u32 %r0, [%aux], %r1", u32::MAX),
        ("or.b32 %r0, [%aux], %g", 255),
        ("inc.u32 %r0, [%aux], 6", 200 % 7),
        ("dec.u32 %r0, [%aux], 6", 7 - 200 % 7),
        ("add.f32 %r0, [%aux], 0.5", 100_f32.to_bits()),
        ("add.f32 %r0, [%aux], 0f00000001", 0),
        ("add.noftz.f16x2 %r0, [%aux], 0x3C003800", 0x5A40_5640),
        ("cas.b32 %r0, [%aux], 0, 7", 7),
    ] {
        for schedule in SCHEDULES {
            let ran = Test::new(2, 100, &format!("sub.s32 %r1, %g, 100; atom.global.{atomic};"))
                .under(schedule)
                .run();
            assert_clean(&ran.report, schedule);
            assert_eq!((ran.aux[0], ran.report.counts.atomics), (expected, 200), "{atomic}");
        }
    }
    assert_eq!(Test::new(1, 3, "red.global.add.u64 [%aux], 0x80000000;").run().aux[..2], [1 << 31, 1]);
}

#[test]
fn a_lock_serves_every_lane_of_every_block() {
    let body = "acquire: atom.acquire.gpu.global.cas.b32 %r0, [%aux], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra acquire;
                ld.global.u32 %r1, [%aux+4]; add.u32 %r1, %r1, 1; st.global.u32 [%aux+4], %r1;
                st.release.gpu.global.u32 [%aux], 0;";
    for schedule in SCHEDULES {
        let ran = Test::new(3, 40, body).under(schedule).run();
        assert_clean(&ran.report, schedule);
        assert_eq!(ran.aux[1], 120);
    }
}

#[test]
fn blocks_can_wait_for_each_other_only_while_all_are_resident() {
    let card = Card { sm_count: 5, ..Card::default() };
    Test { card, ..Test::new(5, 1024, GRID_BARRIER) }.gives(|_| 5);
    let too_many = Test { card, ..Test::new(6, 1024, GRID_BARRIER) };
    assert_faults(&too_many, &FaultKind::Residency { resident: 5, blocks: 6 }, "spin:");
}

#[test]
fn a_block_may_wait_for_the_one_before_in_a_grid_of_any_size() {
    let body = "mad.wide.u32 %d0, %b, 4, %aux; mov.u32 %r0, 0; setp.eq.u32 %p0, %b, 0; @%p0 bra first;
                spin: ld.acquire.gpu.global.u32 %r0, [%d0-4]; setp.eq.u32 %p1, %r0, 0; @%p1 bra spin;
                first: add.u32 %r0, %r0, 1; st.release.gpu.global.u32 [%d0], %r0; st.global.u32 [%o], %r0;";
    Test { card: Card { sm_count: 1, ..Card::default() }, ..Test::new(100, 1, body) }
        .gives(|block| block + 1);
}

#[test]
fn the_blocks_of_a_cluster_reach_each_others_shared_memory() {
    let body = "st.shared.u32 [%s], %g; barrier.cluster.arrive; barrier.cluster.wait;
                mov.u32 %r1, %cluster_ctarank; xor.b32 %r1, %r1, 3;
                cvt.u64.u32 %d0, %s; cvta.shared.u64 %d0, %d0; mapa.u64 %d0, %d0, %r1; ld.u32 %r0, [%d0];
                barrier.cluster.arrive; st.global.u32 [%o], %r0; barrier.cluster.wait;";
    Test::new(8, 64, body).cluster(4).gives(|g| g ^ (3 * 64));
}

#[test]
fn a_hang_is_found_by_counting() {
    let test = Test::new(
        2,
        64,
        "mov.u32 %r0, 1;\nagain: add.u32 %r0, %r0, 2; setp.ne.u32 %p0, %r0, 0; @%p0 bra again;",
    );
    assert_faults(&test, &FaultKind::Hang { budget: 100_000 }, "again:");
    let counting = "mov.u32 %r1, 0;\nspin: add.u32 %r1, %r1, 1; ld.volatile.global.u32 %r0, [%aux]; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;";
    assert_faults(&Test::new(50, 1, counting), &FaultKind::Hang { budget: 100_000 }, "spin:");
}

#[test]
fn a_bounded_poll_is_no_deadlock() {
    let body = "mov.u32 %r1, 0; spin: ld.volatile.global.u32 %r0, [%aux]; add.u32 %r1, %r1, 1;
                setp.lt.u32 %p0, %r1, 300; @%p0 bra spin; st.global.u32 [%o], %r1;";
    Test::new(2, 32, body).gives(|_| 300);
}

#[test]
fn waits_that_cannot_end_are_deadlocks() {
    let flag = "spin: ld.volatile.global.u32 %r0, [%aux]; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;";
    assert_faults(&Test::new(3, 64, flag), &FaultKind::Deadlock, "spin:");
    let shuffle =
        "setp.eq.u32 %p0, %t, 32; @%p0 bra skip;\nshfl.sync.up.b32 %r0, %t, 1, 0, -1;\nskip: bar.sync 0;";
    assert_faults(&Test::new(1, 64, shuffle), &FaultKind::Deadlock, "shfl");
    assert_faults(&Test::new(1, 64, "shr.u32 %r0, %t, 5; bar.sync %r0;"), &FaultKind::Deadlock, "bar.sync");
}

#[test]
fn a_trap_names_its_thread() {
    let test = Test::new(2, 64, "setp.eq.u32 %p0, %g, 100;\n@%p0 trap;");
    assert_faults(&test, &FaultKind::Trap, "trap");
    let thread = test.run().report.fault.unwrap().thread;
    assert_eq!((thread.block, thread.index), ([1, 0, 0], [36, 0, 0]));
}

#[test]
fn meeting_at_different_barriers_is_a_hazard_unless_they_allow_it() {
    let body = "setp.lt.u32 %p0, %t, 40; @%p0 bra low;\nBARRIER 0; bra end;\nlow: BARRIER 0;\nend: st.global.u32 [%o], 1;";
    Test::new(1, 64, &body.replace("BARRIER", "barrier.sync")).gives(|_| 1);
    let [hazard] = &Test::new(1, 64, &body.replace("BARRIER", "bar.sync")).run().report.hazards[..] else {
        panic!("one hazard")
    };
    let lines = [line_of(&hazard.access), line_of(hazard.other.as_ref().unwrap())];
    assert_eq!((hazard.kind, lines), (HazardKind::DivergentBarrier, [2, 3]));
    assert_eq!(
        Test::new(1, 32, "bar.warp.sync 0xFFFF;").run().report.hazards[0].kind,
        HazardKind::DivergentBarrier
    );
}

#[test]
fn the_even_schedule_hides_a_missing_barrier_from_values_and_a_hostile_one_does_not() {
    let test = Test::new(
        1,
        128,
        "st.shared.u32 [%s], %t;\nxor.b32 %r1, %s, 256; ld.shared.u32 %r0, [%r1]; st.global.u32 [%o], %r0;",
    );
    let is_right =
        |schedule| test.under(schedule).run().out[..128].iter().copied().eq((0..128).map(|t| t ^ 64));
    assert!(is_right(Schedule::Even) && !is_right(Schedule::Reversed));
    assert_eq!(test.run().report.hazards[0].kind, HazardKind::Race);
}

#[test]
fn each_schedule_replays_whatever_the_device_ran_before() {
    let tickets = Test::new(
        6,
        96,
        "atom.global.add.u32 %r0, [%aux], 1; add.u32 %r0, %r0, %r9; st.global.u32 [%o], %r0; st.shared.u32 [tile], %t;",
    );
    let mut used = Device::new(Card::default());
    let mut orders = Vec::new();
    for schedule in SCHEDULES {
        Test::new(4, 256, GRID_BARRIER).run_on(&mut used);
        let (fresh, again) = (tickets.under(schedule).run(), tickets.under(schedule).run_on(&mut used));
        assert!(fresh.out == again.out && fresh.report == again.report, "under {schedule:?}");
        assert!(!orders.contains(&fresh.out), "{schedule:?} repeats another schedule");
        orders.push(fresh.out);
    }
}
