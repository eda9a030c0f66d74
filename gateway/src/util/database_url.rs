//! Redis and PostgreSQL URLs as people write them: with a generated password pasted in as it is.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

/// The characters that would end a URL's password early. `%` is not among them, so an encoded password stays as it is.
const DELIMITERS: &AsciiSet = &CONTROLS.add(b'/').add(b'?').add(b'#').add(b'@').add(b'\\');

/// Percent-encodes what stands between the scheme and the last `@`. A URL of any other kind is left alone.
pub fn with_password_encoded(url: &str) -> Cow<'_, str> {
    if let Some((scheme @ ("redis" | "rediss" | "valkey" | "valkeys" | "postgres" | "postgresql"), rest)) =
        url.split_once("://")
        && let Some((login, server)) = rest.rsplit_once('@')
    {
        return format!("{scheme}://{}@{server}", utf8_percent_encode(login, DELIMITERS)).into();
    }
    url.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_password_is_encoded_and_only_once() {
        for (written, encoded) in [
            ("redis://:a/b+c=@host:1/2", "redis://:a%2Fb+c=@host:1/2"),
            ("rediss://ann:p@s#?@host", "rediss://ann:p%40s%23%3F@host"),
            ("redis://:a%2Fb@host", "redis://:a%2Fb@host"),
            ("redis://host/2", "redis://host/2"),
            ("https://host/a@b", "https://host/a@b"),
        ] {
            assert_eq!(with_password_encoded(written), encoded);
        }
    }
}
