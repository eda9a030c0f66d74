//! The parameters of an input schema as a flat list, with nested fields under dotted paths.

use std::collections::VecDeque;

use indexmap::IndexMap;

use crate::wire::json::{Json, Object, pointer};

// Schemas come from upstreams, and may be huge or refer to themselves. So they are walked without recursion,
// and within these bounds.
const MAX_TOP_LEVEL: usize = 1000;
/// How many nested fields are listed, over all of a tool's arguments.
const MAX_NESTED: usize = 150;
const MAX_LEVELS: usize = 3;
/// How many schemas one `MergedSchema` holds.
const MAX_PARTS: usize = 64;

/// An argument of a tool, or a field inside one.
pub struct ToolParameter {
    /// The path from the arguments, as in `body.items[].name`.
    pub path: String,
    pub name: String,
    pub required: bool,
    pub schema: MergedSchema,
    /// The index among its siblings of each parent, and then of the parameter itself.
    sort_key: Vec<usize>,
}

impl ToolParameter {
    /// How many parents it has: zero for an argument of the tool itself.
    pub fn level(&self) -> usize {
        self.sort_key.len() - 1
    }
}

/// A schema, with those that it refers to or combines.
#[derive(Default)]
pub struct MergedSchema {
    parts: Vec<SchemaPart>,
}

struct SchemaPart {
    schema: Object,
    /// False for a branch of an `anyOf` or a `oneOf`.
    always_applies: bool,
}

impl MergedSchema {
    /// Several `schemas` are alternatives, as when the branches of a union each describe one field.
    fn of(schemas: Vec<Json>, root: &Object) -> MergedSchema {
        let mut parts = Vec::new();
        let is_only_one = schemas.len() == 1;
        let mut queue: VecDeque<_> = schemas.into_iter().map(|schema| (schema, is_only_one)).collect();
        while let Some((schema, always_applies)) = queue.pop_front()
            && parts.len() < MAX_PARTS
        {
            let Some(schema) = schema.object() else { continue };
            let target = schema.str("$ref").and_then(|reference| resolve(&reference, root));
            queue.extend(target.map(|target| (target, always_applies)));
            for (keyword, applies) in [("allOf", always_applies), ("anyOf", false), ("oneOf", false)] {
                let members = schema.get(keyword).into_iter().flat_map(Json::items);
                queue.extend(members.take(MAX_PARTS).map(|member| (member, applies)));
            }
            parts.push(SchemaPart { schema, always_applies });
        }
        MergedSchema { parts }
    }

    /// The value of `keyword` in each part that has it.
    pub fn values_of<'a>(&'a self, keyword: &'a str) -> impl Iterator<Item = &'a Json> {
        self.parts.iter().filter_map(move |part| part.schema.get(keyword))
    }

    pub fn description(&self) -> String {
        self.values_of("description").find_map(Json::as_str).unwrap_or_default().into_owned()
    }

    /// The JSON types that its parts name.
    pub fn type_names(&self) -> Vec<&'static str> {
        let declared: Vec<_> =
            self.values_of("type").flat_map(|kind| kind.items().chain([kind.clone()])).collect();
        let known = ["string", "integer", "number", "boolean", "object", "array", "null"];
        known.into_iter().filter(|name| declared.iter().any(|kind| kind.is_str(name))).collect()
    }

    /// The values of `enum` and `const`.
    pub fn choices(&self) -> impl Iterator<Item = Json> + '_ {
        self.values_of("enum").flat_map(Json::items).chain(self.values_of("const").cloned())
    }

    /// Whether a union also takes values that are not among `choices`.
    pub fn has_branch_without_choices(&self) -> bool {
        self.parts.iter().filter(|part| !part.always_applies).any(|SchemaPart { schema, .. }| {
            schema.get("type").is_some_and(|kind| !kind.is_str("null"))
                && !schema.has("enum")
                && !schema.has("const")
        })
    }

    fn required_names(&self) -> Vec<Json> {
        let unconditional = self.parts.iter().filter(|part| part.always_applies);
        let lists = unconditional.filter_map(|part| part.schema.get("required"));
        lists.flat_map(Json::items).take(MAX_TOP_LEVEL).collect()
    }
}

