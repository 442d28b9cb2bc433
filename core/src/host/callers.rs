//! One process or session of a server for each caller of a gateway, started on first use and ended when idle.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::State;
use super::common::closed;
use super::connect::{connect, is_connected};
use super::upstream::Upstream;
use crate::client::{Caller, Client};
use crate::{Delivery, Error, Result, runtime};

#[derive(Default)]
pub(super) struct Callers(Mutex<HashMap<Caller, Arc<Own>>>);

/// A caller's own client. It is in use while a lease holds it.
struct Own {
    client: Client,
    last_used: Mutex<Instant>,
}

/// A client, held for one request.
pub(super) struct Lease {
    client: Client,
    own: Option<Arc<Own>>,
}

impl Lease {
    pub fn shared(client: Client) -> Self {
        Self { client, own: None }
    }
}

impl Deref for Lease {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.own.iter().for_each(|own| *own.last_used.lock() = Instant::now());
    }
}

impl Callers {
    pub async fn lease(&self, server: &Arc<Upstream>, caller: &Caller) -> Result<Lease> {
        let not_sent = |error: Error| error.with_delivery(Delivery::NotSent);
        let own = self.own(server, caller).map_err(not_sent)?;
        let lease = Lease { client: own.client.clone(), own: Some(own) };
        if !is_connected(&lease) {
            connect(&lease, server.startup_timeout()).await.map_err(not_sent)?;
        }
        Ok(lease)
    }

    fn own(&self, server: &Arc<Upstream>, caller: &Caller) -> Result<Arc<Own>> {
        let mut all = self.0.lock();
        if let Some(own) = all.get(caller) {
            return Ok(own.clone());
        }
        // Under the lock, so that closing either sees the new client or is seen here.
        if server.state() == State::Closed {
            return Err(closed("it"));
        }
        let most = server.common.options.max_callers;
        if all.len() >= most {
            return Err(Error::limit("too many callers have a copy of this server", "max_callers", most));
        }
        let own = Arc::new(Own { client: server.client(false, true)?, last_used: Instant::now().into() });
        all.insert(caller.clone(), own.clone());
        runtime::spawn(end_when_idle(Arc::downgrade(server), caller.clone(), Arc::downgrade(&own)));
        Ok(own)
    }

    /// Ends the client of a caller who will not be back.
    pub fn dismiss(&self, caller: &str) {
        let own = self.0.lock().remove(caller);
        own.map(|own| runtime::spawn(async move { own.client.close().await }));
    }

    pub fn take_all(&self) -> Vec<Client> {
        self.0.lock().drain().map(|(_, own)| own.client.clone()).collect()
    }
}

async fn end_when_idle(server: Weak<Upstream>, caller: Caller, own: Weak<Own>) -> Option<()> {
    let limit = server.upgrade()?.common.options.caller_timeout;
    let mut left = limit;
    let ended = loop {
        runtime::sleep(left).await;
        let server = server.upgrade()?;
        let mut all = server.callers.0.lock();
        let listed = all.get(&caller).filter(|listed| Arc::as_ptr(listed) == own.as_ptr())?;
        let is_leased = Arc::strong_count(listed) > 1;
        left = limit.saturating_sub(if is_leased { Default::default() } else { listed.last_used.lock().elapsed() });
        if left.is_zero() && !is_leased {
            break all.remove(&caller)?;
        }
    };
    ended.client.close().await;
    Some(())
}
