//! A Python sampler: its file, and the modules around it that it imports.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::limits;
use crate::sampler::{Host, Sampler, python};
use crate::source::Source;
use crate::tree::{file_name, read_limited};

/// How many folders above the sampler's its modules may start.
const HEIGHT: usize = 2;
/// With one of these, import statements do not tell which files are loaded.
const DYNAMIC: [&str; 4] = ["sys.path", "importlib", "__import__", "addsitedir"];

pub fn load(path: &Path, host: &Host) -> Result<Source> {
    let text = read_limited(path, limits::SOURCE_BYTES)?;
    let (mut home, mut entry) =
        (std::path::absolute(path)?.with_file_name("").canonicalize()?, file_name(path));
    for _ in 0..HEIGHT {
        let Some(above) = home.parent() else { break };
        (entry, home) = (format!("{}/{entry}", file_name(&home)), above.to_owned());
    }
    let mut source = Source {
        notes: Default::default(),
        name: file_name(path),
        home: Some(home),
        ..Source::single_file(super::NAME, &entry, text.clone())
    };
    add_imports(&mut source, &String::from_utf8_lossy(&text))?;
    let is_dynamic = |source: &Source| {
        source
            .tree
            .values()
            .any(|text| DYNAMIC.iter().any(|word| String::from_utf8_lossy(text).contains(word)))
    };
    while is_dynamic(&source) {
        let (known, worker) = (source.tree.len(), python::open(&source, host, &python::MODULE)?);
        add_files(
            &mut source,
            worker.profile().build.modules.keys().filter(|file| file.ends_with(".py")).cloned(),
        )?;
        if source.tree.len() == known {
            break;
        }
    }
    trim(&mut source);
    Ok(source)
}

/// Adds what `text` would import if it stood in the sampler's file, and what that imports.
pub fn add_imports(source: &mut Source, text: &str) -> Result<()> {
    add_files(source, imports(&source.entry, &source.entry, text))
}

fn add_files(source: &mut Source, files: impl IntoIterator<Item = String>) -> Result<()> {
    let Some(home) = &source.home else { return Ok(()) };
    let mut unread: Vec<_> = files.into_iter().collect();
    while let Some(file) = unread.pop() {
        if !source.tree.contains_key(&file) && home.join(&file).is_file() {
            let text = read_limited(&home.join(&file), limits::SOURCE_BYTES)?;
            unread.extend(imports(&source.entry, &file, &String::from_utf8_lossy(&text)));
            source.tree.insert(file, text);
            ensure!(source.tree.len() <= limits::TREE_FILES, "{} imports too many files", source.name);
        }
    }
    Ok(())
}

/// Drops the leading folders that all files share, but for those that a relative import climbs through.
fn trim(source: &mut Source) {
    let climbs = |(file, text): (&String, &Vec<u8>)| {
        let dots = statements(&String::from_utf8_lossy(text)).iter().map(|(package, _)| dots(package)).max();
        dots.unwrap_or(0) >= file.matches('/').count()
    };
    while let Some((top, entry)) = source.entry.split_once('/') {
        let below = |(file, text): (&String, &Vec<u8>)| {
            Some((file.strip_prefix(top)?.strip_prefix('/')?.to_owned(), text.clone()))
        };
        let Some(tree) = source.tree.iter().map(below).collect() else { return };
        if source.tree.iter().any(climbs) {
            return;
        }
        source.home = source.home.take().map(|home| home.join(top));
        (source.tree, source.entry) = (tree, entry.to_owned());
    }
}

fn dots(package: &str) -> usize {
    package.len() - package.trim_start_matches('.').len()
}

/// The package and the names of each import statement.
fn statements(text: &str) -> Vec<(&str, String)> {
    let code = text.lines().map(|line| line.split('#').next().unwrap_or_default());
    let mut lines = code
        .flat_map(|line| line.split([';', ':']))
        .map(|line| line.trim_start_matches(['\u{feff}', ' ', '\t']));
    let mut found = Vec::new();
    while let Some(line) = lines.next() {
        let from = line.strip_prefix("from ").and_then(|rest| rest.split_once(" import"));
        let Some((package, names)) = from.or(line.strip_prefix("import ").map(|names| ("", names))) else {
            continue;
        };
        let mut names = names.to_owned();
        while names.contains('(') && !names.contains(')') || names.ends_with('\\') {
            names += lines.next().unwrap_or(")");
        }
        found.push((package.trim(), names));
    }
    found
}

/// Every file that the import statements of `file` could mean. Too many is harmless, since few of them exist.
fn imports(entry: &str, file: &str, text: &str) -> Vec<String> {
    let mut files = Vec::new();
    for (package, names) in statements(text) {
        // An absolute import starts in the folder of the sampler's own file.
        let mut base: Vec<_> = if dots(package) == 0 { entry } else { file }.split('/').collect();
        base.truncate(base.len().saturating_sub(dots(package).max(1)));
        for name in names.split([',', '(', ')', '\\']).filter_map(|name| name.split_whitespace().next()) {
            let is_word =
                |part: &&str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || c == '_');
            let parts: Vec<_> = base
                .iter()
                .copied()
                .chain(package.split('.').chain(name.split('.')).filter(is_word))
                .collect();
            for module in (base.len() + 1..=parts.len()).map(|depth| parts[..depth].join("/")) {
                files.extend([format!("{module}.py"), format!("{module}/__init__.py")]);
            }
        }
        files.extend(
            (dots(package) > 0)
                .then(|| format!("{}/__init__.py", base.join("/")))
                .filter(|_| !base.is_empty()),
        );
    }
    files
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_form_of_import_is_followed() {
        let text =
            "import x.y as z, w\n  from . import (c,\n d)\nfrom e import *; import f\ntry: import g, \\\n h";
        let found = super::imports("main.py", "a/b.py", text);
        for file in "x/__init__.py x/y.py w.py a/__init__.py a/c.py a/d.py e.py f.py g.py h.py".split(' ') {
            assert!(found.contains(&file.to_owned()), "{file} is not in {found:?}");
        }
    }
}
