//! Works out which Python processes a command would start, and with what environment, without running it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::tree::file_name;

/// Commands that neither load nor modify a sampler.
const INERT: &str =
    ": true false echo printf touch mkdir sleep date id ls cat tee test [ printenv pwd nvidia-smi";
/// Programs that only start another. Each entry: the name, the options that take a value, and the number of operands
/// before the wrapped command.
const WRAPPERS: [(&str, &[&str], usize); 11] = [
    ("nohup", &[], 0),
    ("setsid", &[], 0),
    ("tini", &["-p", "-e"], 0),
    ("docker-init", &["-p", "-e"], 0),
    ("dumb-init", &["-r", "--rewrite"], 0),
    ("time", &["-f", "-o"], 0),
    ("nice", &["-n"], 0),
    ("stdbuf", &["-i", "-o", "-e"], 0),
    ("numactl", &["-N", "-m", "-C", "-i", "-p"], 0),
    ("timeout", &["-s", "-k"], 1),
    ("taskset", &[], 1),
];
const SHELLS: [&str; 4] = ["sh", "bash", "dash", "ash"];
const HEAD_BYTES: u64 = 256;

#[derive(Clone)]
pub struct Surroundings {
    pub environment: BTreeMap<OsString, OsString>,
    pub folder: PathBuf,
}

impl Surroundings {
    pub fn current() -> Result<Self> {
        Ok(Self { environment: std::env::vars_os().collect(), folder: std::env::current_dir()? })
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        self.environment.get(&OsString::from(name)).map(|value| value.to_string_lossy().into_owned())
    }

    /// The folders of a variable such as PATH.
    pub fn folders(&self, list: &str) -> Vec<PathBuf> {
        list.split(':').map(|folder| self.folder.join(folder)).collect()
    }

    /// Resolves a program's name as `execvp` does.
    pub fn program(&self, name: &str) -> Option<PathBuf> {
        let path = if name.contains('/') {
            String::new()
        } else {
            self.variable("PATH").unwrap_or("/bin:/usr/bin".into())
        };
        let runs = |file: &PathBuf| {
            file.metadata().is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o111 != 0)
        };
        self.folders(&path).into_iter().map(|folder| folder.join(name)).find(runs)
    }
}

/// One Python process that the command starts.
pub struct Launch {
    pub python: PathBuf,
    /// The interpreter options that affect imports.
    options: Vec<String>,
    pub program: Program,
    pub surroundings: Surroundings,
}

pub enum Program {
    Script(PathBuf),
    Module(String),
    Code(String),
}

impl Launch {
    /// The interpreter as it would be started, with no program.
    pub fn interpreter(&self) -> Command {
        let mut command = Command::new(&self.python);
        command.args(&self.options).env_clear().envs(&self.surroundings.environment);
        command.current_dir(&self.surroundings.folder);
        command
    }

    /// The value of `sys.path[0]`.
    pub fn first_folder(&self) -> PathBuf {
        match &self.program {
            Program::Script(folder) if folder.is_dir() => folder.clone(),
            Program::Script(file) => file.canonicalize().unwrap_or(file.clone()).with_file_name(""),
            _ => self.surroundings.folder.clone(),
        }
    }
}

/// The result of analysing a command statically.
#[derive(Default)]
pub struct Reading {
    pub launches: Vec<Launch>,
    /// The existing files and folders that its arguments name.
    pub named: BTreeSet<PathBuf>,
    /// The working folders and PYTHONPATH folders of the programs that it starts.
    pub in_reach: BTreeSet<PathBuf>,
    /// The first reason why `launches` may be incomplete or wrong.
    pub doubt: Option<String>,
    pub(super) depth: usize,
}

impl Reading {
    pub fn of(words: &[String], surroundings: Surroundings) -> Self {
        let mut reading = Self::default();
        reading.command(words, surroundings);
        reading
    }

    pub(super) fn command(&mut self, words: &[String], surroundings: Surroundings) {
        const DEEPEST: usize = 24;
        let Some((name, arguments)) = words.split_first() else { return };
        if INERT.split(' ').any(|inert| inert == name) {
            return;
        }
        self.note_paths(arguments.iter().map(String::as_str), &surroundings);
        self.depth += 1;
        let read = match surroundings.program(name) {
            _ if self.depth > DEEPEST => Err(anyhow::anyhow!("`{name}` starts itself")),
            Some(program) => self.program(&program, arguments, surroundings.clone()),
            None => Err(anyhow::anyhow!("there is no program `{name}`")),
        };
        self.depth -= 1;
        read.unwrap_or_else(|error| self.give_up(&error, &surroundings));
    }

    pub(super) fn give_up(&mut self, error: &anyhow::Error, surroundings: &Surroundings) {
        self.doubt.get_or_insert(format!("{error:#}"));
        self.note_reach(surroundings);
    }

    fn note_reach(&mut self, surroundings: &Surroundings) {
        self.in_reach.extend(surroundings.folders(&surroundings.variable("PYTHONPATH").unwrap_or_default()));
        self.in_reach.insert(surroundings.folder.clone());
    }

