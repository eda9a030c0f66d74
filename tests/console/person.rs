//! Someone at a real browser, who uses either the mouse or the keyboard alone.

use super::kit::*;
use crate::login::chromium::look_at;
use crate::operations::browser::Browser;

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    Mouse,
    Keyboard,
}

pub struct Person {
    pub browser: Browser,
    input: Input,
}

impl Person {
    pub fn opening(address: &str, input: Input) -> Self {
        Self { browser: Browser::open(address), input }
    }

    /// Follows the first link, or presses the first button, whose name starts with `name`.
    #[track_caller]
    pub fn choose(&self, name: &str) {
        self.browser
            .step(json!({"op": "choose", "name": name, "by_keyboard": self.input == Input::Keyboard}));
    }

    /// Fills in a text field, or picks the option with this text.
    #[track_caller]
    pub fn enter(&self, field: &str, text: &str) {
        let selector = format!("[name={field:?}]:not([type=hidden])");
        let by_keyboard = self.input == Input::Keyboard;
        self.browser
            .step(json!({"op": "enter", "selector": selector, "text": text, "by_keyboard": by_keyboard}));
    }

    #[track_caller]
    pub fn attach(&self, field: &str, path: &std::path::Path) {
        let by_keyboard = self.input == Input::Keyboard;
        self.browser.step(json!({"op": "attach", "selector": format!("[name={field:?}]"), "path": path, "by_keyboard": by_keyboard}));
    }

    #[track_caller]
    pub fn sees(&self, selector: &str, part: &str) {
        self.browser.wait_text(selector, part);
    }

    /// Checks the page's layout and accessibility. The pages are the same for either input, so it does that for one.
    #[track_caller]
    pub fn inspects(&self, name: &str) {
        if self.input == Input::Mouse {
            look_at(&self.browser, name);
            self.browser.view(name, 1280, "light");
        }
    }
}
