//! `Json`, a value kept as text, and `Object`, one level of it opened for edits. They share a file because each
//! is made from the other.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::tokens::{JsonToken, tokens};
use super::{check, scan, strict};
use crate::memory::{MAX_UNCOUNTED_SIZE, charged, with_guard};

/// One valid JSON value as text, with no outer white space. It is a slice of the buffer that it came in, so a
/// clone is cheap. It may be nested to any depth: code that recurses takes a `Shallow`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(pub(super) Bytes);

/// The type of a JSON value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

impl Json {
    pub const NULL: Json = Json::literal("null");
    pub const TRUE: Json = Json::literal("true");
    pub const EMPTY_OBJECT: Json = Json::literal("{}");

    /// Wraps JSON text from our own source, which is not checked.
    pub const fn literal(text: &'static str) -> Json {
        Json(Bytes::from_static(text.as_bytes()))
    }

    /// Concatenates pieces of text that the caller knows to make JSON together. The result is not checked.
    pub(in crate::wire) fn joined(parts: &[&[u8]]) -> Json {
        Json(charged(parts.concat()))
    }

    /// Checks that `bytes` are JSON, without copying them.
    pub fn parse(bytes: Bytes) -> Result<Json, String> {
        let text = check::trimmed(bytes);
        check::check(&text, |_, _, _| {}).map(|_| Json(text))
    }

    /// Serializes `value`. One that can't be serialized gives `null`.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Json {
        serde_json::to_vec(value).map_or(Json::NULL, |bytes| Json(charged(bytes)))
    }

    pub fn array<'a>(items: impl IntoIterator<Item = &'a Json, IntoIter: Clone>) -> Json {
        let items = items.into_iter();
        // Growing a large array's buffer would copy it again and again.
        let mut out = Vec::with_capacity(items.clone().map(|item| item.0.len() + 1).sum::<usize>() + 2);
        out.push(b'[');
        for item in items {
            if out.len() > 1 {
                out.push(b',');
            }
            out.extend_from_slice(item.bytes());
        }
        out.push(b']');
        Json(charged(out))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn into_bytes(self) -> Bytes {
        self.0
    }

    pub fn text(&self) -> &str {
        simdutf8::basic::from_utf8(&self.0).unwrap_or("null")
    }

    /// A copy that no longer keeps the whole source buffer alive.
    pub fn detached(&self) -> Json {
        Json(charged(self.0.to_vec()))
    }

    pub fn kind(&self) -> Kind {
        match self.0.first() {
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(b'"') => Kind::String,
            Some(b't' | b'f') => Kind::Bool,
            Some(b'n') | None => Kind::Null,
            Some(_) => Kind::Number,
        }
    }

    pub fn is_null(&self) -> bool {
        self.kind() == Kind::Null
    }

    pub fn is_true(&self) -> bool {
        self.bytes() == b"true"
    }

    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        scan::unquote(&self.0)
    }

    /// Whether this is the string `expected`, however it is escaped.
    pub fn is_str(&self, expected: &str) -> bool {
        scan::string_is(&self.0, expected)
    }

    pub fn as_i64(&self) -> Option<i64> {
        (self.kind() == Kind::Number).then(|| self.text().parse().ok()).flatten()
    }

    pub fn as_u64(&self) -> Option<u64> {
        self.as_i64().and_then(|number| number.try_into().ok())
    }

    /// The members of an object, or `None` for any other value.
    pub fn object(&self) -> Option<Object> {
        (self.kind() == Kind::Object).then(|| Object::split(self))
    }

    /// The items of an array; none for anything else.
    pub fn items(&self) -> impl Iterator<Item = Json> + '_ {
        let inside = if self.kind() == Kind::Array { self.bytes() } else { &[] };
        scan::children(inside).map(|range| Json(self.0.slice(range)))
    }

    /// Like `items`, for an iterator that must outlive this value.
    pub fn into_items(self) -> impl Iterator<Item = Json> {
        let mut at = if self.kind() == Kind::Array { 1 } else { self.0.len() };
        std::iter::from_fn(move || scan::next_child(&self.0, &mut at).map(|range| Json(self.0.slice(range))))
    }

    pub fn tokens(&self) -> impl Iterator<Item = JsonToken<'_>> {
        tokens(self.text())
    }

    /// One member of an object. Of a repeated key it gives the last, as most parsers do.
    pub fn get(&self, key: &str) -> Option<Json> {
        if self.kind() != Kind::Object {
            return None;
        }
        let named = scan::members(&self.0).filter(|(name, _)| scan::string_is(&self.0[name.clone()], key));
        named.last().map(|(_, value)| Json(self.0.slice(value)))
    }

    /// The value at the end of a path of object keys.
    pub fn at<S: AsRef<str>>(&self, path: &[S]) -> Option<Json> {
        path.iter().try_fold(self.clone(), |json, key| json.get(key.as_ref()))
    }

    /// The member `key`, if it is a string.
    pub fn string(&self, key: &str) -> Option<String> {
        self.get(key)?.as_str().map(Cow::into_owned)
    }

    /// Deserializes the value. `None` if it is not a `T`. Any depth is safe, since serde_json has a recursion
    /// limit.
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.0).ok()
    }

    pub fn is_deeper_than(&self, limit: usize) -> bool {
        // Each level takes two bytes, so a short value needs no scan.
        self.0.len() / 2 > limit && scan::depth(&self.0) > limit
    }

    /// Whether it holds more than about `limit` values, counted at every depth.
    pub fn has_more_values_than(&self, limit: usize) -> bool {
        self.0.len() > limit
            && scan::structure(&self.0).filter(|byte| matches!(byte, b',' | b'[' | b'{')).nth(limit).is_some()
    }

    /// About the most memory, beside its text, that the value takes once it is parsed into a tree, by serde_json or for CEL.
    pub fn tree_overhead(&self) -> usize {
        let cost = |byte| match byte {
            b',' => 160,
            b':' => 100,
            b'[' | b'{' => 450,
            _ => 0,
        };
        scan::structure(&self.0).map(cost).sum()
    }

    /// Appends the text without line breaks, which in JSON can only stand between tokens.
    pub fn write_on_one_line(&self, out: &mut Vec<u8>) {
        let mut from = 0;
        for at in memchr::memchr2_iter(b'\n', b'\r', &self.0) {
            out.extend_from_slice(&self.0[from..at]);
            from = at + 1;
        }
        out.extend_from_slice(&self.0[from..]);
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Json {
        let needs_escapes = text.bytes().any(|byte| matches!(byte, ..0x20 | b'"' | b'\\'));
        if needs_escapes { Json::of(text) } else { Json::joined(&[b"\"", text.as_bytes(), b"\""]) }
    }
}

