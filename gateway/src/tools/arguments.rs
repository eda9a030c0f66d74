//! Reads a built-in tool's arguments, with errors that tell a model what to correct.

use crate::call::{Door, Failure};
use crate::wire::json::{Json, Object};

pub struct ToolArguments(Object);

impl ToolArguments {
    /// Refuses any argument that is not in `known`.
    pub fn read(arguments: Option<&Json>, known: &[&str], door: Door) -> Result<ToolArguments, Failure> {
        let mut arguments = match arguments.filter(|arguments| !arguments.is_null()) {
            Some(arguments) => arguments
                .object()
                .ok_or_else(|| Failure::invalid_arguments("`arguments` must be an object"))?,
            None => Object::new(),
        };
        if let Some(reason) = arguments.ambiguous_key_error(known) {
            return Err(Failure::invalid_arguments(&reason));
        }
        // Models write null for what they mean to leave out. A program at the REST door is held to the schema.
        if door != Door::Rest {
            arguments.retain(|_, value| !value.is_null());
        }
        if let Some((key, _)) = arguments.iter().find(|(key, _)| !known.contains(&&**key)) {
            return Err(Failure::invalid_arguments(&format!(
                "`{key:.100}` is unknown; this takes {}",
                known.join(if known.len() > 2 { ", " } else { " and " })
            )));
        }
        Ok(ToolArguments(arguments))
    }

    pub fn get(&self, name: &str) -> Option<&Json> {
        self.0.get(name)
    }

    /// The whole number `name`, which must be at least `least`.
    pub fn count(&self, name: &str, least: u8) -> Result<Option<usize>, Failure> {
        // Read as a float, since some models write `5.0`.
        match self.get(name).map(Json::read::<f64>) {
            None => Ok(None),
            Some(Some(count)) if count >= least.into() => Ok(Some(count as usize)),
            Some(_) => {
                Err(Failure::invalid_arguments(&format!("`{name}` takes a whole number, {least} or more")))
            }
        }
    }

    /// The string argument `name`. A blank string counts as left out, and any other type is an error.
    pub fn text(&self, name: &str) -> Result<Option<String>, Failure> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let text =
            value.as_str().ok_or_else(|| Failure::invalid_arguments(&format!("`{name}` takes a string")))?;
        Ok((!text.trim().is_empty()).then(|| text.into()))
    }
}
