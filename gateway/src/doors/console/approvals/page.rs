//! One request's page, and the forms that approve, reject or withdraw it.

use axum::extract::Path;
use http::StatusCode;
use maud::{Markup, html};

use super::list::status_tag;
use crate::approvals::{self, Choice, Decided, Judge, RequestedArguments, Status, StoredRequest};
use crate::doors::console::error::{ConsoleResult, Diverted, OrUnavailable};
use crate::doors::console::frame::{APPROVALS, CALLS, Heading, confirmation, csrf_field, fact, form, panel};
use crate::doors::console::query::PageQuery;
use crate::doors::console::tools::page::call_fields;
use crate::doors::console::tools::tool_link;
use crate::doors::console::viewer::{ConsoleForm, Viewer};
use crate::doors::pages::widgets::{foreign_text, moment, whole_json_block};
use crate::doors::pages::{Notice, redirect};
use crate::net::offload;

const MAX_REASON_CHARS: usize = 1000;

/// A request that the viewer may see.
struct ViewedRequest {
    stored: StoredRequest,
    arguments: RequestedArguments,
    judge: Judge,
    is_own: bool,
    may_decide: bool,
}

/// Someone else's request gets the same answer as one that doesn't exist.
async fn viewed(viewer: &Viewer, id: &str) -> Result<ViewedRequest, Diverted> {
    let (site, store) = (&viewer.site, &viewer.accounts.store);
    let missing = || {
        let advice =
            "It may have ended over a week ago, or it is not yours to see. Check whom you are signed in as.";
        let notice = Notice::new(StatusCode::NOT_FOUND, "There is no such request", advice);
        Diverted::to(site, notice.leading_to("See your approvals", APPROVALS.path))
    };
    if !id.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(missing());
    }
    // The arguments may be long, and deeply nested.
    offload::leave_worker().await;
    let stored = approvals::load(store, id).await.or_unavailable(site)?.ok_or_else(missing)?;
    let arguments = approvals::load_arguments(store, id).await.or_unavailable(site)?.ok_or_else(missing)?;
    let judge = Judge::of_stored(&site.snapshot.runtime, &stored, &arguments);
    let is_own = stored.request.asker().id == viewer.account_holder().id;
    let may_decide = judge.may_decide(&viewer.caller);
    if !(is_own || may_decide || viewer.is_admin) {
        return Err(missing());
    }
    Ok(ViewedRequest { stored, arguments, judge, is_own, may_decide })
}

pub async fn show(viewer: Viewer, Path(id): Path<String>, query: PageQuery) -> ConsoleResult {
    let request = viewed(&viewer, &id).await?;
    let notice = html! {
        @match query.get("done") {
            Some("decided") if !request.stored.request.decisions.is_empty() => (confirmation("Your decision is saved.")),
            Some("late") => p.callout.warn role="alert" { "The request had changed by then, so nothing was saved." },
            _ => {},
        }
    };
    Ok(page(&viewer, &request, StatusCode::OK, notice, None))
}

pub async fn act(Path(id): Path<String>, ConsoleForm { viewer, fields }: ConsoleForm) -> ConsoleResult {
    let (site, request) = (&viewer.site, viewed(&viewer, &id).await?);
    // Any program on this machine can open a console that needs no sign-in, and that includes the agent.
    let holder = viewer.holder.as_ref().ok_or_else(|| {
        viewer
            .forbidden("Deciding takes a sign-in. Run `trunkline console`, and open the link that it prints.")
    })?;
    let reason = fields.only("reason").unwrap_or_default().trim().replace("\r\n", "\n");
    if reason.chars().count() > MAX_REASON_CHARS {
        return Ok(page(&viewer, &request, StatusCode::BAD_REQUEST, html! {}, Some(&reason)));
    }
    let decided = match fields.only("decision") {
        Some("withdraw") if request.is_own => {
            let is_done = approvals::withdraw(&viewer.accounts, request.stored).await.or_unavailable(site)?;
            return Ok(redirect(&site.link(&format!(
                "{}{}",
                approvals::page_path(&id),
                if is_done { "" } else { "?done=late" }
            ))));
        }
        Some(decision @ ("approve" | "reject")) => {
            let choice =
                Choice { holder, person: &viewer.caller, approves: decision == "approve", reason: &reason };
            approvals::decide(&site.snapshot.runtime, &viewer.accounts, &id, &choice)
                .await
                .or_unavailable(site)?
        }
        _ => Decided::NotAllowed,
    };
    let done = match decided {
        Decided::Done => "decided",
        Decided::TooLate => "late",
        Decided::NotAllowed => {
            return Err(viewer.forbidden("You are not among those who may decide this request."));
        }
    };
    Ok(redirect(&site.link(&format!("{}?done={done}", approvals::page_path(&id)))))
}

