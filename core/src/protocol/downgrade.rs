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

/// A form's params before 2025-11-25, which has no modes and gives the titles of choices in a list of their own.
pub fn form(params: &str) -> Json {
    let schema = json::member(params, "requestedSchema").map(|schema| {
        let fields = json::member(schema, "properties").map(|fields| {
            json::members(fields).fold(Object::new(), |all, (name, one)| all.raw(&name, &field(one))).end()
        });
        Object::from(schema, &["properties"]).maybe_raw("properties", fields.as_ref().map(Json::as_str)).end()
    });
    let rest = Object::from(params, &["mode", "requestedSchema"]);
    rest.maybe_raw("requestedSchema", schema.as_ref().map(Json::as_str)).end()
}

fn field(field: &str) -> Cow<'_, str> {
    let choice = |one| {
        let [value, title] = json::pick(one, ["const", "title"]);
        Some((value?, title.or(value)?))
    };
    let choices = json::member(field, "oneOf").and_then(|all| json::elements(all).map(choice).collect());
    let Some((values, titles)): Option<(Vec<_>, Vec<_>)> = choices else { return field.into() };
    let rest = Object::from(field, &["oneOf", "enum", "enumNames"]);
    rest.raw("enum", json::array(values).as_str())
        .raw("enumNames", json::array(titles).as_str())
        .end()
        .into_string()
        .into()
}

/// A sampling request's params before 2025-11-25, where a message holds one block.
pub fn sampling(params: &str, revision: Revision) -> Json {
    let split = json::elements(json::member(params, "messages").unwrap_or_default()).flat_map(|message| {
        let content = json::member(message, "content").unwrap_or("null");
        let blocks = json::elements(content).chain((!content.starts_with('[')).then_some(content));
        blocks.map(move |one| Object::from(message, &["content"]).raw("content", &block(one, revision)).end())
    });
    Object::from(params, &["messages"]).raw("messages", json::array(split).as_str()).end()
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
