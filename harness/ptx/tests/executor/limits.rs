//! What a card refuses to launch, and how much it holds.

use samplegate_ptx::{Card, Device, Footprint, Launch, Module, Options, Param, Refusal};

use crate::support::HEADER;

/// Of a kernel with 1 KiB of static shared memory.
fn refusal(card: Card, directives: &str, change: impl Fn(&mut Launch)) -> Option<Refusal> {
    let text =
        format!("{HEADER}.entry k() {directives} {{ .shared .b8 fixed[1024]; st.shared.u8 [fixed], 0; }}");
    let mut launch = Launch::new([16, 1, 1], [64, 1, 1]);
    change(&mut launch);
    Device::new(card)
        .launch(&Module::parse(text).unwrap().kernel("k").unwrap(), &launch, &Options::default())
        .err()
}

#[test]
fn shapes_are_held_to_the_card_and_the_kernel() {
    let card = Card::default();
    assert_eq!(refusal(card, ".maxntid 8, 8 .minnctapersm 2", |_| {}), None);
    for grid in [[0, 1, 1], [1, 65_536, 1], [1 << 31, 1, 1]] {
        assert_eq!(refusal(card, "", |launch| launch.grid = grid), Some(Refusal::Grid(grid)));
    }
    for block in [[1, 0, 1], [33, 32, 1], [1, 1, 65]] {
        assert_eq!(refusal(card, "", |launch| launch.block = block), Some(Refusal::Block(block)));
    }
    for (directive, bounds) in [(".maxntid 32", [32, 1, 1]), (".reqntid 8, 8", [8, 8, 1])] {
        assert_eq!(
            refusal(card, directive, |_| {}),
            Some(Refusal::LaunchBounds { block: [64, 1, 1], bounds })
        );
    }
    assert_eq!(
        refusal(card, "", |launch| launch.params.push(vec![0])),
        Some(Refusal::Params { expected: vec![], given: vec![1] })
    );
    let older = Card { compute_capability: (8, 0), ..card };
    assert_eq!(refusal(older, "", |_| {}), Some(Refusal::Architecture { target: 90, card: 80 }));
    let cooperative = |launch: &mut Launch| (launch.cooperative, launch.grid) = (true, [25, 1, 1]);
    assert_eq!(
        refusal(Card { sm_count: 1, ..card }, "", cooperative),
        Some(Refusal::Cooperative { blocks: 25, resident: 24 })
    );
}

#[test]
fn shared_memory_over_48_kib_needs_opting_in() {
    let is_allowed = |card, kib: u32, opted: Option<u32>| {
        let change = |launch: &mut Launch| {
            (launch.dynamic_shared, launch.max_dynamic_shared) = (kib << 10, opted.map(|kib| kib << 10))
        };
        refusal(card, "", change).is_none()
    };
    let card = Card::RTX_PRO_6000;
    assert!(is_allowed(card, 47, None) && !is_allowed(card, 48, None));
    assert!(
        is_allowed(card, 98, Some(98)) && !is_allowed(card, 98, Some(97)) && !is_allowed(card, 99, Some(99))
    );
    assert!(is_allowed(Card::H100, 226, Some(226)) && !is_allowed(Card::B200, 227, Some(227)));
}

#[test]
fn clusters_must_fit_the_grid_the_kernel_and_the_card() {
    let is_allowed = |card, directives, blocks: Option<u32>, non_portable| {
        let change = |launch: &mut Launch| {
            (launch.cluster, launch.non_portable_cluster) = (blocks.map(|x| [x, 1, 1]), non_portable)
        };
        refusal(card, directives, change).is_none()
    };
    let card = Card::H100;
    assert!(
        is_allowed(card, ".explicitcluster .reqnctapercluster 4", None, false)
            && is_allowed(card, "", Some(16), true)
    );
    for (directives, blocks) in [
        ("", Some(0)),
        ("", Some(3)),
        ("", Some(16)),
        (".explicitcluster", None),
        (".reqnctapercluster 4", Some(2)),
        (".maxclusterrank 2", Some(4)),
    ] {
        assert!(!is_allowed(card, directives, blocks, false), "{directives} {blocks:?}");
    }
}

#[test]
fn occupancy_is_the_tightest_of_blocks_threads_and_shared_memory() {
    for (threads, shared_bytes, blocks) in [
        (32, 0, 32),
        (1024, 0, 2),
        (65, 0, 21),
        (32, 113 << 10, 2),
        (32, 114 << 10, 1),
        (32, 228 << 10, 0),
        (0, 0, 0),
    ] {
        assert_eq!(Card::H100.occupancy(Footprint { threads, shared_bytes }), blocks);
    }
    assert_eq!(Card::default().resident_blocks(Footprint { threads: 1024, shared_bytes: 99 << 10 }), 188);
}

#[test]
fn parameters_are_laid_out_by_their_own_alignment() {
    let text = format!(
        "{HEADER}.entry k(.param .u8 a, .param .u64 .ptr .global .align 1 b, .param .align 16 .b8 c[20]) {{ }}"
    );
    let kernel = Module::parse(text).unwrap().kernel("k").unwrap();
    let expected =
        [(0, 1, 1), (8, 8, 8), (16, 20, 16)].map(|(offset, size, align)| Param { offset, size, align });
    assert_eq!(kernel.signature().params, expected);
}
