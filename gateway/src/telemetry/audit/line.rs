//! One audit line, and its text. The call log stores that text, so a member may be added, and never renamed.

use std::borrow::Cow;
use std::io::Write;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::USER_AGENT;

use super::masking::ArgumentMask;
use crate::call::{AuditIdentity, time_in_call_id};
use crate::telemetry::{millis, secrets};
use crate::util::crypto::{hex, sha256};
use crate::wire::json::Json;

/// Longer arguments are cut, so that one call's line can't take the room of thousands.
const MAX_ARGUMENTS_LEN: usize = 16 << 10;
const MAX_ERROR_LEN: usize = 512;
/// How much of an error is searched for secrets, so that one which spans the cut is still masked.
const MAX_SEARCHED_LEN: usize = 8 << 10;
/// The bound on what a client says of itself.
const MAX_CLIENT_TEXT_LEN: usize = 128;

/// What the audit file and the call log record of one call.
#[derive(Default)]
pub struct AuditLine<'a> {
    pub id: &'a str,
    /// The id of the call that made this one.
    pub parent: Option<&'a str>,
    /// `None` for a failed sign-in.
    pub identity: Option<&'a Arc<AuditIdentity>>,
    /// The client's name. Without one, the token's client or the `User-Agent` stands in.
    pub client: Option<&'a str>,
    pub address: Option<IpAddr>,
    pub headers: Option<&'a HeaderMap>,
    pub door: &'static str,
    pub endpoint: Option<&'a str>,
    pub method: &'static str,
    /// The tool's or prompt's name, or the resource's URI.
    pub tool: Option<&'a str>,
    /// `tool` is in its caller's catalog. Any other name is the caller's own text.
    pub names_known_subject: bool,
    pub upstream: Option<&'a str>,
    pub outcome: &'static str,
    /// The policy rule that decided the call.
    pub rule: Option<&'a str>,
    pub rule_name: Option<&'a str>,
    /// The HTTP status of a backend's last reply.
    pub status: Option<u16>,
    pub duration: Duration,
    /// The part of `duration` in which the call waited for a person.
    pub waited: Duration,
    pub trace_id: Option<&'a str>,
    pub arguments: Option<&'a Json>,
    /// Without this, the arguments serve only to mask the error.
    pub writes_arguments: bool,
    pub notes: Option<&'a LineNotes>,
    /// The kinds of what guards have found in the call.
    pub findings: &'a [String],
    /// The call got past `Audit::forbids_calls`, so under `audit.required` its line must not be lost.
    pub was_admitted: bool,
}

/// The members that a plain, successful call's line lacks.
#[derive(Default)]
pub struct LineNotes {
    /// What the caller was told.
    pub error: Option<String>,
    /// What the gateway knows beyond that, for operators.
    pub cause: Option<String>,
    /// The subject exists, and the caller was told that it doesn't.
    pub is_hidden: bool,
    /// The id of the call's request for approval.
    pub approval: Option<String>,
    /// Who approved or rejected it.
    pub decided_by: Vec<String>,
    /// Why a sign-in failed.
    pub reason: Option<&'static str>,
}

/// The members of a line that the call log files it by, so that its writer need not parse the text.
pub struct LineSummary {
    /// The line's `time`, in Unix milliseconds.
    pub ended_at: i64,
    /// The time in its `id`.
    pub id_time: i64,
    pub method: &'static str,
    pub outcome: &'static str,
    pub tool: Option<Box<str>>,
    pub upstream: Option<Box<str>>,
    pub names_known_subject: bool,
    /// Without the time that a person took to answer, which is no tool's latency.
    pub latency: Duration,
}

