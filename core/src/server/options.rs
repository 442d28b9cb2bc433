//! A server's settings. `docs/limits.md` explains the limits.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use crate::audit::AuditTarget;
use crate::log::Logger;
use crate::protocol::Revision;
use crate::wire::{MAX_DEPTH, MAX_MESSAGE_SIZE};
use crate::{Json, seconds};

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerOptions {
    pub name: String,
    pub version: String,
    pub title: Option<String>,
    pub description: Option<String>,
    pub website_url: Option<String>,
    pub icons: Option<Json>,
    pub instructions: Option<String>,
    /// Added to the capabilities that the catalog implies.
    pub capabilities: Option<Json>,
    pub versions: Vec<Revision>,
    /// By default a list is one page, since many hosts read only the first.
    pub page_size: Option<std::num::NonZeroUsize>,
    pub list_cache: CacheHint,
    pub show_errors: ShowErrors,
    pub strict_arguments: bool,

    #[serde(deserialize_with = "seconds::optional")]
    pub timeout: Option<Duration>,
    pub rate_limit: Option<RateLimit>,
    pub max_concurrency: Option<usize>,
    pub max_result_size: Option<usize>,

    #[cfg(feature = "auth")]
    pub auth: Option<crate::auth::ServerAuth>,
    pub allowed_origins: Vec<String>,
    pub allowed_hosts: Vec<String>,
    pub allow_anonymous: bool,
    pub public_url: Option<String>,
    pub metrics_path: Option<String>,

    pub audit: Option<AuditTarget>,
    pub audit_arguments: bool,
    pub on_log: Logger,
    /// A Redis or Valkey URL, shared by all replicas.
    pub store: Option<String>,
    pub store_prefix: String,
    /// Secrets that seal `requestState`, newest first. By default each process makes its own.
    pub state_keys: Vec<String>,

    pub max_message_size: usize,
    pub max_depth: usize,
    pub max_calls: usize,
    pub max_sessions: usize,
    pub max_parked: usize,
    pub max_subscriptions: usize,
    pub max_tasks: usize,
    pub max_buffered: usize,
    #[serde(deserialize_with = "seconds::required")]
    pub session_timeout: Duration,
    #[serde(deserialize_with = "seconds::required")]
    pub question_timeout: Duration,
    #[serde(deserialize_with = "seconds::required")]
    pub task_ttl: Duration,
    #[serde(deserialize_with = "seconds::required")]
    pub read_timeout: Duration,
    #[serde(deserialize_with = "seconds::required")]
    pub drain_timeout: Duration,
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self {
            name: "ferrule".into(),
            version: "0.0.0".into(),
            title: None,
            description: None,
            website_url: None,
            icons: None,
            instructions: None,
            capabilities: None,
            versions: Revision::ALL.into(),
            page_size: None,
            list_cache: CacheHint::default(),
            show_errors: ShowErrors::None,
            strict_arguments: false,
            timeout: None,
            rate_limit: None,
            max_concurrency: None,
            max_result_size: None,
            #[cfg(feature = "auth")]
            auth: None,
            allowed_origins: Vec::new(),
            allowed_hosts: Vec::new(),
            allow_anonymous: false,
            public_url: None,
            metrics_path: None,
            audit: None,
            audit_arguments: false,
            on_log: Logger::default(),
            store: None,
            store_prefix: "ferrule".into(),
            state_keys: Vec::new(),
            max_message_size: MAX_MESSAGE_SIZE,
            max_depth: MAX_DEPTH,
            max_calls: 50_000,
            max_sessions: 100_000,
            max_parked: 10_000,
            max_subscriptions: 100_000,
            max_tasks: 10_000,
            max_buffered: 16 << 20,
            // Many hosts never recover from an expired session, so it is late.
            session_timeout: Duration::from_secs(24 * 3600),
            question_timeout: Duration::from_secs(600),
            task_ttl: Duration::from_secs(3600),
            read_timeout: Duration::from_secs(60),
            drain_timeout: Duration::from_secs(10),
        }
    }
}

/// How long clients may keep a result, and who may share it.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CacheHint {
    #[serde(deserialize_with = "seconds::required")]
    pub ttl: Duration,
    pub scope: CacheScope,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CacheScope {
    #[default]
    Private,
    Public,
}

impl CacheHint {
    /// As members of a result. What depends on the caller's scopes is never public.
    pub(super) fn members(&self, scoped: bool) -> String {
        let scope = if self.scope == CacheScope::Public && !scoped { "public" } else { "private" };
        format!(r#""ttlMs":{},"cacheScope":"{scope}""#, self.ttl.as_millis())
    }
}

/// So many calls in so much time, for each caller.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RateLimit {
    pub calls: std::num::NonZeroU32,
    #[serde(deserialize_with = "seconds::required")]
    pub per: Duration,
}

impl RateLimit {
    /// The share of the allowance that one call takes.
    pub(super) fn cost(&self) -> Duration {
        self.per / self.calls.get()
    }
}

/// Which unexpected errors may show their message to the caller. Messages often carry keys and paths.
#[derive(Clone, Debug)]
pub enum ShowErrors {
    None,
    All,
    Types(Vec<String>),
}

impl ShowErrors {
    pub(super) fn shows(&self, type_name: &str) -> bool {
        match self {
            Self::None => false,
            Self::All => true,
            Self::Types(names) => names.iter().any(|name| name == type_name),
        }
    }
}

impl<'de> Deserialize<'de> for ShowErrors {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let value = Json::deserialize(from)?;
        match value.as_str() {
            "true" => Ok(Self::All),
            "false" => Ok(Self::None),
            _ => value.read().map(Self::Types).map_err(serde::de::Error::custom),
        }
    }
}
