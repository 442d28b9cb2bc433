//! What all the servers of a host share: its options, its audit log, news of changes, and whether it is closed.

use std::fmt::Display;
use std::sync::atomic::AtomicBool;

use tokio::sync::watch;

use super::HostOptions;
use crate::audit::Audit;
use crate::{Delivery, Error, ErrorKind, Result};

pub(super) struct Common {
    pub options: HostOptions,
    pub audit: Option<Audit>,
    /// Touched when a server's state or lists change.
    pub changes: watch::Sender<()>,
    /// Set once the host is mounted, since its servers' questions then have somebody to go to.
    pub relays: AtomicBool,
    closed: watch::Sender<bool>,
}

pub(super) fn closed(what: impl Display) -> Error {
    Error::new(ErrorKind::Closed, format!("{what} is closed")).with_delivery(Delivery::NotSent)
}

impl Common {
    pub fn new(options: HostOptions) -> Result<Self> {
        let open = |target| Audit::open(target, options.audit_arguments, options.on_log.clone());
        let audit = options.audit.as_ref().map(open).transpose()?;
        Ok(Self {
            options,
            audit,
            changes: Default::default(),
            relays: false.into(),
            closed: watch::Sender::new(false),
        })
    }

    pub fn announce(&self) {
        self.changes.send_replace(());
    }

    pub fn is_closed(&self) -> bool {
        *self.closed.borrow()
    }

    pub fn close(&self) {
        self.closed.send_replace(true);
    }

    pub async fn until_closed<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let mut is_closed = self.closed.subscribe();
        tokio::select! {
            output = work => Ok(output),
            _ = is_closed.wait_for(|it| *it) => Err(closed("the host")),
        }
    }
}
