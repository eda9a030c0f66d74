//! `man`: the list of the caller's tools by category, or one tool's page.

use futures_util::future::BoxFuture;

use super::arguments::ToolArguments;
use super::hints::no_such_tool;
use super::local_tool::{LocalCall, LocalTool};
use crate::call::{Code, Failure};
use crate::catalog::ToolNeed;
use crate::config::Discovery;
use crate::manual::{self, ToolDoc};
use crate::snapshot::CatalogView;
use crate::wire::json::Object;
use crate::wire::revision::{ListKind, content};

pub struct Man;

impl LocalTool for Man {
    fn definition(&self) -> &'static str {
        include_str!("definitions/man.json")
    }

    fn need(&self) -> ToolNeed {
        ToolNeed::Nothing
    }

    fn run<'a>(
        &self,
        LocalCall { context, arguments, .. }: LocalCall<'a>,
    ) -> BoxFuture<'a, Result<Object, Failure>> {
        Box::pin(async move {
            let arguments =
                ToolArguments::read(arguments, &["tool", "category"], context.request.client.door)?;
            let category = arguments.text("category")?;
            let tool_name = arguments.text("tool")?;
            let view = context.full_view(&[ListKind::Tools]).await;
            Ok(match tool_name {
                Some(name) => page(&view, &name),
                None => overview(&view, category.as_deref()),
            })
        })
    }
}

fn page(view: &CatalogView<'_>, name: &str) -> Object {
    match view.find_tool_for_model(name) {
        Some(row) => {
            // Signatures point here for what they leave out, and scripts need it.
            let shows_result = view.discovery() == Discovery::Compact || view.runs_scripts();
            content::text_result(&manual::page(&ToolDoc::of(&row.entry, Some(view.caller)), shows_result))
        }
        None => no_such_tool(view, name),
    }
}

fn overview(view: &CatalogView<'_>, category: Option<&str>) -> Object {
    let rows = view.tools_for_model();
    let tools: Vec<_> = rows.map(|row| ToolDoc::of(&row.entry, Some(view.caller))).collect();
    match manual::overview(&tools, category) {
        Ok(text) => content::text_result(&text),
        Err(no_such_category) => Failure::new(Code::NotFound, no_such_category).to_result(),
    }
}
