//! Compiles a setting, and checks that it reads only the variables that exist where it is used.

use std::ops::Deref;

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use super::variables::{SEEN, VARIABLE_NAMES, Variables};
use crate::util::marks;

/// An expression or a template.
pub trait Compile: Sized {
    /// `marked` is a config value whose substituted parts are still delimited (see `util::marks`).
    fn compile_value(marked: &Value) -> Result<Self, String>;
    /// The variables that it reads.
    fn used_variables(&self) -> Variables;
}

/// An expression or template in a place where only `ALLOWED` variables exist.
#[derive(Clone)]
pub struct WithVariables<T, const ALLOWED: Variables>(pub T);

impl<T, const ALLOWED: Variables> Deref for WithVariables<T, ALLOWED> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Compile, const ALLOWED: Variables> WithVariables<T, ALLOWED> {
    pub fn compile(marked: &Value) -> Result<Self, String> {
        let compiled = T::compile_value(marked)?;
        let list = |set: Variables| {
            let names = VARIABLE_NAMES.iter().enumerate().filter(|(bit, _)| set & (1 << bit) != 0);
            names.map(|(_, name)| format!("`{name}`")).collect::<Vec<_>>().join(", ")
        };
        match compiled.used_variables() & !ALLOWED {
            0 => Ok(WithVariables(compiled)),
            SEEN => Err(format!(
                "`seen` can't be used here, only {}; a rule reads it in `when_args`",
                list(ALLOWED)
            )),
            others => Err(format!("{} can't be used here, only {}", list(others), list(ALLOWED))),
        }
    }
}

impl<'de, T: Compile, const ALLOWED: Variables> Deserialize<'de> for WithVariables<T, ALLOWED> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        WithVariables::compile(&marks::marked_value(deserializer)?).map_err(D::Error::custom)
    }
}
