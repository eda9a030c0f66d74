//! The four lists, which are served from the catalog.

use std::num::NonZeroUsize;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use super::unnamed::invoke_without_entry;
use crate::call::{CallResult, Door, Failure, Matching, Outcome};
use crate::config::Discovery;
use crate::config::files::digest as digest_of;
use crate::pipeline::{CallContext, Record, not_found};
use crate::snapshot::{CatalogRow, CatalogView};
use crate::tools::definition_for;
use crate::wire::json::{Json, Object};
use crate::wire::revision::ListKind;

pub async fn list(mut context: CallContext, kind: ListKind, record: &mut Record) -> CallResult {
    context.wait_until_settled().await;
    invoke_without_entry(&context, record, Box::pin(page(&context, kind))).await
}

/// The definition of the one tool that the request names, as the caller's list would have it.
pub async fn describe_tool(mut context: CallContext, record: &mut Record) -> CallResult {
    let name = context.request.params.str("name").unwrap_or_default().into_owned();
    context.wait_until_listed(ListKind::Tools, &name).await;
    let describe = async {
        let mut view = context.shared_view();
        if view.find(ListKind::Tools, &name).is_none() {
            context.add_catalogs_for(&mut view, ListKind::Tools, &name).await?;
        }
        let row = view.find_visible(ListKind::Tools, &name);
        let row = row.ok_or_else(|| not_found(context.request.method, ListKind::Tools, &name))?;
        Ok(Outcome::Result(definition_for(&view, row, false).object().unwrap_or_default()))
    };
    invoke_without_entry(&context, record, Box::pin(describe)).await
}

/// A digest that changes when the caller's list of this kind does.
pub(super) fn list_digest(view: &CatalogView<'_>, kind: ListKind) -> u64 {
    listed_rows(view, kind, 0).fold(0, |digest: u64, row| {
        let hidden_parameter_count = row.entry.parameters_hidden_from(view.caller).count() as u64;
        let own = if row.subject().is_built_in() {
            digest_of(&definition_for(view, row, false))
        } else {
            row.entry.digest
        };
        digest.rotate_left(5).wrapping_add(own).wrapping_add(hidden_parameter_count)
    })
}

/// Under `search` and `compact`, the tool list has only the built-in tools and those in `always_list`, except at the
/// REST door and in the console.
/// `skipped` is where the page starts among all rows, hidden ones too.
fn listed_rows<'a>(
    view: &'a CatalogView<'_>,
    kind: ListKind,
    skipped: usize,
) -> impl Iterator<Item = &'a CatalogRow> {
    let is_shortened = kind == ListKind::Tools
        && view.discovery() != Discovery::Full
        && !matches!(view.door, Door::Rest | Door::Console);
    let is_always_listed = |row: &CatalogRow| {
        row.subject().is_built_in()
            || view.always_list().is_some_and(|globs| row.subject().matches_globs(globs, Matching::Grant))
    };
    view.all_rows(kind)
        .skip(skipped)
        .filter(move |row| (!is_shortened || is_always_listed(row)) && view.sees(row))
}

async fn page(context: &CallContext, kind: ListKind) -> CallResult {
    let request = &context.request;
    let view = context.full_view(&[kind]).await;
    let cursor = match request.params.get("cursor").filter(|cursor| !cursor.is_null()) {
        Some(text) => Some(PageCursor::decode(text).ok_or_else(Failure::unknown_cursor)?),
        None => None,
    };
    // A page starts at the cursor's entry, so that paging doesn't judge the earlier ones again.
    let start = cursor.as_ref().map_or(0, |cursor| cursor.position);
    let found_at = cursor.and_then(|cursor| view.position_of_visible(kind, &cursor.name));
    let mut rows =
        listed_rows(&view, kind, found_at.unwrap_or(0)).skip(if found_at.is_some() { 0 } else { start });
    let page_size = match request.client.door {
        Door::Mcp => context.snapshot.config().page_size.map_or(usize::MAX, NonZeroUsize::get),
        Door::Rest | Door::Cli | Door::Console => usize::MAX,
    };
    let definition = |row| definition_for(&view, row, request.client.needs_object_schemas);
    let definitions: Vec<_> = rows.by_ref().take(page_size).map(definition).collect();
    let position = start.saturating_add(page_size);
    let next_cursor =
        rows.next().map(|row| PageCursor { position, name: row.subject().name.to_string() }.encode());
    let entries = Json::array(definitions.iter().map(|definition| &**definition));
    Ok(Outcome::Result(Object::new().with(kind.member(), entries).with_some("nextCursor", next_cursor)))
}

/// Names the next entry, so that a change between two pages skips nothing.
struct PageCursor {
    name: String,
    /// That entry's place in the caller's list, which serves if the entry is gone.
    position: usize,
}

impl PageCursor {
    fn encode(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(format!("1:{}:{}", self.position, self.name))
    }

    fn decode(cursor: &Json) -> Option<PageCursor> {
        let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(&*cursor.as_str()?).ok()?).ok()?;
        let (position, name) = text.strip_prefix("1:")?.split_once(':')?;
        Some(PageCursor { name: name.into(), position: position.parse().ok()? })
    }
}
