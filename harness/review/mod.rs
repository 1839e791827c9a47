//! The SSH signatures of reviews, and whose signatures count.

pub mod allowed;
pub mod signature;
