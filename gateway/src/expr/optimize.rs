//! Rewrites a parsed expression into one with the same value, which the cel crate evaluates with fewer allocations.

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::{Context, IdedExpr, Value};

use super::data::Scope;
use super::variables::VARIABLE_NAMES;

/// No source text can spell a name that starts with this.
const CONSTANT_PREFIX: &str = "@constant";

pub struct OptimizedExpr {
    tree: IdedExpr,
    /// The lists that were built at load. `tree` names each by `CONSTANT_PREFIX` and its index.
    constants: Vec<Box<dyn Val>>,
}

impl OptimizedExpr {
    pub fn new(mut tree: IdedExpr, root: &Context<'_, '_>) -> OptimizedExpr {
        let mut constants = Vec::new();
        rewrite(&mut tree, root, &mut constants);
        OptimizedExpr { tree, constants }
    }

    pub fn evaluate(&self, root: &Context<'_, '_>, scope: &Scope<'_>) -> cel::ResolveResult {
        let resolver = ScopeWithConstants { scope, constants: &self.constants };
        let mut context = root.new_inner_scope();
        context.set_variable_resolver(&resolver);
        Value::resolve(&self.tree, &context)
    }
}

struct ScopeWithConstants<'a> {
    scope: &'a Scope<'a>,
    constants: &'a [Box<dyn Val>],
}

impl VariableResolver for ScopeWithConstants<'_> {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        match name.strip_prefix(CONSTANT_PREFIX) {
            Some(index) => Some(CowVal::Borrowed(&**self.constants.get(index.parse::<usize>().ok()?)?)),
            None => self.scope.resolve(name),
        }
    }
}

fn rewrite(node: &mut IdedExpr, root: &Context<'_, '_>, constants: &mut Vec<Box<dyn Val>>) {
    if is_field_of_variable(node) {
        return select_by_index(node);
    }
    if let Expr::Call(call) = &mut node.expr
        && let (operators::IN, [_, list]) = (&*call.func_name, &mut call.args[..])
        && let Some(value) = constant_list(list, root)
    {
        list.expr = Expr::Ident(format!("{CONSTANT_PREFIX}{}", constants.len()));
        constants.push(value);
    }
    for child in children(node) {
        rewrite(child, root, constants);
    }
}

/// Whether `node` is like `args.a.b`, or the variable itself.
fn is_field_of_variable(node: &IdedExpr) -> bool {
    match &node.expr {
        Expr::Ident(name) => VARIABLE_NAMES.contains(&name.as_str()),
        Expr::Select(select) => !select.test && is_field_of_variable(&select.operand),
        _ => false,
    }
}

/// Turns `args.a.b` into `args["a"]["b"]`. For the first, the crate looks for variables named `args.a.b` and `args.a` too.
fn select_by_index(node: &mut IdedExpr) {
    let Expr::Select(select) = &mut node.expr else { return };
    let mut operand = std::mem::take(&mut *select.operand);
    select_by_index(&mut operand);
    let field = Expr::Literal(LiteralValue::String(std::mem::take(&mut select.field).into()));
    let args = vec![operand, IdedExpr { id: node.id, expr: field }];
    node.expr = Expr::Call(CallExpr { func_name: operators::INDEX.into(), target: None, args });
}

/// The value of a list of literals, which the crate would build again at each evaluation.
fn constant_list(node: &IdedExpr, root: &Context<'_, '_>) -> Option<Box<dyn Val>> {
    let Expr::List(list) = &node.expr else { return None };
    if list.elements.iter().any(|item| !matches!(item.expr, Expr::Literal(_))) {
        return None;
    }
    Value::resolve(node, root).ok()?.try_into().ok()
}

fn children(node: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    match &mut node.expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => (map.entries.iter_mut())
            .filter_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => Some(&mut entry.value),
                EntryExpr::StructField(_) => None,
            })
            .collect(),
        // A loop's variable may hold an optional, whose fields and indexes differ. So one that is named like ours is left alone.
        Expr::Comprehension(looped) if !VARIABLE_NAMES.contains(&looped.iter_var.as_str()) => {
            vec![&mut looped.iter_range, &mut looped.loop_step]
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use cel::{Env, Program};

    use super::*;
    use crate::expr::Data;
    use crate::wire::json::Json;

    /// An error's own text names the operator, and is never shown. Only a missing key's name is.
    fn shown(result: cel::ResolveResult) -> Result<Value, Option<String>> {
        result.map_err(|error| match error {
            cel::ExecutionError::NoSuchKey(key) | cel::ExecutionError::UndeclaredReference(key) => {
                Some(key.to_string())
            }
            _ => None,
        })
    }

    #[test]
    fn a_rewritten_expression_has_the_same_value_or_error_for_any_arguments() {
        let sources = [
            "args.a",
            "args.a.b",
            "caller.sub",
            "has(args.a.b)",
            "args.?a.b.orValue(1)",
            "args.a in ['x', 1, 2.5, null, true, 3u]",
            "args.a in [] || args.a.b in ['x'] || args.a in [args.a]",
            "args.a.startsWith('x') ? args.a : {'k': args.a.b}.k",
            "args.a.exists(item, item in [1, 'x'] && args.a[0] == item)",
            "args.a.map(item, [item, args.a.size()])",
            "[optional.of(1)].map(args, args.a)",
        ];
        let values =
            ["null", "true", "1", "1.0", "3", "2.5", r#""x""#, "[]", r#"[1,"x"]"#, "{}", r#"{"b":"x"}"#];
        let env = Arc::new(Env::stdlib());
        let root = Context::with_env(env.clone());
        for source in sources {
            let program = env.compile(source).unwrap();
            let optimized = OptimizedExpr::new(program.expression().clone(), &root);
            for text in values.iter().flat_map(|value| [format!(r#"{{"a":{value}}}"#), (*value).into()]) {
                let args = Data::new(Json::parse(text.clone().into()).unwrap());
                let scope = Scope { args: Some(&args), ..Scope::default() };
                let mut context = root.new_inner_scope();
                context.set_variable_resolver(&scope);
                let expected = shown(program.execute(&context));
                assert_eq!(shown(optimized.evaluate(&root, &scope)), expected, "{source} with {text}");
            }
        }
    }

    #[test]
    fn fields_and_constant_lists_are_rewritten() {
        let tree = Program::compile("args.a.b in ['x', 'y']").unwrap().expression().clone();
        let optimized = OptimizedExpr::new(tree, &Context::default());
        assert_eq!(optimized.constants.len(), 1);
        assert!(!format!("{:?}", optimized.tree).contains("Select"));
    }
}
