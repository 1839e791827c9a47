//! Runs pip, and says in a line why it failed.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use crate::cleanup::{Scratch, Supervised};

/// `scratch` takes what pip unpacks, which may be more than the system's temporary folder holds.
pub fn run(python: &Path, arguments: &[&str], scratch: &Scratch, mut hear: impl FnMut(&str)) -> Result<()> {
    let (output, input) = std::io::pipe()?;
    let mut command = Command::new(python);
    command
        .args([
            "-u",
            "-m",
            "pip",
            "--disable-pip-version-check",
            "--no-input",
            "--no-cache-dir",
            "--retries=2",
        ])
        .args(arguments)
        .args(["--only-binary=:all:", "--progress-bar=off"])
        .env("TMPDIR", scratch.path())
        .env_remove("PYTHONPATH")
        .stdin(Stdio::null())
        .stdout(input.try_clone()?)
        .stderr(input);
    let mut pip = Supervised::spawn(command).with_context(|| format!("cannot start {}", python.display()))?;
    let mut printed = Vec::new();
    for line in BufReader::new(output).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim().to_owned();
        hear(&line);
        printed.push(line);
    }
    if pip.child.wait()?.success() {
        return Ok(());
    }
    bail!("{}", cause(&printed, python, scratch.path().parent().unwrap_or(scratch.path())))
}

fn cause(printed: &[String], python: &Path, folder: &Path) -> String {
    let line_with =
        |words: &[&str]| printed.iter().rfind(|line| words.iter().any(|word| line.contains(word)));
    if line_with(&["No space left on device", "Disk quota exceeded", "File too large"]).is_some() {
        format!("there is no room on the disk of {}; SAMPLEGATE_CACHE names another cache", folder.display())
    } else if line_with(&["No module named pip"]).is_some() {
        format!("{} has no pip: run `samplegate setup`", python.display())
    } else if line_with(&["CERTIFICATE_VERIFY_FAILED"]).is_some() {
        "pip does not trust the certificate of the package index: see `pip config list`".into()
    } else if line_with(&["Retrying (Retry(", "ConnectionError", "timed out", "IncompleteRead"]).is_some() {
        "pip cannot reach the package index: check the network, and `pip config list`".into()
    } else if let Some(line) = line_with(&["(from versions: "]) {
        const NEWEST: usize = 5;
        let (wanted, versions) = line.split_once(" (from versions: ").unwrap_or_default();
        let wanted = wanted.split_once("requirement ").map_or(wanted, |(_, wanted)| wanted);
        let versions: Vec<_> = versions.trim_end_matches(')').split(", ").collect();
        match versions[versions.len().saturating_sub(NEWEST)..].join(", ").as_str() {
            "none" => format!("pip finds no wheel of {wanted}: check the network, and `pip config list`"),
            newest => format!("the package index has no wheel of {wanted}; its newest are {newest}"),
        }
    } else {
        let last = line_with(&["ERROR"]).or(printed.iter().rfind(|line| !line.is_empty()));
        format!("pip fails: {}", last.map_or("it was killed", String::as_str))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_named() {
        let none =
            "ERROR: Could not find a version that satisfies the requirement vllm==9 (from versions: none)";
        let some = none.replace("none", "1, 2, 3, 4, 5, 6");
        for (printed, words) in [
            (
                vec!["WARNING: Retrying (Retry(total=0, connect=None)) after connection broken", none],
                "cannot reach",
            ),
            (vec![none], "no wheel of vllm==9: check the network"),
            (vec![&some], "no wheel of vllm==9; its newest are 2, 3, 4, 5, 6"),
            (
                vec![
                    "ERROR: Could not install packages due to an OSError: [Errno 28] No space left on device",
                ],
                "no room",
            ),
            (vec!["ERROR: something else", ""], "pip fails: ERROR: something else"),
        ] {
            let printed: Vec<_> = printed.into_iter().map(String::from).collect();
            let cause = cause(&printed, Path::new("python3"), Path::new("cache"));
            assert!(cause.contains(words), "{cause}");
        }
    }
}
