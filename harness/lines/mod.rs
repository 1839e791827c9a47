//! Which lines a patch changed, and whether each ran. docs/lines.md has the rules.
//!
//! An optimiser merges conditions and hoists code out of branches, so its line tables cannot give branch
//! coverage. Instead, a copy of the source is instrumented with probes and goes through the same compilers.

mod account;
mod conditions;
mod cpp;
pub mod diff;
mod instrument;
mod outline;
mod python;
mod seen;
mod standing;
mod survey;
mod switches;
mod syntax;
#[cfg(test)]
mod tests;

pub use account::account;
pub use instrument::{CPP_PRELUDE, instrumented};
pub use outline::{Guard, Id, Operator, Role, Shape, Term};
pub use seen::Seen;
pub use standing::{Standing, Standings};
pub use survey::{Goal, Purpose, Survey};
pub use switches::{Scope, Switch};
pub use syntax::parse_cpp;
