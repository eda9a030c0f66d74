//! The loopback listener to which the browser brings the code (RFC 8252).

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

use crate::auth::login::FormParams;

pub struct CallbackListener {
    listener: TcpListener,
    pub origin: String,
}

impl CallbackListener {
    pub async fn bind(port: u16) -> std::io::Result<CallbackListener> {
        let listener = TcpListener::bind(("127.0.0.1", port)).await?;
        Ok(CallbackListener { origin: format!("http://{}", listener.local_addr()?), listener })
    }

    /// Waits for the request that has this `state`. Any program here can reach the port, so others are ignored.
    pub async fn wait(self, state: &str) -> Option<FormParams> {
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
