//! The address of a tool's page.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::doors::console::frame::TOOLS;
use crate::doors::console::viewer::Viewer;

/// All but what tools' and arguments' names are mostly made of.
pub const UNUSUAL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

pub fn tool_link(viewer: &Viewer, name: &str) -> String {
    viewer.site.link(&format!("{}/{}", TOOLS.path, utf8_percent_encode(name, UNUSUAL)))
}
