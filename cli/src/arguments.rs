//! Turns the words of a command line into a tool's or a prompt's arguments.

use ferrule::wire::json::Object;
use ferrule::{Error, Json, Result};
use serde_json::Value;

/// `words` are one JSON object, `-` for one on stdin, or pairs. `is_text` says which `KEY=VALUE` are never parsed.
pub async fn read(words: &[String], is_text: impl Fn(&str) -> bool) -> Result<Json> {
    match words {
        [dash] if dash == "-" => {
            // Off this thread, which must stay free to hear Ctrl-C.
            let text = tokio::task::spawn_blocking(|| std::io::read_to_string(std::io::stdin())).await;
            object(text.map_err(std::io::Error::from)??.trim_start_matches('\u{feff}'))
        }
        [json] if json.trim_start().starts_with('{') => object(json),
        pairs => pairs.iter().try_fold(Object::new(), |out, word| pair(out, word, &is_text)).map(Object::end),
    }
}

pub fn object(text: &str) -> Result<Json> {
    // serde_json's message has the line and the column.
    serde_json::from_str::<serde_json::Map<String, Value>>(text)
        .map_err(|error| Error::invalid(format!("expected a JSON object: {error}")))?;
    Json::parse(text)
}

fn pair(out: Object, word: &str, is_text: impl Fn(&str) -> bool) -> Result<Object> {
    let (key, value) = word
        .split_once('=')
        .ok_or_else(|| Error::invalid(format!("{word:?} is not an argument; write KEY=VALUE or one JSON object")))?;
    Ok(match (key.strip_suffix(':'), Json::parse(value)) {
        (Some(key), json) => out.raw(key, json.map_err(|error| error.context(key))?.as_str()),
        (None, Ok(json)) if !is_text(key) => out.raw(key, json.as_str()),
        (None, _) => out.text(key, value),
    })
}

/// Whether the schema names strings among what it takes. Then `zip=01234` and `version=1.10` stay as they were typed.
pub fn takes_text(schema: &Value) -> bool {
    let listed = |key| schema[key].as_array().into_iter().flatten();
    schema["type"] == "string"
        || schema["const"].is_string()
        || listed("type").any(|kind| kind == "string")
        || listed("enum").any(Value::is_string)
        || listed("anyOf").chain(listed("oneOf")).chain(listed("allOf")).any(takes_text)
}
