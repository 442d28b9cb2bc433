//! One server's entry, in any dialect. Keys that only another host understands are passed over.

use std::path::{Path, PathBuf};
use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::variables::{Place, Variables};
use super::{Entry, env_file, read_text};
use crate::Error;
use crate::host::policy::glob;

const URL_KEYS: [&str; 3] = ["httpUrl", "serverUrl", "url"];

/// The paths within `auth`, as JSON pointers.
const AUTH_FILES: [&str; 2] = ["/oauth/token_file", "/oauth/workload/assertion_file"];

/// How to reach one server, with every variable expanded and every path absolute.
#[derive(Clone)]
pub struct ServerConfig {
    pub target: Target,
    /// Patterns for the only tools to show.
    pub include_tools: Option<Vec<String>>,
    pub exclude_tools: Vec<String>,
    pub startup_timeout: Option<Duration>,
    pub call_timeout: Option<Duration>,
    /// `modern`, `legacy` or one revision.
    pub protocol: Option<String>,
    pub lazy: Option<bool>,
}

#[derive(Clone)]
pub enum Target {
    Command { command: Vec<String>, env: IndexMap<String, String>, cwd: Option<PathBuf>, inherit_env: bool },
    Url { url: String, sse: bool, headers: IndexMap<String, String>, options: Map<String, Value> },
}

/// What only Ferrule reads, under the key `ferrule`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Own {
    protocol: Option<String>,
    lazy: Option<bool>,
    inherit_env: bool,
    auth: Option<Value>,
    proxy: Option<String>,
    ca_files: Vec<String>,
    cert_file: Option<String>,
    key_file: Option<String>,
}

impl ServerConfig {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            include_tools: None,
            exclude_tools: Vec::new(),
            startup_timeout: None,
            call_timeout: None,
            protocol: None,
            lazy: None,
        }
    }

    /// A child process: the program, then its arguments.
    pub fn command(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let command = command.into_iter().map(Into::into).collect();
        Self::new(Target::Command { command, env: IndexMap::new(), cwd: None, inherit_env: false })
    }

    pub fn url(url: impl Into<String>) -> Self {
        Self::new(Target::Url { url: url.into(), sse: false, headers: IndexMap::new(), options: Map::new() })
    }

    pub(in crate::host) fn shows(&self, tool: &str) -> bool {
        let listed = |patterns: &[String]| patterns.iter().any(|pattern| glob(pattern, tool));
        self.include_tools.as_deref().is_none_or(listed) && !listed(&self.exclude_tools)
    }
}

pub(super) fn names_a_target(entry: &Value) -> bool {
    URL_KEYS.iter().chain(&["command"]).any(|key| entry.get(key).is_some())
}

pub(super) fn read(name: &str, value: &Value, variables: Variables) -> Entry {
    let entry = value.as_object().ok_or_else(|| r#"must be an object with a "command" or a "url""#.to_owned());
    entry
        .and_then(|entry| Reader { entry, variables }.entry())
        .unwrap_or_else(|cause| Entry::Invalid(Error::invalid(format!("server {name:?}: {cause}"))))
}

struct Reader<'a> {
    entry: &'a Map<String, Value>,
    variables: Variables<'a>,
}

