//! Rewrites an input schema into a form that all the LLM APIs take, and says what in one they would not.
//!
//! The rewritten form may accept more than the original. The server still checks the arguments.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::Json;
use crate::host::names::{MAX_NAME, fitted};
use crate::protocol::schema::plain;
use crate::wire::json::{Object, members};

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// Refused at the root, beside the combinators.
const NOT_AT_ROOT: [&str; 6] = ["not", "enum", "const", "if", "then", "else"];

pub(in crate::host) fn portable_schema(schema: &Value) -> Value {
    let mut root = flattened(schema);
    if let Some(Value::Object(properties)) = root.get_mut("properties") {
        *properties = std::mem::take(properties).into_iter().map(|(key, it)| (portable_key(&key), it)).collect();
    }
    if let Some(Value::Array(required)) = root.get_mut("required") {
        *required = required.iter().filter_map(Value::as_str).map(|key| portable_key(key).into()).collect();
    }
    let mut root = Value::Object(root);
    visit(&mut root, &mut |schema| {
        if schema.is_boolean() {
            *schema = if *schema == true { json!({}) } else { json!({"not": {}}) };
        } else if lacks_items(schema) {
            schema["items"] = json!({});
        }
    });
    root
}

/// One object schema with every property that some branch of the root has.
fn flattened(schema: &Value) -> Map<String, Value> {
    let mut root: Map<_, _> = plain(&Json::of(schema)).and_then(|plain| plain.read()).unwrap_or_default();
    let mut properties = root.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    let mut required = root.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    // A reference is left at the root only when the type is recursive.
    let referred = root.shift_remove("$ref").and_then(|it| schema.pointer(it.as_str()?.strip_prefix('#')?).cloned());
    let groups = COMBINATORS.map(|key| (key == "allOf", root.shift_remove(key)));
    for (all_apply, branches) in groups.into_iter().chain([(true, referred.map(|it| json!([it])))]) {
        let branches = branches.as_ref().and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let needs = |branch: &Value, key: &Value| branch["required"].as_array().is_some_and(|it| it.contains(key));
        for branch in branches {
            for (key, property) in branch["properties"].as_object().into_iter().flatten() {
                match properties.get_mut(key) {
                    None => drop(properties.insert(key.clone(), property.clone())),
                    Some(known) if known == property => {}
                    Some(known) => combine(known, if all_apply { "allOf" } else { "anyOf" }, property),
                }
            }
            for key in branch["required"].as_array().into_iter().flatten() {
                if !required.contains(key) && (all_apply || branches.iter().all(|it| needs(it, key))) {
                    required.push(key.clone());
                }
            }
        }
    }
    root.retain(|key, _| !NOT_AT_ROOT.contains(&&**key) && key != "$schema" && key != "required");
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    if !required.is_empty() {
        root.insert("required".into(), required.into());
    }
    root
}

fn combine(known: &mut Value, combinator: &str, other: &Value) {
    let alone = known.as_object().is_some_and(|it| it.len() == 1);
    match known.get_mut(combinator).and_then(Value::as_array_mut) {
        Some(branches) if alone => branches.push(other.clone()),
        _ => *known = json!({combinator: [known.take(), other]}),
    }
}

fn lacks_items(schema: &Value) -> bool {
    let kind = &schema["type"];
    let is_array = kind == "array" || kind.as_array().is_some_and(|kinds| kinds.iter().any(|it| it == "array"));
    is_array && schema.get("items").is_none()
}

/// Calls `each` on the schema and those inside it, but never on data such as a `default`.
fn visit(schema: &mut Value, each: &mut impl FnMut(&mut Value)) {
    each(schema);
    for (key, inner) in schema.as_object_mut().into_iter().flatten() {
        match (&**key, inner) {
            ("properties" | "$defs" | "definitions", Value::Object(members)) => {
                members.values_mut().for_each(|it| visit(it, each));
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(items)) => {
                items.iter_mut().for_each(|it| visit(it, each));
            }
            ("items" | "additionalProperties", inner @ Value::Object(_)) => visit(inner, each),
            _ => {}
        }
    }
}

