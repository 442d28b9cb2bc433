//! The names under which a host shows its servers' tools, prompts and resources.
//!
//! A name depends only on its own server and tool, so adding a server renames nothing. What had to be changed to
//! fit gets a digest of the original, so two different originals stay different.

use ring::digest::{SHA256, digest};

/// The shortest limit among the LLM APIs.
pub const MAX_NAME: usize = 64;

/// Leaves a tool room for a readable stem beside its digest.
const MAX_PREFIX: usize = 40;

pub(super) const SEPARATOR: &str = "__";

const URI_SCHEME: &str = "ferrule://";

fn is_allowed(char: char) -> bool {
    char.is_ascii_alphanumeric() || matches!(char, '_' | '-')
}

/// Whether every LLM API takes this as the name of a tool.
pub fn is_portable(name: &str) -> bool {
    name.len() <= MAX_NAME
        && name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
        && name.chars().all(is_allowed)
}

/// A server's part of a name. It neither holds the separator nor ends in half of one, so a name splits in one way.
pub(super) fn prefix(server: &str) -> String {
    if is_portable(server) && server.len() <= MAX_PREFIX && !server.contains(SEPARATOR) && !server.ends_with('_') {
        server.to_owned()
    } else {
        fitted(server, "server", MAX_PREFIX)
    }
}

pub(super) fn qualified(prefix: &str, name: &str) -> String {
    let room = MAX_NAME - prefix.len() - SEPARATOR.len();
    if !name.is_empty() && name.len() <= room && name.chars().all(is_allowed) {
        format!("{prefix}{SEPARATOR}{name}")
    } else {
        format!("{prefix}{SEPARATOR}{}", fitted(name, "tool", room))
    }
}

/// The allowed words of `original`, then its digest, in at most `room` characters. It starts with a letter.
pub(super) fn fitted(original: &str, noun: &str, room: usize) -> String {
    let words = original.split(|it: char| !is_allowed(it) || it == '_').filter(|word| !word.is_empty());
    let mut stem = words.collect::<Vec<_>>().join("_");
    if !stem.starts_with(|it: char| it.is_ascii_alphabetic()) {
        stem = format!("{noun}_{stem}");
    }
    let hash = digest(&SHA256, original.as_bytes());
    let suffix: String = hash.as_ref()[..4].iter().map(|byte| format!("{byte:02x}")).collect();
    stem.truncate(room - suffix.len() - 1);
    format!("{}_{suffix}", stem.trim_end_matches('_'))
}

/// A URI that also says which server is meant, for a resource that several servers list.
pub(super) fn qualified_uri(prefix: &str, uri: &str) -> String {
    format!("{URI_SCHEME}{prefix}/{uri}")
}

/// The prefix and the server's own URI.
pub(super) fn split_uri(uri: &str) -> Option<(&str, &str)> {
    uri.strip_prefix(URI_SCHEME)?.split_once('/')
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn ordinary_names_are_only_joined() {
        assert_eq!(qualified(&prefix("my-notes"), "add_note"), "my-notes__add_note");
    }

    #[test]
    fn a_changed_name_is_the_same_in_every_release() {
        assert_eq!(qualified(&prefix("My Notes"), "add"), "My_Notes_cc21beac__add");
    }

    #[test]
    fn awkward_names_become_portable_and_stay_apart() {
        let (long, longer) = ("x".repeat(80), "x".repeat(81));
        let parts = ["a", "a_", "_a", "a__a", "a a", "a.a", "a_a", "笔记", "文件", "1", "-", "", "a\n", &long, &longer];
        let mut seen = HashSet::new();
        for server in parts {
            for tool in parts {
                let name = qualified(&prefix(server), tool);
                assert!(is_portable(&name), "{name}");
                assert_eq!(name.split_once(SEPARATOR).unwrap().0, prefix(server));
                assert!(seen.insert(name), "{server:?} and {tool:?}");
            }
        }
    }
}
