//! Makes the values of the headers that go to an upstream.
//!
//! A value that is marked sensitive is masked wherever the upstream repeats it in an error. Only secrets are
//! marked, so that an error about a user or a tenant stays readable.

use http::{HeaderName, HeaderValue};

use crate::call::{Code, Failure};
use crate::config::is_secret_name;
use crate::expr::{ARGS, Compile, EvalError, SECRETS, Scope, Template};

/// A word shorter than this is not taken for a token by its looks alone.
const MIN_TOKEN_LEN: usize = 16;

/// The value to send for a caller's header that is forwarded from one name to another.
pub fn forwarded_header(from: &HeaderName, to: &HeaderName, received: &HeaderValue) -> Option<HeaderValue> {
    // The value is copied, so that it doesn't keep the request's read buffer alive.
    let mut value = HeaderValue::from_bytes(received.as_bytes()).ok()?;
    let has_secret_name = is_secret_name(from.as_str()) || is_secret_name(to.as_str());
    value.set_sensitive(has_secret_name || received.to_str().is_ok_and(looks_like_token));
    Some(value)
}

/// A caller's token may be forwarded under any name, such as `X-GitHub-PAT`. It follows an authentication
/// scheme, or else is one long word with a digit in it that is no email address.
fn looks_like_token(value: &str) -> bool {
    match value.split_once(' ') {
        Some((scheme, _)) => {
            ["bearer", "basic", "token"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
        }
        None => {
            value.len() >= MIN_TOKEN_LEN
                && value.bytes().any(|byte| byte.is_ascii_digit())
                && !value.contains('@')
        }
    }
}

/// Renders a header's template. Returns `None` if it names an argument that was left out.
pub fn named_header(
    name: &HeaderName,
    template: &Template,
    scope: &Scope<'_>,
) -> Result<Option<HeaderValue>, Failure> {
    let mut value = header(template, scope)?;
    if let Some(value) = &mut value {
        value.set_sensitive(is_secret_name(name.as_str()) || template.used_variables() & SECRETS != 0);
    }
    Ok(value)
}

/// Like `named_header`, but always marks the value as sensitive, since it has no header name to judge by.
pub fn header(template: &Template, scope: &Scope<'_>) -> Result<Option<HeaderValue>, Failure> {
    let code = if template.used_variables() & ARGS == 0 { Code::Denied } else { Code::InvalidArguments };
    let advice = "A value that goes in an HTTP header holds a line break or a control character. Send one line of text.";
    match template.text(scope) {
        Ok(text) => {
            let mut value =
                HeaderValue::from_bytes(text.as_bytes()).map_err(|_| Failure::new(code, advice))?;
            value.set_sensitive(true);
            Ok(Some(value))
        }
        Err(EvalError::Missing(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

impl From<EvalError> for Failure {
    fn from(error: EvalError) -> Failure {
        match error {
            EvalError::MissingClaim(_) => Failure::new(
                Code::Denied,
                format!("This call is not allowed: {error}. Sign in with a token that has it."),
            ),
            _ => Failure::new(
                Code::InvalidArguments,
                format!(
                    "The request can't be made from these arguments: {error}. Check them against the tool's schema."
                ),
            ),
        }
    }
}
