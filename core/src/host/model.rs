//! The host as an LLM sees it: tool definitions, the running of its calls, and search.

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::bridge::{self, Outcome, ToolCall};
use super::search::{self, Query};
use super::{Api, Host};
use crate::client::CallOptions;
use crate::protocol::types::ListKind;
use crate::{Delivery, Error, ErrorKind, Json, Result};

/// More calls than this in one turn wait for a free place.
const CONCURRENT_CALLS: usize = 64;

impl Host {
    /// The value for this API's `tools` parameter. `search` overrides the host's option of that name.
    pub async fn tools_for(&self, api: Api, search: Option<bool>) -> Result<Vec<Value>> {
        self.gather(ListKind::Tools).await?;
        Ok(match search.unwrap_or(self.0.common.options.search) {
            true => bridge::definitions(api, self.search_tools().into_iter()),
            false => bridge::definitions(api, self.listed(ListKind::Tools).iter().map(|tool| tool.item.value())),
        })
    }

    /// Runs the tool calls in a model's response, message or list of calls, side by side, and gives the messages to
    /// append to the conversation: none if it called nothing. A call that fails becomes an error for the model to read.
    pub async fn run_tool_calls(&self, api: Api, message: impl Into<Json>, options: CallOptions) -> Result<Vec<Value>> {
        self.check_open()?;
        let run = |(index, call): (usize, ToolCall)| {
            let (host, options) = (self.clone(), options.clone());
            async move {
                let outcome = match host.run_tool_call(&call, options).await {
                    Ok(result) => Outcome::read(api, result.as_str()),
                    Err(error) => Outcome::failure(host.disclose(&call.name, error).message()),
                };
                (index, (call, outcome))
            }
        };
        let calls = bridge::read_calls(api, &message.into())?.into_iter().enumerate();
        let mut results: Vec<_> = stream::iter(calls).map(run).buffer_unordered(CONCURRENT_CALLS).collect().await;
        results.sort_by_key(|(index, _)| *index);
        Ok(bridge::messages(api, &results.into_iter().map(|(_, result)| result).collect::<Vec<_>>()))
    }

    async fn run_tool_call(&self, call: &ToolCall, options: CallOptions) -> Result<Json> {
        let mut arguments = call.arguments.clone()?;
        if ![search::SEARCH, search::CALL].contains(&&*call.name) {
            let (_, tool) = self.find(ListKind::Tools, &call.name).await?;
            arguments = bridge::restore_keys(tool.renamed(), arguments);
        }
        self.call_tool(&call.name, arguments, options).await
    }

    /// What a model or a gateway's caller may know of a failure. The rest, such as a command line or a child's stderr,
    /// may hold secrets, and goes to the log.
    pub(super) fn disclose(&self, name: &str, error: Error) -> Error {
        let cause = match error.kind() {
            ErrorKind::Protocol | ErrorKind::Tool | ErrorKind::Limit | ErrorKind::Cancelled => return error,
            ErrorKind::Timeout => "its server did not answer in time",
            ErrorKind::Auth => "its server wants the user to sign in",
            _ if error.delivery() == Some(Delivery::Unknown) => "the connection to its server was lost",
            _ => "its server is not working",
        };
        let effect = match error.delivery() {
            Some(Delivery::NotSent | Delivery::Refused) => "It did not run",
            _ => "It may have run, so check before you repeat it",
        };
        self.0.common.options.on_log.warning(format!("{name:?} failed: {error}"));
        Error::tool(format!("{name} failed: {cause}. {effect}."))
    }

    pub(super) fn search_tools(&self) -> [Value; 2] {
        let tools = self.listed(ListKind::Tools);
        let mut servers: Vec<_> = tools.iter().map(|tool| &*tool.server.name).collect();
        servers.dedup();
        search::definitions(&servers)
    }

    pub(super) async fn search(&self, arguments: &Json) -> Result<Json> {
        let query = Query::read(arguments)?;
        // A mount has started every server, and does not wait for stragglers.
        if !self.0.common.relays.load(std::sync::atomic::Ordering::Relaxed) {
            self.gather(ListKind::Tools).await?;
        }
        let tools = self.listed(ListKind::Tools);
        let terms: Vec<_> = tools.iter().map(|tool| (tool.key(), tool.item.terms(&tool.server.name))).collect();
        let found = query.rank(&terms).into_iter().map(|index| {
            let tool = tools[index].item.value();
            json!({"name": tool["name"], "description": tool["description"], "inputSchema": tool["inputSchema"]})
        });
        let found = json!({"tools": found.collect::<Value>()});
        let text = match found["tools"][0].is_null() {
            true => "No tool matches. Try other words.".to_owned(),
            false => found.to_string(),
        };
        Ok(json!({"content": [{"type": "text", "text": text}], "structuredContent": found}).into())
    }
}
