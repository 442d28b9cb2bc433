//! Passes one caller's request to the host, and the answer, progress and questions back to that caller alone.

use std::sync::Arc;

use crate::client::CallOptions;
use crate::host::catalog::with_text;
use crate::host::{Approval, Host};
use crate::protocol::TASKS_EXTENSION;
use crate::protocol::types::Progress;
use crate::server::{Call, Handler, Reply};
use crate::wire::json::{self, Object};
use crate::{Error, ErrorKind, Hook, Json, Observer, Result, code, runtime};

#[derive(Clone)]
pub(super) struct Forward {
    host: Host,
    /// The host's name for the tool, prompt or template.
    name: Arc<str>,
}

impl Handler for Forward {
    fn start(&self, call: Call) {
        let forward = self.clone();
        runtime::run(async move {
            tokio::select! {
                biased;
                outcome = forward.send(&call) => match outcome {
                    Ok(result) => call.finish(Reply::Result(result.as_str())),
                    Err(error) => call.finish(Reply::Error(forward.refusal(&call, error))),
                },
                // Dropping the request cancels it upstream.
                _ = call.ended() => {}
            }
            if forward.host.0.common.options.per_caller && is_passer_by(&call) {
                forward.host.servers().iter().for_each(|server| server.callers.dismiss(&call.caller()));
            }
        });
    }
}

/// An anonymous modern HTTP request, whose caller can never be known again.
fn is_passer_by(call: &Call) -> bool {
    call.principal().is_none() && call.revision().is_modern() && call.header("mcp-protocol-version").is_some()
}

impl Forward {
    pub fn new(host: &Host, name: &str) -> Self {
        Self { host: host.clone(), name: name.into() }
    }

    async fn send(&self, call: &Call) -> Result<Json> {
        let (options, method) = (options_for(call), call.method());
        let params = match method {
            "tools/call" => {
                let asker = call.clone();
                let approver = Hook::new(move |Approval { name, arguments, .. }| {
                    let asker = asker.clone();
                    async move { asker.confirm(&format!("Run {name} with {arguments}?")).await }
                });
                return self.host.dispatch(&self.name, Json::trusted(call.arguments()), options, Some(&approver)).await;
            }
            "prompts/get" => Object::new().text("name", &self.name).raw("arguments", call.arguments()),
            "resources/read" => Object::new().text("uri", &call.uri().unwrap_or_default()),
            _ => {
                let reference = json::member(call.params(), "ref").unwrap_or_default();
                Object::from(call.params(), &["_meta", "ref"])
                    .raw("ref", with_text(reference, "name", &self.name).as_str())
            }
        };
        match self.host.request(method, params.end(), options).await {
            // The gateway says that it completes, whatever the server behind it does.
            Err(error) if method == "completion/complete" && error.code() == Some(code::METHOD_NOT_FOUND) => {
                Ok(Json::trusted(r#"{"completion":{"values":[]}}"#))
            }
            outcome => outcome,
        }
    }

    fn refusal(&self, call: &Call, error: Error) -> Error {
        let uri = call.uri();
        match self.host.disclose(uri.as_deref().unwrap_or(call.name()), error) {
            error if error.kind() == ErrorKind::Tool && call.method() != "tools/call" => {
                Error::rpc(code::INTERNAL_ERROR, error.message())
            }
            // A modern "not found". The server gives this code the number that the caller's revision has for it.
            error if uri.is_some() && error.code() == Some(code::INVALID_PARAMS) => {
                match error.data().filter(|data| data.at("/uri").is_some()) {
                    Some(data) => Error::rpc(code::RESOURCE_NOT_FOUND, error.message()).with_data(data.clone()),
                    None => error,
                }
            }
            error => error,
        }
    }
}

fn options_for(call: &Call) -> CallOptions {
    let (asker, reporter, logger) = (call.clone(), call.clone(), call.clone());
    let report = move |it: Progress| reporter.progress(it.progress, it.total, it.message.as_deref());
    CallOptions {
        caller: Some(call.caller().into()),
        // The caller's extensions stay behind, since the gateway could not speak them. Tasks it awaits by itself.
        capabilities: Some(
            only(call.client_capabilities(), |key| matches!(key, "elicitation" | "sampling" | "roots"))
                .raw("extensions", Object::new().raw(TASKS_EXTENSION, "{}").end().as_str())
                .end(),
        ),
        // Trace context and the like go on. What describes this hop does not.
        meta: call
            .meta()
            .map(|meta| only(meta, |key| key != "progressToken" && !key.starts_with("io.modelcontextprotocol/")).end()),
        on_question: Some(Hook::new(move |question| {
            let asker = asker.clone();
            async move { asker.ask_one(None, question).await }
        })),
        on_progress: Some(Observer::new(report)),
        log_level: call.log_level(),
        on_log: call.log_level().map(|_| {
            Observer::new(move |params: Json| {
                let [level, name, data] = json::pick(params.as_str(), ["level", "logger", "data"]);
                if let Some(level) = level.and_then(|level| serde_json::from_str(level).ok()) {
                    logger.log(level, name.and_then(json::string).as_deref(), &Json::trusted(data.unwrap_or("null")));
                }
            })
        }),
        ..CallOptions::default()
    }
}

fn only(object: &str, keep: impl Fn(&str) -> bool) -> Object {
    json::members(object).filter(|(key, _)| keep(key)).fold(Object::new(), |out, (key, value)| out.raw(&key, value))
}
