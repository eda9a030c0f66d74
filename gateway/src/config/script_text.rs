//! Gets each declared script's text into the tree as it was written, from `script` or from `file`.

use super::error::ConfigError;
use super::files::Files;
use super::node::{ConfigNode, Content};

/// The settings of each tool of each upstream with `type: script`, with the names of both.
fn script_tools(root: &mut ConfigNode) -> impl Iterator<Item = (&str, &str, &mut ConfigNode)> {
    let upstreams = root.get_mut("upstreams").and_then(ConfigNode::members_mut).into_iter().flatten();
    let of_scripts = upstreams
        .filter(|it| it.value.get("type").and_then(ConfigNode::text).is_some_and(|kind| kind == "script"));
    of_scripts.flat_map(|upstream| {
        let name = &*upstream.key;
        let tools = upstream.value.get_mut("tools").and_then(ConfigNode::members_mut).into_iter().flatten();
        tools.map(move |tool| (name, &*tool.key, &mut tool.value))
    })
}

/// In a script, `${` starts a JavaScript template, and not one of the config's variables.
pub fn escape_templates(root: &mut ConfigNode) {
    for (.., tool) in script_tools(root) {
        if let Some(ConfigNode { content: Content::Text(code), .. }) = tool.get_mut("script") {
            *code = code.replace("${", "$${");
        }
    }
}

/// Gives each tool that has a `file` that file's text as its `script`.
pub fn read_files(root: &mut ConfigNode, files: &Files) -> Result<(), ConfigError> {
    for (upstream, name, tool) in script_tools(root) {
        let Some((path, place)) = tool.get("file").and_then(|file| Some((file.text()?, file.place.clone())))
        else {
            continue;
        };
        let error = |why: String| {
            place.error(why).under("file").under(name).under("tools").under(upstream).under("upstreams")
        };
        if tool.get("script").is_some() {
            return Err(error("keep either `script` or `file`".into()));
        }
        let code = files.text(&place.resolve(&path)).map_err(error)?;
        tool.set("script", ConfigNode { content: Content::Text(code), place });
    }
    Ok(())
}
