//! Turns what a handler returned into the result that this kind of request, in this revision, must have.

mod other;
mod tool;

use std::borrow::Cow;

use super::entry::{Kind, Registered};
use super::guards;
use super::job::Job;
use crate::protocol::downgrade;
use crate::wire::json::{self, Json, Object};
use crate::wire::scan::{DEPTH_CEILING, Flaw, Scanner};
use crate::wire::write::push_members;
use crate::{Error, ErrorKind, Result};

/// Names an unexpected error, in a result's `_meta` or an error's `data`.
const INCIDENT: &str = "ferrule/incident";

/// What a handler returned. JSON in it is checked here. `docs/embedding.md` says what each becomes.
#[derive(Debug)]
pub enum Reply<'a> {
    Empty,
    Text(&'a str),
    Bytes(&'a [u8]),
    Value(&'a str),
    Blocks { content: &'a str, structured: Option<&'a str> },
    Result(&'a str),
    Auto(&'a str),
    InvalidArguments(&'a str),
    Error(Error),
    Exception { type_name: &'a str, message: &'a str, trace: &'a str },
}

/// A reply whose JSON is known to be fit for a message.
pub(super) struct Checked<'a> {
    pub reply: Reply<'a>,
    /// As the tool's structured content, it satisfies the output schema.
    fits: bool,
}

impl From<Error> for Checked<'_> {
    fn from(error: Error) -> Self {
        Self { reply: Reply::Error(error), fits: false }
    }
}

impl<'a> Reply<'a> {
    /// `cleaned` keeps any text that had to be rewritten.
    pub(super) fn check(self, entry: &Registered, cleaned: &'a mut [Cow<'a, str>; 2]) -> Result<Checked<'a>> {
        // One pass serves for both the syntax and the schema.
        if let (Self::Value(text) | Self::Auto(text), Some(schema)) = (&self, &entry.output)
            && !entry.options.host_checks_output
            && schema.vouches(text, entry.options.wrap_output.then_some("result"))
        {
            return Ok(Checked { reply: self, fits: true });
        }
        let mut slots = cleaned.iter_mut();
        let mut check = |text: &'a str| {
            let checked = json::checked(text)?;
            Ok::<_, Error>(slots.next().map_or(text, |slot| {
                *slot = checked;
                &**slot
            }))
        };
        let reply = match self {
            Self::Value(text) => Self::Value(check(text)?),
            Self::Auto(text) => Self::Auto(check(text)?),
            Self::Result(text) => Self::Result(check(text)?),
            Self::Blocks { content, structured } => {
                Self::Blocks { content: check(content)?, structured: structured.map(check).transpose()? }
            }
            other => other,
        };
        Ok(Checked { reply, fits: false })
    }

    pub(super) fn size_hint(&self) -> usize {
        160 + match self {
            Self::Text(text) => text.len() + text.len() / 7,
            Self::Bytes(bytes) => bytes.len() / 3 * 4 + 256,
            Self::Value(text) | Self::Auto(text) => text.len() * 2 + text.len() / 4,
            Self::Blocks { content, structured } => content.len() + structured.map_or(0, str::len),
            Self::Result(text) => text.len(),
            _ => 0,
        }
    }

    pub(super) fn input_required(&self) -> Option<&'a str> {
        let (Self::Result(text) | Self::Auto(text)) = self else { return None };
        memchr::memmem::find(text.as_bytes(), b"\"input_required\"")?;
        (json::member(text, "resultType") == Some("\"input_required\"")).then_some(text)
    }
}

pub(super) fn invalid_arguments(name: &str, problem: &str) -> Error {
    Error::tool(format!("Invalid arguments for {name}: {problem}"))
}

