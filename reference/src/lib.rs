//! Exact temperature, top-k, top-p and min-p sampling on the CPU.
//!
//! The answer is that of real arithmetic, and so is the same on every machine. [`cut`] finds it without a sort,
//! in float32 or f64 with an error bound; where that does not settle it, [`cut_by_sorting`] does, at any precision.
//!
//! ```
//! use samplegate_reference::{Distribution, Params, Semantics, cut};
//!
//! let logits = [0.1_f32, 0.4, 0.2, 0.3].map(f32::ln);
//! let params = Params::OFF.with_top_p(0.6);
//! assert_eq!(cut(&logits, &params, &Semantics::default())?.kept_ids(&logits), [1, 3]);
//!
//! let distribution = Distribution::new(&logits, &params, &Semantics::default())?;
//! assert!(distribution.draws(42).take(100).all(|id| id == 1 || id == 3));
//! # Ok::<(), samplegate_reference::Error>(())
//! ```
#![warn(missing_docs)]

mod cut;
mod definition;
mod distribution;
mod edits;
mod error;
mod estimate;
mod exact;
mod fast;
mod logprobs;
mod masses;
mod params;
mod row;
mod semantics;
mod speculation;
mod top_k;
mod top_p;
mod weights;

pub use cut::Cut;
pub use definition::cut_by_sorting;
pub use distribution::Distribution;
pub use edits::{EditOrder, EditRules, EditStage, Edited, Edits, History};
pub use error::Error;
pub use fast::{cut, cut_rows};
pub use logprobs::{Basis, Logprobs};
pub use params::Params;
pub use row::ids_at_least;
pub use semantics::{RanksBy, Semantics, Stage, StageOrder, Ties, TopPMass};
pub use speculation::{Method, Speculation};
pub use weights::weights;
