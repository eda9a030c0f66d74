//! A tool's form, posted by a browser that runs no script.

use super::kit::*;

const ORDER_PAGE: &str = "/console/tools/a__order";

/// A tool with each kind of field. It gives its arguments back, with a line of text and an image.
pub fn define_order(server: &Mcp) {
    let line = json!({"type": "object", "required": ["sku"], "properties": {
        "sku": {"type": "string"}, "count": {"type": "integer", "minimum": 1},
    }});
    let schema = json!({"type": "object", "required": ["customer", "speed"], "properties": {
        "customer": {"type": "object", "required": ["name"], "properties": {
            "name": {"type": "string", "description": "As on the invoice."}, "is_new": {"type": "boolean"},
        }},
        "speed": {"enum": ["standard", "express"]},
        "lines": {"type": "array", "items": line},
        "label": {"type": "string", "contentEncoding": "base64"},
        "budget": {"type": "number"},
    }});
    let pixel =
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    server.define(json!({"name": "order", "description": "Orders goods.", "inputSchema": schema}), move |call| {
        let content = json!([{"type": "text", "text": "Ordered."}, {"type": "image", "mimeType": "image/png", "data": pixel}]);
        let arguments = call.params["arguments"].clone();
        call.reply(json!({"content": content, "structuredContent": arguments}));
    });
}

fn start_with_order(changes: Value) -> (Company, UserAgent) {
    let company = plan(Database::Sqlite, changes);
    define_order(&company.server);
    let company = company.started();
    let ann = company.browser("ann");
    (company, ann)
}

/// The bytes of the arguments in the upstream's last call.
fn sent(company: &Company) -> String {
    raw_at(&company.server.calls().pop().unwrap().body, &["params", "arguments"]).unwrap()
}

#[test]
fn the_form_sends_what_was_typed_and_leaves_out_what_was_not() {
    let (company, ann) = start_with_order(json!({}));
    let typed = [
        ("args/customer/name", "Zoë"),
        ("args/speed", r#""express""#),
        ("count:args/lines", "3"),
        ("args/lines/0/sku", "007"),
        ("args/lines/2/sku", "B"),
        ("args/lines/2/count", " 123456789012345678901234567890 "),
        ("args/budget", "1.0"),
    ];
    let page = ann.submit(&ann.open(ORDER_PAGE), "Call tool", &typed);
    assert_has(&page.text, "data:image/png;base64,");
    let lines = r#"[{"sku":"007"},{"sku":"B","count":123456789012345678901234567890}]"#;
    let expected =
        format!(r#"{{"customer":{{"name":"Zoë"}},"speed":"express","lines":{lines},"budget":1.0}}"#);
    assert_eq!(sent(&company), expected);
    assert_eq!(logged(&company, &["--sub", "ann"], 1)[0]["door"], "console");
}

#[test]
fn each_error_is_beside_its_field_and_nothing_is_called() {
    let (company, ann) = start_with_order(json!({}));
    let typed = [
        ("count:args/lines", "2"),
        ("args/lines/1/sku", "A"),
        ("args/lines/1/count", "0"),
        ("args/budget", "1,5"),
    ];
    let page = ann.submit(&ann.open(ORDER_PAGE), "Call tool", &typed);
    for field in ["customer/name", "speed", "lines/1/count", "budget"] {
        assert_has(&page.text, format!(r#"<div id="notes:args/{field}"><p class="field-error">"#));
    }
    assert_has(&page.text, r#"value="1,5""#);
    assert!(company.server.calls().is_empty());
}

#[test]
fn raw_json_starts_from_the_form_and_is_sent_as_it_is() {
    let (company, ann) = start_with_order(json!({}));
    let editor = ann.submit(&ann.open(ORDER_PAGE), "Edit as JSON", &[("args/customer/name", "Zoë")]);
    assert_has(&editor.text, "&quot;name&quot;: &quot;Zoë&quot;");
    for wrong in ["{", "[]"] {
        assert_has(&ann.submit(&editor, "Call tool", &[("json", wrong)]).text, "json-error");
    }
    let beyond_the_form = r#"{"speed":null,"more":[1.0]}"#;
    ann.submit(&editor, "Call tool", &[("json", beyond_the_form)]);
    assert_eq!((&*sent(&company), company.server.calls().len()), (beyond_the_form, 1));
}

#[test]
fn a_call_from_the_form_meets_the_same_rules_and_passes_on_no_cookie() {
    let rules = [
        json!({"confirm": "a__payroll"}),
        json!({"approve": "a__refund"}),
        json!({"deny": "a__fail", "when_args": "true", "message": "Not on Fridays."}),
    ];
    let (company, ann) = start_with_order(json!({"policy": policy(rules), "approvals": {"wait": "1m"}}));
    let press = |tool: &str| ann.submit(&ann.open(&format!("/console/tools/{tool}")), "Call tool", &[]);
    assert_has(&press("a__fail").text, "Not on Fridays.");
    assert_has(&press("a__refund").text, pending_request(&company));
    let question = press("a__payroll");
    assert_has(&ann.submit(&question, "Decline", &[]).text, "tag bad");
    assert!(company.server.calls().is_empty());

    assert_has(&ann.submit(&press("a__payroll"), "Accept", &[]).text, r#"tag good">ok<"#);
    let request = pending_request(&company);
    approve(&company, "ann", &request);
    assert_has(&ann.submit(&ann.open(&request), "Make the call", &[]).text, r#"tag good">ok<"#);
    assert!(company.server.requests().iter().all(|request| request.header("cookie").is_empty()));
}

#[test]
fn a_user_has_the_scopes_in_the_console_that_a_client_of_theirs_could_get() {
    let login = json!({"login": {"scopes": "'eng' in caller.groups ? ['read', 'write'] : ['read']"}});
    let (company, ann) =
        start_with_order(json!({"auth": login, "policy": [{"allow": "*", "scopes": "write"}]}));
    let press =
        |browser: &UserAgent| browser.submit(&browser.open("/console/tools/a__echo"), "Call tool", &[]);
    assert_has(&press(&ann).text, r#"tag good">ok<"#);
    assert_has(&press(&company.browser("bob")).text, "insufficient_scope");
}

#[test]
fn reloading_a_result_does_not_repeat_a_write() {
    let company = start(Database::Postgres, json!({}));
    let ann = company.browser("ann");
    let form = ann.open("/console/tools/a__payroll");
    ann.submit(&form, "Call tool", &[]);
    let reloaded = ann.submit(&form, "Call tool", &[]);
    assert_has(&reloaded.text, "This form was sent before");
    assert_eq!(company.server.calls().len(), 1);
    ann.submit(&reloaded, "Call tool", &[]);
    assert_eq!(company.server.calls().len(), 2);
}
