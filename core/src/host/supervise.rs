//! Keeps one server running: starts it under its deadline, follows its lists, and starts it again when it dies.
//!
//! No request of a caller passes through here, so a restart can never repeat one.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::connect::{Info, connect, too_slow};
use super::upstream::{Failure, Now, Source, Upstream};
use super::{Entry, State};
use crate::client::{CallOptions, Client};
use crate::protocol::types::{Filter, ListKind};
use crate::{Error, ErrorKind, Json, Observer, Result, code, runtime};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Calls wait through this many failures in a row, whose pauses add up to 3.1 s. After that they fail at once.
const QUICK_RESTARTS: u32 = 5;

/// A server that ran this long did not die of starting, so its pauses begin short again.
const STABLE: Duration = Duration::from_secs(10);

/// How long start-up waits for what is optional: the start of notifications, and the lists other than tools.
const PATIENCE: Duration = Duration::from_secs(3);

impl Upstream {
    /// Starts its supervisor, if it is idle.
    pub fn begin(self: &Arc<Self>) {
        self.now.send_if_modified(|now| {
            let is_idle = now.state == State::Idle;
            if is_idle {
                let supervisor = Supervisor { server: self.clone(), run: now.run };
                (now.state, now.supervisor) = (State::Starting, Some(runtime::spawn(supervisor.work()).abort_handle()));
            }
            is_idle
        });
    }

    /// Dismisses the supervisor, and hands over the clients that are ours to end.
    fn stop(&self, next: State) -> (u64, Vec<Client>) {
        let (mut run, mut supervisor, mut client) = (0, None, None);
        self.now.send_modify(|now| {
            now.run += 1;
            now.state = if now.state == State::Closed { State::Closed } else { next };
            (run, supervisor, client) = (now.run, now.supervisor.take(), now.client.clone());
        });
        supervisor.inspect(|supervisor| supervisor.abort());
        self.common.announce();
        (run, client.into_iter().filter(|_| self.config().is_some()).chain(self.callers.take_all()).collect())
    }

    pub async fn close(&self) {
        join_all(self.stop(State::Closed).1.iter().map(Client::close)).await;
    }

    pub fn abort(&self) {
        self.stop(State::Closed).1.iter().for_each(Client::abort);
    }

    pub async fn restart(self: &Arc<Self>) {
        self.begin_again();
        self.settle().await;
    }

    pub fn begin_again(self: &Arc<Self>) {
        if matches!(self.source, Source::Entry(Entry::Disabled | Entry::Invalid(_))) {
            return;
        }
        let (run, clients) = self.stop(State::Starting);
        let supervisor = Supervisor { server: self.clone(), run };
        // In a task, so that a caller who gives up does not leave it half done.
        runtime::spawn(async move {
            join_all(clients.iter().map(Client::close)).await;
            supervisor.update(|now| now.state = if now.state == State::Starting { State::Idle } else { now.state });
            supervisor.server.begin();
        });
    }

    /// Makes `error` the reason that a server is down, with what its process left behind.
    fn failure(&self, error: Error, client: Option<&Client>) -> Failure {
        let data = error.data().filter(|_| error.kind() == ErrorKind::Connection);
        let exit_status = data.and_then(|data| data.at("/exit_status")?.read().ok());
        let stderr = data.and_then(|data| data.at("/stderr")?.read().ok()).or_else(|| client?.stderr_tail());
        Failure { error: self.blame(error), exit_status, stderr: stderr.filter(|tail| !tail.is_empty()) }
    }
}

struct Supervisor {
    server: Arc<Upstream>,
    run: u64,
}

impl Supervisor {
    /// Changes the state, and says so, unless this supervisor has been dismissed.
    fn update(&self, change: impl FnOnce(&mut Now)) -> bool {
        let is_ours = self.server.now.send_if_modified(|now| (now.run == self.run).then(|| change(now)).is_some());
        self.server.common.announce();
        is_ours
    }

