//! A folder that appears whole or not at all, and never in place of an earlier one.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::cleanup::{Scratch, uninterrupted};
use crate::tree::{Tree, write_tree};

pub struct OutDir {
    target: PathBuf,
    /// The target is a name that we made up, so another will do if it is taken.
    may_rename: bool,
    /// The target cannot be replaced, as a mount point cannot, so files are moved into it.
    fills: bool,
    staging: Scratch,
}

impl OutDir {
    /// Fails at once if the folder is taken or cannot be written, before any work is spent.
    pub fn reserve(target: &Path) -> Result<Self> {
        let reserve = || {
            let exists = target.exists();
            ensure!(!exists || target.is_dir(), "it is a file");
            ensure!(
                !exists || target.read_dir()?.next().is_none(),
                "it is not empty, and an earlier run is never overwritten"
            );
            let place = if exists { target.canonicalize()? } else { std::path::absolute(target)? };
            let parent = place.parent().context("it has no parent")?;
            fs::create_dir_all(parent)?;
            let is_fixed = exists
                && (place.metadata()?.dev() != parent.metadata()?.dev()
                    || std::env::current_dir()? == place
                    || place != std::path::absolute(target)?);
            if exists {
                // Also proves that the folder itself may be written.
                let inside = Scratch::inside(&place)?;
                if is_fixed || Scratch::inside(parent).is_err() {
                    return Ok(Self {
                        target: target.to_owned(),
                        may_rename: false,
                        fills: true,
                        staging: inside,
                    });
                }
            }
            Ok(Self {
                target: target.to_owned(),
                may_rename: false,
                fills: false,
                staging: Scratch::inside(parent)?,
            })
        };
        reserve().with_context(|| format!("cannot write to {}", target.display()))
    }

    /// `results/<run id>`.
    pub fn reserve_new() -> Result<Self> {
        let (folder, id) = (Path::new("results"), jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"));
        fs::create_dir_all(folder).context("cannot write to results; name another folder with --out")?;
        Ok(Self {
            target: folder.join(id.to_string()),
            may_rename: true,
            fills: false,
            staging: Scratch::inside(folder)?,
        })
    }

    /// Where files wait until [`Self::publish`].
    pub fn staged(&self) -> PathBuf {
        self.staging.path().join("unfinished")
    }

    pub fn write(&self, files: &Tree) -> Result<()> {
        fs::create_dir_all(self.staged())
            .map_err(Into::into)
            .and_then(|()| write_tree(files, &self.staged()))
            .with_context(|| format!("nothing was written to {}", self.target.display()))
    }

    /// Returns where the folder is.
    pub fn publish(self) -> Result<PathBuf> {
        let staged = self.staged();
        let published = uninterrupted(|| -> Result<PathBuf> {
            if self.fills {
                ensure!(self.target.read_dir()?.count() == 1, "it is no longer empty");
                let mut names =
                    staged.read_dir()?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
                names.sort_by_key(|name| (name == super::RESULTS, name == evidence::seal::FILE));
                names.iter().try_for_each(|name| fs::rename(staged.join(name), self.target.join(name)))?;
                return Ok(self.target.clone());
            }
            // Renaming takes the place of an empty folder, and never of one that holds anything.
            let others = (2..if self.may_rename { 100 } else { 0 })
                .map(|number| PathBuf::from(format!("{}-{number}", self.target.display())));
            let first = fs::rename(&staged, &self.target).map(|()| self.target.clone());
            Ok(first.or_else(|error| {
                others.into_iter().find(|other| fs::rename(&staged, other).is_ok()).ok_or(error)
            })?)
        });
        published.with_context(|| format!("cannot write to {}", self.target.display()))
    }
}
