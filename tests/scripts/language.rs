//! What a script can write, and what it is told when that is wrong.

use super::*;

#[test]
fn code_runs_in_each_form_that_models_write() {
    let gateway = serve("true", "", &tools());
    for code in [
        "return 1 + 1",
        "\u{feff}```js\r\nreturn 2\r\n```\r\n",
        "async () => { return 2 }",
        "```\n// Adds.\nasync () => 2;\n```",
        "async function main() { return await 2 }",
        "export default async function () { return 2 }",
        "(async () => { return 2 })();",
        "function two() { return 2 }\nreturn two() // done",
        "const input = 2, tools = 0; for (x of [1]) return input",
    ] {
        assert_eq!(returned(&run(&gateway, code)), "2", "{code}");
    }
    let with_input = json!({"code": "async ({n}) => n + input.n", "input": {"n": 1}});
    assert_eq!(returned(&gateway.client_as(LEGACY, "alice").call("run_script", with_input)), "2");
}

#[test]
fn a_syntax_error_makes_no_call_and_lines_are_the_models_own() {
    let server = tools();
    let gateway = serve("true", "", &server);
    let reply = run(&gateway, "await tools.a__write();\nconst n: number = 1;");
    for part in ["on line 2: const n: number", "JavaScript, not TypeScript", "No call was made"] {
        assert_has(reply.fails("invalid_arguments"), part);
    }
    assert!(server.calls().is_empty());
    assert_has(failure(&run(&gateway, "```js\n\nnull.x\n```")), "TypeError on line 3");
    assert_has(
        failure(&run(&gateway, "1;\nawait tools.a__fail()")),
        "ToolError (a__fail, tool_error) on line 2: Out of stock",
    );
}

#[test]
fn a_value_is_the_structure_or_the_parsed_text_or_the_blocks() {
    let server = tools();
    server.tool("json", |call| call.text("[1, 2]")).tool("words", |call| call.text("Hello"));
    server.tool("image", |call| {
        call.reply(json!({"content": [{"type": "image", "data": "AA==", "mimeType": "image/png"}]}))
    });
    let code = "return [await tools.a__read({n: 1}), await tools.a__json(), await tools.a__words(),
        (await tools.a__image())[0].type, (await call('a__words')).content[0].text]";
    assert_eq!(
        returned(&run(&serve("true", "", &server), code)),
        r#"[{"n":1},[1,2],"Hello","image","Hello"]"#
    );
}

#[test]
fn a_long_integer_passes_from_a_result_to_arguments_unchanged() {
    let server = tools();
    server.tool("id", |call| {
        call.text(
            r#"{"id": 123456789012345678901234567890, "low": -9007199254740993, "x": 0.12345678901234567}"#,
        )
    });
    let code = "const got = await tools.a__id(); await tools.a__write({...got, given: input.n, text: `${got.id}`}); return got.low";
    let arguments = format!(r#"{{"code":{},"input":{{"n":9007199254740995}}}}"#, json!(code));
    let reply = serve("true", "", &server).client_as(MODERN, "alice").call("run_script", arguments);
    assert_eq!(returned(&reply), "-9007199254740993");
    let sent = &server.calls()[1].body;
    for part in [
        r#""id":123456789012345678901234567890"#,
        r#""given":9007199254740995"#,
        r#""text":"123456789012345678901234567890""#,
    ] {
        assert_has(sent, part);
    }
}

#[test]
fn what_json_lacks_is_returned_legibly_and_no_return_is_said() {
    let gateway = serve("true", "", &tools());
    let code = "return [new Map([['a', 1]]), new Set([1]), new RangeError('far'), 2n ** 70n, new Date(0), `${new Date(0)}`.length > 9]";
    let expected = r#"[{"a":1},[1],{"name":"RangeError","message":"far"},1180591620717411303424,"1970-01-01T00:00:00.000Z",true]"#;
    assert_eq!(returned(&run(&gateway, code)), expected);
    assert_has(failure(&run(&gateway, "const a = {}; a.a = a; return a")), "can't be written as JSON");
    assert_has(failure(&run(&gateway, "await new Promise(() => {})")), "nothing will resolve");

    let silent = run(&gateway, "console.log('so far', {n: 1}); await sleep(1)");
    assert_eq!(returned(&silent), "null");
    assert_has(notes(&silent), "returned nothing");
    assert_has(notes(&silent), "so far {\"n\":1}");
    assert_has(notes(&run(&gateway, "")), "returned nothing");
}

#[test]
fn names_are_never_mangled_and_the_languages_own_call_nothing() {
    let server = tools();
    let gateway = serve("true", "", &server);
    let code = "await tools['a__a-b'](); await tools.a__a_b(); await tools; JSON.stringify(tools);
        return [typeof tools.then, typeof tools.constructor]";
    assert_eq!(returned(&run(&gateway, code)), r#"["undefined","undefined"]"#);
    assert_eq!(called(&server), ["a-b", "a_b"]);
}

#[test]
fn after_a_type_error_the_reply_has_the_shapes_of_the_last_results() {
    let code = "const made = await tools.a__write({order: {lines: [{sku: 'A', count: 2}]}}); return made.lines.length";
    let text = failure(&run(&serve("true", "", &tools()), code));
    assert_has(text, "1. a__write: {order: {lines: {sku: string, count: number}[1]}}");
}

#[test]
fn no_state_passes_between_scripts() {
    let gateway = serve("true", "", &tools());
    run(&gateway, "globalThis.left = 1; Object.prototype.behind = 1").ok();
    assert_eq!(
        returned(&run(&gateway, "return [typeof left, typeof ({}).behind]")),
        r#"["undefined","undefined"]"#
    );
    let missing = "return [typeof ask, typeof std, typeof os, typeof require, typeof fetch].join()";
    assert_eq!(returned(&run(&gateway, missing)), json!(["undefined"; 5].join(",")).to_string());
    failure(&run(&gateway, "await import('os')"));
}

#[test]
fn what_models_often_write_works_or_gets_a_hint() {
    let server = tools();
    let gateway = serve("true", "", &server);
    for code in [
        "async function main() {\n  return 7;\n}\nmain();",
        "const main = async () => 7;\nmain().catch(console.error);",
        "console.table([1]); return await new Promise(done => setTimeout(done, 1, 7))",
    ] {
        assert_eq!(returned(&run(&gateway, code)), "7");
    }
    for (code, hint) in [
        ("await tools.write()", "Did you mean: a__write"),
        ("await tools.a.write()", "by its whole name"),
        ("await a__write()", "by its whole name"),
        ("throw null", "It threw null"),
        ("throw new Error('out of memory')", "Error on line 1: out of memory"),
    ] {
        assert_has(failure(&run(&gateway, code)), hint);
    }
    let with_text = json!({"code": "return input.a", "input": r#"{"a": 1}"#});
    gateway.client_as(MODERN, "alice").call("run_script", with_text).fails("invalid_arguments");
}
