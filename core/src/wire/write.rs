//! Writes JSON-RPC messages. Every id and payload given here is checked JSON text.

use super::json::push_string;
use crate::Error;

/// `{"jsonrpc":"2.0","id":…,"result":{` with room for `size` more bytes; the caller adds members and [`close`]s it.
pub fn open_result(id: &str, size: usize) -> String {
    let mut out = String::with_capacity(size + id.len() + 40);
    push_result_start(&mut out, id);
    out
}

pub fn push_result_start(out: &mut String, id: &str) {
    out.extend([r#"{"jsonrpc":"2.0","id":"#, id, r#","result":{"#]);
}

/// Adds members, given without braces, to the object that is open at the end of `out`.
pub fn push_members(out: &mut String, members: &str) {
    if !members.is_empty() {
        if !out.ends_with('{') {
            out.push(',');
        }
        out.push_str(members);
    }
}

/// What stands between an object's braces.
pub fn inside(object: &str) -> &str {
    object[1..object.len() - 1].trim_ascii()
}

pub fn close(mut out: String) -> String {
    out.push_str("}}");
    out
}

pub fn result(id: &str, object: &str) -> String {
    let mut out = open_result(id, object.len());
    out.push_str(inside(object));
    close(out)
}

pub fn error(id: Option<&str>, error: &Error) -> String {
    match id {
        Some(id) => format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{}}}"#, error.to_wire()),
        None => format!(r#"{{"jsonrpc":"2.0","error":{}}}"#, error.to_wire()),
    }
}

/// A request or notification up to the opening brace of its params; the caller adds members and [`close`]s it.
pub fn open_request(id: Option<u64>, method: &str, size: usize) -> String {
    let mut out = String::with_capacity(size + method.len() + 72);
    out.push_str(r#"{"jsonrpc":"2.0","#);
    if let Some(id) = id {
        out.push_str(r#""id":"#);
        out.push_str(itoa::Buffer::new().format(id));
        out.push(',');
    }
    out.push_str(r#""method":"#);
    push_string(&mut out, method);
    out.push_str(r#","params":{"#);
    out
}

pub fn request(id: Option<u64>, method: &str, params: &str) -> String {
    let mut out = open_request(id, method, params.len());
    out.push_str(inside(params));
    close(out)
}

pub fn notification(method: &str, params: &str) -> String {
    request(None, method, params)
}

/// Withdraws the request with this id.
pub fn cancelled(id: impl std::fmt::Display) -> String {
    notification("notifications/cancelled", &format!(r#"{{"requestId":{id}}}"#))
}

/// The number of one of our own requests, from the id of a reply. Some peers turn `7` into `"7"` or `7.0`.
pub fn own_id(token: &str) -> Option<u64> {
    let digits = token.trim_matches('"');
    digits.strip_suffix(".0").unwrap_or(digits).parse().ok()
}
