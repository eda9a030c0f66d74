//! Who is looking at the console.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Request};
use http::request::Parts;
use http::{Method, StatusCode};

use super::error::{Diverted, OrUnavailable};
use crate::auth::accounts::sessions::{self, SessionHolder};
use crate::auth::accounts::{Accounts, users};
use crate::auth::login::FormParams;
use crate::auth::login::flow::FlowPurpose;
use crate::call::Caller;
use crate::call_log::{Dimension, Key};
use crate::doors::oauth::start_flow;
use crate::doors::pages::{CookieChanges, Notice, SESSION_COOKIE, Site, read_form, redirect};
use crate::doors::state::DoorState;
use crate::expr::Scope;
use crate::util::crypto::{are_equal_secrets, hex, sha256};

/// A longer address is not kept through a sign-in, since it goes into a cookie.
const MAX_RETURN_PATH_LEN: usize = 1024;

pub struct Viewer {
    pub site: Site,
    pub accounts: Arc<Accounts>,
    pub caller: Arc<Caller>,
    pub is_admin: bool,
    /// They signed in at the provider, rather than by a link.
    pub has_account: bool,
    /// `None` where the console is open, and they have used no link.
    pub holder: Option<SessionHolder>,
    /// The secret in their cookie. `None` where the console is open.
    pub session: Option<String>,
}

impl Viewer {
    pub fn user_id(&self) -> String {
        users::id_of(&self.caller.id)
    }

    pub fn label(&self) -> String {
        self.caller.label()
    }

    /// Whom their calls and connections belong to. With no `auth`, every client is `anonymous`, whoever has opened the console.
    pub fn account_holder(&self) -> Arc<Caller> {
        if self.site.settings().auth_config().is_some() {
            self.caller.clone()
        } else {
            Arc::new(Caller::anonymous())
        }
    }

    /// What a form must hold. Another site can make the browser send the cookie, but can't read it to compute this. An
    /// open console has no cookie, so its token comes from the gateway's own secret.
    pub fn csrf_token(&self) -> Option<String> {
        match &self.session {
            Some(secret) => Some(hex(&sha256(format!("csrf {secret}").as_bytes()))),
            None => {
                self.site.snapshot.runtime.sealer.as_ref().map(|sealer| sealer.opaque_name(b"console form"))
            }
        }
    }

    pub fn require_csrf_token(&self, sent: Option<&str>) -> Result<(), Diverted> {
        if self.csrf_token().zip(sent).is_some_and(|(expected, sent)| are_equal_secrets(&expected, sent)) {
            return Ok(());
        }
        Err(self
            .forbidden("The form is out of date, so nothing was changed. Reload the page, and try again."))
    }

    pub fn require_admin(&self) -> Result<(), Diverted> {
        if self.is_admin { Ok(()) } else { Err(self.forbidden("This is for the gateway's admins.")) }
    }

    /// Whose calls they may see. `None` for an admin, who sees everyone's.
    pub fn only_visible_user(&self) -> Option<Key> {
        (!self.is_admin).then(|| Dimension::User.key(&self.account_holder().id))
    }

    pub fn forbidden(&self, advice: &str) -> Diverted {
        let notice = Notice::new(StatusCode::FORBIDDEN, "That is not allowed", advice);
        Diverted::to(&self.site, notice.leading_to("Back to the console", "/console"))
    }
}

impl FromRequestParts<DoorState> for Viewer {
    type Rejection = Diverted;

    async fn from_request_parts(head: &mut Parts, doors: &DoorState) -> Result<Viewer, Diverted> {
        let Ok(site) = Site::from_request_parts(head, doors).await;
        let accounts =
            site.snapshot.runtime.accounts.clone().ok_or_else(|| Diverted::to(&site, Notice::not_found()))?;
        let secret = CookieChanges::of(&site).get(SESSION_COOKIE).map(String::from);
        let holder = match &secret {
            Some(secret) => sessions::holder_of(&accounts.store, secret).await.or_unavailable(&site)?,
            None => None,
        };
        let caller = match &holder {
            Some(holder) => site
                .snapshot
                .runtime
                .authenticator
                .caller_of_session(Some(&accounts), holder)
                .await
                .or_unavailable(&site)?,
            None => None,
        };
        let Some(caller) = caller else {
            if is_open(&site) {
                return Ok(Viewer {
                    site,
                    accounts,
                    caller: Arc::new(Caller::anonymous()),
                    is_admin: true,
                    has_account: false,
                    holder: None,
                    session: None,
                });
            }
            return Err(ask_to_sign_in(&site, head).await);
        };
        let admins = site.settings().console.as_ref().and_then(|console| console.admins.as_ref());
        let variables = Scope { caller: Some(&caller.claims), ..Scope::default() };
        let is_admin = matches!(holder, Some(SessionHolder::Operator))
            || admins.is_some_and(|admins| admins.test(&variables) == Ok(true));
        let has_account = matches!(holder, Some(SessionHolder::User(_)));
        Ok(Viewer {
            site,
            accounts,
            caller: Arc::new(caller),
            is_admin,
            has_account,
            holder,
            session: secret,
        })
    }
}

/// Whether the request has what it takes to look for a viewer.
pub fn has_viewer(site: &Site) -> bool {
    is_open(site) || CookieChanges::of(site).get(SESSION_COOKIE).is_some()
}

/// Only this machine can reach such a gateway, and it lets everyone here call everything.
fn is_open(site: &Site) -> bool {
    let settings = site.settings();
    settings.auth_config().is_none()
        && settings.public_url.is_none()
        && site.doors.address.socket.ip().is_loopback()
}

async fn ask_to_sign_in(site: &Site, head: &Parts) -> Diverted {
    let Some(server) = site.authorization_server() else {
        let advice =
            "Run `trunkline console` where the gateway's config is, and open the link that it prints.";
        return Diverted::to(site, Notice::new(StatusCode::UNAUTHORIZED, "Sign in to the console", advice));
    };
    if head.method != Method::GET {
        let notice = Notice::new(
            StatusCode::UNAUTHORIZED,
            "You are signed out",
            "Nothing was changed. Sign in, and try again.",
        );
        return Diverted::to(site, notice.leading_to("Sign in", "/console"));
    }
    // The router has matched this path, so it is the console's own, and no parameter can make it another site's.
    let path =
        head.uri.path_and_query().map(|path| path.as_str()).filter(|path| path.len() <= MAX_RETURN_PATH_LEN);
    let path = path.unwrap_or("/console");
    // The provider will call back at the gateway's own URL, so that is where the cookies must be.
    if site.visited_url() != site.url {
        return Diverted(Box::new(redirect(&format!("{}{path}", site.url))));
    }
    Diverted(Box::new(start_flow(site, &server, FlowPurpose::Console(path.into())).await))
}

/// A form that a viewer has posted from one of the console's own pages.
pub struct ConsoleForm {
    pub viewer: Viewer,
    pub fields: FormParams,
}

impl FromRequest<DoorState> for ConsoleForm {
    type Rejection = Diverted;

    async fn from_request(request: Request, doors: &DoorState) -> Result<ConsoleForm, Diverted> {
        let (mut head, body) = request.into_parts();
        let viewer = Viewer::from_request_parts(&mut head, doors).await?;
        let fields = read_form(&viewer.site, body).await.unwrap_or_else(|| FormParams::parse(b""));
        viewer.require_csrf_token(fields.only("csrf"))?;
        Ok(ConsoleForm { viewer, fields })
    }
}
