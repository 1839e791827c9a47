//! Divergence, and instructions across a warp.

use samplegate_ptx::Memory;

use crate::support::Test;

fn each_thread(threads: u32, code: &str) -> Test {
    Test::new(1, threads, &format!("{code}\nst.global.u32 [%o], %r0;"))
}

#[test]
fn lanes_loop_apart_and_keep_their_registers() {
    let steps = |mut n: u32| {
        let next = || (n != 1).then(|| n = if n.is_multiple_of(2) { n / 2 } else { 3 * n + 1 });
        std::iter::from_fn(next).count() as u32
    };
    each_thread(
        70,
        "mov.u32 %r0, 0; add.u32 %r1, %t, 1; mul.lo.u32 %r5, %t, 1000;
         again: setp.eq.u32 %p0, %r1, 1; @%p0 bra done;
         add.u32 %r0, %r0, 1; and.b32 %r2, %r1, 1; setp.eq.u32 %p1, %r2, 1; @%p1 bra odd;
         shr.u32 %r1, %r1, 1; bra again;
         odd: mul.lo.u32 %r3, %r1, 3; add.u32 %r1, %r3, 1; bra again;
         done: add.u32 %r0, %r0, %r5;",
    )
    .gives(|t| steps(t + 1) + 1000 * t);
}

#[test]
fn a_guarded_write_keeps_its_value_round_a_loop() {
    each_thread(
        32,
        "mov.u32 %r1, 0; mov.u32 %r0, 0;
         again: add.u32 %r4, %r1, 77; setp.eq.u32 %p0, %r4, 77;
         @%p0 mov.u32 %r2, %t;
         add.u32 %r0, %r0, %r2; add.u32 %r3, %r1, 1; mov.u32 %r1, %r3; setp.lt.u32 %p1, %r3, 3; @%p1 bra again;",
    )
    .gives(|t| 3 * t);
}

#[test]
fn branches_reconverge() {
    let code = "setp.lt.u32 %p0, %t, 8; @%p0 bra few; activemask.b32 %r1; bra join;
                few: activemask.b32 %r1;
                join: activemask.b32 %r2; xor.b32 %r0, %r1, %r2;";
    each_thread(32, code).gives(|t| if t < 8 { !0xFF } else { 0xFF });
}

#[test]
fn a_branch_table_sends_each_lane_its_own_way() {
    let code = "rem.u32 %r1, %t, 3; table: .branchtargets zero, one, two; brx.idx %r1, table;
                zero: mov.u32 %r0, 10; bra end; one: mov.u32 %r0, 20; bra end; two: mov.u32 %r0, 30; end:";
    each_thread(32, code).gives(|t| 10 * (t % 3 + 1));
}

#[test]
fn shuffles_follow_cudas_intrinsics_at_every_width() {
    for (width, by) in [2, 8, 32].into_iter().flat_map(|width| [0, 1, 5].map(|by| (width, by))) {
        let shuffle = |mode: &str, clamp: u32, source: &dyn Fn(u32) -> Option<u32>| {
            let bounds = (32 - width) << 8 | clamp;
            // A literal's route is worked out when decoding, and a register's when running.
            for lane in [by.to_string(), "%r1".into()] {
                let code = format!(
                    "mov.u32 %r1, {by}; shfl.sync.{mode}.b32 %r0|%p0, %t, {lane}, {bounds}, -1; @!%p0 add.u32 %r0, %r0, 100;"
                );
                each_thread(32, &code).gives(|t| source(t).unwrap_or(t + 100));
            }
        };
        shuffle("up", 0, &|t| (t % width >= by).then(|| t - by));
        shuffle("down", 31, &|t| (t % width + by < width).then_some(t + by));
        shuffle("bfly", 31, &|t| ((t ^ by) / width <= t / width).then_some(t ^ by));
        shuffle("idx", 31, &|t| Some(t - t % width + by % width));
    }
}

#[test]
fn a_shuffle_from_a_lane_that_is_not_there_gives_poison() {
    each_thread(8, "shfl.sync.down.b32 %r0, %t, 4, 31, -1;")
        .gives(|t| if t < 4 { t + 4 } else { Memory::DEFAULT_POISON });
}

