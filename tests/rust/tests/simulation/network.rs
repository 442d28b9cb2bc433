//! A connection to a server in this process that delays, reorders and loses messages, and checks what the server sends.

use std::collections::{BTreeMap, HashMap};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use ferrule::client::{Connector, Direction, Link, Outgoing, Wire};
use ferrule::wire::lines::Frame;
use ferrule::{Client, ClientOptions, Error, ErrorKind, Observer, Result, Server};
use serde_json::Value;
use tokio::sync::{Notify, mpsc};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until};

type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

#[derive(Clone)]
pub struct Network {
    pub server: Server,
    pub delays: Arc<[u64]>,
    pub reorders: bool,
    /// Counts messages.
    pub carried: Arc<AtomicUsize>,
    /// Breaks the connection that is open now.
    pub cut: Arc<Notify>,
}

enum Packet {
    ToServer(String),
    ToClient(String),
    Close,
}

struct ClientEnd(mpsc::UnboundedSender<Packet>);

impl Wire for ClientEnd {
    fn send(&self, out: Outgoing) -> Result<Option<AbortHandle>> {
        let _ = self.0.send(Packet::ToServer(out.message));
        Ok(None)
    }

    fn close(&self, _: bool) -> Boxed<()> {
        let _ = self.0.send(Packet::Close);
        Box::pin(async {})
    }
}

/// A server only writes to a client's link. This takes the link of a client that never connects, whose trace then
/// shows each message.
struct Tap(mpsc::UnboundedSender<Arc<Link>>);

impl Connector for Tap {
    fn connect(&self, link: Arc<Link>) -> Boxed<Result<Arc<dyn Wire>>> {
        self.0.send(link).unwrap();
        Box::pin(async { Err(Error::cancelled()) })
    }
}

async fn tap(packets: mpsc::UnboundedSender<Packet>) -> Arc<Link> {
    let (give, mut given) = mpsc::unbounded_channel();
    let on_wire = Observer::new(move |(direction, text)| {
        assert_eq!(direction, Direction::Received);
        let _ = packets.send(Packet::ToClient(text));
    });
    let options = ClientOptions { on_wire: Some(on_wire), ..ClientOptions::default() };
    Client::new(Tap(give), options).connect().await.unwrap_err();
    given.recv().await.unwrap()
}

impl Connector for Network {
    fn connect(&self, link: Arc<Link>) -> Boxed<Result<Arc<dyn Wire>>> {
        let network = self.clone();
        Box::pin(async move {
            let (sender, packets) = mpsc::unbounded_channel();
            let server = network.server.connect(tap(sender.clone()).await).await?;
            tokio::spawn(network.carry(packets, server, link));
            Ok(Arc::new(ClientEnd(sender)) as _)
        })
    }
}

/// The requests that the server has been given and has not answered, and whether each has been cancelled.
#[derive(Default)]
struct Open(HashMap<u64, bool>);

impl Open {
    fn given(&mut self, message: &Value) {
        if let (Some(id), true) = (message["id"].as_u64(), message["method"].is_string()) {
            assert!(self.0.insert(id, false).is_none(), "the client used an id twice: {message}");
        } else if message["method"] == "notifications/cancelled" {
            self.0.entry(message["params"]["requestId"].as_u64().unwrap()).and_modify(|cancelled| *cancelled = true);
        }
    }

    fn sent(&mut self, message: &Value) {
        if message["method"].is_null() {
            let asked = message["id"].as_u64().and_then(|id| self.0.remove(&id));
            assert!(asked.is_some(), "a second reply, or one that nobody asked for: {message}");
        } else if let Some(token) = message["params"]["progressToken"].as_u64() {
            assert!(self.0.contains_key(&token), "progress after the reply: {message}");
        }
    }
}

impl Network {
    async fn carry(self, mut packets: mpsc::UnboundedReceiver<Packet>, server: Arc<dyn Wire>, link: Arc<Link>) {
        let (mut under_way, mut open) = (BTreeMap::<(Instant, usize), Packet>::new(), Open::default());
        let (mut latest, mut cut) = (Instant::now(), std::pin::pin!(self.cut.notified()));
        loop {
            let due = under_way.keys().next().map(|(due, _)| *due);
            tokio::select! {
                biased;
                () = &mut cut => break,
                Some(packet) = packets.recv() => {
                    if let Packet::ToClient(text) = &packet {
                        open.sent(&serde_json::from_str(text).unwrap());
                    }
                    // Only a cancellation that overtook its request can leave that request open for good.
                    if !self.reorders && latest.elapsed() > crate::SETTLING / 2 {
                        assert!(open.0.values().all(|cancelled| *cancelled), "never answered: {:?}", open.0);
                    }
                    let number = self.carried.fetch_add(1, Relaxed);
                    let due = Instant::now() + Duration::from_millis(self.delays[number % self.delays.len()]);
                    latest = latest.max(due);
                    under_way.insert((if self.reorders { due } else { latest }, number), packet);
                }
                () = sleep_until(due.unwrap_or(latest)), if due.is_some() => match under_way.pop_first().unwrap().1 {
                    Packet::ToServer(message) => {
                        open.given(&serde_json::from_str(&message).unwrap());
                        server.send(Outgoing { message, ..Outgoing::default() }).unwrap();
                    }
                    Packet::ToClient(text) => link.receive(Frame::Whole(text.as_bytes()), None),
                    Packet::Close => break,
                },
            }
        }
        server.close(false).await;
        link.closed(&Error::new(ErrorKind::Connection, "the connection was cut"));
    }
}
