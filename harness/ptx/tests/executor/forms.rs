//! Every form that real samplers use decodes, and what is not modelled is refused by name.

use samplegate_ptx::Error;

use crate::support::decode;

/// The opcodes, with their modifiers, in the sampling kernels of sampler.cu, vLLM and FlashInfer.
const FORMS: &str = include_str!("forms.txt");

/// Operands that fit the form.
fn operands(form: &str) -> String {
    let parts: Vec<_> = form.split('.').collect();
    let register = |ty: &str| match ty {
        "pred" => "%p0",
        "f32x2" => "%d0",
        _ if ty.ends_with("64") => "%d0",
        _ if ty.ends_with("32") => "%r0",
        _ => "%h0",
    };
    let has = |modifier| parts.contains(&modifier);
    let x = register(parts[parts.len() - 1]);
    let vector = |x| {
        format!(
            "{{{}}}",
            vec![x; if has("v4") || has("x4") { 4 } else { 1 + usize::from(has("v2")) }].join(", ")
        )
    };
    let double = if x == "%h0" { "%r0" } else { "%d0" };
    match parts[0] {
        "ret" | "fence" | "membar" | "griddepcontrol" => String::new(),
        "barrier" | "cp" if has("cluster") || has("commit_group") || has("wait_all") => String::new(),
        "bar" if has("red") => "%p0, 0, %p1".into(),
        "bar" | "barrier" => "0".into(),
        "bra" => "end".into(),
        "cp" if has("bulk") => "[%o], 16".into(),
        "cp" => "[%s], [%o], 16, %r0".into(),
        "prefetch" => "[%o]".into(),
        "ld" => format!("{}, [%o]", vector(x)),
        "st" | "red" => format!("[%o], {}", if parts[0] == "st" { vector(x) } else { x.into() }),
        "ldmatrix" => format!("{}, [%s]", vector("%r0")),
        "stmatrix" => format!("[%s], {}", vector("%r0")),
        "atom" if has("cas") => format!("{x}, [%o], {x}, {x}"),
        "atom" => format!("{x}, [%o], {x}"),
        "cvt" => format!("{}, {x}", register(parts[parts.len() - 2])),
        "clz" | "popc" | "bfind" => format!("%r0, {x}"),
        "abs" | "neg" | "not" | "mov" | "cvta" | "brev" | "ex2" | "lg2" | "rcp" | "sqrt" => {
            format!("{x}, {x}")
        }
        "setp" => format!("%p0, {x}, {x}"),
        "selp" => format!("{x}, {x}, {x}, %p0"),
        "shl" | "shr" | "mapa" => format!("{x}, {x}, %r0"),
        "shfl" => "%r0|%p0, %r0, 1, 31, -1".into(),
        "vote" => "%r0, %p0, -1".into(),
        "mul" if has("wide") => format!("{double}, {x}, {x}"),
        "mad" if has("wide") => format!("{double}, {x}, {x}, {double}"),
        "mad" | "fma" | "bfe" | "prmt" | "shf" => format!("{x}, {x}, {x}, {x}"),
        _ => format!("{x}, {x}, {x}"),
    }
}

#[test]
fn every_form_in_real_samplers_decodes() {
    let forms: Vec<_> = FORMS.split_whitespace().collect();
    assert!(forms.len() > 318);
    let refused: Vec<_> =
        forms.iter().filter_map(|form| decode(&format!("{form} {};\nend:", operands(form))).err()).collect();
    assert_eq!(refused, []);
}

#[test]
fn what_is_not_modelled_is_refused_by_name() {
    for (code, name) in [
        ("mbarrier.init.shared.b64 [%s], 1;", "mbarrier.init.shared.b64"),
        ("add.unheard.s32 %r0, %r0, 1;", "add.unheard.s32"),
        ("add.ftz.s32 %r0, %r0, 1;", "add.ftz.s32"),
        ("min.s32 %r0, %r0, %r1, %r2;", "with 4 operands"),
        ("max.xorsign.abs.f32 %r0, %r0, %r1;", "max.xorsign.abs.f32"),
        ("fma.rz.f64 %d0, %d0, %d0, %d0;", "fma.rz.f64"),
        ("cvt.rn.satfinite.e4m3x2.f32 %h0, %r0, %r1;", "e4m3x2"),
        ("tex.1d.v4.f32.s32 {%r0, %r1, %r2, %r3}, [%d0, {%r4}];", "tex.1d"),
        ("mov.u32 %r0, %envreg3;", "%envreg3"),
        ("call.uni malloc;", "malloc"),
        ("ret;\nwgmma.fence.sync.aligned;", "wgmma"),
    ] {
        match decode(code) {
            Err(Error::NotModelled { what, .. }) => assert!(what.contains(name), "{code}: {what}"),
            other => panic!("{code}: {other:?}"),
        }
    }
}
