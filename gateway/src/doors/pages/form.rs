//! Reads the small bodies that come from people who are not signed in yet.

use axum::body::Body;
use bytes::Bytes;

use super::site::Site;
use crate::auth::login::FormParams;

const MAX_SIZE: usize = 16 << 10;

/// `None` if the body is over 16 KiB, or does not arrive within `limits.body_timeout`.
pub async fn read_small_body(site: &Site, body: Body) -> Option<Bytes> {
    tokio::time::timeout(site.settings().limits.body_timeout.0, axum::body::to_bytes(body, MAX_SIZE))
        .await
        .ok()?
        .ok()
}

pub async fn read_form(site: &Site, body: Body) -> Option<FormParams> {
    Some(FormParams::parse(&read_small_body(site, body).await?))
}
