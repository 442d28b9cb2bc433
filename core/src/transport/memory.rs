//! A client and a server in one process. They exchange the same messages as over any other transport.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use crate::client::{Connector, Link, Outgoing, Wire};
use crate::server::{Core, Origin, Sink};
use crate::wire::lines::Frame;
use crate::{Error, Result, Server, runtime};

/// The server sends under its own locks, so its messages are queued and the client's callbacks run outside them.
struct ToClient(mpsc::UnboundedSender<Option<String>>);

impl Sink for ToClient {
    fn send(&self, message: String) -> bool {
        self.0.send(Some(message)).is_ok()
    }

    fn reply(&self, message: String, _: Option<&Error>, _: bool) {
        self.send(message);
    }
}

struct ToServer {
    core: Arc<Core>,
    origin: Origin,
    back: mpsc::UnboundedSender<Option<String>>,
}

fn frames(message: &str, max: usize, mut take: impl FnMut(Frame<'_>)) {
    if message.len() <= max {
        return take(Frame::Whole(message.as_bytes()));
    }
    let mut gather = crate::wire::lines::Gather::new(max);
    gather.push(message.as_bytes(), &mut take);
    gather.finish(&mut take);
}

impl Wire for ToServer {
    fn send(&self, out: Outgoing) -> Result<Option<AbortHandle>> {
        let (size, depth) = (self.core.options.max_message_size, self.core.options.max_depth);
        runtime::scope(|| {
            frames(&out.message, size, |frame| {
                frame.read(size, depth, |message| _ = self.core.receive(&self.origin, message))
            })
        });
        Ok(None)
    }

    fn close(&self, _: bool) -> BoxFuture<'static, ()> {
        self.origin.session.close(&self.core);
        let _ = self.back.send(None);
        Box::pin(async {})
    }
}

impl Connector for Server {
    fn connect(&self, link: Arc<Link>) -> BoxFuture<'static, Result<Arc<dyn Wire>>> {
        let (back, mut messages) = mpsc::unbounded_channel::<Option<String>>();
        runtime::run(async move {
            while let Some(Some(message)) = messages.recv().await {
                frames(&message, link.options().max_message_size, |frame| link.receive(frame, None));
            }
        });
        let origin = Origin::connection(Arc::new(ToClient(back.clone())), true);
        let wire: Arc<dyn Wire> = Arc::new(ToServer { core: self.core.clone(), origin, back });
        Box::pin(async { Ok(wire) })
    }
}
