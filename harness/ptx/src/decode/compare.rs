//! Comparisons.

use super::form::Form;
use super::halves::{self, Halves};
use super::scalar_float::Finish;
use crate::error::Result;
use crate::lanes::{ALL, Lanes, Mask, ballot};
use crate::numeric::Format;
use crate::program::{Action, Bf16, F16, F32, F64, Pair, Predicate, Probe, Registers, Slot};
use crate::simd::{self, Compiled};
use crate::syntax::ast::Type;

/// The relations that all others are made from, by swapping the operands and negating the result.
#[derive(Clone, Copy, PartialEq)]
enum Relation {
    Equal,
    Less,
    LessOrEqual,
    Differs,
    Ordered,
}

#[derive(Clone, Copy)]
struct Test {
    relation: Relation,
    swap: bool,
    negate: bool,
}

impl Test {
    const fn new(relation: Relation) -> Self {
        Self { relation, swap: false, negate: false }
    }

    const fn swapped(self) -> Self {
        Self { swap: true, ..self }
    }

    const fn not(self) -> Self {
        Self { negate: true, ..self }
    }
}

const EQ: Test = Test::new(Relation::Equal);
const LT: Test = Test::new(Relation::Less);
const GT: Test = LT.swapped();
const LE: Test = Test::new(Relation::LessOrEqual);
const GE: Test = LE.swapped();
const NE: Test = Test::new(Relation::Differs);
const NUM: Test = Test::new(Relation::Ordered);

const INTEGER_TESTS: [(&str, Test); 6] =
    [("eq", EQ), ("ne", EQ.not()), ("lt", LT), ("gt", GT), ("le", GT.not()), ("ge", LT.not())];
const UNSIGNED_TESTS: [(&str, Test); 4] = [("lo", LT), ("hi", GT), ("ls", GT.not()), ("hs", LT.not())];
#[rustfmt::skip]
const FLOAT_TESTS: [(&str, Test); 14] = [
    ("eq", EQ), ("ne", NE), ("lt", LT), ("gt", GT), ("le", LE), ("ge", GE), ("num", NUM),
    ("neu", EQ.not()), ("equ", NE.not()), ("geu", LT.not()), ("leu", GT.not()),
    ("gtu", LE.not()), ("ltu", GE.not()), ("nan", NUM.not()),
];

#[derive(Clone, Copy)]
enum Join {
    And,
    Or,
    Xor,
}

/// How a relation's result is negated, combined and written.
#[derive(Clone, Copy)]
struct Delivery {
    flip: Mask,
    join: Option<(Join, Predicate)>,
    result: Predicate,
    /// Takes the negated result, or that of the upper elements of a packed type.
    second: Predicate,
}

impl Delivery {
    #[inline(always)]
    fn deliver(&self, registers: &mut Registers, [first, second]: [Mask; 2], mask: Mask) {
        let [first, second] = [first ^ self.flip, second ^ self.flip];
        let [first, second] = match self.join.map(|(join, with)| (join, registers.test(with))) {
            None => [first, second],
            Some((Join::And, with)) => [first & with, second & with],
            Some((Join::Or, with)) => [first | with, second | with],
            Some((Join::Xor, with)) => [first ^ with, second ^ with],
        };
        registers.set(self.second, second, mask);
        registers.set(self.result, first, mask);
    }
}

/// `setp`, and `set`, which is a `setp` into scratch followed by a choice between two numbers.
pub fn compare(form: &mut Form<'_>) -> Result<Action> {
    let number = if form.mnemonic == "set" { Some(form.ty()?) } else { None };
    let ty = form.ty()?;
    let test = match ty {
        Type::Unsigned(_) if let Some(test) = form.choose(&UNSIGNED_TESTS) => test,
        _ if ty.is_integer() => form.one_of(&INTEGER_TESTS)?,
        _ => form.one_of(&FLOAT_TESTS)?,
    };
    let ftz = matches!(ty, Type::F32 | Type::F16 | Type::F16x2) && form.take("ftz");
    let join = form.choose(&[("and", Join::And), ("or", Join::Or), ("xor", Join::Xor)]);

    let (mut output, mut result, mut second) = (Slot::SINK, Predicate::SCRATCH, Predicate::SINK);
    match number {
        Some(number) => output = form.output(number)?.low,
        None => match form.operand_list()? {
            [p] => result = form.destination_predicate(p)?,
            [p, q] => (result, second) = (form.destination_predicate(p)?, form.destination_predicate(q)?),
            _ => return form.malformed("takes one or two predicates"),
        },
    }
    let (left, right) = (form.input(ty)?, form.input(ty)?);
    let join = join.map(|join| form.input_predicate().map(|with| (join, with))).transpose()?;
    form.probe = Probe::Compare { result, left, right, ty };

    let delivery = Delivery { flip: if test.negate { ALL } else { 0 }, join, result, second };
    let operands = if test.swap { [right, left] } else { [left, right] };
    let relate = relate(form, test.relation, ty, ftz, operands, delivery)?;
    Ok(Action::Compute(match number {
        None => relate,
        Some(number) if number.bits() <= 32 => set(relate, number, ty, output),
        Some(_) => return form.refuse(),
    }))
}

