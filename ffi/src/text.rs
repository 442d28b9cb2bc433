//! Bytes that cross the boundary: borrowed views and owned text.

use std::borrow::Cow;
use std::ffi::c_char;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use ferrule::wire::json;
use ferrule::{Error, Json};

use crate::error::quietly;
use crate::writer::FAILED;

/// A borrowed view of `len` bytes, which need not end in NUL. `{NULL, 0}` is empty.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Str<'a> {
    ptr: *const c_char,
    len: usize,
    owner: PhantomData<&'a [u8]>,
}

impl<'a> Str<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { ptr: text.as_ptr().cast(), len: text.len(), owner: PhantomData }
    }

    /// `what` names the parameter in the error.
    pub fn bytes(self, what: &str) -> Result<&'a [u8], Error> {
        if self.len == 0 {
            return Ok(&[]);
        }
        if self.ptr.is_null() || isize::try_from(self.len).is_err() {
            return Err(Error::invalid(format!("`{what}` has a NULL pointer or a negative length")));
        }
        // SAFETY: a view comes from `new`, or from C, which promises `len` readable bytes during the call.
        Ok(unsafe { std::slice::from_raw_parts(self.ptr.cast(), self.len) })
    }

    pub fn text(self, what: &str) -> Result<&'a str, Error> {
        simdutf8::basic::from_utf8(self.bytes(what)?)
            .map_err(|_| Error::invalid(format!("`{what}` is not UTF-8: convert it, or pass it as bytes")))
    }

    /// Text that the core will check as JSON. The view of a writer that failed gives that writer's error.
    pub fn json_text(self, what: &str) -> Result<&'a str, Error> {
        let text = self.text(what)?;
        if text.starts_with(FAILED) { Err(Error::invalid(text)) } else { Ok(text) }
    }

    /// Checked JSON, on one line.
    pub fn json(self, what: &str) -> Result<Cow<'a, str>, Error> {
        json::checked(self.json_text(what)?).map_err(|error| error.context(format_args!("`{what}`")))
    }

    /// An empty view is `None`.
    pub fn optional_json(self, what: &str) -> Result<Option<Cow<'a, str>>, Error> {
        (self.len > 0).then(|| self.json(what)).transpose()
    }

    /// An empty view is `{}`.
    pub fn object(self, what: &str) -> Result<Cow<'a, str>, Error> {
        match self.optional_json(what)? {
            Some(json) if !json.starts_with('{') => Err(Error::invalid(format!("`{what}` must be a JSON object"))),
            json => Ok(json.unwrap_or("{}".into())),
        }
    }
}

impl Default for Str<'_> {
    /// Empty, and safe to print with `%s`.
    fn default() -> Self {
        Self { ptr: c"".as_ptr(), len: 0, owner: PhantomData }
    }
}

/// Text, JSON or bytes that the caller owns. It never changes, so any thread may read it.
pub struct Text(Vec<u8>);

pub type TextOut<'a> = Option<&'a mut MaybeUninit<Box<Text>>>;

impl Text {
    pub fn new(text: impl Into<Vec<u8>>) -> Self {
        let mut text = text.into();
        text.push(0);
        Self(text)
    }

    pub fn view(&self) -> Str<'_> {
        Str { ptr: self.c_str(), len: self.0.len() - 1, owner: PhantomData }
    }

    pub fn c_str(&self) -> *const c_char {
        self.0.as_ptr().cast()
    }
}

/// Hands a result to C, which may not want it.
pub fn deliver(json: Json, out: TextOut) {
    if let Some(out) = out {
        out.write(Box::new(Text::new(json.into_string())));
    }
}

/// The bytes of `text`, which owns them. A NUL follows them.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_text_view(text: Option<&Text>) -> Str<'_> {
    quietly(|| text.map(Text::view).unwrap_or_default())
}

#[unsafe(no_mangle)]
pub extern "C" fn ferrule_text_free(text: Option<Box<Text>>) {
    quietly(|| drop(text));
}
