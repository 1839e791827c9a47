//! Which of vLLM's files the paths in a patch mean.

use evidence::manifest::Action;

use crate::patch::Section;
use crate::patch::layout::{Target, edits_one_file};
use crate::source::Source;
use crate::tree::Tree;

pub fn targets(sections: &[Section], source: &Source) -> Vec<Option<Target>> {
    let lone = edits_one_file(sections) && source.tree.len() == 1;
    sections.iter().map(|section| target(section, &source.tree, &source.entry, lone)).collect()
}

const PACKAGE: &str = "vllm/";

fn target(section: &Section, tree: &Tree, entry: &str, lone: bool) -> Option<Target> {
    let (from, to) = (in_package(&section.old, section, tree), in_package(&section.new, section, tree));
    let held = |path: &str| match tree.len() {
        1 => path == entry,
        _ => path.starts_with(PACKAGE) && path.ends_with(".py"),
    };
    if matches!(section.action, Action::Rename | Action::Copy) {
        let wanted = held(to) || (section.action == Action::Rename && held(from));
        return wanted.then(|| Target { from: from.to_owned(), to: to.to_owned() });
    }
    if let Some(path) =
        [to, from].into_iter().filter(|path| held(path)).min_by_key(|path| !tree.contains_key(*path))
    {
        return Some(Target::same(path));
    }
    // A diff of the sampler's file alone, made in some other folder or under another name.
    let entry_name = entry.rsplit('/').next();
    let named_alike = [from, to].iter().any(|path| path.rsplit('/').next() == entry_name);
    let renamed =
        lone && !(section.rooted && to.contains('/')) && [from, to].iter().any(|path| path.ends_with(".py"));
    (section.action == Action::Modify && (named_alike || renamed)).then(|| Target::same(entry))
}

/// Drops what comes before the package, as in `site-packages/vllm/`, but not from the likes of `tests/vllm/`.
fn in_package<'p>(path: &'p str, section: &Section, tree: &Tree) -> &'p str {
    let tails = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
    let mut packages = std::iter::once(path).chain(tails).filter(|tail| tail.starts_with(PACKAGE));
    let first = packages.clone().next().filter(|_| !section.rooted);
    packages.find(|tail| tree.contains_key(*tail)).or(first).unwrap_or(path)
}
