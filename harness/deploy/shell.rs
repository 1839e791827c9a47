//! Follows a shell script that runs straight through: variables, `cd`, `source` and simple commands. At anything
//! else, such as a branch, it gives up, since a guess could name the wrong files.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::command::{Reading, Surroundings};
use super::words::{Ending, Expand, Script, assignment};
use crate::limits;
use crate::tree::read_limited;

const UNFOLLOWED: &str = "if case for while until select function { } ! eval alias shift read declare local readonly pushd popd builtin";

/// Follows a shell that is started with `arguments`, and adds its commands to `reading`.
pub fn read(reading: &mut Reading, arguments: &[String], surroundings: Surroundings) -> Result<()> {
    ensure!(surroundings.variable("BASH_ENV").is_none(), "BASH_ENV names a script that the shell runs first");
    let (mut rest, mut letters) = (arguments, String::new());
    while let [option, after @ ..] = rest
        && option.starts_with(['-', '+'])
    {
        let is_long = option.starts_with("--");
        ensure!(
            !is_long || ["--", "--norc", "--noprofile", "--posix"].contains(&option.as_str()),
            "`sh {option}` cannot be followed"
        );
        letters += if is_long { "" } else { option };
        rest = if !is_long && option.ends_with('o') { after.get(1..).unwrap_or_default() } else { after };
    }
    ensure!(!letters.contains(['l', 'i']), "a login shell runs its profile first");
    let first = rest.first().filter(|_| !letters.contains('s')).context("the shell reads standard input")?;
    let (text, arguments) = match letters.contains('c') {
        true => (first.clone(), &rest[1..]),
        false => (text_of(&surroundings.folder.join(first))?, rest),
    };
    let variables = BTreeMap::new();
    let mut shell = Shell {
        reading,
        surroundings,
        variables,
        arguments,
        exports_all: letters.contains('a'),
        printed: None,
    };
    if let Err(error) = shell.run(&mut Script::new(&text)) {
        let words = text.split(|c: char| c.is_whitespace() || "\"';()".contains(c));
        shell.reading.note_paths(words, &shell.surroundings);
        shell.reading.give_up(&error, &shell.surroundings);
    }
    Ok(())
}

fn text_of(file: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&read_limited(file, limits::GATE_FILE_BYTES)?).into_owned())
}

struct Shell<'r> {
    reading: &'r mut Reading,
    surroundings: Surroundings,
    /// Shell variables that are not exported.
    variables: BTreeMap<String, String>,
    /// The positional parameters, from `$0` on.
    arguments: &'r [String],
    exports_all: bool,
    /// Inside a command substitution `$(...)`, the output so far.
    printed: Option<String>,
}