fn relate(
    form: &Form<'_>,
    relation: Relation,
    ty: Type,
    ftz: bool,
    [a, b]: [Pair; 2],
    delivery: Delivery,
) -> Result<Compiled<Registers>> {
    macro_rules! relate {
        ($T:ty, |$a:ident, $b:ident| $holds:expr) => {
            Ok(simd::compile(
                #[inline(always)]
                move |registers: &mut Registers, mask| {
                    let result = {
                        let (a, b) = (registers.column::<$T>(a), registers.column::<$T>(b));
                        ballot(
                            #[inline(always)]
                            |lane| {
                                let ($a, $b) = (a(lane), b(lane));
                                $holds
                            },
                        )
                    };
                    delivery.deliver(registers, [result, !result], mask);
                },
            ))
        };
    }
    match (ty, ftz) {
        _ if ty.is_integer() && ty.bits() == 64 => match relation {
            Relation::Equal => relate!(Halves, |a, b| (a[0] ^ b[0]) | (a[1] ^ b[1]) == 0),
            _ if ty.is_signed() => relate!(Halves, |a, b| halves::is_less::<true>(a, b)),
            _ => relate!(Halves, |a, b| halves::is_less::<false>(a, b)),
        },
        _ if ty.is_integer() && relation == Relation::Equal => {
            by_type!(form, ty.bits(), T in [16 => u16, 32 => u32], relate!(T, |a, b| a == b))
        }
        _ if ty.is_integer() => by_integer!(form, ty, T, relate!(T, |a, b| a < b)),
        (Type::F16x2 | Type::Bf16x2, _) | (Type::F16, true) => Ok(Box::new(move |registers, mask| {
            let [low, high] = relate_halves(registers, relation, ty, ftz, [a, b]);
            delivery.deliver(registers, [low, if ty == Type::F16 { !low } else { high }], mask);
        })),
        _ => by_type!(form, (ty, ftz), T in [
            (Type::F32, false) => F32<false>, (Type::F32, true) => F32<true>, (Type::F64, _) => F64,
            (Type::F16, _) => F16, (Type::Bf16, _) => Bf16,
        ], match relation {
            Relation::Equal => relate!(T, |a, b| a == b),
            Relation::Less => relate!(T, |a, b| a < b),
            Relation::LessOrEqual => relate!(T, |a, b| a <= b),
            Relation::Differs => relate!(T, |a, b| (a != b) & !a.is_nan() & !b.is_nan()),
            Relation::Ordered => relate!(T, |a, b| !a.is_nan() & !b.is_nan()),
        }),
    }
}

/// For the lower and the upper elements.
fn relate_halves(
    registers: &Registers,
    relation: Relation,
    ty: Type,
    ftz: bool,
    operands: [Pair; 2],
) -> [Mask; 2] {
    let format = Format::of(ty).expect("the type is a half");
    [0, 16].map(|shift| {
        ballot(|lane| {
            let [a, b] = operands
                .map(|at| Finish::plain(ftz).read(format, (registers.read(at.low)[lane] >> shift).into()));
            a.partial_cmp(&b).is_some_and(|order| match relation {
                Relation::Equal => order.is_eq(),
                Relation::Less => order.is_lt(),
                Relation::LessOrEqual => order.is_le(),
                Relation::Differs => order.is_ne(),
                Relation::Ordered => true,
            })
        })
    })
}

/// True is 1.0 in a float, and all ones in an integer.
fn set(relate: Compiled<Registers>, number: Type, ty: Type, output: Slot) -> Compiled<Registers> {
    let is_packed = matches!(ty, Type::F16x2 | Type::Bf16x2);
    let lower = Format::of(number)
        .map_or(if is_packed { 0xFFFF } else { u32::MAX }, |format| format.nearest(1.0) as u32);
    let upper = if is_packed { lower << 16 } else { 0 };
    Box::new(move |registers, mask| {
        relate(registers, mask);
        let [first, second] = [Predicate::SCRATCH, Predicate::SINK].map(|result| registers.test(result));
        let value = Lanes::from_fn(|lane| lower * (first >> lane & 1) + upper * (second >> lane & 1));
        registers.write(output, &value, mask);
    })
}
