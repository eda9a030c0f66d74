//! Runs the script, and passes messages between it and the gateway.

use std::io::{Read, Write};

use rquickjs::{Context, Ctx, Function, Object, Runtime, Value};

use super::contract::{EXIT_BROKEN, EXIT_OUT_OF_MEMORY};
use super::source;

const PRELUDE: &str = include_str!("prelude.js");
/// The global through which the prelude learns of rejected promises.
const REJECTION_HOOK: &str = "__onRejection";
/// A JavaScript number holds every integer of fewer digits.
const LONG_INTEGER_DIGITS: usize = 16;

/// Gives the exit status. A script that ends in order is killed by the gateway, or meets the end of its input.
pub fn run(memory: usize) -> u8 {
    let Ok(runtime) = Runtime::new() else { return EXIT_OUT_OF_MEMORY };
    runtime.set_memory_limit(memory);
    runtime.set_max_stack_size(source::MAX_STACK_SIZE);
    runtime.set_host_promise_rejection_tracker(Some(Box::new(|context, promise, reason, is_handled| {
        if let Ok(hook) = context.globals().get::<_, Function<'_>>(REJECTION_HOOK) {
            let _ = hook.call::<_, ()>((promise, reason, is_handled));
        }
    })));
    let Ok(context) = Context::full(&runtime) else { return EXIT_OUT_OF_MEMORY };
    context.with(|context| {
        let status = match serve(&context) {
            Ok(()) => 0,
            Err(_) => match context.catch() {
                // The engine throws `null` when it has no room even for the error.
                thrown if thrown.is_null() || is_out_of_memory(&thrown) => EXIT_OUT_OF_MEMORY,
                _ => EXIT_BROKEN,
            },
        };
        // Freeing the engine's objects one by one would only take time.
        std::process::exit(status.into())
    })
}

fn serve<'js>(context: &Ctx<'js>) -> rquickjs::Result<()> {
    let stop_if_out_of_memory = |thrown: Value<'js>| {
        if is_out_of_memory(&thrown) {
            std::process::exit(EXIT_OUT_OF_MEMORY.into());
        }
    };
    let natives =
        (Function::new(context.clone(), send)?, Function::new(context.clone(), stop_if_out_of_memory)?);
    let prelude: Object<'js> = context.eval::<Function<'js>, _>(PRELUDE)?.call(natives)?;
    let hook = |name| prelude.get::<_, Function<'js>>(name);
    let (deliver, report_if_ended) = (hook("deliver")?, hook("reportIfEnded")?);

    let Some(first_message) = receive() else { return Ok(()) };
    let code: String = hook("prepare")?.call((&*first_message, has_long_integer(&first_message)))?;
    match source::as_function(context, &code) {
        Ok(function) => hook("start")?.call::<_, ()>((source::evaluate(context, &function)?,))?,
        Err(error) => send(serde_json::json!({"syntax_error": error}).to_string()),
    }
    loop {
        // A job's own exception has no promise to reject, and the jobs after it must still run.
        while let Err(error) = context.drain_jobs() {
            if let Ok(thrown) = error.into_value(context) {
                stop_if_out_of_memory(thrown);
            }
        }
        report_if_ended.call::<_, ()>(())?;
        let Some(message) = receive() else { return Ok(()) };
        deliver.call::<_, ()>((&*message, has_long_integer(&message)))?;
    }
}

/// The name counts too, since a tool's own error may have the same words.
fn is_out_of_memory(thrown: &Value<'_>) -> bool {
    thrown.as_exception().is_some_and(|error| {
        error.get::<_, String>("name").is_ok_and(|name| name == "InternalError")
            && error.message().is_some_and(|message| message.starts_with("out of memory"))
    })
}

/// Only such a message is parsed in the slow way that keeps every digit.
fn has_long_integer(message: &str) -> bool {
    message.as_bytes().split(|byte| !byte.is_ascii_digit()).any(|digits| digits.len() >= LONG_INTEGER_DIGITS)
}

fn send(message: String) {
    let length = u32::try_from(message.len()).unwrap_or(u32::MAX).to_be_bytes();
    let mut pipe = std::io::stdout().lock();
    if pipe.write_all(&[&length, message.as_bytes()].concat()).and_then(|()| pipe.flush()).is_err() {
        std::process::exit(EXIT_BROKEN.into());
    }
}

/// `None` once the gateway has closed the pipe.
fn receive() -> Option<String> {
    let (mut pipe, mut length) = (std::io::stdin().lock(), [0; 4]);
    pipe.read_exact(&mut length).ok()?;
    let mut message = vec![0; u32::from_be_bytes(length) as usize];
    pipe.read_exact(&mut message).ok()?;
    String::from_utf8(message).ok()
}
