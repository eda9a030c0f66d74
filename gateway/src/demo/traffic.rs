//! The calls that the demo's users make through the REST door, so that the console has something to show.

use std::time::Duration;

use http::HeaderMap;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use serde_json::{Value, json};

use crate::net::client::{HttpClient, JSON};

const FIRST_CALLS: usize = 60;
/// After the first calls there is one at this interval, for an hour.
const INTERVAL: Duration = Duration::from_secs(4);
const LATER_CALLS: usize = 900;
const TIMEOUT: Duration = Duration::from_secs(10);

/// The gateway's URL, and the token or key of each of the demo's callers.
pub struct DemoClients {
    pub url: String,
    pub user: String,
    pub admin: String,
    pub service: String,
}

impl DemoClients {
    /// Makes the first calls, and leaves the later ones to a task.
    pub async fn start(self) -> Result<(), String> {
        let client = HttpClient::new(None)?;
        // As a job, it waits for its approval for as long as that takes.
        let refund = json!({"invoice": "INV-3", "amount": 1200, "reason": "duplicate"});
        self.call(&client, &self.user, "billing__refund", &refund, true).await?;
        for number in 0..FIRST_CALLS {
            self.make_call(&client, number).await?;
        }
        tokio::spawn(async move {
            for number in FIRST_CALLS..FIRST_CALLS + LATER_CALLS {
                tokio::time::sleep(INTERVAL).await;
                // The user may have changed the config, or be stopping the demo.
                let _ = self.make_call(&client, number).await;
            }
        });
        Ok(())
    }

    /// The calls come round every twenty. Two of them fail, each for a reason that its page explains.
    async fn make_call(&self, client: &HttpClient, number: usize) -> Result<(), String> {
        let city = json!({"city": (["Lisbon", "Nairobi", "Osaka"][number % 3])});
        let (token, tool, arguments) = match number % 20 {
            7 => (&self.user, "billing__refund", json!({"invoice": "INV-404", "amount": 40})),
            16 => (&self.service, "billing__invoices", json!({})),
            2 | 10 | 18 => (&self.admin, "billing__invoices", json!({})),
            5 | 13 => (&self.user, "billing__invoices", json!({})),
            14 => (&self.admin, "billing__chart", json!({})),
            0 | 8 => (&self.service, "weather__cities", json!({})),
            4 | 12 | 19 => (&self.service, "weather__forecast", city),
            6 | 11 => (&self.user, "notes__list", json!({})),
            _ => (&self.user, "weather__forecast", city),
        };
        self.call(client, token, tool, &arguments, false).await
    }

    async fn call(
        &self,
        client: &HttpClient,
        token: &str,
        tool: &str,
        arguments: &Value,
        as_job: bool,
    ) -> Result<(), String> {
        let url = format!("{}/v1/tools/{tool}", self.url).parse().map_err(|error| format!("{error}"))?;
        let authorization = format!("Bearer {token}").try_into().map_err(|error| format!("{error}"))?;
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, JSON), (AUTHORIZATION, authorization)]);
        if as_job {
            headers.insert("prefer", http::HeaderValue::from_static("respond-async"));
        }
        client.fetch(&url, &headers, Some(arguments.to_string().into()), TIMEOUT, 1 << 20).await.map(drop)
    }
}
