//! Seeded mutation fuzzing for the parsers' tests. `FUZZ_ROUNDS` sets the number of rounds.

use rand::Rng;

use crate::digest::seeded_rng;

const PIECES: [&[u8]; 16] = [
    b"\n",
    b"\r\n",
    b"\"",
    b"[",
    b"]",
    b"{",
    b"}",
    b",",
    b"-",
    b"0",
    b"\\",
    b"/*",
    "é".as_bytes(),
    b"18446744073709551615",
    b"4294967296",
    b"\xff\xff\xff\x7f",
];

/// Calls `parse` on many mutated copies of the valid input `sound`. It may return an error, but must not panic.
pub fn survives(sound: &[u8], parse: impl Fn(&[u8])) {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(1500, |rounds| rounds.parse().unwrap());
    for round in 0..rounds {
        let (mut rng, mut bytes) = (seeded_rng(round, "fuzz"), sound.to_vec());
        let mut below = |limit: usize| rng.next_u32() as usize % limit;
        for _ in 0..=below(3) {
            let start = below(bytes.len() + 1);
            let end = bytes.len().min(start + [0, 1, 1, 4, 40][below(5)]);
            let replacement = match below(4) {
                0 => Vec::new(),
                1 => (start..end).map(|_| below(256) as u8).collect(),
                2 => bytes[start..end].repeat(2),
                _ => PIECES[below(PIECES.len())].to_vec(),
            };
            bytes.splice(start..end, replacement);
        }
        bytes.truncate(if below(10) == 0 { below(bytes.len() + 1) } else { bytes.len() });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| parse(&bytes)));
        assert!(outcome.is_ok(), "round {round}: {}", bytes.escape_ascii());
    }
}
