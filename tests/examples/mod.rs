//! The files in `config/`, each against a backend that the test starts.

mod direct_execution;
mod knowledge;
mod order_desk;
mod research;
mod wiki;

use crate::support::*;

/// One of the files, as it is, with the variables of the tests' token issuer.
fn example(name: &str) -> Setup {
    Setup::new(std::fs::read(repo().join("config").join(name)).unwrap())
        .env("JWT_ISSUER", ISSUER)
        .env("JWT_AUDIENCE", AUDIENCE)
        .env("JWT_SECRET", SECRET)
}
