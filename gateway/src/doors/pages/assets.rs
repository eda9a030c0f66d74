//! The style sheet, script and icon of the pages.

use axum::Router;
use axum::routing::get;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};

use crate::doors::state::DoorState;

/// They are under `/oauth`, which a proxy must pass on even where it keeps `/console` private.
pub const ASSETS_PATH: &str = "/oauth/assets";

const ASSETS: [(&str, &str, &str); 3] = [
    ("style.css", "text/css; charset=utf-8", include_str!("assets/style.css")),
    ("script.js", "text/javascript; charset=utf-8", include_str!("assets/script.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

pub fn asset_routes() -> Router<DoorState> {
    ASSETS.into_iter().fold(Router::new(), |router, (name, content_type, body)| {
        let headers = [
            (CONTENT_TYPE, content_type),
            (CACHE_CONTROL, "max-age=300"),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        router.route(&format!("{ASSETS_PATH}/{name}"), get(async move || (headers, body)))
    })
}
