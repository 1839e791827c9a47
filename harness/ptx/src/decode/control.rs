//! Branches, fences and barriers.

use super::access::{ORDERS, SCOPES};
use super::form::Form;
use super::lanewise::nothing;
use crate::error::Result;
use crate::link::Argument;
use crate::program::{Action, Barrier, Order, Predicate, Scope, Semantics, Slot, Vote};
use crate::syntax::ast::Type;

pub fn flow(form: &mut Form<'_>) -> Result<Action> {
    // `.uni` asserts that the warp does not diverge. The executor does not rely on it.
    form.take("uni");
    Ok(match form.mnemonic {
        "bra" => match targets(form)?[..] {
            [target] => Action::Branch(target),
            _ => return form.malformed("needs one label"),
        },
        "brx" => {
            form.require("idx")?;
            Action::Switch(Box::new((form.input_word()?, targets(form)?)))
        }
        "ret" | "exit" => Action::Exit,
        "trap" => Action::Trap,
        "nanosleep" => {
            form.require("u32")?;
            form.input_word()?;
            nothing()
        }
        // Launches run one after another, so the grids before this one have always finished.
        _ => form.one_of(&[("wait", ()), ("launch_dependents", ())]).map(|()| nothing())?,
    })
}

pub fn probe(form: &mut Form<'_>) -> Result<Action> {
    let id = form.immediate()? as u32;
    let outcome = if form.peek().is_some() { form.input_word()? } else { form.literal(1) };
    let operands =
        if form.peek().is_some() { Some([form.input(Type::F64)?, form.input(Type::F64)?]) } else { None };
    Ok(Action::Probe(Box::new((id, outcome, operands))))
}

fn targets(form: &mut Form<'_>) -> Result<Vec<u32>> {
    match form.operand()? {
        Argument::Labels(labels) => Ok(labels.iter().map(|&label| form.linked.labels[label]).collect()),
        _ => form.malformed("needs a label"),
    }
}

/// Memory here is sequentially consistent, so a fence matters only to the race checker.
pub fn fence(form: &mut Form<'_>) -> Result<Action> {
    let scope =
        if form.mnemonic == "membar" && form.take("gl") { Scope::Device } else { form.one_of(&SCOPES)? };
    let order = if form.take("sc") { None } else { form.choose(&ORDERS[1..]) };
    Ok(Action::Fence(Semantics { order: order.unwrap_or(Order { acquire: true, release: true }), scope }))
}

pub fn barrier(form: &mut Form<'_>) -> Result<Action> {
    let aligned = form.mnemonic == "bar" || form.take("aligned");
    if form.take("cluster") {
        return Ok(if form.one_of(&[("arrive", true), ("wait", false)])? {
            Action::ClusterArrive { release: form.take("release") || !form.take("relaxed") }
        } else {
            form.take("acquire");
            Action::ClusterWait
        });
    }
    form.take("cta");
    let (mut vote, mut count, mut flag) = (None, Slot::SINK, Predicate::SINK);
    if form.take("red") {
        vote = Some(form.one_of(&[("and", Vote::All), ("or", Vote::Any), ("popc", Vote::Tally)])?);
        if vote == Some(Vote::Tally) {
            form.require("u32")?;
            count = form.output(Type::B32)?.low;
        } else {
            form.require("pred")?;
            flag = form.output_predicate()?;
        }
    }
    let waits = vote.is_some() || form.one_of(&[("sync", true), ("arrive", false)])?;
    let id = form.input_word()?;
    let has_count = !waits || form.operation.arguments.len() > form.consumed + usize::from(vote.is_some());
    let threads = has_count.then(|| form.input_word()).transpose()?;
    let input = if vote.is_some() { form.input_predicate()? } else { Predicate::TRUE };
    Ok(Action::Barrier(Box::new(Barrier { id, threads, waits, aligned, vote, input, count, flag })))
}
