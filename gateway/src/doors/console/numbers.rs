//! Numbers as people read them.

/// With a comma between thousands.
pub fn count(number: i64) -> String {
    match number {
        1000.. => format!("{},{:03}", count(number / 1000), number % 1000),
        _ => number.to_string(),
    }
}

/// For a chart's axis, whose numbers are round.
pub fn short_count(number: f64) -> String {
    match number {
        1e6.. => format!("{}M", number / 1e6),
        1e3.. => format!("{}k", number / 1e3),
        _ => number.to_string(),
    }
}

pub fn duration(ms: f64) -> String {
    let (amount, unit) = match ms {
        5_400_000.0.. => (ms / 3_600_000.0, "h"),
        90_000.0.. => (ms / 60_000.0, "min"),
        999.5.. => (ms / 1000.0, "s"),
        _ => (ms, "ms"),
    };
    let digits = if amount < 1.0 { 2 } else { usize::from(amount < 10.0) };
    let text = format!("{amount:.digits$}");
    format!("{} {unit}", if digits == 0 { &text } else { text.trim_end_matches('0').trim_end_matches('.') })
}

/// A share that is not zero never shows as zero.
pub fn percent(part: i64, whole: i64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        0.0 => "0%".into(),
        ..0.05 => "<0.1%".into(),
        share @ ..9.95 => format!("{share:.1}%"),
        share => format!("{share:.0}%"),
    }
}

/// Such as `1 call` and `2 calls`.
pub fn count_of(number: i64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A setting such as a key's lifetime, in days if it is a whole number of them.
pub fn in_days(span: std::time::Duration) -> String {
    match (span.as_secs() / 86_400, span.as_secs() % 86_400) {
        (1, 0) => "1 day".into(),
        (days @ 1.., 0) => format!("{days} days"),
        _ => humantime::format_duration(span).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_rounded_for_reading() {
        assert_eq!([0, 999, 1000, 5_002_030].map(count), ["0", "999", "1,000", "5,002,030"]);
        assert_eq!(
            [0.0, 0.256, 2.0, 10.0, 999.6, 1500.0, 600_000.0].map(duration),
            ["0 ms", "0.26 ms", "2 ms", "10 ms", "1 s", "1.5 s", "10 min"]
        );
        assert_eq!(
            [percent(0, 0), percent(1, 1_000_000), percent(1, 40), percent(1, 2)],
            ["0%", "<0.1%", "2.5%", "50%"]
        );
    }
}
