//! From text to statements. Nothing here knows what an instruction means.

pub mod ast;
mod declaration;
mod lexer;
mod outline;
mod statement;

pub use declaration::{function, initializer, variable};
pub use lexer::{Lexer, Position};
pub use outline::Outline;
