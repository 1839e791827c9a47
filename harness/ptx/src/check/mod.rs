//! The checkers: a happens-before race detector, and taint tracking for uninitialised values.

mod clock;
mod detector;
mod history;
mod race;
mod shadow;
mod stamp;
mod taint;

pub use clock::{Clock, Publication};
pub use detector::{Detector, Watch};
pub use history::{History, View, Word};
pub use race::Race;
pub use shadow::Shadow;
pub use taint::{Taint, Taints};
