//! The lexer, with fast skipping of text that is not needed yet.

use super::ast::Literal;
use crate::error::{Error, Result};

/// A place to resume from.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    offset: usize,
    pub line: u32,
}

impl Position {
    pub const START: Self = Self { offset: 0, line: 1 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// An identifier, or an opcode with its modifiers.
    Name(&'a str),
    /// Without its dot.
    Directive(&'a str),
    Number(&'a str),
    /// Without its quotes.
    Text(&'a str),
    Mark(char),
    End,
}

/// Always holds one token of lookahead.
pub struct Lexer<'a> {
    text: &'a str,
    token: Token<'a>,
    /// Of the lookahead.
    start: Position,
    rest: Position,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str, at: Position) -> Self {
        let mut lexer = Self { text, token: Token::End, start: at, rest: at };
        lexer.advance();
        lexer
    }

    pub fn peek(&self) -> Token<'a> {
        self.token
    }

    pub fn position(&self) -> Position {
        self.start
    }

    pub fn line(&self) -> u32 {
        self.start.line
    }

    /// Returns the lookahead, and reads the next.
    pub fn advance(&mut self) -> Token<'a> {
        while self.skip_blank() {}
        self.start = self.rest;
        let next = self.scan();
        std::mem::replace(&mut self.token, next)
    }

    pub fn eat(&mut self, mark: char) -> bool {
        let found = self.token == Token::Mark(mark);
        if found {
            self.advance();
        }
        found
    }

    pub fn expect(&mut self, mark: char) -> Result<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("`{mark}`"))) }
    }

    pub fn name(&mut self) -> Result<&'a str> {
        let Token::Name(name) = self.token else { return Err(self.expected("a name")) };
        self.advance();
        Ok(name)
    }

    pub fn literal(&mut self) -> Result<Literal> {
        let negative = self.eat('-');
        let literal = if let Token::Number(digits) = self.token { number(digits) } else { None };
        let literal = literal.ok_or_else(|| self.expected("a number"))?;
        self.advance();
        Ok(match literal {
            Literal::Integer(value) if negative => Literal::Integer(value.wrapping_neg()),
            Literal::Single(value) if negative => Literal::Single(-value),
            Literal::Double(value) if negative => Literal::Double(-value),
            _ => literal,
        })
    }

    pub fn integer<T: TryFrom<i64>>(&mut self) -> Result<T> {
        let line = self.line();
        let value =
            if let Literal::Integer(value) = self.literal()? { T::try_from(value).ok() } else { None };
        value.ok_or_else(|| Error::malformed(line, "expected an integer in range"))
    }

    /// An optional `+4`, `+-4` or `-4`.
    pub fn displacement(&mut self) -> Result<i64> {
        if self.eat('+') || self.token == Token::Mark('-') { self.integer() } else { Ok(0) }
    }

    /// Items with commas between, up to and including `close`.
    pub fn list<T>(&mut self, close: char, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(',') {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn expected(&self, what: &str) -> Error {
        let found = match self.token {
            Token::End => "the end".into(),
            _ => format!("`{}`", &self.text[self.start.offset..self.rest.offset]),
        };
        Error::malformed(self.line(), format!("expected {what}, found {found}"))
    }

    /// Skips from a `{` to past its `}`, without making tokens: most of a large module goes this way.
    pub fn skip_braces(&mut self) -> Result<()> {
        if self.token != Token::Mark('{') {
            return Err(self.expected("`{`"));
        }
        let mut depth = 1_usize;
        while depth > 0 {
            self.take_while(|byte| !matches!(byte, b'{' | b'}' | b'/' | b'"' | b'\n'));
            if self.skip_blank() {
                continue;
            }
            match self.scan() {
                Token::Mark('{') => depth += 1,
                Token::Mark('}') => depth -= 1,
                Token::End => return Err(Error::malformed(self.line(), "this `{` is never closed")),
                _ => {}
            }
        }
        self.advance();
        Ok(())
    }

    /// Skips to past the next `;`.
    pub fn skip_statement(&mut self) -> Result<()> {
        while !self.eat(';') {
            match self.token {
                Token::End => return Err(self.expected("`;`")),
                Token::Mark('{') => self.skip_braces()?,
                _ => _ = self.advance(),
            }
        }
        Ok(())
    }

    fn bytes(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.rest.offset..]
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) {
        self.rest.offset += self.bytes().iter().take_while(|&&byte| wanted(byte)).count();
    }

    /// Skips one run of space or one comment, if there is one.
    fn skip_blank(&mut self) -> bool {
        match self.bytes() {
            [b'\n', ..] => self.rest = Position { offset: self.rest.offset + 1, line: self.rest.line + 1 },
            // A C string's terminator may come along with the text.
            [b' ' | b'\t' | b'\r' | 0, ..] => {
                self.take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | 0))
            }
            [b'/', b'/', ..] => self.take_while(|byte| byte != b'\n'),
            [b'/', b'*', body @ ..] => {
                let len = body.windows(2).position(|pair| pair == b"*/").map_or(body.len(), |end| end + 2);
                self.rest.line += body[..len].iter().filter(|&&byte| byte == b'\n').count() as u32;
                self.rest.offset += 2 + len;
            }
            _ => return false,
        }
        true
    }

    fn scan(&mut self) -> Token<'a> {
        let (text, start) = (self.text, self.rest.offset);
        let Some(first) = text[start..].chars().next() else { return Token::End };
        let in_word = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$');
        self.rest.offset += first.len_utf8();
        match first {
            '.' => {
                self.take_while(in_word);
                Token::Directive(&text[start + 1..self.rest.offset])
            }
            '"' => {
                self.take_while(|byte| byte != b'"' && byte != b'\n');
                let inside = &text[start + 1..self.rest.offset];
                self.rest.offset += usize::from(self.bytes().starts_with(b"\""));
                Token::Text(inside)
            }
            '0'..='9' => {
                self.take_while(|byte| in_word(byte) || byte == b'.');
                let so_far = &text[start..self.rest.offset];
                if so_far.contains('.')
                    && so_far.ends_with(['e', 'E'])
                    && matches!(self.bytes(), [b'+' | b'-', ..])
                {
                    self.rest.offset += 1;
                    self.take_while(|byte| byte.is_ascii_digit());
                }
                Token::Number(&text[start..self.rest.offset])
            }
            'a'..='z' | 'A'..='Z' | '_' | '$' | '%' => loop {
                self.take_while(|byte| in_word(byte) || byte == b'.');
                if !self.bytes().starts_with(b"::") {
                    break Token::Name(&text[start..self.rest.offset]);
                }
                self.rest.offset += 2;
            },
            mark => Token::Mark(mark),
        }
    }
}

fn number(text: &str) -> Option<Literal> {
    let integer = |digits: &str, radix| {
        let value = u64::from_str_radix(digits.strip_suffix('U').unwrap_or(digits), radix).ok()?;
        Some(Literal::Integer(value as i64))
    };
    match text.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => integer(digits, 16),
        Some(("0b" | "0B", digits)) => integer(digits, 2),
        Some(("0f" | "0F", digits)) if digits.len() == 8 => {
            Some(Literal::Single(f32::from_bits(u32::from_str_radix(digits, 16).ok()?)))
        }
        Some(("0d" | "0D", digits)) if digits.len() == 16 => {
            Some(Literal::Double(f64::from_bits(u64::from_str_radix(digits, 16).ok()?)))
        }
        _ if text.contains(['.', 'e', 'E']) => text.parse().ok().map(Literal::Double),
        _ => integer(text, if text.starts_with('0') { 8 } else { 10 }),
    }
}
