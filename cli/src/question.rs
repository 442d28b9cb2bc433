//! Answers a server's questions to the user: at the terminal, or with what `--answer` gave.

use std::io::{IsTerminal, Write};
use std::sync::Mutex;

use ferrule::wire::json::Object;
use ferrule::{Error, Hook, Json, Result};
use serde_json::{Map, Value, json};

use crate::output;

/// `None` when there is nobody to ask, so that the server is told so from the start.
pub fn answerer(answer: Option<&str>) -> Result<Option<Hook>> {
    if let Some(answer) = answer {
        let content = crate::arguments::object(answer).map_err(|error| error.context("--answer"))?;
        let result = Object::new().text("action", "accept").raw("content", content.as_str()).end();
        return Ok(Some(Hook::new(move |_| std::future::ready(Ok(result.clone())))));
    }
    if !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
        return Ok(None);
    }
    Ok(Some(Hook::new(|params: Json| async move {
        let (send, answer) = tokio::sync::oneshot::channel();
        let params: Value = params.read()?;
        std::thread::spawn(move || {
            static TERMINAL: Mutex<()> = Mutex::new(());
            let _turn = TERMINAL.lock();
            let _ = send.send(ask(&params).unwrap_or_else(|| json!({"action": "cancel"})));
        });
        answer.await.map(Json::from).map_err(|_| Error::cancelled())
    })))
}

/// `None` at the end of input.
fn ask(params: &Value) -> Option<Value> {
    output::note(&format!("The server asks: {}", params["message"].as_str().unwrap_or_default()));
    if let Some(url) = params["url"].as_str() {
        output::note(&format!("It wants you to open {url}"));
    }
    if !is_yes(&read_line("Go on? [y/N] ")?) {
        return Some(json!({"action": "decline"}));
    }
    if params["url"].is_string() {
        return Some(json!({"action": "accept"}));
    }
    let schema = &params["requestedSchema"];
    let mut content = Map::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let required = schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
        content.extend(fill(name, field, required)?.map(|value| (name.clone(), value)));
    }
    Some(json!({"action": "accept", "content": content}))
}

/// Asks until the field has a value of its type, or may stay empty.
fn fill(name: &str, field: &Value, required: bool) -> Option<Option<Value>> {
    let kind = field["type"].as_str().unwrap_or("string");
    let choices = choices(if kind == "array" { &field["items"] } else { field });
    let hint = if choices.is_empty() { kind.replace("boolean", "y/n") } else { choices.join(", ") };
    let label = field["title"].as_str().or(field["description"].as_str()).unwrap_or(name);
    let default = field.get("default");
    let prompt = format!("{label} ({hint}){}: ", default.map(|it| format!(" [{it}]")).unwrap_or_default());
    let choose = |word: &str| (choices.is_empty() || choices.contains(&word)).then(|| Value::from(word));
    loop {
        let line = read_line(&prompt)?;
        let value = match kind {
            _ if line.is_empty() && (default.is_some() || !required) => return Some(default.cloned()),
            _ if line.is_empty() => None,
            "boolean" => Some(is_yes(&line).into()),
            "integer" => line.parse::<i64>().ok().map(Value::from),
            "number" => line.parse().ok().map(Value::Number),
            "array" => line.split(',').map(|word| choose(word.trim())).collect(),
            _ => choose(&line),
        };
        if value.is_some() {
            return Some(value);
        }
    }
}

fn choices(field: &Value) -> Vec<&str> {
    let listed = ["enum", "oneOf", "anyOf"].into_iter().filter_map(|key| field[key].as_array()).flatten();
    listed.filter_map(|choice| choice.as_str().or(choice["const"].as_str())).collect()
}

fn is_yes(line: &str) -> bool {
    matches!(&*line.to_lowercase(), "y" | "yes" | "true")
}

fn read_line(prompt: &str) -> Option<String> {
    write!(std::io::stderr(), "{}", output::harmless(prompt)).ok()?;
    Some(std::io::stdin().lines().next()?.ok()?.trim().to_owned())
}
