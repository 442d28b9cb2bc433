//! One way to hear of changes in both eras, kept up across reconnections.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::link::Link;
use super::request::Request;
use super::{Backoff, Client};
use crate::protocol::types::{self, Filter, Notification};
use crate::wire::json::{self, Json, Object};
use crate::wire::write;
use crate::{Error, ErrorKind, Observer, Result, runtime};

/// A listener that lasted this long is taken to have worked, so that the next attempt is prompt.
const STEADY: Duration = Duration::from_secs(5);

/// Those who listen on a legacy connection, where the server does not filter.
#[derive(Default)]
pub(super) struct Subscribers(HashMap<u64, (Filter, Observer<Notification>)>);

impl Subscribers {
    pub fn wanting(&self, method: &str, uri: Option<&str>) -> Vec<Observer<Notification>> {
        let uri = uri.and_then(json::string).unwrap_or_default();
        self.0.values().filter(|(filter, _)| filter.wants(method, &uri)).map(|(_, observer)| observer.clone()).collect()
    }
}

/// Unsubscribes from what nobody else listens to.
struct Subscription<'a>(&'a Arc<Link>, u64);

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        let mut subscribers = self.0.subscribers.lock();
        let Some((filter, _)) = subscribers.0.remove(&self.1) else { return };
        let mut uris = filter.resource_subscriptions;
        uris.retain(|uri| !subscribers.0.values().any(|(other, _)| other.resource_subscriptions.contains(uri)));
        drop(subscribers);
        for uri in uris {
            let link = self.0.clone();
            runtime::run(async move { drop(link.about_resource("resources/unsubscribe", &uri).await) });
        }
    }
}

impl Link {
    async fn about_resource(&self, method: &str, uri: &str) -> Result<()> {
        let (members, options, time) = (Object::new().text("uri", uri).end(), Arc::default(), self.options().timeout);
        let mut sent = self.send(&Request::new(method, write::inside(members.as_str()), &options), None)?;
        sent.within(super::link::Limits { idle: (time, "timeout"), total: time }).await.map(drop)
    }

    /// Listens until the server ends it or the connection is lost.
    pub(super) async fn listen(self: &Arc<Self>, filter: &Filter, observer: &Observer<Notification>) -> Result<()> {
        let time = self.options().timeout;
        if self.is_modern() {
            let (members, options, heard) =
                (format!("\"notifications\":{}", Json::of(filter)), Arc::default(), Arc::new(Notify::new()));
            let listener = Observer::new({
                let (heard, observer) = (heard.clone(), observer.clone());
                move |notification| {
                    heard.notify_one();
                    observer.tell(notification);
                }
            });
            let mut sent = self.send(&Request::new("subscriptions/listen", &members, &options), Some(listener))?;
            return tokio::select! {
                reply = sent.reply() => reply.map(drop),
                None = self.within(time, heard.notified()) => Err(Error::new(ErrorKind::Timeout, format!("the server did not acknowledge the listener within {time:?}"))),
            };
        }
        let Some((agreed, wire)) = self.agreed.get().zip(self.wire()) else { return Err(self.ended().await) };
        let offers = |path| json::pointer(agreed.capabilities.as_str(), path) == Some("true");
        let mut accepted = Filter { task_ids: Vec::new(), ..filter.clone() };
        accepted.resource_subscriptions.retain(|_| offers("/resources/subscribe"));
        let subscription = Subscription(self, self.next_id());
        self.subscribers.lock().0.insert(subscription.1, (accepted.clone(), observer.clone()));
        runtime::timeout(self.options().probe_timeout, wire.listen(agreed.revision)).await;
        futures_util::future::try_join_all(
            accepted.resource_subscriptions.iter().map(|uri| self.about_resource("resources/subscribe", uri)),
        )
        .await?;
        observer.tell(Notification {
            method: types::ACKNOWLEDGED.into(),
            params: Object::new().value("notifications", &accepted).end(),
        });
        Err(self.ended().await)
    }
}

impl Client {
    /// Tells `observer` of the changes in `filter` until the future is dropped or the client is closed. The first
    /// notification is the acknowledgement, and another follows each reconnection: changes before it may have been missed.
    pub async fn listen(&self, filter: Filter, observer: Observer<Notification>) -> Result<()> {
        let (inner, worked, mut backoff) = (self.inner()?, Arc::new(AtomicBool::new(false)), Backoff::default());
        let observer = Observer::new({
            let worked = worked.clone();
            move |notification| {
                worked.store(true, Ordering::Relaxed);
                observer.tell(notification);
            }
        });
        loop {
            let began = Instant::now();
            let ended = match inner.link_within(None).await {
                Ok(link) => link.listen(&filter, &observer).await,
                Err(error) if !inner.shared.options.reconnect => return Err(error),
                Err(error) => Err(error),
            };
            match ended {
                Err(error) if error.kind() == ErrorKind::Closed => return Ok(()),
                Err(error)
                    if !worked.load(Ordering::Relaxed)
                        || matches!(error.kind(), ErrorKind::Protocol | ErrorKind::Auth) =>
                {
                    return Err(error);
                }
                _ if began.elapsed() > STEADY => backoff = Backoff::default(),
                _ => {}
            }
            if runtime::timeout(backoff.next_delay(), inner.closed()).await.is_some() {
                return Ok(());
            }
            inner.shared.known.forget(|_, _| true);
        }
    }
}
