//! Runs a program: a grid of clusters, of blocks, of warps that take turns.
//!
//! | Module | Job |
//! |---|---|
//! | `geometry`, `order` | The launch's shape, and who goes next |
//! | `grid`, `cluster`, `block`, `warp` | The state and the scheduling of each level |
//! | `turn` | The interpreter's loop |
//! | `batch`, `locate`, `transfer`, `movement`, `staged`, `strong` | Instructions that touch memory |
//! | `barrier`, `cluster_barrier`, `collective`, `special` | Instructions that involve other threads |
//! | `run`, `log`, `observer` | What a whole launch shares, and what it reports |

mod barrier;
mod batch;
mod block;
mod cluster;
mod cluster_barrier;
mod collective;
mod geometry;
mod grid;
mod locate;
mod log;
mod movement;
mod observer;
mod order;
mod plain;
mod run;
mod special;
mod staged;
mod strong;
mod transfer;
mod turn;
mod warp;

pub use geometry::Geometry;
pub use grid::Machine;
