//! Writing to the terminal. Write errors are ignored, so that a closed pipe, as after `| head`, fails no command.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

/// What most commands name in `waiting_for`.
pub const UPSTREAMS: &str = "the upstreams";

/// Prints a line on standard output.
pub fn print(text: &str) {
    // Control characters from an upstream could form terminal escape codes. A pipe gets the text unchanged.
    let is_unsafe = |character: char| character.is_control() && !matches!(character, '\n' | '\t');
    let shown = if std::io::stdout().is_terminal() {
        text.replace("\r\n", "\n").replace(is_unsafe, "\u{fffd}")
    } else {
        text.into()
    };
    let _ = writeln!(std::io::stdout(), "{shown}");
}

/// Prints a part of a JSON text, with no line break. Returns false once nobody reads any more.
pub fn print_part(json: &str) -> bool {
    std::io::stdout().write_all(json.as_bytes()).is_ok()
}

/// Prints rows with their columns aligned.
pub fn print_table<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) {
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    for row in rows {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        print(cells.join("  ").trim_end());
    }
}

/// Prints a line on standard error.
pub fn note(text: &str) {
    let _ = writeln!(
        std::io::stderr(),
        "{}",
        text.replace(|character: char| character.is_control() && character != '\n', " ")
    );
}

/// Says on standard error what is being waited for, if it takes more than a moment.
pub async fn waiting_for<T>(what: &str, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    let started = Instant::now();
    let mut wait = Duration::from_secs(1);
    loop {
        match tokio::time::timeout(wait, &mut work).await {
            Ok(result) => return result,
            Err(_) => note(&format!("waiting for {what}… ({} s)", started.elapsed().as_secs())),
        }
        wait = Duration::from_secs(5);
    }
}

/// Prints what a command has done, in the form that `--json` chooses.
pub fn report(wants_json: bool, as_json: &serde_json::Value, as_text: &str) {
    print(&if wants_json { as_json.to_string() } else { as_text.into() });
}
