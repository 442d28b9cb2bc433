//! The hand-over between a host thread that reads the wire and the core's standby, under stress.
//!
//! Handlers and pauses last from nothing to a few of the standby's ticks, so each side keeps arriving just as the other
//! leaves. A burst is sent only once the last is answered: a lost wake-up is then a stall, not a delay.
//! `FERRULE_STRESS_ROUNDS` sets the number of bursts.
#![cfg(unix)]

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use ferrule::embed::{self, Event, Lane, Object};
use ferrule::runtime::sys::{self, Channel};
use ferrule::server::{Entry, Handler, Kind};
use ferrule::transport::Remote;
use ferrule::transport::http::Listen;
use ferrule::{Call, CallOptions, Client, ClientOptions, Json, Reply, Server, runtime};
use serde_json::{Value, json};

const STALL: Duration = Duration::from_secs(60);

fn rounds() -> u64 {
    std::env::var("FERRULE_STRESS_ROUNDS").map_or(150, |rounds| rounds.parse().unwrap())
}

/// A number below `bound` that looks unrelated to `seed`.
fn scatter(seed: u64, bound: u64) -> u64 {
    let mixed = seed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) % bound
}

/// No time at all for most seeds, and up to 5 ms for the rest.
fn dawdle(seed: u64) {
    thread::sleep(Duration::from_micros(scatter(seed, 15_000).saturating_sub(10_000)));
}

/// The numbers of one burst's calls.
fn burst(round: u64) -> std::ops::Range<u64> {
    round * 100..round * 100 + [1, 1, 1, 2, 3, 8][scatter(round, 6) as usize]
}

struct Queue(Lane);

impl Handler for Queue {
    fn start(&self, call: Call) {
        self.0.push_call(Event::Call { key: 0, call });
    }

    fn waiting(&self, waiting: bool) {
        self.0.excuse(waiting);
    }
}

/// The three ways in which a host waits.
#[derive(Clone, Copy, Debug)]
enum Style {
    Pool(usize),
    Blocking,
    Polled,
}

const STYLES: [Style; 3] = [Style::Pool(4), Style::Blocking, Style::Polled];

/// The events of an event loop's next turn. It is woken only by the lane's descriptor.
fn poll(lane: &Lane) -> Vec<Event> {
    let mut events = Vec::new();
    sys::wait([lane.descriptor().unwrap()].into_iter(), None, drop);
    lane.drain(&mut events);
    events
}

/// A server with a tool for each of `styles`, called by its index, and the threads that run them.
struct Host {
    server: Server,
    lanes: Vec<Lane>,
}

impl Host {
    fn new(styles: &[Style], run: impl Fn(Call) + Send + Sync + 'static) -> Self {
        let server = Server::new("stress");
        let handle = Arc::new(move |event| {
            if let Event::Call { call, .. } = event {
                run(call);
            }
        });
        let start = |(index, style): (usize, &Style)| {
            let (style, handle) = (*style, handle.clone());
            let lane = match style {
                Style::Pool(size) => Lane::pool(size),
                Style::Blocking => Lane::blocking(),
                Style::Polled => Lane::polled(),
            };
            server.add(Entry::new(Kind::Tool, json!({"name": index.to_string()})), Queue(lane.clone())).unwrap();
            let own = lane.clone();
            thread::spawn(move || match style {
                Style::Pool(_) => own.worker().run(handle),
                Style::Blocking => std::iter::from_fn(|| own.wait(None)).for_each(&*handle),
                Style::Polled => std::iter::repeat_with(|| poll(&own)).flatten().for_each(&*handle),
            });
            lane
        };
        let lanes = styles.iter().enumerate().map(start).collect();
        Self { server, lanes }
    }

    /// Each tool dawdles, and answers with its argument `n`.
    fn echoing(styles: &[Style]) -> Self {
        Self::new(styles, |call| {
            let number = Json::parse(call.arguments()).unwrap().at("/n").unwrap();
            dawdle(number.read().unwrap());
            call.finish(Reply::Text(number.as_str()));
        })
    }

