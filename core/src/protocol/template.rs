//! Matches URIs against RFC 6570 templates, in time proportional to the URI's length times the template's.
//!
//! URIs are opaque text here. A value is percent-decoded once, after matching.

use std::cell::Cell;

use percent_encoding::percent_decode_str;

use crate::wire::json::{self, Json, Object};
use crate::{Error, Result};

#[derive(Debug)]
enum Part {
    Literal(String),
    /// One or more bytes, none of them in `stops`, after `lead`. With a lead, the whole may be absent.
    Value {
        name: String,
        lead: String,
        stops: &'static [u8],
        split: Option<char>,
    },
}

#[derive(Debug)]
pub struct Template {
    parts: Vec<Part>,
    /// The names in `{?a,b}`, which may come in any order or not at all.
    query: Vec<String>,
    /// What stands before the first of them: `?`, or `&` where the template's own text starts the query.
    mark: Option<char>,
}

impl Template {
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |reason: &str| Error::invalid(format!("the URI template {text:?} {reason}"));
        let mut template = Self { parts: Vec::new(), query: Vec::new(), mark: None };
        let mut rest = text;
        while !rest.is_empty() {
            let Some(open) = rest.strip_prefix('{') else {
                let end = rest.find('{').unwrap_or(rest.len());
                if !template.query.is_empty() || rest[..end].contains('}') {
                    return Err(invalid("has text after its query, or a stray \"}\""));
                }
                template.parts.push(Part::Literal(rest[..end].into()));
                rest = &rest[end..];
                continue;
            };
            let (expression, after) =
                open.split_once('}').ok_or_else(|| invalid("has a \"{\" that is never closed"))?;
            rest = after;
            let operator = expression.chars().next().filter(|first| "+#./;?&".contains(*first));
            for (index, variable) in expression[usize::from(operator.is_some())..].split(',').enumerate() {
                let name = variable.trim_end_matches('*').split(':').next().unwrap_or_default().to_owned();
                if name.is_empty() || !name.chars().all(|letter| letter.is_alphanumeric() || "_.-%".contains(letter)) {
                    return Err(invalid(&format!("has an invalid variable {variable:?}")));
                }
                if template.variables().any(|known| known == name) {
                    return Err(invalid(&format!("names {name:?} twice")));
                }
                let many = variable.ends_with('*');
                let comma = if index > 0 { "," } else { "" };
                let (lead, stops, split): (String, &[u8], _) = match operator {
                    Some('?' | '&') => {
                        template.mark = template.mark.or(operator);
                        template.query.push(name);
                        continue;
                    }
                    _ if !template.query.is_empty() => return Err(invalid("has a variable after its query")),
                    Some('#') if index == 0 => ("#".into(), b"", None),
                    Some('+' | '#') => (comma.into(), b"", None),
                    Some('/') if many => ("/".into(), b"?#", Some('/')),
                    Some('/') => ("/".into(), b"/?#", None),
                    Some('.') => (".".into(), b"/?#", many.then_some('.')),
                    Some(';') => (format!(";{name}="), b"/?#;", None),
                    // People write `{path*}` for "the rest of the path".
                    _ if many => (comma.into(), b"?#", None),
                    _ if expression.contains(',') => (comma.into(), b"/?#,", None),
                    _ => (String::new(), b"/?#", None),
                };
                template.parts.push(Part::Value { name, lead, stops, split });
            }
        }
        Ok(template)
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        let named = self.parts.iter().filter_map(|part| match part {
            Part::Value { name, .. } => Some(name),
            Part::Literal(_) => None,
        });
        named.chain(&self.query).map(String::as_str)
    }

    /// The text that every match starts with.
    pub fn prefix(&self) -> &str {
        match self.parts.first() {
            Some(Part::Literal(text)) => text,
            _ => "",
        }
    }

    /// What the parts must match, and what holds the query's variables.
    fn split_query<'a>(&self, uri: &'a str) -> (&'a str, &'a str) {
        let Some(mark) = self.mark else { return (uri, "") };
        // The template's own text may have such marks too, as `?a=1&b=2{&c}` does.
        let fixed = self.parts.iter().map(|part| match part {
            Part::Literal(text) => text.matches(mark).count(),
            Part::Value { .. } => 0,
        });
        uri.match_indices(mark).nth(fixed.sum()).map_or((uri, ""), |(at, _)| (&uri[..at], &uri[at + 1..]))
    }

    /// The variables' values as an object, if `uri` matches. Where there is a choice, earlier variables take more.
    pub fn matches(&self, uri: &str) -> Option<Json> {
        self.read(uri).map(|found| found.values)
    }

    pub(crate) fn read(&self, uri: &str) -> Option<Found> {
        uri.starts_with(self.prefix()).then_some(())?;
        let (path, query) = self.split_query(uri);
        let (bytes, width) = (path.as_bytes(), path.len() + 1);
        // `fits[part * width + at]`: the parts from this one on match the text from `at` to its end.
        let mut fits = vec![false; (self.parts.len() + 1) * width];
        *fits.last_mut()? = true;
        for (index, part) in self.parts.iter().enumerate().rev() {
            let (row, next) = fits[index * width..].split_at_mut(width);
            match part {
                Part::Literal(text) => {
                    (0..width)
                        .for_each(|at| row[at] = bytes[at..].starts_with(text.as_bytes()) && next[at + text.len()]);
                }
                Part::Value { lead, stops, .. } => {
                    for at in (0..bytes.len()).rev() {
                        row[at] = !stops.contains(&bytes[at])
                            && (next[at + 1] && path.is_char_boundary(at + 1) || row[at + 1]);
                    }
                    if !lead.is_empty() {
                        (0..width).for_each(|at| {
                            row[at] = bytes[at..].starts_with(lead.as_bytes()) && row[at + lead.len()] || next[at]
                        });
                    }
                }
            }
        }
        fits[0].then_some(())?;
        let escapes = Cell::new(false);
        let decode = |text| percent_decode_str(text).decode_utf8_lossy();
        let step = |text: &'_ str| {
            let value = percent_decode_str(text).decode_utf8_lossy().into_owned();
            escapes.set(
                escapes.get() || leaves_folder(&value) || value.starts_with(['/', '\\']) && !text.starts_with('/'),
            );
            value
        };
        let (mut values, mut at) = (Object::new(), 0);
        for (index, part) in self.parts.iter().enumerate() {
            match part {
                Part::Literal(text) => at += text.len(),
                Part::Value { name, lead, stops, split } if bytes[at..].starts_with(lead.as_bytes()) => {
                    let start = at + lead.len();
                    let longest = start + bytes[start..].iter().take_while(|byte| !stops.contains(byte)).count();
                    let ends = |end: &usize| fits[(index + 1) * width + end] && path.is_char_boundary(*end);
                    let Some(end) = (start + 1..=longest).rfind(ends) else { continue };
                    values = match split {
                        Some(split) => values.raw(
                            name,
                            json::array(path[start..end].split(*split).map(|one| Json::of(&step(one)))).as_str(),
                        ),
                        None => values.text(name, &step(&path[start..end])),
                    };
                    at = end;
                }
                Part::Value { .. } => {}
            }
        }
        for name in &self.query {
            let value = query.split('&').filter_map(|pair| pair.split_once('=')).find(|(key, _)| key == name);
            let value = value.map(|(_, value)| decode(value));
            escapes.set(escapes.get() || value.as_deref().is_some_and(leaves_folder));
            values = values.maybe_text(name, value.as_deref());
        }
        Some(Found { values: values.end(), escapes: escapes.get() })
    }
}

pub(crate) struct Found {
    pub values: Json,
    /// Joined to a folder, some value would lead out of it.
    pub escapes: bool,
}

fn leaves_folder(value: &str) -> bool {
    value.contains('\0') || value.split(['/', '\\']).any(|step| step == "..")
}

/// Finds which of many texts a URI starts with, in one lookup for each length that they have.
pub(crate) struct Prefixes {
    places: foldhash::HashMap<String, Vec<usize>>,
    lengths: std::collections::BTreeSet<usize>,
}

impl Prefixes {
    pub fn new<'a>(prefixes: impl Iterator<Item = &'a str>) -> Self {
        let mut places = foldhash::HashMap::<_, Vec<_>>::default();
        prefixes.enumerate().for_each(|(place, prefix)| places.entry(prefix.to_owned()).or_default().push(place));
        Self { lengths: places.keys().map(String::len).collect(), places }
    }

    /// Their places in the list that this was made from.
    pub fn of(&self, uri: &str) -> Vec<usize> {
        let found = self.lengths.range(..=uri.len()).filter_map(|length| self.places.get(uri.get(..*length)?));
        found.flatten().copied().collect()
    }
}
