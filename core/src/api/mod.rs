//! The typed Rust interface: handlers that take and return Rust values, with schemas made from their types.

mod builder;
mod output;
mod pool;

use std::borrow::Cow;
use std::cell::RefCell;

use foldhash::HashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::builder::Builder;
pub use self::output::{Content, Output, Raw, Text};
use crate::protocol::question::Question;
use crate::protocol::schema;
use crate::wire::json::{self, Json};
use crate::{Call, CallOptions, Client, Error, Result, Server};

#[derive(Clone, Copy, Debug, serde::Deserialize, schemars::JsonSchema)]
pub struct NoArguments {}

/// `output`: describe what `T` writes rather than what it reads.
fn schema_of<T: schemars::JsonSchema>(output: bool) -> Result<Json> {
    let settings = schemars::generate::SchemaSettings::draft2020_12();
    let mut schema =
        if output { settings.for_serialize() } else { settings }.into_generator().into_root_schema_for::<T>();
    // It would only be the Rust type's name.
    schema.remove("title");
    schema::plain(&Json::of(&schema))
}

/// A form's schema, which costs more to make than the rest of a question.
fn form_of<T: schemars::JsonSchema>() -> Result<Json> {
    /// Neither name is sure to be unique by itself.
    type Names = (&'static str, Cow<'static, str>);
    thread_local!(static KNOWN: RefCell<HashMap<Names, Result<Json>>> = RefCell::default());
    let key = (std::any::type_name::<T>(), T::schema_id());
    KNOWN.with_borrow_mut(|known| known.entry(key).or_insert_with(|| schema_of::<T>(false)).clone())
}

/// Waits for one of Ferrule's futures in a program that has no async runtime, or in a blocking handler.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    futures_executor::block_on(future)
}

impl Server {
    /// Serves stdin and stdout until the client closes them.
    pub fn run(&self) -> Result<()> {
        block_on(self.serve_stdio())
    }

    /// Serves HTTP at `/mcp` until [`shutdown`](Self::shutdown).
    #[cfg(feature = "http")]
    pub fn run_http(&self, host: &str, port: u16) -> Result<()> {
        let stopped = self.stopped();
        self.listen(&crate::transport::http::Listen { host: host.into(), port, ..Default::default() })?;
        block_on(stopped);
        Ok(())
    }
}

impl Call {
    /// Asks the user to fill in the fields of `T`. `None` if they decline or cancel.
    pub async fn elicit<T: DeserializeOwned + schemars::JsonSchema>(&self, message: &str) -> Result<Option<T>> {
        let answer = self.ask_one(None, Question::form(message, &form_of::<T>()?)).await?;
        match json::pick(answer.as_str(), ["action", "content"]) {
            [Some("\"accept\""), content] => Ok(Some(serde_json::from_str(content.unwrap_or("{}"))?)),
            _ => Ok(None),
        }
    }

    /// Asks the client's model. `params` and the result are MCP's `CreateMessageRequest` params and its result.
    pub async fn sample(&self, params: impl Into<Json>) -> Result<Json> {
        self.ask_one(None, Question::sample(params.into())).await
    }

    /// The URIs of the client's roots.
    pub async fn list_roots(&self) -> Result<Vec<String>> {
        let answer = self.ask_one(None, Question::roots()).await?;
        let roots = json::elements(json::member(answer.as_str(), "roots").unwrap_or_default());
        Ok(roots.filter_map(|root| Some(json::text_of(root, "uri")?.into_owned())).collect())
    }
}

/// A `CallToolResult`.
#[derive(Clone, Debug)]
pub struct ToolResult(pub Json);

impl ToolResult {
    pub fn is_error(&self) -> bool {
        json::member(self.0.as_str(), "isError") == Some("true")
    }

    /// Its text blocks, a line apart.
    pub fn text(&self) -> String {
        let blocks = json::elements(json::member(self.0.as_str(), "content").unwrap_or_default());
        blocks.filter_map(|block| json::text_of(block, "text")).collect::<Vec<_>>().join("\n")
    }

    /// Its structured content, taken out of `{"result": …}` if that is what makes it fit. A failure is a tool error.
    pub fn value<T: DeserializeOwned>(&self) -> Result<T> {
        let structured = match json::pick(self.0.as_str(), ["isError", "structuredContent"]) {
            [Some("true"), _] => return Err(Error::tool(self.text())),
            [_, structured] => structured.ok_or_else(|| Error::invalid("the result has no structured content"))?,
        };
        let mut members = json::members(structured);
        match (members.next(), members.next()) {
            (Some((name, inner)), None) if name == "result" => {
                Ok(serde_json::from_str(inner).or_else(|_| serde_json::from_str(structured))?)
            }
            _ => Ok(serde_json::from_str(structured)?),
        }
    }
}

impl Client {
    /// [`call_tool`](Self::call_tool) with typed arguments and default options.
    pub async fn call(&self, name: &str, arguments: &(impl Serialize + ?Sized)) -> Result<ToolResult> {
        self.call_tool(name, &serde_json::to_string(arguments)?, CallOptions::default()).await.map(ToolResult)
    }
}
