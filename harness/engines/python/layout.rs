//! Which of a Python sampler's files the paths in a patch mean.

use std::path::Path;

use evidence::manifest::Action;

use crate::patch::Section;
use crate::patch::layout::{Layout, Target};
use crate::source::{Home, Source};

pub fn targets(sections: &[Section], source: &Source) -> Vec<Option<Target>> {
    let by_level = Layout::Sampler { entry: &source.entry }.targets(sections, &source.tree);
    // One level does not fit every path where the tree starts above the patch's root, or joins two folders of it.
    let settle = |(section, target): (&Section, Option<Target>)| {
        let is_found = target.as_ref().is_some_and(|target| {
            source.tree.contains_key(&target.from)
                && [&section.old, &section.new].iter().any(|path| Path::new(path).ends_with(&target.from))
        });
        let edits = matches!(section.action, Action::Modify | Action::Delete);
        let meant = source
            .home
            .as_ref()
            .filter(|_| edits && !is_found)
            .and_then(|home| meant(&section.new, home, source));
        meant.map(Target::same).or(target)
    };
    sections.iter().zip(by_level).map(settle).collect()
}

fn meant<'s>(path: &str, home: &Home, source: &'s Source) -> Option<&'s str> {
    let entry = home.folder.join(&source.entry);
    let roots = entry.ancestors().filter(|folder| folder.starts_with(&home.project));
    let mut files = source.tree.keys().map(String::as_str);
    match roots.filter_map(|root| root.join(path).canonicalize().ok()).last() {
        Some(on_disk) => {
            files.find(|file| home.folder.join(file).canonicalize().is_ok_and(|file| file == on_disk))
        }
        // The sampler is installed, or laid out otherwise than the patch's repository.
        None => files.find(|file| {
            let imported = super::files::import_path(home, file).filter(|imported| imported.contains('/'));
            Path::new(file).ends_with(path)
                || imported.is_some_and(|imported| Path::new(path).ends_with(imported))
        }),
    }
}
