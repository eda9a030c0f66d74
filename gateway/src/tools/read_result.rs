//! `read_result`: reads a part of a result that was too large to give whole.

use futures_util::future::BoxFuture;

use super::arguments::ToolArguments;
use super::local_tool::{LocalCall, LocalTool};
use crate::call::Failure;
use crate::catalog::ToolNeed;
use crate::kept_results::{self, PartQuery};
use crate::net::offload;
use crate::pipeline::open_kept_result;
use crate::wire::json::{Json, Object};
use crate::wire::revision::content;

const ARGUMENTS: [&str; 6] = ["handle", "path", "fields", "grep", "offset", "limit"];
/// One part takes at most this, or `large_results.over` if that is less.
const MAX_PART_LEN: usize = 16 << 10;
const MAX_FIELDS: usize = 100;

pub struct ReadResult;

impl LocalTool for ReadResult {
    fn definition(&self) -> &'static str {
        include_str!("definitions/read_result.json")
    }

    fn need(&self) -> ToolNeed {
        ToolNeed::KeptResults
    }

    fn run<'a>(
        &self,
        LocalCall { context, arguments, .. }: LocalCall<'a>,
    ) -> BoxFuture<'a, Result<Object, Failure>> {
        Box::pin(async move {
            let arguments = ToolArguments::read(arguments, &ARGUMENTS, context.request.client.door)?;
            let no_handle =
                || Failure::invalid_arguments("`handle` is required, as the large result gave it");
            let handle = arguments.text("handle")?.ok_or_else(no_handle)?;
            let over = context.shared_view().large_results().unwrap_or_default().over.0;
            let query = PartQuery {
                path: arguments.text("path")?.unwrap_or_default(),
                fields: fields(&arguments)?,
                grep: arguments.text("grep")?,
                offset: arguments.count("offset", 0)?,
                limit: arguments.count("limit", 1)?,
                max_len: over.min(MAX_PART_LEN),
            };
            let value = open_kept_result(context, handle.trim()).await?;
            offload::leave_worker().await;
            let part =
                kept_results::read_part(&value, &query).map_err(|why| Failure::invalid_arguments(&why))?;
            let blocks: Vec<_> =
                [Some(part.text), part.note].iter().flatten().map(|text| content::text_block(text)).collect();
            Ok(Object::new().with("content", Json::array(&blocks)))
        })
    }
}

/// Models also write the list as one string, with commas.
fn fields(arguments: &ToolArguments) -> Result<Vec<String>, Failure> {
    let Some(given) = arguments.get("fields") else { return Ok(Vec::new()) };
    let in_one_string = || Some(given.as_str()?.split(',').map(|name| name.trim().into()).collect());
    let fields =
        given.read::<Vec<String>>().or_else(in_one_string).filter(|fields| fields.len() <= MAX_FIELDS);
    let mut fields =
        fields.ok_or_else(|| Failure::invalid_arguments("`fields` takes a list of up to 100 names"))?;
    fields.retain(|name| !name.is_empty());
    Ok(fields)
}
