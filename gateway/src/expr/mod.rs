//! CEL expressions and templates, compiled when the config loads.

mod compile;
mod data;
mod expression;
mod names;
mod optimize;
mod patterns;
mod template;
mod variables;

pub use compile::{Compile, WithVariables};
pub use data::{Data, MAX_VALUES, Scope};
pub use expression::{EvalError, Expr};
pub use template::Template;
pub use variables::*;

#[cfg(test)]
mod tests;
