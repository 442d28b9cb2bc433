//! Waiting for a task's result, and answering its questions on the way.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::request::Request;
use super::{CallOptions, Client, Inner};
use crate::protocol::types::{Filter, Progress};
use crate::wire::json::{self, Json, Object};
use crate::wire::write;
use crate::{Delivery, Error, ErrorKind, Observer, Result, runtime};

/// Bounds on the server's `pollIntervalMs`, and what is used if it gives none.
const POLL: (u64, u64, u64) = (10, 1000, 60_000);
/// Polls in a row that may fail to reach the server. A poll is a read, so it is safe to repeat.
const LOST_POLLS: usize = 5;

/// Cancels the task if its caller stops waiting.
struct Abandon<'a>(Option<(&'a Inner, &'a str, &'a Arc<CallOptions>)>);

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        let Some((inner, id, options)) = self.0 else { return };
        let Some(link) = inner.current() else { return };
        let (id, options, limits) = (id.to_owned(), options.clone(), inner.limits(&CallOptions::default()));
        runtime::spawn(async move {
            let members = task_members(&id, None);
            if let Ok(mut sent) =
                link.send(&Request { name: Some(&id), ..Request::new("tasks/cancel", &members, &options) }, None)
            {
                let _ = sent.within(limits).await;
            }
        });
    }
}

fn task_members(id: &str, responses: Option<&Json>) -> String {
    write::inside(
        Object::new().text("taskId", id).maybe_raw("inputResponses", responses.map(Json::as_str)).end().as_str(),
    )
    .to_owned()
}

impl Inner {
    async fn about_task(
        &self,
        method: &str,
        id: &str,
        responses: Option<&Json>,
        options: &Arc<CallOptions>,
    ) -> Result<Json> {
        let members = task_members(id, responses);
        Ok(self
            .exchange(&Request { name: Some(id), ..Request::new(method, &members, options) }, self.limits(options))
            .await?
            .result)
    }

    /// `owned`: the caller never saw the task, so nobody else could cancel it.
    pub(super) async fn follow_task(&self, task: Json, options: &Arc<CallOptions>, owned: bool) -> Result<Json> {
        let id =
            json::text_of(task.as_str(), "taskId").ok_or_else(|| Error::invalid("the server's task has no taskId"))?;
        let mut abandon = Abandon(owned.then_some((self, &id, options)));
        // Where the server sends notifications, each one cuts the wait for the next poll short.
        let news = Arc::new(Notify::new());
        let observer = Observer::new({
            let news = news.clone();
            move |_| news.notify_one()
        });
        let listening = async {
            if let Some(link) = self.current() {
                let _ = link.listen(&Filter { task_ids: vec![id.to_string()], ..Filter::default() }, &observer).await;
            }
            std::future::pending().await
        };
        let ended = tokio::select! {
            biased;
            ended = self.poll_task(&id, &news, options) => ended,
            never = listening => never,
        };
        let result = ended.map_err(|error| error.with_delivery(Delivery::Unknown))?;
        abandon.0 = None;
        result
    }

    /// The task's own outcome, or why it could not be followed to its end.
    async fn poll_task(&self, id: &str, news: &Notify, options: &Arc<CallOptions>) -> Result<Result<Json>> {
        let (mut began, mut changed) = (Instant::now(), Instant::now());
        let (mut answered, mut last_message, mut reports, mut lost) = (HashSet::new(), None, 0, 0);
        loop {
            let task = match self.about_task("tasks/get", id, None, options).await {
                Err(error) if lost < LOST_POLLS && matches!(error.kind(), ErrorKind::Connection | ErrorKind::Http) => {
                    lost += 1;
                    Json::empty_object()
                }
                other => other.inspect(|_| lost = 0)?,
            };
            let names = ["status", "statusMessage", "result", "error", "inputRequests", "pollIntervalMs"];
            let [status, message, result, error, questions, interval] = json::pick(task.as_str(), names);
            match status {
                Some("\"completed\"") => return Ok(Ok(Json::trusted(result.unwrap_or("{}")))),
                Some("\"failed\"") => return Ok(Err(Error::from_wire(error.unwrap_or("null")))),
                Some("\"cancelled\"") => {
                    return Ok(Err(
                        Error::new(ErrorKind::Cancelled, "the task was cancelled").with_delivery(Delivery::Unknown)
                    ));
                }
                _ => {}
            }
            if let Some(message) =
                message.and_then(json::string).filter(|message| last_message.as_deref() != Some(&**message))
            {
                (last_message, changed, reports) = (Some(message.into_owned()), Instant::now(), reports + 1);
                let progress = Progress { progress: f64::from(reports), total: None, message: last_message.clone() };
                options.on_progress.as_ref().inspect(|observer| observer.tell(progress));
            }
            let new = json::members(questions.unwrap_or("{}")).filter(|(key, _)| answered.insert(key.to_string()));
            let (new, asked) =
                (new.fold(Object::new(), |all, (key, question)| all.raw(&key, question)).end(), Instant::now());
            if let Some(answers) = self.answer_all(new.as_str(), options).await? {
                (began, changed) = (began + asked.elapsed(), Instant::now());
                self.about_task("tasks/update", id, Some(&answers), options).await?;
            }
            // A task that answers its polls is alive, so only a timeout that the caller has set asks for more than that.
            let last = began + self.limits(options).total.min(crate::seconds::FOREVER);
            let deadline = options
                .timeout
                .and_then(|timeout| changed.checked_add(timeout))
                .map_or(last, |quiet_until| quiet_until.min(last));
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                return Err(Error::new(
                    ErrorKind::Timeout,
                    format!("the task {id} had not ended when the call's timeout or max_timeout passed"),
                ));
            };
            let interval = interval.and_then(|interval| interval.parse().ok()).unwrap_or(POLL.1).clamp(POLL.0, POLL.2);
            runtime::timeout(Duration::from_millis(interval).min(left), news.notified()).await;
        }
    }

    /// A call to a tool that runs only as a task of revision 2025-11-25, where `tasks/result` waits for the end.
    pub(super) async fn legacy_task(&self, request: &Request<'_>) -> Result<Json> {
        let created = self.perform(&Request { members: [request.members[0], "\"task\":{}"], ..*request }, None).await?;
        let Some(id) = json::pointer(created.as_str(), "/task/taskId").and_then(json::string) else {
            return Ok(created);
        };
        let mut abandon = Abandon(Some((self, &id, request.options)));
        let patient = CallOptions {
            timeout: request.options.timeout.or(Some(self.limits(request.options).total)),
            ..(**request.options).clone()
        };
        let result = self.about_task("tasks/result", &id, None, &Arc::new(patient)).await?;
        abandon.0 = None;
        Ok(result)
    }
}

impl Client {
    /// Waits for the result of a task that a call with `wait_task: Some(false)` handed back. Dropping the future leaves
    /// the task running.
    pub async fn wait_task(&self, id: &str, options: CallOptions) -> Result<Json> {
        let inner = self.inner()?;
        inner.link_within(options.timeout).await?;
        inner.follow_task(Object::new().text("taskId", id).end(), &Arc::new(options), false).await
    }
}
