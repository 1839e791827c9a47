//! Gives each variable its address, when the kernel first names it.

use std::collections::HashMap;

use super::Symbol;
use crate::error::{Error, Result};
use crate::program::{Global, Relocation, SharedLayout, window};
use crate::syntax::ast::{Operand, StateSpace, Variable};
use crate::syntax::{self, Lexer, Outline};

/// The red zone between shared variables.
const GAP: u64 = 128;
/// The most local memory for a thread, as on a GPU.
const MAX_LOCAL: u64 = 512 << 10;
const MAX_GLOBAL: u64 = 1 << 30;

pub struct Layout<'a> {
    text: &'a str,
    outline: &'a Outline,
    /// By name and line, so that every call of a function shares the function's shared variables.
    placed: HashMap<(&'a str, u32), Symbol>,
    by_name: HashMap<&'a str, Symbol>,
    variables: Vec<Variable<'a>>,
    shared: SharedLayout,
    dynamic_align: u32,
    /// Without the gaps.
    pub static_shared: u32,
    pub local: u32,
}

impl<'a> Layout<'a> {
    pub fn new(text: &'a str, outline: &'a Outline) -> Self {
        let (placed, by_name, variables, shared) = Default::default();
        Self {
            text,
            outline,
            placed,
            by_name,
            variables,
            shared,
            dynamic_align: 16,
            static_shared: 0,
            local: 0,
        }
    }

    /// The variable of this name at the module's scope.
    pub fn module_variable(&mut self, name: &'a str) -> Result<Option<Symbol>> {
        if let Some(&symbol) = self.by_name.get(name) {
            return Ok(Some(symbol));
        }
        let Some(&position) = self.outline.variables.get(name) else { return Ok(None) };
        let symbol = self.place(&syntax::variable(&mut Lexer::new(self.text, position))?)?;
        self.by_name.insert(name, symbol);
        Ok(Some(symbol))
    }

    pub fn place(&mut self, variable: &Variable<'a>) -> Result<Symbol> {
        if let Some(&symbol) = self.placed.get(&(variable.name, variable.line)) {
            return Ok(symbol);
        }
        let symbol = match variable.space {
            StateSpace::Global | StateSpace::Const => {
                self.variables.push(variable.clone());
                Symbol::Global(self.variables.len() - 1)
            }
            StateSpace::Shared if variable.elements.is_none() => {
                self.dynamic_align = self.dynamic_align.max(variable.align.min(window::SHARED_START));
                Symbol::DynamicShared
            }
            StateSpace::Shared => self.place_shared(variable)?,
            _ => return self.place_local(variable),
        };
        self.placed.insert((variable.name, variable.line), symbol);
        Ok(symbol)
    }

    fn place_local(&mut self, variable: &Variable<'_>) -> Result<Symbol> {
        let start = u64::from(self.local).next_multiple_of(variable.align.into());
        self.local = end_within(variable, start, MAX_LOCAL)?;
        Ok(Symbol::Local(start as u32))
    }

    fn place_shared(&mut self, variable: &Variable<'_>) -> Result<Symbol> {
        let limit = u64::from(window::OFFSET_MASK) / 2;
        let start = self.leave_gap(variable.align);
        self.shared.dynamic_start = end_within(variable, start, limit)?;
        let packed = u64::from(self.static_shared).next_multiple_of(variable.align.into());
        self.static_shared = end_within(variable, packed, limit)?;
        Ok(Symbol::Shared(start as u32))
    }

    /// Where the next shared variable starts.
    fn leave_gap(&mut self, align: u32) -> u64 {
        let end = u64::from(self.shared.dynamic_start);
        if end == 0 {
            return 0;
        }
        let start = (end + GAP).next_multiple_of(align.max(16).into());
        self.shared.gaps.push(end as usize..start as usize);
        start
    }

    pub fn finish(mut self) -> Result<(Vec<Global>, SharedLayout)> {
        self.shared.dynamic_start = self.leave_gap(self.dynamic_align) as u32;
        // An initialiser may name more variables.
        let mut globals = Vec::new();
        while let Some(variable) = self.variables.get(globals.len()).cloned() {
            globals.push(self.initialize(&variable)?);
        }
        Ok((globals, self.shared))
    }

    fn initialize(&mut self, variable: &Variable<'a>) -> Result<Global> {
        let mut global = Global { name: variable.name.into(), ..Global::default() };
        let values = variable.initializer.map(|at| syntax::initializer(&mut Lexer::new(self.text, at)));
        let size = variable.element.bytes() as usize;
        for value in values.transpose()?.unwrap_or_default() {
            let bits = match value {
                Operand::Literal(literal) => literal.bits(variable.element),
                Operand::Name(name, offset)
                    if size == 8
                        && let Some(Symbol::Global(target)) = self.module_variable(name)? =>
                {
                    global.relocations.push(Relocation { at: global.initial.len(), target, offset });
                    0
                }
                _ => {
                    return Err(Error::not_modelled(
                        variable.line,
                        "an initialiser that is no variable's address",
                    ));
                }
            };
            global.initial.extend(&bits.to_le_bytes()[..size]);
        }
        global.len = match variable.elements {
            Some(_) => end_within(variable, 0, MAX_GLOBAL)? as usize,
            None => global.initial.len(),
        };
        if global.initial.len() > global.len {
            return Err(Error::malformed(variable.line, "the initialiser is longer than the variable"));
        }
        Ok(global)
    }
}

fn end_within(variable: &Variable<'_>, start: u64, limit: u64) -> Result<u32> {
    match start + variable.bytes() {
        end if end <= limit => Ok(end as u32),
        _ => Err(Error::not_modelled(variable.line, format!("a variable as large as `{}`", variable.name))),
    }
}
