//! Tables as CSV files, for spreadsheets.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::header::{CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};

/// Without it, Excel reads a file in the local code page.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The start of a file, up to its first row.
pub fn heading(columns: &[&str]) -> Vec<u8> {
    [BYTE_ORDER_MARK, &rows([columns.iter().map(ToString::to_string).collect()])].concat()
}

pub fn rows(rows: impl IntoIterator<Item = Vec<String>>) -> Vec<u8> {
    // Every cell but a number is quoted, since some spreadsheets also split at a semicolon or a tab.
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    for row in rows {
        // A `Vec` takes every write.
        let _ = writer.write_record(row.into_iter().map(as_text));
    }
    writer.into_inner().unwrap_or_default()
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
fn as_text(cell: String) -> String {
    let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula || cell.starts_with(['\t', '\r', '\n']) { format!("'{cell}") } else { cell }
}

pub fn download(file_name: &str, body: Body) -> Response {
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8"),
        (CONTENT_DISPOSITION, &format!("attachment; filename=\"{file_name}\"")),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, body).into_response()
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cell_is_a_formula() {
        let cells = ["=1+1", " @SUM(A1)", "a;=b", "say \"hi\"", "12.5"].map(String::from);
        let written = String::from_utf8(super::rows([cells.into()])).unwrap();
        assert_eq!(written, "\"'=1+1\",\"' @SUM(A1)\",\"a;=b\",\"say \"\"hi\"\"\",12.5\n");
    }
}
