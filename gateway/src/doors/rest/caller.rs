//! The signed-in caller of a REST request, through which a handler reaches the pipeline.

use axum::body::Body;
use axum::extract::FromRequestParts;
use http::Uri;
use http::request::Parts;

use crate::call::{ClientInfo, Code, Door, Failure, Outcome, Request, Steps};
use crate::config::Settings;
use crate::doors::body;
use crate::doors::refusal::Refusal;
use crate::doors::sign_in::{self, SignedIn};
use crate::doors::state::DoorState;
use crate::wire::json::{Json, Object};
use crate::wire::revision::{Method, serving};
use crate::wire::rpc;

/// An extractor that signs the caller in at the REST door. It gives a 404 if `rest.enabled` is off.
pub struct RestCaller {
    doors: DoorState,
    signed_in: SignedIn,
    uri: Uri,
}

/// How a request that did not fail has ended.
pub enum RestOutcome {
    Result(Object),
    /// The MCP task of a call that goes on as a job.
    Job(Object),
}

impl FromRequestParts<DoorState> for RestCaller {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, doors: &DoorState) -> Result<RestCaller, Refusal> {
        let snapshot = doors.gateway().snapshot();
        if !snapshot.config().rest.enabled {
            return Err(Refusal::no_such_path());
        }
        let signed_in = SignedIn::at_door(doors, snapshot, head, Door::Rest).await?;
        Ok(RestCaller { doors: doors.clone(), signed_in, uri: head.uri.clone() })
    }
}

impl RestCaller {
    pub fn settings(&self) -> &Settings {
        self.signed_in.snapshot.config()
    }

    /// The gateway's URL as this caller knows it.
    pub fn base_url(&self) -> String {
        self.doors.address.base_url(self.settings(), &self.signed_in.headers)
    }

    pub fn has_query(&self) -> bool {
        self.uri.query().is_some_and(|query| !query.is_empty())
    }

    /// Whether the request has `Prefer: respond-async` (RFC 7240), which asks for a job.
    pub fn prefers_async(&self) -> bool {
        let values = self.signed_in.headers.get_all("prefer").iter();
        values
            .flat_map(|value| value.to_str().unwrap_or_default().split([',', ';']))
            .any(|preference| preference.trim().eq_ignore_ascii_case("respond-async"))
    }

    /// Reads the request's JSON body. An empty body counts as `{}`.
    pub async fn read_json(&self, body: Body) -> Result<Json, Refusal> {
        let outline =
            body::read_json(&self.signed_in.caller, &self.signed_in.headers, body, &self.settings().limits)
                .await?;
        Ok(outline.map_or(Json::EMPTY_OBJECT, |outline| outline.json))
    }

    pub async fn call_tool(
        &self,
        name: Json,
        arguments: Option<Json>,
        as_job: bool,
    ) -> Result<RestOutcome, Refusal> {
        let params = Object::new().with("name", name).with_some("arguments", arguments);
        let mut request = self.request(Method::CallTool, params);
        request.continuation.task = as_job.then_some(Json::EMPTY_OBJECT);
        self.send(request).await
    }

    /// Runs a method other than a tool call, and gives the result or the task that it returns.
    pub async fn fetch(&self, method: Method, params: Object) -> Result<Object, Refusal> {
        let (RestOutcome::Result(found) | RestOutcome::Job(found)) =
            self.send(self.request(method, params)).await?;
        Ok(found)
    }

    fn request(&self, method: Method, params: Object) -> Request {
        let SignedIn { headers, address, .. } = &self.signed_in;
        let client = ClientInfo { address: *address, ..ClientInfo::plain(Door::Rest, headers.clone()) };
        Request::new(self.signed_in.caller.clone(), client, method, params)
    }

    async fn send(&self, request: Request) -> Result<RestOutcome, Refusal> {
        match self.doors.gateway().begin(self.signed_in.snapshot.clone(), request).end().await {
            Ok(Outcome::Result(result)) => Ok(RestOutcome::Result(serving::without_hop_fields(result))),
            Ok(Outcome::Task(task)) => Ok(RestOutcome::Job(task)),
            Ok(Outcome::RpcError(error)) => {
                let failure = Failure::new(Code::RpcError, rpc::error_message(&error));
                Err(Refusal::from(failure).member("error", error))
            }
            Ok(Outcome::NeedsInput { .. }) => {
                let advice = "This call needs input. Make it from an MCP client.";
                Err(Failure::new(Code::InputRequired, advice).into())
            }
            Err(failure) => {
                let challenge =
                    sign_in::scope_challenge(&self.doors, &self.signed_in.headers, self.uri.path(), &failure);
                Err(Refusal::from(failure).header(challenge))
            }
        }
    }
}
