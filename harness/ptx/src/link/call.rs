//! Inlines calls, so that the machine needs no stack.

use super::flatten::Linker;
use super::{Argument, FAIL_ASSERTION};
use crate::error::{Error, Result};
use crate::syntax::ast::{Instruction, Literal, Operand, StateSpace};
use crate::syntax::{self, Lexer};

/// Inlining can grow a kernel exponentially.
const MAX_OPERATIONS: usize = 1 << 21;
const MAX_DEPTH: usize = 64;

impl<'a> Linker<'a> {
    /// `call (results), name, (arguments)`
    pub fn call(&mut self, guard: Option<Argument>, call: &Instruction<'a>) -> Result<()> {
        let line = call.line;
        let (results, rest) = match &call.operands[..] {
            [Operand::List(results), rest @ ..] => (&results[..], rest),
            rest => (&[][..], rest),
        };
        let (name, arguments) = match rest {
            [Operand::Name(name, 0)] => (*name, &[][..]),
            [Operand::Name(name, 0), Operand::List(arguments)] => (*name, &arguments[..]),
            _ => return Err(Error::not_modelled(line, "an indirect call")),
        };
        let mut bound = self.resolve_all(results, line)?;
        bound.extend(self.resolve_all(arguments, line)?);

        match (name, bound.first()) {
            ("__assertfail", _) => self.emit(guard, FAIL_ASSERTION, Vec::new(), line),
            // Only `printf`'s return value is visible to the kernel.
            ("vprintf", Some(result)) if !results.is_empty() => {
                let result = Argument::Address(Box::new(result.clone()), 0);
                self.emit(guard, "st.param.b32", vec![result, Argument::Literal(Literal::Integer(0))], line);
            }
            _ => self.inline(guard, name, bound, line)?,
        }
        Ok(())
    }

    /// The callee's results and parameters become aliases of the caller's variables.
    fn inline(
        &mut self,
        guard: Option<Argument>,
        name: &'a str,
        bound: Vec<Argument>,
        line: u32,
    ) -> Result<()> {
        let refuse = |what: &str| Err(Error::not_modelled(line, format!("{what} `{name}`")));
        let Some(&at) = self.outline.functions.get(name) else { return refuse("the external function") };
        if self.calls.iter().any(|&(caller, _)| caller == name) {
            return refuse("recursion in");
        }
        if self.calls.len() == MAX_DEPTH || self.operations.len() > MAX_OPERATIONS {
            return refuse("too many calls to inline, at");
        }
        let callee = syntax::function(&mut Lexer::new(self.text, at))?;
        let formals = || callee.results.iter().chain(&callee.params);
        if formals().any(|formal| formal.space != StateSpace::Param) {
            return refuse("registers as the parameters of");
        }
        if formals().count() != bound.len() {
            return Err(Error::malformed(
                line,
                format!("this call does not match the parameters of `{name}`"),
            ));
        }

        let end = self.new_label();
        match guard {
            Some(Argument::Register(guard, negated)) => {
                self.emit(
                    Some(Argument::Register(guard, !negated)),
                    "bra",
                    vec![Argument::Labels(vec![end])],
                    line,
                );
            }
            Some(_) => return Err(Error::malformed(line, "a guard must be a predicate")),
            None => {}
        }
        let site = self.locations.current.clone();
        let caller = std::mem::replace(&mut self.locations.caller, site.clone());
        self.calls.push((name, end));
        self.body(&callee.body, formals().map(|formal| formal.name).zip(bound).collect())?;
        self.calls.pop();
        (self.locations.caller, self.locations.current) = (caller, site);
        self.place_label(end);
        Ok(())
    }
}
