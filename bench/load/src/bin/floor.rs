//! The floor: canned replies with the right id, and no MCP work. `floor CANNED [http|https PORT]`.
//!
//! Its one piece of arithmetic is for the client rows, where every client needs the same fast server and a sum to check.

use anyhow::Result;
use bench_load::{Link, Pipes, header, number};
use memchr::memmem::Finder;
use mio::{Events, Interest, Poll, Token, net::TcpListener};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fs::File, os::fd::AsFd, thread};

#[derive(serde::Deserialize)]
struct Canned {
    /// Quoted. A request gets the first reply whose method occurs in it; the last needs no search.
    method: String,
    /// The result's text, cut wherever the sum of `a` and `b` goes.
    result: Vec<String>,
    /// Sent before the result.
    notices: Vec<String>,
    /// Sent to each listener.
    broadcast: String,
    /// Seconds from a request to its reply, on stdio.
    wait: f64,
}

struct Floor {
    canned: Vec<Canned>,
    keys: [Finder<'static>; 3],
}

impl Floor {
    fn choose(&self, request: &[u8]) -> &Canned {
        let (last, others) = self.canned.split_last().expect("a canned reply");
        others.iter().find(|canned| memchr::memmem::find(request, canned.method.as_bytes()).is_some()).unwrap_or(last)
    }

    fn reply(&self, canned: &Canned, request: &[u8], mut put: impl FnMut(&[u8])) {
        let after = |key: &Finder| key.find(request).map_or(&[][..], |at| &request[at + key.needle().len()..]);
        let [id, a, b] = &self.keys;
        let id = after(id);
        put(br#"{"jsonrpc":"2.0","id":"#);
        put(&id[..memchr::memchr2(b',', b'}', id).unwrap_or(0)]);
        put(br#","result":"#);
        for (index, part) in canned.result.iter().enumerate() {
            if index > 0 {
                put(itoa::Buffer::new().format(number(after(a)).0 + number(after(b)).0).as_bytes());
            }
            put(part.as_bytes());
        }
        put(b"}");
    }

    fn stdio(&self) -> Result<()> {
        let (input, output) = (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
        let mut link = Link::new(Pipes(File::from(input), File::from(output)), false);
        while link.fill().is_ok() {
            while let Some(request) = link.input.line() {
                if self.keys[0].find(request).is_some() {
                    self.reply(self.choose(request), request, |bytes| link.output.push(bytes));
                    link.output.push(b"\n");
                }
            }
            link.flush()?;
        }
        Ok(())
    }

    /// Answers what each read brought once `wait` has passed, on a second thread.
    fn stdio_after(&self, wait: Duration) -> Result<()> {
        let (replies, due) = mpsc::channel::<(Instant, Vec<u8>)>();
        let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        thread::spawn(move || {
            due.iter().try_for_each(|(time, bytes)| {
                thread::sleep(time - Instant::now());
                output.write_all(&bytes)
            })
        });
        let mut link = Link::new(File::from(io::stdin().as_fd().try_clone_to_owned()?), false);
        while link.fill().is_ok() {
            let (time, mut bytes) = (Instant::now() + wait, Vec::new());
            while let Some(request) = link.input.line() {
                self.reply(self.choose(request), request, |piece| bytes.extend_from_slice(piece));
                bytes.push(b'\n');
            }
            replies.send((time, bytes))?;
        }
        Ok(())
    }

    /// Answers the request in `link`, if it is whole.
    fn answer(&self, link: &mut Link) -> Option<&Canned> {
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut head = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(start) = head.parse(link.input.rest()).ok()? else { return None };
        let end = start + header(head.headers, "content-length").map_or(0, |length| number(length).0);
        link.input.rest().get(..end)?;
        let (request, output) = (&link.input.take(end)[start..], &mut link.output);
        let canned = self.choose(request);
        let streamed = !canned.notices.is_empty();
        let body = |put: &mut dyn FnMut(&[u8])| {
            for notice in &canned.notices {
                ["data: ", notice, "\n\n"].iter().for_each(|text| put(text.as_bytes()));
            }
            if !canned.result.is_empty() {
                put(if streamed { b"data: " } else { b"" });
                self.reply(canned, request, &mut *put);
                put(b"\n\n");
            }
        };
        output.push(b"HTTP/1.1 200 OK\r\ncontent-type: ");
        output.push(if streamed { b"text/event-stream" } else { b"application/json" });
        if !canned.result.is_empty() {
            let mut length = 0;
            body(&mut |bytes| length += bytes.len());
            output.push(b"\r\ncontent-length: ");
            output.push(itoa::Buffer::new().format(length).as_bytes());
        }
        output.push(b"\r\n\r\n");
        body(&mut |bytes| output.push(bytes));
        Some(canned)
    }

    fn http(&self, port: &str, tls: Option<Arc<rustls::ServerConfig>>) -> Result<()> {
        const ACCEPT: Token = Token(usize::MAX);
        let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(256));
        let mut listener = TcpListener::bind(format!("127.0.0.1:{port}").parse()?)?;
        poll.registry().register(&mut listener, ACCEPT, Interest::READABLE)?;
        let (mut links, mut listeners) = (Vec::<Link>::new(), Vec::new());
        loop {
            poll.poll(&mut events, None)?;
            for Token(index) in events.iter().map(|event| event.token()) {
                let Some(link) = links.get_mut(index) else {
                    while let Ok((mut socket, _)) = listener.accept() {
                        socket.set_nodelay(true)?;
                        let both = Interest::READABLE | Interest::WRITABLE;
                        poll.registry().register(&mut socket, Token(links.len()), both)?;
                        links.push(match tls.clone().map(rustls::ServerConnection::new).transpose()? {
                            Some(tls) => Link::new(rustls::StreamOwned::new(tls, socket), true),
                            None => Link::new(socket, false),
                        });
                    }
                    continue;
                };
                while let Ok(true) = link.fill() {}
                let canned = self.answer(link);
                // A client that has left needs no reply.
                link.flush().ok();
                match canned {
                    Some(canned) if canned.result.is_empty() => listeners.push(index),
                    Some(canned) => listeners.iter().for_each(|&index| {
                        links[index].output.push(canned.broadcast.as_bytes());
                        links[index].flush().ok();
                    }),
                    None => {}
                }
            }
        }
    }
}

#[allow(deprecated, reason = "every contender's rustls runs on ring, as Ferrule's does")]
fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let canned = serde_json::from_slice(&std::fs::read(&args[0])?)?;
    let floor = Floor { canned, keys: [r#""id":"#, r#""a":"#, r#""b":"#].map(Finder::new) };
    match &args[1..] {
        [mode, port] if mode == "https" => {
            let (cert, key) = (CertificateDer::from_pem_file("cert.pem")?, PrivateKeyDer::from_pem_file("key.pem")?);
            let tls = rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(vec![cert], key)?;
            floor.http(port, Some(Arc::new(tls)))
        }
        [_, port] => floor.http(port, None),
        _ if floor.canned[0].wait > 0.0 => floor.stdio_after(Duration::from_secs_f64(floor.canned[0].wait)),
        _ => floor.stdio(),
    }
}
