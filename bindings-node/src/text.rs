//! Strings across the boundary. V8 converts to and from UTF-8 a character at a time, so long text crosses in V8's own
//! encodings and is converted here.

use std::cell::Cell;
use std::ops::Deref;
use std::ptr::null_mut;
use std::thread::LocalKey;

use encoding_rs::mem::{convert_str_to_utf16, convert_utf16_to_utf8};
use napi::bindgen_prelude::{FromNapiValue, TypeName};
use napi::{Env, JsString, Result, ValueType, check_status, sys};

/// Below this many units, the extra buffer costs more than it saves.
const LONG: usize = 256;
/// Buffers of up to this many elements are used again: faulting in fresh pages costs more than the conversion.
const MOST_KEPT: usize = 1 << 20;

thread_local! {
    static UNITS: Cell<Vec<u16>> = const { Cell::new(Vec::new()) };
    static BYTES: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// A buffer of at least `length` elements, which goes back to `home` when dropped.
struct Scratch<T: 'static> {
    buffer: Vec<T>,
    home: Option<&'static LocalKey<Cell<Vec<T>>>>,
}

impl<T: Copy + Default> Scratch<T> {
    fn new(home: &'static LocalKey<Cell<Vec<T>>>, length: usize) -> Self {
        let home = (3 * LONG..=MOST_KEPT).contains(&length).then_some(home);
        let spare = home.map(LocalKey::<Cell<_>>::take).filter(|spare| spare.len() >= length);
        let buffer = spare.unwrap_or_else(|| vec![T::default(); length]);
        ferrule::runtime::memory::about_to_fill(buffer.as_ptr().cast(), size_of_val(&*buffer));
        Self { buffer, home }
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        if let Some(home) = self.home {
            home.set(std::mem::take(&mut self.buffer));
        }
    }
}

pub fn to_js<'env>(env: &'env Env, text: &str) -> Result<JsString<'env>> {
    if text.is_ascii() {
        env.create_string_latin1(text)
    } else if text.len() < LONG {
        env.create_string(text)
    } else {
        let mut units = Scratch::new(&UNITS, text.len());
        let length = convert_str_to_utf16(text, &mut units.buffer);
        env.create_string_utf16(&units.buffer[..length])
    }
}

/// A JavaScript string, with each lone surrogate replaced by U+FFFD.
pub struct Text {
    bytes: Scratch<u8>,
    length: usize,
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        // SAFETY: the conversions below write only valid UTF-8, and `length` is what they wrote.
        unsafe { str::from_utf8_unchecked(&self.bytes.buffer[..self.length]) }
    }
}

impl TypeName for Text {
    fn type_name() -> &'static str {
        "String"
    }

    fn value_type() -> ValueType {
        ValueType::String
    }
}

impl FromNapiValue for Text {
    unsafe fn from_napi_value(env: sys::napi_env, value: sys::napi_value) -> Result<Self> {
        let (mut count, mut length) = (0, 0);
        // SAFETY: the caller gives a live value. Each buffer has the size that is passed with it, which allows three
        // bytes for a unit and Node's final NUL.
        unsafe {
            check_status!(sys::napi_get_value_string_utf16(env, value, null_mut(), 0, &mut count), "expected text")?;
            // Huge text is mostly Base64 or JSON. If it is ASCII, Latin-1 is already UTF-8 and needs no second buffer.
            if count > MOST_KEPT {
                check_status!(sys::napi_get_value_string_utf8(env, value, null_mut(), 0, &mut length))?;
                if length == count {
                    let mut bytes = Scratch::new(&BYTES, count + 1);
                    let buffer = bytes.buffer.as_mut_ptr().cast();
                    check_status!(sys::napi_get_value_string_latin1(env, value, buffer, count + 1, &mut length))?;
                    return Ok(Self { bytes, length });
                }
            }
            let mut bytes = Scratch::new(&BYTES, count * 3 + 1);
            if count < LONG {
                let (buffer, size) = (bytes.buffer.as_mut_ptr().cast(), bytes.buffer.len());
                check_status!(sys::napi_get_value_string_utf8(env, value, buffer, size, &mut length))?;
            } else {
                let mut units = Scratch::new(&UNITS, count + 1);
                let buffer = units.buffer.as_mut_ptr();
                check_status!(sys::napi_get_value_string_utf16(env, value, buffer, count + 1, &mut count))?;
                length = convert_utf16_to_utf8(&units.buffer[..count], &mut bytes.buffer);
            }
            Ok(Self { bytes, length })
        }
    }
}
