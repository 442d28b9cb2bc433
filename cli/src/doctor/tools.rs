//! What in a working server's tool list hosts refuse, or models use badly.

use ferrule::host::{MAX_NAME, is_portable, schema_faults};
use serde_json::{Value, json};

use super::Finding;

/// The usual rule of thumb for English and JSON. Each model's tokeniser differs.
const BYTES_PER_TOKEN: usize = 4;

const MANY_TOKENS: usize = 10_000;

/// How many names a finding spells out.
const NAMED: usize = 5;

/// What a model is shown of a tool: output schemas, icons and annotations are not sent to it.
pub(super) fn tokens(tool: &Value) -> usize {
    let shown = json!({"name": tool["name"], "description": tool["description"], "parameters": tool["inputSchema"]});
    shown.to_string().len().div_ceil(BYTES_PER_TOKEN)
}

pub(super) fn summary(tools: usize, tokens: usize) -> String {
    format!("{tools} tool{}, about {tokens} tokens of context", if tools == 1 { "" } else { "s" })
}

fn names<'a>(tools: impl IntoIterator<Item = &'a Value>) -> Option<String> {
    let names: Vec<_> = tools.into_iter().map(|tool| tool["name"].to_string()).collect();
    match names.len() {
        0 => None,
        1..=NAMED => Some(names.join(", ")),
        count => Some(format!("{} and {} more", names[..NAMED].join(", "), count - NAMED)),
    }
}

pub(super) fn review(tools: &[Value]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let text = |tool: &Value, key| tool[key].as_str().unwrap_or_default().to_owned();
    if let Some(names) = names(tools.iter().filter(|tool| !is_portable(&text(tool, "name")))) {
        let fix = format!("Use up to {MAX_NAME} ASCII letters, digits, _ and -, starting with a letter.");
        findings.push(Finding::warning("tool_name", format!("LLM APIs refuse these tool names: {names}"), fix));
    }
    let mut faults: Vec<(String, Vec<&Value>)> = Vec::new();
    for tool in tools {
        for fault in schema_faults(&tool["inputSchema"]) {
            match faults.iter_mut().find(|(known, _)| *known == fault) {
                Some((_, tools)) => tools.push(tool),
                None => faults.push((fault, vec![tool])),
            }
        }
    }
    for (fault, tools) in faults {
        let problem = format!("some hosts refuse the input schema of {}: {fault}", names(tools).unwrap_or_default());
        let fix = "Use one plain object with \"properties\", inline each $ref, and give each array \"items\".";
        findings.push(Finding::warning("tool_schema", problem, fix));
    }
    if let Some(names) = names(tools.iter().filter(|tool| text(tool, "description").trim().is_empty())) {
        let fix = "Say what each does and when to use it: a model chooses tools by their descriptions.";
        findings.push(Finding::warning("tool_description", format!("these tools have no description: {names}"), fix));
    }
    let total: usize = tools.iter().map(tokens).sum();
    if total > MANY_TOKENS {
        let mut largest: Vec<_> = tools.iter().collect();
        largest.sort_by_cached_key(|tool| std::cmp::Reverse(tokens(tool)));
        let largest = names(largest.into_iter().take(3)).unwrap_or_default();
        let problem = format!("the tool list adds about {total} tokens to every request; the largest are {largest}");
        let fix = "Keep what you need with \"includeTools\", or serve it with `ferrule gateway --search`.";
        findings.push(Finding::warning("context_size", problem, fix));
    }
    findings
}
