//! A script's process, and the pipes to it.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::Signal;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::messages::ChildMessage;
use crate::call::{Code, Failure, Fault};
use crate::config::{Limits, ScriptLimits};
use crate::js::{self, ProcessConfinement};
use crate::memory::{self, Holder, Reservation};
use crate::net::{offload, open_files};
use crate::upstreams::watchdog::own_program;
use crate::wire::json::Json;

/// How long a child that has closed its output has to exit.
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);

/// Dropping it kills the process.
pub struct ScriptProcess(Child);

impl ScriptProcess {
    pub fn spawn(limits: &ScriptLimits) -> Result<(ScriptProcess, ChildStdin, ChildStdout), Failure> {
        let confinement = ProcessConfinement {
            memory: limits.memory.0,
            cpu: limits.cpu.0,
            may_lack_seccomp: limits.allow_unconfined,
            gateway_pid: std::process::id(),
        };
        let spawned = open_files::admit_upstream().and_then(|()| own_program()).and_then(|program| {
            let mut command = Command::new(program);
            command.arg0("trunkline").args([js::COMMAND, Json::of(&confinement).text()]);
            // In a group of its own, it outlasts the Ctrl-C that starts a drain.
            command.env_clear().process_group(0).kill_on_drop(true);
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()
        });
        let cannot_start = |cause: String| {
            let advice =
                "The gateway can't start a script just now, and nothing was run. Try again in a moment.";
            Failure::new(Code::Unavailable, advice).with_fault(Fault::Gateway).because(cause)
        };
        let mut child = spawned.map_err(|error| cannot_start(error.to_string()))?;
        let (input, output) = child
            .stdin
            .take()
            .zip(child.stdout.take())
            .ok_or_else(|| cannot_start("it has no pipes".into()))?;
        Ok((ScriptProcess(child), input, output))
    }

    /// Why the child has closed its output.
    pub async fn cause_of_exit(&mut self, limits: &ScriptLimits) -> Failure {
        let status = tokio::time::timeout(EXIT_TIMEOUT, self.0.wait()).await.ok().and_then(Result::ok);
        let signal = status.and_then(|status| Signal::try_from(status.signal()?).ok());
        match (status.and_then(|status| u8::try_from(status.code()?).ok()), signal) {
            (_, Some(Signal::SIGXCPU)) => {
                let cpu = humantime::format_duration(limits.cpu.0);
                Failure::new(
                    Code::Timeout,
                    format!("The script computed for longer than scripts.cpu ({cpu}), and was stopped."),
                )
            }
            (Some(js::EXIT_OUT_OF_MEMORY), _) => Failure::new(
                Code::TooLarge,
                format!("The script needed more than scripts.memory ({}), and was stopped.", limits.memory),
            ),
            (Some(js::EXIT_NOT_CONFINED), _) => Failure::new(
                Code::Denied,
                "This gateway's system can't confine a script with seccomp, so none is run. Call the tools one by one, or ask the gateway's operator about scripts.allow_unconfined.",
            ),
            _ => {
                let cause = status.map_or("it closed its output".into(), |status| status.to_string());
                Failure::new(Code::UpstreamError, "The script's process was killed, or crashed.")
                    .because(cause)
            }
        }
    }
}

pub async fn write_message(pipe: &mut ChildStdin, message: &Json) -> std::io::Result<()> {
    pipe.write_u32(message.bytes().len().try_into().map_err(std::io::Error::other)?).await?;
    pipe.write_all(message.bytes()).await
}

/// Reads one message, within the bounds on a client's request. `None` once the child has closed its output.
pub async fn read_message(
    pipe: &mut (impl AsyncRead + Unpin),
    limits: &Limits,
    holder: Option<Holder>,
) -> Result<Option<ChildMessage>, Failure> {
    let Ok(length) = pipe.read_u32().await.map(|length| length as usize) else { return Ok(None) };
    let stopped = |why: String| {
        Failure::new(Code::TooLarge, format!("The script was stopped, since {why}. That call was not sent."))
    };
    if length > limits.max_request.0 {
        return Err(stopped(format!(
            "a call's arguments are over limits.max_request ({})",
            limits.max_request
        )));
    }
    let counted_length = if length > memory::MAX_UNCOUNTED_SIZE { length } else { 0 };
    let reservation = Reservation::new(counted_length, holder)
        .map_err(|_| stopped("limits.max_buffered leaves no room for a call's arguments".into()))?;
    let mut bytes = vec![0; length];
    if pipe.read_exact(&mut bytes).await.is_err() {
        return Ok(None);
    }
    let max_depth = limits.max_depth.get();
    let parse = move || {
        let json = Json::parse(memory::with_guard(bytes.into(), reservation)).ok();
        if json.as_ref().is_some_and(|json| json.is_deeper_than(max_depth)) {
            return Err(stopped("a call's arguments are nested deeper than limits.max_depth".into()));
        }
        let garbled =
            || Failure::new(Code::UpstreamError, "The script's process sent nonsense, and was stopped.");
        json.as_ref().and_then(ChildMessage::read).map(Some).ok_or_else(garbled)
    };
    if length > offload::LARGE_REPLY_SIZE { offload::run(parse).await } else { parse() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_message_that_is_too_long_too_deep_or_no_json_stops_the_script() {
        let framed = |text: &str| [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat();
        let deep = format!(r#"{{"id":1,"call":"a","arguments":{}{}}}"#, "[".repeat(500), "]".repeat(500));
        let cases = [(vec![255; 4], "max_request"), (framed(&deep), "max_depth"), (framed("{"), "nonsense")];
        for (bytes, cause) in cases {
            let failure = read_message(&mut &bytes[..], &Limits::default(), None).await.err().unwrap();
            assert!(failure.advice.contains(cause), "{}", failure.advice);
        }
    }
}
