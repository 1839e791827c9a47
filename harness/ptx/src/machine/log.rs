//! Collects hazards, deduplicated by source location.

use std::collections::HashSet;

use crate::program::Program;
use crate::report::{Access, AccessKind, Fault, FaultKind, Hazard, HazardKind, Space, Thread};
use crate::source::Location;

/// An [`Access`] whose thread and source location are not resolved yet.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub kind: AccessKind,
    pub pc: u32,
    pub thread: Thread,
}

/// Where the compiler gave no line, each instruction is a place of its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Source(u32),
    Instruction(u32),
}

pub struct Log<'a> {
    program: &'a Program,
    places: HashSet<(HazardKind, Space, [Place; 2])>,
    /// For each site that has loaded unwritten memory, the latest time that it did.
    unwritten: Vec<Option<(Space, u64, Event)>>,
    pub hazards: Vec<Hazard>,
}

impl<'a> Log<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self { program, places: HashSet::new(), unwritten: Vec::new(), hazards: Vec::new() }
    }

    fn location(&self, pc: u32) -> &'a Location {
        &self.program.locations[self.program.notes[pc as usize].location as usize]
    }

    pub fn place(&self, pc: u32) -> Place {
        match self.location(pc).frames() {
            [] => Place::Instruction(pc),
            _ => Place::Source(self.program.notes[pc as usize].location),
        }
    }

    fn access(&self, Event { kind, pc, thread }: Event) -> Access {
        Access {
            kind,
            location: self.location(pc).clone(),
            ptx_line: self.program.notes[pc as usize].ptx_line,
            thread,
        }
    }

    /// Whether the place is new.
    pub fn hazard(
        &mut self,
        kind: HazardKind,
        space: Space,
        address: u64,
        event: Event,
        other: Option<Event>,
    ) -> bool {
        let mut places = [event, other.unwrap_or(event)].map(|event| self.place(event.pc));
        places.sort_unstable();
        let is_new = self.places.insert((kind, space, places));
        if is_new {
            let (access, other) = (self.access(event), other.map(|other| self.access(other)));
            self.hazards.push(Hazard { kind, space, address, access, other, used_at: None });
        }
        is_new
    }

    pub fn loaded_unwritten(&mut self, site: u32, space: Space, address: u64, event: Event) {
        self.unwritten.resize(self.program.sites.len(), None);
        self.unwritten[site as usize] = Some((space, address, event));
    }

    /// The instruction at `pc` has used what the site `origin` loaded.
    pub fn used_unwritten(&mut self, origin: u32, pc: u32) {
        let (space, address, load) = self.unwritten[origin as usize].expect("a taint comes from a load");
        let used_at = self.location(pc);
        if self.hazard(HazardKind::Unwritten, space, address, load, None)
            && let Some(hazard) = self.hazards.last_mut()
        {
            hazard.used_at = Some(used_at.clone());
        }
    }

    pub fn fault(&self, kind: FaultKind, pc: u32, thread: Thread) -> Box<Fault> {
        let ptx_line = self.program.notes[pc as usize].ptx_line;
        Box::new(Fault { kind, location: self.location(pc).clone(), ptx_line, thread })
    }
}
