//! Functions and variables.

use super::ast::{Directive, Function, Operand, StateSpace, Type, Variable};
use super::lexer::{Lexer, Token};
use super::statement;
use crate::error::{Error, Result};

/// From just after `.entry` or `.func`.
pub fn function<'a>(lexer: &mut Lexer<'a>) -> Result<Function<'a>> {
    let params =
        |lexer: &mut Lexer<'a>| if lexer.eat('(') { lexer.list(')', variable) } else { Ok(Vec::new()) };
    let results = params(lexer)?;
    lexer.name()?;
    let params = params(lexer)?;
    let mut directives = Vec::new();
    while let Token::Directive(name) = lexer.peek() {
        if name == "pragma" {
            lexer.skip_statement()?;
            continue;
        }
        let mut directive = Directive { name, values: Vec::new(), line: lexer.line() };
        lexer.advance();
        while matches!(lexer.peek(), Token::Number(_)) || lexer.eat(',') {
            directive.values.push(lexer.integer()?);
        }
        directives.push(directive);
    }
    Ok(Function { results, params, directives, body: statement::body(lexer)? })
}

pub fn state_space(directive: &str) -> Option<StateSpace> {
    Some(match directive {
        "reg" => StateSpace::Register,
        "global" => StateSpace::Global,
        "const" => StateSpace::Const,
        "shared" => StateSpace::Shared,
        "local" => StateSpace::Local,
        "param" => StateSpace::Param,
        _ => return None,
    })
}

/// From its state space up to its initialiser, which is left unread.
pub fn variable<'a>(lexer: &mut Lexer<'a>) -> Result<Variable<'a>> {
    let line = lexer.line();
    let space = if let Token::Directive(name) = lexer.peek() { state_space(name) } else { None };
    let space = space.ok_or_else(|| lexer.expected("a state space"))?;
    lexer.advance();

    let (mut element, mut align, mut is_pointer) = (None, None, false);
    while let Token::Directive(name) = lexer.peek() {
        lexer.advance();
        match name {
            "ptr" => is_pointer = true,
            // After `.ptr`, these describe what is pointed at.
            "align" if is_pointer => _ = lexer.integer::<u32>()?,
            _ if is_pointer && state_space(name).is_some() => {}
            "align" => align = Some(lexer.integer::<u32>()?),
            _ => {
                element =
                    Some(Type::named(name).ok_or_else(|| Error::not_modelled(line, format!("`.{name}`")))?)
            }
        }
    }
    let element = element.ok_or_else(|| lexer.expected("a type"))?;
    let align = align.unwrap_or(element.bytes());
    if !align.is_power_of_two() {
        return Err(Error::malformed(line, "an alignment must be a power of two"));
    }
    let like =
        Variable { name: "", space, element, elements: None, align, family: None, initializer: None, line };
    declarator(lexer, &like)
}

/// One name and its extents, with the space and type of `like`.
pub fn declarator<'a>(lexer: &mut Lexer<'a>, like: &Variable<'a>) -> Result<Variable<'a>> {
    let mut variable = Variable { name: lexer.name()?, elements: Some(1), family: None, ..like.clone() };
    if lexer.eat('<') {
        variable.family = Some(lexer.integer()?);
        lexer.expect('>')?;
    }
    while lexer.eat('[') {
        if lexer.eat(']') {
            variable.elements = None;
        } else {
            let extent = lexer.integer()?;
            variable.elements = variable.elements.map(|elements| elements.saturating_mul(extent));
            lexer.expect(']')?;
        }
    }
    variable.initializer = lexer.eat('=').then(|| lexer.position());
    Ok(variable)
}

/// The values after a `=`: literals, and the addresses of variables.
pub fn initializer<'a>(lexer: &mut Lexer<'a>) -> Result<Vec<Operand<'a>>> {
    if lexer.eat('{') { lexer.list('}', initial_value) } else { Ok(vec![initial_value(lexer)?]) }
}

fn initial_value<'a>(lexer: &mut Lexer<'a>) -> Result<Operand<'a>> {
    let value = match lexer.peek() {
        Token::Name(_) => {
            let mut name = lexer.name()?;
            if name == "generic" && lexer.eat('(') {
                name = lexer.name()?;
                lexer.expect(')')?;
            }
            Operand::Name(name, lexer.displacement()?)
        }
        Token::Mark('{') => return Err(Error::not_modelled(lexer.line(), "a nested initialiser")),
        _ => Operand::Literal(lexer.literal()?),
    };
    match lexer.peek() {
        Token::Mark('(') => Err(Error::not_modelled(lexer.line(), "a masked address in an initialiser")),
        _ => Ok(value),
    }
}
