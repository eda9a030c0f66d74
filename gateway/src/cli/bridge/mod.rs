//! `bridge`: serves a running gateway on standard input and output, with the tokens of `trunkline login`.
//!
//! Messages pass as the bytes that came. `relay` reads the client's, and `remote` turns each into an HTTP request.

mod relay;
mod remote;

pub use relay::run;
