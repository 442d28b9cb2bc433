//! The audit record of one tool call, written however the call ends.

use std::time::Instant;

use crate::audit::{Audit, Outcome, Record};
use crate::client::{CallOptions, Caller};
use crate::wire::json;
use crate::{Delivery, ErrorKind, Json, Result};

/// Counts as cancelled if it is dropped before [`Audited::end`].
pub(super) struct Audited<'a> {
    audit: &'a Audit,
    name: &'a str,
    caller: Option<Caller>,
    arguments: &'a str,
    began: Instant,
    outcome: Outcome,
    result_size: usize,
}

impl<'a> Audited<'a> {
    pub fn begin(audit: &'a Audit, name: &'a str, arguments: &'a str, options: &CallOptions) -> Self {
        let (caller, began) = (options.caller.clone(), Instant::now());
        Self { audit, name, caller, arguments, began, outcome: Outcome::Cancelled, result_size: 0 }
    }

    pub fn end(mut self, result: &Result<Json>) {
        self.result_size = result.as_ref().map_or(0, |result| result.as_str().len());
        self.outcome = match result {
            Ok(result) if json::member(result.as_str(), "isError") == Some("true") => Outcome::Error,
            Ok(_) => Outcome::Ok,
            Err(error) if error.kind() == ErrorKind::Tool || error.delivery() == Some(Delivery::NotSent) => {
                Outcome::Refused
            }
            Err(error) if error.kind() == ErrorKind::Timeout => Outcome::Timeout,
            Err(error) if error.kind() == ErrorKind::Cancelled => Outcome::Cancelled,
            Err(_) => Outcome::Error,
        };
    }
}

impl Drop for Audited<'_> {
    fn drop(&mut self) {
        self.audit.record(&Record {
            // As in a server's records, an anonymous caller is null.
            caller: self.caller.as_deref().and_then(|caller| caller.strip_prefix("principal ")),
            method: "tools/call",
            name: self.name,
            outcome: self.outcome,
            duration: self.began.elapsed(),
            arguments: self.arguments,
            result_size: self.result_size,
        });
    }
}