    pub(super) fn note_paths<'w>(
        &mut self,
        words: impl Iterator<Item = &'w str>,
        surroundings: &Surroundings,
    ) {
        let parts =
            words.flat_map(|word| word.split(['=', ':', ',']).chain([word])).filter(|part| !part.is_empty());
        self.named.extend(parts.map(|part| surroundings.folder.join(part)).filter(|path| path.exists()));
    }

    fn program(&mut self, program: &Path, arguments: &[String], surroundings: Surroundings) -> Result<()> {
        let name = file_name(program);
        let mut head = Vec::new();
        std::fs::File::open(program)?.take(HEAD_BYTES).read_to_end(&mut head)?;
        let shebang = head.strip_prefix(b"#!").map(String::from_utf8_lossy);
        if is_python(&name) {
            // A shim named like Python, such as pyenv's, is queried like a real interpreter.
            self.python(program, arguments, surroundings)
        } else if let Some(shebang) = shebang {
            // The kernel passes all that follows the interpreter as one argument.
            let line = shebang.lines().next().unwrap_or_default().trim();
            let (interpreter, option) = line.split_once([' ', '\t']).unwrap_or((line, ""));
            let words = [interpreter, option.trim(), &program.to_string_lossy()].map(String::from);
            let words = words.into_iter().filter(|word| !word.is_empty()).chain(arguments.iter().cloned());
            self.command(&words.collect::<Vec<_>>(), surroundings);
            Ok(())
        } else if SHELLS.contains(&name.as_str()) {
            super::shell::read(self, arguments, surroundings)
        } else if name == "env" {
            self.env(arguments, surroundings)
        } else if let Some((_, with_value, operands)) = WRAPPERS.iter().find(|(known, ..)| *known == name) {
            let mut at = 0;
            while let Some(option) = arguments.get(at).filter(|word| word.starts_with('-')) {
                at += 1 + usize::from(with_value.contains(&option.as_str()));
            }
            self.command(arguments.get(at + operands..).unwrap_or_default(), surroundings);
            Ok(())
        } else {
            ensure!(
                INERT.split(' ').any(|inert| inert == name),
                "`{name}` is not a Python, nor a script that can be followed"
            );
            Ok(())
        }
    }

    fn env(&mut self, arguments: &[String], mut surroundings: Surroundings) -> Result<()> {
        let mut words: Vec<_> = arguments.iter().rev().cloned().collect();
        while let Some(word) = words.pop_if(|word| word.starts_with('-') || word.contains('=')) {
            let (option, attached) = match word.split_once('=') {
                Some(pair) if word.starts_with("--") => pair,
                _ if word.starts_with("--") => (word.as_str(), ""),
                _ => word.split_at_checked(2).unwrap_or((&word, "")),
            };
            let mut value = || {
                Some(attached.to_owned())
                    .filter(|value| !value.is_empty())
                    .or_else(|| words.pop())
                    .context("`env` lacks a value")
            };
            match (option, word.split_once('=')) {
                (_, Some((name, value))) if !word.starts_with('-') => {
                    drop(surroundings.environment.insert(name.into(), value.into()))
                }
                ("--", _) => {}
                ("-" | "-i" | "--ignore-environment", None) if attached.is_empty() => {
                    surroundings.environment.clear()
                }
                ("-u" | "--unset", _) => drop(surroundings.environment.remove(&OsString::from(value()?))),
                ("-C" | "--chdir", _) => surroundings.folder.push(value()?),
                ("-S" | "--split-string", _) => {
                    let text = value()?;
                    ensure!(!text.contains(['"', '\'', '$', '\\']), "`env -S` has quotes or variables");
                    words.extend(text.split_whitespace().rev().map(String::from));
                }
                _ => bail!("`env {word}` cannot be followed"),
            }
        }
        words.reverse();
        self.command(&words, surroundings);
        Ok(())
    }

    fn python(&mut self, python: &Path, arguments: &[String], surroundings: Surroundings) -> Result<()> {
        let (mut words, mut options) = (arguments.iter(), Vec::new());
        let program = 'words: loop {
            let word = words
                .next()
                .filter(|word| *word != "-")
                .context("Python reads its program from standard input")?;
            let Some(letters) = word.strip_prefix('-') else {
                break Program::Script(surroundings.folder.join(word));
            };
            ensure!(!letters.starts_with('-') || letters == "-", "`python {word}` cannot be followed");
            for (at, letter) in letters.char_indices() {
                if "cmWX".contains(letter) {
                    let attached = Some(&letters[at + 1..]).filter(|rest| !rest.is_empty());
                    let value =
                        attached.or_else(|| words.next().map(String::as_str)).unwrap_or_default().to_owned();
                    match letter {
                        'c' => break 'words Program::Code(value),
                        'm' => break 'words Program::Module(value),
                        _ => options.push(format!("-{letter}{value}")),
                    }
                    break;
                }
                options.extend("EIOPSs".contains(letter).then(|| format!("-{letter}")));
            }
        };
        if !self.launches.is_empty() {
            self.doubt
                .get_or_insert("it starts several Pythons, and one may change what the next loads".into());
        }
        self.note_reach(&surroundings);
        self.launches.push(Launch { python: python.to_owned(), options, program, surroundings });
        Ok(())
    }
}

/// Matches names such as `python`, `python3.13t` and `pypy3`.
fn is_python(name: &str) -> bool {
    let version = name.strip_prefix("python").or(name.strip_prefix("pypy"));
    version
        .is_some_and(|version| version.trim_end_matches('t').chars().all(|c| c.is_ascii_digit() || c == '.'))
}
