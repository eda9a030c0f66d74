//! One CEL expression.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError};
use serde_json::Value;

use super::compile::Compile;
use super::data::{self, Scope};
use super::names::{self, ReferencedNames};
use super::optimize::OptimizedExpr;
use super::patterns;
use super::variables::{CALLER, Variables};
use crate::util::marks;
use crate::wire::json::Json;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    // Adding to a fresh standard library can't conflict.
    let _ = env.add_extension(cel::extensions::strings);
    patterns::add_to(&mut env);
    Arc::new(env)
});
static ROOT_CONTEXT: LazyLock<Context<'static, 'static>> = LazyLock::new(|| Context::with_env(ENV.clone()));

/// Why an expression has no value.
#[derive(Debug, Clone, PartialEq)]
pub enum EvalError {
    /// The caller lacks the claim with this name.
    MissingClaim(String),
    /// A field other than a claim is missing.
    Missing(String),
    /// Any other failure. The reason is fixed text, since values may be secret.
    Failed(&'static str),
}

impl fmt::Display for EvalError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            EvalError::MissingClaim(name) => write!(formatter, "the caller has no `{name}` claim"),
            EvalError::Missing(name) => write!(formatter, "`{name}` is missing"),
            EvalError::Failed(reason) => formatter.write_str(reason),
        }
    }
}

/// A compiled CEL expression, which is cheap to clone.
#[derive(Clone)]
pub struct Expr(Arc<CompiledExpr>);

struct CompiledExpr {
    program: OptimizedExpr,
    names: ReferencedNames,
    /// Keeps the patterns that `matches` is given compiled.
    _patterns: Vec<Arc<regex::Regex>>,
    /// Set if the expression is just a field path, whose value is read straight from the JSON bytes.
    path: Option<Vec<String>>,
}

impl Expr {
    /// `marked` is the source, with each substituted `${...}` value delimited as `util::marks` describes. Errors
    /// leave those values out.
    pub fn compile(marked: &str) -> Result<Expr, String> {
        let source = marks::as_literals(marked);
        let shown = marks::hide(marked);
        let program = match catch_unwind(|| ENV.compile(&source)) {
            Ok(Ok(program)) => program,
            Ok(Err(errors)) if shown == marked => {
                let reason = errors.errors.first().map_or("", |error| &error.msg);
                return Err(format!("`{}` is not valid CEL: {reason}", shown.trim()));
            }
            _ => return Err(format!("`{}` is not valid CEL", shown.trim())),
        };
        let names = ReferencedNames::of(program.expression())?;
        let patterns: Result<_, _> =
            names.patterns.iter().map(|pattern| patterns::compile(pattern)).collect();
        let patterns = patterns.map_err(|fault| format!("`{}` {fault}", shown.trim()))?;
        let path = names::field_path(program.expression());
        let program = OptimizedExpr::new(program.expression().clone(), &ROOT_CONTEXT);
        Ok(Expr(Arc::new(CompiledExpr { program, names, _patterns: patterns, path })))
    }

    pub fn variables(&self) -> Variables {
        self.0.names.variables
    }

    /// The fields of `args` that the expression names.
    pub fn argument_names(&self) -> &[String] {
        &self.0.names.arguments
    }

    /// The labels that the expression looks for by name.
    pub fn tested_labels(&self) -> &[String] {
        &self.0.names.labels
    }

    pub fn value(&self, scope: &Scope<'_>) -> Result<Json, EvalError> {
        let Some((root, fields)) = self.0.path.as_deref().and_then(<[String]>::split_first) else {
            return data::to_json(&self.run(scope)?).ok_or(EvalError::Failed("its value is not JSON"));
        };
        let data = scope.get(root).ok_or_else(|| EvalError::Missing(root.clone()))?;
        data.json().at(fields).ok_or_else(|| match root.as_str() {
            "caller" => EvalError::MissingClaim(fields.join(".")),
            _ => EvalError::Missing(format!("{root}.{}", fields.join("."))),
        })
    }

    /// Evaluates the expression as a condition.
    pub fn test(&self, scope: &Scope<'_>) -> Result<bool, EvalError> {
        match self.run(scope)? {
            cel::Value::Bool(flag) => Ok(flag),
            _ => Err(EvalError::Failed("its value is not true or false")),
        }
    }

    fn run(&self, scope: &Scope<'_>) -> Result<cel::Value, EvalError> {
        let result = catch_unwind(AssertUnwindSafe(|| self.0.program.evaluate(&ROOT_CONTEXT, scope)));
        result.map_err(|_| EvalError::Failed("it could not be evaluated"))?.map_err(|error| match error {
            ExecutionError::NoSuchKey(key) if self.0.names.may_be_claim(&key) => {
                EvalError::MissingClaim(key.to_string())
            }
            ExecutionError::NoSuchKey(key) | ExecutionError::UndeclaredReference(key) => {
                EvalError::Missing(key.to_string())
            }
            ExecutionError::IndexOutOfBounds(_) if self.variables() & CALLER != 0 => {
                EvalError::MissingClaim("long enough list".into())
            }
            ExecutionError::IndexOutOfBounds(_) => EvalError::Missing("a list item".into()),
            _ => EvalError::Failed("it met a value of a type that it can't use"),
        })
    }
}

impl Compile for Expr {
    fn compile_value(marked: &Value) -> Result<Expr, String> {
        match marked {
            Value::String(source) if source.trim_start().starts_with("{{") => {
                Err("this is a bare expression; remove the `{{ }}`".into())
            }
            Value::String(source) => Expr::compile(source),
            Value::Bool(flag) => Expr::compile(&flag.to_string()),
            _ => Err("expected a CEL expression, as text".into()),
        }
    }

    fn used_variables(&self) -> Variables {
        self.variables()
    }
}
