//! Unwritten memory, and stray and misaligned accesses.

use samplegate_ptx::{HazardKind, Memory, Space};

use crate::support::{Test, line_of};

/// Each hazard's kind, space and line.
fn hazards(test: &Test) -> Vec<(HazardKind, Space, u32)> {
    test.run()
        .report
        .hazards
        .iter()
        .map(|hazard| (hazard.kind, hazard.space, line_of(&hazard.access)))
        .collect()
}

/// On line 2, the upper half of the warp loads unwritten memory into `%r0`. `%p0` is true in the lower half.
fn half_written(then: &str) -> Test {
    Test::new(
        1,
        32,
        &format!("setp.lt.u32 %p0, %t, 16; @%p0 st.shared.u32 [%s], %t;\nld.shared.u32 %r0, [%s];\n{then}"),
    )
}

#[test]
fn an_unwritten_value_is_reported_at_its_load_when_it_is_used() {
    for usage in [
        "st.global.u32 [%o], %r0;",
        "setp.eq.u32 %p1, %r0, 3; @%p1 bra end; end:",
        "and.b32 %r1, %r0, 4; cvt.u64.u32 %d0, %r1; add.u64 %d0, %d0, %aux; ld.global.u32 %r2, [%d0];",
        "setp.eq.u32 %p1, %r0, 3; selp.u32 %r1, 1, 2, %p1; st.global.u32 [%o], %r1;",
        "setp.eq.u32 %p1, %r0, 3; mov.u32 %r1, 0; @%p1 mov.u32 %r1, 1; st.global.u32 [%o], %r1;",
        "shfl.sync.bfly.b32 %r1, %r0, 16, 31, -1; @%p0 st.global.u32 [%o], %r1;",
        "redux.sync.max.u32 %r1, %r0, -1; @%p0 st.global.u32 [%o], %r1;",
        "st.shared.u32 [%s+128], %r0; ld.shared.u32 %r1, [%s+128]; st.global.u32 [%o], %r1;",
        "red.global.add.u32 [%aux], %r0;",
    ] {
        let test = half_written(usage);
        assert_eq!(hazards(&test), [(HazardKind::Unwritten, Space::Shared, 2)], "{usage}");
        assert_eq!(test.run().report.hazards[0].used_at.as_ref().unwrap().frames()[0].line, 3);
    }
}

#[test]
fn an_unwritten_value_that_is_discarded_is_no_hazard() {
    for discard in [
        "add.u32 %r1, %r0, 1;",
        "@%p0 st.global.u32 [%o], %r0;",
        "selp.u32 %r1, %r0, 0, %p0; st.global.u32 [%o], %r1;",
        "@!%p0 mov.u32 %r0, 0; st.global.u32 [%o], %r0;",
        "setp.eq.u32 %p1, %r0, 3; and.pred %p1, %p1, %p0; @%p1 bra end; end:",
        "shfl.sync.bfly.b32 %r1, %r0, 8, 31, -1; add.u32 %r1, %r1, %r0; @%p0 st.global.u32 [%o], %r1;",
        // A struct with padding.
        "mad.wide.u32 %d0, %t, 8, %out; mov.b64 %d1, {%t, %r0}; st.global.b64 [%d0], %d1;",
        "st.shared.u8 [%s+128], 1; ld.shared.u32 %r1, [%s+128]; st.global.u32 [%o], %r1;",
    ] {
        assert_eq!(hazards(&half_written(discard)), [], "{discard}");
    }
}

#[test]
fn every_space_starts_unwritten() {
    let counter = Test::new(1, 32, "red.global.add.u32 [%out], 1;");
    assert_eq!(hazards(&counter), [(HazardKind::Unwritten, Space::Global, 1)]);
    let local = Test::new(
        1,
        32,
        ".local .b32 stack[2]; st.local.u32 [stack], 1; ld.local.u32 %r0, [stack+4]; st.global.u32 [%o], %r0;",
    );
    assert_eq!(hazards(&local), [(HazardKind::Unwritten, Space::Local, 1)]);
    let after_another_block = "setp.eq.u32 %p0, %b, 0; @%p0 st.shared.u32 [%s], 1; ld.shared.u32 %r0, [%s]; st.global.u32 [%o], %r0;";
    let test = Test::new(2, 1, after_another_block);
    assert_eq!(hazards(&test), [(HazardKind::Unwritten, Space::Shared, 1)]);
    assert_eq!(test.run().out[..2], [1, Memory::DEFAULT_POISON]);
}

