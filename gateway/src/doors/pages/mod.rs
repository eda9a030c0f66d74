//! What the pages for people share: sign-in's own, and the console's. They are HTML forms that need no script, and
//! every value in them is escaped by `maud`.

mod assets;
mod cookies;
mod form;
mod layout;
mod site;
pub mod widgets;

pub use assets::asset_routes;
pub use cookies::{CookieChanges, SESSION_COOKIE};
pub use form::{read_form, read_small_body};
pub use layout::{FormTargets, Notice, brand, card_page, document, html_response, redirect};
pub use site::Site;
