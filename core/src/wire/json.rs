//! JSON kept as text, and ways to read and write parts of it without building a tree.
//!
//! Unknown members, key order and exact digits survive because nothing is decoded that is only passed on.

use std::borrow::Cow;
use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::scan::{self, DEPTH_CEILING, Flaw, Scanner};
pub use super::text::{push_base64, push_string};
use super::text::{separator, unescape};
use crate::{Error, Result};

/// Valid JSON text that fits on one line and has no lone surrogate, so it can be put into a message as it is.
///
/// Like serde_json's `RawValue`, it cannot be deserialised inside an untagged enum or a flattened struct.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(String);

impl Json {
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self(checked(text)?.into_owned()))
    }

    /// # Panics
    /// If `value` has no JSON form, such as a map whose keys are not text. [`Json::try_of`] returns that as an error.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        Self::try_of(value).expect("the value has a JSON form")
    }

    pub fn try_of<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        let text = serde_json::to_string(value)?;
        let separators =
            memchr::memchr2_iter(0xc2, 0xe2, text.as_bytes()).any(|at| separator(&text.as_bytes()[at..]).is_some());
        Ok(Self(if separators { scan::clean(&text) } else { text }))
    }

    /// For text that is already known to be as this type promises, such as a part of another `Json`.
    pub(crate) fn trusted(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn null() -> Self {
        Self::trusted("null")
    }

    pub fn empty_object() -> Self {
        Self::trusted("{}")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn into_string(self) -> String {
        self.0
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_str(&self.0)?)
    }

    /// The part at a JSON pointer such as `/content/0/text`.
    pub fn at(&self, path: &str) -> Option<Self> {
        pointer(&self.0, path).map(Self::trusted)
    }
}

/// Checks `text`, and cleans it if it is not fit for a line as it stands.
pub fn checked(text: &str) -> Result<Cow<'_, str>> {
    let mut scanner = Scanner::new(text, DEPTH_CEILING);
    let value = scanner.value().and_then(|value| scanner.end().map(|()| value));
    let value = value.map_err(|Flaw(at)| Error::invalid(format!("not valid JSON at byte {at}")))?;
    if scanner.too_deep {
        return Err(Error::invalid(format!("JSON nests deeper than {DEPTH_CEILING} levels")));
    }
    Ok(if scanner.dirty { Cow::Owned(scan::clean(value)) } else { Cow::Borrowed(value) })
}

/// The names and values of an object; nothing for any other text.
pub fn members(text: &str) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    let (mut scanner, mut before) = (Scanner::new(text, DEPTH_CEILING), b'{');
    std::iter::from_fn(move || {
        scanner.eat(std::mem::replace(&mut before, b',')).then_some(())?;
        Some((scanner.key().ok()?, scanner.value().ok()?))
    })
}

/// The elements of an array; nothing for any other text.
pub fn elements(text: &str) -> impl Iterator<Item = &str> {
    let (mut scanner, mut before) = (Scanner::new(text, DEPTH_CEILING), b'[');
    std::iter::from_fn(move || {
        scanner.eat(std::mem::replace(&mut before, b',')).then_some(())?;
        scanner.value().ok()
    })
}

/// Of repeated names the last counts, as it does for the schema check and for every host language.
pub fn member<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    members(text).filter(|(key, _)| key == name).last().map(|(_, value)| value)
}

/// Several members in one pass. Null counts as absent, as it does for every optional member of the protocol.
pub fn pick<'a, const N: usize>(text: &'a str, names: [&str; N]) -> [Option<&'a str>; N] {
    let mut found = [None; N];
    for (key, value) in members(text) {
        if let Some(index) = names.iter().position(|name| key == *name) {
            found[index] = (value != "null").then_some(value);
        }
    }
    found
}

/// The part at a JSON pointer (RFC 6901).
pub fn pointer<'a>(text: &'a str, path: &str) -> Option<&'a str> {
    if path.is_empty() {
        return Some(text);
    }
    path.strip_prefix('/')?.split('/').try_fold(text, |text, step| match text.trim_start().starts_with('[') {
        true => elements(text).nth(step.parse().ok()?),
        false if step.contains('~') => member(text, &step.replace("~1", "/").replace("~0", "~")),
        false => member(text, step),
    })
}

