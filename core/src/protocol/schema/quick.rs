//! Vouches for a value in one pass over its text, for the plain schemas that nearly every tool has.
//!
//! It only ever says "certainly valid". A schema with any other keyword, and a value that it has a doubt about, go to
//! the full validator, which also words every refusal. So a server whose calls are right never pays for that one's
//! start-up, its memory or its tree.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::wire::MAX_DEPTH;
use crate::wire::json;
use crate::wire::scan::{Literal, Scanner};

/// A type's bit is its place here.
const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];
const NULL: u8 = 1;
const BOOLEAN: u8 = 1 << 1;
const INTEGER: u8 = 1 << 2;
const NUMBER: u8 = 1 << 3;
const STRING: u8 = 1 << 4;
const ARRAY: u8 = 1 << 5;
const OBJECT: u8 = 1 << 6;
const ANY_TYPE: u8 = (1 << TYPES.len()) - 1;

/// The keywords below mean the same in these.
const DIALECTS: [&str; 2] = ["https://json-schema.org/draft/2020-12/schema", "http://json-schema.org/draft-07/schema#"];

#[derive(Default)]
pub(super) struct Shape {
    types: u8,
    properties: IndexMap<String, Property, foldhash::fast::RandomState>,
    /// The bits of the properties that must be there.
    required: u64,
    others: Option<Box<Shape>>,
    items: Option<Box<Shape>>,
    any_of: Vec<Shape>,
    rules: Vec<Rule>,
}

struct Property {
    /// The name with its quotes and its colon, as it is nearly always written.
    written: Literal,
    bit: u64,
    shape: Shape,
}

/// What is asked of a value's text once it has been read.
enum Rule {
    OneOf(Vec<String>),
    Bound { limit: f64, lower: bool, allowed: Option<String> },
    Characters(std::ops::RangeInclusive<usize>),
    Items(std::ops::RangeInclusive<usize>),
}

impl Rule {
    fn holds(&self, value: &str) -> bool {
        match self {
            Self::OneOf(allowed) => allowed.iter().any(|one| one == value),
            // Rounding keeps the order of two numbers or makes them equal, so only equal text counts as equal.
            Self::Bound { limit, lower, allowed } => {
                let inside = |number: f64| if *lower { number > *limit } else { number < *limit };
                value.parse().map_or(true, inside) || allowed.as_deref() == Some(value)
            }
            Self::Characters(range) => json::string(value).is_none_or(|text| range.contains(&text.chars().count())),
            Self::Items(range) => !value.starts_with('[') || range.contains(&json::elements(value).count()),
        }
    }
}

impl Shape {
    /// `None` for a schema that is malformed, or says more than this module knows.
    pub fn of(schema: &Value) -> Option<Self> {
        Self::read(schema, true)
    }

