//! SQL statements and their rows, in a form that both databases take. Every column is `TEXT` or `BIGINT`.

use std::borrow::Cow;

/// Stands for the rows in the text of an `insert_rows`.
const ROWS_MARK: &str = "(...)";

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
    /// For an `insert_rows`, how many of the values make a row. Each database takes the rows in its own fastest way.
    pub(super) row_width: Option<usize>,
    pub(super) is_required: bool,
    /// It may read many rows. See `Store::report`.
    pub(super) is_report: bool,
}

pub fn sql(text: impl Into<Cow<'static, str>>) -> Statement {
    Statement { text: text.into(), values: Vec::new(), row_width: None, is_required: false, is_report: false }
}

/// Inserts the rows, if there are any. Each has a value for every column. `ending` is an `ON CONFLICT` clause.
pub fn insert_rows(table: &str, rows: Vec<Vec<SqlValue>>, ending: &str) -> Option<Statement> {
    let width = rows.first().map(Vec::len).filter(|width| *width > 0)?;
    let values = rows.into_iter().flatten().collect();
    Some(Statement {
        values,
        row_width: Some(width),
        ..sql(format!("INSERT INTO {table} VALUES {ROWS_MARK} {ending}"))
    })
}

impl Statement {
    /// The text of an `insert_rows` for this many rows at once.
    pub(super) fn text_for_rows(&self, count: usize) -> String {
        let width = self.row_width.unwrap_or_default();
        let row = |index: usize| {
            let placeholders = (1..=width).map(|column| format!("${}", index * width + column));
            format!("({})", Vec::from_iter(placeholders).join(","))
        };
        self.text.replacen(ROWS_MARK, &Vec::from_iter((0..count).map(row)).join(","), 1)
    }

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