/// The members of a tool's result that reports a failure.
pub(super) fn tool_error(message: &str) -> String {
    format!(r#""content":[{}],"isError":true"#, downgrade::text_block(message))
}

/// Appends the result's members to the object that is open in `out`. True if it reports a tool's failure.
pub(super) fn render(job: &Job, Checked { reply, fits }: Checked<'_>, out: &mut String) -> Result<bool> {
    let (kind, start) = (job.entry.options.kind, out.len());
    let is_tool = job.first.method() == "tools/call";
    let mut meta = None;
    let rendered = match reply {
        Reply::InvalidArguments(problem) if !is_tool => {
            Err(Error::invalid_params(invalid_arguments(&job.entry.name, problem).message()))
        }
        Reply::InvalidArguments(problem) => Err(invalid_arguments(&job.entry.name, problem)),
        Reply::Exception { type_name, message, trace } => Err(incident(job, type_name, message, trace, &mut meta)),
        Reply::Error(error) => Err(error),
        _ if kind == Kind::Tool => tool::render(job, reply, fits, out, &mut meta),
        _ => other::render(job, reply, out, &mut meta).map(|()| false),
    };
    let failed = match rendered {
        Ok(failed) => failed,
        Err(error) => {
            let error = match error.kind() {
                ErrorKind::Protocol => return Err(error),
                ErrorKind::Tool | ErrorKind::Timeout | ErrorKind::Limit | ErrorKind::Cancelled => error,
                // Nobody wrote these for the caller to read.
                _ => incident(job, "Error", error.message(), "", &mut meta),
            };
            if !is_tool {
                let incident = meta.filter(|meta| json::member(meta.as_str(), INCIDENT).is_some());
                return Err(incident
                    .into_iter()
                    .fold(Error::rpc(error.wire_code(), error.message()), Error::with_data));
            }
            out.truncate(start);
            out.push_str(&tool_error(error.message()));
            true
        }
    };
    if kind == Kind::Tool {
        let failed = guards::cap_size(job, out, start) || failed;
        if let Some(key) = job.setup.cache_key.filter(|_| !failed && meta.is_none() && !job.has_asked()) {
            job.entry.guards.remember(&job.entry, key, &out[start..]);
        }
    }
    let (core, modern) = (&job.core, job.first.revision.is_modern());
    let typed = kind == Kind::Middleware && out[start..].starts_with("\"resultType\"");
    match meta {
        None if modern && !typed => push_members(out, &core.result_tail),
        None => {}
        Some(meta) => {
            let meta = if modern { json::merge(meta.as_str(), core.result_meta.as_str()) } else { meta };
            push_members(
                out,
                &format!("{}\"_meta\":{meta}", if modern && !typed { "\"resultType\":\"complete\"," } else { "" }),
            );
        }
    }
    Ok(failed)
}

/// Logs an unexpected error in full, and returns what the caller may know of it.
fn incident(job: &Job, type_name: &str, message: &str, trace: &str, meta: &mut Option<Json>) -> Error {
    let (id, options) = (job.incident(), &job.core.options);
    let detail = if trace.is_empty() { format!("{type_name}: {message}") } else { trace.trim_end().to_owned() };
    // Indented, so that text from a caller cannot pass for a log line of its own.
    options.on_log.error(format!(
        "{:?} failed, incident {id}:\n  {}",
        job.entry.name,
        detail.replace('\r', "\\r").replace('\n', "\n  ")
    ));
    *meta = Some(Object::new().text(INCIDENT, &id).end());
    Error::tool(match options.show_errors.shows(type_name) {
        true => format!("{type_name}: {message}"),
        false => {
            format!("{} failed with {type_name} (incident {id}; the server's log has the details)", job.entry.name)
        }
    })
}

/// Whether `value` is a whole result whose list is called `list`, and not data that happens to have such a member.
fn is_result(value: &str, list: &str, is_item: fn(&str) -> bool) -> bool {
    let mut has_list = false;
    // The name is looked at first, so that data is turned down before its bulk is read.
    let walked = Scanner::new(value, DEPTH_CEILING).object(|name, scanner| {
        let fits = match name {
            _ if name == list => {
                has_list = true;
                scanner.peek() == Some(b'[') && json::elements(scanner.value()?).all(is_item)
            }
            "isError" => matches!(scanner.value()?, "true" | "false"),
            "description" => list == "messages" && scanner.value().is_ok(),
            "structuredContent" | "_meta" | "resultType" | "ttlMs" | "cacheScope" => scanner.value().is_ok(),
            _ => false,
        };
        if fits { Ok(()) } else { Err(Flaw(0)) }
    });
    walked.is_ok() && has_list
}

/// Copies the members of a whole result but for those in `taken`, which are returned, and its `_meta`.
fn split<'a, const N: usize>(
    result: &'a str,
    taken: [&str; N],
    out: &mut String,
    meta: &mut Option<Json>,
) -> Result<[Option<&'a str>; N]> {
    if !result.starts_with('{') {
        return Err(Error::tool("The handler's result is not an object"));
    }
    let mut found = [None; N];
    for (name, value) in json::members(result) {
        match taken.iter().position(|one| name == *one) {
            Some(index) => found[index] = Some(value),
            None if name == "_meta" => *meta = value.starts_with('{').then(|| Json::trusted(value)),
            None if name == "resultType" => {}
            None => {
                push_members(out, Json::of(&name).as_str());
                out.extend([":", value]);
            }
        }
    }
    Ok(found)
}
