//! The forms in which a schema is published: plain, wrapped, and portable between hosts.

use serde_json::{Map, Value};

use super::{MAX_SUBSCHEMAS, expand, local};
use crate::Result;
use crate::wire::json::{self, Json, Object};

/// A generated schema in the form that the most hosts accept: no `$schema`, `properties` at an object root, and no
/// reference but those that recursion needs.
pub fn plain(schema: &Json) -> Result<Json> {
    let root: Value = schema.read()?;
    let mut recursive = expand(&root, &root, &mut Vec::new(), MAX_SUBSCHEMAS).is_none();
    let mut plain = if recursive { root.clone() } else { inline(&root, &root, &mut vec!["#"], &mut recursive) };
    if let Some(object) = plain.as_object_mut() {
        object.retain(|key, _| key != "$schema" && (recursive || key != "$defs" && key != "definitions"));
        if object.get("type").is_some_and(|kind| kind == "object") {
            object.entry("properties").or_insert_with(|| Map::new().into());
        }
    }
    Ok(plain.into())
}

fn inline<'a>(root: &'a Value, node: &'a Value, inside: &mut Vec<&'a str>, recursive: &mut bool) -> Value {
    let Value::Object(object) = node else {
        return node.as_array().map_or_else(
            || node.clone(),
            |items| items.iter().map(|item| inline(root, item, inside, recursive)).collect(),
        );
    };
    let mut out = Map::new();
    match local(root, node) {
        Some((reference, target)) if target.is_object() && !inside.contains(&reference) => {
            inside.push(reference);
            out = inline(root, target, inside, recursive).as_object().cloned().unwrap_or_default();
            inside.pop();
        }
        Some((reference, _)) => {
            *recursive = true;
            out.insert("$ref".into(), reference.into());
        }
        None => {}
    }
    for (key, value) in object {
        let value = match (key.as_str(), value) {
            ("$ref", _) if local(root, node).is_some() => continue,
            // Names, not keywords, follow.
            ("properties", Value::Object(named)) => Value::Object(
                named.iter().map(|(name, inner)| (name.clone(), inline(root, inner, inside, recursive))).collect(),
            ),
            ("$defs" | "definitions" | "const" | "default" | "enum" | "examples", _) => value.clone(),
            // Its mapping names references that are gone now; the alternatives still say the same.
            ("discriminator", _) => continue,
            _ => inline(root, value, inside, recursive),
        };
        out.insert(key.clone(), value);
    }
    out.into()
}

/// Whether a schema asks for an object, as revisions before 2026-07-28 require of an output schema.
pub fn is_object(schema: &str) -> bool {
    json::member(schema, "type") == Some("\"object\"")
}

/// The schema of `{"result": value}`.
pub fn wrapped(schema: &str) -> Json {
    let [dialect] = json::pick(schema, ["$schema"]);
    // References into the schema now start two steps further down.
    let inner = match schema.starts_with('{') {
        true => {
            Object::from(schema, &["$schema"]).end().as_str().replace("\"$ref\":\"#", "\"$ref\":\"#/properties/result")
        }
        false => schema.to_owned(),
    };
    let properties = Object::new().raw("result", &inner).end();
    Object::new()
        .maybe_raw("$schema", dialect)
        .text("type", "object")
        .raw("properties", properties.as_str())
        .raw("required", "[\"result\"]")
        .end()
}

/// Forms in a tool's name and input schema that are legal, but that some hosts and model APIs refuse.
pub fn unportable(name: &str, schema: &str) -> Vec<&'static str> {
    let [any, one, all] = json::pick(schema, ["anyOf", "oneOf", "allOf"]);
    let plain_name =
        name.len() <= 64 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-');
    let checks = [
        (!plain_name, "its name is not 1 to 64 letters, digits, \"_\" and \"-\""),
        (any.or(one).or(all).is_some(), "its input schema has anyOf, oneOf or allOf at the root"),
        (schema.contains("\"array\"") && has_bare_array(schema), "its input schema has an array with no \"items\""),
    ];
    checks.into_iter().filter_map(|(found, reason)| found.then_some(reason)).collect()
}

fn has_bare_array(schema: &str) -> bool {
    fn search(node: &Value) -> bool {
        let bare = node["type"] == "array" && node.get("items").is_none();
        let inner = ["properties", "$defs", "anyOf", "oneOf", "allOf"].into_iter().flat_map(|keyword| {
            let (named, listed) = (node[keyword].as_object(), node[keyword].as_array());
            named.into_iter().flat_map(Map::values).chain(listed.into_iter().flatten())
        });
        bare || inner.chain(node.get("items")).chain(node.get("additionalProperties")).any(search)
    }
    serde_json::from_str(schema).is_ok_and(|schema| search(&schema))
}
