//! Makes a function of a script's text, in the forms in which models write it. Every line keeps its number.

use rquickjs::context::EvalOptions;
use rquickjs::{Context, Ctx, Runtime, Value};

/// What a stack trace calls the script.
const FILE_NAME: &str = "script";
pub const MAX_STACK_SIZE: usize = 1 << 20;

pub fn evaluate<'js>(context: &Ctx<'js>, text: &str) -> rquickjs::Result<Value<'js>> {
    let mut options = EvalOptions::default();
    options.strict = false;
    options.filename = Some(FILE_NAME.into());
    context.eval_with_options(text, options)
}

/// The text of an async function that runs `code`, or the syntax error in `code`.
pub fn as_function(context: &Ctx<'_>, code: &str) -> Result<String, String> {
    // The engine takes no NUL byte, and the one place where it can stand is in a string.
    let code = without_fences(code).replace('\0', "\\x00");
    let code = returning_final_call(&code).unwrap_or(code);
    if starts_like_a_function(&code) {
        let expression = code.trim_end().trim_end_matches(';').replacen("export default ", "", 1);
        let called = format!(
            "(async function () {{ return (it => typeof it === 'function' ? it(input) : it)({expression}\n) }})"
        );
        if compile(context, &called, &code).is_ok() {
            return Ok(called);
        }
    }
    let function = format!("(async function () {{ {code}\n}})");
    compile(context, &function, &code).map(|()| function)
}

/// For a script in the config, which is parsed in the gateway's own process. None of it runs.
pub fn syntax_error(code: &str) -> Option<String> {
    let runtime = Runtime::new().ok()?;
    runtime.set_max_stack_size(MAX_STACK_SIZE / 4);
    Context::full(&runtime).ok()?.with(|context| as_function(&context, code).err())
}

/// The `throw` in front keeps any of the text from running, even if it closes the function early.
fn compile(context: &Ctx<'_>, function: &str, code: &str) -> Result<(), String> {
    let _ = evaluate(context, &format!("throw 0; {function}"));
    let Some(error) = context.catch().into_exception() else { return Ok(()) };
    let stack = error.stack().unwrap_or_default();
    let line = stack.split_once(&format!("{FILE_NAME}:")).and_then(|(_, rest)| {
        rest.split(|character: char| !character.is_ascii_digit()).next()?.parse::<usize>().ok()
    });
    let place = match line.map(|line| (line, code.lines().nth(line.saturating_sub(1)))) {
        Some((line, Some(text))) => format!(", on line {line}: {:.200}", text.trim()),
        _ => ", at its end".into(),
    };
    Err(format!("{}{place}", error.message().unwrap_or_default()))
}

/// Markdown's fences become blank lines.
fn without_fences(code: &str) -> String {
    let code = code.trim_start_matches('\u{feff}').trim_end();
    let (margin, fenced) = code.split_at(code.len() - code.trim_start().len());
    match fenced.strip_prefix("```").and_then(|rest| rest.strip_suffix("```")) {
        Some(inner) => format!("{margin}{}", inner.find('\n').map_or(inner, |end| &inner[end..])),
        None => code.into(),
    }
}

/// Models often define `main`, and end by calling it, with no `return`.
fn returning_final_call(code: &str) -> Option<String> {
    let (before, last_line) = code.trim_end().rsplit_once('\n')?;
    let (name, _) = last_line.trim_start_matches("await ").split_once("()")?;
    let is_defined = |line: &str| {
        let line = line.trim_start_matches("async ");
        line.starts_with(&format!("function {name}(")) || line.starts_with(&format!("const {name} = async"))
    };
    let ends_statement = before.trim_end().ends_with(['}', ';']);
    (ends_statement && before.lines().any(is_defined)).then(|| format!("{before}\nreturn {last_line}"))
}

fn starts_like_a_function(code: &str) -> bool {
    let first_line = code.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with("//"));
    let starts = ["async ", "async(", "function ", "function(", "(", "export default "];
    first_line.is_some_and(|line| starts.iter().any(|start| line.starts_with(start)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_names_the_line_as_it_was_written() {
        let error = syntax_error("```ts\nconst a = 1;\nconst b: number = 2;\n```").unwrap();
        assert!(error.ends_with("on line 3: const b: number = 2;"), "{error}");
        assert!(syntax_error("if (true) {").unwrap().ends_with("at its end"));
    }

    #[test]
    fn checking_runs_nothing() {
        assert_eq!(syntax_error("}); while (true) {} (function () {"), None);
        assert_eq!(syntax_error("return await tools.a({b: '\0'})"), None);
        assert!(syntax_error(&"(".repeat(100_000)).is_some());
    }
}
