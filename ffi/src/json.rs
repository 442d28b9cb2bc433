//! Typed readers over JSON text. They build no tree: each walks the text to the value that it wants.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use base64::prelude::{BASE64_STANDARD, Engine};
use ferrule::Json;
use ferrule::wire::json;

use crate::error::{ErrorOut, Status, guard, quietly};
use crate::error::{FERRULE_INTERNAL, FERRULE_INVALID, FERRULE_NOT_FOUND, FERRULE_OK, FERRULE_WRONG_TYPE};
use crate::text::{Str, Text, TextOut, deliver};

/// A member's name or a JSON Pointer, ending in NUL, since it is nearly always a literal.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Name(*const c_char);

impl Name {
    /// The name is borrowed for as long as the export runs.
    pub fn text(&self) -> Result<Option<&str>, Status> {
        if self.0.is_null() {
            return Ok(None);
        }
        // SAFETY: a `Name` comes only from C, which promises a string that ends in NUL.
        unsafe { CStr::from_ptr(self.0) }.to_str().map(Some).map_err(|_| FERRULE_INVALID)
    }
}

/// The body of every reader: finds `path` in `source`, converts the value and writes it.
pub fn read<'a, T>(
    source: Option<&'a str>,
    path: Name,
    out: Option<&mut MaybeUninit<T>>,
    convert: impl FnOnce(&'a str) -> Option<T>,
) -> Status {
    let body = || {
        let (source, out) = source.zip(out).ok_or(FERRULE_INVALID)?;
        let found = match path.text()?.unwrap_or_default() {
            "" => Some(source.trim_ascii()).filter(|whole| !whole.is_empty()),
            pointer if pointer.starts_with('/') => json::pointer(source, pointer),
            name => json::member(source, name),
        };
        out.write(convert(found.ok_or(FERRULE_NOT_FOUND)?).ok_or(FERRULE_WRONG_TYPE)?);
        Ok(())
    };
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(FERRULE_INTERNAL)).err().unwrap_or(FERRULE_OK)
}

/// JSON Schema counts `2.0` and `2e0` as integers, so a checked argument may be spelled that way.
pub fn integer(value: &str) -> Option<i64> {
    const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    value.parse().ok().or_else(|| number(value).filter(|n| n.fract() == 0.0 && n.abs() < EXACT).map(|n| n as i64))
}

pub fn number(value: &str) -> Option<f64> {
    value.parse().ok().filter(|number: &f64| number.is_finite())
}

pub fn boolean(value: &str) -> Option<bool> {
    value.parse().ok()
}

pub fn string(value: &str) -> Option<Text> {
    json::string(value).map(|text| match text {
        Cow::Owned(text) => Text::new(text),
        // One allocation, with room for the NUL.
        Cow::Borrowed(text) => Text::new(String::with_capacity(text.len() + 1) + text),
    })
}

/// Checks that `json` is one JSON value. The readers below expect that, and do not look past the value that they want.
/// `compact`, if not NULL, gets it on one line.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_json_check(json: Str, compact: TextOut, error: ErrorOut) -> Status {
    guard(error, || Json::parse(json.json_text("json")?).map(|checked| deliver(checked, compact)))
}

/// The JSON text of the value at `path`, as a view into `json`.
///
/// In every reader `path` is a member's name ("city"), a JSON Pointer ("/items/0/price"), or NULL or "" for the whole.
/// Readers fail with FERRULE_NOT_FOUND or FERRULE_WRONG_TYPE and leave the output alone, so it can hold a default.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_json_get<'a>(json: Str<'a>, path: Name, value: Option<&mut MaybeUninit<Str<'a>>>) -> Status {
    read(json.text("json").ok(), path, value, |found| Some(Str::new(found)))
}

#[unsafe(no_mangle)]
pub extern "C" fn ferrule_json_int(json: Str, path: Name, value: Option<&mut MaybeUninit<i64>>) -> Status {
    read(json.text("json").ok(), path, value, integer)
}

#[unsafe(no_mangle)]
pub extern "C" fn ferrule_json_double(json: Str, path: Name, value: Option<&mut MaybeUninit<f64>>) -> Status {
    read(json.text("json").ok(), path, value, number)
}

#[unsafe(no_mangle)]
pub extern "C" fn ferrule_json_bool(json: Str, path: Name, value: Option<&mut MaybeUninit<bool>>) -> Status {
    read(json.text("json").ok(), path, value, boolean)
}

/// A string with its escapes resolved. It may hold NUL bytes.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_json_string(json: Str, path: Name, value: TextOut) -> Status {
    read(json.text("json").ok(), path, value, |found| string(found).map(Box::new))
}

/// The bytes of a Base64 string, such as an image's `data` or a resource's `blob`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_json_base64(json: Str, path: Name, value: TextOut) -> Status {
    let decode = |found| BASE64_STANDARD.decode(json::string(found)?.as_bytes()).ok();
    read(json.text("json").ok(), path, value, |found| decode(found).map(|bytes| Box::new(Text::new(bytes))))
}

/// Whether the value at `path` is a string equal to `text`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_json_equals(json: Str, path: Name, text: Str) -> bool {
    let same = |found| (json::string(found)?.as_bytes() == text.bytes("text").ok()?).then_some(());
    read(json.text("json").ok(), path, Some(&mut MaybeUninit::uninit()), same) == FERRULE_OK
}

/// A walk over the elements of an array or the members of an object. It borrows the JSON text, which must outlive it.
/// Use it from one thread at a time.
pub struct Cursor<'a> {
    items: Box<dyn Iterator<Item = (Cow<'a, str>, &'a str)> + 'a>,
    name: Cow<'a, str>,
}

/// Starts a walk over the array or object at `path`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_cursor_new<'a>(
    json: Str<'a>,
    path: Name,
    cursor: Option<&mut MaybeUninit<Box<Cursor<'a>>>>,
) -> Status {
    read(json.text("json").ok(), path, cursor, |found| {
        let items: Box<dyn Iterator<Item = _>> = match found.as_bytes().first()? {
            b'[' => Box::new(json::elements(found).map(|value| (Cow::default(), value))),
            b'{' => Box::new(json::members(found)),
            _ => return None,
        };
        Some(Box::new(Cursor { items, name: Cow::default() }))
    })
}

/// Gives the next value's JSON text, as a view into the text being walked, or false at the end.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_cursor_next<'a>(
    cursor: Option<&mut Cursor<'a>>,
    value: Option<&mut MaybeUninit<Str<'a>>>,
) -> bool {
    let step = || {
        let (cursor, value) = cursor.zip(value)?;
        let (name, found) = cursor.items.next()?;
        cursor.name = name;
        value.write(Str::new(found));
        Some(())
    };
    quietly(step).is_some()
}

/// The name of the member last given; empty in an array. `cursor` owns the view until its next step.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_cursor_name<'a>(cursor: Option<&'a Cursor>) -> Str<'a> {
    cursor.map(|cursor| Str::new(&cursor.name)).unwrap_or_default()
}

#[unsafe(no_mangle)]
pub extern "C" fn ferrule_cursor_free(cursor: Option<Box<Cursor>>) {
    quietly(|| drop(cursor));
}
