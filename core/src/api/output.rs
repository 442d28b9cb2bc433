//! What a typed handler can return.

use serde::Serialize;

use crate::runtime::memory;
use crate::wire::json::{self, Json};
use crate::{Call, Reply, Result};

/// A handler's value. Anything that is `Serialize + JsonSchema` is one: a tool's structured content, a resource's or a
/// prompt's text if it is a string, else their JSON.
pub trait Output {
    /// The schema that a tool declares for it.
    fn schema() -> Option<Result<Json>> {
        None
    }

    fn finish(self, call: &Call);
}

impl<T: Serialize + schemars::JsonSchema> Output for T {
    fn schema() -> Option<Result<Json>> {
        (T::schema_name() != "null").then(|| super::schema_of::<T>(true))
    }

    fn finish(self, call: &Call) {
        match serde_json::to_string(&self) {
            Ok(text) if text == "null" && T::schema_name() == "null" => call.finish(Reply::Empty),
            Ok(text) => match (call.method() != "tools/call").then(|| json::string(&text)).flatten() {
                Some(text) => call.finish(Reply::Text(&text)),
                None => call.finish(Reply::Value(&text)),
            },
            Err(error) => call.finish(Reply::Error(error.into())),
        }
    }
}

/// A tool's content blocks, with no structured content.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Content(String);

impl Content {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn text(self, text: &str) -> Self {
        self.block(crate::protocol::downgrade::text_block(text))
    }

    pub fn image(self, data: &[u8], mime_type: &str) -> Self {
        self.binary("image", data, mime_type)
    }

    pub fn audio(self, data: &[u8], mime_type: &str) -> Self {
        self.binary("audio", data, mime_type)
    }

    /// Any block, as the specification spells it.
    pub fn block(mut self, block: impl Into<Json>) -> Self {
        self.next_block().push_str(block.into().as_str());
        self
    }

    /// The text of the array so far, ready for another element.
    fn next_block(&mut self) -> &mut String {
        self.0.push(if self.0.is_empty() { '[' } else { ',' });
        &mut self.0
    }

    fn binary(mut self, kind: &str, data: &[u8], mime_type: &str) -> Self {
        let out = self.next_block();
        memory::reserve(out, data.len() / 3 * 4 + mime_type.len() + 64);
        out.extend([r#"{"type":""#, kind, r#"","mimeType":"#, Json::of(mime_type).as_str(), r#","data":"#]);
        json::push_base64(out, data);
        out.push('}');
        self
    }
}

impl Output for Content {
    fn finish(self, call: &Call) {
        let content = if self.0.is_empty() { "[]".into() } else { self.0 + "]" };
        call.finish(Reply::Blocks { content: &content, structured: None });
        memory::release(content);
    }
}

/// Text that the handler keeps or shares, such as an `Arc<str>` or a `&'static str`. It is sent with no copy of its own.
#[derive(Clone, Debug)]
pub struct Text<T>(pub T);

impl<T: AsRef<str>> Output for Text<T> {
    fn finish(self, call: &Call) {
        call.finish(Reply::Text(self.0.as_ref()));
    }
}

/// A reply that is passed on as it is.
#[derive(Clone, Debug)]
pub enum Raw {
    Text(String),
    /// A binary resource.
    Bytes(Vec<u8>),
    /// The whole result, as the specification spells it.
    Result(Json),
}

impl Output for Raw {
    fn finish(self, call: &Call) {
        call.finish(match &self {
            Self::Text(text) => Reply::Text(text),
            Self::Bytes(bytes) => Reply::Bytes(bytes),
            Self::Result(result) => Reply::Result(result.as_str()),
        });
    }
}
