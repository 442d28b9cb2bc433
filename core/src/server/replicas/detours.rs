//! Requests that must consult the store before they can be answered. Each becomes a call with a handler of ours, which
//! waits for the store and then forwards the request, answers it, or hands it back to dispatch.

use std::sync::Arc;

use super::Replicas;
use crate::server::entry::{Entry, Kind, Registered};
use crate::server::round::Incoming;
use crate::server::seal::{Binding, Sealed, Sealer};
use crate::server::session::Nested;
use crate::server::{Call, Core, Reply, admit, guards, nested, tasks};
use crate::{Error, Json, Result, runtime};

/// Other replicas' keys that are kept. Each restart of a replica makes a new one.
const MAX_SEALERS: usize = 1024;

fn detour<F>(core: &Arc<Core>, incoming: &Incoming<'_>, work: impl FnOnce(Call) -> F + Send + 'static) -> Result<()>
where
    F: Future<Output = Result<Json>> + Send + 'static,
{
    let work = parking_lot::Mutex::new(Some(work));
    let handler = move |call: Call| {
        let Some(work) = work.lock().take().map(|work| work(call.clone())) else { return };
        runtime::run(async move {
            tokio::select! {
                result = work => match result {
                    Ok(result) => call.finish(Reply::Result(result.as_str())),
                    Err(error) => call.finish(Reply::Error(error)),
                },
                _ = call.ended() => {}
            }
        });
    };
    let entry = Registered::new(
        Entry::new(Kind::Middleware, Json::trusted(r#"{"name":"the store"}"#)),
        Arc::new(handler),
        &core.options,
    )?;
    admit::run(core, incoming, Arc::new(entry), None)
}

/// Hands the request back to dispatch, past what it has been through.
async fn resume(call: &Call, passed: u64) -> Result<Json> {
    call.job.state.lock().passed_on = true;
    nested::request(&call.job, call.method(), call.params(), passed, call.context()).await
}

/// Counts the call against a rate limit that all replicas share. True if that has taken the request over.
pub(in crate::server) fn shared_rate(
    core: &Arc<Core>,
    incoming: &Incoming<'_>,
    entry: &Arc<Registered>,
) -> Result<bool> {
    let counted = incoming.origin.nested.is_some_and(|nested| nested.passed == Nested::DETOURED);
    let Some((limit, replicas)) = entry.options.rate_limit.and_then(|limit| Some((limit, core.replicas()?.clone())))
    else {
        return entry.guards.check_rate(entry, incoming.origin).map(|()| false);
    };
    if !counted {
        let (entry, key) = (
            entry.clone(),
            replicas.key("rate", Json::of(&(incoming.method, &entry.name, incoming.origin.caller())).as_str()),
        );
        detour(core, incoming, async move |call| {
            match replicas.store().await?.spend(key, limit.cost(), limit.per).await? {
                Some(wait) => Err(guards::too_often(&entry, limit, wait)),
                None => resume(&call, Nested::DETOURED).await,
            }
        })?;
    }
    Ok(!counted)
}

/// Opens a `requestState`. `None` if it is another replica's, and a detour has taken the request over.
pub(in crate::server) fn open_state(
    core: &Arc<Core>,
    incoming: &Incoming<'_>,
    state: &str,
    binding: &Binding<'_>,
) -> Result<Option<Sealed>> {
    let Some(replicas) = core.replicas().cloned() else { return core.sealer().open(state, binding).map(Some) };
    let sealed = state.split_once('.').map_or("", |(_, sealed)| sealed);
    let Some(owner) = replicas.foreign_owner(state).map(str::to_owned) else {
        return core.sealer().open(sealed, binding).map(Some);
    };
    let theirs = replicas.sealers.lock().get(&owner).cloned();
    let opened = match theirs {
        _ if !core.options.state_keys.is_empty() => core.sealer().open(sealed, binding)?,
        Some(theirs) => theirs.open(sealed, binding)?,
        None => {
            let learn = async move |call| {
                replicas.learn_key(owner).await?;
                resume(&call, Nested::INNERMOST).await
            };
            return detour(core, incoming, learn).map(|()| None);
        }
    };
    if !matches!(opened, Sealed::Parked { .. }) {
        return Ok(Some(opened));
    }
    let forward = async move |call: Call| {
        let answer = replicas.forward(&call, &owner).await?;
        call.job.state.lock().passed_on = answer.is_some();
        answer.ok_or_else(|| {
            Error::invalid_params(
                "The replica that was running this call is gone; the call was not run again, so make a new one",
            )
        })
    };
    detour(core, incoming, forward).map(|()| None)
}

impl Replicas {
    async fn learn_key(&self, owner: String) -> Result<()> {
        let secret = self.store().await?.get(self.key("key", &owner), None).await?.remove("secret");
        let secret = secret.ok_or_else(|| {
            Error::invalid_params(
                "Invalid requestState: it was changed or has expired, or its replica is gone; nothing was run",
            )
        })?;
        let mut sealers = self.sealers.lock();
        if sealers.len() >= MAX_SEALERS {
            sealers.clear();
        }
        sealers.insert(owner, Arc::new(Sealer::new(&[secret])));
        Ok(())
    }
}

/// Answers a request about another replica's task. False if it is not one.
pub(in crate::server) fn foreign_task(core: &Arc<Core>, incoming: &Incoming<'_>, id: &str) -> Result<bool> {
    let Some((owner, replicas)) =
        core.replicas().and_then(|replicas| Some((replicas.foreign_owner(id)?.to_owned(), replicas.clone())))
    else {
        return Ok(false);
    };
    let id = id.to_owned();
    let answer = async move |call: Call| {
        let subject = call.principal().map(|principal| principal.subject.as_str());
        let stored = async || {
            Ok::<_, Error>(tasks::stored(replicas.store().await?.get(replicas.key("task", &id), None).await?, subject))
        };
        let task = match stored().await? {
            Some((task, true)) => task,
            _ => match replicas.forward(&call, &owner).await? {
                Some(answer) => return Ok(answer),
                // It may have ended just before its replica did.
                None => stored()
                    .await?
                    .map(|(task, ended)| if ended { task } else { tasks::orphaned(&task) })
                    .ok_or_else(|| tasks::unknown(&id))?,
            },
        };
        Ok(if call.method() == "tasks/get" { task } else { Json::empty_object() })
    };
    detour(core, incoming, answer).map(|()| true)
}
