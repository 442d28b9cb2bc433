//! A handler's hold on one call.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::entry::Kind;
use super::job::{Job, Place};
use super::{Reply, ask, nested, tasks};
use crate::protocol::types::{self, LogLevel};
use crate::protocol::{Principal, Revision};
use crate::wire::envelope::META_CLIENT;
use crate::wire::json::{self, Json, Object};
use crate::wire::write;
use crate::{Error, Result};

/// One call to a handler. Clones share it, and any thread may use them. It fails if the last is dropped unfinished.
pub struct Call {
    pub(super) job: Arc<Job>,
}

impl Clone for Call {
    fn clone(&self) -> Self {
        self.job.handles.fetch_add(1, Ordering::Relaxed);
        Self { job: self.job.clone() }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.job.handles.fetch_sub(1, Ordering::AcqRel) == 1 && self.job.generation.is_current() {
            if !self.job.has_ended() {
                let message = "the handler ended without a reply";
                self.finish(Reply::Exception { type_name: "Unfinished", message, trace: "" });
            }
            self.job.release();
        }
    }
}

impl Call {
    /// Unique in this process.
    pub fn id(&self) -> u64 {
        self.job.id
    }

    /// The entry's name.
    pub fn name(&self) -> &str {
        &self.job.entry.name
    }

    pub fn method(&self) -> &str {
        self.job.first.method()
    }

    /// A JSON object.
    pub fn arguments(&self) -> &str {
        self.job.arguments()
    }

    /// The request's params, as they came.
    pub fn params(&self) -> &str {
        self.job.first.params()
    }

    /// The URI that is being read.
    pub fn uri(&self) -> Option<String> {
        (self.method() == "resources/read").then(|| self.job.subject().into_owned())
    }

    pub fn meta(&self) -> Option<&str> {
        self.job.first.meta()
    }

    /// The number that the binding gave for the ambient context of this request, or 0.
    pub fn context(&self) -> u64 {
        if self.job.entry.options.confirm.is_some()
            && let Place::Attached(round) = &self.job.state.lock().place
        {
            // The handler starts in the request that brought the confirmation.
            return round.origin.context;
        }
        self.job.first.origin.context
    }

    pub fn revision(&self) -> Revision {
        self.job.first.revision
    }

    pub fn principal(&self) -> Option<&Principal> {
        self.job.first.origin.principal.as_deref()
    }

