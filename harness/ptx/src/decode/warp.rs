//! Instructions across the lanes of a warp.

use super::form::Form;
use crate::error::Result;
use crate::lanes::Lanes;
use crate::link::Argument;
use crate::program::{
    Action, Collective, Exchange, Pair, Predicate, Reduction, Shuffle, Slot, Special, Vote,
};
use crate::syntax::ast::Type;

pub fn collective(form: &mut Form<'_>) -> Result<Action> {
    form.require("sync")?;
    let (exchange, ty) = exchange(form)?;
    let mut collective = Collective {
        exchange,
        members: Slot::ZERO,
        value: Pair { low: Slot::ZERO, high: Slot::ZERO },
        input: Predicate::TRUE,
        selectors: [Slot::ZERO; 2],
        route: None,
        result: Slot::SINK,
        flag: Predicate::SINK,
    };
    match (exchange, ty) {
        (Exchange::Nothing, _) => {}
        (_, Type::Pred) => collective.flag = form.output_predicate()?,
        _ => match form.operand_list()? {
            [result] => collective.result = form.destination(result, Type::B32)?.low,
            [result, flag] => {
                collective.result = form.destination(result, Type::B32)?.low;
                collective.flag = form.destination_predicate(flag)?;
            }
            _ => return form.malformed("takes one or two destinations"),
        },
    }
    match exchange {
        Exchange::Nothing | Exchange::Elect => {}
        Exchange::Vote(_) => collective.input = form.input_predicate()?,
        _ => collective.value = form.input(ty)?,
    }
    if let Exchange::Shuffle(mode) = exchange {
        if let [_, _, Argument::Literal(lane), Argument::Literal(bounds), _] = form.operation.arguments[..] {
            let [lane, bounds] = [lane, bounds].map(|literal| Lanes::splat(literal.bits(Type::B32) as u32));
            collective.route = Some(mode.route(&lane, &bounds));
        }
        collective.selectors = [form.input_word()?, form.input_word()?];
    }
    collective.members = form.input_word()?;
    Ok(Action::Collective(Box::new(collective)))
}

fn exchange(form: &mut Form<'_>) -> Result<(Exchange, Type)> {
    let mnemonic = form.mnemonic;
    Ok(match mnemonic {
        "bar" => (Exchange::Nothing, Type::B32),
        "elect" => (Exchange::Elect, Type::B32),
        "shfl" => {
            let modes = [
                ("up", Shuffle::Up),
                ("down", Shuffle::Down),
                ("bfly", Shuffle::Butterfly),
                ("idx", Shuffle::Index),
            ];
            (Exchange::Shuffle(form.one_of(&modes)?), form.integer_type(&[32])?)
        }
        "vote" if form.take("ballot") => (Exchange::Vote(Vote::Tally), form.integer_type(&[32])?),
        "vote" => {
            form.require("pred")?;
            (
                Exchange::Vote(form.one_of(&[
                    ("all", Vote::All),
                    ("any", Vote::Any),
                    ("uni", Vote::Uniform),
                ])?),
                Type::Pred,
            )
        }
        "match" => (
            form.one_of(&[("any", Exchange::MatchAny), ("all", Exchange::MatchAll)])?,
            form.integer_type(&[32, 64])?,
        ),
        _ if form.take("f32") => {
            let keeps_nan = form.take("NaN");
            let reductions =
                [("min", Reduction::FloatMin { keeps_nan }), ("max", Reduction::FloatMax { keeps_nan })];
            (Exchange::Reduce(form.one_of(&reductions)?), Type::F32)
        }
        _ => {
            let ty = form.integer_type(&[32])?;
            let signed = ty.is_signed();
            let reduction = form.one_of(&[
                ("add", Reduction::Add),
                ("min", Reduction::Min { signed }),
                ("max", Reduction::Max { signed }),
                ("and", Reduction::And),
                ("or", Reduction::Or),
                ("xor", Reduction::Xor),
            ])?;
            (Exchange::Reduce(reduction), ty)
        }
    })
}

pub fn active_mask(form: &mut Form<'_>) -> Result<Action> {
    form.require("b32")?;
    Ok(Action::Special(form.output(Type::B32)?, Special::ActiveMask))
}
