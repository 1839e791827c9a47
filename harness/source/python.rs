//! A Python sampler: its file, and the modules beside it that it imports.

use std::path::Path;

use anyhow::{Result, ensure};

use super::{Kind, Source};
use crate::limits;
use crate::tree::{file_name, read_limited};

pub fn load(path: &Path) -> Result<Source> {
    let mut source =
        Source::single_file(Kind::Python, &file_name(path), read_limited(path, limits::SOURCE_BYTES)?);
    let home = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
    let mut unread = vec![source.entry.clone()];
    while let Some(file) = unread.pop() {
        let text = String::from_utf8_lossy(&source.tree[&file]).into_owned();
        for found in imports(&file, &text) {
            if !source.tree.contains_key(&found) && home.join(&found).is_file() {
                source.tree.insert(found.clone(), read_limited(&home.join(&found), limits::SOURCE_BYTES)?);
                ensure!(source.tree.len() <= limits::TREE_FILES, "{} imports too many files", path.display());
                unread.push(found);
            }
        }
    }
    source.home = Some(home);
    Ok(source)
}

/// Every file that the import statements of `file` could mean. Too many is harmless, since few of them exist.
fn imports(file: &str, text: &str) -> Vec<String> {
    let mut files = Vec::new();
    let mut lines = text
        .lines()
        .map(|line| line.split('#').next().unwrap_or_default().trim_start_matches(['\u{feff}', ' ', '\t']));
    while let Some(line) = lines.next() {
        let (package, mut names) = match (line.strip_prefix("import "), line.strip_prefix("from ")) {
            (Some(names), _) => ("", names.to_owned()),
            (_, Some(rest)) => rest
                .split_once(" import")
                .map_or(("", String::new()), |(from, names)| (from.trim(), names.into())),
            _ => continue,
        };
        while names.contains('(') && !names.contains(')') {
            names += lines.next().unwrap_or(")");
        }
        let dots = package.len() - package.trim_start_matches('.').len();
        let folders: Vec<_> = file.split('/').collect();
        let base = if dots == 0 { &[] } else { &folders[..folders.len().saturating_sub(dots)] };
        for name in names.split([',', '(', ')', ';']).filter_map(|name| name.split_whitespace().next()) {
            let is_word =
                |part: &&str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || c == '_');
            let parts: Vec<_> = base
                .iter()
                .copied()
                .chain(package.split('.').chain(name.split('.')).filter(is_word))
                .collect();
            for module in (1..=parts.len()).map(|depth| parts[..depth].join("/")) {
                files.extend([format!("{module}.py"), format!("{module}/__init__.py")]);
            }
        }
    }
    files
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_form_of_import_is_followed() {
        let found = super::imports("a/b.py", "import x.y as z, w\n  from . import (c,\n d)\nfrom e import *");
        for file in ["x/__init__.py", "x/y.py", "w.py", "a/c.py", "a/d.py", "e.py"] {
            assert!(found.contains(&file.to_owned()), "{file} is not in {found:?}");
        }
    }
}
