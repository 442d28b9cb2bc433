//! A client's settings, and those of one call.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize};

use crate::log::Logger;
use crate::protocol::Revision;
use crate::protocol::question::Question;
use crate::protocol::types::{LogLevel, Notification, Progress};
use crate::wire::{MAX_DEPTH, MAX_MESSAGE_SIZE};
use crate::{Hook, Json, Observer, seconds};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClientOptions {
    pub name: String,
    pub version: String,
    /// Added to the capabilities that the callbacks imply.
    pub capabilities: Option<Json>,
    pub protocol: Protocol,
    /// How long a call may go without progress. Waiting for a person does not count.
    #[serde(deserialize_with = "seconds::required")]
    pub timeout: Duration,
    /// How long a call may take, however much progress it reports.
    #[serde(deserialize_with = "seconds::required")]
    pub max_timeout: Duration,
    #[serde(deserialize_with = "seconds::required")]
    pub connect_timeout: Duration,
    /// How long a child may be silent about `server/discover` before `initialize` is tried as well.
    #[serde(deserialize_with = "seconds::required")]
    pub probe_timeout: Duration,
    pub on_elicit: Option<Hook>,
    pub on_sample: Option<Hook>,
    pub on_roots: Option<Hook>,
    /// A fixed list of roots, in place of `on_roots`.
    pub roots: Option<Json>,
    pub on_notification: Option<Observer<Notification>>,
    /// Sees every message and every skipped line.
    #[serde(skip)]
    pub on_wire: Option<Observer<(Direction, String)>>,
    pub log_level: Option<LogLevel>,
    pub reconnect: bool,
    pub cache: bool,
    pub check_output: bool,
    pub max_message_size: usize,
    pub max_depth: usize,
    pub max_buffered: usize,
    pub on_log: Logger,
}

impl Default for ClientOptions {
    fn default() -> Self {
        Self {
            name: "ferrule".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            capabilities: None,
            protocol: Protocol::Auto,
            timeout: Duration::from_secs(60),
            max_timeout: Duration::from_secs(3600),
            connect_timeout: Duration::from_secs(60),
            probe_timeout: Duration::from_secs(5),
            on_elicit: None,
            on_sample: None,
            on_roots: None,
            roots: None,
            on_notification: None,
            on_wire: None,
            log_level: None,
            reconnect: true,
            cache: true,
            check_output: true,
            max_message_size: MAX_MESSAGE_SIZE,
            max_depth: MAX_DEPTH,
            max_buffered: MAX_MESSAGE_SIZE,
            on_log: Logger::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Sent,
    Received,
    /// A line that is no message.
    Skipped,
}

/// Which revisions the client will speak.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Auto,
    /// Any revision before 2026-07-28.
    Legacy,
    Only(Revision),
}

impl std::str::FromStr for Protocol {
    type Err = crate::Error;

    fn from_str(text: &str) -> crate::Result<Self> {
        match text {
            "auto" => Ok(Self::Auto),
            "legacy" => Ok(Self::Legacy),
            "modern" => Ok(Self::Only(Revision::MODERN)),
            _ => Revision::parse(text).map(Self::Only).ok_or_else(|| {
                crate::Error::invalid(format!(
                    "protocol must be auto, modern, legacy or a revision such as 2025-11-25, not {text:?}"
                ))
            }),
        }
    }
}

impl<'de> Deserialize<'de> for Protocol {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
    }
}

/// On whose behalf a gateway makes a call.
pub type Caller = Arc<str>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CallOptions {
    #[serde(deserialize_with = "seconds::optional")]
    pub timeout: Option<Duration>,
    #[serde(deserialize_with = "seconds::optional")]
    pub max_timeout: Option<Duration>,
    pub on_progress: Option<Observer<Progress>>,
    /// Members for the request's `_meta`.
    pub meta: Option<Json>,
    pub headers: IndexMap<String, String>,
    /// `Some(false)` hands back a task instead of waiting for its result.
    pub wait_task: Option<bool>,
    /// A legacy child's questions and log messages name no request. They go to a call's own callbacks only while every
    /// pending call has the same caller.
    #[serde(skip)]
    pub caller: Option<Caller>,
    /// What a modern server is told, in place of the client's own capabilities.
    #[serde(skip)]
    pub capabilities: Option<Json>,
    /// Answers this call's questions, in place of the client's callbacks.
    #[serde(skip)]
    pub on_question: Option<Hook<Question, Json>>,
    /// Gets the params of this call's log messages.
    #[serde(skip)]
    pub on_log: Option<Observer>,
    #[serde(skip)]
    pub log_level: Option<LogLevel>,
}
