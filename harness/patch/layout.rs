//! From the paths in a patch to the files of a tree: what `-p` tells GNU patch is inferred here.

use wildmatch::WildMatch;

use super::{Action, Section};
use crate::tree::Tree;

/// Folders, and patterns of file names, for what surrounds a sampler in its project: packaging, CI, docs and tests.
const SIDE_FOLDERS: &str = "test tests doc docs benchmark benchmarks benches example examples requirements docker \
    ci debian .github .gitlab .buildkite .circleci .devcontainer";
const SIDE_FILES: &str = "*.md *.rst *.adoc *.pyi *.ipynb *.sh *.lock *.cff .* py.typed pyproject.toml setup.cfg \
    manifest.in *requirements*.txt *requirements*.in constraints*.txt environment*.y*ml meta.yaml pipfile \
    tox.ini pytest.ini mypy.ini ruff.toml uv.toml hatch.toml pixi.toml mkdocs.y*ml codecov.y*ml \
    makefile justfile dockerfile* *.dockerfile *compose.y*ml readme* license* licence* copying* notice* \
    changelog* changes* news* authors* codeowners version version.txt";

#[derive(Clone, Copy)]
pub enum Layout<'a> {
    /// A project's whole tree. Paths start at its root, after at most one leading folder.
    Project,
    /// A sampler's files, wherever in their project they were.
    Sampler { entry: &'a str },
}

/// The file that a section reads, and the one that it writes.
pub struct Target {
    pub from: String,
    pub to: String,
}

impl Target {
    pub fn same(path: &str) -> Self {
        Self { from: path.to_owned(), to: path.to_owned() }
    }
}

impl Layout<'_> {
    /// The target of each section; None for one that is skipped.
    pub fn targets(self, sections: &[Section], tree: &Tree) -> Vec<Option<Target>> {
        let one_file = edits_one_file(sections);
        let lone = one_file && tree.len() == 1;
        let level = self.level(sections, tree);
        let target = |section: &Section| match self {
            Self::Sampler { entry }
                if lone || (one_file && !tree.contains_key(&self.at(level, section, tree).from)) =>
            {
                Some(Target::same(entry))
            }
            Self::Sampler { entry } => Some(self.at(level, section, tree)).filter(|target| {
                section.action == Action::Add && (section.unsupported.is_none() || !is_beside(&section.new))
                    || tree.contains_key(&target.from)
                    || sections.iter().any(|other| {
                        other.action != Action::Modify
                            && other.new == section.old
                            && !std::ptr::eq(other, section)
                    })
                    || could_be_read(&section.new, entry)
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

pub fn edits_one_file(sections: &[Section]) -> bool {
    sections.iter().all(|section| section.action == Action::Modify && section.new == sections[0].new)
}

/// Whether a file outside a sampler's tree could matter to it, as data may to Python. Its imports are all in the tree.
pub fn could_be_read(path: &str, entry: &str) -> bool {
    entry.to_lowercase().ends_with(".py") && !path.ends_with(".py") && !is_beside(path)
}

fn is_beside(path: &str) -> bool {
    let path = path.to_lowercase();
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", &path));
    SIDE_FILES.split_whitespace().any(|pattern| WildMatch::new(pattern).matches(name))
        || folders.split('/').any(|folder| SIDE_FOLDERS.split_whitespace().any(|side| side == folder))
}

/// A path with too few folders stays whole, so that `docs/x` and `y` are never taken for neighbours.
pub(super) fn strip(path: &str, level: usize) -> &str {
    path.splitn(level + 1, '/').nth(level).unwrap_or(path)
}
