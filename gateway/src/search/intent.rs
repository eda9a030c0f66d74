//! What a tool does and what a query asks for, and how well the two agree.

use super::lexicon::{Verb, is_other_read, is_other_write, is_plural, is_preposition, is_state_change};
use super::words::{is_stop_word, stem};

// What a tool's score is multiplied by, in each case.

/// A write for a query that reads. It is the least, since calling that tool could do harm.
const WRITE_FOR_READ: f32 = 0.35;
/// A read for a query that writes.
const READ_FOR_WRITE: f32 = 0.5;
/// A read for a query with an unknown verb.
const READ_FOR_ACTION: f32 = 0.7;
/// One of create, update and delete, for a query that asks for another.
const OTHER_CHANGE: f32 = 0.7;
/// A create, update or delete for a query with no known verb.
const UNASKED_CHANGE: f32 = 0.6;
/// A list for a query about many things.
const LIST_FOR_MANY: f32 = 1.2;
/// A list for a query that gets one thing.
const LIST_FOR_ONE: f32 = 0.85;

/// What a tool does.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum ToolEffect {
    List,
    Read,
    /// `Verb::Create`, `Verb::Update` or `Verb::Delete`.
    Change(Verb),
    /// It is not read-only, and has no known verb.
    OtherWrite,
    Unknown,
}

impl ToolEffect {
    /// Goes by the name's first verb, or else the headline's first word. A read-only hint overrules both. The
    /// opposite hint does not, since many APIs search by POST.
    pub fn of(name: &[&str], headline: &[&str], read_only_hint: Option<bool>) -> ToolEffect {
        // In a name, these two are usually the HTTP method, which says little.
        let mut name_words = name.iter().filter(|word| !matches!(**word, "post" | "put"));
        let in_name = name_words.find_map(|word| Verb::of_word(word));
        let counts = name.first().filter(|word| **word == "count").map(|_| Verb::Search);
        let verb = counts.or(in_name).or_else(|| Verb::of_stem(&stem(headline.first()?)));
        match (verb, read_only_hint) {
            (Some(Verb::List), _) => ToolEffect::List,
            (Some(Verb::Get | Verb::Search), _) | (_, Some(true)) => {
                let says_list = name.contains(&"list")
                    || headline.iter().take(3).any(|word| matches!(*word, "list" | "all"));
                // As in "Get the users".
                let gets_many = verb != Some(Verb::Search)
                    && matches!(headline, [_, last] | [_, _, last] | [_, _, _, last] if is_plural(last));
                if says_list || gets_many { ToolEffect::List } else { ToolEffect::Read }
            }
            (Some(verb), _) => ToolEffect::Change(verb),
            (None, Some(false)) => ToolEffect::OtherWrite,
            (None, None) => ToolEffect::Unknown,
        }
    }
}

/// What a query asks for.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Intent {
    GetOne,
    Read {
        is_about_many: bool,
    },
    /// `Verb::Create`, `Verb::Update` or `Verb::Delete`.
    Change(Verb),
    OtherWrite,
    /// It starts with an unknown verb, as "refund a payment" does. The verbs that read are few, and mostly known.
    OtherAction,
    Unknown {
        is_about_many: bool,
    },
}

impl Intent {
    /// `words` are all of the query's, and `verb` is the one among them that was taken as its verb.
    pub fn of(words: &[&str], verb: Option<&str>, is_short: bool) -> Intent {
        let is_about_many = object(words, verb).is_some_and(is_plural);
        let first_content_word = words.iter().find(|word| !is_stop_word(word));
        let mut first_words = words.first().into_iter().chain(first_content_word);
        match verb.and_then(Verb::of_word) {
            Some(Verb::Update) if words.starts_with(&["set", "up"]) => Intent::Change(Verb::Create),
            Some(Verb::List) => Intent::Read { is_about_many: true },
            Some(Verb::Get) if !is_about_many => Intent::GetOne,
            Some(Verb::Get | Verb::Search) => Intent::Read { is_about_many },
            Some(verb) => Intent::Change(verb),
            None if first_content_word.is_some_and(|word| is_state_change(word)) => {
                Intent::Change(Verb::Update)
            }
            None if first_content_word.is_some_and(|word| is_other_write(word)) => Intent::OtherWrite,
            None if first_words.any(|word| is_other_read(word)) => Intent::Read { is_about_many },
            None if is_short
                && matches!(
                    words,
                    [_, "a" | "an", ..] | [_, "up" | "out" | "off" | "back", "a" | "an", ..]
                ) =>
            {
                Intent::OtherAction
            }
            None => Intent::Unknown { is_about_many },
        }
    }

    /// What to multiply the score of a tool with this effect by. It is never zero, since both sides are guesses.
    pub fn agreement(self, effect: ToolEffect) -> f32 {
        match (self, effect) {
            (Intent::GetOne | Intent::Read { .. }, ToolEffect::Change(_) | ToolEffect::OtherWrite) => {
                WRITE_FOR_READ
            }
            (Intent::Change(_) | Intent::OtherWrite, ToolEffect::List | ToolEffect::Read) => READ_FOR_WRITE,
            (Intent::OtherAction, ToolEffect::List | ToolEffect::Read) => READ_FOR_ACTION,
            (Intent::Change(asked), ToolEffect::Change(done)) if asked != done => OTHER_CHANGE,
            (Intent::Unknown { .. }, ToolEffect::Change(_)) => UNASKED_CHANGE,
            (
                Intent::Read { is_about_many: true } | Intent::Unknown { is_about_many: true },
                ToolEffect::List,
            ) => LIST_FOR_MANY,
            (Intent::GetOne, ToolEffect::List) => LIST_FOR_ONE,
            _ => 1.0,
        }
    }
}

/// The query's object is the last word of its first phrase, as "tables" in "show empty tables in a schema".
fn object<'a>(words: &[&'a str], verb: Option<&str>) -> Option<&'a str> {
    let mut object = None;
    for &word in words {
        if object.is_some() && (is_stop_word(word) || is_preposition(word)) {
            break;
        }
        // "User details" is about one user.
        if !is_stop_word(word) && Some(word) != verb && word != "details" {
            object = Some(word);
        }
    }
    object
}