/// The text of a JSON string; `None` for any other value.
pub fn string(value: &str) -> Option<Cow<'_, str>> {
    let inside = value.strip_prefix('"')?.strip_suffix('"')?;
    Some(match memchr::memchr(b'\\', inside.as_bytes()) {
        Some(_) => Cow::Owned(unescape(inside)),
        None => Cow::Borrowed(inside),
    })
}

/// The text of the member `name`, if it is a string.
pub fn text_of<'a>(object: &'a str, name: &str) -> Option<Cow<'a, str>> {
    string(member(object, name)?)
}

/// Builds an object from parts that are JSON already.
#[must_use]
pub struct Object(String);

impl Default for Object {
    fn default() -> Self {
        Self::new()
    }
}

impl Object {
    pub fn new() -> Self {
        let mut text = String::with_capacity(128);
        text.push('{');
        Self(text)
    }

    /// Starts with the members of `object`, but for those named in `except`.
    pub fn from(object: &str, except: &[&str]) -> Self {
        members(object)
            .filter(|(key, _)| !except.contains(&&**key))
            .fold(Self::new(), |out, (key, value)| out.raw(&key, value))
    }

    fn key(&mut self, name: &str) {
        if self.0.len() > 1 {
            self.0.push(',');
        }
        push_string(&mut self.0, name);
        self.0.push(':');
    }

    /// `value` must be a [`Json`]'s text or a part of one.
    pub fn raw(mut self, name: &str, value: &str) -> Self {
        self.key(name);
        self.0.reserve(value.len() + 1);
        self.0.push_str(value);
        self
    }

    pub fn text(mut self, name: &str, text: &str) -> Self {
        self.key(name);
        push_string(&mut self.0, text);
        self
    }

    pub fn value<T: Serialize + ?Sized>(self, name: &str, value: &T) -> Self {
        self.raw(name, Json::of(value).as_str())
    }

    pub fn maybe_raw(self, name: &str, value: Option<&str>) -> Self {
        match value {
            Some(value) => self.raw(name, value),
            None => self,
        }
    }

    pub fn maybe_text(self, name: &str, text: Option<&str>) -> Self {
        match text {
            Some(text) => self.text(name, text),
            None => self,
        }
    }

    pub fn end(mut self) -> Json {
        self.0.push('}');
        Json(self.0)
    }
}

/// An array of items, each a [`Json`]'s text or a part of one.
pub fn array(items: impl IntoIterator<Item = impl AsRef<str>>) -> Json {
    let mut out = String::from("[");
    for item in items {
        if out.len() > 1 {
            out.push(',');
        }
        out.push_str(item.as_ref());
    }
    out.push(']');
    Json(out)
}

/// Both objects' members; where each has an object under one name, those are merged too.
pub fn merge(base: &str, added: &str) -> Json {
    let kept = members(base).filter(|(name, _)| member(added, name).is_none());
    let object = kept.fold(Object::new(), |object, (name, value)| object.raw(&name, value));
    let merged = members(added).fold(object, |object, (name, value)| match member(base, &name) {
        Some(old) if old.starts_with('{') && value.starts_with('{') => object.raw(&name, merge(old, value).as_str()),
        _ => object.raw(&name, value),
    });
    merged.end()
}

/// Appends `value` in a form that does not depend on member order, white space or the choice of escapes.
pub fn push_canonical(out: &mut String, value: &str) {
    match value.as_bytes().first() {
        Some(b'{') => {
            out.push('{');
            for (name, inner) in members(value).collect::<std::collections::BTreeMap<_, _>>() {
                push_string(out, &name);
                push_canonical(out, inner);
            }
            out.push('}');
        }
        Some(b'[') => {
            out.push('[');
            elements(value).for_each(|inner| push_canonical(out, inner));
            out.push(']');
        }
        _ => match string(value) {
            Some(text) => push_string(out, &text),
            None => out.extend([value, ","]),
        },
    }
}

impl AsRef<str> for Json {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        Self::of(&value)
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.0).map_err(serde::ser::Error::custom)?.serialize(to)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::parse(Box::<RawValue>::deserialize(from)?.get()).map_err(serde::de::Error::custom)
    }
}
