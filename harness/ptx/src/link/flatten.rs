//! Walks a function's statements, and resolves their names.

use std::collections::HashMap;

use super::layout::Layout;
use super::locations::Locations;
use super::names::{self, Scope};
use super::{Argument, Class, Linked, Operation, Symbol, allocate, header};
use crate::error::{Error, Result};
use crate::syntax::ast::{Instruction, Operand, StateSpace, Statement, Variable};
use crate::syntax::{self, Lexer, Outline, Position};

pub fn link<'a>(text: &'a str, outline: &'a Outline, at: Position) -> Result<Linked<'a>> {
    let kernel = syntax::function(&mut Lexer::new(text, at))?;
    let mut signature = header::signature(&kernel, outline.target)?;
    let mut linker = Linker {
        text,
        outline,
        layout: Layout::new(text, outline),
        locations: Locations::new(&outline.files),
        operations: Vec::new(),
        labels: Vec::new(),
        classes: Vec::new(),
        scopes: Vec::new(),
        calls: Vec::new(),
    };
    let params = kernel.params.iter().zip(&signature.params);
    let params = params.map(|(param, at)| (param.name, Argument::Symbol(Symbol::Param(at.offset as u32), 0)));
    linker.body(&kernel.body, params.collect())?;
    linker.emit(None, "exit", Vec::new(), at.line);

    let Linker { layout, locations, operations, labels, classes, .. } = linker;
    (signature.static_shared, signature.local) = (layout.static_shared, layout.local);
    let (globals, shared) = layout.finish()?;
    let (homes, frame) = allocate::allocate(&operations, &labels, &classes);
    Ok(Linked { signature, operations, labels, homes, frame, locations: locations.distinct, globals, shared })
}

pub struct Linker<'a> {
    pub text: &'a str,
    pub outline: &'a Outline,
    layout: Layout<'a>,
    pub locations: Locations<'a>,
    pub operations: Vec<Operation<'a>>,
    labels: Vec<u32>,
    /// The class of each virtual register.
    classes: Vec<Class>,
    /// The scopes of the current function, outermost first.
    scopes: Vec<Scope<'a>>,
    /// Each function being inlined, and the label that it returns to.
    pub calls: Vec<(&'a str, usize)>,
}

