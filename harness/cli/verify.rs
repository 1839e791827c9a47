use std::path::PathBuf;

use anyhow::{Result, ensure};
use console::style;
use evidence::{identity, kernel, manifest};

use super::output::say;
use crate::exit::Exit;
use crate::review::allowed::AllowedSigners;
use crate::text::printable;
use crate::verify::{self, Checklist, Root, documents};

/// Check a bundle, or one document against a tree. It works offline and runs nothing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  samplegate verify results/example
  samplegate verify BUNDLE --allowed-signers allowed_signers --root /srv/venv/lib/python3.12/site-packages
  samplegate verify composition-manifest.json --root patched-tree

Exit codes: 0 verified, 1 something differs, 2 unreadable, 3 nothing could be checked.
A whole bundle verifies whatever its verdict is; --allowed-signers also needs an approval.")]
pub struct Args {
    /// A bundle, or an identity, composition manifest, build receipt or kernel metadata file
    path: PathBuf,
    /// The tree to check: for a bundle or an identity, where the sampler is deployed
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Require an approval from one of these keys, listed as for `ssh-keygen -Y verify`
    #[arg(long, value_name = "FILE")]
    allowed_signers: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<Exit> {
    let allowed = args.allowed_signers.as_deref().map(AllowedSigners::read).transpose()?;
    let (mut root, mut checklist) = (args.root.as_deref().map(Root::open).transpose()?, Checklist::default());
    let mut path = args.path.clone();
    let parent = |path: &PathBuf| Some(std::path::absolute(path).ok()?.parent()?.to_owned());
    if allowed.is_some() && path.ends_with(identity::FILE) {
        // An identity's signatures are in the bundle that contains it.
        path = parent(&path).unwrap_or(path);
    }
    if path.is_dir() && verify::is_bundle(&path) {
        if let Some((sealed, _)) = verify::bundle(&path, &mut checklist)? {
            verify::signers(&sealed.reviews, allowed.as_ref(), &mut checklist);
            if let Some(root) = &root {
                verify::deployment(&sealed, root, &mut checklist)?;
            }
        }
    } else {
        ensure!(allowed.is_none(), "{} is not a bundle, and only a bundle has signatures", path.display());
        if path.is_dir() {
            let inside = [kernel::FILE, manifest::FILE]
                .map(|name| path.join(name))
                .into_iter()
                .find(|file| file.is_file());
            ensure!(inside.is_some(), "{} is not a bundle: it has no seal.json", path.display());
            // `compose` writes its tree beside the manifest.
            let composed =
                Some(path.join("tree")).filter(|tree| tree.is_dir() && !path.join(kernel::FILE).exists());
            root = root.or(Some(Root::open(composed.as_ref().unwrap_or(&path))?));
            path = inside.unwrap_or(path);
        } else if root.is_none() && path.ends_with(kernel::FILE) {
            root = parent(&path).map(|folder| Root::open(&folder)).transpose()?;
        }
        documents::check(&path, root.as_ref(), &mut checklist)?;
    }

    let kinds = [
        (style("ok         ").green(), &checklist.confirmed),
        (style("not checked").yellow(), &checklist.unchecked),
        (style("PROBLEM    ").red(), &checklist.problems),
    ];
    for (mark, sentences) in kinds {
        sentences.iter().try_for_each(|sentence| {
            say(format_args!("{mark}  {}", printable(sentence).replace('\n', " ")))
        })?;
    }
    let (word, exit) = match (&checklist.problems[..], &checklist.confirmed[..]) {
        ([], []) => (style("NOTHING COULD BE CHECKED").yellow(), Exit::Inconclusive),
        ([], _) => (style("VERIFIED").green(), Exit::Pass),
        _ => (style("NOT VERIFIED").red(), Exit::Fail),
    };
    say(format_args!("\n{}", word.bold())).map(|()| exit)
}