fn resolve(reference: &str, root: &Object) -> Option<Json> {
    let keys = pointer::keys_of_reference(reference)?;
    let (first, rest) = keys.split_first()?;
    root.get(first)?.at(rest)
}

/// A whole schema, in which its parts' references are resolved.
pub struct SchemaRoot {
    schema: Json,
    members: Object,
}

impl SchemaRoot {
    pub fn new(schema: &Json) -> SchemaRoot {
        SchemaRoot { schema: schema.clone(), members: schema.object().unwrap_or_default() }
    }

    pub fn whole(&self) -> MergedSchema {
        MergedSchema::of(vec![self.schema.clone()], &self.members)
    }

    pub fn fields_of(&self, schema: &MergedSchema) -> Vec<ToolParameter> {
        fields(schema, "", &[], 0, &self.members)
    }

    /// The schema of an array's items. It is empty for any other schema.
    pub fn items_of(&self, schema: &MergedSchema) -> MergedSchema {
        MergedSchema::of(schema.values_of("items").cloned().collect(), &self.members)
    }
}

pub struct Parameters {
    /// The parameters, each followed by its fields.
    pub list: Vec<ToolParameter>,
    /// Whether the schema has fields that the list leaves out.
    pub is_truncated: bool,
    root: SchemaRoot,
}

impl Parameters {
    /// Lists the parameters of a tool definition. It reads breadth first, so that truncation drops the deepest fields.
    pub fn of(definition: &Json) -> Parameters {
        let schema = definition.get("inputSchema").unwrap_or(Json::EMPTY_OBJECT);
        let mut parameters =
            Parameters { list: Vec::new(), is_truncated: false, root: SchemaRoot::new(&schema) };
        parameters.add(parameters.root.fields_of(&parameters.root.whole()), MAX_TOP_LEVEL);
        let max_count = parameters.list.len() + MAX_NESTED;
        let mut next = 0;
        while let Some(parent) = parameters.list.get(next)
            && !parameters.is_truncated
        {
            let ToolParameter { path, sort_key, .. } = parent;
            let mut inner =
                fields(&parent.schema, &format!("{path}."), sort_key, 0, &parameters.root.members);
            let items = parameters.items_of(&parent.schema);
            inner.extend(fields(
                &items,
                &format!("{path}[]."),
                sort_key,
                inner.len(),
                &parameters.root.members,
            ));
            if sort_key.len() == MAX_LEVELS {
                parameters.is_truncated |= !inner.is_empty();
            } else {
                parameters.add(inner, max_count);
            }
            next += 1;
        }
        parameters.list.sort_by(|a, b| a.sort_key.cmp(&b.sort_key));
        parameters
    }

    /// The schema of an array's items. It is empty for any other schema.
    pub fn items_of(&self, schema: &MergedSchema) -> MergedSchema {
        self.root.items_of(schema)
    }

    fn add(&mut self, fields: Vec<ToolParameter>, max_count: usize) {
        self.list.extend(fields);
        self.is_truncated |= self.list.len() > max_count;
        self.list.truncate(max_count);
    }
}

/// The properties of `schema` and of all its branches, as parameters under the path `prefix` and the sort key `parent`.
/// They are numbered from `first_index`.
fn fields(
    schema: &MergedSchema,
    prefix: &str,
    parent: &[usize],
    first_index: usize,
    root: &Object,
) -> Vec<ToolParameter> {
    let required = schema.required_names();
    let mut by_name: IndexMap<String, Vec<Json>> = IndexMap::new();
    for properties in schema.values_of("properties").filter_map(Json::object) {
        for (name, schema) in properties.iter().take(MAX_TOP_LEVEL + 1) {
            let schemas = by_name.entry(name.into_owned()).or_default();
            if !schemas.contains(schema) {
                schemas.push(schema.clone());
            }
        }
    }
    let parameter = |(index, (name, schemas)): (usize, (String, Vec<Json>))| ToolParameter {
        path: format!("{prefix}{name}"),
        required: required.iter().any(|listed| listed.is_str(&name)),
        name,
        schema: MergedSchema::of(schemas, root),
        sort_key: [parent, &[index]].concat(),
    };
    (first_index..).zip(by_name).take(MAX_TOP_LEVEL + 1).map(parameter).collect()
}
