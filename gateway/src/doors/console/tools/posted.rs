//! Reads a tool's form from a request. It may be as large as any call, and hold files.

use std::collections::HashMap;
use std::convert::Infallible;

use axum::extract::{FromRequest, FromRequestParts, Request};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::StatusCode;
use http::header::CONTENT_TYPE;

use crate::doors::address::PeerAddress;
use crate::doors::body::read_bytes;
use crate::doors::console::error::Diverted;
use crate::doors::console::viewer::Viewer;
use crate::doors::pages::Notice;
use crate::doors::state::DoorState;
use crate::net::offload;
use crate::wire::json::{Json, Object};

const MAX_FIELDS: usize = 20_000;

/// What was entered, by the names of the fields. An upload is there as the JSON text of a file object.
#[derive(Default)]
pub struct PostedValues(HashMap<String, String>);

impl PostedValues {
    /// Empty if the field was left so.
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn json(&self, name: &str) -> Option<Json> {
        Json::parse(self.text(name).to_owned().into()).ok()
    }

    /// Browsers send each line break as CRLF, whatever was typed.
    pub fn set(&mut self, name: &str, text: &str) {
        if !text.is_empty() && self.0.len() < MAX_FIELDS {
            self.0.insert(name.into(), text.replace("\r\n", "\n"));
        }
    }

    /// Whether anything was entered in this field, or in one inside it.
    pub fn has_any_under(&self, name: &str) -> bool {
        self.0
            .keys()
            .any(|key| key.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')))
    }
}

/// As `ConsoleForm`, for a tool's form.
pub struct ToolForm {
    pub viewer: Viewer,
    pub values: PostedValues,
    pub address: Option<std::net::IpAddr>,
}

impl FromRequest<DoorState> for ToolForm {
    type Rejection = Diverted;

    async fn from_request(request: Request, doors: &DoorState) -> Result<ToolForm, Diverted> {
        let (mut head, body) = request.into_parts();
        let viewer = Viewer::from_request_parts(&mut head, doors).await?;
        let limits = &viewer.site.settings().limits;
        let read =
            tokio::time::timeout(limits.body_timeout.0, read_bytes(&viewer.caller, body, limits)).await;
        let Ok(Ok(bytes)) = read else {
            let advice = format!(
                "Nothing was called. A form may hold {} in all. Go back, and send less.",
                limits.max_request
            );
            return Err(Diverted::to(
                &viewer.site,
                Notice::new(StatusCode::PAYLOAD_TOO_LARGE, "The form could not be read", advice),
            ));
        };
        offload::leave_worker().await;
        let content_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let values = match content_type.and_then(|it| multer::parse_boundary(it).ok()) {
            Some(boundary) => read_multipart(bytes, boundary).await.unwrap_or_default(),
            None => read_url_encoded(&bytes),
        };
        viewer.require_csrf_token(Some(values.text("csrf")))?;
        Ok(ToolForm { address: PeerAddress::of(&head.extensions), viewer, values })
    }
}

fn read_url_encoded(bytes: &[u8]) -> PostedValues {
    let mut values = PostedValues::default();
    for (name, text) in url::form_urlencoded::parse(bytes) {
        values.set(&name, &text);
    }
    values
}

async fn read_multipart(bytes: Bytes, boundary: String) -> Result<PostedValues, multer::Error> {
    let mut parts =
        multer::Multipart::new(futures_util::stream::iter([Ok::<_, Infallible>(bytes)]), boundary);
    let mut values = PostedValues::default();
    while let Some(part) = parts.next_field().await? {
        let name = part.name().unwrap_or_default().to_owned();
        match part.file_name().map(String::from) {
            None => values.set(&name, &part.text().await?),
            // No file was chosen.
            Some(file_name) if file_name.is_empty() => {}
            Some(file_name) => {
                let content_type = part.content_type().map(ToString::to_string);
                let file = Object::new().with("filename", file_name).with_some("content_type", content_type);
                values.set(
                    &name,
                    file.with("base64", BASE64_STANDARD.encode(part.bytes().await?)).to_json().text(),
                );
            }
        }
    }
    Ok(values)
}
