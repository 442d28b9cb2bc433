//! Change notifications of a whole host: its own lists, and resources wherever they live, across restarts.

use std::sync::{Arc, OnceLock};

use futures_util::future::{join_all, try_join_all};
use tokio::sync::Notify;

use super::catalog::with_text;
use super::lists::Version;
use super::upstream::{Now, Upstream};
use super::{Host, State};
use crate::client::Backoff;
use crate::protocol::types::{ACKNOWLEDGED, Filter, ListKind, Notification, RESOURCE_UPDATED};
use crate::wire::json::{self, Object};
use crate::{Error, ErrorKind, Json, Observer, Result, runtime};

impl Host {
    /// Tells `on_event` of changes, after an acknowledgement, until the future is dropped or the host closes.
    pub async fn listen(&self, filter: Filter, on_event: Observer<Notification>) -> Result<()> {
        self.check_open()?;
        let filter = Filter { task_ids: Vec::new(), ..filter };
        let uris = &filter.resource_subscriptions;
        let located = try_join_all(uris.iter().map(|uri| self.locate(uri))).await?;
        let (begun, acknowledged) = (Vec::from_iter(uris.iter().map(|_| Arc::new(Notify::new()))), Arc::default());
        let follow = located.iter().zip(uris).zip(&begun).map(|(((server, own), shown), begun)| {
            let (on_event, shown, acknowledged) = (on_event.clone(), shown.clone(), Arc::clone(&acknowledged));
            let updated = Observer::new(move |params: Json| {
                if OnceLock::<()>::get(&acknowledged).is_some() {
                    let params = with_text(params.as_str(), "uri", &shown);
                    on_event.tell(Notification { method: RESOURCE_UPDATED.into(), params });
                }
            });
            server.follow(own, begun.clone(), updated)
        });
        let lists = async {
            join_all(begun.iter().map(|begun| begun.notified())).await;
            let tell = |method: &str, params| on_event.tell(Notification { method: method.into(), params });
            let mut changes = self.0.common.changes.subscribe();
            let mut known = self.versions(&filter);
            tell(ACKNOWLEDGED, Object::new().value("notifications", &filter).end());
            acknowledged.get_or_init(|| ());
            while changes.changed().await.is_ok() {
                let before = std::mem::replace(&mut known, self.versions(&filter));
                let changed = ListKind::ALL.into_iter().filter(|&kind| known[kind as usize] != before[kind as usize]);
                let mut methods: Vec<_> = changed.map(ListKind::changed).collect();
                methods.dedup();
                methods.into_iter().for_each(|method| tell(method, Json::empty_object()));
            }
        };
        let _ = self.0.common.until_closed(async { tokio::join!(join_all(follow), lists) }).await;
        Ok(())
    }

    fn versions(&self, filter: &Filter) -> [Option<Version>; 4] {
        ListKind::ALL.map(|kind| filter.wants(kind.changed(), "").then(|| self.version(kind)))
    }
}

fn may_pass(error: Error) -> bool {
    matches!(error.kind(), ErrorKind::Connection | ErrorKind::Http | ErrorKind::Timeout)
}

impl Upstream {
    /// Subscribes to `uri` in each of the server's lives. `begun` is told once that is done, or cannot be for now.
    pub async fn follow(self: &Arc<Self>, uri: &str, begun: Arc<Notify>, updated: Observer) {
        let filter = Filter { resource_subscriptions: vec![uri.to_owned()], ..Filter::default() };
        let acknowledged = begun.clone();
        let heard = Observer::new(move |Notification { method, params }| match &*method {
            ACKNOWLEDGED => acknowledged.notify_one(),
            // `_meta` has the id of our own subscription.
            RESOURCE_UPDATED if json::member(params.as_str(), "uri").is_some() => {
                updated.tell(Object::from(params.as_str(), &["_meta"]).end());
            }
            _ => {}
        });
        self.settle().await;
        loop {
            let life_of = |now: &Now| (now.state == State::Ready).then_some((now.run, now.restarts));
            let (life, client) = {
                let now = self.now.borrow();
                (life_of(&now), now.client.clone())
            };
            let subscribed = async {
                if let Some(client) = client.filter(|_| life.is_some()) {
                    // A client keeps up only a subscription that has once worked, and a remote server may be away now.
                    let mut backoff = Backoff::default();
                    while client.listen(filter.clone(), heard.clone()).await.is_err_and(may_pass) {
                        begun.notify_one();
                        runtime::sleep(backoff.next_delay()).await;
                    }
                }
                begun.notify_one();
                std::future::pending::<()>().await
            };
            tokio::select! {
                () = subscribed => {}
                () = self.wait_until(|now| life_of(now) != life) => {}
            }
        }
    }
}
