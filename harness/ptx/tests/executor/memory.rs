//! Global memory from the host's side, and each shape of load and store.

use proptest::prelude::*;
use samplegate_ptx::{Card, Device, Launch, Memory, MemoryError, Options};

use crate::support::{Test, decode, sample, words};

#[test]
fn the_host_sees_what_a_plain_array_would_hold() {
    const LEN: usize = 23;
    let poison = |at: usize| Some(0xA0 + at as u8 % 4);
    let mut memory = Memory::default();
    memory.set_poison(0xA3A2_A1A0);
    let buffer = memory.allocate(LEN);
    let mut model = [None; LEN];
    for (action, start, len, byte) in sample((0..3, 0..=LEN, 0..=LEN, any::<u8>()), 2000) {
        let (address, range) = (buffer + start as u64, start..LEN.min(start + len));
        let expected: Vec<_> = range.clone().filter_map(|at| model[at].or(poison(at))).collect();
        assert_eq!(memory.read(address, range.len()), Ok(expected));
        assert_eq!(
            memory.is_written(address, range.len()),
            Ok(model[range.clone()].iter().all(Option::is_some))
        );
        let counting: Vec<_> = range.clone().map(|at| byte ^ at as u8).collect();
        match action {
            0 => memory.write(address, &counting),
            1 => memory.fill(address, range.len(), byte),
            _ => memory.forget(address, range.len()),
        }
        .unwrap();
        range.for_each(|at| model[at] = [Some(byte ^ at as u8), Some(byte), None][action as usize]);
    }
}

#[test]
fn buffers_lie_apart_and_never_overlap() {
    let mut memory = Memory::default();
    let (first, second) = (memory.allocate(100 << 20), memory.allocate(0));
    assert!(second - first >= 1 << 36);
    assert_eq!(memory.allocate_at(0x1000, 16), Ok(()));
    for (address, len) in [(0x100C, 4), (0xFFC, 8), (0x1000, 0), (0, 4), (0x2001, 4), (u64::MAX - 3, 8)] {
        assert_eq!(memory.allocate_at(address, len), Err(MemoryError::Unavailable { address, len }));
    }
    assert_eq!((memory.buffer_at(0x100F), memory.buffer_at(0x1010)), (Some((0x1000, 16)), None));
    assert_eq!(memory.write(0x100E, &[0; 3]), Err(MemoryError::OutOfBounds { address: 0x100E, len: 3 }));
    assert_eq!(memory.free(first + 4), Err(MemoryError::NotABuffer(first + 4)));
    memory.free(first).unwrap();
    assert_eq!(memory.allocate(4), first);
}

#[test]
fn a_buffer_may_straddle_a_multiple_of_four_gigabytes() {
    let (mut device, out) = (Device::new(Card::default()), (1 << 32) - 64);
    device.memory.allocate_at(out, 128).unwrap();
    let untouched = device.memory.upload(&[0; 4]);
    let launch = Launch::new([1; 3], [32, 1, 1]).param(out.to_le_bytes()).param(untouched.to_le_bytes());
    let kernel = decode("ld.global.u32 %r0, [%aux]; st.global.u32 [%o], %t;").unwrap();
    let report = device.launch(&kernel, &launch, &Options::default()).unwrap();
    assert_eq!((report.hazards, report.stored), (vec![], vec![out]));
    assert!(words(&device, out, 32).into_iter().eq(0..32));
}

#[test]
fn vectors_keep_their_order_whether_lanes_are_adjacent_or_scattered() {
    for (count, place) in [2, 4, 8]
        .into_iter()
        .flat_map(|count| ["add.u32 %r9, %t, 7", "xor.b32 %r9, %t, 5"].map(|place| (count, place)))
    {
        let registers = (1..=count).map(|index| format!("%r{index}")).collect::<Vec<_>>().join(", ");
        let fill: String =
            (1..=count).map(|index| format!("mad.lo.u32 %r{index}, %t, 10, {index};")).collect();
        let body = format!(
            "{place}; mad.wide.u32 %d0, %r9, {}, %aux; {fill} st.global.v{count}.u32 [%d0], {{{registers}}};
             ld.global.u32 %r0, [%d0+4]; mov.u32 %r{count}, 0; ld.global.v{count}.u32 {{{registers}}}, [%d0];
             mad.lo.u32 %r0, %r{count}, 1000, %r0; st.global.u32 [%o], %r0;",
            4 * count
        );
        Test::new(1, 40, &body).gives(|t| 1000 * (10 * t + count) + 10 * t + 2);
    }
}

#[test]
fn narrow_loads_extend_by_their_type() {
    for (load, expected) in [
        ("ld.shared.u8 %r0, [%s+3]", 0x84),
        ("ld.shared.s8 %r0, [%s+3]", 0xFFFF_FF84),
        ("ld.shared.s16 %r0, [%s]", 0x0201),
        ("ld.shared.v2.u16 {_, %r0}, [%s]", 0x8403),
        ("ld.shared.s32 %d0, [%s]; mov.b64 {_, %r0}, %d0", u32::MAX),
        ("ld.shared.u32 %d0, [%s]; mov.b64 {_, %r0}, %d0", 0),
    ] {
        Test::new(
            1,
            32,
            &format!("st.shared.v4.u8 [%s], {{1, 2, 3, 0x84}}; {load}; st.global.u32 [%o], %r0;"),
        )
        .gives(|_| expected);
    }
}

#[test]
fn one_generic_access_may_reach_a_different_space_in_each_lane() {
    let body = ".local .b32 own; st.local.u32 [own], 1; st.shared.u32 [%s], 2; st.global.u32 [%o], 3;
        cvta.local.u64 %d0, own; cvt.u64.u32 %d1, %s; cvta.shared.u64 %d1, %d1;
        rem.u32 %r1, %t, 3; setp.eq.u32 %p1, %r1, 1; setp.eq.u32 %p2, %r1, 2; @%p1 mov.b64 %d0, %d1; @%p2 mov.b64 %d0, %o;
        ld.u32 %r0, [%d0]; add.u32 %r0, %r0, %t; st.u32 [%d0], %r0; ld.u32 %r0, [%d0];
        isspacep.shared %p3, %d0; @%p3 add.u32 %r0, %r0, 100; st.global.u32 [%o], %r0;";
    Test::new(1, 64, body).gives(|t| [1, 102, 3][t as usize % 3] + t);
}

#[test]
fn an_upload_can_leave_its_poison_unwritten() {
    let mut memory = samplegate_ptx::Memory::default();
    let poison = memory.poison().to_le_bytes();
    let bytes = [&[1, 2, 3, 4], &poison, &poison[..2]].concat();
    let buffer = memory.allocate(bytes.len());
    memory.write_all_but_poison(buffer, &bytes).unwrap();
    assert_eq!(memory.read(buffer, 10).unwrap(), bytes);
    let written = [(0, 4), (4, 1), (8, 2)].map(|(at, len)| memory.is_written(buffer + at, len).unwrap());
    assert_eq!(written, [true, false, true]);
}
