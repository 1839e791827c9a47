//! SHA-256, as the lower-case hex that `sha256sum` prints.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use sha2::{Digest, Sha256};

#[derive(Clone, Default)]
pub struct Hasher(Sha256);

impl Hasher {
    pub fn update(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.update(bytes);
        self
    }

    pub fn bytes(&self) -> [u8; 32] {
        self.0.clone().finalize().into()
    }

    pub fn hex(&self) -> String {
        hex(&self.bytes())
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    Hasher::default().update(bytes).hex()
}

pub fn sha256_file(path: &Path) -> io::Result<String> {
    sha256_stream(File::open(path)?)
}

pub fn sha256_stream(stream: impl Read) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(1 << 18, stream);
    let mut hasher = Hasher::default();
    loop {
        let chunk = reader.fill_buf()?;
        if chunk.is_empty() {
            return Ok(hasher.hex());
        }
        let read = chunk.len();
        hasher.update(chunk);
        reader.consume(read);
    }
}

/// A ChaCha stream that depends only on the run's seed and a name, so adding a case changes no other.
pub fn seeded_rng(seed: u64, name: &str) -> rand_chacha::ChaCha8Rng {
    rand::SeedableRng::from_seed(Hasher::default().update(seed.to_le_bytes()).update(name).bytes())
}
