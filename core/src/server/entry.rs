//! One thing that a server offers: its definition, its options and its handler.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::guards::Guards;
use super::metrics::Counters;
use super::{CacheHint, Call, RateLimit, ServerOptions};
use crate::protocol::headers::Mirror;
use crate::protocol::schema::{self, Schema};
use crate::protocol::template::Template;
use crate::protocol::types::ListKind;
use crate::wire::json::{self, Object};
use crate::{Error, Json, Result, seconds};

/// What runs calls. No method may block or run a host's code: each is called by whichever thread reads the wire.
pub trait Handler: Send + Sync {
    /// Sees to it that `call` is finished.
    fn start(&self, call: Call);
    /// The started call with this id has ended without being finished.
    fn cancelled(&self, _call: u64) {}
    /// One of this handler's calls starts or stops waiting for an answer.
    fn waiting(&self, _waiting: bool) {}
}

impl<F: Fn(Call) + Send + Sync> Handler for F {
    fn start(&self, call: Call) {
        self(call);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Tool,
    Resource,
    Prompt,
    Completion,
    Method,
    Middleware,
    Route,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskSupport {
    /// A task for clients that take tasks, an ordinary call for others.
    Optional,
    /// Refused to a modern client that takes no tasks. A legacy client, which cannot say, gets an ordinary call.
    Required,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStart {
    #[default]
    Immediate,
    /// At [`Call::start_task`], so that the handler can ask questions first.
    Manual,
}

/// A definition and its options; `docs/embedding.md` describes each.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Entry {
    pub kind: Kind,
    pub definition: Option<Json>,
    pub replace: bool,
    #[serde(deserialize_with = "seconds::optional")]
    pub timeout: Option<Duration>,
    pub host_checks_input: bool,
    pub host_checks_output: bool,
    pub wrap_output: bool,
    pub replay: bool,
    pub task: Option<TaskSupport>,
    pub task_start: TaskStart,
    pub cache: Option<CacheHint>,
    pub scopes: Vec<String>,
    /// The question to ask first; empty for one that names the tool.
    #[serde(deserialize_with = "message_or_flag")]
    pub confirm: Option<String>,
    pub rate_limit: Option<RateLimit>,
    pub max_concurrency: Option<usize>,
    pub max_result_size: Option<usize>,
    #[serde(deserialize_with = "seconds::optional")]
    pub cache_ttl: Option<Duration>,
    /// Another server checks the arguments and the result.
    #[serde(skip)]
    pub forwarded: bool,
    /// In no list, and tried after every other template.
    #[serde(skip)]
    pub unlisted: bool,
    /// Completes this prompt's or template's arguments, in place of the server's completion handler.
    #[serde(skip)]
    pub complete: Option<Completer>,
}

#[derive(Clone)]
pub struct Completer(pub Arc<dyn Handler>);

impl std::fmt::Debug for Completer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Completer")
    }
}

fn message_or_flag<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let value = Json::deserialize(from)?;
    match value.as_str() {
        "true" => Ok(Some(String::new())),
        "false" | "null" => Ok(None),
        _ => value.read().map_err(serde::de::Error::custom),
    }
}

impl Entry {
    pub fn new(kind: Kind, definition: impl Into<Json>) -> Self {
        Self { kind, definition: Some(definition.into()), ..Self::default() }
    }
}

/// An entry in the catalog, with what is worked out once.
pub(crate) struct Registered {
    pub options: Entry,
    pub name: String,
    pub definition: Json,
    pub handler: Arc<dyn Handler>,
    pub list: Option<ListKind>,
    pub input: Option<Schema>,
    pub output: Option<Schema>,
    pub output_is_object: bool,
    pub mirrors: Vec<Mirror>,
    pub template: Option<Template>,
    pub completion: Option<Arc<Registered>>,
    pub(super) guards: Guards,
    pub(super) counters: Arc<Counters>,
}

