//! Patches in order, and the record of what each one did.

use anyhow::{Context, Result, bail, ensure};
use evidence::manifest::{FileChange, Step};

use super::layout::{Layout, Target, could_be_read};
use super::{Action, Patch, Section, edit};
use crate::digest::sha256;
use crate::source::Source;
use crate::tree::{Tree, tree_sha256};

/// Patches that have been applied. The default is no patches at all.
#[derive(Clone, Debug, Default)]
pub struct Series {
    pub patches: Vec<Patch>,
    /// One for each patch.
    pub steps: Vec<Step>,
    /// The commit of the checkout that donor patches came from.
    pub donor_sha: Option<String>,
}

impl Series {
    /// Patches a sampler. `targets` says which of its files each section of a patch means.
    pub fn apply(
        base: &Source,
        patches: Vec<Patch>,
        targets: impl Fn(&[Section], &Source) -> Vec<Option<Target>>,
    ) -> Result<(Source, Self)> {
        ensure!(patches.is_empty() || !base.tree.is_empty(), "{} has no source to patch", base.name);
        let (mut source, mut steps) = (base.clone(), Vec::new());
        for patch in &patches {
            // A lone edit can only mean one file of a sampler, wherever its author's copy lay.
            if !matches!(&patch.sections[..], [section] if section.action == Action::Modify) {
                patch.ensure_inside()?;
            }
            let targets = targets(&patch.stripped()?, &source);
            patch.refuse_unhashed(&targets, &source)?;
            let step = patch.apply(&mut source.tree, targets)?;
            for change in step.changes.iter().filter(|change| change.action == Action::Rename) {
                if change.from.as_ref() == Some(&source.entry) {
                    source.entry.clone_from(&change.path);
                }
            }
            ensure!(source.tree.contains_key(&source.entry), "{} deletes {}", patch.name, source.entry);
            steps.push(step);
            source.name += &format!(" + {}", patch.name.rsplit('/').next().unwrap_or_default());
        }
        if let Some(first) =
            steps.first().filter(|_| steps.iter().all(|step| step.touched().next().is_none()))
        {
            let skipped = first.skipped().next().unwrap_or_default();
            bail!("{} changes no file of {}, only others such as {skipped}", first.path, base.name);
        }
        Ok((source, Self { patches, steps, donor_sha: None }))
    }

    /// The files that the patches would add or edit, leaving out each section that does not apply to `base` yet.
    pub fn preview(
        base: &Source,
        patches: &[Patch],
        targets: impl Fn(&[Section], &Source) -> Vec<Option<Target>>,
    ) -> Result<Tree> {
        let mut source = base.clone();
        for patch in patches {
            for (section, target) in patch.sections.iter().zip(targets(&patch.stripped()?, &source)) {
                _ = target.map(|target| section.apply(&mut source.tree, &Tree::new(), &target));
            }
        }
        source.tree.retain(|path, bytes| base.tree.get(path) != Some(bytes));
        Ok(source.tree)
    }

    /// Patches a project's whole tree, in which nothing is skipped.
    pub fn apply_to_tree(tree: &mut Tree, patches: Vec<Patch>) -> Result<Self> {
        let apply = |patch: &Patch| {
            patch.ensure_inside()?;
            let targets = Layout::Project.targets(&patch.stripped()?, tree);
            patch.apply(tree, targets)
        };
        let steps = patches.iter().map(apply).collect::<Result<_>>()?;
        Ok(Self { patches, steps, donor_sha: None })
    }
}

impl Patch {
    fn ensure_inside(&self) -> Result<()> {
        match self.sections.iter().find_map(|section| section.outside.as_ref()) {
            Some(path) => bail!("{}: the path {path:?} leaves the tree", self.name),
            None => Ok(()),
        }
    }

