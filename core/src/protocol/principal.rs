//! Who a request comes from.

use serde::{Deserialize, Serialize};

use crate::Json;

/// An authenticated caller. Sessions, tasks, sealed state, limits and cached results are bound to `subject`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Principal {
    pub subject: String,
    #[serde(default)]
    pub scopes: Vec<String>,
    /// Whatever else the token said.
    #[serde(default)]
    pub claims: Option<Json>,
}
