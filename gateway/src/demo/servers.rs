//! The demo's weather and notes servers, written with rmcp. The weather is made up.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::handler::server::wrapper::{Json, Parameters};
use rmcp::{ServerHandler, tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::util::crypto::sha256;

const MAX_NOTES: usize = 100;
const MAX_NOTE_LEN: usize = 1000;

#[derive(Deserialize, JsonSchema)]
pub struct ForecastArguments {
    /// The city's name.
    pub city: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Forecast {
    city: String,
    sky: String,
    celsius: i32,
    /// `mcp` or `rest`.
    served_by: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Cities {
    cities: Vec<String>,
    served_by: String,
}

pub fn forecast(city: String, served_by: &str) -> Forecast {
    let [sky, warmth, ..] = sha256(city.to_lowercase().as_bytes());
    let sky = ["clear", "cloudy", "rain", "fog"][usize::from(sky % 4)].into();
    Forecast { city, sky, celsius: i32::from(warmth % 30), served_by: served_by.into() }
}

pub fn cities(served_by: &str) -> Cities {
    Cities {
        cities: ["Lisbon", "Nairobi", "Osaka", "Quito"].map(String::from).into(),
        served_by: served_by.into(),
    }
}

#[derive(Clone)]
pub struct Weather;

#[tool_router]
impl Weather {
    #[tool(description = "Gives a made-up forecast for a city.", annotations(read_only_hint = true))]
    fn forecast(&self, Parameters(arguments): Parameters<ForecastArguments>) -> Json<Forecast> {
        Json(forecast(arguments.city, "mcp"))
    }

    #[tool(
        description = "Lists some cities to ask about. The gateway caches this.",
        annotations(read_only_hint = true)
    )]
    fn cities(&self) -> Json<Cities> {
        Json(cities("mcp"))
    }
}

#[tool_handler]
impl ServerHandler for Weather {}

#[derive(Deserialize, JsonSchema)]
struct Note {
    /// What to remember.
    text: String,
}

#[derive(Clone, Default)]
pub struct Notes(Arc<Mutex<VecDeque<String>>>);

#[tool_router]
impl Notes {
    #[tool(description = "Keeps a note until the demo ends.", annotations(destructive_hint = false))]
    fn add(&self, Parameters(note): Parameters<Note>) -> String {
        let mut notes = self.0.lock();
        notes.push_front(note.text.chars().take(MAX_NOTE_LEN).collect());
        notes.truncate(MAX_NOTES);
        format!("Noted. Notes kept: {}.", notes.len())
    }

    #[tool(description = "Lists the notes, newest first.", annotations(read_only_hint = true))]
    fn list(&self) -> String {
        self.0
            .lock()
            .iter()
            .cloned()
            .reduce(|all, note| format!("{all}\n{note}"))
            .unwrap_or_else(|| "There are no notes yet.".into())
    }
}

#[tool_handler]
impl ServerHandler for Notes {}