    async fn work(self) {
        let (server, options) = (&self.server, &self.server.common.options);
        let (mut failures, mut has_worked) = (0, false);
        loop {
            let (mut up_since, relays) = (None, server.common.relays.load(Ordering::Relaxed));
            let failure = match server.client(true, relays) {
                Ok(client) if !self.update(|now| (now.client, now.relays) = (Some(client.clone()), relays)) => return,
                Ok(client) => {
                    let failure = server.failure(self.serve(&client, &mut up_since).await, Some(&client));
                    if server.config().is_some() {
                        // In a task that outlives this one, so that a host that closes meanwhile still waits for it.
                        let _ = runtime::spawn(async move { client.close().await }).await;
                    }
                    failure
                }
                Err(error) => server.failure(error, None),
            };
            has_worked |= up_since.is_some();
            failures = if up_since.is_some_and(|since| since.elapsed() > STABLE) { 1 } else { failures + 1 };
            // A command that never worked will not mend itself, but a remote server may just be late.
            let is_hopeless = matches!(failure.error.kind(), ErrorKind::Invalid | ErrorKind::Closed);
            let retries = options.restart && !is_hopeless && (has_worked || !server.is_child());
            let state = match retries && has_worked && failures <= QUICK_RESTARTS {
                true => State::Restarting,
                false => State::Failed,
            };
            if server.state() != state && failure.error.kind() != ErrorKind::Closed {
                options.on_log.error(failure.error.message());
            }
            self.update(|now| (now.state, now.client, now.failure) = (state, None, Some(failure)));
            if !retries {
                return;
            }
            runtime::sleep(FIRST_PAUSE.saturating_mul(2u32.saturating_pow(failures - 1)).min(LONGEST_PAUSE)).await;
            self.update(|now| now.restarts += u32::from(has_worked));
        }
    }

    /// One life of the server, and what ended it.
    async fn serve(&self, client: &Client, up_since: &mut Option<Instant>) -> Error {
        let limit = self.server.startup_timeout();
        let began = Instant::now();
        let life = async {
            connect(client, limit).await?;
            let before = self.server.now.borrow().wanted;
            let follow = async {
                // Listing after the notifications have begun leaves no gap in which a change could be missed.
                runtime::timeout(PATIENCE.min(limit / 4), self.server.wait_until(|now| now.wanted > before)).await;
                let listed = runtime::timeout(limit.saturating_sub(began.elapsed()), self.list(client, true)).await;
                listed.ok_or_else(|| too_slow(limit))??;
                *up_since = Some(Instant::now());
                loop {
                    self.server.wait_until(|now| now.wanted > now.listed).await;
                    self.list(client, false).await?;
                }
            };
            tokio::select! {
                outcome = follow => outcome,
                never = self.listen(client) => never,
                error = client.disconnected(), if self.server.is_child() => Err(error),
            }
        };
        let Err::<std::convert::Infallible, _>(error) = life.await;
        error
    }

    /// Marks the lists stale each time that the server says so. It never ends.
    async fn listen<T>(&self, client: &Client) -> T {
        let info = Info::of(client);
        let tells = |kind: ListKind| info.offers(&format!("/{}/listChanged", kind.capability()));
        if ListKind::ALL.into_iter().any(tells) {
            let server = Arc::downgrade(&self.server);
            self.update(|now| now.mute = ListKind::ALL.map(|kind| info.has(kind) && !tells(kind)));
            let heard = Observer::new(move |_| drop(server.upgrade().inspect(|server| server.mark_stale())));
            if let Err(error) = client.listen(Filter::lists(), heard).await {
                self.server.common.options.on_log.debug(self.server.blame(error).message());
            }
        }
        self.update(|now| now.mute = ListKind::ALL.map(|kind| info.has(kind)));
        self.server.mark_stale();
        std::future::pending().await
    }

    /// Fails only if the first list of tools does, or the client is closed. Any other list that fails stays as it was.
    async fn list(&self, client: &Client, is_first: bool) -> Result<()> {
        let (wanted, mut catalog) = (self.server.now.borrow().wanted, self.server.catalog());
        let info = Info::of(client);
        let one = async |kind: ListKind| {
            if !info.has(kind) {
                return Ok(Json::empty_object());
            }
            let limit = self.server.startup_timeout();
            let limit = if is_first && kind != ListKind::Tools { PATIENCE.min(limit / 4) } else { limit };
            client.list(kind, CallOptions { timeout: Some(limit), ..CallOptions::default() }).await
        };
        let mut is_partial = false;
        for (kind, listed) in ListKind::ALL.into_iter().zip(join_all(ListKind::ALL.map(one)).await) {
            let listed = if kind == ListKind::Tools && !is_first { self.server.observe(listed) } else { listed };
            match listed {
                Ok(result) => catalog.set(kind, &result, &self.server),
                Err(error) if error.code() == Some(code::METHOD_NOT_FOUND) => {}
                Err(error) if is_first && kind == ListKind::Tools => return Err(error),
                Err(error) if error.kind() == ErrorKind::Closed => return Err(error),
                Err(error) if is_first && error.kind() == ErrorKind::Timeout => is_partial = true,
                Err(error) if error.kind() == ErrorKind::Connection => {}
                Err(error) => self.server.warn(format_args!("{} failed: {error}", kind.method())),
            }
        }
        if is_partial {
            self.server.mark_stale();
        }
        self.update(|now| (now.state, now.catalog, now.listed) = (State::Ready, catalog, wanted));
        Ok(())
    }
}