impl Registered {
    pub(super) fn new(mut entry: Entry, handler: Arc<dyn Handler>, server: &ServerOptions) -> Result<Self> {
        let mut definition = entry.definition.take().unwrap_or_else(Json::empty_object);
        let [name, uri, template, path, input, output, destructive] = json::pick(
            definition.as_str(),
            ["name", "uri", "uriTemplate", "path", "inputSchema", "outputSchema", "annotations"],
        );
        let (key, member, list) = match entry.kind {
            Kind::Tool => (name, "name", Some(ListKind::Tools)),
            Kind::Prompt => (name, "name", Some(ListKind::Prompts)),
            Kind::Resource if template.is_some() => (template, "uriTemplate", Some(ListKind::Templates)),
            Kind::Resource => (uri, "uri", Some(ListKind::Resources)),
            Kind::Completion => (Some("\"completion\""), "", None),
            Kind::Method | Kind::Middleware => (name, "name", None),
            Kind::Route => (path, "path", None),
        };
        let key = key.and_then(json::string).filter(|key| !key.is_empty() && !key.contains(char::is_control));
        let key = key
            .ok_or_else(|| {
                Error::invalid(format!("the definition needs a {member:?}, as text with no control characters"))
            })?
            .into_owned();
        let invalid = |reason: &str| Error::invalid(format!("{key:?} {reason}"));

        let is_tool = entry.kind == Kind::Tool;
        if is_tool {
            entry.timeout = entry.timeout.or(server.timeout);
            entry.rate_limit = entry.rate_limit.or(server.rate_limit);
            entry.max_concurrency = entry.max_concurrency.or(server.max_concurrency);
            entry.max_result_size = entry.max_result_size.or(server.max_result_size);
        } else if entry.task.is_some() || entry.cache_ttl.is_some() || entry.max_result_size.is_some() {
            return Err(invalid("is not a tool, so it cannot have task, cache_ttl or max_result_size"));
        }
        let destructive = destructive.and_then(|hints| json::member(hints, "destructiveHint")) == Some("true");
        if entry.cache_ttl.is_some() && (destructive || entry.confirm.is_some()) {
            return Err(invalid(
                "is destructive or needs confirmation, so it cannot have cache_ttl: a cached success would skip the work",
            ));
        }
        let input = input.filter(|_| is_tool);
        if input.is_some_and(|input| {
            !input.starts_with('{') || json::member(input, "type").is_some_and(|kind| kind != "\"object\"")
        }) {
            return Err(invalid("has an input schema that does not describe an object"));
        }
        let mirrors = Mirror::all(input.unwrap_or("{}")).map_err(|error| error.context(format!("{key:?}")))?;
        if is_tool && !entry.forwarded {
            for reason in schema::unportable(&key, input.unwrap_or("{}")) {
                server.on_log.warning(format!("some hosts will refuse the tool {key:?}: {reason}"));
            }
        }

        let (typed, unnamed) = (input.is_some_and(schema::is_object), name.is_none());
        let template = template.and_then(json::string).map(|template| Template::parse(&template)).transpose()?;
        let output_is_object = output.is_some_and(schema::is_object);
        let [input, output] = [input, output].map(|schema| schema.map(|schema| Schema::new(Json::trusted(schema))));
        if is_tool && !typed {
            let rest = input.as_ref().map_or(r#"{"properties":{}}"#, Schema::as_str);
            let schema = Object::from(rest, &[]).text("type", "object").end();
            definition = Object::from(definition.as_str(), &["inputSchema"]).raw("inputSchema", schema.as_str()).end();
        } else if entry.kind == Kind::Resource && unnamed {
            definition = Object::from(definition.as_str(), &["name"]).text("name", &key).end();
        }
        let completion = entry.complete.take().map(|Completer(handler)| {
            let entry = Entry { kind: Kind::Completion, ..Entry::default() };
            Self::new(entry, handler, server).map(Arc::new)
        });
        Ok(Self {
            name: key,
            definition,
            handler,
            list,
            input,
            output,
            output_is_object,
            mirrors,
            template,
            completion: completion.transpose()?,
            guards: Guards::default(),
            counters: Arc::default(),
            options: entry,
        })
    }

    pub fn allows(&self, principal: Option<&crate::protocol::Principal>) -> bool {
        self.options.scopes.iter().all(|scope| principal.is_some_and(|principal| principal.scopes.contains(scope)))
    }
}
