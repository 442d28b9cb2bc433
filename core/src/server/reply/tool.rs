//! A tool's result: its content, its structured content, and the check against its output schema.

use super::{Reply, is_result, split};
use crate::protocol::downgrade;
use crate::server::job::Job;
use crate::wire::json::{self, Json, push_string};
use crate::wire::write::push_members;
use crate::{Error, Result};

fn is_block(block: &str) -> bool {
    match json::pick(block, ["type", "text", "data", "uri", "resource"]) {
        [Some("\"text\""), Some(text), ..] => text.starts_with('"'),
        [Some("\"image\"" | "\"audio\""), _, Some(_), ..]
        | [Some("\"resource_link\""), _, _, Some(_), _]
        | [Some("\"resource\""), .., Some(_)] => true,
        _ => false,
    }
}

enum Content<'a> {
    Text(&'a str),
    /// A JSON value, to be shown as text.
    Json(&'a str),
    Blocks(&'a str),
}

/// `fits`: unless the reply is a whole result, it is known to satisfy the output schema.
pub(super) fn render(
    job: &Job,
    reply: Reply<'_>,
    fits: bool,
    out: &mut String,
    meta: &mut Option<Json>,
) -> Result<bool> {
    let (entry, revision) = (&job.entry, job.first.revision);
    let (mut quoted, mut failed, mut whole) = (String::new(), false, false);
    let (content, structured) = match reply {
        Reply::Text(text) if entry.output.is_none() => (Content::Text(text), None),
        Reply::Text(text) => {
            push_string(&mut quoted, text);
            (Content::Json(&quoted), Some(&*quoted))
        }
        Reply::Value(text) | Reply::Auto(text) | Reply::Result(text) => {
            whole = matches!(reply, Reply::Result(_))
                || matches!(reply, Reply::Auto(_)) && is_result(text, "content", is_block);
            match whole {
                false => (Content::Json(text), Some(text)),
                true => {
                    let [content, structured, is_error] =
                        split(text, ["content", "structuredContent", "isError"], out, meta)?;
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
        Reply::Blocks { content, structured } => (Content::Blocks(content), structured),
        Reply::Bytes(_) => {
            return Err(Error::tool("A tool cannot return bare bytes; return an image, audio or resource block"));
        }
        _ => (Content::Blocks("[]"), entry.options.wrap_output.then_some("null")),
    };

    push_members(out, "\"content\":");
    let content = match (content, structured) {
        // The structured content is about to be cut, which would leave this caller nothing.
        (Content::Blocks(blocks), Some(value))
            if !revision.has_structured_content() && json::elements(blocks).next().is_none() =>
        {
            Content::Json(value)
        }
        (content, _) => content,
    };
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
        .filter(|_| !failed && !entry.options.forwarded && (whole || !fits && !entry.options.host_checks_output));
    let mismatch = |problem: &str| {
        Error::tool(format!("The result of {} does not match its output schema: {problem}", entry.name))
    };
    if let Some(value) = structured {
        let declared = entry.options.wrap_output && !whole;
        let wrap = declared
            || match &entry.output {
                Some(_) if !entry.output_is_object => !revision.is_modern(),
                Some(_) => false,
                None => !(value.starts_with('{') || whole && revision.is_modern()),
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
