//! Answers a server's questions to the user: at the terminal, or with what `--answer` gave.

use std::io::{IsTerminal, Write};
use std::sync::Mutex;

use ferrule::wire::json::Object;
use ferrule::{Error, Hook, Json, Result};
use serde_json::{Map, Value, json};
use url::Url;

use crate::output;

/// `None` when there is nobody to ask, so that the server is told so from the start.
pub fn answerer(answer: Option<&str>) -> Result<Option<Hook>> {
    if let Some(answer) = answer {
        let content = crate::arguments::object(answer).map_err(|error| error.context("--answer"))?;
        let result = Object::new().text("action", "accept").raw("content", content.as_str()).end();
        let answer = move |params: Value| match params["url"].is_string() {
            true => {
                show(&params);
                json!({"action": "accept"}).into()
            }
            false => result.clone(),
        };
        return Ok(Some(Hook::new(move |params: Json| std::future::ready(params.read().map(&answer)))));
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

/// Says who asks what, and which site a page is really on.
fn show(params: &Value) {
    let name = params["_meta"]["ferrule/server"].as_str().map(|name| format!(" {name:?}")).unwrap_or_default();
    output::note(&format!("The server{name} asks: {}", params["message"].as_str().unwrap_or_default()));
    let Some(url) = params["url"].as_str() else { return };
    output::note(&format!("It wants you to open {url}"));
    output::note(&match Url::parse(url).ok().as_ref().and_then(Url::host_str) {
        Some(host) if host.contains("xn--") => {
            format!("That is on {host}, a name that may be made to look like another.")
        }
        Some(host) => format!("That is on {host}."),
        None => "That is not the address of a web page.".to_owned(),
    });
}

/// `None` at the end of input.
fn ask(params: &Value) -> Option<Value> {
    show(params);
    if yes_or_no(&read_line("Go on? [y/N] ")?) != Some(true) {
        return Some(json!({"action": "decline"}));
    }
    if params["url"].is_string() {
        return Some(json!({"action": "accept"}));
    }
    let (schema, mut content) = (&params["requestedSchema"], Map::new());
    loop {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let required = schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
            let value = fill(name, field, required, content.get(name).or(field.get("default")))?;
            content.extend(value.map(|value| (name.clone(), value)));
        }
        if content.is_empty() || is_final(&content)? {
            return Some(json!({"action": "accept", "content": content}));
        }
    }
}

fn is_final(content: &Map<String, Value>) -> Option<bool> {
    let line = read_line(&format!("Send {}? [Y, or n to change it] ", Json::of(content)))?;
    Some(line.is_empty() || yes_or_no(&line) == Some(true))
}

/// Asks until the field has a value of its type, or may stay empty.
fn fill(name: &str, field: &Value, required: bool, default: Option<&Value>) -> Option<Option<Value>> {
    let kind = field["type"].as_str().unwrap_or("string");
    let choices = choices(if kind == "array" { &field["items"] } else { field });
    let hint = if choices.is_empty() { kind.replace("boolean", "y/n") } else { choices.join(", ") };
    let label = field["title"].as_str().or(field["description"].as_str()).unwrap_or(name);
    let prompt = format!("{label} ({hint}){}: ", default.map(|it| format!(" [{it}]")).unwrap_or_default());
    let choose = |word: &str| (choices.is_empty() || choices.contains(&word)).then(|| Value::from(word));
    loop {
        let line = read_line(&prompt)?;
        let value = match kind {
            _ if line.is_empty() && (default.is_some() || !required) => return Some(default.cloned()),
            _ if line.is_empty() => None,
            "boolean" => yes_or_no(&line).map(Value::from),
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

fn yes_or_no(line: &str) -> Option<bool> {
    match &*line.to_lowercase() {
        "y" | "yes" | "true" => Some(true),
        "n" | "no" | "false" => Some(false),
        _ => None,
    }
}

fn read_line(prompt: &str) -> Option<String> {
    write!(std::io::stderr(), "{}", output::harmless(prompt)).ok()?;
    Some(std::io::stdin().lines().next()?.ok()?.trim().to_owned())
}