impl From<String> for Json {
    fn from(text: String) -> Json {
        Json::of(&text)
    }
}

impl From<u64> for Json {
    fn from(number: u64) -> Json {
        Json(number.to_string().into())
    }
}

impl From<i64> for Json {
    fn from(number: i64) -> Json {
        Json(number.to_string().into())
    }
}

impl From<bool> for Json {
    fn from(flag: bool) -> Json {
        Json::literal(if flag { "true" } else { "false" })
    }
}

impl From<&Json> for Json {
    fn from(json: &Json) -> Json {
        json.clone()
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Json {
        Json::of(&value)
    }
}

impl From<Object> for Json {
    fn from(object: Object) -> Json {
        object.to_json()
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.text())
    }
}

/// Nearly every message has these keys. They are kept as static strings, which saves a reference count on the
/// message's buffer for each.
const COMMON_KEYS: [&str; 10] =
    ["jsonrpc", "id", "method", "params", "result", "name", "arguments", "_meta", "content", "resultType"];

/// One level of a JSON object, open for edits. Members keep their order, and those that nobody edits keep
/// their bytes. Where a key is repeated, a look-up gives the last value.
#[derive(Default, Debug)]
pub struct Object {
    members: Vec<(MemberKey, Json)>,
}

/// A clone is usually made to be edited, so it gets room for two more members.
impl Clone for Object {
    fn clone(&self) -> Object {
        let mut members = Vec::with_capacity(self.members.len() + 2);
        members.extend_from_slice(&self.members);
        Object { members }
    }
}

/// The key of one member of an `Object`.
#[derive(Clone, Debug)]
enum MemberKey {
    /// A name from our own source, which needs no escaping.
    Static(&'static str),
    /// A quoted key with no escape, so the bytes between the quotes are its name.
    Plain(Json),
    /// A quoted key that must be decoded before it is compared.
    Escaped(Json),
}

impl MemberKey {
    fn new(quoted: Json) -> MemberKey {
        if quoted.0.iter().all(|byte| *byte != b'\\') {
            MemberKey::Plain(quoted)
        } else {
            MemberKey::Escaped(quoted)
        }
    }

    /// The key at the range `quoted` of `text`.
    fn within(text: &Bytes, quoted: Range<usize>) -> MemberKey {
        let name = &text[quoted.start + 1..quoted.end - 1];
        match COMMON_KEYS.iter().find(|common| common.as_bytes() == name) {
            Some(common) => MemberKey::Static(common),
            None => MemberKey::new(Json(text.slice(quoted))),
        }
    }