    /// A file that the sampler may read as data is neither in its tree nor safe to skip.
    fn refuse_unhashed(&self, targets: &[Option<Target>], source: &Source) -> Result<()> {
        for (section, target) in self.sections.iter().zip(targets) {
            let is_absent = target.as_ref().is_some_and(|target| !source.tree.contains_key(&target.from));
            let is_new = |other: &Section| other.action != Action::Modify && other.new == section.new;
            ensure!(
                !(is_absent && could_be_read(&section.new, &source.entry))
                    || self.sections.iter().any(is_new),
                "{} edits {}, which {} could read as data. Only Python files are patched, so apply the patch to \
                 a copy of the project, and give that copy's sampler as the candidate",
                self.name,
                section.new,
                source.entry
            );
        }
        Ok(())
    }

    /// Applies it to the files that `recorded` names, so that a part of the first tree is enough.
    pub fn apply_again(&self, tree: &mut Tree, recorded: &Step) -> Result<Step> {
        ensure!(
            recorded.changes.len() == self.sections.len(),
            "{} has other sections than recorded",
            self.name
        );
        let target = |change: &FileChange| {
            let from = change.from.as_ref().unwrap_or(&change.path).clone();
            (change.action != Action::Skip).then(|| Target { from, to: change.path.clone() })
        };
        self.apply(tree, recorded.changes.iter().map(target).collect())
    }

    fn apply(&self, tree: &mut Tree, targets: Vec<Option<Target>>) -> Result<Step> {
        let mut changes = Vec::new();
        let mut targets = targets.into_iter();
        for mail in self.sections.chunk_by(|a, b| a.mail == b.mail) {
            let targets: Vec<_> = targets.by_ref().take(mail.len()).collect();
            // git's copies are of files as they were before the commit, even if it edits them too.
            let copies = mail.iter().zip(&targets).filter(|(section, _)| section.action == Action::Copy);
            let sources = copies.filter_map(|(_, target)| tree.get_key_value(&target.as_ref()?.from));
            let originals: Tree = sources.map(|(path, bytes)| (path.clone(), bytes.clone())).collect();
            for (section, target) in mail.iter().zip(targets) {
                changes.push(match target {
                    Some(target) => section
                        .apply(tree, &originals, &target)
                        .with_context(|| format!("{}: {}", self.name, target.from))?,
                    None => FileChange::new(&section.new, Action::Skip),
                });
            }
        }
        let (kind, path) = (self.origin, self.name.clone());
        Ok(Step { kind, path, sha256: self.sha256(), changes, tree_sha256: tree_sha256(tree) })
    }
}

impl Section {
    fn apply(&self, tree: &mut Tree, originals: &Tree, Target { from, to }: &Target) -> Result<FileChange> {
        const BACKWARDS: &str = "the patch may be reversed or already applied";
        if let Some(reason) = self.unsupported {
            bail!(reason);
        }
        let from_nothing =
            matches!(&self.hunks[..], [hunk] if hunk.old_start == 0 && hunk.old_lines().is_empty());
        let action = match self.action {
            Action::Modify if from_nothing && !tree.contains_key(from) => Action::Add,
            action => action,
        };
        let creates = matches!(action, Action::Add | Action::Rename | Action::Copy);
        ensure!(!creates || !tree.contains_key(to), "{to} exists already: {BACKWARDS}");
        let old: &[u8] = match action {
            Action::Add => &[],
            Action::Delete => {
                tree.get(from).with_context(|| format!("no such file to delete: {BACKWARDS}"))?
            }
            Action::Copy => originals.get(from).or(tree.get(from)).context("no such file to copy")?,
            _ => tree.get(from).context("no such file to patch")?,
        };
        let (new, offsets) = edit::apply(old, &self.hunks)?;
        let mut change = FileChange { offsets, executable: self.executable, ..FileChange::new(to, action) };
        change.from = (from != to).then(|| from.clone());
        if matches!(action, Action::Delete | Action::Rename) {
            tree.remove(from);
        }
        if action == Action::Delete {
            ensure!(new.is_empty(), "the patch deletes this file, but it holds more than the patch removes");
        } else {
            change.sha256 = Some(sha256(&new));
            tree.insert(to.clone(), new);
        }
        Ok(change)
    }
}
