//! The executor through its public interface, on hand-written PTX.

mod blocks;
mod floats;
mod forms;
mod hazards;
mod integers;
mod limits;
mod memo;
mod memory;
mod modules;
mod observations;
mod parser;
mod races;
mod rounding;
mod support;
mod warps;