impl<'a> Linker<'a> {
    pub fn body(&mut self, body: &[Statement<'a>], params: HashMap<&'a str, Argument>) -> Result<()> {
        let callers = std::mem::replace(&mut self.scopes, vec![Scope { names: params, ..Scope::default() }]);
        let mut scopes = self.scopes_with_labels(body).into_iter();
        for statement in body {
            match statement {
                Statement::OpenScope => self.scopes.extend(scopes.next()),
                Statement::CloseScope => _ = self.scopes.pop(),
                Statement::Declare(variable) => self.declare(variable),
                Statement::Label(name) => {
                    if let Some(Argument::Labels(label)) = self.innermost().names.get(name).cloned() {
                        label.iter().for_each(|&label| self.place_label(label));
                    }
                }
                Statement::BranchTargets { name, labels } => {
                    let table = labels.iter().map(|label| self.label_named(label)).collect::<Option<_>>();
                    // A table with an unknown label is left undeclared, so the error is reported at the
                    // branch that uses it.
                    self.innermost().names.extend(table.map(|table| (*name, Argument::Labels(table))));
                }
                Statement::Loc { at, inlined_at } => self.locations.enter(*at, *inlined_at),
                Statement::Instruction(instruction) => self.instruction(instruction)?,
            }
        }
        self.scopes = callers;
        Ok(())
    }

    /// Each scope of the body in the order that they open, with its labels: a branch may point forwards.
    fn scopes_with_labels(&mut self, body: &[Statement<'a>]) -> Vec<Scope<'a>> {
        let (mut scopes, mut open) = (Vec::new(), Vec::new());
        for statement in body {
            match (statement, open.last()) {
                (Statement::OpenScope, _) => {
                    open.push(scopes.len());
                    scopes.push(Scope::default());
                }
                (Statement::CloseScope, _) => _ = open.pop(),
                (Statement::Label(name), Some(&scope)) => {
                    scopes[scope].names.insert(name, Argument::Labels(vec![self.new_label()]));
                }
                _ => {}
            }
        }
        scopes
    }

    fn innermost(&mut self) -> &mut Scope<'a> {
        self.scopes.last_mut().expect("the parameters' scope never closes")
    }

    pub fn new_label(&mut self) -> usize {
        self.labels.push(0);
        self.labels.len() - 1
    }

    pub fn place_label(&mut self, label: usize) {
        self.labels[label] = self.operations.len() as u32;
    }

    fn label_named(&self, name: &str) -> Option<usize> {
        match self.scopes.iter().rev().find_map(|scope| scope.names.get(name))? {
            Argument::Labels(labels) => labels.first().copied(),
            _ => None,
        }
    }

    fn declare(&mut self, variable: &Variable<'a>) {
        let (name, class) = (variable.name, Class::of(variable.element));
        match (variable.space, variable.family) {
            (StateSpace::Register, Some(size)) => _ = self.innermost().families.insert(name, (class, size)),
            (StateSpace::Register, None) => {
                let register = self.new_register(class);
                self.innermost().names.insert(name, register);
            }
            _ => _ = self.innermost().unplaced.insert(name, variable.clone()),
        }
    }

    fn new_register(&mut self, class: Class) -> Argument {
        self.classes.push(class);
        Argument::Register(self.classes.len() - 1, false)
    }

    fn instruction(&mut self, instruction: &Instruction<'a>) -> Result<()> {
        let Instruction { opcode, line, .. } = *instruction;
        let guard = instruction.guard.as_ref().map(|guard| self.resolve(guard, line)).transpose()?;
        match (opcode, self.calls.last()) {
            ("call" | "call.uni", _) => return self.call(guard, instruction),
            ("ret" | "ret.uni", Some(&(_, end))) => {
                self.emit(guard, "bra", vec![Argument::Labels(vec![end])], line)
            }
            _ => {
                let arguments = self.resolve_all(&instruction.operands, line)?;
                self.emit(guard, opcode, arguments, line);
            }
        }
        Ok(())
    }

    pub fn emit(&mut self, guard: Option<Argument>, opcode: &'a str, arguments: Vec<Argument>, line: u32) {
        self.operations.push(Operation { guard, opcode, arguments, line, location: self.locations.intern() });
    }

    pub fn resolve_all(&mut self, operands: &[Operand<'a>], line: u32) -> Result<Vec<Argument>> {
        operands.iter().map(|operand| self.resolve(operand, line)).collect()
    }

    fn resolve(&mut self, operand: &Operand<'a>, line: u32) -> Result<Argument> {
        Ok(match *operand {
            Operand::Literal(literal) => Argument::Literal(literal),
            Operand::Name(name, offset) => match self.lookup(name, line)? {
                Argument::Symbol(symbol, _) => Argument::Symbol(symbol, offset),
                other if offset == 0 => other,
                _ => return Err(Error::malformed(line, format!("`{name}` cannot take an offset"))),
            },
            Operand::Not(name) => match self.lookup(name, line)? {
                Argument::Register(register, _) => Argument::Register(register, true),
                _ => return Err(Error::malformed(line, format!("`{name}` cannot be negated"))),
            },
            Operand::Address(Some(base), offset) => {
                Argument::Address(Box::new(self.lookup(base, line)?), offset)
            }
            Operand::Address(None, offset) => {
                Argument::Address(Box::new(Argument::Literal(syntax::ast::Literal::Integer(0))), offset)
            }
            Operand::List(ref operands) => Argument::List(self.resolve_all(operands, line)?),
        })
    }

    fn lookup(&mut self, name: &'a str, line: u32) -> Result<Argument> {
        for depth in (0..self.scopes.len()).rev() {
            let scope = &self.scopes[depth];
            let argument = if let Some(known) = scope.names.get(name) {
                return Ok(known.clone());
            } else if let Some(class) = scope.member(name) {
                self.new_register(class)
            } else if let Some(variable) = scope.unplaced.get(name) {
                Argument::Symbol(self.layout.place(variable)?, 0)
            } else {
                continue;
            };
            self.scopes[depth].names.insert(name, argument.clone());
            return Ok(argument);
        }
        if let Some(symbol) = self.layout.module_variable(name)? {
            return Ok(Argument::Symbol(symbol, 0));
        }
        let is_function = || {
            self.outline.functions.contains_key(name)
                || self.outline.kernels.iter().any(|(kernel, _)| kernel == name)
        };
        names::predefined(name).ok_or_else(|| match name {
            _ if names::is_unmodelled_register(name) => Error::not_modelled(line, format!("`{name}`")),
            _ if is_function() => Error::not_modelled(line, format!("the address of the function `{name}`")),
            _ => Error::malformed(line, format!("`{name}` is not declared")),
        })
    }
}