    #[inline]
    fn is(&self, name: &str) -> bool {
        match self {
            MemberKey::Static(key) => *key == name,
            MemberKey::Plain(key) => {
                key.0.len() == name.len() + 2 && key.0[1..=name.len()] == *name.as_bytes()
            }
            MemberKey::Escaped(key) => key.is_str(name),
        }
    }

    fn name(&self) -> Cow<'_, str> {
        match self {
            MemberKey::Static(key) => Cow::Borrowed(key),
            MemberKey::Plain(key) => {
                Cow::Borrowed(std::str::from_utf8(&key.0[1..key.0.len() - 1]).unwrap_or_default())
            }
            MemberKey::Escaped(key) => key.as_str().unwrap_or_default(),
        }
    }

    fn quoted_len(&self) -> usize {
        match self {
            MemberKey::Static(key) => key.len() + 2,
            MemberKey::Plain(key) | MemberKey::Escaped(key) => key.0.len(),
        }
    }
}

impl Object {
    pub fn new() -> Object {
        Object::default()
    }

    pub(super) fn with_capacity(capacity: usize) -> Object {
        Object { members: Vec::with_capacity(capacity) }
    }

    /// Adds the member whose quoted key and value are at these ranges of `text`.
    pub(super) fn push_within(&mut self, text: &Bytes, key: Range<usize>, value: Range<usize>) {
        self.members.push((MemberKey::within(text, key), Json(text.slice(value))));
    }

    /// Scans `json`, which must be an object, for its members.
    pub(super) fn split(json: &Json) -> Object {
        let mut object = Object::with_capacity(6);
        for (key, value) in scan::members(&json.0) {
            object.push_within(&json.0, key, value);
        }
        object
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Cow<'_, str>, &Json)> {
        self.members.iter().map(|(key, value)| (key.name(), value))
    }

    pub fn get(&self, name: &str) -> Option<&Json> {
        self.members.iter().rev().find(|(key, _)| key.is(name)).map(|(_, value)| value)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn str(&self, name: &str) -> Option<Cow<'_, str>> {
        self.get(name)?.as_str()
    }

    pub fn object(&self, name: &str) -> Option<Object> {
        self.get(name)?.object()
    }

    /// Removes every member called `name`, and returns the last one's value.
    pub fn remove(&mut self, name: &str) -> Option<Json> {
        let first = self.members.iter().position(|(key, _)| key.is(name))?;
        self.members.extract_if(first.., |(key, _)| key.is(name)).last().map(|(_, value)| value)
    }

