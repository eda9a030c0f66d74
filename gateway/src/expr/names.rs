//! Checks the names in an expression at load, since CEL has no type check.

use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr, LiteralValue};

use super::variables::{ARGS, CALLER, VARIABLE_NAMES, Variables};
use crate::util::suggest::did_you_mean;

const TOOL_FIELDS: [&str; 6] = ["name", "upstream", "upstream_name", "read_only", "destructive", "labels"];
/// Identifiers that CEL itself defines, and which are therefore not variables: type names and function namespaces.
const TYPES: &[&str] = &[
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional",
    "string",
    "strings",
    "type",
    "uint",
];
#[rustfmt::skip]
const FUNCTIONS: &[&str] = &[
    "bool", "bytes", "double", "dyn", "int", "string", "type", "uint", "size", "contains", "startsWith", "endsWith",
    "matches", "hasValue", "value", "or", "orValue", "of", "ofNonZeroValue", "none", "charAt", "format", "indexOf",
    "join", "lastIndexOf", "lowerAscii", "upperAscii", "quote", "replace", "reverse", "split", "substring", "trim",
];

/// The variables and fields that an expression names.
#[derive(Default)]
pub struct ReferencedNames {
    pub variables: Variables,
    /// Every field name on a path that starts at `args` or at a loop's variable.
    pub arguments: Vec<String>,
    /// Every field name on a path that starts at `caller`.
    claims: Vec<String>,
    /// The patterns that are given to `matches` as literals.
    pub patterns: Vec<String>,
    /// The literals that are looked for in `seen` or `tool.labels`.
    pub labels: Vec<String>,
}

impl ReferencedNames {
    pub fn of(expression: &IdedExpr) -> Result<ReferencedNames, String> {
        let mut names = ReferencedNames::default();
        names.visit(expression, &mut Vec::new())?;
        Ok(names)
    }

    /// Whether a missing `key` is one of the caller's claims. When in doubt the answer is yes, which
    /// refuses the call.
    pub fn may_be_claim(&self, key: &str) -> bool {
        let named = |names: &[String]| names.iter().any(|name| name == key);
        named(&self.claims)
            || self.variables & CALLER != 0 && !(self.variables & ARGS != 0 && named(&self.arguments))
    }

