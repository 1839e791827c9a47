//! Decodes each instruction into an action.
//!
//! Arithmetic decodes straight to a closure over the register file, so an instruction's syntax and semantics
//! are in one place. Decoding is strict: an unconsumed modifier or operand rejects the kernel, and the error
//! names it.

#[macro_use]
mod lanewise;

mod access;
mod atomic;
mod bits;
mod compare;
mod control;
mod convert;
mod float;
mod form;
mod halves;
mod integer;
mod movement;
mod operands;
mod scalar_float;
mod select;
mod warp;

use crate::error::Result;
use crate::link::{FAIL_ASSERTION, Linked};
use crate::program::{Action, Program};
use form::{Form, Tables};

pub fn decode(name: &str, linked: Linked<'_>) -> Result<Program> {
    let mut tables = Tables::new();
    let decoded = linked.operations.iter().map(|operation| {
        let mut form = Form::new(&linked, operation, &mut tables)?;
        let action = action(&mut form)?;
        form.finish(action)
    });
    let (instructions, notes) = decoded.collect::<Result<_>>()?;
    let Linked { signature, frame, locations, globals, shared, .. } = linked;
    let Tables { uniforms, sites, .. } = tables;
    Ok(Program {
        name: name.into(),
        signature,
        instructions,
        notes,
        sites,
        locations,
        frame,
        uniforms,
        globals,
        shared,
    })
}

fn action(form: &mut Form<'_>) -> Result<Action> {
    let is_float = form.last_type().is_some_and(|ty| !ty.is_integer());
    let mnemonic = form.mnemonic;
    match mnemonic {
        "add" | "sub" | "mul" | "mad" | "fma" | "div" if is_float => float::arithmetic(form),
        "min" | "max" if is_float => float::extremum(form),
        "neg" | "abs" if is_float => float::sign(form),
        "rcp" | "sqrt" => float::arithmetic(form),
        "ex2" | "lg2" | "rsqrt" | "sin" | "cos" | "tanh" => float::transcendental(form),
        "copysign" => float::copy_sign(form),
        "add" | "sub" | "mul" | "mad" | "addc" | "subc" | "madc" if form.uses_carry() => {
            integer::with_carry(form)
        }
        "add" | "sub" | "div" | "rem" | "min" | "max" | "neg" | "abs" | "sad" => integer::arithmetic(form),
        "mul" | "mad" => integer::multiply(form),
        "dp4a" => integer::dot_product(form),
        "mul24" | "mad24" => integer::multiply_24(form),
        "and" | "or" | "xor" | "not" | "cnot" | "lop3" => bits::logic(form),
        "shl" | "shr" | "shf" => bits::shift(form),
        "popc" | "clz" | "brev" | "bfind" => bits::count(form),
        "bfe" | "bfi" | "bmsk" | "szext" => bits::field(form),
        "fns" => bits::nth_set_bit(form),
        "prmt" => bits::permute(form),
        "setp" | "set" => compare::compare(form),
        "selp" => select::select(form),
        "testp" => select::classify(form),
        "cvt" => convert::convert(form),
        "mov" => movement::mov(form),
        "cvta" => movement::convert_address(form),
        "mapa" => movement::map_address(form),
        "isspacep" => movement::is_space(form),
        "ld" | "ldu" | "st" => access::transfer(form),
        "ldmatrix" | "stmatrix" => access::matrix(form),
        "cp" => access::copy(form),
        "prefetch" | "prefetchu" | "createpolicy" => access::cache_hint(form),
        "atom" | "red" => atomic::atomic(form),
        "fence" | "membar" => control::fence(form),
        "bar" if form.take("warp") => warp::collective(form),
        "bar" | "barrier" => control::barrier(form),
        "shfl" | "vote" | "redux" | "match" | "elect" => warp::collective(form),
        "activemask" => warp::active_mask(form),
        "bra" | "brx" | "ret" | "exit" | "trap" | "nanosleep" | "griddepcontrol" => control::flow(form),
        "probe" => control::probe(form),
        FAIL_ASSERTION => Ok(Action::FailAssertion),
        _ => form.refuse(),
    }
}