    /// Takes the members named `wanted` out of the object under `name`, which is removed if that empties it.
    pub fn take_from<const N: usize>(&mut self, name: &'static str, wanted: [&str; N]) -> [Option<Json>; N] {
        let mut taken = [const { None }; N];
        let mut rest = Object::new();
        let Some(Json(text)) = self.get(name).filter(|inner| inner.kind() == Kind::Object) else {
            return taken;
        };
        for (key, value) in scan::members(text) {
            match scan::position(&text[key.clone()], &wanted) {
                Some(index) => taken[index] = Some(Json(text.slice(value))),
                None => rest.push_within(text, key, value),
            }
        }
        if taken.iter().any(Option::is_some) {
            if rest.is_empty() {
                self.remove(name);
            } else {
                self.set(name, rest);
            }
        }
        taken
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str, &Json) -> bool) {
        self.members.retain(|(key, value)| keep(&key.name(), value));
    }

    /// Replaces the value where it stands, or adds it at the end.
    pub fn set(&mut self, name: &'static str, value: impl Into<Json>) {
        self.put(name, value.into(), || MemberKey::Static(name));
    }

    /// Like `set`, for a name that is known only at run time, and so may need escaping.
    pub fn insert(&mut self, name: &str, value: impl Into<Json>) {
        self.put(name, value.into(), || MemberKey::new(name.into()));
    }

    /// Adds a member that is known to be new, with no search.
    pub fn push(&mut self, name: &str, value: impl Into<Json>) {
        self.members.push((MemberKey::new(name.into()), value.into()));
    }

    /// Sets every member called `name` to `value`. If there is none, adds one under `key()`.
    fn put(&mut self, name: &str, value: Json, key: impl FnOnce() -> MemberKey) {
        let mut matching = self.members.iter_mut().filter(|(key, _)| key.is(name)).map(|(_, old)| old);
        let Some(first) = matching.next() else { return self.members.push((key(), value)) };
        for repeated in matching {
            *repeated = value.clone();
        }
        *first = value;
    }

    pub fn set_if_absent(&mut self, name: &'static str, value: impl Into<Json>) {
        if !self.has(name) {
            self.members.push((MemberKey::Static(name), value.into()));
        }
    }

    #[must_use]
    pub fn with(mut self, name: &'static str, value: impl Into<Json>) -> Object {
        self.set(name, value);
        self
    }

    /// Like `with`, but `None` sets nothing.
    #[must_use]
    pub fn with_some(self, name: &'static str, value: Option<impl Into<Json>>) -> Object {
        match value {
            Some(value) => self.with(name, value),
            None => self,
        }
    }

    /// Edits the object under `name`. It is made if missing, and removed if the edit empties it.
    pub fn edit(&mut self, name: &'static str, change: impl FnOnce(&mut Object)) {
        let mut inner = self.object(name).unwrap_or_default();
        let was_empty = inner.is_empty();
        change(&mut inner);
        if !inner.is_empty() {
            self.set(name, inner);
        } else if !was_empty {
            self.remove(name);
        }
    }

    /// Replaces the items of the array under `name` for which `change` gives a new value.
    pub fn edit_items(&mut self, name: &'static str, mut change: impl FnMut(&Json) -> Option<Json>) {
        let Some(array) = self.get(name).filter(|array| array.kind() == Kind::Array) else { return };
        // The new array is written as text, from the first change on. A list of its items could be 16 times its size.
        let mut edited = Vec::new();
        let mut copied_up_to = 0;
        for range in scan::children(&array.0) {
            if let Some(replacement) = change(&Json(array.0.slice(range.clone()))) {
                edited.extend_from_slice(&array.0[copied_up_to..range.start]);
                edited.extend_from_slice(replacement.bytes());
                copied_up_to = range.end;
            }
        }
        if copied_up_to > 0 {
            edited.extend_from_slice(&array.0[copied_up_to..]);
            self.set(name, Json(charged(edited)));
        }
    }

    /// Keeps `guard` alive for as long as any large value is, wherever that goes.
    pub fn keep_with_large_values(&mut self, guard: &Arc<impl Send + Sync + 'static>) {
        for (_, value) in self.members.iter_mut().filter(|(_, value)| value.0.len() > MAX_UNCOUNTED_SIZE) {
            value.0 = with_guard(std::mem::take(&mut value.0), guard.clone());
        }
    }

    /// A copy whose values are all slices of one buffer, which keeps `guard` alive and no other buffer.
    pub fn compacted(&self, guard: impl Send + 'static) -> Object {
        let mut copy = Json(with_guard(self.to_json().0, guard)).object().unwrap_or_default();
        copy.members.shrink_to_fit();
        copy
    }

    /// An error message if a key is repeated, or is one of `known` in another letter case.
    pub fn ambiguous_key_error(&self, known: &[&str]) -> Option<String> {
        strict::ambiguous_key_error(self.members.iter().map(|(key, _)| key.name()), known)
    }

    /// The length of the object as text.
    pub fn byte_len(&self) -> usize {
        1 + self.members.iter().map(|(key, value)| key.quoted_len() + value.0.len() + 2).sum::<usize>().max(1)
    }

    /// Writes the object to `out`: punctuation and keys through `text`, and values through `value`.
    pub(super) fn write<Out>(
        &self,
        out: &mut Out,
        text: impl Fn(&mut Out, &[u8]),
        value: impl Fn(&mut Out, &Json),
    ) {
        text(out, b"{");
        for (index, (key, member)) in self.members.iter().enumerate() {
            if index > 0 {
                text(out, b",");
            }
            match key {
                MemberKey::Plain(key) | MemberKey::Escaped(key) => text(out, &key.0),
                MemberKey::Static(key) => {
                    text(out, b"\"");
                    text(out, key.as_bytes());
                    text(out, b"\"");
                }
            }
            text(out, b":");
            value(out, member);
        }
        text(out, b"}");
    }

    pub fn to_json(&self) -> Json {
        self.wrapped(&[], b"")
    }

    /// Serializes the object between `before` and `after`, which must make valid JSON with it. That is not checked.
    pub(in crate::wire) fn wrapped(&self, before: &[&[u8]], after: &[u8]) -> Json {
        let head: usize = before.iter().map(|part| part.len()).sum();
        let mut out = Vec::with_capacity(head + self.byte_len() + after.len());
        for part in before {
            out.extend_from_slice(part);
        }
        self.write(&mut out, Vec::extend_from_slice, |out, value| out.extend_from_slice(&value.0));
        out.extend_from_slice(after);
        Json(charged(out))
    }
}
