//! Variables in a config's strings: `${V}`, `${V:-default}`, `${env:V}`, `${input:id}`, `${file:path}`, the editors'
//! folders, and Gemini CLI's bare `$V`. What a variable expands to is never expanded again.

use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};

use super::Scope;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    Common,
    /// `$V` is a variable anywhere.
    Gemini,
    /// Strings are literal.
    Codex,
}

/// Where a string stands, which decides whether a bare `$V` in it is ours or a shell script's or a password's.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// An environment variable or header: `$V` counts at the start of any word, as in `Bearer $TOKEN`.
    Setting,
    /// `$V` counts only at the very start, as in `$HOME/bin/server`.
    Other,
}

#[derive(Clone, Copy)]
pub(super) struct Variables<'a> {
    scope: &'a Scope,
    dialect: Dialect,
}

impl<'a> Variables<'a> {
    pub fn new(scope: &'a Scope, dialect: Dialect) -> Self {
        Self { scope, dialect }
    }

    pub fn base(&self) -> &'a Path {
        self.scope.base_dir.as_deref().unwrap_or(Path::new("."))
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.base().join(expand_home(Path::new(path))).components().collect()
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.scope.variables.get(name).cloned().or_else(|| std::env::var(name).ok())
    }

    pub fn require(&self, name: &str) -> Result<String, String> {
        self.get(name).ok_or_else(|| format!("the variable {name} is not set; set it in the environment"))
    }

    pub fn expand(&self, text: &str, place: Place) -> Result<String, String> {
        if self.dialect == Dialect::Codex {
            return Ok(text.to_owned());
        }
        let mut out = String::new();
        let mut at = 0;
        while let Some(offset) = text[at..].find('$') {
            let dollar = at + offset;
            out.push_str(&text[at..dollar]);
            let escaped = text[dollar + 1..].starts_with('$');
            let start = dollar + 1 + usize::from(escaped);
            let Some(reference) = self.reference(&text[..dollar], &text[start..], place) else {
                out.push_str(&text[dollar..start]);
                at = start;
                continue;
            };
            at = start + reference.len();
            if escaped {
                out.push_str(&text[dollar + 1..at]);
            } else {
                out.push_str(&self.resolve(reference.trim_start_matches('{').trim_end_matches('}'))?);
            }
        }
        Ok(out + &text[at..])
    }

    /// The `{…}` or bare name at the start of `after`, if it is a variable.
    fn reference<'t>(&self, before: &str, after: &'t str, place: Place) -> Option<&'t str> {
        if let Some(inside) = after.strip_prefix('{') {
            let length = inside.find(['}', '{']).filter(|&end| inside[end..].starts_with('}'))?;
            let head = inside[..length].split(':').next()?;
            return (head == "/" || is_name(head)).then(|| &after[..length + 2]);
        }
        let name = &after[..after.find(|it: char| !it.is_ascii_alphanumeric() && it != '_').unwrap_or(after.len())];
        let starts_word = before.is_empty() || (place == Place::Setting && before.ends_with([' ', '=', ':', ';']));
        let conventional = starts_word && !name.contains(|it: char| it.is_ascii_lowercase());
        // Gemini CLI leaves an unknown `$word` alone, so its users' passwords may hold one.
        let known_to_gemini = || self.dialect == Dialect::Gemini && self.get(name).is_some();
        (is_name(name) && (conventional || known_to_gemini())).then_some(name)
    }

    fn resolve(&self, reference: &str) -> Result<String, String> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let (kind, rest) = match reference.split_once(':') {
            Some((kind, rest)) if !rest.starts_with('-') => (kind, rest),
            _ => ("", reference),
        };
        match (kind, rest) {
            ("", "workspaceFolder" | "workspaceRoot") => Ok(text(self.base())),
            ("", "workspaceFolderBasename") => Ok(text(Path::new(self.base().file_name().unwrap_or_default()))),
            ("", "userHome") => std::env::home_dir().map(|it| text(&it)).ok_or("the home folder is unknown".into()),
            ("", "pathSeparator" | "/") => Ok(MAIN_SEPARATOR_STR.to_owned()),
            ("" | "env", _) => match rest.split_once(":-") {
                Some((name, default)) => Ok(self.get(name).filter(|it| !it.is_empty()).unwrap_or(default.to_owned())),
                None => self.require(rest).map_err(|cause| format!("{cause}, or write $$ for a literal $")),
            },
            ("input", id) => self.scope.inputs.get(id).cloned().ok_or_else(|| {
                format!("the input {id:?} has no value; give it in the `inputs` option, or with --input {id}=VALUE")
            }),
            ("file", path) => {
                let path = self.path(path);
                let content = super::read_text(&path).map_err(|cause| format!("{} {cause}", path.display()))?;
                Ok(content.trim().to_owned())
            }
            _ => Err(format!("${{{kind}:…}} is a kind of variable that only its editor knows; write the value out")),
        }
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
        && text.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}

pub(super) fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}
