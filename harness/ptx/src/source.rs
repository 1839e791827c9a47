//! Places in the source that the PTX was compiled from.

use std::fmt;
use std::sync::Arc;

/// A line of a source file, as `.file` and `.loc` name it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Frame {
    pub line: u32,
    pub file: Arc<str>,
}

/// Where an instruction came from: its own line, then each call that it was inlined at.
///
/// It has no frames where the compiler gave no line.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location(Arc<[Frame]>);

impl Location {
    /// The inline chain, innermost first.
    pub fn frames(&self) -> &[Frame] {
        &self.0
    }

    /// The innermost frame in a file that `wanted` accepts: the way to step out of library headers.
    pub fn innermost(&self, wanted: impl Fn(&str) -> bool) -> Option<&Frame> {
        self.0.iter().find(|frame| wanted(&frame.file))
    }
}

impl FromIterator<Frame> for Location {
    fn from_iter<I: IntoIterator<Item = Frame>>(frames: I) -> Self {
        Self(frames.into_iter().collect())
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((innermost, callers)) = self.0.split_first() else {
            return f.write_str("an unknown line");
        };
        write!(f, "{innermost}")?;
        callers.iter().try_for_each(|caller| write!(f, ", from {caller}"))
    }
}
