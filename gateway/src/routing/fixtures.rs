//! Values for routing's unit tests. Making them does no I/O.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;

use super::routes::Routes;
use super::target::TargetDeps;
use crate::call::{Caller, ClientInfo, Door, Request};
use crate::config::Config;
use crate::wire::json::{Json, Object};
use crate::wire::revision::{Capabilities, Method};

/// `upstreams` is the config's map of that name, in YAML's flow style. No monitor is started.
pub fn routes(upstreams: &str) -> Routes {
    let text = format!("upstreams: {{{upstreams}}}");
    let config = Config::from_text(&text, Path::new("/trunkline.yaml"), Arc::default()).unwrap();
    let deps = TargetDeps::new(tokio::sync::mpsc::channel(1).0, false);
    Routes::new(&config, None, &deps).unwrap()
}

/// A tool call from a client that can be asked questions, and has an hour for each answer.
pub fn request() -> Request {
    let client = ClientInfo {
        capabilities: Capabilities::new(Json::literal(r#"{"elicitation":{}}"#)),
        ask_timeout: Duration::from_secs(3600),
        ..ClientInfo::plain(Door::Mcp, HeaderMap::new())
    };
    Request::new(Arc::new(Caller::anonymous()), client, Method::CallTool, Object::new())
}
