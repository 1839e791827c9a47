//! One instruction being decoded: the modifiers that nothing has consumed yet, and what is known of it so far.

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::link::{Linked, Operation};
use crate::numeric::Rounding;
use crate::program::{
    Action, Cell, Flow, Instruction, Note, Predicate, Probe, Semantics, Site, Slot, Uniform,
};
use crate::report::AccessKind;
use crate::syntax::ast::Type;

/// What the instructions of a kernel share.
pub struct Tables {
    pub uniforms: Vec<Uniform>,
    indices: HashMap<Uniform, u32>,
    pub sites: Vec<Site>,
    decoded: u32,
}

impl Tables {
    pub fn new() -> Self {
        let zero = Uniform::Literal(0);
        Self {
            uniforms: vec![zero],
            indices: [(zero, Slot::ZERO.index())].into(),
            sites: Vec::new(),
            decoded: 0,
        }
    }
}

pub struct Form<'a> {
    pub linked: &'a Linked<'a>,
    pub operation: &'a Operation<'a>,
    pub mnemonic: &'a str,
    tables: &'a mut Tables,
    modifiers: Vec<&'a str>,
    guard: Predicate,
    /// How many operands have been consumed.
    pub consumed: usize,
    /// The operands so far. Taint flows from the inputs to the outputs, unless `flow` overrides that.
    pub inputs: Vec<[Cell; 2]>,
    pub outputs: Vec<Cell>,
    pub may_discard_inputs: bool,
    pub flow: Option<Flow>,
    pub probe: Probe,
    pub is_approximate: bool,
}

impl<'a> Form<'a> {
    pub fn new(linked: &'a Linked<'a>, operation: &'a Operation<'a>, tables: &'a mut Tables) -> Result<Self> {
        let mut form = Self {
            linked,
            operation,
            mnemonic: operation.mnemonic(),
            tables,
            modifiers: operation.opcode.split('.').skip(1).collect(),
            guard: Predicate::TRUE,
            consumed: 0,
            inputs: Vec::new(),
            outputs: Vec::new(),
            may_discard_inputs: false,
            flow: None,
            probe: Probe::Guard,
            is_approximate: false,
        };
        if let Some(guard) = &operation.guard {
            form.guard = form.predicate(guard)?;
        }
        Ok(form)
    }

    pub fn finish(self, action: Action) -> Result<(Instruction, Note)> {
        let Operation { opcode, line, location, ref arguments, .. } = *self.operation;
        if !self.modifiers.is_empty() {
            return self.refuse();
        }
        if self.consumed < arguments.len() {
            return Err(Error::not_modelled(line, format!("`{opcode}` with {} operands", arguments.len())));
        }
        let Self { inputs, outputs, may_discard_inputs: needs_all, probe, is_approximate, .. } = self;
        let flow = self.flow.unwrap_or(Flow::Derive { inputs, outputs, needs_all });
        self.tables.decoded += 1;
        Ok((
            Instruction { guard: self.guard, action, is_approximate },
            Note { ptx_line: line, location, flow, probe },
        ))
    }

    pub fn refuse<T>(&self) -> Result<T> {
        Err(Error::not_modelled(self.operation.line, format!("`{}`", self.operation.opcode)))
    }

    pub fn malformed<T>(&self, reason: &str) -> Result<T> {
        Err(Error::malformed(self.operation.line, format!("`{}` {reason}", self.operation.opcode)))
    }

    /// Consumes the modifier, if it is there.
    pub fn take(&mut self, modifier: &str) -> bool {
        self.choose(&[(modifier, ())]).is_some()
    }

    pub fn require(&mut self, modifier: &str) -> Result<()> {
        if self.take(modifier) { Ok(()) } else { self.refuse() }
    }

    /// Consumes the first modifier that is among these.
    pub fn choose<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        let meaning =
            |modifier: &str| choices.iter().find(|(name, _)| *name == modifier).map(|&(_, value)| value);
        let index = self.modifiers.iter().position(|modifier| meaning(modifier).is_some())?;
        meaning(self.modifiers.remove(index))
    }

    pub fn one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        self.choose(choices).map_or_else(|| self.refuse(), Ok)
    }

    /// Consumes modifiers that have no effect in the executor.
    pub fn ignore(&mut self, modifiers: &[&str]) {
        self.modifiers.retain(|modifier| !modifiers.contains(modifier));
    }

    pub fn last_type(&self) -> Option<Type> {
        self.modifiers.iter().rev().find_map(|modifier| Type::named(modifier))
    }

    /// Consumes the next type.
    pub fn ty(&mut self) -> Result<Type> {
        let found =
            self.modifiers.iter().enumerate().find_map(|(index, name)| Some((index, Type::named(name)?)));
        let Some((index, ty)) = found else { return self.refuse() };
        self.modifiers.remove(index);
        Ok(ty)
    }

    /// Consumes the next type, which must be an integer of one of these sizes.
    pub fn integer_type(&mut self, sizes: &[u32]) -> Result<Type> {
        let ty = self.ty()?;
        if ty.is_integer() && sizes.contains(&ty.bits()) { Ok(ty) } else { self.refuse() }
    }

    pub fn rounding(&mut self) -> Option<Rounding> {
        self.choose(&[
            ("rn", Rounding::Nearest),
            ("rz", Rounding::Zero),
            ("rm", Rounding::Down),
            ("rp", Rounding::Up),
        ])
    }

    pub fn uses_carry(&self) -> bool {
        self.mnemonic.ends_with('c') || self.modifiers.contains(&"cc")
    }

    pub fn uniform(&mut self, uniform: Uniform) -> Slot {
        let Tables { uniforms, indices, .. } = self.tables;
        let index = *indices.entry(uniform).or_insert_with(|| {
            uniforms.push(uniform);
            uniforms.len() as u32 - 1
        });
        Slot::uniform(index)
    }

    pub fn literal(&mut self, word: u32) -> Slot {
        self.uniform(Uniform::Literal(word))
    }

    /// Registers this instruction as one that touches memory.
    pub fn site(&mut self, kind: AccessKind, strong: Option<Semantics>) -> Result<u32> {
        let Tables { sites, decoded, .. } = self.tables;
        if sites.len() == 1 << Site::BITS {
            return Err(Error::not_modelled(
                self.operation.line,
                format!("over {} loads and stores", sites.len()),
            ));
        }
        sites.push(Site { pc: *decoded, kind, strong });
        Ok(sites.len() as u32 - 1)
    }
}
