//! The loopback listener to which the browser brings the code (RFC 8252).

use std::process::{Command, Stdio};

use axum::Router;
use axum::extract::RawQuery;
use axum::response::Html;
use axum::routing::get;
use http::StatusCode;
use http::header::CONNECTION;
use maud::{DOCTYPE, html};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::auth::login::FormParams;
use crate::auth::login::flow::FLOW_LIFETIME;
use crate::cli::output;

pub struct CallbackListener {
    listener: TcpListener,
    pub origin: String,
}

impl CallbackListener {
    pub async fn bind(port: u16) -> std::io::Result<CallbackListener> {
        let listener = TcpListener::bind(("127.0.0.1", port)).await?;
        Ok(CallbackListener { origin: format!("http://{}", listener.local_addr()?), listener })
    }

    /// Has the user sign in at `address`, and gives the answer that their browser brings back.
    pub async fn send_user_to(
        self,
        address: &Url,
        state: &str,
        no_browser: bool,
    ) -> Result<FormParams, String> {
        output::note(&format!("Sign in at this address, in a browser on this computer:\n\n{address}\n"));
        if !no_browser {
            open_browser(address);
        }
        let answer = tokio::time::timeout(FLOW_LIFETIME, self.wait(state)).await.ok().flatten();
        answer.ok_or_else(|| "nobody signed in within 10 minutes".into())
    }

    /// Waits for the request that has this `state`. Any program here can reach the port, so others are ignored.
    async fn wait(self, state: &str) -> Option<FormParams> {
        let (sender, mut answers) = mpsc::channel(1);
        let stop = CancellationToken::new();
        let (state, stopper) = (state.to_owned(), stop.clone());
        let receive = async move |RawQuery(query): RawQuery| {
            let params = FormParams::parse(query.unwrap_or_default().as_bytes());
            if params.only("state") != Some(&state) {
                return page(
                    StatusCode::BAD_REQUEST,
                    "This is not the sign-in that trunkline is waiting for.",
                );
            }
            let text = if params.only("code").is_some() {
                "You can close this page, and go back to your terminal."
            } else {
                "You are not signed in. Your terminal says why."
            };
            let _ = sender.try_send(params);
            stopper.cancel();
            page(StatusCode::OK, text)
        };
        let serving = axum::serve(self.listener, Router::new().fallback(get(receive)));
        let server = tokio::spawn(serving.with_graceful_shutdown(stop.cancelled_owned()).into_future());
        let answer = answers.recv().await;
        // The page is still to be sent. A spare connection that a browser has opened must not hold up the command.
        let _ = tokio::time::timeout(std::time::Duration::from_secs(1), server).await;
        answer
    }
}

fn page(status: StatusCode, text: &str) -> (StatusCode, [(http::HeaderName, &'static str); 1], Html<String>) {
    let page = html! {
        (DOCTYPE)
        html lang="en" style="color-scheme: light dark; font: 1.1rem system-ui, sans-serif; text-align: center" {
            head { meta charset="utf-8"; title { "trunkline" } }
            body { p style="margin-top: 20vh" { (text) } }
        }
    };
    (status, [(CONNECTION, "close")], Html(page.into_string()))
}

/// The address has been printed, so a browser that doesn't start is no error.
fn open_browser(address: &Url) {
    let _ = match std::env::var_os("BROWSER").filter(|program| !program.is_empty()) {
        Some(program) => Command::new(program)
            .arg(address.as_str())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .spawn()
            .map(drop),
        None => open::that_detached(address.as_str()),
    };
}
