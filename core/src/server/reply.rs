//! Turns what a handler returned into the result that this kind of request, in this revision, must have.

use std::borrow::Cow;

use base64::Engine;

use super::entry::Kind;
use super::guards;
use super::job::Job;
use crate::protocol::downgrade;
use crate::wire::json::{self, Json, Object, push_string};
use crate::wire::write::{self, push_members};
use crate::{Error, ErrorKind, Result, code};

/// The most values that a completion may have.
const MAX_COMPLETIONS: usize = 100;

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

impl Reply<'_> {
    pub(super) fn size_hint(&self) -> usize {
        96 + match self {
            Self::Text(text) => text.len() + text.len() / 8,
            Self::Bytes(bytes) => bytes.len() / 3 * 4 + 256,
            Self::Value(text) | Self::Auto(text) => text.len() * 2 + text.len() / 4,
            Self::Blocks { content, structured } => content.len() + structured.map_or(0, str::len),
            Self::Result(text) => text.len(),
            _ => 0,
        }
    }

    pub(super) fn input_required(&self) -> Option<Json> {
        let (Self::Result(text) | Self::Auto(text)) = self else { return None };
        text.contains("\"input_required\"").then_some(())?;
        Json::parse(text)
            .ok()
            .filter(|result| json::member(result.as_str(), "resultType") == Some("\"input_required\""))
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
pub(super) fn render(job: &Job, reply: Reply<'_>, out: &mut String) -> Result<bool> {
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
        _ if kind == Kind::Tool => tool(job, reply, out, &mut meta),
        _ => other(job, reply, out, &mut meta).map(|()| false),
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
                return Err(Error::rpc(error.wire_code(), error.message()));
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
    *meta = Some(Object::new().text("ferrule/incident", &id).end());
    Error::tool(match options.show_errors.shows(type_name) {
        true => format!("{type_name}: {message}"),
        false => {
            format!("{} failed with {type_name} (incident {id}; the server's log has the details)", job.entry.name)
        }
    })
}

fn returned(text: &str) -> Result<Cow<'_, str>> {
    json::checked(text).map_err(|error| Error::tool(format!("The handler's result is {error}")))
}

/// Whether `value` is a whole result whose list is called `list`, and not data that happens to have such a member.
fn is_result(value: &str, list: &str, is_item: fn(&str) -> bool) -> bool {
    let mut has_list = false;
    let fits = json::members(value).all(|(name, member)| match &*name {
        name if name == list => {
            has_list = true;
            member.starts_with('[') && json::elements(member).all(is_item)
        }
        "isError" => matches!(member, "true" | "false"),
        "description" => list == "messages",
        "structuredContent" | "_meta" | "resultType" | "ttlMs" | "cacheScope" => true,
        _ => false,
    });
    fits && has_list
}

