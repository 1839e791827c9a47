//! What the tests share.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_samplegate");
/// The one forced case that costs least.
pub const FORCED: &str = "scale/forced/top-p";

/// A file of this repository.
pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Something that `scripts/install-tools` puts in place. A test that lacks it fails; it never skips.
pub fn tool(path: &str) -> PathBuf {
    let tool = repo(".tools").join(path);
    assert!(tool.exists(), "{} is missing: run scripts/install-tools", tool.display());
    tool
}

pub fn wheel(name_and_version: &str) -> PathBuf {
    let mut wheels = tool("wheels").read_dir().unwrap().map(|entry| entry.unwrap().path());
    wheels
        .find(|path| path.file_name().unwrap().to_string_lossy().starts_with(name_and_version))
        .expect("run scripts/install-tools")
}

/// A folder to work in, with the shipped sampler and patches in it. Its name has a space and an accent.
pub struct Desk(tempfile::TempDir);

/// What a command printed, on both streams.
pub struct Printed(pub String);

impl Printed {
    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(self.0.contains(words), "{words:?} is not in:\n{}", self.0);
        self
    }

    #[track_caller]
    pub fn lacks(&self, words: &str) -> &Self {
        assert!(!self.0.contains(words), "{words:?} is in:\n{}", self.0);
        self
    }
}

impl Desk {
    pub fn new() -> Self {
        let desk = Self(tempfile::Builder::new().prefix("désk ").tempdir().unwrap());
        for name in ["sampler.cu", "split-topp.patch", "exact-topp.patch", "trace.patch", "honest/sort.py"] {
            fs::copy(repo("patches").join(name), desk.path(name.trim_start_matches("honest/"))).unwrap();
        }
        fs::create_dir(desk.path("tmp")).unwrap();
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Writes `to` as `from` with one stretch replaced.
    #[track_caller]
    pub fn edit(&self, from: &str, to: &str, old: &str, new: &str) {
        let text = self.read(from);
        assert!(text.contains(old), "{old:?} is not in {from}");
        self.write(to, text.replacen(old, new, 1));
    }

    pub fn sha256(&self, name: &str) -> String {
        self.sh(0, &format!("sha256sum '{name}'")).0[..64].to_owned()
    }

    /// A shell line, with samplegate and the tests' Python on the PATH, and `$REPO` set.
    pub fn command(&self, line: &str) -> Command {
        let folders = [Path::new(BINARY).parent().unwrap().to_owned(), tool("venv/bin")];
        let path = std::env::join_paths(
            folders.into_iter().chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())),
        )
        .unwrap();
        let mut command = Command::new("bash");
        command
            .args(["-o", "pipefail", "-ec", line])
            .current_dir(self.path(""))
            .env("PATH", path)
            .env("REPO", repo(""));
        command.env("TMPDIR", self.path("tmp")).env("SAMPLEGATE_CACHE", tool("cache"));
        // The same answers on a machine that has a GPU.
        command
            .env("CUDA_VISIBLE_DEVICES", "")
            .env_remove("SSH_AUTH_SOCK")
            .env("PYTHONDONTWRITEBYTECODE", "1");
        for (role, (key, value)) in ["AUTHOR", "COMMITTER"]
            .into_iter()
            .flat_map(|role| [(role, ("NAME", "test")), (role, ("EMAIL", "test@example.org"))])
        {
            command.env(format!("GIT_{role}_{key}"), value);
        }
        command
    }

    #[track_caller]
    pub fn sh(&self, code: i32, line: &str) -> Printed {
        let output = self.command(line).output().unwrap();
        let printed = Printed(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned());
        assert_eq!(output.status.code(), Some(code), "{line}\n{}", printed.0);
        printed.lacks("bug in samplegate");
        printed
    }

    #[track_caller]
    pub fn run(&self, code: i32, arguments: &str) -> Printed {
        self.sh(code, &format!("samplegate {arguments}"))
    }

    /// A small passing gate, in `out`.
    pub fn bundle(&self, out: &str) {
        self.run(0, &format!("gate --baseline sampler.cu --patch split-topp.patch --suite quick --cases {FORCED},draws/top-k --out {out}"));
    }

    /// Makes the seal fit whatever the bundle now holds, as a forger would.
    pub fn reseal(&self, bundle: &str) {
        self.sh(0, &format!("python \"$REPO/tests/python/reseal.py\" {bundle}"));
    }
}

/// The labels of a case's rows that are not passing.
pub fn labels<'r>(results: &'r Value, case: &str) -> Vec<&'r str> {
    let case = results["cases"].as_array().unwrap().iter().find(|one| one["name"] == case).unwrap();
    case["rows"].as_array().unwrap().iter().map(|row| row["label"].as_str().unwrap()).collect()
}
