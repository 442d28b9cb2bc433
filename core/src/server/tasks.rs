//! The Tasks extension: a call whose request has been answered with a handle, and whose state is polled.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::job::{Job, Place};
use super::round::Incoming;
use super::{Core, park, replicas};
use crate::audit::Outcome;
use crate::protocol::{question, types};
use crate::wire::json::{self, Json, Object};
use crate::wire::write;
use crate::{Error, ErrorKind, Result, random, runtime};

const POLL_INTERVAL_MS: u32 = 250;

struct Status {
    name: &'static str,
    message: Option<String>,
    /// The member that this status carries: `inputRequests`, `result` or `error`.
    detail: Option<(&'static str, Json)>,
    updated: SystemTime,
    /// Its end has been read, so it may make room for a new task before it expires.
    collected: bool,
}

impl Status {
    fn has_ended(&self) -> bool {
        !matches!(self.name, "working" | "input_required")
    }
}

pub(super) struct Task {
    pub id: String,
    subject: Option<String>,
    created: SystemTime,
    job: Weak<Job>,
    status: Mutex<Status>,
    /// Dropping it ends the expiry timer.
    _kept: oneshot::Sender<()>,
}

#[derive(Default)]
pub(super) struct Tasks(Mutex<HashMap<String, Arc<Task>>>);

impl Tasks {
    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    pub fn save_all(&self, core: &Core) {
        let tasks: Vec<_> = self.0.lock().values().cloned().collect();
        tasks.iter().for_each(|task| task.save(core, &task.status.lock()));
    }

    /// Another principal's task is as unknown as one that never was.
    pub fn get(&self, id: &str, subject: Option<&str>) -> Option<Arc<Task>> {
        self.0.lock().get(id).filter(|task| task.subject.as_deref() == subject).cloned()
    }
}

impl Task {
    fn describe(&self, core: &Core, status: &Status) -> Json {
        let time = |time| humantime::format_rfc3339_millis(time).to_string();
        let task = Object::new()
            .text("taskId", &self.id)
            .text("status", status.name)
            .maybe_text("statusMessage", status.message.as_deref())
            .text("createdAt", &time(self.created))
            .text("lastUpdatedAt", &time(status.updated))
            .value("ttlMs", &core.options.task_ttl.as_millis())
            .value("pollIntervalMs", &POLL_INTERVAL_MS);
        status.detail.iter().fold(task, |task, (name, value)| task.raw(name, value.as_str())).end()
    }

    fn change(&self, core: &Core, change: impl FnOnce(&mut Status)) {
        let mut status = self.status.lock();
        change(&mut status);
        status.updated = SystemTime::now();
        if status.has_ended() {
            self.save(core, &status);
        }
        core.publish(
            types::TASK_CHANGED,
            &topic(&self.id, self.subject.as_deref()),
            write::inside(self.describe(core, &status).as_str()),
        );
    }

    /// Writes the task to the store, where it outlives this replica.
    fn save(&self, core: &Core, status: &Status) {
        let Some(replicas) = core.replicas.get() else { return };
        let record = Json::of(&(&self.subject, self.describe(core, status), status.has_ended()));
        let left = core.options.task_ttl.saturating_sub(self.created.elapsed().unwrap_or_default());
        replicas.put_later(replicas.key("task", &self.id), vec![("task".into(), Some(record.into_string()))], left);
    }

    pub fn report(&self, core: &Core, message: String) {
        self.change(core, |status| status.message = Some(message));
    }

    /// The questions that are open now.
    pub fn show(&self, core: &Core, requests: Option<Json>) {
        let name = if requests.is_some() { "input_required" } else { "working" };
        self.change(core, |status| {
            (status.name, status.detail) = (name, requests.map(|requests| ("inputRequests", requests)))
        });
    }

