//! Reads `WWW-Authenticate` (RFC 9110, section 11.6.1), as leniently as real servers need.

use http::HeaderMap;
use http::header::WWW_AUTHENTICATE;

use crate::auth::strings;

/// The Bearer and DPoP challenges of a response, taken together.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Challenge {
    pub bearer: bool,
    pub dpop: bool,
    pub error: Option<String>,
    pub description: Option<String>,
    pub metadata_url: Option<String>,
    pub scopes: Vec<String>,
}

impl Challenge {
    pub fn read(headers: &HeaderMap) -> Self {
        let mut challenge = Self::default();
        for value in headers.get_all(WWW_AUTHENTICATE) {
            challenge.add(&String::from_utf8_lossy(value.as_bytes()));
        }
        challenge
    }

    pub fn is(&self, error: &str) -> bool {
        self.error.as_deref() == Some(error)
    }

    fn add(&mut self, mut rest: &str) {
        const GAP: [char; 3] = [' ', '\t', ','];
        let mut ours = false;
        while !rest.is_empty() {
            rest = rest.trim_start_matches(GAP);
            let (word, after) = rest.split_at(rest.find(|c| GAP.contains(&c) || c == '=').unwrap_or(rest.len()));
            let word = word.to_ascii_lowercase();
            let Some(after) = after.trim_start().strip_prefix('=') else {
                self.bearer |= word == "bearer";
                self.dpop |= word == "dpop";
                ours = word == "bearer" || word == "dpop";
                rest = after;
                continue;
            };
            let value;
            (value, rest) = match after.trim_start().strip_prefix('"') {
                Some(quoted) => unquote(quoted),
                None => {
                    let after = after.trim_start();
                    let (value, rest) = after.split_at(after.find(GAP).unwrap_or(after.len()));
                    (value.into(), rest)
                }
            };
            match word.as_str() {
                _ if !ours => {}
                "error" => _ = self.error.get_or_insert(value),
                "error_description" => _ = self.description.get_or_insert(value),
                "resource_metadata" => _ = self.metadata_url.get_or_insert(value),
                "scope" if self.scopes.is_empty() => self.scopes = strings(value.split_whitespace()),
                _ => {}
            }
        }
    }
}

/// The text up to the closing quote, and what follows it.
fn unquote(text: &str) -> (String, &str) {
    let mut value = String::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            '"' => break,
            '\\' => value.extend(chars.next()),
            _ => value.push(c),
        }
    }
    (value, chars.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Challenge {
        let mut challenge = Challenge::default();
        challenge.add(text);
        challenge
    }

    #[test]
    fn parameters_of_other_schemes_and_text_inside_quotes_are_not_taken() {
        let found =
            read(r#"Negotiate YQ==, Basic scope="no", bearer error_description="a \", scope=x", SCOPE = "a b""#);
        assert_eq!(found.scopes, ["a", "b"]);
        assert_eq!(found.description.unwrap(), r#"a ", scope=x"#);
        assert!(found.bearer && !found.dpop);
    }

    #[test]
    fn bare_values_and_missing_commas_are_read() {
        let found = read("DPoP error=invalid_token resource_metadata=https://a.test/m?b=c");
        assert!(found.dpop && found.is("invalid_token"));
        assert_eq!(found.metadata_url.unwrap(), "https://a.test/m?b=c");
    }

    #[test]
    fn a_challenge_cut_anywhere_is_still_read_to_its_end() {
        let whole = r#"Bearer , =, "é" a==, scope="x\\", , "#;
        for (end, _) in whole.char_indices().skip(6) {
            assert!(read(&whole[..end]).bearer);
        }
    }
}
