//! A host's options, and the values that it hands to callbacks and reports.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::Policy;
use crate::audit::AuditTarget;
use crate::client::ClientOptions;
use crate::log::Logger;
use crate::protocol::Revision;
use crate::{Error, Hook, Json, Observer, seconds};

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HostOptions {
    /// A config file.
    pub path: Option<PathBuf>,
    /// Or what one would hold.
    pub config: Option<Value>,
    pub base_dir: Option<PathBuf>,
    pub variables: HashMap<String, String>,
    pub inputs: HashMap<String, String>,
    /// For servers whose entry gives none.
    #[serde(deserialize_with = "seconds::required")]
    pub startup_timeout: Duration,
    /// Start each server when it is first needed.
    pub lazy: bool,
    /// Start a server again when it dies.
    pub restart: bool,
    /// Give each caller of a gateway its own process or session of each server.
    pub per_caller: bool,
    /// How many of those one server may have.
    pub max_callers: usize,
    /// How long one of those lives without a call.
    #[serde(deserialize_with = "seconds::required")]
    pub caller_timeout: Duration,
    /// Servers whose annotations may loosen the policy.
    pub trusted: Vec<String>,
    pub policy: Policy,
    pub on_approve: Option<Hook<Approval, bool>>,
    /// List a search tool and a call tool in place of all the others.
    pub search: bool,
    pub audit: Option<AuditTarget>,
    pub audit_arguments: bool,
    pub on_log: Logger,
    pub on_traffic: Option<Observer<Traffic>>,
    /// For the client of every server.
    pub client: ClientOptions,
}

impl Default for HostOptions {
    fn default() -> Self {
        Self {
            path: None,
            config: None,
            base_dir: None,
            variables: HashMap::new(),
            inputs: HashMap::new(),
            // Long enough for `npx` to fetch a package on first use.
            startup_timeout: Duration::from_secs(30),
            lazy: false,
            restart: true,
            per_caller: false,
            max_callers: 64,
            caller_timeout: Duration::from_secs(600),
            trusted: Vec::new(),
            policy: Policy::default(),
            on_approve: None,
            search: false,
            audit: None,
            audit_arguments: false,
            on_log: Logger::default(),
            on_traffic: None,
            client: ClientOptions::default(),
        }
    }
}

/// A call that the policy wants approved.
#[derive(Clone, Debug, Serialize)]
pub struct Approval {
    pub server: String,
    /// The server's own name for the tool.
    pub tool: String,
    /// The host's name for it.
    pub name: String,
    pub arguments: Json,
    pub annotations: Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Sent,
    Received,
    /// Text on a child's stdout that is no message.
    Noise,
    Stderr,
}

/// One message or line, to or from one server.
#[derive(Clone, Debug, Serialize)]
pub struct Traffic {
    pub server: String,
    pub direction: Direction,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Not needed yet.
    Idle,
    Starting,
    Ready,
    /// It died, and calls wait for it to come back.
    Restarting,
    Failed,
    /// Switched off in the config.
    Disabled,
    Closed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Status {
    pub name: String,
    pub state: State,
    pub era: Option<&'static str>,
    pub protocol_version: Option<Revision>,
    pub tools: usize,
    pub restarts: u32,
    pub pid: Option<u32>,
    /// The last failure, which stays after a restart. So do the two members after it.
    #[serde(serialize_with = "message")]
    pub error: Option<Error>,
    pub exit_status: Option<i32>,
    pub stderr: Option<String>,
}

fn message<S: Serializer>(error: &Option<Error>, to: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(Error::message).serialize(to)
}
