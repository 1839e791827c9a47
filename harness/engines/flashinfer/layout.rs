//! Which of FlashInfer's files are the sampler's, and where each lies. The tree has upstream's paths.

use evidence::manifest::Action;

use crate::patch::Section;
use crate::patch::layout::Target;
use crate::tree::Tree;

/// A wheel has 600 MB of other operators, nearly all in folders of their own. So the tree takes the files that lie
/// directly in these folders,
const SHALLOW: [&str; 3] = ["flashinfer/", "flashinfer/jit/", "csrc/"];
/// and all that is below these.
const DEEP: [&str; 7] = [
    "flashinfer/trace/",
    "flashinfer/batch_invariant/",
    "include/",
    "3rdparty/cccl/cub/cub/",
    "3rdparty/cccl/libcudacxx/include/",
    "3rdparty/cccl/thrust/thrust/",
    "3rdparty/spdlog/include/",
];

/// Where a wheel has what upstream keeps outside the package.
pub const DATA: &str = "flashinfer/data/";

pub fn holds(path: &str) -> bool {
    let folder = &path[..path.rfind('/').map_or(0, |at| at + 1)];
    let is_built = [".pyc", ".so"].iter().any(|extension| path.ends_with(extension));
    !is_built && (SHALLOW.contains(&folder) || DEEP.iter().any(|deep| folder.starts_with(deep)))
}

/// Whether a folder may hold some of the tree's files.
pub fn leads_to_files(folder: &str) -> bool {
    let folder = format!("{folder}/");
    SHALLOW.iter().chain(&DEEP).any(|held| held.starts_with(&folder))
        || DEEP.iter().any(|deep| folder.starts_with(deep))
}

/// Upstream's path for one of a wheel.
pub fn upstream(path: &str) -> String {
    match path.strip_prefix(DATA) {
        Some(own) if matches!(own.split('/').next(), Some("include" | "csrc")) => own.to_owned(),
        Some(vendored) => format!("3rdparty/{vendored}"),
        None => path.to_owned(),
    }
}

/// A wheel's path for one of upstream's.
pub fn installed(path: &str) -> String {
    match path.starts_with("flashinfer/") {
        true => path.to_owned(),
        false => format!("{DATA}{}", path.trim_start_matches("3rdparty/")),
    }
}

pub fn targets(sections: &[Section], tree: &Tree) -> Vec<Option<Target>> {
    // A pull request's paths start at the root. Other diffs may start above it, as in `site-packages/flashinfer/`.
    let resolve = |path: &str, section: &Section| {
        let tails = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
        let paths: Vec<_> = std::iter::once(path).chain(tails).map(upstream).collect();
        let existing = paths.iter().find(|path| tree.contains_key(*path));
        let plausible = paths.iter().find(|path| is_source(path)).filter(|_| !section.rooted);
        let at_root = Some(&paths[0]).filter(|path| is_source(path) || is_beside_the_package(path));
        at_root.or(existing).or(plausible).unwrap_or(&paths[0]).clone()
    };
    let mut added = Vec::new();
    let target = |section: &Section| {
        let (from, to) = (resolve(&section.old, section), resolve(&section.new, section));
        let known = |path: &String| holds(path) || tree.contains_key(path) || added.contains(path);
        let target = match section.action {
            // A new file may be imported or included from any folder.
            Action::Add => is_source(&to).then(|| Target::same(&to)),
            Action::Rename | Action::Copy => (known(&from) || holds(&to)).then_some(Target { from, to }),
            _ => [to, from]
                .into_iter()
                .filter(known)
                .min_by_key(|path| !tree.contains_key(path))
                .map(|path| Target::same(&path)),
        };
        added.extend(target.iter().map(|target| target.to.clone()));
        target.or_else(|| loose_file(section, tree))
    };
    sections.iter().map(target).collect()
}

fn is_source(path: &str) -> bool {
    ["flashinfer/", "include/", "csrc/"].iter().any(|top| path.starts_with(top))
}

fn is_beside_the_package(path: &str) -> bool {
    ["tests/", "benchmarks/", "docs/", "examples/", "3rdparty/"].iter().any(|top| path.starts_with(top))
}

/// A diff of one header or unit, made in its own folder.
fn loose_file(section: &Section, tree: &Tree) -> Option<Target> {
    let is_loose = section.action == Action::Modify && !section.new.contains('/');
    let paths =
        ["include/flashinfer/", "csrc/", "flashinfer/"].map(|folder| format!("{folder}{}", section.new));
    let found = paths.into_iter().find(|path| is_loose && !section.rooted && tree.contains_key(path))?;
    Some(Target::same(&found))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_found_from_upstream_a_wheel_or_site_packages() {
        let (header, module) = ("include/flashinfer/sampling.cuh", "flashinfer/sampling.py");
        let tree = Tree::from([header, module].map(|path| (path.into(), Vec::new())));
        let target = |old: &str, new: &str| {
            let mut section = Section::default();
            section.rooted = new.starts_with("b/");
            section.new = new.trim_start_matches("b/").into();
            (section.action, section.old) = match old {
                "/dev/null" => (Action::Add, section.new.clone()),
                old => (Action::Modify, old.trim_start_matches("a/").into()),
            };
            targets(&[section], &tree).remove(0).map(|target| target.to)
        };
        let rooted = |path: &str| target(&format!("a/{path}"), &format!("b/{path}"));
        for path in [header, "flashinfer/data/include/flashinfer/sampling.cuh"] {
            assert_eq!(rooted(path).as_deref(), Some(header));
            assert_eq!(rooted(&format!("venv/site-packages/{path}")).as_deref(), Some(header));
            assert_eq!(target(&format!("old/{path}"), &format!("new/{path}")).as_deref(), Some(header));
        }
        assert_eq!(target("sampling.cuh.orig", "sampling.cuh").as_deref(), Some(header));
        assert_eq!(rooted(module).as_deref(), Some(module));
        assert_eq!(target("/dev/null", "b/csrc/new/part.cuh").as_deref(), Some("csrc/new/part.cuh"));
        // The patch then fails, where skipping it would gate less than was asked.
        assert_eq!(rooted("csrc/absent.cu").as_deref(), Some("csrc/absent.cu"));
        for path in
            ["tests/flashinfer/sampling.py", "flashinfer/gemm/sampling.py", "csrc/moe/a.cu", "README.md"]
        {
            assert_eq!(rooted(path), None, "{path}");
        }
    }
}
