//! What the command prints. Results go to stdout, and everything else to stderr.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use base64::Engine;
use ferrule::host::{Direction, Traffic};
use ferrule::wire::json::Object;
use ferrule::{Error, Json, Result};
use serde_json::Value;

const BAR_WIDTH: usize = 20;

/// Short enough not to wrap on a narrow terminal, where a carriage return could not take it back.
const STATUS_WIDTH: usize = 72;

static STATUS_SHOWN: AtomicBool = AtomicBool::new(false);

/// A server's text with nothing left in it that a terminal would obey.
pub fn harmless(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for char in text.replace("\r\n", "\n").chars() {
        match char.is_control() && !matches!(char, '\n' | '\t') {
            true => out.extend(char.escape_unicode()),
            false => out.push(char),
        }
    }
    out
}

fn write(bytes: &[u8]) -> Result<()> {
    clear_status();
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        // The reader, such as `head`, has seen enough.
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(Error::from(error).context("stdout")),
        _ => Ok(()),
    }
}

/// Prints a line. A pipe gets the text unchanged.
pub fn line(text: &str) -> Result<()> {
    let text = if std::io::stdout().is_terminal() { harmless(text) } else { text.to_owned() };
    write(format!("{}\n", text.strip_suffix('\n').unwrap_or(&text)).as_bytes())
}

pub fn note(text: &str) {
    clear_status();
    let _ = std::io::stderr().write_all(format!("{}\n", harmless(text)).as_bytes());
}

pub fn error(error: &Error, json: bool) {
    if !json || line(Object::new().raw("error", error.to_json().as_str()).end().as_str()).is_err() {
        note(&format!("ferrule: {error}"));
    }
}

/// Shows what is going on, on a line of the terminal that the next output replaces.
pub fn status(text: &str) {
    if std::io::stderr().is_terminal() {
        let text: String = harmless(text).replace(['\n', '\t'], " ").chars().take(STATUS_WIDTH).collect();
        let _ = write!(std::io::stderr(), "\r\x1b[K{text}");
        STATUS_SHOWN.store(true, Ordering::Relaxed);
    }
}

pub fn clear_status() {
    if STATUS_SHOWN.swap(false, Ordering::Relaxed) {
        let _ = write!(std::io::stderr(), "\r\x1b[K");
    }
}

pub fn progress(done: f64, total: Option<f64>, message: Option<&str>) {
    let gauge = total.filter(|total| *total > 0.0).map_or(done.to_string(), |total| {
        let share = (done / total).clamp(0.0, 1.0);
        format!("[{:BAR_WIDTH$}] {:3.0}%", "#".repeat((share * BAR_WIDTH as f64) as usize), share * 100.0)
    });
    status(&format!("{gauge} {}", message.unwrap_or_default()));
}

pub fn trace(traffic: Traffic) {
    let arrow = match traffic.direction {
        Direction::Sent => "->",
        Direction::Received => "<-",
        Direction::Noise => "<?",
        Direction::Stderr => "!!",
    };
    note(&format!("{} {arrow} {}", traffic.server, traffic.text));
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// One entry of a list: how to use it, then the first line of its description.
pub fn listed(item: &Value) -> String {
    let optional = |name: &str, required: bool| format!("{name}{}", if required { "" } else { "?" });
    let schema = &item["inputSchema"];
    let parameters = schema["properties"].as_object().into_iter().flatten().map(|(name, property)| {
        let name = optional(name, each(&schema["required"]).any(|it| it == name));
        property["type"].as_str().map_or(name.clone(), |kind| format!("{name}: {kind}"))
    });
    let arguments = each(&item["arguments"]).map(|it| optional(text(&it["name"]), it["required"] == true));
    let head = match item["uri"].as_str().or(item["uriTemplate"].as_str()) {
        Some(uri) => uri.to_owned(),
        None => format!("{}({})", text(&item["name"]), parameters.chain(arguments).collect::<Vec<_>>().join(", ")),
    };
    match text(&item["description"]).trim().lines().next() {
        Some(summary) => format!("{head}\n    {summary}"),
        None => head,
    }
}

fn block(block: &Value) -> String {
    let binary = |holder: &Value, key| {
        let size = text(&holder[key]).trim_end_matches('=').len() * 3 / 4;
        format!("[{}, {size} bytes; --json shows the data]", holder["mimeType"].as_str().unwrap_or("binary"))
    };
    match text(&block["type"]) {
        "text" => text(&block["text"]).to_owned(),
        "image" | "audio" => binary(block, "data"),
        "resource_link" => format!("[link to {}]", text(&block["uri"])),
        "resource" if block["resource"]["blob"].is_string() => binary(&block["resource"], "blob"),
        "resource" => text(&block["resource"]["text"]).to_owned(),
        _ => block.to_string(),
    }
}

pub fn tool_result(result: &Json) -> Result<String> {
    let blocks: Vec<_> = each(&result.read::<Value>()?["content"]).map(block).collect();
    let structured = result.at("/structuredContent").filter(|_| blocks.is_empty());
    Ok(structured.map_or_else(|| blocks.join("\n"), Json::into_string))
}

pub fn prompt(result: &Value) -> Result<()> {
    each(&result["messages"]).try_for_each(|it| line(&format!("{}: {}", text(&it["role"]), block(&it["content"]))))
}

/// A single content goes to a pipe or a file byte for byte.
pub fn resource(result: &Value) -> Result<()> {
    let contents: Vec<_> = each(&result["contents"]).collect();
    let shown = |content: &&Value| line(&block(&serde_json::json!({"type": "resource", "resource": content})));
    match contents[..] {
        [only] if !std::io::stdout().is_terminal() => match only["blob"].as_str() {
            Some(blob) => write(&base64::prelude::BASE64_STANDARD.decode(blob).map_err(|error| {
                Error::tool(format!("the server's data is not base64 ({error}); --json shows it as it came"))
            })?),
            None => write(text(&only["text"]).as_bytes()),
        },
        _ => contents.iter().try_for_each(shown),
    }
}
