//! A table that sorts by its columns, and shows one page at a time. Both work by links.

use maud::{Markup, html};

use super::frame::plain_header;
use super::numbers::count;
use super::query::PageQuery;

const PAGE_SIZE: usize = 25;

/// How a column sorts, and which way at the first click.
pub enum Column<Row> {
    /// From A to Z.
    Text(&'static str, fn(&Row) -> &str),
    /// The largest first. It is aligned to the right.
    Number(&'static str, fn(&Row) -> i64),
    /// The latest first.
    Time(&'static str, fn(&Row) -> i64),
    Unsorted(&'static str),
}

impl<Row> Column<Row> {
    fn title(&self) -> &'static str {
        let (Column::Text(title, _)
        | Column::Number(title, _)
        | Column::Time(title, _)
        | Column::Unsorted(title)) = self;
        title
    }

    /// Its name in a query.
    fn key(&self) -> String {
        self.title().to_lowercase().replace(' ', "_")
    }
}

pub struct DataTable<'a, Row> {
    query: &'a PageQuery,
    columns: Vec<Column<Row>>,
    sort_parameter: String,
    page_parameter: String,
    /// The column that the query asks for, and whether in descending order. Otherwise the rows keep their own order.
    sorting: Option<(usize, bool)>,
}

impl<'a, Row> DataTable<'a, Row> {
    /// `prefix` goes before the parameters `sort` and `page`, where a page has several tables.
    pub fn new(query: &'a PageQuery, prefix: &str, columns: Vec<Column<Row>>) -> DataTable<'a, Row> {
        let (sort_parameter, page_parameter) = (format!("{prefix}sort"), format!("{prefix}page"));
        let sorting = query.get(&sort_parameter).and_then(|wanted| {
            let position =
                columns.iter().position(|column| column.key() == wanted.trim_start_matches('-'))?;
            Some((position, wanted.starts_with('-')))
        });
        DataTable { query, columns, sort_parameter, page_parameter, sorting }
    }

    pub fn is_sorted_by_text(&self) -> bool {
        self.sorting.is_some_and(|(position, _)| matches!(self.columns[position], Column::Text(..)))
    }

    pub fn sort(&self, rows: &mut [Row]) {
        let Some((position, is_descending)) = self.sorting else { return };
        match self.columns[position] {
            Column::Text(_, text) => rows.sort_by_cached_key(|row| text(row).to_lowercase()),
            Column::Number(_, number) | Column::Time(_, number) => rows.sort_by_key(number),
            Column::Unsorted(_) => return,
        }
        if is_descending {
            rows.reverse();
        }
    }

    /// Which of so many rows are on the page that the query asks for.
    pub fn page_range(&self, row_count: usize) -> std::ops::Range<usize> {
        let wanted = self.query.get(&self.page_parameter).and_then(|text| text.parse().ok()).unwrap_or(1);
        let start = (wanted.clamp(1, row_count.div_ceil(PAGE_SIZE).max(1)) - 1) * PAGE_SIZE;
        start..row_count.min(start + PAGE_SIZE)
    }

    /// Sorts the rows, and shows one page of them. `cells` gives the content of a `tr`.
    pub fn show(&self, rows: &mut [Row], cells: impl Fn(&Row) -> Markup) -> Markup {
        self.sort(rows);
        self.show_sorted(rows, cells)
    }

    pub fn show_sorted(&self, rows: &[Row], cells: impl Fn(&Row) -> Markup) -> Markup {
        let range = self.page_range(rows.len());
        let number = range.start / PAGE_SIZE + 1;
        let link = |number: usize| self.query.changed(&[(&self.page_parameter, &number.to_string())]);
        let [first, last, total] =
            [range.start + 1, range.end, rows.len()].map(|it| count(it.try_into().unwrap_or(0)));
        html! {
            table.sortable {
                thead { tr { @for position in 0..self.columns.len() { (self.header(position)) } } }
                tbody { @for row in &rows[range.clone()] { tr { (cells(row)) } } }
            }
            @if rows.len() > PAGE_SIZE {
                div.pager {
                    span.quiet.small { (first) " to " (last) " of " (total) }
                    @if number > 1 { a.button.compact href=(link(number - 1)) { "Previous" } }
                    @if range.end < rows.len() { a.button.compact href=(link(number + 1)) { "Next" } }
                }
            }
        }
    }

    fn header(&self, position: usize) -> Markup {
        let column = &self.columns[position];
        if matches!(column, Column::Unsorted(_)) {
            return plain_header(column.title());
        }
        let is_descending = self.sorting.filter(|(sorted, _)| *sorted == position).map(|(_, it)| it);
        let will_descend =
            is_descending.map_or(!matches!(column, Column::Text(..)), |is_descending| !is_descending);
        let next = format!("{}{}", if will_descend { "-" } else { "" }, column.key());
        let order = is_descending.map(|is_descending| if is_descending { "descending" } else { "ascending" });
        html! {
            th.sorts.number[matches!(column, Column::Number(..))] scope="col" aria-sort=[order] {
                a href=(self.query.changed(&[(&self.sort_parameter, &next), (&self.page_parameter, "")])) { (column.title()) }
            }
        }
    }
}
