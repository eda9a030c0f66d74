//! What a built-in tool must provide.

use futures_util::future::BoxFuture;

use crate::call::Failure;
use crate::catalog::ToolNeed;
use crate::pipeline::CallContext;
use crate::snapshot::CatalogView;
use crate::telemetry::traces::TraceContext;
use crate::wire::json::{Json, Object};

/// A call that has passed the pipeline's checks, once the gateway has finished starting up.
pub struct LocalCall<'a> {
    pub context: &'a CallContext,
    pub arguments: Option<&'a Json>,
    /// The parent of the spans of any calls that the tool makes.
    pub trace: Option<TraceContext>,
}

pub trait LocalTool: Sync {
    /// The JSON text of its MCP definition.
    fn definition(&self) -> &'static str;

    /// Fits the definition to one caller, at one endpoint.
    fn adapt_definition(&self, definition: Json, _view: &CatalogView<'_>) -> Json {
        definition
    }

    fn need(&self) -> ToolNeed;

    fn run<'a>(&self, call: LocalCall<'a>) -> BoxFuture<'a, Result<Object, Failure>>;
}
