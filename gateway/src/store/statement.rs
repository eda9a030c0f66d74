//! SQL statements and their rows, in a form that both databases take. Every column is `TEXT` or `BIGINT`.

use std::borrow::Cow;

/// How many rows one `INSERT` takes.
const ROWS_PER_INSERT: usize = 64;

#[derive(Clone)]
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

#[derive(Clone)]
pub struct Statement {
    /// From the gateway's own source, with `$1`, `$2` and so on for the values.
    pub(super) text: Cow<'static, str>,
    pub(super) values: Vec<SqlValue>,
    pub(super) is_required: bool,
    /// It may read many rows. See `Store::report`.
    pub(super) is_report: bool,
}

pub fn sql(text: impl Into<Cow<'static, str>>) -> Statement {
    Statement { text: text.into(), values: Vec::new(), is_required: false, is_report: false }
}

/// Statements that insert the rows, each of which has a value for every column. `ending` is an `ON CONFLICT` clause.
pub fn insert_rows(table: &str, rows: Vec<Vec<SqlValue>>, ending: &str) -> Vec<Statement> {
    let width = rows.first().map_or(0, Vec::len);
    let text_for = |row_count: usize| {
        let tuple = |row: usize| {
            (1..=width).map(|column| format!("${}", row * width + column)).collect::<Vec<_>>().join(",")
        };
        format!(
            "INSERT INTO {table} VALUES ({}) {ending}",
            (0..row_count).map(tuple).collect::<Vec<_>>().join("),(")
        )
    };
    let mut full_text = None;
    let mut rows = rows.into_iter();
    let mut statements = Vec::new();
    while rows.len() > 0 {
        let text = match rows.len() {
            ROWS_PER_INSERT.. => full_text.get_or_insert_with(|| text_for(ROWS_PER_INSERT)).clone(),
            fewer => text_for(fewer),
        };
        statements
            .push(Statement { values: rows.by_ref().take(ROWS_PER_INSERT).flatten().collect(), ..sql(text) });
    }
    statements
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
