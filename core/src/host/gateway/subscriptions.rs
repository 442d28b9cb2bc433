//! Subscribes, behind the gateway, to each resource that one of its callers listens to.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::task::AbortHandle;

use super::Front;
use crate::host::Host;
use crate::{Observer, runtime};

pub(super) struct Subscriptions {
    front: Front,
    host: Host,
    by_uri: HashMap<String, Subscription>,
}

struct Subscription(AbortHandle);

impl Drop for Subscription {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Subscriptions {
    pub fn new(front: Front, host: Host) -> Self {
        Self { front, host, by_uri: HashMap::new() }
    }

    /// `None` once the server is gone.
    pub fn update(&mut self) -> Option<()> {
        let (wanted, _) = self.front.server()?.subscriptions();
        self.by_uri.retain(|uri, _| wanted.contains(uri));
        for uri in wanted {
            self.by_uri.entry(uri).or_insert_with_key(|uri| {
                Subscription(runtime::spawn(relay(self.front.clone(), self.host.clone(), uri.clone())).abort_handle())
            });
        }
        Some(())
    }
}

async fn relay(front: Front, host: Host, uri: String) -> Option<()> {
    let mut changes = host.0.common.changes.subscribe();
    // The resource may be the server's own, or belong to one that is not up yet.
    let (upstream, own) = loop {
        match host.locate(&uri).await {
            Ok(found) => break found,
            Err(_) => changes.changed().await.ok()?,
        }
    };
    let updated = Observer::new(move |_| front.server().iter().for_each(|server| server.notify_resource_updated(&uri)));
    upstream.follow(&own, Arc::default(), updated).await;
    Some(())
}
