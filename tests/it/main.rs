//! The integration tests, in one binary so that it links once. They run samplegate as a user does.

mod bundle;
mod cli;
mod compose;
mod cuda;
mod deployed;
mod documents;
mod executor;
mod flashinfer;
mod gate;
mod gpu;
mod hardship;
mod layers;
mod logits;
mod own_package;
mod planted;
mod python;
mod report;
mod setup;
mod signer_times;
mod signing;
mod support;
mod triton;
mod unearned;
mod versions;
mod vllm;
