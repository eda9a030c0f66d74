//! Charts of calls over time, as SVG. Their coordinates are percentages, so they fit any width with no script.

use maud::{Markup, html};

use super::numbers::{count, count_of, duration, percent, short_count};
use crate::call_log::Totals;
use crate::call_log::rollups::BucketSpan;
use crate::telemetry::{time_at_ms, timestamp};

const MAX_TIME_LABELS: usize = 5;

/// Totals for each bucket of time, oldest first. A bucket is its start in Unix seconds.
pub struct TimeSeries {
    pub span: BucketSpan,
    pub buckets: Vec<(i64, Totals)>,
}

impl TimeSeries {
    pub fn sum(&self) -> Totals {
        let mut sum = Totals::default();
        for (_, totals) in &self.buckets {
            sum += *totals;
        }
        sum
    }

    /// The figures of the whole period.
    pub fn tiles(&self) -> Markup {
        let sum = self.sum();
        let or_dash = |text: String| if sum.calls == 0 { "–".into() } else { text };
        html! {
            (tile("Calls", &count(sum.calls), ""))
            (tile("Errors", &or_dash(percent(sum.errors, sum.calls)), &count_of(sum.errors, "call")))
            (tile("Mean latency", &or_dash(duration(sum.mean_ms())), &format!("slowest {}", or_dash(duration(sum.max_ms())))))
        }
    }

    /// Stacked bars of the calls that worked and those that didn't.
    pub fn calls_chart(&self) -> Markup {
        let top =
            axis_top(self.buckets.iter().map(|(_, totals)| totals.calls).max().unwrap_or(0).max(2) as f64);
        let width = self.slot_width();
        // A single call must still show.
        let height_of = |calls: i64| if calls == 0 { 0.0 } else { (100.0 * calls as f64 / top).max(1.0) };
        let bars = html! {
            @for (index, (_, totals)) in self.buckets.iter().enumerate().filter(|(_, (_, totals))| totals.calls > 0) {
                @let x = in_percent((index as f64 + 0.14) * width);
                @let (all, failed) = (height_of(totals.calls), height_of(totals.errors));
                rect.ok x=(x) width=(in_percent(width * 0.72)) y=(in_percent(100.0 - all)) height=(in_percent(all)) {}
                rect.failed x=(x) width=(in_percent(width * 0.72)) y=(in_percent(100.0 - all)) height=(in_percent(failed)) {}
            }
        };
        let sum = self.sum();
        let summary = format!("Calls over time: {}, of which {} failed", count(sum.calls), count(sum.errors));
        let describe = |totals: &Totals| {
            format!("{}, {}", count_of(totals.calls, "call"), count_of(totals.errors, "error"))
        };
        self.chart(&summary, [top, top / 2.0, 0.0].map(short_count), bars, describe)
    }

    /// A line through each bucket's mean. It breaks where there were no calls.
    pub fn latency_chart(&self) -> Markup {
        let highest = self.buckets.iter().map(|(_, totals)| totals.mean_ms()).fold(0.0, f64::max);
        let top = axis_top(if highest > 0.0 { highest } else { 1.0 });
        let point = |index: usize| {
            let totals =
                self.buckets.get(index).map(|(_, totals)| totals).filter(|totals| totals.calls > 0)?;
            let x = (index as f64 + 0.5) * self.slot_width();
            Some([x, 100.0 - 100.0 * totals.mean_ms() / top].map(in_percent))
        };
        let line = html! {
            @for index in 0..self.buckets.len() {
                @if let Some([x, y]) = point(index) {
                    @if let Some([next_x, next_y]) = point(index + 1) { line.trend x1=(x) y1=(y) x2=(next_x) y2=(next_y) {} }
                    circle cx=(x) cy=(y) r=(if self.buckets.len() > 31 { 2 } else { 3 }) {}
                }
            }
        };
        let summary = format!("Mean latency over time: {} in all", duration(self.sum().mean_ms()));
        let describe = |totals: &Totals| match totals.calls {
            0 => "no calls".into(),
            _ => format!("mean {}, slowest {}", duration(totals.mean_ms()), duration(totals.max_ms())),
        };
        self.chart(&summary, [top, top / 2.0, 0.0].map(duration), line, describe)
    }

    fn slot_width(&self) -> f64 {
        100.0 / self.buckets.len().max(1) as f64
    }

    fn chart(
        &self,
        summary: &str,
        scale: [String; 3],
        marks: Markup,
        describe: impl Fn(&Totals) -> String,
    ) -> Markup {
        let width = self.slot_width();
        let step = self.buckets.len().div_ceil(MAX_TIME_LABELS).max(1);
        let labelled = self.buckets.iter().enumerate().skip(step / 2).step_by(step);
        html! {
            div.chart role="img" aria-label=(summary) {
                div.scale { @for label in scale { span { (label) } } }
                svg.plot {
                    @for y in ["0%", "50%", "100%"] { line.grid x1="0%" x2="100%" y1=(y) y2=(y) {} }
                    (marks)
                    @for (index, (start, totals)) in self.buckets.iter().enumerate() {
                        rect.slot x=(in_percent(index as f64 * width)) width=(in_percent(width)) y="0%" height="100%" {
                            title { (self.time_label(*start)) " UTC: " (describe(totals)) }
                        }
                    }
                }
                svg.times {
                    @for (index, (start, _)) in labelled {
                        text x=(in_percent((index as f64 + 0.5) * width)) y="14" { (self.time_label(*start)) }
                    }
                }
            }
        }
    }

    fn time_label(&self, unix_seconds: i64) -> String {
        let time = time_at_ms(unix_seconds * 1000);
        match self.span {
            // As in `Sun, 06 Nov 1994`.
            BucketSpan::Day => {
                httpdate::fmt_http_date(time).get(5..11).unwrap_or_default().trim_start_matches('0').into()
            }
            BucketSpan::Minute | BucketSpan::Hour => timestamp(time).get(11..16).unwrap_or_default().into(),
        }
    }
}

pub fn calls_legend() -> Markup {
    html! { ul.legend { li.ok { "Worked" } li.failed { "Failed" } } }
}

pub fn tile(name: &str, figure: &str, note: &str) -> Markup {
    html! { div.tile { dt { (name) } dd { strong { (figure) } span.quiet.small { (note) } } } }
}

/// A bar beside a table's figure, which shows it against the largest in its column.
pub fn share_bar(part: i64, largest: i64) -> Markup {
    let width = (100.0 * part as f64 / largest.max(1) as f64).max(2.0);
    html! { svg.share aria-hidden="true" { rect width=(in_percent(width)) height="100%" rx="2" {} } }
}

fn in_percent(share: f64) -> String {
    format!("{share:.2}%")
}

/// The least round number that is no less than `highest`, and whose half is round too.
fn axis_top(highest: f64) -> f64 {
    let magnitude = 10_f64.powf(highest.log10().floor());
    let tops = [1.0, 2.0, 4.0, 6.0, 8.0].map(|step| step * magnitude);
    tops.into_iter().find(|top| *top >= highest).unwrap_or(10.0 * magnitude)
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_axis_ends_at_a_round_number() {
        assert_eq!([2.0, 3.0, 10.0, 81.0, 1001.0].map(super::axis_top), [2.0, 4.0, 10.0, 100.0, 2000.0]);
    }
}