    fn read(schema: &Value, root: bool) -> Option<Self> {
        let mut shape = Self { types: if *schema == false { 0 } else { ANY_TYPE }, ..Self::default() };
        if schema.is_boolean() {
            return Some(shape);
        }
        let (keywords, inner) = (schema.as_object()?, |schema| Self::read(schema, false));
        for (keyword, value) in keywords {
            let count = || usize::try_from(value.as_u64()?).ok();
            match keyword.as_str() {
                "type" => shape.types = types(value)?,
                "properties" | "required" => {}
                "additionalProperties" => shape.others = Some(Box::new(inner(value)?)),
                "items" => shape.items = Some(Box::new(inner(value)?)),
                "anyOf" => shape.any_of = filled(value)?.iter().map(inner).collect::<Option<_>>()?,
                "const" => shape.rules.push(Rule::OneOf(vec![value.to_string()])),
                "enum" => shape.rules.push(Rule::OneOf(filled(value)?.iter().map(Value::to_string).collect())),
                "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => shape.rules.push(Rule::Bound {
                    limit: value.as_f64()?,
                    lower: keyword.ends_with("inimum"),
                    allowed: keyword.starts_with('m').then(|| value.to_string()),
                }),
                "minLength" => shape.rules.push(Rule::Characters(count()?..=usize::MAX)),
                "maxLength" => shape.rules.push(Rule::Characters(0..=count()?)),
                "minItems" => shape.rules.push(Rule::Items(count()?..=usize::MAX)),
                "maxItems" => shape.rules.push(Rule::Items(0..=count()?)),
                "$schema" if root && DIALECTS.contains(&value.as_str()?) => {}
                "title" | "description" | "format" | "$comment" if value.is_string() => {}
                "deprecated" | "readOnly" | "writeOnly" if value.is_boolean() => {}
                "examples" if value.is_array() => {}
                other if other == "default" || other.starts_with("x-") => {}
                _ => return None,
            }
        }
        shape.read_properties(keywords)?;
        Some(shape)
    }

    fn read_properties(&mut self, keywords: &Map<String, Value>) -> Option<()> {
        for (name, schema) in keywords.get("properties").map_or(Some(&Map::new()), Value::as_object)? {
            let written = Literal::new(&format!("{}:", json::Json::of(name)));
            self.properties.insert(name.clone(), Property { written, bit: 0, shape: Self::read(schema, false)? });
        }
        for (name, place) in keywords.get("required").map_or(Some(&Vec::new()), Value::as_array)?.iter().zip(0..) {
            let property = self.properties.get_mut(name.as_str()?).filter(|property| property.bit == 0)?;
            property.bit = 1_u64.checked_shl(place)?;
            self.required |= property.bit;
        }
        Some(())
    }

    /// The shape of the member `name`, if that is all that an object with only this member must satisfy.
    pub fn only(&self, name: &str) -> Option<&Self> {
        let property = self.properties.get(name)?;
        let alone = self.required == property.bit && self.any_of.is_empty() && self.rules.is_empty();
        (alone && self.types & OBJECT != 0).then_some(&property.shape)
    }

    /// Whether `text` is certainly of this shape, and is JSON that can go into a message as it stands.
    pub fn vouches(&self, text: &str) -> bool {
        let mut scanner = Scanner::new(text, MAX_DEPTH);
        let whole = self.value(&mut scanner) == Some(0) && scanner.offset() == text.len();
        whole && !scanner.dirty && !scanner.too_deep && !scanner.vast
    }

    /// Reads a value of this shape, and says where it began.
    #[inline(always)]
    fn value(&self, scanner: &mut Scanner<'_>) -> Option<usize> {
        let first = scanner.peek()?;
        let start = scanner.offset();
        let kind = match first {
            b'{' => self.object(scanner).map(|()| OBJECT)?,
            b'[' => self.array(scanner).map(|()| ARRAY)?,
            b'-' | b'0'..=b'9' => scanner.number().map(|whole| if whole { INTEGER | NUMBER } else { NUMBER }).ok()?,
            other => {
                scanner.scalar(Some(other)).ok()?;
                match other {
                    b'"' => STRING,
                    b'n' => NULL,
                    _ => BOOLEAN,
                }
            }
        };
        let plain = self.rules.is_empty() && self.any_of.is_empty();
        (self.types & kind != 0 && (plain || self.allows(scanner.since(start)))).then_some(start)
    }

    fn allows(&self, value: &str) -> bool {
        self.rules.iter().all(|rule| rule.holds(value))
            && (self.any_of.is_empty() || self.any_of.iter().any(|shape| shape.vouches(value)))
    }

    fn array(&self, scanner: &mut Scanner<'_>) -> Option<()> {
        let Some(items) = &self.items else { return scanner.value().ok().map(drop) };
        scanner.eat(b'[');
        if scanner.eat(b']') {
            return Some(());
        }
        loop {
            items.value(scanner)?;
            if !scanner.eat(b',') {
                return scanner.eat(b']').then_some(());
            }
        }
    }

    /// Every member is checked, so a repeated name passes only if each of its values does.
    fn object(&self, scanner: &mut Scanner<'_>) -> Option<()> {
        scanner.eat(b'{');
        if scanner.eat(b'}') {
            return (self.required == 0).then_some(());
        }
        let (mut seen, mut next) = (0, 0);
        loop {
            // Members nearly always come in the order of the schema.
            let found = match self.properties.get_index(next) {
                Some((_, property)) if scanner.skip(&property.written) => Some((next, property)),
                _ => self.properties.get_full(&*scanner.key().ok()?).map(|(place, _, property)| (place, property)),
            };
            match (found, &self.others) {
                (Some((place, property)), _) => {
                    property.shape.value(scanner)?;
                    (seen, next) = (seen | property.bit, place + 1);
                }
                (None, Some(others)) => _ = others.value(scanner)?,
                (None, None) => _ = scanner.value().ok()?,
            }
            if !scanner.eat(b',') {
                return (scanner.eat(b'}') && seen == self.required).then_some(());
            }
        }
    }
}

fn filled(list: &Value) -> Option<&Vec<Value>> {
    list.as_array().filter(|list| !list.is_empty())
}

fn types(names: &Value) -> Option<u8> {
    let names = if names.is_string() { std::slice::from_ref(names) } else { filled(names)? };
    names.iter().try_fold(0, |types, name| {
        let bit = 1 << TYPES.iter().position(|known| name == known)?;
        (types & bit == 0).then_some(types | bit)
    })
}
