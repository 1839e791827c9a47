//! A device with a memo must give what one without gives, whatever comes again.

use proptest::prelude::*;
use samplegate_ptx::{Card, Device, Kernel, Launch, Memory, Module, Observe, Options, Report};

use crate::support::{SCHEDULES, decode, sample, source, words};

const BODIES: [&str; 7] = [
    // In place, so that its own output is another input.
    "ld.global.u32 %r0, [%o]; and.b32 %r0, %r0, 1; st.global.u32 [%o], %r0;",
    "ld.global.u32 %r0, [%aux]; st.global.u32 [%o], %r0;",
    "atom.global.max.u32 %r0, [%aux+4], %t; st.global.u32 [%o], %r0;",
    // A race.
    "st.global.u32 [%aux], %t;",
    // Stray where `aux` is short.
    "ld.global.u32 %r0, [%aux+256]; st.global.u32 [%o], %r0;",
    // A parameter that is read through its address.
    "mov.u64 %d0, out; ld.param.u32 %r0, [%d0+12]; st.global.u32 [%o], %r0;",
    // A hang under the smaller budget.
    "mov.u32 %r0, 0; again: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 50; @%p0 bra again; st.global.u32 [%o], %r0;",
];

/// A change to memory, or to how launches are run, and then a launch of this body.
type Step = (usize, usize, usize);

fn play(mut device: Device, kernels: &[Kernel], steps: &[Step]) -> (Vec<(Report, Vec<u8>, bool)>, u64) {
    let out = device.memory.allocate(256);
    let (mut aux, mut options, mut threads) = (device.memory.upload(&[0; 256]), Options::default(), 64);
    let play_one = |&(change, choice, body): &Step| {
        let memory = &mut device.memory;
        match change {
            0 => memory.fill(out, 256, choice as u8).unwrap(),
            1 => memory.write(aux, &[choice as u8; 8]).unwrap(),
            2 => memory.forget([out, aux][choice], 256).unwrap(),
            // The bits of unwritten memory, but written.
            3 => memory.write(aux, &Memory::DEFAULT_POISON.to_le_bytes().repeat(64)).unwrap(),
            4 | 5 => {
                memory.free(aux).unwrap();
                aux = out + ((change as u64) << 36);
                memory.allocate_at(aux, 256 << choice).unwrap();
                memory.fill(aux, 256 << choice, 0).unwrap();
            }
            6 => options.schedule = SCHEDULES[choice],
            7 => options.check = choice == 0,
            8 => options.budget = [100, 10_000][choice],
            9 => options.observe = [Observe::Nothing, Observe::Coverage][choice],
            10 => threads = 32 << choice,
            _ => {}
        }
        let launch =
            Launch::new([1, 1, 1], [threads, 1, 1]).param(out.to_le_bytes()).param(aux.to_le_bytes());
        let report = device.launch(&kernels[body], &launch, &options).unwrap();
        let bytes = [out, aux].map(|buffer| device.memory.read(buffer, 256).unwrap()).concat();
        (report, bytes, device.memory.is_written(out, 256).unwrap())
    };
    (steps.iter().map(play_one).collect(), device.launches_recalled())
}

#[test]
fn a_memo_changes_nothing_and_answers_many_launches() {
    let kernels = BODIES.map(|body| decode(body).unwrap());
    let mut recalled = 0;
    for (first, steps) in
        sample((0..BODIES.len(), prop::collection::vec((0..16_usize, 0..2_usize, 0..2_usize), 60)), 200)
    {
        // Two bodies at a time, so that launches often come again.
        let steps: Vec<_> = steps
            .iter()
            .map(|&(change, choice, next)| (change, choice, (first + next) % BODIES.len()))
            .collect();
        let (expected, none) = play(Device::new(Card::default()), &kernels, &steps);
        let (got, hits) = play(Device::with_memo(Card::default()), &kernels, &steps);
        assert!(got == expected && none == 0, "{steps:?}");
        recalled += hits;
    }
    assert!(recalled > 1000, "{recalled}");
}

#[test]
fn a_parameter_that_the_kernel_does_not_read_may_differ() {
    let (kernel, mut device) = (decode(BODIES[6]).unwrap(), Device::with_memo(Card::default()));
    let text = source(BODIES[6]).replace("ld.param.u64 %aux, [aux];", "");
    let blind = Module::parse(text).unwrap().kernel("test").unwrap();
    for (kernel, recalled) in [(kernel, 0), (blind, 1)] {
        for aux in [1_u64, 2] {
            let out = device.memory.allocate(256);
            let launch = Launch::new([1, 1, 1], [64, 1, 1]).param(out.to_le_bytes()).param(aux.to_le_bytes());
            device.launch(&kernel, &launch, &Options::default()).unwrap();
            assert_eq!(words(&device, out, 64), [50; 64]);
            device.memory.free(out).unwrap();
        }
        assert_eq!(device.launches_recalled(), recalled);
    }
}