#[test]
fn an_asynchronous_copy_lands_when_it_is_awaited() {
    let copy = |wait: &str| {
        let body = format!(
            "st.global.u32 [%o], 0x04030201; rem.u32 %r1, %t, 5;
             cp.async.ca.shared.global [%s], [%o], 4, %r1; cp.async.commit_group; {wait}
             ld.shared.u32 %r0, [%s]; st.global.u32 [%o], %r0;"
        );
        Test::new(1, 32, &body)
    };
    for wait in ["cp.async.wait_all;", "cp.async.commit_group; cp.async.wait_group 1;"] {
        copy(wait).gives(|t| 0x0403_0201 & !u32::MAX.unbounded_shl(t % 5 * 8));
    }
    assert_eq!(hazards(&copy("cp.async.wait_group 1;")), [(HazardKind::Unwritten, Space::Shared, 3)]);
}

#[test]
fn accesses_outside_an_allocation_are_stray_with_or_without_checkers() {
    for (access, space) in [
        ("ld.global.u32 %r0, [%o-4];", Space::Global),
        ("st.global.u32 [%o+65412], 1;", Space::Global),
        ("ld.u32 %r0, [0];", Space::Global),
        ("cvta.shared.u64 %d0, tile; ld.global.u32 %r0, [%d0];", Space::Global),
        ("ld.shared.u32 %r0, [%s-4];", Space::Shared),
        ("red.shared.add.u32 [%s+8192], 1;", Space::Shared),
        (".shared .b32 next; st.shared.u32 [next], 1; st.shared.u32 [tile+4096], 1;", Space::Shared),
        ("mapa.shared::cluster.u32 %r1, %s, 1; ld.shared::cluster.u32 %r0, [%r1];", Space::Shared),
        (".local .b32 stack[2]; st.local.u32 [stack+8], 1;", Space::Local),
        ("ld.param.u32 %r0, [aux+8];", Space::Param),
    ] {
        let mut test = Test::new(1, 32, access);
        for check in [true, false] {
            test.options.check = check;
            assert_eq!(hazards(&test), [(HazardKind::Stray, space, 1)], "{access}");
        }
    }
}

#[test]
fn the_other_lanes_of_a_stray_access_are_served() {
    let ran = Test::new(
        1,
        32,
        "mad.wide.u32 %d0, %t, 4, %aux; ld.global.u32 %r0, [%d0-8]; st.global.u32 [%o], %r0;",
    )
    .run();
    assert_eq!(ran.out[..3], [Memory::DEFAULT_POISON, Memory::DEFAULT_POISON, 0]);
}

#[test]
fn the_shared_memory_of_a_block_that_has_exited_is_gone() {
    let body = "st.shared.u32 [%s], 1; barrier.cluster.arrive; barrier.cluster.wait; setp.eq.u32 %p0, %b, 0; @%p0 ret;
                mapa.shared::cluster.u32 %r1, %s, 0; ld.shared::cluster.u32 %r0, [%r1];";
    assert_eq!(hazards(&Test::new(2, 32, body).cluster(2)), [(HazardKind::Stray, Space::Shared, 2)]);
}

#[test]
fn a_vector_must_be_aligned_to_its_whole_size() {
    let test = Test::new(1, 32, "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%aux+8];\nst.shared.u16 [%s+1], 0;");
    assert_eq!(
        hazards(&test),
        [(HazardKind::Misaligned, Space::Global, 1), (HazardKind::Misaligned, Space::Shared, 2)]
    );
}
