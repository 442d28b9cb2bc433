//! Which tools may run: rules by pattern and by annotation.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::names::SEPARATOR;

/// Ordered from the loosest to the strictest.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    #[default]
    Allow,
    /// Run it if the approval callback says so. With nobody to ask, refuse.
    Ask,
    /// Leave it out of lists, and refuse calls.
    Deny,
}

/// The first rule that matches a tool decides, and `default` where none does.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    pub default: Action,
    pub rules: Vec<Rule>,
}

/// Matches a tool if all that it names does. In a pattern, `*` stands for any text.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub action: Action,
    /// With `__` in it, a pattern for `<server>__<tool>`; otherwise for the tool's own name.
    pub tool: Option<String>,
    pub server: Option<String>,
    #[serde(default)]
    pub annotations: Hints,
}

/// The behaviour hints of a tool's annotations. A misspelt one is an error, since its rule would never match.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Hints {
    #[serde(alias = "read_only_hint")]
    pub read_only_hint: Option<bool>,
    #[serde(alias = "destructive_hint")]
    pub destructive_hint: Option<bool>,
    #[serde(alias = "idempotent_hint")]
    pub idempotent_hint: Option<bool>,
    #[serde(alias = "open_world_hint")]
    pub open_world_hint: Option<bool>,
}

/// The tool that a policy is asked about.
pub(super) struct Subject<'a> {
    pub server: &'a str,
    pub tool: &'a str,
    pub name: &'a str,
    pub annotations: Option<&'a Map<String, Value>>,
    pub trusted: bool,
}

impl Policy {
    pub fn new(default: Action) -> Self {
        Self { default, rules: Vec::new() }
    }

    /// Adds a rule for the tools that match `pattern`.
    pub fn rule(mut self, action: Action, pattern: impl Into<String>) -> Self {
        self.rules.push(Rule { action, tool: Some(pattern.into()), ..Rule::default() });
        self
    }

    pub(super) fn decide(&self, subject: &Subject) -> Action {
        let given = |hints| {
            self.rules.iter().find(|rule| rule.matches(subject, hints)).map_or(self.default, |rule| rule.action)
        };
        let claimed = given(effective_hints(subject.annotations));
        // An untrusted server gains nothing by what it claims: the verdict is at least that for a tool with no hints.
        if subject.trusted { claimed } else { claimed.max(given(effective_hints(None))) }
    }
}

/// Read-only, destructive, idempotent and open-world, with the specification's defaults for those left out.
fn effective_hints(annotations: Option<&Map<String, Value>>) -> [bool; 4] {
    let hint = |name, default| annotations.and_then(|it| it.get(name)?.as_bool()).unwrap_or(default);
    let read_only = hint("readOnlyHint", false);
    [read_only, hint("destructiveHint", !read_only), hint("idempotentHint", read_only), hint("openWorldHint", true)]
}

impl Rule {
    fn matches(&self, subject: &Subject, hints: [bool; 4]) -> bool {
        let Hints { read_only_hint, destructive_hint, idempotent_hint, open_world_hint } = self.annotations;
        let wanted = [read_only_hint, destructive_hint, idempotent_hint, open_world_hint];
        // A tool's own name is never tried against `notes__*`, or any server could name a tool to fit that rule.
        let names_tool = |pattern: &str| match pattern.split_once(SEPARATOR) {
            Some((server, tool)) => {
                glob(pattern, subject.name) || (glob(server, subject.server) && glob(tool, subject.tool))
            }
            None => glob(pattern, subject.tool),
        };
        self.server.as_deref().is_none_or(|pattern| glob(pattern, subject.server))
            && self.tool.as_deref().is_none_or(names_tool)
            && wanted.iter().zip(hints).all(|(wanted, actual)| wanted.is_none_or(|it| it == actual))
    }
}

/// Whether all of `text` matches `pattern`. Taking each piece at its first place is enough, so this is linear.
pub(super) fn glob(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    inner.and_then(|text| middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn decide(policy: &Value, server: &str, tool: &str, annotations: Value, trusted: bool) -> Action {
        let name = format!("{server}__{tool}");
        let subject = Subject { server, tool, name: &name, annotations: annotations.as_object(), trusted };
        Policy::deserialize(policy).unwrap().decide(&subject)
    }

    #[test]
    fn a_pattern_matches_the_whole_name() {
        for (pattern, text) in [("*", ""), ("a*", "a"), ("*b*d", "abcd"), ("a*a", "aa"), ("读*", "读取")] {
            assert!(glob(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in [("a", "ab"), ("a*a", "a"), ("*b*c*", "cb"), ("*b", "b\n")] {
            assert!(!glob(pattern, text), "{pattern} {text}");
        }
    }

    #[test]
    fn the_first_matching_rule_decides() {
        let policy = json!({"default": "ask", "rules": [
            {"action": "deny", "tool": "delete_*"}, {"action": "allow", "tool": "notes__*"}]});
        assert_eq!(decide(&policy, "notes", "delete_all", json!({}), false), Action::Deny);
        assert_eq!(decide(&policy, "notes", "add", json!({}), false), Action::Allow);
        assert_eq!(decide(&policy, "other", "notes__add", json!({}), false), Action::Ask);
    }

    #[test]
    fn only_a_trusted_servers_hints_loosen_a_policy() {
        let read_only = json!({"readOnlyHint": true});
        for policy in [
            json!({"default": "ask", "rules": [{"action": "allow", "annotations": {"readOnlyHint": true}}]}),
            json!({"rules": [{"action": "ask", "annotations": {"destructiveHint": true}}]}),
        ] {
            assert_eq!(decide(&policy, "s", "t", read_only.clone(), true), Action::Allow);
            assert_eq!(decide(&policy, "s", "t", read_only.clone(), false), Action::Ask);
        }
    }

    #[test]
    fn any_servers_hints_tighten_a_policy() {
        let policy = json!({"rules": [{"action": "deny", "annotations": {"openWorldHint": false}}]});
        assert_eq!(decide(&policy, "s", "t", json!({"openWorldHint": false}), false), Action::Deny);
        assert_eq!(decide(&policy, "s", "t", json!({}), false), Action::Allow);
    }

    #[test]
    fn a_misspelt_hint_is_refused() {
        let policy = json!({"rules": [{"action": "deny", "annotations": {"destructive": true}}]});
        assert!(Policy::deserialize(&policy).unwrap_err().to_string().contains("destructiveHint"));
    }
}
