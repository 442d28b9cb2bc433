//! Search mode: two tools that stand for all the others, and the ranking behind the first.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::wire::json;
use crate::{Error, Json, Result};

/// Neither has the separator in it, so no server's tool can take these names.
pub(super) const SEARCH: &str = "search_tools";
pub(super) const CALL: &str = "call_tool";

const DEFAULT_LIMIT: usize = 5;
const MAX_LIMIT: usize = 25;

/// Each word of a query is looked up in every tool.
const MAX_QUERY: usize = 2000;

/// A word in a tool's name says more about it than one in its description.
const NAME_WEIGHT: usize = 3;

/// BM25's usual constants: how fast repeats stop counting, and how much a long text is marked down.
const SATURATION: f64 = 1.2;
const LENGTH_PENALTY: f64 = 0.75;

#[derive(Deserialize)]
pub(super) struct Query {
    query: String,
    limit: Option<f64>,
}

/// The two MCP `Tool`s. Naming the servers tells the model what there is to look for.
pub(super) fn definitions(servers: &[&str]) -> [Value; 2] {
    let description = format!(
        "Find tools by keywords. Gives the name, description and input schema of the best matches, to run with \
         {CALL}. There are tools from: {}.",
        servers.join(", ")
    );
    [
        json!({
            "name": SEARCH,
            "description": description,
            "inputSchema": {"type": "object", "required": ["query"], "properties": {
                "query": {"type": "string", "description": "A few words on what the tool should do."},
                "limit": {"type": "integer", "description": format!("How many tools, up to {MAX_LIMIT}.")},
            }},
            "annotations": {"readOnlyHint": true, "openWorldHint": false},
        }),
        json!({
            "name": CALL,
            "description": format!("Run a tool that {SEARCH} found."),
            "inputSchema": {"type": "object", "required": ["name"], "properties": {
                "name": {"type": "string", "description": "The tool's name, exactly as it was given."},
                "arguments": {"type": "object", "description": "Arguments that fit the tool's input schema."},
            }},
        }),
    ]
}

/// The tool that a call of [`CALL`] names, and that tool's arguments.
pub(super) fn delegated(arguments: &Json) -> Result<(Cow<'static, str>, Json)> {
    let [name, inner] = json::pick(arguments.as_str(), ["name", "arguments"]);
    let name = name.and_then(json::string).ok_or_else(|| Error::tool("Give the \"name\" of the tool to run"))?;
    Ok((name.into_owned().into(), super::bridge::arguments(inner)?))
}

/// How often each word occurs in one tool's definition.
pub(super) struct Terms {
    counts: HashMap<String, usize>,
    length: usize,
}

impl Terms {
    /// `names` are the server's and the tool's own, which may say more than the portable name does.
    pub fn of(names: [&str; 2], tool: &Value) -> Self {
        let parameters = tool["inputSchema"]["properties"].as_object().into_iter().flatten();
        let prose = parameters.flat_map(|(name, it)| [Some(&**name), it["description"].as_str()]);
        let prose = prose.chain([tool["title"].as_str(), tool["description"].as_str()]).flatten();
        let mut counts = HashMap::new();
        for (text, weight) in names.into_iter().map(|it| (it, NAME_WEIGHT)).chain(prose.map(|it| (it, 1))) {
            words(text).into_iter().for_each(|word| *counts.entry(word).or_default() += weight);
        }
        Self { length: counts.values().sum(), counts }
    }
}

impl Query {
    pub fn read(arguments: &Json) -> Result<Self> {
        let query: Self = arguments.read().map_err(|error| Error::tool(format!("Invalid arguments: {error}")))?;
        match query.query.chars().nth(MAX_QUERY) {
            None => Ok(query),
            Some(_) => Err(Error::tool(format!("The query is longer than {MAX_QUERY} characters; give a few words"))),
        }
    }

    /// The best matches, best first. `tools` are pairs of a name and its terms.
    pub fn rank(&self, tools: &[(&str, &Terms)]) -> Vec<usize> {
        let count = tools.len() as f64;
        let mean_length = tools.iter().map(|(_, terms)| terms.length).sum::<usize>() as f64 / count;
        let exact = |name: &str| if name == self.query.trim() { f64::INFINITY } else { 0.0 };
        let mut scores: Vec<_> = tools.iter().map(|(name, _)| exact(name)).collect();
        let mut words = words(&self.query);
        words.sort();
        words.dedup();
        for word in &words {
            let holders = tools.iter().filter(|(_, terms)| terms.counts.contains_key(word)).count() as f64;
            let rarity = (1.0 + (count - holders + 0.5) / (holders + 0.5)).ln();
            for ((_, terms), score) in tools.iter().zip(&mut scores) {
                let Some(&hits) = terms.counts.get(word) else { continue };
                let length = 1.0 - LENGTH_PENALTY + LENGTH_PENALTY * terms.length as f64 / mean_length;
                *score += rarity * hits as f64 / (hits as f64 + SATURATION * length);
            }
        }
        let mut found: Vec<_> = (0..tools.len()).filter(|&index| scores[index] > 0.0).collect();
        found.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        found.truncate(self.limit.map_or(DEFAULT_LIMIT, |it| it as usize).clamp(1, MAX_LIMIT));
        found
    }
}

/// Lower-case stems, split at punctuation and in `camelCase`. Scripts without spaces give single characters and pairs.
fn words(text: &str) -> Vec<String> {
    let is_unspaced = |char: char| matches!(char, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{d7af}');
    let (mut words, mut word, mut previous) = (Vec::new(), String::new(), ' ');
    for char in text.chars().chain([' ']) {
        let continues = char.is_alphanumeric() && !is_unspaced(char);
        if !word.is_empty() && (!continues || (char.is_uppercase() && previous.is_lowercase())) {
            words.push(stem(&std::mem::take(&mut word)));
        }
        if continues {
            word.extend(char.to_lowercase());
        } else if is_unspaced(char) {
            words.push(char.to_string());
            words.extend(is_unspaced(previous).then(|| format!("{previous}{char}")));
        }
        previous = char;
    }
    words
}

/// Just enough to bring "create", "creates", "created" and "creating" together.
fn stem(word: &str) -> String {
    let endings = ["ies", "ing", "ed", "es", "s", "e", "y"];
    let mut stems = endings.iter().filter_map(|ending| word.strip_suffix(ending));
    stems.find(|stem| stem.len() >= 3 && !word.ends_with("ss")).unwrap_or(word).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn best(query: &str) -> Vec<&'static str> {
        let tools = [
            ("files", "listDirectory", "List the entries of a directory."),
            ("files", "read_file", "Read the text of a file."),
            ("github", "create_issue", "Create an issue in a repository."),
            ("github", "list_issues", "List the issues of a repository."),
            ("天气", "forecast", "查询城市的天气预报"),
        ];
        let terms = tools.map(|(server, name, text)| (name, Terms::of([server, name], &json!({"description": text}))));
        let ranked = Query { query: query.into(), limit: Some(2.0) }.rank(&terms.each_ref().map(|(a, b)| (*a, b)));
        ranked.into_iter().map(|index| tools[index].1).collect()
    }

    #[test]
    fn the_tool_that_a_query_describes_comes_first() {
        assert_eq!(best("creating GitHub issues"), ["create_issue", "list_issues"]);
        assert_eq!(best("directories"), ["listDirectory"]);
        assert_eq!(best("明天的天气"), ["forecast"]);
    }

    #[test]
    fn a_query_that_fits_nothing_finds_nothing() {
        assert_eq!(best("spreadsheet"), [""; 0]);
    }
}
