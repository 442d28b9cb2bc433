//! Config files of other MCP hosts, read into one shape.
//!
//! A fault of the whole file is an error. A fault of one entry stays with that entry, so the other servers still run.

mod entry;
mod env_file;
mod file;
mod variables;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::Error;
pub use entry::{ServerConfig, Target};
pub use file::read_json;
use file::{parse_json, parse_toml, read_text};
use variables::{Dialect, Variables};

/// Where the dialects keep their servers, as JSON pointers. The last is VS Code's `settings.json`.
const ROOTS: [&str; 4] = ["/mcpServers", "/servers", "/mcp_servers", "/mcp/servers"];

/// Folders in which editors keep a config that speaks of the folder above.
const EDITOR_FOLDERS: [&str; 4] = [".vscode", ".cursor", ".gemini", ".codex"];

/// What a config's variables and relative paths are resolved against.
#[derive(Clone, Default)]
pub struct Scope {
    /// The base of relative paths, and `${workspaceFolder}`. By default the file's folder, or the current one.
    pub base_dir: Option<PathBuf>,
    /// Looked up before the environment.
    pub variables: HashMap<String, String>,
    /// Values for VS Code's `${input:id}`.
    pub inputs: HashMap<String, String>,
}

/// The servers of one config, in its order.
#[derive(Clone, Default)]
pub struct Config {
    pub servers: IndexMap<String, Entry>,
    pub(super) scope: Scope,
    /// Its one server's names get no prefix.
    pub(super) bare: bool,
}

/// What a config says of one server.
#[derive(Clone)]
pub enum Entry {
    Enabled(Box<ServerConfig>),
    Disabled,
    /// The message names the server and the key.
    Invalid(Error),
}

impl Config {
    /// One server, called `server`, whose tools keep their own names.
    pub fn single(server: ServerConfig) -> Self {
        let servers = IndexMap::from([("server".to_owned(), Entry::Enabled(Box::new(server)))]);
        Self { servers, scope: Scope::default(), bare: true }
    }

    /// Reads a file: TOML if its name ends in `.toml`, else JSON with comments and trailing commas.
    pub fn load(path: impl AsRef<Path>, mut scope: Scope) -> Result<Self, Error> {
        let path = variables::expand_home(path.as_ref());
        let in_file = |message: String| Error::invalid(format!("{}: {message}", path.display()));
        let text = read_text(&path).map_err(in_file)?;
        let absolute = std::path::absolute(&path).map_err(|error| in_file(error.to_string()))?;
        let folder = absolute.parent().unwrap_or(&absolute);
        let (document, dialect) = if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml")) {
            (parse_toml(&text), Dialect::Codex)
        } else {
            (parse_json(&text), if folder.ends_with(".gemini") { Dialect::Gemini } else { Dialect::Common })
        };
        scope.base_dir.get_or_insert_with(|| match folder.parent() {
            Some(parent) if EDITOR_FOLDERS.iter().any(|name| folder.ends_with(name)) => parent.to_owned(),
            _ => folder.to_owned(),
        });
        let config = document.and_then(|document| Self::read(&document, dialect, scope)).map_err(in_file)?;
        if config.servers.is_empty() {
            return Err(in_file(no_servers()));
        }
        Ok(config)
    }

    /// Reads a config that is already parsed. Unlike a file, it may list no servers, to have them added later.
    pub fn from_value(document: &Value, scope: Scope) -> Result<Self, Error> {
        Self::read(document, Dialect::Common, scope).map_err(|message| Error::invalid(format!("config: {message}")))
    }

    fn read(document: &Value, dialect: Dialect, mut scope: Scope) -> Result<Self, String> {
        let base = scope.base_dir.as_deref().unwrap_or(Path::new("."));
        scope.base_dir = Some(std::path::absolute(base).map_err(|error| format!("base_dir: {error}"))?);
        let declared = ["/inputs", "/mcp/inputs"].iter().filter_map(|at| document.pointer(at)?.as_array()).flatten();
        for input in declared {
            if let (Some(id), Some(default)) = (input["id"].as_str(), input["default"].as_str()) {
                scope.inputs.entry(id.to_owned()).or_insert_with(|| default.to_owned());
            }
        }
        let mut servers = IndexMap::new();
        for (name, value) in tables(document)?.into_iter().flatten() {
            if servers.insert(name.clone(), entry::read(name, value, Variables::new(&scope, dialect))).is_some() {
                return Err(format!("the server {name:?} is listed under two root keys; remove one"));
            }
        }
        Ok(Self { servers, scope, bare: false })
    }
}

impl Scope {
    /// Reads one entry, as it would stand under `mcpServers`.
    pub(super) fn entry(&self, name: &str, value: &Value) -> Entry {
        entry::read(name, value, Variables::new(self, Dialect::Common))
    }
}

/// The objects that map names to entries.
fn tables(document: &Value) -> Result<Vec<&Map<String, Value>>, String> {
    let mut tables = Vec::new();
    for root in ROOTS {
        match document.pointer(root) {
            None | Some(Value::Null) => {}
            Some(Value::Object(table)) => tables.push(table),
            Some(_) => return Err(format!("{:?} must be an object with one member for each server", &root[1..])),
        }
    }
    match document.as_object() {
        _ if !tables.is_empty() => Ok(tables),
        // A plugin's `.mcp.json` has no root key.
        Some(table) if table.values().all(entry::names_a_target) => Ok(vec![table]),
        _ => Err(no_servers()),
    }
}

fn no_servers() -> String {
    r#"there are no servers; list them under "mcpServers", "servers" or "mcp_servers""#.to_owned()
}

#[cfg(test)]
mod tests;
