//! Queries to git. Without git, or outside a repository, each returns None.

use std::path::{Path, PathBuf};
use std::process::Command;

fn ask(folder: &Path, arguments: &[&str]) -> Option<String> {
    let mut command = Command::new("git");
    // Inside a git hook, these variables would point git at another repository.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    let output = command
        .args(["-c", "core.fsmonitor=false", "--no-optional-locks", "-C"])
        .arg(folder)
        .args(arguments)
        .output()
        .ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}

pub fn root(folder: &Path) -> Option<PathBuf> {
    ask(folder, &["rev-parse", "--show-toplevel"]).map(PathBuf::from)
}

pub fn head(folder: &Path) -> Option<String> {
    ask(folder, &["rev-parse", "--verify", "HEAD"])
}

/// What differs from the commit, a line for each file.
pub fn changes(folder: &Path, untracked: bool) -> Option<String> {
    ask(folder, &["status", "--porcelain", if untracked { "-unormal" } else { "-uno" }])
}

pub fn tracks(folder: &Path, path: &str) -> bool {
    ask(folder, &["--literal-pathspecs", "ls-files", "--error-unmatch", "--", path]).is_some()
}
