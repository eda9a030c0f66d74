//! Each user's own accounts at upstreams: `credentials.authorization_code` and `user_secrets`.
//!
//! A test that takes a `Database` runs on both stores, as those in `login` do.