    /// `bound` holds the variables of the loops that enclose `node`.
    fn visit(&mut self, node: &IdedExpr, bound: &mut Vec<String>) -> Result<(), String> {
        let loose_path = path(node, PathSyntax::Loose);
        if let Some([root, .., last]) = loose_path.as_deref() {
            match root.as_str() {
                "args" => self.arguments.push(last.clone()),
                "caller" => self.claims.push(last.clone()),
                _ if bound.contains(root) => self.arguments.push(last.clone()),
                _ => {}
            }
        }
        // A field of a computed value, such as `args.items.filter(...)[0].amount`, may be an argument's too.
        if let (Expr::Select(select), None) = (&node.expr, &loose_path) {
            self.arguments.push(select.field.clone());
        }
        if let Some([root, field]) = loose_path.as_deref()
            && root == "tool"
            && !bound.contains(root)
            && !TOOL_FIELDS.contains(&field.as_str())
        {
            return Err(format!("`tool` has no `{field}`{}", did_you_mean(field, TOOL_FIELDS)));
        }
        let asks_for_label = match &node.expr {
            Expr::Select(select) => is_seen(&select.operand),
            Expr::Call(call) => call.func_name == "contains" && call.target.as_deref().is_some_and(is_seen),
            _ => false,
        };
        if asks_for_label && !bound.iter().any(|name| name == "seen") {
            return Err("`seen` is a list; test it as in 'private' in seen".into());
        }
        let mut children: Vec<&IdedExpr> = Vec::new();
        let outer_bound = bound.len();
        match &node.expr {
            // Names that start with `@` are CEL's own, made when it expands a macro.
            Expr::Ident(name)
                if name.starts_with('@') || bound.contains(name) || TYPES.contains(&name.as_str()) => {}
            Expr::Ident(name) => match VARIABLE_NAMES.iter().position(|known| known == name) {
                Some(bit) => self.variables |= 1 << bit,
                None => {
                    return Err(format!("unknown variable `{name}`{}", did_you_mean(name, VARIABLE_NAMES)));
                }
            },
            Expr::Call(call) => {
                if let ("@in", [IdedExpr { expr: Expr::Literal(LiteralValue::String(key)), .. }, within]) =
                    (&*call.func_name, &call.args[..])
                {
                    match path(within, PathSyntax::Loose).as_deref() {
                        // `"key" in args` names a field too.
                        Some([root, ..]) if root == "args" || bound.contains(root) => {
                            self.arguments.push(key.to_string())
                        }
                        Some(steps) if steps == ["seen"] || steps == ["tool", "labels"] => {
                            self.labels.push(key.to_string())
                        }
                        _ => {}
                    }
                }
                let name = call.func_name.rsplit('.').next().unwrap_or_default();
                if let (
                    "matches",
                    Some(IdedExpr { expr: Expr::Literal(LiteralValue::String(pattern)), .. }),
                ) = (name, call.args.last())
                {
                    self.patterns.push(pattern.to_string());
                }
                if name.starts_with(char::is_alphabetic) && !FUNCTIONS.contains(&name) {
                    return Err(format!(
                        "unknown function `{name}`{}",
                        did_you_mean(name, FUNCTIONS.iter().copied())
                    ));
                }
                children.extend(call.target.as_deref().into_iter().chain(&call.args));
            }
            Expr::Comprehension(comprehension) => {
                self.visit(&comprehension.iter_range, bound)?;
                bound.extend(
                    [comprehension.iter_var.clone(), comprehension.accu_var.clone()]
                        .into_iter()
                        .chain(comprehension.iter_var2.clone()),
                );
                children.extend([
                    &comprehension.accu_init,
                    &comprehension.loop_cond,
                    &comprehension.loop_step,
                    &comprehension.result,
                ]);
            }
            Expr::List(list) => children.extend(&list.elements),
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        children.extend([&entry.key, &entry.value]);
                    }
                }
            }
            Expr::Select(select) => children.push(&select.operand),
            _ => {}
        }
        children.into_iter().try_for_each(|node| self.visit(node, bound))?;
        bound.truncate(outer_bound);
        Ok(())
    }
}

fn is_seen(node: &IdedExpr) -> bool {
    matches!(&node.expr, Expr::Ident(name) if name == "seen")
}

/// `a.b["c"]` as `[a, b, c]`.
pub fn field_path(node: &IdedExpr) -> Option<Vec<String>> {
    path(node, PathSyntax::Exact)
}

/// Which expressions count as a field path.
#[derive(Clone, Copy, PartialEq)]
enum PathSyntax {
    /// Only `a.b` and `a["b"]`, whose value is the field's.
    Exact,
    /// Also `has(a.b)`, `a.?b` and `a[0].b`, which name the field.
    Loose,
}

fn path(node: &IdedExpr, syntax: PathSyntax) -> Option<Vec<String>> {
    let loose = syntax == PathSyntax::Loose;
    let (parent, field) = match &node.expr {
        Expr::Ident(name) => return Some(vec![name.clone()]),
        Expr::Select(select) if loose || !select.test => (&*select.operand, select.field.clone()),
        Expr::Call(call)
            if call.func_name == "_[_]" || loose && matches!(&*call.func_name, "_?._" | "_[?_]") =>
        {
            match &call.args[..] {
                [parent, IdedExpr { expr: Expr::Literal(LiteralValue::String(key)), .. }] => {
                    (parent, key.to_string())
                }
                [parent, _] if loose => return path(parent, syntax),
                _ => return None,
            }
        }
        _ => return None,
    };
    let mut path = path(parent, syntax)?;
    path.push(field);
    Some(path)
}
