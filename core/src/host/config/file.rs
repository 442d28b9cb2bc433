//! From a file that a person wrote to a value. An error gives a line's number and never its text, which may be a secret.

use std::io::Read;
use std::path::Path;

use serde_json::Value;

use crate::Error;

/// `~/.claude.json` also holds history, and reaches a few megabytes.
const MAX_FILE_SIZE: u64 = 64 << 20;

/// Reads a file of settings, such as a policy, as a config is read: one object, with or without comments.
pub fn read_json(path: &Path) -> Result<Value, Error> {
    let object = |value: Value| if value.is_object() { Ok(value) } else { Err("must hold a JSON object".to_owned()) };
    let value = read_text(path).and_then(|text| parse_json(&text)).and_then(object);
    value.map_err(|cause| Error::invalid(format!("{}: {cause}", path.display())))
}

pub(super) fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}"))?;
    if bytes.len() as u64 > MAX_FILE_SIZE {
        return Err(format!("is larger than the limit of {} MiB", MAX_FILE_SIZE >> 20));
    }
    let text = str::from_utf8(&bytes).map_err(|_| "is not UTF-8 text; save it as UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub(super) fn parse_json(text: &str) -> Result<Value, String> {
    let options = jsonc_parser::ParseOptions {
        // A missing comma between two arguments, or an unquoted word, is more likely a slip than a style.
        allow_missing_commas: false,
        allow_loose_object_property_names: false,
        allow_extended_string_escapes: false,
        // An address such as 0x1F or a telephone number such as +1555 would reach the server in another spelling.
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        ..Default::default()
    };
    jsonc_parser::parse_to_serde_value(text, &options).map_err(|error| {
        let cause = error.kind().to_string();
        let hint = match () {
            () if cause.contains("escape") => r"; write each backslash of a path as \\",
            () if text.trim_start().starts_with("```") => "; remove the ``` lines around the JSON",
            () => "",
        };
        format!("line {}, column {}: {cause}{hint}", error.line_display(), error.column_display())
    })
}

pub(super) fn parse_toml(text: &str) -> Result<Value, String> {
    // The library's own rendering quotes the line.
    toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("line {}: {}", before.matches('\n').count() + 1, error.message())
    })
}