    /// A header of the HTTP request that made this call. `name` is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.job.first.origin.carrier.as_ref()?.header(name)?).ok()
    }

    pub fn client_capabilities(&self) -> &str {
        self.job.first.capabilities()
    }

    /// The same for two calls only if they certainly come from one party: the principal, else the session. Each
    /// anonymous modern HTTP request is a party of its own.
    pub fn caller(&self) -> String {
        let origin = &self.job.first.origin;
        origin.subject().map_or_else(|| format!("session {}", origin.session.serial), |_| origin.caller())
    }

    pub fn wants_progress(&self) -> bool {
        self.job.first.progress_token().is_some()
    }

    /// The lowest level of log message that the client wants, if it wants any.
    pub fn log_level(&self) -> Option<LogLevel> {
        self.job.first.log_level
    }

    /// The call has ended without its handler: it was cancelled, it timed out, or its client has gone.
    pub fn is_cancelled(&self) -> bool {
        self.job.has_ended() && self.job.state.lock().cancelled
    }

    pub fn has_ended(&self) -> bool {
        self.job.has_ended()
    }

    /// Resolves when the call ends: true if it was cancelled. The future does not count as a hold on the call.
    pub fn ended(&self) -> impl Future<Output = bool> + Send + use<> {
        let job = self.job.clone();
        async move {
            job.ended().await;
            job.state.lock().cancelled
        }
    }

    /// The id under which an unexpected error in this call is logged.
    pub fn incident(&self) -> String {
        self.job.incident()
    }

    /// For a binding whose own validation failed: the arguments with stringified values parsed, if they pass then.
    pub fn repaired(&self) -> Option<Json> {
        self.job.entry.input.as_ref().filter(|_| !self.job.core.options.strict_arguments)?.repair(self.arguments())
    }

    /// Ends the call. Only the first reply counts, and one that is not the JSON that it should be is a tool error.
    pub fn finish(&self, reply: Reply<'_>) {
        if let Err(error) = self.try_finish(reply) {
            self.finish(Reply::Error(Error::tool(format!("The handler's result is {error}"))));
        }
    }

    /// As [`finish`](Self::finish), but a reply that is not JSON leaves the call open and is returned as an error.
    pub fn try_finish(&self, reply: Reply<'_>) -> Result<()> {
        let (job, mut cleaned) = (&self.job, Default::default());
        let checked = reply.check(&job.entry, &mut cleaned)?;
        if job.generation.is_current() {
            let may_ask = job.entry.options.kind != Kind::Middleware;
            crate::runtime::scope(|| match checked.reply.input_required().filter(|_| may_ask) {
                Some(result) => ask::own_round(self, result),
                None => {
                    job.release();
                    job.end(job.state.lock(), Some(checked), None);
                }
            });
        }
        Ok(())
    }

    /// Dropped if the client did not ask for progress, if it does not rise, or if the call has ended.
    pub fn progress(&self, progress: f64, total: Option<f64>, message: Option<&str>) {
        // The lock is held while sending, so that nothing can follow the response.
        let mut state = self.job.state.lock();
        if !progress.is_finite() || progress <= state.last_progress {
            return;
        }
        state.last_progress = progress;
        match &state.place {
            Place::Attached(round) => {
                let Some(token) = round.progress_token() else { return };
                let params = Object::new()
                    .raw("progressToken", token)
                    .raw("progress", &progress.to_string())
                    .maybe_raw(
                        "total",
                        total.filter(|total| total.is_finite()).map(|total| total.to_string()).as_deref(),
                    )
                    .maybe_text("message", message.filter(|_| round.revision > Revision::V2024_11_05));
                round.origin.sink.send(write::notification(types::PROGRESS, params.end().as_str()));
            }
            Place::Task(task) => {
                let of = total.map(|total| format!(" of {total}")).unwrap_or_default();
                task.report(&self.job.core, message.map_or_else(|| format!("{progress}{of}"), str::to_owned));
            }
            _ => {}
        }
    }

    /// Sends a log message to the client, if it wants this level.
    pub fn log(&self, level: LogLevel, logger: Option<&str>, data: &Json) {
        let params = Object::new().value("level", &level).maybe_text("logger", logger).raw("data", data.as_str());
        if let Place::Attached(round) = &self.job.state.lock().place
            && round.log_level.is_some_and(|lowest| level >= lowest)
        {
            round.origin.sink.send(write::notification(types::LOG_MESSAGE, params.end().as_str()));
        }
    }

    /// Sends any notification on this call's stream.
    pub fn notify(&self, method: &str, params: &Json) -> Result<()> {
        if !params.as_str().starts_with('{') {
            return Err(Error::invalid("a notification's params must be an object"));
        }
        if let Place::Attached(round) = &self.job.state.lock().place {
            round.origin.sink.send(write::notification(method, params.as_str()));
        }
        Ok(())
    }

    /// Closes a resumable HTTP stream early; the client comes back for the rest. Elsewhere it does nothing.
    pub fn close_stream(&self) {
        if self.revision().takes_priming_events() {
            self.job.first.origin.sink.close_stream();
        }
    }

    /// Answers the request with a task, and goes on as that task. `None` if the client takes no tasks.
    pub fn start_task(&self) -> Result<Option<String>> {
        tasks::start(&self.job)
    }

    /// Reads one of this server's resources, as this caller.
    pub async fn read_resource(&self, uri: &str) -> Result<Json> {
        let params = Object::new().text("uri", uri).maybe_raw("_meta", self.meta()).end();
        nested::request(&self.job, "resources/read", params.as_str(), super::session::Nested::INNERMOST, self.context())
            .await
    }

    /// For middleware: passes the request on, with other params if given, and returns its result.
    pub async fn next(&self, params: Option<Json>, context: u64) -> Result<Json> {
        if self.job.entry.options.kind != Kind::Middleware {
            return Err(Error::invalid("only middleware can pass a request on"));
        }
        self.job.state.lock().passed_on = true;
        let params = match params {
            Some(params) if json::member(params.as_str(), "_meta").is_none() => {
                Some(Object::from(params.as_str(), &[]).maybe_raw("_meta", self.meta()).end())
            }
            other => other,
        };
        let context = if context == 0 { self.context() } else { context };
        nested::request(
            &self.job,
            self.method(),
            params.as_ref().map_or(self.params(), Json::as_str),
            self.job.setup.middleware,
            context,
        )
        .await
    }

    /// Everything about the request, as one object.
    pub fn info(&self) -> Json {
        let (job, round) = (&self.job, &self.job.first);
        let client = round.handshake.as_ref().and_then(|handshake| handshake.client.as_ref()).map(Json::as_str);
        let (responses, own_state) = ask::own_inputs(job);
        let task = match &job.state.lock().place {
            Place::Task(task) => Some(task.id.clone()),
            _ => None,
        };
        Object::new()
            .raw("request_id", round.id().unwrap_or("null"))
            .text("method", round.method())
            .text("name", self.name())
            .value("uri", &self.uri())
            .raw("meta", self.meta().unwrap_or("{}"))
            .value("protocol_version", &round.revision)
            .raw("client_info", client.or_else(|| json::member(self.meta()?, META_CLIENT)).unwrap_or("null"))
            .raw("client_capabilities", round.capabilities())
            .value("principal", &self.principal())
            .raw(
                "headers",
                round.origin.carrier.as_ref().map_or_else(Json::empty_object, |carrier| carrier.headers()).as_str(),
            )
            .value("input_responses", &responses)
            .value("request_state", &own_state)
            .value("task_id", &task)
            .value("in_process", &round.origin.session.in_process)
            .end()
    }
}

impl Job {
    pub(super) fn incident(&self) -> String {
        format!("{:x}-{:x}", std::process::id(), self.id)
    }
}
