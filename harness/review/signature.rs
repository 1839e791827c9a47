//! SSH signatures, as `ssh-keygen -Y` makes and checks them.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use ssh_key::{Algorithm, HashAlg, LineEnding, PrivateKey, PublicKey, SshSig};

use crate::cleanup::Scratch;
use crate::tree::read_limited;

pub const NAMESPACE: &str = "samplegate";

/// An unencrypted Ed25519 key is used directly. Other keys go to ssh-keygen, which handles passphrases, the agent and
/// hardware tokens.
pub fn sign(key: &Path, message: &[u8]) -> Result<Vec<u8>> {
    let stored = read_limited(key, 1 << 20)?;
    let signature = match PrivateKey::from_openssh(&stored) {
        Ok(private) if !private.is_encrypted() && private.algorithm() == Algorithm::Ed25519 => {
            private.sign(NAMESPACE, HashAlg::Sha512, message)?
        }
        _ => with_ssh_keygen(key, message).with_context(|| format!("cannot sign with {}", key.display()))?,
    };
    Ok(signature.to_pem(LineEnding::LF)?.into_bytes())
}

fn with_ssh_keygen(key: &Path, message: &[u8]) -> Result<SshSig> {
    let scratch = Scratch::new()?;
    let file = scratch.path().join("review");
    std::fs::write(&file, message)?;
    let mut command = Command::new("ssh-keygen");
    command.args(["-q", "-Y", "sign", "-n", NAMESPACE, "-f"]).arg(std::path::absolute(key)?).arg(&file);
    let status = command
        .stdout(Stdio::null())
        .status()
        .context("this key needs ssh-keygen, from OpenSSH 8.1 or newer")?;
    ensure!(status.success(), "ssh-keygen refused");
    Ok(SshSig::from_pem(std::fs::read(file.with_extension("sig"))?)?)
}

pub fn fingerprint(key: &PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}

/// The fingerprint of the key that signed `message`.
pub fn check(message: &[u8], stored: &[u8]) -> Result<String> {
    let signature = SshSig::from_pem(stored).map_err(|_| anyhow!("it is not an SSH signature"))?;
    // The PEM parser ignores whitespace, so compare the bytes: any edit of the file must be detected.
    ensure!(signature.to_pem(LineEnding::LF)?.as_bytes() == stored, "it was edited after signing");
    let key = PublicKey::from(signature.public_key().clone());
    key.verify(NAMESPACE, message, &signature).map_err(|_| anyhow!("it does not sign these bytes"))?;
    Ok(fingerprint(&key))
}
