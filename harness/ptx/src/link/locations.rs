//! Follows `.loc` directives, and builds inline chains from them.

use std::collections::HashMap;
use std::sync::Arc;

use crate::source::{Frame, Location};
use crate::syntax::ast::SourcePoint;

/// Deeper than any compiler inlines. It bounds the work on input whose inline chains are cyclic.
const MAX_FRAMES: usize = 256;

pub struct Locations<'a> {
    files: &'a HashMap<u32, Arc<str>>,
    /// `inlined_at` names only a point. The rest of its chain is that of the latest `.loc` at the point.
    chains: HashMap<SourcePoint, Location>,
    /// The chain of the call being inlined.
    pub caller: Location,
    pub current: Location,
    indices: HashMap<Location, u32>,
    pub distinct: Vec<Location>,
}

impl<'a> Locations<'a> {
    pub fn new(files: &'a HashMap<u32, Arc<str>>) -> Self {
        let (caller, current) = Default::default();
        Self { files, chains: HashMap::new(), caller, current, indices: HashMap::new(), distinct: Vec::new() }
    }

    pub fn enter(&mut self, at: SourcePoint, inlined_at: Option<SourcePoint>) {
        let outer = match inlined_at {
            Some(call) => self.chains.get(&call).cloned().unwrap_or_else(|| self.chain(call, &self.caller)),
            None => self.caller.clone(),
        };
        self.current = self.chain(at, &outer);
        self.chains.insert(at, self.current.clone());
    }

    /// The index of the current location among the distinct ones.
    pub fn intern(&mut self) -> u32 {
        if self.distinct.last() == Some(&self.current) {
            return self.distinct.len() as u32 - 1;
        }
        *self.indices.entry(self.current.clone()).or_insert_with(|| {
            self.distinct.push(self.current.clone());
            self.distinct.len() as u32 - 1
        })
    }

    /// Line 0 marks compiler-generated code, and gets no frame.
    fn chain(&self, at: SourcePoint, outer: &Location) -> Location {
        let file = self.files.get(&at.file).filter(|_| at.line > 0);
        let frame = file.map(|file| Frame { line: at.line, file: file.clone() });
        frame.into_iter().chain(outer.frames().iter().cloned()).take(MAX_FRAMES).collect()
    }
}