#[test]
fn lanes_meet_at_a_shuffle_from_different_branches() {
    let code = "setp.lt.u32 %p0, %t, 16; @%p0 bra low;
                add.u32 %r1, %t, 100; shfl.sync.bfly.b32 %r0, %r1, 16, 31, -1; bra end;
                low: shfl.sync.bfly.b32 %r0, %t, 16, 31, -1; end:";
    each_thread(32, code).gives(|t| if t < 16 { t + 116 } else { t - 16 });
}

#[test]
fn halves_of_a_warp_may_name_their_own_masks() {
    let code =
        "setp.lt.u32 %p0, %t, 16; selp.b32 %r1, 0xFFFF, 0xFFFF0000, %p0; redux.sync.add.u32 %r0, %t, %r1;";
    each_thread(32, code).gives(|t| if t < 16 { (0..16).sum() } else { (16..32).sum() });
}

#[test]
fn a_collective_does_not_wait_for_lanes_that_exit() {
    let code =
        "mov.u32 %r0, 0; setp.ge.u32 %p0, %t, 5; @%p0 bra leave; vote.sync.ballot.b32 %r0, !%p0, -1; leave:";
    each_thread(32, code).gives(|t| if t < 5 { 0x1F } else { 0 });
}

#[test]
fn votes_matches_and_reductions() {
    let vote = |kind: &str, below: u32| {
        each_thread(
            32,
            &format!(
                "setp.lt.u32 %p0, %t, {below}; vote.sync.{kind}.pred %p1, %p0, -1; selp.u32 %r0, 1, 0, %p1;"
            ),
        )
    };
    for (kind, outcomes) in [("all", [0, 0, 1]), ("any", [0, 1, 1]), ("uni", [1, 0, 1])] {
        [0, 7, 32]
            .into_iter()
            .zip(outcomes)
            .for_each(|(below, outcome)| vote(kind, below).gives(|_| outcome));
    }
    each_thread(32, "and.b32 %r1, %t, 3; match.any.sync.b32 %r0, %r1, -1;").gives(|t| 0x1111_1111 << (t % 4));
    each_thread(32, "mov.b64 %d0, {0, %t}; match.all.sync.b64 %r0, %d0, -1;").gives(|_| 0);
    each_thread(32, "sub.s32 %r1, %t, 3; redux.sync.min.s32 %r0, %r1, -1;").gives(|_| -3_i32 as u32);
    each_thread(32, "sub.s32 %r1, %t, 3; redux.sync.max.u32 %r0, %r1, -1;").gives(|_| u32::MAX);
    each_thread(40, "mov.u32 %r0, %lanemask_le;").gives(|t| u32::MAX >> (31 - t % 32));
}

#[test]
fn a_lane_that_spins_lets_the_rest_of_its_warp_run() {
    let code = "setp.ne.u32 %p0, %t, 0; @%p0 bra others;
                spin: ld.volatile.global.u32 %r0, [%aux]; setp.eq.u32 %p1, %r0, 0; @%p1 bra spin; bra end;
                others: mov.u32 %r0, 9; st.volatile.global.u32 [%aux], %r0; end:";
    each_thread(32, code).gives(|_| 9);
}

/// Shared memory holds its own index in each half, and lane `l` points at row `l`.
const MATRICES: &str =
    "mov.u32 %r1, tile; mad.lo.u32 %r1, %t, 16, %r1; mul.lo.u32 %r2, %t, 0x80008; add.u32 %r2, %r2, 0x10000;
    add.u32 %r3, %r2, 0x20002; add.u32 %r4, %r3, 0x20002; add.u32 %r5, %r4, 0x20002;
    st.shared.v4.b32 [%r1], {%r2, %r3, %r4, %r5}; bar.sync 0;";

#[test]
fn matrices_are_dealt_to_lanes_by_row_or_by_column() {
    let load = |how: &str| {
        each_thread(
            32,
            &format!("{MATRICES} ldmatrix.sync.aligned.m8n8.x4{how}.shared.b16 {{_, _, %r0, _}}, [%r1];"),
        )
    };
    let element = |row: u32, column: u32| 2 * 64 + 8 * row + column;
    load("").gives(|t| element(t / 4, t % 4 * 2) | element(t / 4, t % 4 * 2 + 1) << 16);
    load(".trans").gives(|t| element(t % 4 * 2, t / 4) | element(t % 4 * 2 + 1, t / 4) << 16);
    let store = "stmatrix.sync.aligned.m8n8.x2.shared.b16 [%r1], {%r2, %t}; ld.shared.u32 %r0, [%s+128];";
    each_thread(32, &format!("{MATRICES} {store}")).gives(|t| t);
}