fn is_block(block: &str) -> bool {
    match json::pick(block, ["type", "text", "data", "uri", "resource"]) {
        [Some("\"text\""), Some(text), ..] => text.starts_with('"'),
        [Some("\"image\"" | "\"audio\""), _, Some(_), ..]
        | [Some("\"resource_link\""), _, _, Some(_), _]
        | [Some("\"resource\""), .., Some(_)] => true,
        _ => false,
    }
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

enum Content<'a> {
    Text(&'a str),
    /// A JSON value, to be shown as text.
    Json(&'a str),
    Blocks(&'a str),
}

fn tool(job: &Job, reply: Reply<'_>, out: &mut String, meta: &mut Option<Json>) -> Result<bool> {
    let (entry, revision) = (&job.entry, job.first.revision);
    let (first, second, mut failed, mut whole);
    (failed, whole) = (false, false);
    let (content, structured) = match reply {
        Reply::Text(text) if entry.output.is_none() => (Content::Text(text), None),
        Reply::Text(text) => {
            let mut quoted = String::new();
            push_string(&mut quoted, text);
            first = Cow::Owned(quoted);
            (Content::Json(&first), Some(&*first))
        }
        Reply::Value(text) | Reply::Auto(text) | Reply::Result(text) => {
            first = returned(text)?;
            whole = matches!(reply, Reply::Result(_))
                || matches!(reply, Reply::Auto(_)) && is_result(&first, "content", is_block);
            match whole {
                false => (Content::Json(&first), Some(&*first)),
                true => {
                    let [content, structured, is_error] =
                        split(&first, ["content", "structuredContent", "isError"], out, meta)?;
                    failed = is_error == Some("true");
                    let structured = structured
                        .filter(|value| *value != "null" || entry.output.is_some() && !entry.output_is_object);
                    (
                        content
                            .filter(|content| *content != "null")
                            .map(Content::Blocks)
                            .or(structured.map(Content::Json))
                            .unwrap_or(Content::Blocks("[]")),
                        structured,
                    )
                }
            }
        }
        Reply::Blocks { content, structured } => {
            (first, second) = (returned(content)?, structured.map(returned).transpose()?);
            (Content::Blocks(&first), second.as_deref())
        }
        Reply::Bytes(_) => {
            return Err(Error::tool("A tool cannot return bare bytes; return an image, audio or resource block"));
        }
        _ => (Content::Blocks("[]"), entry.options.wrap_output.then_some("null")),
    };

    push_members(out, "\"content\":");
    match content {
        Content::Blocks(blocks) if !blocks.starts_with('[') => {
            return Err(Error::tool("The handler's content is not a list"));
        }
        Content::Blocks(blocks) => out.push_str(&downgrade::content(blocks, revision)),
        Content::Json(text) if text.starts_with('"') => out.extend([r#"[{"type":"text","text":"#, text, "}]"]),
        Content::Text(text) | Content::Json(text) => {
            out.push_str(r#"[{"type":"text","text":"#);
            push_string(out, text);
            out.push_str("}]");
        }
    }
    let checks = entry
        .output
        .as_ref()
        .filter(|_| !failed && !entry.options.forwarded && (whole || !entry.options.host_checks_output));
    let mismatch = |problem: &str| {
        Error::tool(format!("The result of {} does not match its output schema: {problem}", entry.name))
    };
    if let Some(value) = structured {
        let declared = entry.options.wrap_output && !whole;
        let wrap = declared
            || match &entry.output {
                Some(_) if !entry.output_is_object => !revision.is_modern(),
                Some(_) => false,
                None => !value.starts_with('{') && !(whole && revision.is_modern()),
            };
        let before = out.len();
        out.push_str(",\"structuredContent\":");
        let from = out.len();
        out.extend(if wrap { ["{\"result\":", value, "}"] } else { ["", value, ""] });
        if let Some(schema) = checks
            && let Some(problems) = schema
                .problems(if declared { &out[from..] } else { value })
                .map_err(|error| mismatch(error.message()))?
        {
            return Err(mismatch(&problems));
        }
        if !revision.has_structured_content() {
            out.truncate(before);
        }
    } else if checks.is_some() {
        return Err(mismatch("it has no structured content"));
    }
    out.push_str(if failed { ",\"isError\":true" } else { ",\"isError\":false" });
    Ok(failed)
}

/// Every kind of entry but a tool.
fn other(job: &Job, reply: Reply<'_>, out: &mut String, meta: &mut Option<Json>) -> Result<()> {
    let (kind, revision) = (job.entry.options.kind, job.first.revision);
    let value = match reply {
        Reply::Value(text) | Reply::Auto(text) | Reply::Result(text) | Reply::Blocks { content: text, .. } => {
            returned(text)?
        }
        _ => "{}".into(),
    };
    let whole = |list, is_item| {
        matches!(reply, Reply::Result(_)) || matches!(reply, Reply::Auto(_)) && is_result(&value, list, is_item)
    };
    let mut hint = None;
    match (kind, &reply) {
        (Kind::Resource, _) if whole("contents", |item| json::member(item, "uri").is_some()) => {
            hint = Some(split(&value, ["ttlMs", "cacheScope"], out, meta)?)
        }
        (Kind::Resource, _) => contents(job, &reply, &value, out),
        (Kind::Prompt, Reply::Text(text)) => {
            prompt(job, &format!(r#"[{{"role":"user","content":{}}}]"#, downgrade::text_block(text)), out);
        }
        (Kind::Prompt, _) if value.starts_with('[') => prompt(job, &value, out),
        (Kind::Prompt, _) => {
            let [messages] = split(&value, ["messages"], out, meta)?;
            let messages = messages
                .or(matches!(reply, Reply::Empty).then_some("[]"))
                .ok_or_else(|| Error::tool("The prompt's result has no messages"))?;
            push_members(out, &format!("\"messages\":{}", downgrade::messages(messages, revision)));
        }
        (Kind::Completion, _) => {
            let inner = json::member(&value, "completion").unwrap_or(&value);
            let [values, total, more] = json::pick(inner, ["values", "total", "hasMore"]);
            let values: Vec<_> = json::elements(values.unwrap_or(inner)).collect();
            let cut = values.len() > MAX_COMPLETIONS;
            let completion = Object::new()
                .raw("values", json::array(values.iter().take(MAX_COMPLETIONS)).as_str())
                .maybe_raw(
                    "total",
                    total.or((cut || inner.starts_with('[')).then_some(itoa::Buffer::new().format(values.len()))),
                )
                .raw("hasMore", if cut { "true" } else { more.unwrap_or("false") });
            out.extend(["\"completion\":", completion.end().as_str()]);
        }
        (Kind::Route, Reply::Text(text)) => {
            out.push_str(write::inside(Object::new().text("body", text).end().as_str()))
        }
        (Kind::Route, Reply::Value(_)) => {
            out.extend([r#""headers":{"content-type":"application/json"},"body":"#, Json::of(&value).as_str()])
        }
        (_, Reply::Text(_) | Reply::Bytes(_)) => {
            return Err(Error::rpc(code::INTERNAL_ERROR, "The handler's result is not an object"));
        }
        _ => {
            // What passes through middleware keeps its type, which may be a question or a task.
            if let [Some(result_type)] =
                json::pick(if kind == Kind::Middleware && revision.is_modern() { &value } else { "" }, ["resultType"])
            {
                out.extend(["\"resultType\":", result_type]);
            }
            split(&value, [], out, meta)?;
            let lists = kind == Kind::Method
                && (job.first.method() == "resources/read"
                    || crate::protocol::types::ListKind::ALL.iter().any(|list| list.method() == job.first.method()));
            if lists && revision.is_modern() && json::member(&value, "ttlMs").is_none() {
                push_members(out, &job.entry.options.cache.unwrap_or_default().members(true));
            }
        }
    }
    if kind == Kind::Resource && revision.is_modern() {
        // What came of an answer, or needs a scope, is for this caller only.
        let private = !job.entry.options.scopes.is_empty() || job.has_asked();
        match hint {
            Some([Some(ttl), scope]) => push_members(
                out,
                &format!("\"ttlMs\":{ttl},\"cacheScope\":{}", scope.filter(|_| !private).unwrap_or("\"private\"")),
            ),
            _ => push_members(out, &job.entry.options.cache.unwrap_or_default().members(private)),
        }
    }
    Ok(())
}

fn contents(job: &Job, reply: &Reply<'_>, value: &str, out: &mut String) {
    let fallback = match reply {
        Reply::Empty => return out.push_str("\"contents\":[]"),
        Reply::Text(_) => "\"text/plain\"",
        Reply::Bytes(_) => "\"application/octet-stream\"",
        _ => "\"application/json\"",
    };
    out.push_str(r#""contents":[{"uri":"#);
    push_string(out, &job.subject());
    out.extend([",\"mimeType\":", json::pick(job.entry.definition.as_str(), ["mimeType"])[0].unwrap_or(fallback)]);
    match reply {
        Reply::Bytes(bytes) => {
            out.push_str(",\"blob\":\"");
            base64::engine::general_purpose::STANDARD.encode_string(bytes, out);
            out.push('"');
        }
        _ => {
            out.push_str(",\"text\":");
            push_string(out, if let Reply::Text(text) = reply { text } else { value });
        }
    }
    out.push_str("}]");
}

fn prompt(job: &Job, messages: &str, out: &mut String) {
    if let [Some(description)] = json::pick(job.entry.definition.as_str(), ["description"]) {
        out.extend(["\"description\":", description, ","]);
    }
    out.extend(["\"messages\":", &downgrade::messages(messages, job.first.revision)]);
}
