//! The requests that commands make, and how their replies are read.

use super::caller::CommandCaller;
use super::output;
use crate::call::{CallResult, ClientInfo, Door, Event, Outcome, Request, Step};
use crate::wire::json::{Json, Object};
use crate::wire::revision::Method;

/// A request from the command line, made as `caller`. It asks for progress notifications.
pub fn request(caller: &CommandCaller, method: Method, params: Object) -> Request {
    Request::new(
        caller.caller.clone(),
        ClientInfo { wants_progress: true, ..ClientInfo::plain(Door::Cli, caller.headers.clone()) },
        method,
        params,
    )
}

/// The tool definitions in the result of `tools/list`.
pub fn tools_in(listed: Outcome) -> Vec<Json> {
    match listed {
        Outcome::Result(list) => list.get("tools").into_iter().flat_map(Json::items).collect(),
        _ => Vec::new(),
    }
}

/// Follows a call to its end, and shows its progress on the way.
pub async fn follow_to_end(mut next_step: impl AsyncFnMut() -> Step) -> CallResult {
    loop {
        match next_step().await {
            Step::Event(Event::Progress(progress)) => {
                let count = |name| progress.get(name).map(|number| number.text().to_owned());
                let done = count("progress").unwrap_or_default();
                let total = count("total").map(|total| format!("/{total}")).unwrap_or_default();
                let message = progress.str("message").unwrap_or_default();
                output::note(format!("progress: {done}{total} {message}").trim_end());
            }
            Step::Event(_) => {}
            Step::End(call_result) => return call_result,
        }
    }
}
