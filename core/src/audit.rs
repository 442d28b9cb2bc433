//! One record for each logical call, as a line of JSON in a file or through a callback.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Deserializer, Serialize};

use crate::log::Logger;
use crate::wire::json::{self, Object};
use crate::{Error, Hook, Json, Result};

/// The version of the record's format.
const FORMAT: &str = "1";

#[derive(Clone, Debug)]
pub enum AuditTarget {
    /// Appended to, and made readable by its owner alone if it is new.
    File(PathBuf),
    /// A hook rather than an observer, since records must not be dropped under load.
    Callback(Hook<Json, serde::de::IgnoredAny>),
}

impl<'de> Deserialize<'de> for AuditTarget {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let value = Json::deserialize(from)?;
        match json::string(value.as_str()) {
            Some(path) => Ok(Self::File(path.into_owned().into())),
            None => value.read().map(Self::Callback).map_err(serde::de::Error::custom),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    Error,
    /// No handler ran.
    Refused,
    Cancelled,
    Timeout,
}

pub struct Record<'a> {
    pub caller: Option<&'a str>,
    pub method: &'a str,
    /// The tool, prompt or resource.
    pub name: &'a str,
    pub outcome: Outcome,
    pub duration: Duration,
    pub arguments: &'a str,
    pub result_size: usize,
}

#[derive(Clone)]
enum Output {
    File(Arc<File>),
    Callback(Hook<Json, serde::de::IgnoredAny>),
}

#[derive(Clone)]
pub struct Audit {
    output: Output,
    with_arguments: bool,
    log: Logger,
}

impl Audit {
    pub fn open(target: &AuditTarget, with_arguments: bool, log: Logger) -> Result<Self> {
        let output = match target {
            AuditTarget::Callback(hook) => Output::Callback(hook.clone()),
            AuditTarget::File(path) => {
                let file = crate::runtime::sys::private(File::options().append(true).create(true)).open(path);
                Output::File(Arc::new(file.map_err(|error| {
                    Error::invalid(format!("cannot open the audit log {}: {error}", path.display()))
                })?))
            }
        };
        Ok(Self { output, with_arguments, log })
    }

    pub fn record(&self, record: &Record<'_>) {
        let line = Object::new()
            .raw("v", FORMAT)
            .text("time", &humantime::format_rfc3339_millis(SystemTime::now()).to_string())
            .value("caller", &record.caller)
            .text("method", record.method)
            .text(if record.method == "tools/call" { "tool" } else { "name" }, record.name)
            .value("outcome", &record.outcome)
            .value("duration", &(record.duration.as_micros() as f64 / 1e6))
            .raw("arguments_size", itoa::Buffer::new().format(record.arguments.len()))
            .raw("result_size", itoa::Buffer::new().format(record.result_size))
            .maybe_raw("arguments", self.with_arguments.then_some(record.arguments))
            .end();
        match &self.output {
            // One unbuffered append: nothing is lost at exit, and processes can share the file.
            Output::File(file) => {
                if let Err(error) = (&**file).write_all((line.into_string() + "\n").as_bytes()) {
                    self.log.error(format!("an audit record could not be written: {error}"));
                }
            }
            Output::Callback(hook) => {
                let (told, log) = (hook.call(line), self.log.clone());
                crate::runtime::run(async move {
                    if let Err(error) = told.await {
                        log.error(format!("the audit callback failed: {error}"));
                    }
                });
            }
        }
    }
}
