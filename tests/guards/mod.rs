//! Guards, labels, and pins over prompts and instructions.

mod actions;
mod attack;
mod false_alarms;
mod labels;
mod pins;
mod places;
mod records;
mod samples;
mod side_doors;

use crate::access::kit::*;

const FINDINGS: &str = "trunkline_guard_findings_total";

fn marker(kind: &str) -> String {
    format!("[redacted:{kind}]")
}

/// `text` in tag characters, which a model reads and a screen doesn't show.
fn invisible(text: &str) -> String {
    text.chars().map(|it| char::from_u32(0xE0000 + u32::from(it)).unwrap()).collect()
}

/// The arguments of the last call that reached the server.
fn last_arguments(server: &Mcp) -> Value {
    server.calls().last().unwrap().json["params"]["arguments"].clone()
}

#[track_caller]
fn handle_of(reply: &Message) -> String {
    let handle = reply.result()["_meta"]["trunkline/result"]["handle"].as_str();
    handle.unwrap_or_else(|| panic!("expected a kept result: {:.500}", reply.raw)).into()
}