    /// `None` if it was cancelled.
    pub fn end(&self, core: &Core, outcome: Option<Result<Json>>) {
        self.change(core, |status| {
            (status.name, status.message, status.detail) = match outcome {
                Some(Ok(result)) => ("completed", None, Some(("result", result))),
                Some(Err(error)) => ("failed", Some(error.message().to_owned()), Some(("error", error.to_wire()))),
                None => ("cancelled", None, None),
            };
        });
    }
}

/// Makes a task of `job`, if its client takes tasks, and answers the request with it.
pub(super) fn start(job: &Arc<Job>) -> Result<Option<String>> {
    let (core, mut state) = (&job.core, job.state.lock());
    let round = match &state.place {
        _ if job.entry.options.task.is_none() => {
            return Err(Error::invalid("start_task needs a tool that has the task option"));
        }
        Place::Attached(round)
            if round.revision.is_modern() && question::require_tasks(round.capabilities()).is_ok() =>
        {
            round.clone()
        }
        Place::Task(task) => return Ok(Some(task.id.clone())),
        Place::Ended => return Err(Error::cancelled()),
        _ => return Ok(None),
    };
    let (id, now) = (core.tag(random::token()), SystemTime::now());
    let (kept, forgotten) = oneshot::channel();
    let status = Mutex::new(Status { name: "working", message: None, detail: None, updated: now, collected: false });
    let task = Arc::new(Task {
        id: id.clone(),
        subject: round.origin.subject().map(str::to_owned),
        created: now,
        job: Arc::downgrade(job),
        status,
        _kept: kept,
    });
    let mut tasks = core.tasks.0.lock();
    if tasks.len() >= core.options.max_tasks {
        // Several at once, so that a full table is not scanned for every new task.
        let mut collected: Vec<_> = tasks
            .values()
            .filter(|task| task.status.lock().collected)
            .map(|task| (task.created, task.id.clone()))
            .collect();
        collected.sort_unstable();
        collected.iter().take(core.options.max_tasks / 4 + 1).for_each(|(_, id)| drop(tasks.remove(id)));
    }
    if tasks.len() >= core.options.max_tasks {
        return Err(Error::limit("Too many tasks are kept", "max_tasks", core.options.max_tasks));
    }
    tasks.insert(id.clone(), task.clone());
    drop(tasks);
    let created = task.describe(core, &task.status.lock());
    task.save(core, &task.status.lock());
    state.place = Place::Task(task);
    drop(state);
    round.answer(
        Object::from(created.as_str(), &[])
            .text("resultType", "task")
            .raw("_meta", core.result_meta.as_str())
            .end()
            .as_str(),
    );

    let (ttl, core, expired) = (core.options.task_ttl, Arc::downgrade(core), id.clone());
    runtime::run(async move {
        if runtime::timeout(ttl, forgotten).await.is_some() {
            return;
        }
        let task = core.upgrade().and_then(|core| core.tasks.0.lock().remove(&expired));
        if let Some(job) = task.and_then(|task| task.job.upgrade()) {
            job.abort(
                Some(Error::new(ErrorKind::Timeout, format!("The task outlived its task_ttl of {ttl:?}"))),
                Outcome::Timeout,
            );
        }
    });
    Ok(Some(id))
}

/// `tasks/get`, `tasks/update` and `tasks/cancel`.
pub(super) fn request(core: &Arc<Core>, incoming: &Incoming<'_>) -> Result<()> {
    question::require_tasks(incoming.capabilities())?;
    let id = incoming.params.task_id.and_then(json::string).unwrap_or_default();
    if replicas::foreign_task(core, incoming, &id)? {
        return Ok(());
    }
    let task = core.tasks.get(&id, incoming.origin.subject()).ok_or_else(|| unknown(&id))?;
    match (incoming.method, task.job.upgrade()) {
        ("tasks/get", _) => {
            let mut status = task.status.lock();
            status.collected = status.has_ended();
            let described = task.describe(core, &status);
            drop(status);
            incoming.answer(core, write::inside(described.as_str()));
            return Ok(());
        }
        ("tasks/update", Some(job)) => park::update(&job, incoming.params.input_responses.unwrap_or("{}")),
        (_, Some(job)) => job.abort(None, Outcome::Cancelled),
        (_, None) => {}
    }
    incoming.answer(core, "");
    Ok(())
}

pub(super) fn unknown(id: &str) -> Error {
    Error::invalid_params(format!(
        "Unknown task {id:.100}: it has expired, or belongs to another server process (several workers need a shared store)"
    ))
}

/// What listeners of a task subscribe to. The principal is part of it, so nobody else can hear of the task.
pub(super) fn topic(id: &str, subject: Option<&str>) -> String {
    Json::of(&(id, subject)).into_string()
}

/// The task in a store's record, if it is this principal's, and whether it has ended.
pub(super) fn stored(record: HashMap<String, String>, subject: Option<&str>) -> Option<(Json, bool)> {
    let (owner, task, ended): (Option<String>, Json, bool) = serde_json::from_str(record.get("task")?).ok()?;
    (owner.as_deref() == subject).then_some((task, ended))
}

/// A task that was still running when its replica went.
pub(super) fn orphaned(task: &Json) -> Json {
    let error = Error::rpc(
        crate::code::INTERNAL_ERROR,
        "The replica that was running this task is gone; the task may have run in part",
    );
    let failed = Object::from(task.as_str(), &["status", "statusMessage", "inputRequests"]).text("status", "failed");
    failed.text("statusMessage", error.message()).raw("error", error.to_wire().as_str()).end()
}
