//! From what the executor reports to the harness's hazards and faults, with paths in the source tree.

use evidence::{FaultKind, Hazard, HazardKind, SourceLine};
use samplegate_ptx::{self as ptx, Access, Frame, Location, Refusal, Report};

use crate::call::Fault;

/// Maps a frame of the PTX's debug information to a line of the source tree. None for a library's file.
pub type Locate<'l> = &'l dyn Fn(&Frame) -> Option<SourceLine>;

/// Adds the launch's hazards, and gives the fault that ends the call, if there is one.
pub fn of_launch(kernel: &str, report: &Report, locate: Locate, hazards: &mut Vec<Hazard>) -> Option<Fault> {
    let mut first_fault = None;
    for found in &report.hazards {
        let found = relocated(found, locate);
        let (kind, fault) = match found.kind {
            ptx::HazardKind::Race => (Some(HazardKind::Race), None),
            ptx::HazardKind::Unwritten => (Some(HazardKind::Unwritten), None),
            ptx::HazardKind::Stray | ptx::HazardKind::Misaligned => {
                (Some(HazardKind::Stray), Some(FaultKind::Bounds))
            }
            ptx::HazardKind::DivergentBarrier => (None, Some(FaultKind::Barrier)),
        };
        first_fault =
            first_fault.or_else(|| fault.map(|kind| Fault::new(kind, format!("{kernel}: {found}"))));
        hazards.extend(kind.map(|kind| hazard(kind, kernel, &found)));
    }
    // A stray access takes precedence, since a hang may be a consequence of the garbage that it read.
    let fault = first_fault.or_else(|| {
        let fault = report.fault.as_ref()?;
        let kind = match fault.kind {
            ptx::FaultKind::Hang { .. } | ptx::FaultKind::Residency { .. } => FaultKind::Hang,
            ptx::FaultKind::Deadlock => FaultKind::Barrier,
            ptx::FaultKind::Trap | ptx::FaultKind::Assertion => FaultKind::Exception,
        };
        Some(Fault::new(kind, format!("{kernel}: {}, at {}", fault.kind, in_tree(&fault.location, locate))))
    });
    let unchecked =
        || Fault::new(FaultKind::Unmodelled, format!("{kernel} synchronises too often for the race checker"));
    fault.or_else(|| report.races_incomplete.then(unchecked))
}

/// A launch that the card would not start.
pub fn refused(kernel: &str, refusal: &Refusal) -> Fault {
    let kind = match refusal {
        // samplegate packs the parameters and picks the architecture, so these are not the sampler's fault.
        Refusal::Params { .. } | Refusal::Architecture { .. } => FaultKind::Unmodelled,
        _ => FaultKind::Exception,
    };
    Fault::new(kind, format!("{kernel} cannot be launched: {refusal}"))
}

/// Compiler output is assumed valid, so a decoding error is reported as a gap in the executor.
pub fn undecoded(error: &ptx::Error) -> Fault {
    Fault::new(FaultKind::Unmodelled, error.to_string())
}

fn hazard(kind: HazardKind, kernel: &str, found: &ptx::Hazard) -> Hazard {
    let innermost = |access: &Access| {
        access
            .location
            .frames()
            .first()
            .map(|frame| SourceLine { file: frame.file.to_string(), line: frame.line })
    };
    // Sorted, because the order of the two accesses depends on the schedule and the race's identity must not.
    let mut lines: Vec<_> = found.other.iter().chain([&found.access]).filter_map(innermost).collect();
    lines.sort();
    lines.dedup();
    Hazard { kind, space: found.space.to_string(), kernel: kernel.into(), lines, detail: found.to_string() }
}

fn relocated(found: &ptx::Hazard, locate: Locate) -> ptx::Hazard {
    let access = |access: &Access| Access { location: in_tree(&access.location, locate), ..access.clone() };
    ptx::Hazard {
        access: access(&found.access),
        other: found.other.as_ref().map(access),
        used_at: found.used_at.as_ref().map(|location| in_tree(location, locate)),
        ..found.clone()
    }
}

/// Drops library frames, whose paths are specific to this machine.
fn in_tree(location: &Location, locate: Locate) -> Location {
    let known = location.frames().iter().filter(|frame| frame.line > 0).filter_map(locate);
    known.map(|SourceLine { file, line }| Frame { file: file.into(), line }).collect()
}
