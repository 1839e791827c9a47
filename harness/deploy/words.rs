//! The words of a shell's simple commands, with quotes removed and variables expanded.

use anyhow::{Context, Result, bail, ensure};

/// What a script's expansions need from its shell.
pub trait Expand {
    fn variable(&self, name: &str) -> Option<String>;
    /// `$@`.
    fn operands(&self) -> &[String];
    /// Evaluates a `$(...)`, consuming the script up to the closing parenthesis.
    fn substitute(&mut self, script: &mut Script) -> Result<String>;
}

/// The operator that ends a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// `;` or a new line.
    Next,
    /// `&&`.
    Then,
    /// `||`.
    Otherwise,
    /// `|` or `&`.
    Apart,
    End,
}

/// A script, parsed one command at a time as a shell does, since the text after `exec` may be in another language.
pub struct Script<'t> {
    rest: &'t str,
    substitutions: usize,
}

#[derive(Default)]
struct Words {
    done: Vec<String>,
    current: Option<String>,
    is_redirection: bool,
}

impl Words {
    fn push(&mut self, text: &str) {
        self.current.get_or_insert_default().push_str(text);
    }

    fn end(&mut self) -> Result<()> {
        let Some(word) = self.current.take() else { return Ok(()) };
        match std::mem::take(&mut self.is_redirection) {
            true => ensure!(
                ![".py", ".pth", ".cu", ".cuh"].iter().any(|kind| word.ends_with(kind)),
                "the script redirects to {word}"
            ),
            false => self.done.push(word),
        }
        Ok(())
    }

    /// Expansions inside an assignment are not split into words.
    fn is_in_assignment(&self) -> bool {
        let leads = self.done.iter().all(|word| word == "export" || assignment(word).is_some());
        leads && self.current.as_deref().and_then(assignment).is_some()
    }
}

pub fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(name, _)| !name.is_empty() && name.chars().all(is_in_name))
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

impl<'t> Script<'t> {
    pub fn new(text: &'t str) -> Self {
        Self { rest: text, substitutions: 0 }
    }

    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn skip(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, stops: impl Fn(char) -> bool) -> &'t str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(stops).unwrap_or(self.rest.len()));
        taken
    }

    pub fn command(&mut self, shell: &mut impl Expand) -> Result<(Vec<String>, Ending)> {
        let mut words = Words::default();
        let ending = loop {
            match self.next() {
                None => break Ending::End,
                Some(')') if self.substitutions > 0 => break Ending::End,
                Some(';' | '\n') => break Ending::Next,
                Some('&') if self.skip("&") => break Ending::Then,
                Some('|') if self.skip("|") => break Ending::Otherwise,
                Some('&') if self.rest.starts_with('>') => words.end()?,
                Some('&' | '|') => break Ending::Apart,
                Some(' ' | '\t') => words.end()?,
                Some('#') if words.current.is_none() => drop(self.until(|c| c == '\n')),
                Some('<') if self.skip("<") => bail!("the script has a here-document"),
                Some('<' | '>') => {
                    words.current.take_if(|word| word.parse::<u8>().is_ok());
                    words.end()?;
                    words.is_redirection = true;
                    self.until(|c| !">&|".contains(c));
                }
                Some('\\') => {
                    self.next().filter(|&c| c != '\n').into_iter().for_each(|c| words.push(&c.to_string()))
                }
                Some('\'') => {
                    words.push(self.until(|c| c == '\''));
                    self.next();
                }
                Some('"') => self.quoted(shell, &mut words)?,
                Some('$') => {
                    let value = self.expansion(shell)?;
                    let splits = !words.is_in_assignment();
                    for c in value.chars() {
                        if splits && c.is_whitespace() { words.end()? } else { words.push(&c.to_string()) }
                    }
                }
                Some('~') if words.current.as_ref().is_none_or(|word| word.ends_with(['=', ':'])) => {
                    let home = shell.variable("HOME").filter(|_| !self.rest.starts_with(is_in_name));
                    words.push(&home.context("the script has `~`")?);
                }
                Some(c @ ('(' | ')' | '`')) => bail!("the script has `{c}`"),
                Some(c) => words.push(&c.to_string()),
            }
        };
        words.end()?;
        Ok((words.done, ending))
    }

    fn quoted(&mut self, shell: &mut impl Expand, words: &mut Words) -> Result<()> {
        if self.skip("$@\"") || self.skip("${@}\"") {
            for (index, operand) in shell.operands().iter().enumerate() {
                if index > 0 {
                    words.end()?;
                }
                words.push(operand);
            }
            return Ok(());
        }
        loop {
            words.push(self.until(|c| "\"\\$`".contains(c)));
            match self.next() {
                Some('"') => return Ok(()),
                Some('$') => words.push(&self.expansion(shell)?),
                Some('\\') => match self.next() {
                    Some(c @ ('"' | '\\' | '$' | '`')) => words.push(&c.to_string()),
                    Some('\n') | None => {}
                    Some(c) => words.push(&format!("\\{c}")),
                },
                _ => bail!("the script has a backquote, or a quote that is not closed"),
            }
        }
    }

    /// Parses and expands the text after a `$`.
    fn expansion(&mut self, shell: &mut impl Expand) -> Result<String> {
        const DEEPEST: usize = 16;
        if self.skip("(") {
            ensure!(self.substitutions < DEEPEST, "the script nests too deeply");
            self.substitutions += 1;
            let value = shell.substitute(self);
            self.substitutions -= 1;
            return value;
        }
        if self.skip("{") {
            let value = shell.variable(self.until(|c| !is_in_name(c) && !"[]".contains(c)));
            let is_set = if self.skip(":") {
                value.as_ref().is_some_and(|value| !value.is_empty())
            } else {
                value.is_some()
            };
            return match self.next() {
                Some('}') => Ok(value.unwrap_or_default()),
                Some('-') => self.up_to_brace(shell).map(|other| value.filter(|_| is_set).unwrap_or(other)),
                Some('+') => self.up_to_brace(shell).map(|other| if is_set { other } else { String::new() }),
                _ => bail!("the script has an expansion other than `${{X}}`, `${{X:-Y}}` and `${{X:+Y}}`"),
            };
        }
        Ok(match self.rest.chars().next() {
            Some('\'') => bail!("the script has `$'`"),
            Some(c @ ('@' | '*' | '$' | '?' | '!' | '#' | '0'..='9')) => {
                self.next();
                if "@*".contains(c) {
                    shell.operands().join(" ")
                } else {
                    shell.variable(&c.to_string()).unwrap_or_default()
                }
            }
            Some(c) if is_in_name(c) => shell.variable(self.until(|c| !is_in_name(c))).unwrap_or_default(),
            _ => "$".into(),
        })
    }

    fn up_to_brace(&mut self, shell: &mut impl Expand) -> Result<String> {
        let mut text = String::new();
        loop {
            text += self.until(|c| "}$\"'`\\".contains(c));
            match self.next() {
                Some('}') => return Ok(text),
                Some('$') => text += &self.expansion(shell)?,
                _ => bail!("the script has quotes inside `${{...}}`"),
            }
        }
    }
}
