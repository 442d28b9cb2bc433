//! Ferrule's own diagnostics. Each object has its logger; there is no global one.

use serde::{Deserialize, Serialize};

use crate::Observer;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Debug,
    Info,
    Warning,
    Error,
}

#[derive(Clone, Debug, Serialize)]
pub struct Record {
    pub level: Level,
    pub message: String,
}

/// Sends records to a callback or, by default, warnings and errors to stderr.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Logger(Option<Observer<Record>>);

impl Logger {
    pub fn new(callback: impl Fn(Record) + Send + Sync + 'static) -> Self {
        Self(Some(Observer::new(callback)))
    }

    pub fn log(&self, level: Level, message: impl Into<String>) {
        match &self.0 {
            Some(observer) => observer.tell(Record { level, message: message.into() }),
            None if level >= Level::Warning => crate::runtime::stderr::write(format!("ferrule: {}\n", message.into())),
            None => {}
        }
    }

    pub fn debug(&self, message: impl Into<String>) {
        self.log(Level::Debug, message);
    }

    pub fn info(&self, message: impl Into<String>) {
        self.log(Level::Info, message);
    }

    pub fn warning(&self, message: impl Into<String>) {
        self.log(Level::Warning, message);
    }

    pub fn error(&self, message: impl Into<String>) {
        self.log(Level::Error, message);
    }
}
