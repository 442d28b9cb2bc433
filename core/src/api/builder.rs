//! Describes a tool, a resource or a prompt, and registers its handler.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::pool::{self, Pooled, Run};
use super::{Output, schema_of};
use crate::protocol::schema;
use crate::server::{Entry, Kind};
use crate::wire::json::{self, Json, Object};
use crate::{Call, Reply, Result, Server};

/// An entry that is being described. [`run`](Self::run) or [`blocking`](Self::blocking) adds it.
#[must_use]
pub struct Builder<'a> {
    server: &'a Server,
    entry: Entry,
    definition: Object,
}

impl Server {
    fn builder(&self, kind: Kind, member: &str, name: &str) -> Builder<'_> {
        Builder {
            server: self,
            entry: Entry { kind, ..Entry::default() },
            definition: Object::new().text(member, name),
        }
    }

    pub fn tool(&self, name: &str) -> Builder<'_> {
        self.builder(Kind::Tool, "name", name)
    }

    /// A resource or, if `uri` has `{variables}`, a template, whose handler takes them as its arguments.
    pub fn resource(&self, uri: &str) -> Builder<'_> {
        self.builder(Kind::Resource, if uri.contains('{') { "uriTemplate" } else { "uri" }, uri)
    }

    pub fn prompt(&self, name: &str) -> Builder<'_> {
        self.builder(Kind::Prompt, "name", name)
    }

    /// Its handler takes the request's params and returns the values.
    pub fn completion(&self) -> Builder<'_> {
        self.builder(Kind::Completion, "name", "")
    }

    /// A custom request or notification. Its handler takes the params.
    pub fn method(&self, name: &str) -> Builder<'_> {
        self.builder(Kind::Method, "name", name)
    }

    /// Runs around each request. Its handler takes `{method, params}`, and passes it on with [`Call::next`].
    pub fn middleware(&self, name: &str) -> Builder<'_> {
        self.builder(Kind::Middleware, "name", name)
    }
}

fn arguments<In: DeserializeOwned>(call: &Call) -> Option<In> {
    serde_json::from_str(call.arguments())
        .inspect_err(|error| call.finish(Reply::InvalidArguments(&error.to_string())))
        .ok()
}

fn finish(call: &Call, result: Result<impl Output>) {
    match result {
        Ok(output) => output.finish(call),
        Err(error) => call.finish(Reply::Error(error)),
    }
}

impl Builder<'_> {
    pub fn description(self, text: &str) -> Self {
        self.member("description", text)
    }

    /// Any member of the definition, as the specification spells it: `title`, `mimeType`, `annotations`, `icons`.
    pub fn member(mut self, name: &str, value: impl serde::Serialize) -> Self {
        self.definition = self.definition.value(name, &value);
        self
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        self.options(|entry| entry.timeout = Some(timeout))
    }

    /// Sets guards, tasks and the other options of an [`Entry`].
    pub fn options(mut self, set: impl FnOnce(&mut Entry)) -> Self {
        set(&mut self.entry);
        self
    }

    /// Adds the entry with an async handler, whose future is dropped if the call is cancelled.
    pub fn run<In, Out, F>(self, handler: impl Fn(In, Call) -> F + Send + Sync + 'static) -> Result<()>
    where
        In: DeserializeOwned + JsonSchema,
        Out: Output,
        F: Future<Output = Result<Out>> + Send + 'static,
    {
        let runtime = tokio::runtime::Handle::try_current().ok();
        self.add::<In, Out>(
            false,
            Arc::new(move |call, lane| {
                let Some(input) = arguments(call) else { return };
                let (future, held) = (handler(input, call.clone()), call.clone());
                pool::drive(runtime.as_ref(), lane, call, async move { finish(&held, future.await) });
            }),
        )
    }

    /// Adds the entry with a handler that may block its thread.
    pub fn blocking<In, Out>(self, handler: impl Fn(In, &Call) -> Result<Out> + Send + Sync + 'static) -> Result<()>
    where
        In: DeserializeOwned + JsonSchema,
        Out: Output,
    {
        self.add::<In, Out>(
            true,
            Arc::new(move |call, _| {
                if let Some(input) = arguments(call) {
                    finish(call, handler(input, call));
                }
            }),
        )
    }

    fn add<In: JsonSchema, Out: Output>(self, blocks: bool, run: Run) -> Result<()> {
        let Self { server, mut entry, mut definition } = self;
        if entry.kind == Kind::Tool {
            definition = definition.raw("inputSchema", schema_of::<In>(false)?.as_str());
            if let Some(output) = Out::schema().transpose()? {
                entry.wrap_output = !schema::is_object(output.as_str());
                definition = definition.raw(
                    "outputSchema",
                    if entry.wrap_output { schema::wrapped(output.as_str()) } else { output }.as_str(),
                );
            }
        } else if entry.kind == Kind::Prompt {
            definition = definition.raw("arguments", prompt_arguments(&schema_of::<In>(false)?).as_str());
        }
        entry.definition = Some(definition.end());
        server.add(entry, Pooled::new(server, run, blocks)?)
    }
}

fn prompt_arguments(schema: &Json) -> Json {
    let [properties, required] = json::pick(schema.as_str(), ["properties", "required"]).map(Option::unwrap_or_default);
    json::array(json::members(properties).map(|(name, property)| {
        let required = json::elements(required).any(|one| json::string(one).is_some_and(|one| one == name));
        Object::new()
            .text("name", &name)
            .maybe_raw("description", json::member(property, "description"))
            .value("required", &required)
            .end()
    }))
}
