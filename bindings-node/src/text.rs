//! Strings across the boundary. V8 converts to and from UTF-8 a character at a time, so long text crosses in V8's own
//! encodings and is converted here.

use std::ptr::null_mut;

use encoding_rs::mem::{convert_str_to_utf16, convert_utf16_to_utf8};
use napi::bindgen_prelude::{FromNapiValue, TypeName};
use napi::{Env, JsString, Result, ValueType, check_status, sys};

/// Below this many units, the extra buffer costs more than it saves.
const LONG: usize = 256;

pub fn to_js<'env>(env: &'env Env, text: &str) -> Result<JsString<'env>> {
    if text.is_ascii() {
        env.create_string_latin1(text)
    } else if text.len() < LONG {
        env.create_string(text)
    } else {
        let mut units = vec![0; text.len()];
        let length = convert_str_to_utf16(text, &mut units);
        env.create_string_utf16(&units[..length])
    }
}

/// A JavaScript string, with each lone surrogate replaced by U+FFFD.
pub struct Text(pub String);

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
        let (mut length, mut written) = (0, 0);
        // SAFETY: the caller gives a live value. Each buffer has the size that is passed with it, which allows three
        // bytes for a unit and Node's final NUL. Both conversions write only valid UTF-8.
        unsafe {
            check_status!(sys::napi_get_value_string_utf16(env, value, null_mut(), 0, &mut length), "expected text")?;
            let mut bytes = vec![0u8; length * 3 + 1];
            if length < LONG {
                let buffer = bytes.as_mut_ptr().cast();
                check_status!(sys::napi_get_value_string_utf8(env, value, buffer, bytes.len(), &mut written))?;
            } else {
                let mut units = vec![0u16; length + 1];
                check_status!(sys::napi_get_value_string_utf16(
                    env,
                    value,
                    units.as_mut_ptr(),
                    length + 1,
                    &mut length
                ))?;
                written = convert_utf16_to_utf8(&units[..length], &mut bytes);
            }
            bytes.truncate(written);
            Ok(Self(String::from_utf8_unchecked(bytes)))
        }
    }
}
