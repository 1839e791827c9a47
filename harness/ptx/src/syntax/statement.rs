//! The body of a function.

use super::ast::{Instruction, Operand, SourcePoint, Statement};
use super::declaration::{declarator, state_space, variable};
use super::lexer::{Lexer, Token};
use crate::error::{Error, Result};

/// From `{` to its `}`, both included as statements.
pub fn body<'a>(lexer: &mut Lexer<'a>) -> Result<Vec<Statement<'a>>> {
    lexer.expect('{')?;
    let mut statements = vec![Statement::OpenScope];
    let mut depth = 1_usize;
    while depth > 0 {
        let line = lexer.line();
        match lexer.peek() {
            _ if lexer.eat('{') => {
                depth += 1;
                statements.push(Statement::OpenScope);
            }
            _ if lexer.eat('}') => {
                depth -= 1;
                statements.push(Statement::CloseScope);
            }
            _ if lexer.eat(';') => {}
            _ if lexer.eat('@') => {
                let guard = Some(simple_operand(lexer)?);
                let opcode = lexer.name()?;
                statements.push(instruction(lexer, guard, opcode, line)?);
            }
            Token::Name(name) => {
                lexer.advance();
                statements.push(if lexer.eat(':') {
                    label(lexer, name)?
                } else {
                    instruction(lexer, None, name, line)?
                });
            }
            Token::Directive("loc") => statements.push(loc(lexer)?),
            Token::Directive("pragma") => lexer.skip_statement()?,
            Token::Directive(name) if state_space(name).is_some() => {
                let first = variable(lexer)?;
                if first.initializer.is_some() {
                    return Err(Error::not_modelled(line, "an initialiser inside a function"));
                }
                while lexer.eat(',') {
                    statements.push(Statement::Declare(declarator(lexer, &first)?));
                }
                lexer.expect(';')?;
                statements.push(Statement::Declare(first));
            }
            Token::Directive(name) => return Err(Error::not_modelled(line, format!("`.{name}`"))),
            _ => return Err(lexer.expected("a statement")),
        }
    }
    Ok(statements)
}

fn label<'a>(lexer: &mut Lexer<'a>, name: &'a str) -> Result<Statement<'a>> {
    if lexer.peek() != Token::Directive("branchtargets") {
        return Ok(Statement::Label(name));
    }
    lexer.advance();
    Ok(Statement::BranchTargets { name, labels: lexer.list(';', Lexer::name)? })
}

/// `.loc 1 62 19, function_name $L__info_string0, inlined_at 1 170 5`
fn loc<'a>(lexer: &mut Lexer<'a>) -> Result<Statement<'a>> {
    let point = |lexer: &mut Lexer<'a>| {
        Ok(SourcePoint { file: lexer.integer()?, line: lexer.integer()?, column: lexer.integer()? })
    };
    lexer.advance();
    let (at, mut inlined_at) = (point(lexer)?, None);
    while lexer.eat(',') {
        if lexer.name()? == "inlined_at" {
            inlined_at = Some(point(lexer)?);
        } else {
            lexer.advance();
            lexer.displacement()?;
        }
    }
    Ok(Statement::Loc { at, inlined_at })
}

fn instruction<'a>(
    lexer: &mut Lexer<'a>,
    guard: Option<Operand<'a>>,
    opcode: &'a str,
    line: u32,
) -> Result<Statement<'a>> {
    let operands = lexer.list(';', |lexer| operand(lexer, opcode))?;
    Ok(Statement::Instruction(Instruction { guard, opcode, operands, line }))
}

fn operand<'a>(lexer: &mut Lexer<'a>, opcode: &str) -> Result<Operand<'a>> {
    if lexer.eat('{') {
        return lexer.list('}', simple_operand).map(Operand::List);
    }
    if lexer.eat('(') {
        return lexer.list(')', simple_operand).map(Operand::List);
    }
    if lexer.eat('[') {
        let address = match lexer.peek() {
            Token::Name(_) => Operand::Address(Some(lexer.name()?), lexer.displacement()?),
            _ => Operand::Address(None, lexer.integer::<i64>()?.wrapping_add(lexer.displacement()?)),
        };
        // Textures, surfaces and tensor maps take coordinates.
        if lexer.peek() == Token::Mark(',') {
            return Err(Error::not_modelled(lexer.line(), format!("`{opcode}`")));
        }
        return lexer.expect(']').map(|()| address);
    }
    let first = simple_operand(lexer)?;
    if lexer.eat('|') {
        return Ok(Operand::List(vec![first, simple_operand(lexer)?]));
    }
    // Inline assembly with immediate constraints leaves these for ptxas to fold.
    if let Token::Mark('+' | '-' | '*' | '/' | '<' | '>' | '&' | '^') = lexer.peek() {
        return Err(Error::not_modelled(lexer.line(), "a constant expression"));
    }
    Ok(first)
}

fn simple_operand<'a>(lexer: &mut Lexer<'a>) -> Result<Operand<'a>> {
    match lexer.peek() {
        _ if lexer.eat('!') => lexer.name().map(Operand::Not),
        Token::Name(_) => Ok(Operand::Name(lexer.name()?, lexer.displacement()?)),
        Token::Number(_) | Token::Mark('-') => lexer.literal().map(Operand::Literal),
        _ => Err(lexer.expected("an operand")),
    }
}
