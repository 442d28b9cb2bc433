//! Tools in the shapes of the LLM APIs: definitions out, the model's calls in, results out.

mod calls;
mod results;
mod schema;

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Error;
pub(super) use calls::{ToolCall, arguments, read_calls};
pub(super) use results::{Outcome, messages};
use schema::portable_schema;
pub use schema::schema_faults;
pub(super) use schema::{Renamed, renamed_keys, restore_keys};

#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq)]
pub enum Api {
    /// Anthropic's Messages API.
    #[serde(rename = "anthropic")]
    Anthropic,
    /// OpenAI's Chat Completions API, and the many that copy it.
    #[serde(rename = "openai")]
    OpenAi,
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
    /// Google's `generateContent`.
    #[serde(rename = "gemini")]
    Gemini,
}

impl FromStr for Api {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::deserialize(Value::from(name)).map_err(|error| Error::invalid(format!("api: {error}")))
    }
}

/// The value of the API's `tools` parameter, from MCP `Tool` objects.
pub(super) fn definitions(api: Api, tools: impl Iterator<Item = Value>) -> Vec<Value> {
    let declared = tools.map(|tool| {
        let mut function = json!({"name": tool["name"]});
        let descriptions = [&tool["description"], &tool["title"], &tool["annotations"]["title"]];
        if let Some(text) = descriptions.into_iter().find(|it| it.as_str().is_some_and(|text| !text.is_empty())) {
            function["description"] = text.clone();
        }
        let key = match api {
            Api::Anthropic => "input_schema",
            Api::OpenAi | Api::OpenAiResponses => "parameters",
            Api::Gemini => "parametersJsonSchema",
        };
        function[key] = portable_schema(&tool["inputSchema"]);
        match api {
            Api::Anthropic | Api::Gemini => function,
            Api::OpenAi => json!({"type": "function", "function": function}),
            Api::OpenAiResponses => {
                function["type"] = "function".into();
                // Strict mode makes every parameter required, which a server's schema does not expect.
                function["strict"] = false.into();
                function
            }
        }
    });
    let declared: Vec<_> = declared.collect();
    if api == Api::Gemini && !declared.is_empty() { vec![json!({"functionDeclarations": declared})] } else { declared }
}