/// `long_reason` is one that was refused, which the form gets back.
fn page(
    viewer: &Viewer,
    viewed: &ViewedRequest,
    status: StatusCode,
    notice: Markup,
    long_reason: Option<&str>,
) -> axum::response::Response {
    let (stored, request) = (&viewed.stored, &viewed.stored.request);
    let asker = request.asker();
    let facts = html! {
        (fact("Asked by", html! {
            strong { (foreign_text(&asker.label())) }
            @if asker.signed_in { p.quiet.small { code { (foreign_text(&asker.id)) } } }
        }))
        @if let Some(client) = &request.client { (fact("Client", foreign_text(client))) }
        (fact("Upstream", html! { (request.tool.upstream) }))
        @for (name, value) in &request.headers { (fact("Header", html! { code { (name) ": " (foreign_text(value)) } })) }
        (fact("Asked", moment(stored.created_at)))
        @if stored.status.is_open() || stored.status == Status::Rejected { (fact("Expires", moment(stored.open_until))) }
        @for rule in &viewed.judge.rules {
            @if let Some(name) = &rule.settings.name { (fact("Rule", html! { (name) })) }
            @if let Some(reason) = rule.reason(request.seen.as_ref()) { (fact("Why", foreign_text(&reason))) }
        }
    };
    let arguments = html! { div.body { (whole_json_block(&viewed.arguments.shown)) } };
    let content = html! {
        (notice)
        @if request.follows_equal_call && stored.status == Status::Pending {
            p.callout.warn { "An equal call has already run, on an earlier approval. Approving this one runs it a second time." }
        }
        div.columns {
            (panel("Arguments", "Exactly what will be sent. An approval holds for these alone, and once.", arguments))
            (panel("The request", "", html! { dl.body.facts { (facts) } }))
        }
        (panel("Decision", "", html! { div.body.stack { (decision_part(viewer, viewed, long_reason)) } }))
    };
    let has_call_page =
        viewer.site.settings().call_log_retention().is_some() && (viewed.is_own || viewer.is_admin);
    let heading = Heading {
        title: &request.tool.name,
        summary: html! { (status_tag(stored.status)) " " (foreign_text(&asker.label())) (if stored.status.is_open() { " asks" } else { " asked" }) " to make this call." },
        actions: html! {
            @if has_call_page && stored.status == Status::Used {
                a.button href=(viewer.site.link(&format!("{}/{}", CALLS.path, request.call_id))) { "See the call" }
            }
        },
    };
    APPROVALS.show_item(viewer, status, &heading, content)
}

fn decision_part(viewer: &Viewer, viewed: &ViewedRequest, long_reason: Option<&str>) -> Markup {
    let stored = &viewed.stored;
    let path = approvals::page_path(&stored.id);
    let may_approve = stored.status == Status::Pending && !stored.was_approved_by(&viewer.caller);
    let choices = html! {
        div.stack {
            div.field {
                label for="reason" { "Reason " span.quiet { "(optional; the caller sees it if you reject)" } }
                textarea #reason name="reason" rows="2" maxlength=(MAX_REASON_CHARS)
                    aria-invalid=[long_reason.map(|_| "true")] aria-describedby=[long_reason.map(|_| "reason-error")] { (long_reason.unwrap_or_default()) }
                @if long_reason.is_some() { p #reason-error.field-error { "Keep it to " (MAX_REASON_CHARS) " characters." } }
            }
            div.actions {
                @if may_approve { button.primary name="decision" value="approve" { "Approve" } }
                button.danger name="decision" value="reject" { "Reject" }
            }
        }
    };
    let withdrawal = |text: &str| {
        form(viewer, &path, html! { button.compact name="decision" value="withdraw" { (text) } })
    };
    html! {
        // A pending request may hold the approval of someone who has been revoked since.
        @for decision in stored.request.decisions.iter().filter(|_| !stored.has_lost_approver || !stored.status.is_open()) {
            div.callout.(if decision.approves { "good" } else { "bad" }) {
                p { strong { (foreign_text(&decision.by)) } (if decision.approves { " approved it " } else { " rejected it " }) (moment(decision.at)) "." }
                @if !decision.reason.is_empty() { p.prose { (foreign_text(&decision.reason)) } }
            }
        }
        p { (what_follows(viewed)) }
        @if viewed.is_own && stored.status == Status::Approved && let Some(entered) = &viewed.arguments.entered {
            form method="post" action={ (tool_link(viewer, &stored.request.tool.name)) "#result" } {
                (csrf_field(viewer)) (call_fields(entered))
                button.primary name="action" value="call" { "Make the call" }
            }
        }
        @if viewer.holder.is_none() {
            @if stored.status.is_open() {
                p.callout { "To decide, run " code { "trunkline console" } " and open the link that it prints. That keeps an agent from approving its own call." }
            }
        } @else {
            @if viewed.may_decide && stored.status.is_open() { (form(viewer, &path, choices)) }
            @if viewed.is_own && stored.status.is_open() { (withdrawal("Withdraw this request")) }
            @if viewed.is_own && stored.status == Status::Rejected { (withdrawal("Let this call ask again")) }
        }
    }
}

fn what_follows(viewed: &ViewedRequest) -> &'static str {
    match viewed.stored.status {
        Status::Pending | Status::Approved if viewed.judge.rules.is_empty() => {
            "The config has changed, and this call needs no approval any more."
        }
        Status::Pending if viewed.stored.has_lost_approver => {
            "Someone who approved it has been revoked, so it needs a new decision."
        }
        Status::Pending if !viewed.stored.request.decisions.is_empty() => {
            "Another rule applies too, and it needs someone else's approval."
        }
        Status::Pending if viewed.may_decide => {
            "Nothing has run. If you approve, it runs as soon as its caller is waiting for it."
        }
        Status::Pending if viewed.is_own => "Someone else must decide. Send them this page's address.",
        Status::Pending => "It waits for someone whom the rule names.",
        Status::Approved => {
            "If its caller is waiting, it runs now. Otherwise it runs when they make the same call again."
        }
        Status::Rejected => "Nothing ran. The same call is refused until the request expires.",
        Status::Used => "The call was made, which used the approval up.",
        Status::Withdrawn => "Its caller withdrew it, and nothing ran.",
        Status::Replaced => {
            "The call's final arguments changed, or the rules did, so this request ended unused."
        }
        Status::Expired => "It expired, and nothing ran.",
    }
}
