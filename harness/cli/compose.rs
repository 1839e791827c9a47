use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use evidence::manifest::{Action, Scope};

use super::output::say;
use crate::bundle::manifest;
use crate::bundle::out::OutDir;
use crate::exit::Exit;
use crate::patch::list::Donor;
use crate::patch::{Series, list};
use crate::text::{plural, printable};
use crate::tree::{list_files, read_tree};

/// Build a patched tree from a base tree and an ordered series, and write its manifest
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  samplegate compose --base vllm-0.30.0 --donor ../fork --donor-sha 0a1276e \\
      --patch ours.patch donor:patches/theirs.patch --out composed

DIR gets the patched tree as tree/, composition-manifest.json and inputs.lock.json.")]
pub struct Args {
    /// The tree to start from. It is not changed
    #[arg(long, value_name = "DIR")]
    base: PathBuf,
    /// Patches in order. `donor:PATH` is a path in the donor checkout
    #[arg(long = "patch", value_name = "FILE", num_args = 1.., required_unless_present = "series")]
    patches: Vec<String>,
    /// A file that lists further patches, one on each line
    #[arg(long, value_name = "FILE")]
    series: Option<PathBuf>,
    /// A third party's git checkout, which must be clean
    #[arg(long, value_name = "DIR", requires = "donor_sha")]
    donor: Option<PathBuf>,
    /// The commit that the donor must be at
    #[arg(long, value_name = "SHA", requires = "donor")]
    donor_sha: Option<String>,
    /// A new or empty folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn run(args: &Args) -> Result<Exit> {
    let donor = args.donor.clone().zip(args.donor_sha.clone()).map(|(path, sha)| Donor { path, sha });
    let donor_sha = donor.as_ref().map(list::check_donor).transpose()?;
    let mut listed = list::listed(&args.patches, Path::new(""));
    listed.extend(args.series.as_deref().map(list::read_series).transpose()?.into_iter().flatten());
    let patches = listed.iter().map(|listed| listed.read(donor.as_ref())).collect::<Result<_>>()?;

    let is_git = |path: &str| path.rsplit('/').next() == Some(".git");
    let base = read_tree(&args.base, is_git)?;
    let (home, mut executable) = (args.base.canonicalize()?, BTreeSet::new());
    for (path, entry) in list_files(&args.base, is_git)? {
        let is_inside =
            entry.path().canonicalize().is_ok_and(|file| file.starts_with(&home) && file.is_file());
        ensure!(is_inside, "{} is a link that leaves the tree, or is not a file", entry.path().display());
        executable.extend((entry.path().metadata()?.permissions().mode() & 0o100 != 0).then_some(path));
    }
    let mut tree = base.clone();
    let series = Series { donor_sha, ..Series::apply_to_tree(&mut tree, patches)? };
    for change in series.steps.iter().flat_map(|step| &step.changes) {
        let inherited =
            change.action != Action::Add && executable.contains(change.from.as_ref().unwrap_or(&change.path));
        _ = if change.executable.unwrap_or(inherited) {
            executable.insert(change.path.clone())
        } else {
            executable.remove(&change.path)
        };
    }

    let out = OutDir::reserve(&args.out)?;
    let qualification = "Source composition with fuzz 0 only; nothing was compiled, run or timed".into();
    out.write(&manifest::documents(&base, &tree, &series, Scope::Tree, qualification)?)?;
    executable.retain(|path| tree.contains_key(path));
    let count = tree.len();
    out.write(&tree.into_iter().map(|(path, bytes)| (format!("tree/{path}"), bytes)).collect())?;
    for path in executable {
        fs::set_permissions(out.staged().join("tree").join(&path), fs::Permissions::from_mode(0o755))
            .with_context(|| format!("cannot make {path} executable"))?;
    }
    let folder = out.publish()?;
    for step in &series.steps {
        let moved =
            step.changes.iter().flat_map(|change| &change.offsets).filter(|offset| **offset != 0).count();
        say(format_args!(
            "{}: {}, {} at an offset",
            printable(&step.path),
            plural(step.changes.len(), "file"),
            plural(moved, "hunk")
        ))?;
    }
    say(format_args!("{} in {}", plural(count, "file"), folder.join("tree").display())).map(|()| Exit::Pass)
}