impl AuditLine<'_> {
    pub(super) fn summary(&self, time: SystemTime, masked_tool: Option<&str>) -> LineSummary {
        LineSummary {
            ended_at: millis(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()),
            id_time: time_in_call_id(self.id).unwrap_or_default(),
            method: self.method,
            outcome: self.outcome,
            tool: masked_tool.map(Into::into),
            upstream: self.upstream.map(Into::into),
            names_known_subject: self.names_known_subject,
            latency: self.duration.saturating_sub(self.waited),
        }
    }

    pub(super) fn masked_tool<'a>(&'a self, mask: &ArgumentMask) -> Option<Cow<'a, str>> {
        // A URI, or a name that no catalog has, is the caller's own text.
        let is_callers_text = !self.names_known_subject || self.method != "tools/call";
        self.tool.map(|name| if is_callers_text { mask.without_findings(name) } else { name.into() })
    }

    pub(super) fn write(
        &self,
        time: SystemTime,
        masked_tool: Option<&str>,
        mask: &ArgumentMask,
        out: &mut Vec<u8>,
    ) {
        let _ = write!(out, r#"{{"time":"{}","caller":"#, humantime::format_rfc3339_millis(time));
        out.extend_from_slice(self.identity.map_or(b"null", |identity| &identity.name));
        let always_written = [
            (r#","door":"#, Some(self.door)),
            (r#","endpoint":"#, self.endpoint),
            (r#","method":"#, Some(self.method)),
            (r#","tool":"#, masked_tool),
            (r#","upstream":"#, self.upstream),
            (r#","outcome":"#, Some(self.outcome)),
            (r#","rule":"#, self.rule),
            (r#","trace_id":"#, self.trace_id),
            (r#","id":"#, Some(self.id)),
        ];
        for (key, text) in always_written {
            write_member(out, key, Some(text));
        }
        write_member(out, r#","duration_ms":"#, Some(in_ms(self.duration)));
        write_member(out, r#","waited_ms":"#, Some(self.waited).filter(|it| !it.is_zero()).map(in_ms));
        write_member(out, r#","parent":"#, self.parent);
        write_member(out, r#","rule_name":"#, self.rule_name);
        write_member(out, r#","status":"#, self.status);
        write_member(out, r#","findings":"#, Some(self.findings).filter(|kinds| !kinds.is_empty()));
        self.write_origin(out);
        if let Some(notes) = self.notes {
            self.write_notes(notes, mask, out);
        }
        if let Some(arguments) = self.arguments.filter(|_| self.writes_arguments) {
            write_arguments(arguments, mask, out);
        }
        out.extend_from_slice(b"}\n");
    }

    fn write_origin(&self, out: &mut Vec<u8>) {
        let header = |name| self.headers?.get(name)?.to_str().ok();
        let of_token = || self.identity?.token_client.as_deref();
        let client = self.client.or_else(of_token).or_else(|| header(USER_AGENT));
        write_member(
            out,
            r#","client":"#,
            client.map(|name| &name[..name.floor_char_boundary(MAX_CLIENT_TEXT_LEN)]),
        );
        write_member(out, r#","address":"#, self.address.map(|address| address.to_canonical()));
        // Each proxy adds to the end, so that is the part which a client can't push out.
        let forwarded_for = header(http::HeaderName::from_static("x-forwarded-for"));
        let last_hops =
            forwarded_for.and_then(|hops| hops.get(hops.len().saturating_sub(MAX_CLIENT_TEXT_LEN)..));
        write_member(out, r#","forwarded_for":"#, last_hops);
        let team = self.identity.and_then(|identity| identity.team.as_ref());
        write_member(out, r#","team":"#, team.map(|team| &*team.name));
    }

    fn write_notes(&self, notes: &LineNotes, mask: &ArgumentMask, out: &mut Vec<u8>) {
        let masked = |text: &String| {
            let text = secrets::mask(text[..text.floor_char_boundary(MAX_SEARCHED_LEN)].trim());
            let mut text = mask.without_findings(&text).into_owned();
            if let Some(arguments) = self.arguments {
                text = mask.without_echoes(text, arguments);
            }
            text.truncate(text.floor_char_boundary(MAX_ERROR_LEN));
            text
        };
        write_member(out, r#","error":"#, notes.error.as_ref().map(masked));
        write_member(out, r#","cause":"#, notes.cause.as_ref().map(masked));
        write_member(out, r#","hidden":"#, notes.is_hidden.then_some(true));
        write_member(out, r#","approval":"#, notes.approval.as_ref());
        write_member(out, r#","decided_by":"#, Some(&notes.decided_by).filter(|names| !names.is_empty()));
        write_member(out, r#","reason":"#, notes.reason);
    }
}

fn in_ms(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

/// `key` is JSON text, with the comma before it. Nothing is written for `None`.
fn write_member(out: &mut Vec<u8>, key: &str, value: Option<impl serde::Serialize>) {
    if let Some(value) = value {
        out.extend_from_slice(key.as_bytes());
        let _ = serde_json::to_writer(out, &value);
    }
}

fn write_arguments(arguments: &Json, mask: &ArgumentMask, out: &mut Vec<u8>) {
    let masked = mask.apply(arguments, MAX_ARGUMENTS_LEN);
    if masked.len() <= MAX_ARGUMENTS_LEN {
        let _ = write!(out, r#","arguments":{masked}"#);
        return;
    }
    write_member(out, r#","arguments":"#, Some(&masked[..masked.floor_char_boundary(MAX_ARGUMENTS_LEN)]));
    write_member(out, r#","arguments_bytes":"#, Some(arguments.bytes().len()));
    write_member(out, r#","arguments_sha256":"#, Some(hex(&sha256(arguments.bytes()))));
}
