//! One quick pass over a module, to learn where each thing is.

use std::collections::HashMap;
use std::sync::Arc;

use super::lexer::{Lexer, Position, Token};
use crate::error::{Error, Result};

#[derive(Debug, Default)]
pub struct Outline {
    /// The number in `.target sm_120a`.
    pub target: u32,
    pub files: HashMap<u32, Arc<str>>,
    /// In the order of the text.
    pub kernels: Vec<(String, Position)>,
    /// Each `.func` that has a body.
    pub functions: HashMap<String, Position>,
    pub variables: HashMap<String, Position>,
}

impl Outline {
    pub fn read(text: &str) -> Result<Self> {
        let mut lexer = Lexer::new(text, Position::START);
        if lexer.peek() != Token::Directive("version") {
            return Err(lexer.expected("`.version`"));
        }
        let mut outline = Self::default();
        while lexer.peek() != Token::End {
            outline.item(&mut lexer)?;
        }
        Ok(outline)
    }

    fn item(&mut self, lexer: &mut Lexer<'_>) -> Result<()> {
        let start = lexer.position();
        let Token::Directive(directive) = lexer.peek() else { return Err(lexer.expected("a directive")) };
        lexer.advance();
        match directive {
            "visible" | "extern" | "weak" | "common" => {}
            "version" => _ = lexer.literal()?,
            "target" => self.target(lexer)?,
            "address_size" if lexer.integer::<u32>()? == 64 => {}
            "address_size" => return Err(Error::not_modelled(start.line, "32-bit addressing")),
            "file" => self.file(lexer)?,
            "pragma" | "alias" => lexer.skip_statement()?,
            "section" => {
                lexer.advance();
                lexer.skip_braces()?;
            }
            "entry" | "func" => {
                let header = lexer.position();
                let name = declared_name(lexer)?.to_owned();
                match (skip_function(lexer)?, directive) {
                    (false, _) => {}
                    (true, "entry") => self.kernels.push((name, header)),
                    (true, _) => _ = self.functions.insert(name, header),
                }
            }
            "global" | "const" | "shared" | "local" => {
                self.variables.insert(declared_name(lexer)?.to_owned(), start);
                lexer.skip_statement()?;
            }
            _ => {
                return Err(Error::malformed(
                    start.line,
                    format!("`.{directive}` cannot start a declaration"),
                ));
            }
        }
        Ok(())
    }

    fn target(&mut self, lexer: &mut Lexer<'_>) -> Result<()> {
        loop {
            let line = lexer.line();
            if let Some(number) = lexer.name()?.strip_prefix("sm_") {
                let number = number.trim_end_matches(['a', 'f']).parse();
                self.target = number.map_err(|_| Error::malformed(line, "this is no architecture"))?;
            }
            if !lexer.eat(',') {
                return Ok(());
            }
        }
    }

    fn file(&mut self, lexer: &mut Lexer<'_>) -> Result<()> {
        let index = lexer.integer()?;
        let Token::Text(path) = lexer.peek() else { return Err(lexer.expected("a file's name")) };
        lexer.advance();
        self.files.insert(index, unescape(path).into());
        // A timestamp and a size may follow.
        while lexer.eat(',') {
            lexer.literal()?;
        }
        Ok(())
    }
}

/// Compilers write a backslash as two, and each byte outside ASCII as three octal digits.
fn unescape(path: &str) -> String {
    let (mut rest, mut bytes) = (path.as_bytes(), Vec::new());
    loop {
        let (byte, tail) = match rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', tail @ ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, tail)
            }
            [b'\\', byte @ b'\\', tail @ ..] | [byte, tail @ ..] => (*byte, tail),
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
        };
        bytes.push(byte);
        rest = tail;
    }
}

/// The first name outside parentheses, which hold a function's results.
fn declared_name<'a>(lexer: &mut Lexer<'a>) -> Result<&'a str> {
    let mut depth = 0_usize;
    loop {
        match lexer.peek() {
            Token::Name(_) if depth == 0 => return lexer.name(),
            Token::Mark('(') => depth += 1,
            Token::Mark(')') if depth > 0 => depth -= 1,
            Token::Mark(';' | '{') | Token::End => return Err(lexer.expected("a name")),
            _ => {}
        }
        lexer.advance();
    }
}

/// Whether the function had a body.
fn skip_function(lexer: &mut Lexer<'_>) -> Result<bool> {
    loop {
        match lexer.peek() {
            Token::Mark('{') => return lexer.skip_braces().map(|()| true),
            Token::Mark(';') => return lexer.skip_statement().map(|()| false),
            Token::Directive("pragma") => lexer.skip_statement()?,
            Token::End => return Err(lexer.expected("a function's body")),
            _ => _ = lexer.advance(),
        }
    }
}
