//! How a console request fails.

use axum::response::{IntoResponse, Response};

use crate::auth::login::OAuthError;
use crate::doors::pages::{Notice, Site};

/// The page or redirect that a request gets in place of the one that it asked for.
pub struct Diverted(pub Box<Response>);

pub type ConsoleResult = Result<Response, Diverted>;

impl Diverted {
    pub fn to(site: &Site, notice: Notice) -> Diverted {
        Diverted(Box::new(notice.show(site)))
    }
}

impl IntoResponse for Diverted {
    fn into_response(self) -> Response {
        *self.0
    }
}

pub trait OrUnavailable<T> {
    /// Turns a failure of the store or the provider into a 503 page.
    fn or_unavailable(self, site: &Site) -> Result<T, Diverted>;
}

impl<T, E: Into<OAuthError>> OrUnavailable<T> for Result<T, E> {
    fn or_unavailable(self, site: &Site) -> Result<T, Diverted> {
        self.map_err(|error| Diverted::to(site, Notice::unavailable(error.into().description)))
    }
}