    fn connect(&self) -> Peer {
        let ((requests, input), (replies, output)) = (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
        let (server, channels) = (self.server.clone(), (Channel::reading(input), Channel::writing(output)));
        runtime::spawn(async move { server.serve_channels(channels.0.unwrap(), channels.1.unwrap()).await });
        replies.set_read_timeout(Some(STALL)).unwrap();
        let mut peer = Peer { requests, replies: BufReader::new(replies) };
        peer.send(0, "initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}}));
        assert_eq!(peer.next()["id"], 0);
        peer
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        drop(self.server.shutdown(Some(Duration::ZERO)));
        self.lanes.iter().for_each(Lane::close);
    }
}

struct Peer {
    requests: UnixStream,
    replies: BufReader<UnixStream>,
}

impl Peer {
    fn send(&mut self, id: u64, method: &str, params: Value) {
        let line = format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        self.requests.write_all(line.as_bytes()).unwrap();
    }

    fn call(&mut self, tool: u64, number: u64) {
        self.send(number, "tools/call", json!({"name": tool.to_string(), "arguments": {"n": number}}));
    }

    fn next(&mut self) -> Value {
        let mut line = String::new();
        self.replies.read_line(&mut line).expect("the server has stalled");
        serde_json::from_str(&line).unwrap()
    }
}

fn stress_pipe(styles: &[Style]) -> u64 {
    let (host, mut calls) = (Host::echoing(styles), 0);
    let mut peer = host.connect();
    for round in 0..rounds() {
        let mut waiting = BTreeSet::from_iter(burst(round));
        for number in burst(round) {
            dawdle(!number);
            peer.call(scatter(number / 2, styles.len() as u64), number);
        }
        while !waiting.is_empty() {
            let reply = peer.next();
            assert!(waiting.remove(&reply["id"].as_u64().unwrap()), "{styles:?} sent {reply} twice");
            assert_eq!(reply["result"]["content"][0]["text"], reply["id"].to_string());
            calls += 1;
        }
    }
    drop(peer.requests);
    assert_eq!(peer.replies.lines().map(Result::unwrap).collect::<Vec<_>>(), [""; 0]);
    calls
}

/// Runs all of `cases` at once, and prints the sum of their counts.
fn together<T: Send>(what: &str, cases: impl IntoIterator<Item = T>, run: impl Fn(T) -> u64 + Sync) {
    let total: u64 = thread::scope(|scope| {
        let threads: Vec<_> = cases.into_iter().map(|case| scope.spawn(|| run(case))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    println!("{total} {what}");
}

#[test]
fn a_pipe_answers_each_call_once_whichever_thread_reads_it() {
    together("calls on a server's pipe", STYLES.chunks(1).chain([&STYLES[..]]), stress_pipe);
}

#[test]
fn http_answers_each_call_once_whichever_thread_drives_it() {
    together("calls over HTTP", STYLES.chunks(1).chain([&STYLES[..]]), |styles| {
        let host = Host::echoing(styles);
        let url = host.server.listen(&Listen { port: 0, ..Listen::default() }).unwrap().url;
        let client = Client::new(Remote::new(url), ClientOptions { timeout: STALL, ..ClientOptions::default() });
        let mut calls = 0;
        for round in 0..rounds() {
            let start = |number: u64| {
                dawdle(!number);
                let (client, tool) = (client.clone(), scatter(number / 2, styles.len() as u64).to_string());
                let arguments = json!({"n": number}).to_string();
                runtime::spawn(async move { client.call_tool(&tool, &arguments, CallOptions::default()).await })
            };
            for (number, call) in burst(round).zip(burst(round).map(start).collect::<Vec<_>>()) {
                let result = runtime::handle().block_on(call).unwrap().unwrap();
                assert_eq!(result.at("/content/0/text"), Some(Json::of(&number.to_string())));
                calls += 1;
            }
        }
        calls
    });
}

#[test]
fn threads_that_share_a_client_each_get_their_own_replies() {
    // The smallest server: it turns each request into a result that holds the request's params.
    let echo = r#"s/"method":"[^"]*","params":{/"result":{"supportedVersions":["2026-07-28"],/"#;
    let options = json!({"command": ["sed", "-u", echo], "timeout": STALL.as_secs()}).to_string();
    let client = embed::Client::new(&options, Vec::new()).unwrap();
    together("calls on a client's pipe", 0..4, |thread| {
        let (lane, mut calls) = (if thread == 0 { Lane::polled() } else { Lane::blocking() }, 0);
        for round in (0..rounds()).map(|round| round * 4 + thread) {
            let mut waiting = BTreeSet::from_iter(burst(round));
            burst(round).for_each(|op| drop(client.call_tool("echo", &json!({"n": op}).to_string(), "", &lane, op)));
            while !waiting.is_empty() {
                dawdle(calls);
                for event in if lane.is_polled() { poll(&lane) } else { lane.wait(None).into_iter().collect() } {
                    let Event::Done { op, result } = event else { panic!("an event that nobody asked for") };
                    assert!(waiting.remove(&op));
                    assert_eq!(result.unwrap().at("/arguments/n"), Some(Json::of(&op)));
                    calls += 1;
                }
            }
            dawdle(!round);
        }
        calls
    });
    client.command("abort", "").unwrap();
}

#[test]
fn a_pool_hands_each_event_to_one_thread() {
    together("events through a pool", [1, 2, 16], |size| {
        let (lane, (done, finished)) = (Lane::pool(size), mpsc::channel());
        let (worker, mut events) = (lane.worker(), 0);
        let handle = move |event| {
            let Event::Done { op, .. } = event else { panic!("an event that nobody pushed") };
            dawdle(op);
            done.send(op).unwrap();
        };
        thread::spawn(|| worker.run(Arc::new(handle)));
        for round in 0..rounds() {
            for op in burst(round) {
                dawdle(!op);
                lane.push(Event::Done { op, result: Ok(Json::null()) });
            }
            let handled: BTreeSet<_> = burst(round).map(|_| finished.recv_timeout(STALL).unwrap()).collect();
            assert!(burst(round).eq(handled.iter().copied()));
            events += handled.len() as u64;
        }
        lane.close();
        assert_eq!(finished.recv_timeout(STALL), Err(mpsc::RecvTimeoutError::Disconnected), "a thread stayed");
        events
    });
}

/// A host whose handlers hold their threads until the test lets one go on.
fn held_host(style: Style, then: impl Fn(Call) + Send + Sync + 'static) -> (Host, mpsc::SyncSender<()>) {
    let (go_on, told) = mpsc::sync_channel(0);
    let told = Mutex::new(told);
    let host = Host::new(&[style], move |call| {
        // Once to show that it has started, and once to go on.
        (0..2).for_each(|_| told.lock().unwrap().recv().unwrap());
        then(call);
    });
    (host, go_on)
}

#[test]
fn the_standby_answers_while_the_reading_thread_is_in_a_handler() {
    together("pings past a busy handler", STYLES, |style| {
        let (host, go_on) = held_host(style, |call| call.finish(Reply::Empty));
        let mut peer = host.connect();
        for round in 1..=rounds() {
            dawdle(round);
            peer.call(0, round);
            go_on.send(()).unwrap();
            dawdle(!round);
            peer.send(0, "ping", json!({}));
            assert_eq!(peer.next()["id"], 0);
            go_on.send(()).unwrap();
            assert_eq!(peer.next()["id"], round);
        }
        rounds()
    });
}

#[test]
fn a_full_pool_starts_a_queued_call_when_a_handler_waits_for_a_person() {
    let (host, go_on) = held_host(Style::Pool(1), |call| {
        let _ = runtime::handle().block_on(call.confirm("Sure?"));
        call.finish(Reply::Empty);
    });
    let mut peer = host.connect();
    peer.call(0, 1);
    go_on.send(()).unwrap();
    peer.call(0, 2);
    // The spare thread takes the lead at some point in these, and then has no reason of its own to wake.
    for _ in 0..10 {
        peer.send(0, "ping", json!({}));
        assert_eq!(peer.next()["id"], 0);
        thread::sleep(Duration::from_millis(5));
    }
    thread::spawn(move || (0..3).try_for_each(|_| go_on.send(())));
    assert_eq!([0; 2].map(|_| peer.next()["method"].clone()), ["elicitation/create"; 2]);
}
