//! SQL statements and their rows, in a form that both databases take. Every column is `TEXT` or `BIGINT`.

use std::borrow::Cow;

pub enum SqlValue {
    Text(Option<String>),
    Integer(i64),
}

impl From<i64> for SqlValue {
    fn from(number: i64) -> SqlValue {
        SqlValue::Integer(number)
    }
}

impl From<String> for SqlValue {
    fn from(text: String) -> SqlValue {
        SqlValue::Text(Some(text))
    }
}

impl From<&str> for SqlValue {
    fn from(text: &str) -> SqlValue {
        SqlValue::Text(Some(text.into()))
    }
}

impl From<Option<&str>> for SqlValue {
    fn from(text: Option<&str>) -> SqlValue {
        SqlValue::Text(text.map(String::from))
    }
}

pub struct Statement {
    /// From the gateway's own source, with `$1`, `$2` and so on for the values.
    pub(super) text: Cow<'static, str>,
    pub(super) values: Vec<SqlValue>,
    pub(super) is_required: bool,
}

pub fn sql(text: impl Into<Cow<'static, str>>) -> Statement {
    Statement { text: text.into(), values: Vec::new(), is_required: false }
}

impl Statement {
    /// Gives the next placeholder its value.
    #[must_use]
    pub fn bind(mut self, value: impl Into<SqlValue>) -> Statement {
        self.values.push(value.into());
        self
    }

    /// Rolls the transaction back unless this statement returns a row. Every race between replicas is settled this
    /// way, by a `WHERE` that only one of them can meet.
    #[must_use]
    pub fn required(self) -> Statement {
        Statement { is_required: true, ..self }
    }
}

pub struct SqlRow(pub(super) Vec<SqlValue>);

impl SqlRow {
    /// Empty for a null.
    pub fn text(&self, column: usize) -> &str {
        match self.0.get(column) {
            Some(SqlValue::Text(Some(text))) => text,
            _ => "",
        }
    }

    /// Zero for a null.
    pub fn integer(&self, column: usize) -> i64 {
        match self.0.get(column) {
            Some(SqlValue::Integer(number)) => *number,
            _ => 0,
        }
    }
}
