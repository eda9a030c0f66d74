//! The page on which a user allows or denies a client.

use maud::{Markup, html};
use url::Url;

use crate::auth::login::AuthorizationServer;
use crate::auth::login::authorize::AuthorizationRequest;
use crate::config::is_loopback_redirect;
use crate::doors::pages::widgets::{client_name, client_source, destination, host_of, tags};
use crate::doors::pages::{Site, card_page};

pub fn consent_page(
    site: &Site,
    server: &AuthorizationServer,
    request: &AuthorizationRequest,
    sealed: &str,
) -> Markup {
    let redirect_uri = &request.reply_to.uri;
    let content = html! {
        h1 { "Allow " (client_name(&request.client)) " to act as you?" }
        p.quiet { "It will be able to use the tools that you may use at " strong { (host_of(&site.url)) } "." }
        dl.facts {
            div {
                dt { "Application" }
                dd { strong { (client_name(&request.client)) } p.quiet.small { (client_source(&request.client)) } }
            }
            div {
                dt { "Returns to" }
                dd { strong { (destination(redirect_uri)) } p.quiet.small { code { (redirect_uri) } } }
            }
            @if !request.scopes.is_empty() {
                div { dt { "Asks for" } dd { (tags(&request.scopes)) } }
            }
        }
        p.callout.warn.small {
            @if Url::parse(redirect_uri).is_ok_and(|url| is_loopback_redirect(&url)) {
                "Your sign-in goes to a program on this computer, and any program here can use that name. "
            }
            "Allow only if you have just started this yourself, and not by a link that someone sent you."
        }
        form.choices method="post" action=(site.link("/oauth/authorize")) {
            input type="hidden" name="request" value=(sealed);
            button type="submit" name="decision" value="deny" { "Deny" }
            button.primary type="submit" name="decision" value="allow" { "Allow" }
        }
        p.quiet.small {
            "Next, you sign in at " (host_of(server.login.settings.issuer())) ", which the gateway asks for: " (server.login.provider.described_scope())
            ". You can end this access at any time in the "
            a href=(site.link("/console/connections")) { "console" } "."
        }
    };
    card_page(site, "Allow access", content)
}
