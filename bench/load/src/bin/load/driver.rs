//! Keeps calls in flight on one thread: all on a child's pipes, or each on its own HTTP connection.

use crate::calls::{Calls, FIRST_ID, Request};
use crate::{Plan, Round, case::result_of, http::Response};
use anyhow::{Context, Result, ensure};
use bench_load::{Link, Pipes};
use mio::{Events, Interest, Poll, Token, net::TcpStream, unix::pipe};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::json;
use std::process::Child;
use std::sync::Arc;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(60);

struct Wire {
    poll: Poll,
    events: Events,
    links: Vec<(Link, Option<Response>)>,
}

impl Wire {
    fn attach(&mut self, child: &mut Child) -> Result<()> {
        let mut input = pipe::Receiver::from(child.stdout.take().context("no stdout")?);
        let mut output = pipe::Sender::from(child.stdin.take().context("no stdin")?);
        input.set_nonblocking(true)?;
        output.set_nonblocking(true)?;
        self.poll.registry().register(&mut input, Token(0), Interest::READABLE)?;
        self.poll.registry().register(&mut output, Token(0), Interest::WRITABLE)?;
        self.links.push((Link::new(Pipes(input, output), false), None));
        Ok(())
    }

    #[allow(deprecated, reason = "every contender's rustls runs on ring, as Ferrule's does")]
    fn connect(&mut self, plan: &Plan) -> Result<&mut Link> {
        let mut socket = std::net::TcpStream::connect(("127.0.0.1", plan.port))?;
        socket.set_nodelay(true)?;
        let mut tls = None;
        if plan.tls {
            let mut roots = rustls::RootCertStore::empty();
            roots.add(CertificateDer::from_pem_file("cert.pem")?)?;
            let config = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
            tls.insert(rustls::ClientConnection::new(Arc::new(config), "localhost".try_into()?)?)
                .complete_io(&mut socket)?;
        }
        socket.set_nonblocking(true)?;
        let (mut socket, index) = (TcpStream::from_std(socket), self.links.len());
        self.poll.registry().register(&mut socket, Token(index), Interest::READABLE | Interest::WRITABLE)?;
        let link = match tls {
            Some(tls) => Link::new(rustls::StreamOwned::new(tls, socket), true),
            None => Link::new(socket, false),
        };
        self.links.push((link, Some(Response::default())));
        Ok(&mut self.links[index].0)
    }

    /// Waits for input. `deliver` gives the slot that a message answers; `free` gets slots that can send again.
    fn pump(&mut self, free: &mut Vec<usize>, mut deliver: impl FnMut(&[u8]) -> Result<Option<usize>>) -> Result<()> {
        self.poll.poll(&mut self.events, Some(PATIENCE))?;
        ensure!(!self.events.is_empty(), "no reply in {PATIENCE:?}");
        for event in &self.events {
            let (link, response) = &mut self.links[event.token().0];
            link.flush()?;
            while event.is_readable() && link.fill().context("the server hung up")? {}
            if let Some(response) = response {
                if response.read(&mut link.input, |message| deliver(message).map(drop))? {
                    free.push(event.token().0);
                }
            } else {
                while let Some(line) = link.input.line() {
                    free.extend(deliver(line)?);
                }
            }
            ensure!(!event.is_read_closed(), "the server hung up");
        }
        Ok(())
    }

    /// Opens a legacy session, and gives the headers that later requests need.
    fn initialize(&mut self, mut headers: Option<String>) -> Result<Option<String>> {
        let client = json!({"name": "load", "version": "1"});
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        for (method, params) in [("initialize", hello), ("notifications/initialized", json!({}))] {
            let link = &mut self.links[0].0;
            Request::new(method, &params, headers.as_deref()).write(FIRST_ID, &mut link.output);
            link.flush()?;
            let mut free = Vec::new();
            while free.is_empty() && (method == "initialize" || headers.is_some()) {
                self.pump(&mut free, |message| result_of(message).map(|_| Some(0)))?;
            }
            let session = self.links[0].1.as_ref().and_then(|response| response.session.as_ref());
            if let (Some(headers), Some(session), "initialize") = (&mut headers, session, method) {
                *headers += &format!("mcp-session-id: {session}\r\n");
            }
        }
        Ok(headers)
    }
}

pub struct Driver {
    wire: Wire,
    calls: Calls,
}

impl Driver {
    pub fn new(plan: Plan, child: Option<&mut Child>) -> Result<Self> {
        let mut wire = Wire { poll: Poll::new()?, events: Events::with_capacity(1024), links: Vec::new() };
        let mut headers = child.is_none().then(|| plan.headers.clone());
        match child {
            Some(child) => wire.attach(child)?,
            None => (0..plan.slots()).try_for_each(|_| wire.connect(&plan).map(drop))?,
        }
        if plan.legacy {
            headers = wire.initialize(headers)?;
        }
        let mut calls = Calls::new(plan, headers);
        for count in 1..=calls.plan.listeners {
            let listen = Request::new("subscriptions/listen", &calls.plan.listen, calls.headers.as_deref());
            let link = wire.connect(&calls.plan)?;
            listen.write(FIRST_ID, &mut link.output);
            link.flush()?;
            // In batches that fit any server's accept queue.
            while calls.acknowledged < count && (count % 100 == 0 || count == calls.plan.listeners) {
                wire.pump(&mut Vec::new(), |message| calls.receive(message))?;
            }
        }
        Ok(Self { wire, calls })
    }

    /// Starts calls until the round's time is up, and waits for the last of them.
    pub fn run(&mut self, round: &mut Round) -> Result<()> {
        let Self { wire, calls } = self;
        let (mut busy, stdio) = (calls.plan.slots(), calls.headers.is_none());
        for slot in 0..busy {
            let link = &mut wire.links[if stdio { 0 } else { slot }].0;
            calls.begin(slot, Instant::now(), &mut link.output);
            link.flush()?;
        }
        let mut free = Vec::new();
        while busy > 0 {
            while free.is_empty() || calls.notices < calls.plan.notices {
                wire.pump(&mut free, |message| calls.receive(message))?;
            }
            ensure!(calls.notices == calls.plan.notices, "a call brought {} notifications", calls.notices);
            calls.notices = 0;
            let now = Instant::now();
            for slot in free.drain(..) {
                let link = &mut wire.links[if stdio { 0 } else { slot }].0;
                match calls.advance(slot, now, &mut link.output, round)? {
                    true if round.goes_on(now) => calls.begin(slot, now, &mut link.output),
                    true => busy -= 1,
                    false => {}
                }
                // Refilling a pipe in parts keeps the server busy while the rest is checked.
                if !stdio || link.output.rest().len() > 8192 {
                    link.flush()?;
                }
            }
            wire.links[0].0.flush()?;
        }
        Ok(())
    }
}
