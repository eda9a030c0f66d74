//! The tool settings for a REST upstream: `request`, `poll` and `response`.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::values::{CallTemplate, HeaderKey, HttpMethod, TimeSpan};
use crate::expr::{
    CALL_VARIABLES, CALLER, CREATED, Compile, Expr, HEADERS, REPLY_VARIABLES, Template, Variables,
    WithVariables,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RestRequest {
    /// The HTTP method. Default `POST` with a `body` or `form`, else `GET`.
    method: Option<HttpMethod>,
    /// Joined to the upstream's `url`. Each value stays one segment.
    pub path: Option<CallTemplate>,
    /// A map of query parameters. A list repeats its name.
    pub query: Option<CallTemplate>,
    /// More headers.
    #[serde(default)]
    pub headers: IndexMap<HeaderKey, CallTemplate>,
    /// Sent as JSON. A string goes as it is, if `headers` has another `Content-Type`.
    pub body: Option<CallTemplate>,
    /// A map of fields, sent URL-encoded in place of `body`.
    pub form: Option<CallTemplate>,
}

impl RestRequest {
    pub fn method(&self) -> http::Method {
        let by_default =
            if self.body.is_some() || self.form.is_some() { http::Method::POST } else { http::Method::GET };
        self.method.clone().map_or(by_default, |method| method.0)
    }

    pub(super) fn depends_on_caller(&self) -> bool {
        let parts = [&self.path, &self.query, &self.body, &self.form];
        parts.into_iter().flatten().chain(self.headers.values()).any(|template| reads_caller(&template.0))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Poll {
    /// What to get, as a template that may read `created`, and the `headers` of that reply.
    pub path: WithVariables<Template, { CALL_VARIABLES | CREATED | HEADERS }>,
    /// An expression that is true once the job is done.
    pub done: WithVariables<Expr, REPLY_VARIABLES>,
    /// An expression that is true once it has failed.
    pub failed: Option<WithVariables<Expr, REPLY_VARIABLES>>,
    /// The first wait. Default `500ms`.
    pub interval: Option<TimeSpan>,
    /// How much each wait grows. Default 1.5.
    pub factor: Option<f64>,
    /// The longest wait. Default `5s`.
    pub max_interval: Option<TimeSpan>,
    /// Takes the place of the call's `timeout`. Default `300s`.
    pub timeout: Option<TimeSpan>,
}

impl Poll {
    pub fn used_variables(&self) -> Variables {
        self.path.0.used_variables()
            | self.done.0.used_variables()
            | self.failed.as_deref().map_or(0, Compile::used_variables)
    }

    pub(super) fn depends_on_caller(&self) -> bool {
        self.used_variables() & CALLER != 0
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RestResponse {
    /// An expression that is true if the reply is an error.
    pub error_if: Option<WithVariables<Expr, REPLY_VARIABLES>>,
    /// An error's message.
    pub error: Option<WithVariables<Template, REPLY_VARIABLES>>,
    /// The result. A string is the text itself.
    pub result: Option<WithVariables<Template, REPLY_VARIABLES>>,
}

impl RestResponse {
    pub fn used_variables(&self) -> Variables {
        let templates = [&self.error, &self.result].into_iter().flatten();
        let of_condition = self.error_if.as_deref().map_or(0, Compile::used_variables);
        templates.fold(of_condition, |all, template| all | template.0.used_variables())
    }

    pub(super) fn depends_on_caller(&self) -> bool {
        self.error_if.as_deref().is_some_and(reads_caller) || self.result.as_deref().is_some_and(reads_caller)
    }
}

fn reads_caller(compiled: &impl Compile) -> bool {
    compiled.used_variables() & CALLER != 0
}
