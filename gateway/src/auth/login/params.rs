//! The parameters of a query or a form, read by OAuth's rules (RFC 6749, 3.1).

use super::error::OAuthError;

pub struct FormParams(Vec<(String, String)>);

impl FormParams {
    /// A parameter with no value counts as left out.
    pub fn parse(encoded: &[u8]) -> FormParams {
        FormParams(
            url::form_urlencoded::parse(encoded)
                .into_owned()
                .filter(|(_, value)| !value.is_empty())
                .collect(),
        )
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// A repeated parameter is an error, since a proxy in front may have read the other value.
    pub fn get(&self, name: &str) -> Result<Option<&str>, OAuthError> {
        let mut values = self.all(name);
        match (values.next(), values.next()) {
            (only, None) => Ok(only),
            _ => Err(OAuthError::invalid_request(format!("Send {name} only once."))),
        }
    }

    pub fn require(&self, name: &str) -> Result<&str, OAuthError> {
        self.get(name)?.ok_or_else(|| OAuthError::invalid_request(format!("The request needs {name}.")))
    }

    /// The value, if there is exactly one.
    pub fn only(&self, name: &str) -> Option<&str> {
        self.get(name).ok().flatten()
    }
}
