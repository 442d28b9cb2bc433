//! Small types of the protocol that both ends use.

use serde::{Deserialize, Serialize};

/// The four lists of a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ListKind {
    Tools,
    Resources,
    Templates,
    Prompts,
}

impl ListKind {
    pub const ALL: [Self; 4] = [Self::Tools, Self::Resources, Self::Templates, Self::Prompts];

    pub fn method(self) -> &'static str {
        ["tools/list", "resources/list", "resources/templates/list", "prompts/list"][self as usize]
    }

    /// The member of the result that holds the entries.
    pub fn member(self) -> &'static str {
        ["tools", "resources", "resourceTemplates", "prompts"][self as usize]
    }

    /// The server capability that offers this list.
    pub fn capability(self) -> &'static str {
        ["tools", "resources", "resources", "prompts"][self as usize]
    }

    /// The notification that says it has changed.
    pub fn changed(self) -> &'static str {
        match self {
            Self::Tools => "notifications/tools/list_changed",
            Self::Resources | Self::Templates => "notifications/resources/list_changed",
            Self::Prompts => "notifications/prompts/list_changed",
        }
    }
}

pub const RESOURCE_UPDATED: &str = "notifications/resources/updated";
pub const TASK_CHANGED: &str = "notifications/tasks";
pub const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
pub const CANCELLED: &str = "notifications/cancelled";
pub const PROGRESS: &str = "notifications/progress";
pub const LOG_MESSAGE: &str = "notifications/message";

/// The changes that a listener wants.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Filter {
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "std::ops::Not::not")]
    pub tools_list_changed: bool,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "std::ops::Not::not")]
    pub prompts_list_changed: bool,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "std::ops::Not::not")]
    pub resources_list_changed: bool,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub resource_subscriptions: Vec<String>,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub task_ids: Vec<String>,
}

fn or_default<'de, D: serde::Deserializer<'de>, T: Default + Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

impl Filter {
    /// Changes to any of the lists.
    pub fn lists() -> Self {
        Self { tools_list_changed: true, prompts_list_changed: true, resources_list_changed: true, ..Self::default() }
    }

    /// Whether this asks for the notification `method`, which is about the resource or task `subject`.
    pub fn wants(&self, method: &str, subject: &str) -> bool {
        match method {
            RESOURCE_UPDATED => self.resource_subscriptions.iter().any(|uri| uri == subject),
            TASK_CHANGED => self.task_ids.iter().any(|id| id == subject),
            _ if method == ListKind::Tools.changed() => self.tools_list_changed,
            _ if method == ListKind::Prompts.changed() => self.prompts_list_changed,
            _ => method == ListKind::Resources.changed() && self.resources_list_changed,
        }
    }
}

/// The severity of a log message sent to a client, least severe first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub progress: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notification {
    pub method: String,
    pub params: crate::Json,
}