impl Shell<'_> {
    /// Follows the script. Returns true if it ended the shell, by `exit` or `exec`.
    fn run(&mut self, script: &mut Script) -> Result<bool> {
        let mut before = Ending::Next;
        while before != Ending::End {
            let (words, ending) = script.command(self)?;
            let name = words.first().map_or("", String::as_str);
            if before == Ending::Otherwise {
                // The right side of `||` can be ignored if it only reports the failure or exits.
                ensure!(["exit", "true", ":", "echo"].contains(&name), "the script has `|| {name}`");
            } else {
                let is_test = ["test", "[", "[[", "false"].contains(&name);
                ensure!(!is_test || ending != Ending::Then, "the script has a branch, `{name} ... &&`");
                // The parts of a pipeline, and a job in the background, run in shells of their own.
                let kept =
                    (ending == Ending::Apart).then(|| (self.surroundings.clone(), self.variables.clone()));
                let has_ended = self.simple(&words)?;
                match kept {
                    Some(kept) => (self.surroundings, self.variables) = kept,
                    None if has_ended => return Ok(true),
                    None => {}
                }
            }
            before = if words.is_empty() && before == Ending::Otherwise && ending != Ending::End {
                before
            } else {
                ending
            };
        }
        Ok(false)
    }

    fn simple(&mut self, words: &[String]) -> Result<bool> {
        let (settings, words) =
            words.split_at(words.iter().take_while(|word| assignment(word).is_some()).count());
        let settings = settings.iter().filter_map(|word| assignment(word));
        let Some((name, operands)) = words.split_first() else {
            settings.for_each(|(name, value)| self.assign(name, value.into(), self.exports_all));
            return Ok(false);
        };
        let mut inner = self.surroundings.clone();
        inner.environment.extend(settings.map(|(name, value)| (name.into(), value.into())));
        let last = operands.last().map_or("", String::as_str);
        let path = self.surroundings.folder.join(last);
        match (name.as_str(), &mut self.printed) {
            ("cd", _) => {
                ensure!(
                    !["", "-"].contains(&last) && path.is_dir(),
                    "the script has `cd {last}`, which is no folder yet"
                );
                self.surroundings.folder = path.canonicalize()?;
            }
            ("pwd", Some(printed)) => *printed = self.surroundings.folder.to_string_lossy().into_owned(),
            ("dirname", Some(printed)) => {
                *printed = last.rsplit_once('/').map_or(".", |(folder, _)| folder).into()
            }
            ("realpath" | "readlink", Some(printed))
                if name == "realpath" || operands.iter().any(|word| word == "-f") =>
            {
                *printed = path.canonicalize()?.to_string_lossy().into_owned();
            }
            (_, Some(_)) => bail!("the script has `$({name} ...)`"),
            ("export", _) => {
                for word in operands {
                    ensure!(!word.starts_with('-'), "the script has `export {word}`");
                    match assignment(word) {
                        Some((name, value)) => self.assign(name, value.into(), true),
                        None => {
                            self.variable(word).into_iter().for_each(|value| self.assign(word, value, true))
                        }
                    }
                }
            }
            ("unset", _) => operands.iter().for_each(|name| self.unset(name)),
            ("set", _) => {
                for word in operands {
                    let is_option = word.starts_with(['-', '+']) && word != "--";
                    ensure!(
                        is_option || ["pipefail", "errexit", "nounset", "xtrace"].contains(&word.as_str()),
                        "the script has `set {word}`"
                    );
                    self.exports_all = if is_option && word.contains('a') {
                        word.starts_with('-')
                    } else {
                        self.exports_all
                    };
                }
            }
            ("." | "source", _) => {
                return self
                    .source(&self.surroundings.folder.join(operands.first().map_or("", String::as_str)));
            }
            ("exit", _) => return Ok(true),
            ("ulimit" | "umask" | "wait" | "trap", _) => {}
            ("exec" | "command", _) => {
                self.reading.command(operands, inner);
                return Ok(name == "exec" && !operands.is_empty());
            }
            _ if UNFOLLOWED.split(' ').any(|word| word == name) => bail!("the script has `{name}`"),
            _ => self.reading.command(words, inner),
        }
        Ok(false)
    }

    fn source(&mut self, file: &Path) -> Result<bool> {
        const DEEPEST: usize = 24;
        let text = text_of(file)?;
        // A virtual environment's `activate` has branches, so its known effect is applied directly.
        if file.ends_with("bin/activate") && text.contains("VIRTUAL_ENV") && !text.contains("PYTHONPATH") {
            let path = format!(
                "{}:{}",
                file.with_file_name("").display(),
                self.variable("PATH").unwrap_or_default()
            );
            self.assign("PATH", path, true);
            self.unset("PYTHONHOME");
            return Ok(false);
        }
        ensure!(self.reading.depth < DEEPEST, "{} sources itself", file.display());
        ensure!(!text.contains("BASH_SOURCE"), "{} uses BASH_SOURCE", file.display());
        self.reading.depth += 1;
        let has_ended = self.run(&mut Script::new(&text));
        self.reading.depth -= 1;
        has_ended
    }

    fn assign(&mut self, name: &str, value: String, exports: bool) {
        if exports || self.surroundings.variable(name).is_some() {
            self.surroundings.environment.insert(name.into(), value.into());
        } else {
            self.variables.insert(name.into(), value);
        }
    }

    fn unset(&mut self, name: &str) {
        self.surroundings.environment.remove(&OsString::from(name));
        self.variables.remove(name);
    }
}

impl Expand for Shell<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        match (name, name.parse::<usize>()) {
            (_, Ok(number)) => self.arguments.get(number).cloned(),
            ("BASH_SOURCE" | "BASH_SOURCE[0]", _) => self.arguments.first().cloned(),
            ("PWD", _) => Some(self.surroundings.folder.to_string_lossy().into_owned()),
            _ => self.surroundings.variable(name).or_else(|| self.variables.get(name).cloned()),
        }
    }

    fn operands(&self) -> &[String] {
        self.arguments.get(1..).unwrap_or_default()
    }

    fn substitute(&mut self, script: &mut Script) -> Result<String> {
        let (surroundings, variables) = (self.surroundings.clone(), self.variables.clone());
        let mut inner =
            Shell { reading: self.reading, surroundings, variables, printed: Some(String::new()), ..*self };
        inner.run(script)?;
        Ok(inner.printed.unwrap_or_default())
    }
}
