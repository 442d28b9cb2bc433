//! What must hold of each parser for any input. The fuzzer and the seeded property tests both run these.

pub mod config;
pub mod envelope;
pub mod framing;
pub mod headers;
pub mod schema;
pub mod seal;
pub mod template;

use serde_json::Value;

/// The input's first `N` lines as text; the last takes the rest.
fn fields<const N: usize>(input: &[u8]) -> [String; N] {
    let text = String::from_utf8_lossy(input);
    let mut lines = text.splitn(N, '\n');
    std::array::from_fn(|_| lines.next().unwrap_or_default().to_owned())
}

/// serde_json's reading. It has none for lone surrogates, numbers past a float's range or its own private names.
fn tree(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().filter(|_| !text.contains("serde_json"))
}

fn assert_fits_a_line(text: &str) {
    assert!(!text.contains(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']), "{text:?} would break a line");
}
