//! A call's arguments as they are shown to whoever confirms or approves it.

use std::borrow::Cow;

use super::paths;
use crate::call::Failure;
use crate::pipeline::resolved::ResolvedCall;
use crate::telemetry::secrets;
use crate::wire::json::Json;

/// People must see what they agree to, so the arguments are shown as they will be sent. Only a secret that the config
/// itself has put there, by `inject` or `defaults`, is masked.
pub fn shown_arguments(call: &ResolvedCall<'_>) -> Result<Json, Failure> {
    let mut arguments = call.arguments.clone().unwrap_or(Json::EMPTY_OBJECT);
    let Some(tool) = call.tool() else { return Ok(arguments) };
    for path in tool.settings.inject.keys().chain(tool.settings.defaults.keys()) {
        let keys = tool.keys_of(path);
        let value = arguments.at(&keys);
        let from_caller = call.sent_arguments.as_ref().and_then(|sent| sent.at(&keys));
        if let Some(value) = value.filter(|value| Some(value) != from_caller.as_ref())
            && let Cow::Owned(masked) = secrets::mask(value.text())
        {
            let mut edited = arguments.object().unwrap_or_default();
            let masked = Json::parse(masked.into()).unwrap_or_else(|_| secrets::MASK.into());
            paths::set(&mut edited, &keys, &masked)?;
            arguments = edited.into();
        }
    }
    Ok(arguments)
}