impl Reader<'_> {
    fn entry(&self) -> Result<Entry, String> {
        if self.flag("disabled")? == Some(true) || self.flag("enabled")? == Some(false) {
            return Ok(Entry::Disabled);
        }
        let own = match self.get("ferrule") {
            Some(own) => Own::deserialize(self.expand_all("ferrule", own)?).map_err(|it| format!("ferrule: {it}"))?,
            None => Own::default(),
        };
        let mut exclude_tools = Vec::new();
        for key in ["disabled_tools", "excludeTools", "disabledTools"] {
            exclude_tools.extend(self.list(key)?.unwrap_or_default());
        }
        // These keys mark the entries of Cline and its forks, which count in seconds.
        let in_seconds = self.get("autoApprove").or(self.get("alwaysAllow")).is_some();
        let timeout_unit = if in_seconds { 1.0 } else { 1e-3 };
        Ok(Entry::Enabled(Box::new(ServerConfig {
            target: self.target(&own)?,
            include_tools: self.list("enabled_tools")?.or(self.list("includeTools")?),
            exclude_tools,
            startup_timeout: self.time("startup_timeout_sec", 1.0)?.or(self.time("startup_timeout_ms", 1e-3)?),
            call_timeout: self.time("tool_timeout_sec", 1.0)?.or(self.time("timeout", timeout_unit)?),
            protocol: own.protocol,
            lazy: own.lazy,
        })))
    }

    fn target(&self, own: &Own) -> Result<Target, String> {
        let kind = self.text("type")?.or(self.text("transport")?).map(|it| it.to_lowercase().replace(['-', '_'], ""));
        let url_key = URL_KEYS.into_iter().find(|key| self.get(key).is_some());
        match (kind.as_deref(), self.get("command").is_some(), url_key) {
            (Some("stdio"), true, _) | (None, true, None) => self.child(own),
            (Some("http" | "streamablehttp"), _, Some(key)) | (None, false, Some(key)) => self.remote(key, false, own),
            (Some("sse"), _, Some(key)) => self.remote(key, true, own),
            (None, true, Some(key)) => Err(format!(r#"has both "command" and {key:?}; remove one, or set "type""#)),
            (None, false, None) => Err(r#"needs a "command" or a "url""#.into()),
            (Some("stdio"), ..) => Err(r#"type "stdio" needs a "command""#.into()),
            (Some(kind @ ("http" | "streamablehttp" | "sse")), ..) => Err(format!(r#"type {kind:?} needs a "url""#)),
            (Some(kind), ..) => Err(format!(r#"type {kind:?} is unknown; use "stdio", "http" or "sse""#)),
        }
    }

    fn child(&self, own: &Own) -> Result<Target, String> {
        let mut program = self.text("command")?.unwrap_or_default();
        // A bare name is looked up on PATH. Platforms disagree on what a relative path means once `cwd` is set.
        if Path::new(&program).components().nth(1).is_some() {
            program = self.path(&program);
        }
        let command = std::iter::once(program).chain(self.list("args")?.unwrap_or_default()).collect();
        let mut env = IndexMap::new();
        if let Some(path) = self.text("envFile")?.map(|it| self.variables.path(&it)) {
            let pairs = read_text(&path).and_then(|text| env_file::parse(&text));
            env.extend(pairs.map_err(|cause| format!("envFile {}: {cause}", path.display()))?);
        }
        for name in self.list("env_vars")?.unwrap_or_default() {
            env.extend(self.variables.get(&name).map(|value| (name, value)));
        }
        env.extend(self.table("env")?);
        let cwd = self.variables.path(&self.text("cwd")?.unwrap_or_default());
        Ok(Target::Command { command, env, cwd: Some(cwd), inherit_env: own.inherit_env })
    }

    fn remote(&self, key: &str, sse: bool, own: &Own) -> Result<Target, String> {
        let url = self.text(key)?.unwrap_or_default().trim().to_owned();
        if !url.split_once("://").is_some_and(|(scheme, _)| matches!(&*scheme.to_lowercase(), "http" | "https")) {
            return Err(format!("{key} must start with http:// or https://"));
        }
        let mut headers = self.table("headers")?;
        headers.extend(self.table("http_headers")?);
        for (header, name) in self.table("env_http_headers")? {
            let value = self.variables.require(&name).map_err(|cause| format!("env_http_headers.{header}: {cause}"))?;
            headers.insert(header, value);
        }
        if let Some(name) = self.text("bearer_token_env_var")? {
            let token = self.variables.require(&name).map_err(|cause| format!("bearer_token_env_var: {cause}"))?;
            headers.insert("Authorization".into(), format!("Bearer {token}"));
        }
        let ca_files: Vec<_> = own.ca_files.iter().map(|it| self.path(it)).collect();
        let mut auth = own.auth.clone();
        for file in AUTH_FILES {
            if let Some(Value::String(path)) = auth.as_mut().and_then(|auth| auth.pointer_mut(file)) {
                *path = self.path(path);
            }
        }
        let options = [
            ("auth", auth),
            ("proxy", own.proxy.clone().map(Value::from)),
            ("ca_files", (!ca_files.is_empty()).then(|| ca_files.into())),
            ("cert_file", own.cert_file.as_ref().map(|it| self.path(it).into())),
            ("key_file", own.key_file.as_ref().map(|it| self.path(it).into())),
        ];
        let options = options.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
        Ok(Target::Url { url, sse, headers, options })
    }

    fn path(&self, path: &str) -> String {
        self.variables.path(path).to_string_lossy().into_owned()
    }

    /// Settings dialogs leave `null` and `""` behind for what was not filled in.
    fn get(&self, key: &str) -> Option<&Value> {
        self.entry.get(key).filter(|value| !value.is_null() && *value != "")
    }

    fn flag(&self, key: &str) -> Result<Option<bool>, String> {
        self.get(key).map(|value| value.as_bool().ok_or_else(|| format!("{key} must be true or false"))).transpose()
    }

    fn time(&self, key: &str, unit: f64) -> Result<Option<Duration>, String> {
        let Some(value) = self.get(key) else { return Ok(None) };
        let number =
            if value.is_string() { self.text(key)?.and_then(|it| it.trim().parse().ok()) } else { value.as_f64() };
        let time = number.and_then(|number| Duration::try_from_secs_f64(number * unit).ok()).filter(|it| !it.is_zero());
        time.map(Some).ok_or_else(|| format!("{key} must be a positive number"))
    }

    fn scalar(&self, key: &str, value: &Value, place: Place) -> Result<String, String> {
        match value {
            Value::String(text) => self.variables.expand(text, place).map_err(|cause| format!("{key}: {cause}")),
            Value::Bool(_) => Ok(value.to_string()),
            // A fraction would not come back as it was written: 3.10 is 3.1.
            Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
            _ => Err(format!("{key} must be a string")),
        }
    }

    fn text(&self, key: &str) -> Result<Option<String>, String> {
        self.get(key).map(|value| self.scalar(key, value, Place::Other)).transpose()
    }

    fn list(&self, key: &str) -> Result<Option<Vec<String>>, String> {
        let Some(value) = self.get(key) else { return Ok(None) };
        let items = value.as_array().ok_or_else(|| format!("{key} must be a list of strings"))?.iter().enumerate();
        items.map(|(index, item)| self.scalar(&format!("{key}[{index}]"), item, Place::Other).map(Some)).collect()
    }

    fn table(&self, key: &str) -> Result<IndexMap<String, String>, String> {
        let Some(value) = self.get(key) else { return Ok(IndexMap::new()) };
        let members = value.as_object().ok_or_else(|| format!("{key} must be an object of strings"))?;
        let set = members.iter().filter(|(_, value)| !value.is_null());
        set.map(|(name, it)| Ok((name.clone(), self.scalar(&format!("{key}.{name}"), it, Place::Setting)?))).collect()
    }

    fn expand_all(&self, key: &str, value: &Value) -> Result<Value, String> {
        match value {
            Value::String(_) => self.scalar(key, value, Place::Setting).map(Value::from),
            Value::Array(items) => items.iter().map(|item| self.expand_all(key, item)).collect(),
            Value::Object(members) => {
                members.iter().map(|(name, it)| Ok((name, self.expand_all(&format!("{key}.{name}"), it)?))).collect()
            }
            _ => Ok(value.clone()),
        }
    }
}
