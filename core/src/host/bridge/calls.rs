//! Finds the tool calls in what a model returned: a whole response, one message, or a list of calls.

use super::Api;
use crate::wire::json::{self, elements, pick, text_of};
use crate::{Error, Json, Result};

/// No API keeps a call deeper than `candidates[0].content.parts[0]`.
const MAX_DEPTH: usize = 6;

pub(in crate::host) struct ToolCall {
    /// Gemini may leave it out.
    pub id: Option<String>,
    pub name: String,
    /// What is wrong with them goes back to the model, which can try again.
    pub arguments: Result<Json>,
}

pub(in crate::host) fn read_calls(api: Api, message: &Json) -> Result<Vec<ToolCall>> {
    if !message.as_str().starts_with(['{', '[']) && message.as_str() != "null" {
        return Err(Error::invalid("pass the model's response, its message, or its list of calls"));
    }
    let mut found = Vec::new();
    collect(message.as_str(), 0, &mut found);
    // Passing over another API's calls would look like a model that had finished.
    if let Some((other, _)) = found.iter().find(|(shape, _)| *shape != api) {
        return Err(Error::invalid(format!("these tool calls are another API's; pass {}", Json::of(other))));
    }
    Ok(found.into_iter().map(|(_, call)| call).collect())
}

fn collect(value: &str, depth: usize, found: &mut Vec<(Api, ToolCall)>) {
    if depth > MAX_DEPTH {
        return;
    }
    if let Some(call) = as_call(value) {
        return found.push(call);
    }
    // A block of another type, such as the result of a tool that the vendor ran, holds no calls of ours.
    if text_of(value, "type").is_some_and(|kind| kind != "message") {
        return;
    }
    // Further choices are alternatives, and running them too would do the work twice.
    let chosen = pick(value, ["choices", "candidates"]).map(|choices| elements(choices?).next());
    let holders = pick(value, ["message", "content", "tool_calls", "output", "parts"]);
    for inner in elements(value).chain(chosen.into_iter().chain(holders).flatten()) {
        collect(inner, depth + 1, found);
    }
}

fn as_call(object: &str) -> Option<(Api, ToolCall)> {
    let [kind, role, function, camel, snake] =
        pick(object, ["type", "role", "function", "functionCall", "function_call"]);
    let gemini = camel.or(snake).unwrap_or(object);
    let (api, id, function, key) = match (kind.and_then(json::string).as_deref(), function) {
        (Some("tool_use"), _) => (Api::Anthropic, text_of(object, "id"), object, "input"),
        (Some("function_call"), _) => (Api::OpenAiResponses, text_of(object, "call_id"), object, "arguments"),
        (Some("function") | None, Some(function)) => (Api::OpenAi, text_of(object, "id"), function, "arguments"),
        (None, None) if role.is_none() => (Api::Gemini, text_of(gemini, "id"), gemini, "args"),
        _ => return None,
    };
    let name = text_of(function, "name")?.into_owned();
    Some((api, ToolCall { id: id.map(Into::into), name, arguments: arguments(json::member(function, key)) }))
}

/// An object, or a string that holds one.
pub(in crate::host) fn arguments(value: Option<&str>) -> Result<Json> {
    let decoded = value.and_then(json::string);
    match decoded.as_deref().or(value).unwrap_or_default().trim() {
        "" | "null" => Ok(Json::empty_object()),
        text if text.starts_with('{') => {
            Json::parse(text).map_err(|error| Error::tool(format!("The tool was not run: its arguments are {error}")))
        }
        _ => Err(Error::tool("The tool was not run: its arguments must be a JSON object")),
    }
}
