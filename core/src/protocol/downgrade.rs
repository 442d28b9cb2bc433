//! Rewrites what an older revision cannot understand. Members that it merely does not know are left: it ignores them.

use std::borrow::Cow;

use super::{Revision, schema};
use crate::wire::json::{self, Json, Object};

pub fn text_block(text: &str) -> Json {
    Object::new().text("type", "text").text("text", text).end()
}

/// A content block, or text that stands in for one of a kind that `revision` lacks.
pub fn block(block: &str, revision: Revision) -> Cow<'_, str> {
    let [kind, uri, mime] = json::pick(block, ["type", "uri", "mimeType"]);
    let text = |value: Option<&str>| value.and_then(json::string).unwrap_or_default().into_owned();
    let stand_in = match kind {
        Some("\"audio\"") if revision < Revision::V2025_03_26 => {
            format!("[audio ({}), which this client cannot receive]", text(mime))
        }
        Some("\"resource_link\"") if revision < Revision::V2025_06_18 => format!("Resource: {}", text(uri)),
        _ => return block.into(),
    };
    text_block(&stand_in).into_string().into()
}

pub fn content(blocks: &str, revision: Revision) -> Cow<'_, str> {
    match revision < Revision::V2025_06_18 {
        true => json::array(json::elements(blocks).map(|one| block(one, revision))).into_string().into(),
        false => blocks.into(),
    }
}

pub fn messages(messages: &str, revision: Revision) -> Cow<'_, str> {
    let rewrite = |message| {
        let content = json::member(message, "content").map(|one| block(one, revision));
        Object::from(message, &["content"]).maybe_raw("content", content.as_deref()).end()
    };
    match revision < Revision::V2025_06_18 {
        true => json::array(json::elements(messages).map(rewrite)).into_string().into(),
        false => messages.into(),
    }
}

/// A tool's definition. Before 2026-07-28 an output schema describes an object, and before 2025-06-18 there is none.
pub fn tool(definition: &str, revision: Revision) -> Cow<'_, str> {
    let output = if revision.is_modern() { None } else { json::member(definition, "outputSchema") };
    match output {
        Some(output) if !revision.has_structured_content() || !schema::is_object(output) => {
            let wrapped = revision.has_structured_content().then(|| schema::wrapped(output));
            Object::from(definition, &["outputSchema"])
                .maybe_raw("outputSchema", wrapped.as_ref().map(Json::as_str))
                .end()
                .into_string()
                .into()
        }
        _ => definition.into(),
    }
}
