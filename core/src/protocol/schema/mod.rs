//! JSON Schema: checking values, and repairing those that arrive as JSON text.

mod forms;
mod quick;

use std::sync::OnceLock;

use jsonschema::json::JsonText;
use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

pub use self::forms::{is_object, plain, unportable, wrapped};
use self::quick::Shape;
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
    shape: OnceLock<Option<Shape>>,
    compiled: OnceLock<Result<Validator<JsonText>>>,
}

impl Schema {
    pub fn new(text: Json) -> Self {
        Self { text, shape: OnceLock::new(), compiled: OnceLock::new() }
    }

    pub fn as_str(&self) -> &str {
        self.text.as_str()
    }

    /// True if `text` is certainly valid, and fit for a message as it stands. False says nothing. With `member`, the
    /// text is that of an object's only member.
    pub fn vouches(&self, text: &str, member: Option<&str>) -> bool {
        let shape = self.shape.get_or_init(|| Shape::of(&self.text.read().ok()?)).as_ref();
        member.map_or(shape, |name| shape?.only(name)).is_some_and(|shape| shape.vouches(text))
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
        if self.vouches(value, None) {
            return Ok(None);
        }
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
