//! Prepares a pickle for candle's reader, which runs no code, but trusts lengths and copies what a pickle shares.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, anyhow, ensure};
use candle_core::pickle::{Object, Stack};

use crate::limits;

const DEEPEST: usize = 64;
/// About what candle takes for an object, apart from its text.
const OBJECT_BYTES: usize = 64;
const MOST_BYTES: usize = 4 * limits::HEADER_BYTES;
const DAMAGED: &str = "its pickle is damaged, or holds an integer of over 64 bits";

pub fn load(pickle: &[u8]) -> Result<Object> {
    let pickle = screened(pickle)?;
    guarded(|| {
        let mut stack = Stack::empty();
        stack.read_loop(&mut &pickle[..]).and_then(|()| stack.finalize())
    })
}

/// candle panics on some damaged pickles, and its errors go on to print whole objects.
pub fn guarded<T>(read: impl FnOnce() -> candle_core::Result<T>) -> Result<T> {
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(read))
        .map_err(|_| anyhow!("its pickle is damaged"))?;
    result.map_err(|error| match error.to_string().lines().next().unwrap_or_default() {
        dump if dump.contains(['{', '(']) => {
            anyhow!("it holds an object that is not a tensor, a dict or a list")
        }
        message => anyhow!("{message}"),
    })
}

/// Each opcode and its argument.
fn operations(mut pickle: &[u8]) -> impl Iterator<Item = Result<(u8, &[u8])>> {
    std::iter::from_fn(move || {
        let (&code, rest) = pickle.split_first()?;
        let line_end =
            |from: usize| Some(from + rest.get(from..)?.iter().position(|&byte| byte == b'\n')? + 1);
        let length = match code {
            0x80 | b'K' | b'q' | b'h' => Some(1),
            b'M' => Some(2),
            b'J' | b'r' | b'j' => Some(4),
            b'G' => Some(8),
            0x8a => rest.first().filter(|&&bytes| bytes <= 8).map(|&bytes| 1 + usize::from(bytes)),
            b'X' => rest.first_chunk().map(|&length| 4 + u32::from_le_bytes(length) as usize),
            b'c' => line_end(0).and_then(line_end),
            _ => Some(0),
        };
        let split = length.and_then(|length| rest.split_at_checked(length));
        pickle = split.map_or(&[], |(_, rest)| rest);
        Some(split.map(|(argument, _)| (code, argument)).context(DAMAGED))
    })
}

#[derive(Clone, Copy)]
struct Cost {
    bytes: usize,
    depth: usize,
}

/// Without the memo entries that nothing fetches, and within bounds on memory and depth.
fn screened(pickle: &[u8]) -> Result<Vec<u8>> {
    ensure!(!matches!(pickle, [0x80, 4 | 5, ..]), "its pickle's protocol is over 3");
    let slot = |argument: &[u8]| argument.iter().rev().fold(0_u32, |slot, &byte| slot << 8 | u32::from(byte));
    let fetches = operations(pickle).flatten().filter(|(code, _)| matches!(code, b'h' | b'j'));
    let fetched: HashSet<_> = fetches.map(|(_, argument)| slot(argument)).collect();

    let (mut stack, mut marks, mut memo) = (Vec::<Cost>::new(), Vec::new(), HashMap::new());
    let (mut screened, mut total) = (Vec::new(), 0);
    for operation in operations(pickle) {
        let (code, mut argument) = operation?;
        total += OBJECT_BYTES + argument.len();
        match code {
            b'q' | b'r' if !fetched.contains(&slot(argument)) => continue,
            b'q' | b'r' => {
                let top = *stack.last().context(DAMAGED)?;
                total += top.bytes;
                memo.insert(slot(argument), top);
            }
            b'h' | b'j' => total += stack.push_mut(*memo.get(&slot(argument)).context(DAMAGED)?).bytes,
            b'(' => marks.push(stack.len()),
            0x80 | b'.' => {}
            _ => {
                // How many objects go into the new one. Those that are added to keep their own depth.
                let marked = |marks: &mut Vec<usize>| stack.len().checked_sub(marks.pop()?);
                let (taken, extends) = match code {
                    0x85 | b'Q' => (Some(1), false),
                    0x86 | 0x81 | b'R' | b'b' => (Some(2), false),
                    0x87 => (Some(3), false),
                    b't' => (marked(&mut marks), false),
                    b'a' => (Some(2), true),
                    b's' => (Some(3), true),
                    b'e' | b'u' => (marked(&mut marks).map(|items| items + 1), true),
                    _ => (Some(0), false),
                };
                let start = taken.and_then(|taken| stack.len().checked_sub(taken));
                let start =
                    start.filter(|start| marks.last().is_none_or(|mark| mark <= start)).context(DAMAGED)?;
                let mut cost = Cost { bytes: OBJECT_BYTES + argument.len(), depth: 0 };
                for (at, part) in stack.drain(start..).enumerate() {
                    cost.bytes += part.bytes;
                    cost.depth = cost.depth.max(part.depth + usize::from(at > 0 || !extends));
                }
                ensure!(cost.depth <= DEEPEST, "its pickle holds too many objects inside each other");
                stack.push(cost);
            }
        }
        ensure!(total <= MOST_BYTES, "its pickle holds too many objects");
        // transformers' `ModelOutput` is an `OrderedDict`, and is pickled as one.
        if code == b'c'
            && argument.starts_with(b"transformers")
            && argument.windows(6).any(|word| word == b"Output")
        {
            argument = b"collections\nOrderedDict\n";
        }
        screened.push(code);
        screened.extend_from_slice(argument);
    }
    Ok(screened)
}
