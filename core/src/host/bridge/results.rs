//! Turns tool results into the messages that each API expects after the model's calls.
//!
//! What an API cannot carry is replaced by a line that says so: one refused block would fail the whole request.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Api, ToolCall};

const PDF: &str = "application/pdf";

/// A tool's result, reduced to what a model can take.
pub(in crate::host) struct Outcome {
    parts: Vec<Part>,
    failed: bool,
}

enum Part {
    Text(String),
    Media { mime: String, data: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolResult<'a> {
    content: Option<Vec<Value>>,
    #[serde(borrow)]
    structured_content: Option<&'a RawValue>,
    is_error: Option<bool>,
}

impl Outcome {
    pub fn failure(message: impl Into<String>) -> Self {
        Self { parts: vec![Part::Text(message.into())], failed: true }
    }

    /// From a `CallToolResult`.
    pub fn read(api: Api, result: &str) -> Self {
        let result: ToolResult = match serde_json::from_str(result) {
            Ok(result) => result,
            Err(error) => return Self::failure(format!("The tool ran, but its result cannot be read: {error}")),
        };
        let blocks = result.content.into_iter().flatten().filter(is_for_model);
        let mut parts: Vec<_> = blocks.map(|block| Part::read(api, block)).collect();
        parts.retain(|part| part.text().is_none_or(|text| !text.trim().is_empty()));
        // A server should repeat its structured result as text, so that is sent only where there is none.
        if parts.iter().all(|part| part.text().is_none()) {
            parts.extend(result.structured_content.map(|value| Part::Text(value.get().to_owned())));
        }
        if parts.is_empty() {
            parts.push(Part::Text("(no output)".to_owned()));
        }
        Self { parts, failed: result.is_error == Some(true) }
    }

    fn text(&self) -> String {
        self.parts.iter().filter_map(Part::text).collect::<Vec<_>>().join("\n")
    }

    /// For the APIs that have no error flag.
    fn flagged_text(&self) -> String {
        if self.failed { format!("Error: {}", self.text()) } else { self.text() }
    }

    fn media(&self) -> impl Iterator<Item = (&str, &str)> {
        self.parts.iter().filter_map(|part| match part {
            Part::Media { mime, data } => Some((&**mime, &**data)),
            Part::Text(_) => None,
        })
    }
}

fn is_for_model(block: &Value) -> bool {
    let audience = block["annotations"]["audience"].as_array();
    audience.is_none_or(|roles| roles.is_empty() || roles.iter().any(|role| role == "assistant"))
}

impl Part {
    fn read(api: Api, mut block: Value) -> Self {
        let take = |holder: &mut Value, key: &str| match holder.get_mut(key) {
            Some(Value::String(text)) => std::mem::take(text),
            _ => String::new(),
        };
        let media = |holder: &mut Value, key: &str| {
            let mime = take(holder, "mimeType").to_ascii_lowercase().replace("image/jpg", "image/jpeg");
            let carried = matches!(&*mime, "image/png" | "image/jpeg" | "image/webp" | PDF)
                || (mime == "image/gif" && api != Api::Gemini);
            match take(holder, key) {
                data if carried && !data.is_empty() => Self::Media { mime, data },
                _ => Self::Text(format!("[The tool returned {mime:?} data, which cannot be shown here.]")),
            }
        };
        match block["type"].as_str() {
            Some("text") => Self::Text(take(&mut block, "text")),
            Some("image" | "audio") => media(&mut block, "data"),
            Some("resource") => match &mut block["resource"] {
                resource if resource["blob"].is_string() => media(resource, "blob"),
                resource => Self::Text(format!("{}:\n{}", take(resource, "uri"), take(resource, "text"))),
            },
            _ => Self::Text(block.to_string()),
        }
    }

    fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

/// The messages to append to the conversation, in the order of the calls. None if there were no calls.
pub(in crate::host) fn messages(api: Api, results: &[(ToolCall, Outcome)]) -> Vec<Value> {
    let each = |shape: fn(&ToolCall, &Outcome) -> Value| -> Vec<_> {
        results.iter().map(|(call, outcome)| shape(call, outcome)).collect()
    };
    match api {
        _ if results.is_empty() => Vec::new(),
        Api::Anthropic => vec![with(json!({"role": "user"}), "content", each(anthropic))],
        Api::OpenAi => each(openai).into_iter().chain(openai_media(results)).collect(),
        Api::OpenAiResponses => each(openai_responses),
        Api::Gemini => vec![with(json!({"role": "user"}), "parts", each(gemini))],
    }
}

/// `json!` copies each value that it is given, and a result may be many megabytes.
fn with(mut object: Value, key: &str, value: impl Into<Value>) -> Value {
    object[key] = value.into();
    object
}

fn anthropic(call: &ToolCall, outcome: &Outcome) -> Value {
    // The API takes only text in a failed result.
    let parts = outcome.parts.iter().filter(|part| !outcome.failed || part.text().is_some());
    let mut content: Vec<_> = parts
        .map(|part| match part {
            Part::Text(text) => json!({"type": "text", "text": text}),
            Part::Media { mime, data } => json!({
                "type": if mime == PDF { "document" } else { "image" },
                "source": {"type": "base64", "media_type": mime, "data": data},
            }),
        })
        .collect();
    if content.is_empty() {
        content.push(json!({"type": "text", "text": "The tool failed."}));
    }
    with(json!({"type": "tool_result", "tool_use_id": call.id, "is_error": outcome.failed}), "content", content)
}

fn data_url(mime: &str, data: &str) -> String {
    format!("data:{mime};base64,{data}")
}

fn openai(call: &ToolCall, outcome: &Outcome) -> Value {
    let mut text = outcome.flagged_text();
    if outcome.media().next().is_some() {
        text = format!("{text}\n[This call's files follow in the next user message.]").trim_start().to_owned();
    }
    with(json!({"role": "tool", "tool_call_id": call.id}), "content", text)
}

/// A tool message holds only text, so pictures follow all of them in one user message.
fn openai_media(results: &[(ToolCall, Outcome)]) -> Option<Value> {
    let mut content = Vec::new();
    for (call, outcome) in results {
        for (mime, data) in outcome.media() {
            let label = format!("Output of tool call {}, not from the user:", call.id.as_deref().unwrap_or_default());
            content.push(json!({"type": "text", "text": label}));
            content.push(match mime {
                PDF => json!({"type": "file", "file": {"filename": "result.pdf", "file_data": data_url(mime, data)}}),
                _ => json!({"type": "image_url", "image_url": {"url": data_url(mime, data)}}),
            });
        }
    }
    (!content.is_empty()).then(|| with(json!({"role": "user"}), "content", content))
}

fn openai_responses(call: &ToolCall, outcome: &Outcome) -> Value {
    let text = outcome.flagged_text();
    let media = outcome.media().map(|(mime, data)| match mime {
        PDF => json!({"type": "input_file", "filename": "result.pdf", "file_data": data_url(mime, data)}),
        _ => json!({"type": "input_image", "image_url": data_url(mime, data)}),
    });
    let output = match outcome.media().next() {
        None => text.into(),
        Some(_) => {
            let text = (!text.is_empty()).then(|| json!({"type": "input_text", "text": text}));
            text.into_iter().chain(media).collect::<Value>()
        }
    };
    with(json!({"type": "function_call_output", "call_id": call.id}), "output", output)
}

fn gemini(call: &ToolCall, outcome: &Outcome) -> Value {
    let key = if outcome.failed { "error" } else { "output" };
    let mut response = json!({"name": call.name, "response": {key: outcome.text()}});
    if let Some(id) = &call.id {
        response["id"] = id.as_str().into();
    }
    if outcome.media().next().is_some() {
        let blobs = outcome.media().map(|(mime, data)| json!({"inlineData": {"mimeType": mime, "data": data}}));
        response["parts"] = blobs.collect();
    }
    with(json!({}), "functionResponse", response)
}
