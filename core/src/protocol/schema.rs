//! JSON Schema: checking values, repairing those that arrive as JSON text, and making generated schemas plain.

use std::sync::OnceLock;

use jsonschema::json::JsonText;
use jsonschema::{PatternOptions, Validator};
use serde_json::{Map, Value};

use crate::wire::json::{self, Json, Object};
use crate::wire::scan::Scanner;
use crate::{Error, Result};

/// Problems named in one message.
const PROBLEMS: usize = 5;
/// How deep a value may be for its problems with a recursive schema to be listed one by one.
const EXPLAINED_DEPTH: usize = 6;
/// Steps that one pattern may backtrack for one value.
const BACKTRACK_LIMIT: usize = 100_000;
/// Subschemas that a schema may have once its references are followed. Past it, checking could take exponential time.
const MAX_SUBSCHEMAS: usize = 100_000;

/// A schema, compiled when first used: one that will not compile fails its own tool only, and start-up pays for none.
/// A `$ref` is never fetched.
pub struct Schema {
    text: Json,
    compiled: OnceLock<Result<Validator<JsonText>>>,
}

impl Schema {
    pub fn new(text: Json) -> Self {
        Self { text, compiled: OnceLock::new() }
    }

    pub fn as_str(&self) -> &str {
        self.text.as_str()
    }

    fn validator(&self) -> Result<&Validator<JsonText>> {
        let compile = || {
            let schema: Value = self.text.read()?;
            if expand(&schema, &schema, &mut Vec::new(), MAX_SUBSCHEMAS).is_none() {
                return Err(Error::invalid(format!("it expands to more than {MAX_SUBSCHEMAS} parts")));
            }
            let patterns = PatternOptions::fancy_regex().backtrack_limit(BACKTRACK_LIMIT);
            let options =
                jsonschema::options_for::<JsonText>().with_pattern_options(patterns).should_validate_formats(false);
            options.build(&schema).map_err(|error| Error::invalid(format!("{:.300}", error.to_string())))
        };
        self.compiled.get_or_init(compile).as_ref().map_err(|error| error.clone().context("the schema cannot be used"))
    }

    /// The verdict takes linear time, but listing the reasons tries every branch of a recursive union at every level.
    fn can_explain(&self, value: &str) -> bool {
        let mut scanner = Scanner::new(value, EXPLAINED_DEPTH);
        let recursive = |plain: Json| plain.as_str().contains("$ref\"") || plain.as_str().contains("Ref\":");
        scanner.value().is_ok() && !(scanner.too_deep && plain(&self.text).map_or(true, recursive))
    }

    /// What is wrong with `value`, naming each field and what was expected but no value. `Err` if the schema is at fault.
    pub fn problems(&self, value: &str) -> Result<Option<String>> {
        let validator = self.validator()?;
        let document = match JsonText::parse(value.as_bytes()) {
            Ok(document) => document,
            Err(error) => return Ok(Some(error.to_string())),
        };
        if validator.is_valid(document.root()) {
            return Ok(None);
        }
        if !self.can_explain(value) {
            let fields: Vec<_> = json::members(value).take(PROBLEMS).map(|(name, _)| format!("{name:.100}")).collect();
            return Ok(Some(format!("something nested in {} does not match the schema", fields.join(" or "))));
        }
        let describe = |error: jsonschema::ValidationError<'_>| match error.instance_path().as_str() {
            "" => format!("{:.300}", error.masked().to_string()),
            path => format!("{:.200}: {:.300}", &path[1..], error.masked().to_string()),
        };
        // Listing every problem of a huge value costs memory for each; the first is enough there.
        let problems: Vec<_> = match value.len() > 1 << 16 {
            true => validator.validate(document.root()).err().map(describe).into_iter().collect(),
            false => validator.iter_errors(document.root()).take(PROBLEMS).map(describe).collect(),
        };
        Ok(Some(problems.join("; ")))
    }

    /// Arguments that pass, if those that fail are strings that hold the right JSON, or are empty and optional.
    pub fn repair(&self, arguments: &str) -> Option<Json> {
        json::members(arguments).any(|(_, value)| value.starts_with('"')).then_some(())?;
        self.can_explain(arguments).then_some(())?;
        let document = JsonText::parse(arguments.as_bytes()).ok()?;
        let failing: std::collections::HashSet<String> = self
            .validator()
            .ok()?
            .iter_errors(document.root())
            .map(|error| error.instance_path().as_str().to_owned())
            .collect();
        let mut repaired = Object::new();
        for (name, value) in json::members(arguments) {
            let fails = failing.contains(&format!("/{}", name.replace('~', "~0").replace('/', "~1")));
            repaired = match json::string(value).filter(|_| fails) {
                Some(text) if text.is_empty() => repaired,
                Some(text) => repaired.raw(&name, &json::checked(&text).ok()?),
                None => repaired.raw(&name, value),
            };
        }
        let repaired = repaired.end();
        (!failing.is_empty() && self.problems(repaired.as_str()).ok()?.is_none()).then_some(repaired)
    }
}

fn local<'a>(root: &'a Value, node: &'a Value) -> Option<(&'a str, &'a Value)> {
    let reference = node.get("$ref")?.as_str()?;
    Some((reference, root.pointer(reference.strip_prefix('#')?)?))
}

/// What is left of `budget` after counting `node` with its references followed.
fn expand<'a>(root: &'a Value, node: &'a Value, inside: &mut Vec<&'a str>, budget: usize) -> Option<usize> {
    let mut budget = budget.checked_sub(usize::from(node.is_object()))?;
    if let Some((reference, target)) = local(root, node).filter(|(reference, _)| !inside.contains(reference)) {
        (inside.len() < 64).then_some(())?;
        inside.push(reference);
        budget = expand(root, target, inside, budget)?;
        inside.pop();
    }
    let members =
        node.as_object().into_iter().flatten().filter(|(key, _)| !matches!(key.as_str(), "$defs" | "definitions"));
    members
        .map(|(_, value)| value)
        .chain(node.as_array().into_iter().flatten())
        .try_fold(budget, |budget, inner| expand(root, inner, inside, budget))
}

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
    ];
    checks.into_iter().filter_map(|(found, reason)| found.then_some(reason)).collect()
}
