//! Consumes an instruction's operands, from the left.

use super::form::Form;
use crate::error::{Error, Result};
use crate::link::{Argument, Class, Home, Symbol};
use crate::program::{Address, Cell, Pair, Predicate, Slot, Uniform, window};
use crate::report::Space;
use crate::syntax::ast::{Literal, Type};

impl<'a> Form<'a> {
    pub fn peek(&self) -> Option<&'a Argument> {
        self.operation.arguments.get(self.consumed)
    }

    pub fn operand(&mut self) -> Result<&'a Argument> {
        let Some(argument) = self.peek() else { return self.malformed("lacks an operand") };
        self.consumed += 1;
        Ok(argument)
    }

    /// The members of `{a, b}` or `a|b`, or the operand alone.
    pub fn operand_list(&mut self) -> Result<&'a [Argument]> {
        Ok(match self.operand()? {
            Argument::List(items) => items,
            single => std::slice::from_ref(single),
        })
    }

    pub fn input(&mut self, ty: Type) -> Result<Pair> {
        let argument = self.operand()?;
        self.check_width(argument, ty)?;
        self.source(argument, ty)
    }

    pub fn output(&mut self, ty: Type) -> Result<Pair> {
        let argument = self.operand()?;
        self.check_width(argument, ty)?;
        self.destination(argument, ty)
    }

    pub fn input_word(&mut self) -> Result<Slot> {
        Ok(self.input(Type::B32)?.low)
    }

    pub fn input_predicate(&mut self) -> Result<Predicate> {
        let argument = self.operand()?;
        let predicate = self.predicate(argument)?;
        self.inputs.push([predicate.into(); 2]);
        Ok(predicate)
    }

    pub fn output_predicate(&mut self) -> Result<Predicate> {
        let argument = self.operand()?;
        self.destination_predicate(argument)
    }

    pub fn immediate(&mut self) -> Result<i64> {
        match self.operand()? {
            Argument::Literal(Literal::Integer(value)) => Ok(*value),
            _ => self.malformed("needs an integer literal"),
        }
    }

    pub fn is_wide(&self, argument: &Argument) -> bool {
        matches!(self.home(argument), Some(Home::Wide(_)))
    }

    fn home(&self, argument: &Argument) -> Option<Home> {
        if let Argument::Register(register, false) = argument {
            Some(self.linked.homes[*register])
        } else {
            None
        }
    }

    /// Only loads, stores and conversions may use a register that is wider than their type.
    fn check_width(&self, argument: &Argument, ty: Type) -> Result<()> {
        if self.is_wide(argument) && Class::of(ty) != Class::Wide { self.mismatch() } else { Ok(()) }
    }

    fn mismatch<T>(&self) -> Result<T> {
        self.malformed("has an operand of the wrong kind or size")
    }

    fn register(&self, argument: &Argument, ty: Type) -> Result<Pair> {
        match (self.home(argument), Class::of(ty)) {
            (Some(Home::Narrow(pair)), Class::Narrow)
            | (Some(Home::Wide(pair)), Class::Narrow | Class::Wide) => Ok(pair),
            _ => self.mismatch(),
        }
    }

    pub fn source(&mut self, argument: &Argument, ty: Type) -> Result<Pair> {
        let pair = match *argument {
            Argument::Literal(literal) => {
                let bits = literal.bits(ty);
                let high = if ty.bits() == 64 { (bits >> 32) as u32 } else { 0 };
                Pair { low: self.literal(bits as u32), high: self.literal(high) }
            }
            Argument::Symbol(symbol, offset) => self.symbol(symbol, offset).1,
            Argument::Special(_) | Argument::List(_) => {
                let what =
                    format!("a special register or a vector as an operand of `{}`", self.operation.opcode);
                return Err(Error::not_modelled(self.operation.line, what));
            }
            _ => self.register(argument, ty)?,
        };
        let halves = [pair.low.into(), if ty.bits() == 64 { pair.high } else { pair.low }.into()];
        self.inputs.extend((halves[0] != Cell::CONSTANT).then_some(halves));
        Ok(pair)
    }

    /// For a register with no high half, that half is written to the sink.
    pub fn destination(&mut self, argument: &Argument, ty: Type) -> Result<Pair> {
        let pair = match argument {
            Argument::Sink => Pair { low: Slot::SINK, high: Slot::SINK },
            _ if self.is_wide(argument) => self.register(argument, ty)?,
            _ => Pair { high: Slot::SINK, ..self.register(argument, ty)? },
        };
        self.outputs
            .extend([pair.low, pair.high].into_iter().filter(|&slot| slot != Slot::SINK).map(Cell::from));
        Ok(pair)
    }

    pub fn predicate(&self, argument: &Argument) -> Result<Predicate> {
        match *argument {
            Argument::Literal(Literal::Integer(value)) => Ok(Predicate::TRUE.negated_if(value == 0)),
            Argument::Register(register, negated)
                if let Home::Predicate(home) = self.linked.homes[register] =>
            {
                Ok(home.negated_if(negated))
            }
            _ => self.mismatch(),
        }
    }

    pub fn destination_predicate(&mut self, argument: &Argument) -> Result<Predicate> {
        let predicate = match (argument, self.home(argument)) {
            (Argument::Sink, _) => Predicate::SINK,
            (_, Some(Home::Predicate(predicate))) => predicate,
            _ => return self.mismatch(),
        };
        self.outputs.push(predicate.into());
        Ok(predicate)
    }

    /// A variable's space, and its address there.
    fn symbol(&mut self, symbol: Symbol, offset: i64) -> (Space, Pair) {
        let (space, start) = match symbol {
            Symbol::Global(index) => {
                let [low, high] =
                    [false, true].map(|high| self.uniform(Uniform::Global { index, offset, high }));
                return (Space::Global, Pair { low, high });
            }
            Symbol::Shared(start) => (Space::Shared, window::SHARED_START + start),
            Symbol::DynamicShared => (Space::Shared, window::SHARED_START + self.linked.shared.dynamic_start),
            Symbol::Local(start) => (Space::Local, start),
            Symbol::Param(start) => (Space::Param, start),
        };
        (space, Pair { low: self.literal(start.wrapping_add(offset as u32)), high: Slot::ZERO })
    }

    /// `[base+offset]`. A variable implies its state space, which is how a call's arguments reach local
    /// memory.
    pub fn address(&mut self, space: Option<Space>) -> Result<Address> {
        let Argument::Address(ref base, offset) = *self.operand()? else { return self.mismatch() };
        let (space, base) = match **base {
            Argument::Symbol(symbol, offset) => {
                let (space, base) = self.symbol(symbol, offset);
                (Some(space), base)
            }
            Argument::Register(..) => (space, self.register(base, Type::B32)?),
            Argument::Literal(_) => (space, Pair { low: Slot::ZERO, high: Slot::ZERO }),
            _ => return self.mismatch(),
        };
        Ok(Address { space, base, offset })
    }
}
