//! From the paths in a patch to the files of a tree: what `-p` tells GNU patch is inferred here.

use super::{Action, Section};
use crate::source::{Kind, Source};
use crate::tree::Tree;

#[derive(Clone, Copy)]
pub enum Layout<'a> {
    /// A project's whole tree. Paths start at its root, after at most one leading folder.
    Project,
    /// A sampler's files, wherever in their project they were.
    Sampler { entry: &'a str },
    /// The Python files of the vLLM package, or only the sampler's.
    Vllm { entry: &'a str },
}

/// The file that a section reads, and the one that it writes.
pub struct Target {
    pub from: String,
    pub to: String,
}

impl Target {
    fn same(path: &str) -> Self {
        Self { from: path.to_owned(), to: path.to_owned() }
    }
}

const VLLM_PACKAGE: &str = "vllm/";

impl<'a> Layout<'a> {
    pub fn of(source: &'a Source) -> Self {
        match source.kind {
            Kind::Vllm => Self::Vllm { entry: &source.entry },
            _ => Self::Sampler { entry: &source.entry },
        }
    }

    /// The target of each section; None for one that is skipped.
    pub fn targets(self, sections: &[Section], tree: &Tree) -> Vec<Option<Target>> {
        let one_file =
            sections.iter().all(|section| section.action == Action::Modify && section.new == sections[0].new);
        let lone = one_file && tree.len() == 1;
        let level = self.level(sections, tree);
        let target = |section: &Section| match self {
            Self::Vllm { entry } => vllm_target(section, tree, entry, lone),
            Self::Sampler { entry }
                if lone || (one_file && !tree.contains_key(&self.at(level, section, tree).from)) =>
            {
                Some(Target::same(entry))
            }
            Self::Sampler { entry } => Some(self.at(level, section, tree)).filter(|target| {
                section.action == Action::Add
                    || tree.contains_key(&target.from)
                    || sections.iter().any(|other| {
                        other.action != Action::Modify
                            && other.new == section.old
                            && !std::ptr::eq(other, section)
                    })
                    || could_be_read(&target.from, entry)
            }),
            Self::Project => Some(self.at(level, section, tree)),
        };
        sections.iter().map(target).collect()
    }

    /// The number of leading folders to drop: that with which the most sections find their file.
    fn level(self, sections: &[Section], tree: &Tree) -> usize {
        const DEEPEST: usize = 16;
        // As in `diff -ru old new`.
        let two_roots = sections.iter().any(|section| {
            let roots = section.old.split_once('/').zip(section.new.split_once('/'));
            !section.rooted && roots.is_some_and(|(old, new)| old.0 != new.0)
        });
        let deepest = if matches!(self, Self::Project) { 1 } else { DEEPEST };
        let lost = |&level: &usize| {
            let needs_file = sections.iter().filter(|section| section.action != Action::Add);
            needs_file.filter(|section| !tree.contains_key(&self.at(level, section, tree).from)).count()
        };
        std::iter::once(usize::from(two_roots)).chain(0..=deepest).min_by_key(lost).unwrap_or(0)
    }

    fn at(self, level: usize, section: &Section, tree: &Tree) -> Target {
        let level = if section.rooted && matches!(self, Self::Project) { 0 } else { level };
        let (old, new) = (strip(&section.old, level), strip(&section.new, level));
        match section.action {
            Action::Rename | Action::Copy => Target { from: old.to_owned(), to: new.to_owned() },
            Action::Add => Target::same(new),
            // Of `x.orig` and `x`, or of `x` and `x.new`, the file is the one that exists, or else the shorter.
            _ => Target::same(std::cmp::min_by_key(old, new, |name| (!tree.contains_key(*name), name.len()))),
        }
    }
}

/// Whether a file outside a sampler's tree could matter to it, as data may to Python. Its imports are all in the tree.
fn could_be_read(path: &str, entry: &str) -> bool {
    entry.to_lowercase().ends_with(".py") && ![".py", ".md", ".rst"].iter().any(|kind| path.ends_with(kind))
}

/// A path with too few folders stays whole, so that `docs/x` and `y` are never taken for neighbours.
fn strip(path: &str, level: usize) -> &str {
    path.splitn(level + 1, '/').nth(level).unwrap_or(path)
}

fn vllm_target(section: &Section, tree: &Tree, entry: &str, lone: bool) -> Option<Target> {
    let (from, to) = (in_package(&section.old, section, tree), in_package(&section.new, section, tree));
    let held = |path: &str| match tree.len() {
        1 => path == entry,
        _ => path.starts_with(VLLM_PACKAGE) && path.ends_with(".py"),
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
    let mut packages = std::iter::once(path).chain(tails).filter(|tail| tail.starts_with(VLLM_PACKAGE));
    let first = packages.clone().next().filter(|_| !section.rooted);
    packages.find(|tail| tree.contains_key(*tail)).or(first).unwrap_or(path)
}
