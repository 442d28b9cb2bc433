//! The results of resources, prompts, completions, routes, custom methods and middleware.

use std::time::Duration;

use super::{Reply, is_result, split};
use crate::protocol::downgrade;
use crate::server::entry::Kind;
use crate::server::job::Job;
use crate::server::{CacheHint, CacheScope};
use crate::wire::json::{self, Json, Object, push_base64, push_string};
use crate::wire::write::{self, push_members};
use crate::{Error, Result, code};

/// The most values that a completion may have.
const MAX_COMPLETIONS: usize = 100;

pub(super) fn render(job: &Job, reply: Reply<'_>, out: &mut String, meta: &mut Option<Json>) -> Result<()> {
    let (kind, revision) = (job.entry.options.kind, job.first.revision);
    let value = match reply {
        Reply::Value(text) | Reply::Auto(text) | Reply::Result(text) | Reply::Blocks { content: text, .. } => text,
        _ => "{}",
    };
    let whole = |list, is_item| {
        matches!(reply, Reply::Result(_)) || matches!(reply, Reply::Auto(_)) && is_result(value, list, is_item)
    };
    let mut hint = [None; 2];
    match (kind, &reply) {
        (Kind::Resource, _) if whole("contents", |item| json::member(item, "uri").is_some()) => {
            hint = split(value, ["ttlMs", "cacheScope"], out, meta)?
        }
        (Kind::Resource, _) => contents(job, &reply, value, out),
        (Kind::Prompt, Reply::Text(text)) => {
            prompt(job, &format!(r#"[{{"role":"user","content":{}}}]"#, downgrade::text_block(text)), out);
        }
        (Kind::Prompt, _) if value.starts_with('[') => prompt(job, value, out),
        (Kind::Prompt, _) => {
            let [messages] = split(value, ["messages"], out, meta)?;
            let messages = messages
                .or(matches!(reply, Reply::Empty).then_some("[]"))
                .ok_or_else(|| Error::tool("The prompt's result has no messages"))?;
            push_members(out, &format!("\"messages\":{}", downgrade::messages(messages, revision)));
        }
        (Kind::Completion, _) => {
            let inner = json::member(value, "completion").unwrap_or(value);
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
            out.extend([r#""headers":{"content-type":"application/json"},"body":"#, Json::of(value).as_str()])
        }
        (_, Reply::Text(_) | Reply::Bytes(_)) => {
            return Err(Error::rpc(code::INTERNAL_ERROR, "The handler's result is not an object"));
        }
        _ => {
            // What passes through middleware keeps its type, which may be a question or a task.
            if let [Some(result_type)] =
                json::pick(if kind == Kind::Middleware && revision.is_modern() { value } else { "" }, ["resultType"])
            {
                out.extend(["\"resultType\":", result_type]);
            }
            split(value, [], out, meta)?;
            let lists = kind == Kind::Method
                && (job.first.method() == "resources/read"
                    || crate::protocol::types::ListKind::ALL.iter().any(|list| list.method() == job.first.method()));
            if lists && revision.is_modern() && json::member(value, "ttlMs").is_none() {
                push_members(out, &job.entry.options.cache.unwrap_or_default().members(true));
            }
        }
    }
    if kind == Kind::Resource && revision.is_modern() {
        let ([ttl, scope], mut cache) = (hint, job.entry.options.cache.unwrap_or_default());
        if let Some(ttl) = ttl.filter(|ttl| *ttl != "null") {
            // What is no number, or a negative one, becomes 0.
            cache = CacheHint {
                ttl: Duration::from_millis(ttl.parse().unwrap_or(0.0_f64) as u64),
                scope: CacheScope::Private,
            };
        }
        if let Some(scope) = scope.filter(|scope| *scope != "null") {
            cache.scope = if scope == "\"public\"" { CacheScope::Public } else { CacheScope::Private };
        }
        // What came of an answer, or needs a scope, is for this caller only.
        push_members(out, &cache.members(!job.entry.options.scopes.is_empty() || job.has_asked()));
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
            out.push_str(",\"blob\":");
            push_base64(out, bytes);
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