/// Anthropic refuses a request in which any tool has a parameter such as OData's `$filter`.
fn portable_key(key: &str) -> String {
    let allowed = |it: char| it.is_ascii_alphanumeric() || matches!(it, '_' | '.' | '-');
    if (1..=MAX_NAME).contains(&key.len()) && key.chars().all(allowed) {
        key.to_owned()
    } else {
        fitted(key, "parameter", MAX_NAME)
    }
}

/// The parameters that `portable_schema` renames, from the new name to their own.
pub(in crate::host) type Renamed = HashMap<String, String>;

pub(in crate::host) fn renamed_keys(schema: &Value) -> Renamed {
    let root = flattened(schema);
    let keys = root["properties"].as_object().into_iter().flat_map(Map::keys);
    keys.map(|key| (portable_key(key), key.clone())).filter(|(new, old)| new != old).collect()
}

pub(in crate::host) fn restore_keys(renamed: &Renamed, arguments: Json) -> Json {
    if renamed.is_empty() {
        return arguments;
    }
    let restore = |out: Object, (key, value): (Cow<str>, _)| out.raw(renamed.get(&*key).map_or(&key, |it| it), value);
    members(arguments.as_str()).fold(Object::new(), restore).end()
}

/// What in this input schema is known to make some host or LLM API refuse the tool.
pub fn schema_faults(schema: &Value) -> Vec<String> {
    let mut faults = Vec::new();
    if schema["type"] != "object" {
        faults.push(r#"its root is not "type": "object""#.to_owned());
    } else if !schema["properties"].is_object() {
        faults.push(r#"it has no "properties""#.to_owned());
    }
    let at_root = COMBINATORS.iter().chain(&NOT_AT_ROOT).filter(|key| schema.get(key).is_some());
    faults.extend(at_root.map(|key| format!("it has {key:?} at its root")));
    let keys = schema["properties"].as_object().into_iter().flat_map(Map::keys);
    faults.extend(keys.filter(|key| portable_key(key) != **key).map(|key| format!("it has a parameter {key:?}")));
    visit(&mut schema.clone(), &mut |inner| {
        let fault = match inner {
            Value::Bool(_) => "it uses true or false as a schema",
            _ if lacks_items(inner) => r#"it has an array without "items""#,
            _ if inner.get("$ref").is_some() => r#"it uses "$ref""#,
            _ => return,
        };
        if !faults.iter().any(|known| known == fault) {
            faults.push(fault.to_owned());
        }
    });
    faults
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_schema_is_left_alone() {
        let schema = json!({"type": "object", "properties": {"a": {"default": {"type": "array"}}}, "required": ["a"]});
        assert_eq!(portable_schema(&schema), schema);
        assert!(schema_faults(&schema).is_empty());
    }

    #[test]
    fn what_the_apis_refuse_is_rewritten() {
        for schema in [
            json!(null),
            json!({"type": "object"}),
            json!({"type": "object", "properties": {"any": true, "list": {"type": ["array", "null"]}}}),
            json!({"$ref": "#/$defs/A", "$defs": {"A": {"type": "object", "properties": {"$top": {}}}}}),
        ] {
            assert!(!schema_faults(&schema).is_empty(), "{schema}");
            assert_eq!(schema_faults(&portable_schema(&schema)), [""; 0], "{schema}");
        }
    }

    #[test]
    fn a_union_at_the_root_keeps_every_branchs_parameters() {
        let branch =
            |kind: &str| json!({"properties": {"kind": {"const": kind}, kind: {}}, "required": ["kind", kind]});
        let expected = json!({"type": "object", "required": ["kind"], "properties": {
            "kind": {"anyOf": [{"const": "a"}, {"const": "b"}, {"const": "c"}]}, "a": {}, "b": {}, "c": {}}});
        assert_eq!(portable_schema(&json!({"oneOf": [branch("a"), branch("b"), branch("c")]})), expected);
    }

    #[test]
    fn a_renamed_parameter_reaches_the_server_under_its_own_name() {
        let schema = json!({"type": "object", "properties": {"$top": {}}, "required": ["$top"]});
        let key = &portable_schema(&schema)["required"][0];
        let arguments = Json::parse(&format!("{{{key}:123456789012345678901234567890}}")).unwrap();
        assert_eq!(
            restore_keys(&renamed_keys(&schema), arguments).as_str(),
            r#"{"$top":123456789012345678901234567890}"#
        );
    }
}
