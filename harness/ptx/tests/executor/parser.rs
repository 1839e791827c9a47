//! Bad PTX gets an error with its line, and nothing that decodes can make the machine panic.

use proptest::prelude::*;
use proptest::sample::Index;
use samplegate_ptx::{Card, Device, Error, Launch, Module, Observe, Options, Schedule};

use crate::modules::MODULE;
use crate::support::{HEADER, sample, source};

#[test]
fn malformed_text_is_reported_with_its_line() {
    for (statement, reason) in [
        ("add.u32 %r0, %r1;", "lacks an operand"),
        ("add.u32 %r0, %r1, %r2;", "`%r2` is not declared"),
        ("add.u64 %r0, %r1, %r1;", "wrong kind or size"),
        ("add.u32 5, %r1, %r1;", "wrong kind or size"),
        ("add.u32 %r0 %r1;", "expected `,` or `;`"),
        ("mov.u32 %r0, 0xZZ;", "expected a number"),
        ("@%r0 ret;", "wrong kind or size"),
        ("bra nowhere;", "`nowhere` is not declared"),
        ("ld.global.v2.u32 {%r0}, [0];", "wrong number of elements"),
        (".shared .align 3 .b8 odd;", "power of two"),
        ("é", "expected a statement"),
    ] {
        let text = format!("{HEADER}/* two\nlines */ .entry k() {{\n.reg .b32 %r<2>;\n{statement}\n}}");
        let error = Module::parse(text).unwrap().kernel("k").unwrap_err();
        assert!(
            matches!(&error, Error::Malformed { line: 7, reason: given } if given.contains(reason)),
            "{statement}: {error}"
        );
    }
    for (text, line) in
        [(String::new(), 1), ("\n\x7FELF".into(), 2), (format!("{HEADER}.entry k() {{\n{{ }}"), 4)]
    {
        assert!(matches!(Module::parse(text), Err(Error::Malformed { line: given, .. }) if given == line));
    }
}

const BODY: &str = ".local .align 8 .b8 stack [ 16 ] ; st.shared.v2.u16 [ %s ] , { %h0 , 1 } ; bar.sync 0 ;
    ld.shared.s8 %d0 , [ %s + 1 ] ; setp.lt.and.s32 %p0 | %p1 , %t , 7 , ! %p2 ; @ %p0 bra skip ;
    again: atom.acq_rel.gpu.global.cas.b64 %d1 , [ %aux ] , %d0 , 1 ; shfl.sync.up.b32 %r1 | %p3 , %t , 1 , 0 , 0xFFFFFF80 ;
    skip: mov.b64 { %r2 , %r3 } , %d1 ; cvt.rzi.s16.f32 %h1 , %r2 ; st.local.u64 [ stack + 8 ] , %d1 ;
    table: .branchtargets again , end ; cp.async.ca.shared.global [ %s ] , [ %aux ] , 4 , %t ; fence.sc.gpu ;
    ldmatrix.sync.aligned.m8n8.x1.shared.b16 { %r4 } , [ tile ] ; barrier.cluster.arrive ; barrier.cluster.wait ;
    bar.red.popc.u32 %r5 , 1 , 64 , %p1 ; fma.rm.f32 %r6 , %r5 , 0f3F800000 , -1.5e3 ; bar.arrive 2 , 32 ;
    vote.sync.any.pred %p4 , %p1 , -1 ; div.s32 %r7 , %t , %b ; st.u32 [ %o ] , %r4 ; brx.idx 1 , table ; end: ret ;";

/// Decodes and runs what it can. Returns how many kernels ran.
fn exercise(text: &str, device: &mut Device, seed: u64) -> usize {
    let check = |error: &Error| match error {
        Error::Malformed { line, .. } | Error::NotModelled { line, .. } => {
            assert!((1..=text.lines().count() + 1).contains(&(*line as usize)), "{error} in\n{text}");
        }
        Error::NoSuchKernel(_) => panic!("{error}"),
    };
    let Ok(module) = Module::parse(text).inspect_err(check) else { return 0 };
    let kernels = module.kernel_names().filter_map(|name| module.kernel(name).inspect_err(check).ok());
    let options = Options {
        schedule: Schedule::Seeded(seed),
        check: true,
        observe: Observe::Comparisons,
        budget: 500,
        ..Options::default()
    };
    let runs = kernels.filter(|kernel| {
        let mut launch = Launch::new([2, 1, 1], [40, 1, 1]);
        let pointer = 0x1000_u64.to_le_bytes().into_iter().cycle();
        launch.params = kernel
            .signature()
            .params
            .iter()
            .map(|param| pointer.clone().take(param.size).collect())
            .collect();
        device.launch(kernel, &launch, &options).is_ok()
    });
    runs.count()
}

#[test]
fn mutated_ptx_never_panics() {
    let mut device = Device::new(Card::default());
    device.memory.allocate_at(0x1000, 256).unwrap();
    let oddities = [
        "",
        "4294967295",
        "-9223372036854775808",
        "_",
        "{",
        "}",
        "\"",
        "/*",
        "\u{0}",
        "é",
        "::",
        "0f",
        ".b8",
        "%clock64",
    ];
    let forms: Vec<_> = include_str!("forms.txt").split_whitespace().collect();
    let (mut ran, mut rejected) = (0, 0);
    for original in [source(BODY), format!("{HEADER}{MODULE}")] {
        assert!(exercise(&original, &mut device, 0) > 0);
        let words: Vec<_> = original.split(' ').filter(|word| !word.is_empty()).collect();
        let edits = proptest::collection::vec((0..5, any::<Index>(), any::<Index>()), 1..3);
        for (seed, edits) in (0..).zip(sample(edits, 3000)) {
            let mut mutant = words.clone();
            for (kind, at, with) in edits {
                let word = at.get_mut(&mut mutant);
                let alike: Vec<_> =
                    words.iter().filter(|other| other.chars().next() == word.chars().next()).collect();
                *word = match kind {
                    0 => *with.get(&oddities),
                    1 => *with.get(&words),
                    2 => *with.get(&forms),
                    3 if !alike.is_empty() => **with.get(&alike),
                    _ => word.get(..with.index(word.len() + 1)).unwrap_or_default(),
                };
            }
            let kernels = exercise(&mutant.join(" "), &mut device, seed);
            (ran, rejected) = (ran + usize::from(kernels > 0), rejected + usize::from(kernels == 0));
        }
    }
    assert!(ran > 1000 && rejected > 1000, "{ran} ran and {rejected} did not");
}

#[test]
fn ptx_that_is_cut_short_never_panics() {
    let (text, mut device) = (format!("{HEADER}{MODULE}"), Device::new(Card::default()));
    let runs: Vec<_> = (0..=text.len()).map(|end| exercise(&text[..end], &mut device, 0)).collect();
    assert_eq!((runs[0], runs[text.len()]), (0, 2));
}
