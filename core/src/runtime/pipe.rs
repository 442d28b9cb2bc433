//! Lines over a pair of channels, read by a host thread when there is one and by a standby when there is not.
//!
//! The standby is a task on the core thread. While the pipe has no seat, it reads at once. While it has one, the
//! standby looks in every [`TICK`], flushes what has been left, and reads only if nobody else has. When a whole tick
//! is quiet it waits on the descriptor instead, so an idle process does not wake.

use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::seat::{self, Place, Seat, Source, TICK};
use super::sys::{Channel, Descriptor, Watch};
use crate::wire::lines::{Frame, Lines};

/// What a Linux pipe holds.
const READ_SIZE: usize = 64 * 1024;
/// Reads in one turn, so that a flood cannot keep a thread from its other work.
const READS_PER_TURN: usize = 16;
/// Output is not held back beyond this many messages or bytes: the peer can work on them while we go on.
const BATCH_MESSAGES: usize = 32;
const BATCH_BYTES: usize = 32 * 1024;

/// What a pipe delivers to. Neither method may block or run a host's code.
pub trait Receiver: Send + Sync {
    fn frame(&self, frame: Frame<'_>);
    /// No more input will come. Called once.
    fn ended(&self);
}

struct Input {
    lines: Lines,
    buffer: Vec<u8>,
    receiver: Option<Arc<dyn Receiver>>,
}

#[derive(Default)]
struct Output {
    channel: Option<Arc<Channel>>,
    bytes: Vec<u8>,
    written: usize,
    held: usize,
    /// The channel is full, and the standby waits for room.
    blocked: bool,
}

pub struct Pipe {
    channel: Arc<Channel>,
    input: Mutex<Input>,
    output: Mutex<Output>,
    pub(super) place: Place,
    /// Stop reading while more than this is unwritten, so that a peer who never reads cannot fill our memory.
    pause_above: usize,
    backlog: AtomicUsize,
    /// Counts the host's visits, for the standby to tell whether it still comes.
    visits: AtomicU64,
    /// Requests from several blocking threads are outstanding, so no one of them can be relied on to read.
    shared: AtomicBool,
    unflushed: AtomicBool,
    input_ended: AtomicBool,
    closing: AtomicBool,
    standby_asleep: AtomicBool,
    nudge: Notify,
    output_ended: watch::Sender<bool>,
}

#[derive(PartialEq)]
enum Read {
    Nothing,
    Drained,
    More,
}

impl Pipe {
    pub fn new(input: Channel, output: Channel, max_line: usize, pause_above: usize) -> Arc<Self> {
        Arc::new(Self {
            channel: Arc::new(input),
            input: Mutex::new(Input { lines: Lines::new(max_line), buffer: vec![0; READ_SIZE], receiver: None }),
            output: Mutex::new(Output { channel: Some(Arc::new(output)), ..Output::default() }),
            place: Place::default(),
            pause_above,
            backlog: AtomicUsize::new(0),
            visits: AtomicU64::new(0),
            shared: AtomicBool::new(false),
            unflushed: AtomicBool::new(false),
            input_ended: AtomicBool::new(false),
            closing: AtomicBool::new(false),
            standby_asleep: AtomicBool::new(false),
            nudge: Notify::new(),
            output_ended: watch::Sender::new(false),
        })
    }

    pub fn start(self: &Arc<Self>, receiver: Arc<dyn Receiver>) {
        self.input.lock().receiver = Some(receiver);
        super::spawn(self.clone().standby());
    }

    /// Bytes that the peer has not taken yet.
    pub fn backlog(&self) -> usize {
        self.backlog.load(Relaxed)
    }

    /// Queues a line; false if the output has ended. `more` says that other messages are likely to follow soon, so
    /// that one write may carry them all.
    pub fn send(self: &Arc<Self>, line: String, more: bool) -> bool {
        let mut output = self.output.lock();
        if output.channel.is_none() {
            return false;
        }
        if output.bytes.is_empty() && line.len() >= output.bytes.capacity() {
            output.bytes = line.into_bytes();
        } else {
            output.bytes.extend_from_slice(line.as_bytes());
        }
        output.bytes.push(b'\n');
        output.held += 1;
        let small = output.held < BATCH_MESSAGES && output.bytes.len() < BATCH_BYTES;
        let reading = small && seat::is_reading(self);
        if !(reading || small && more) {
            return self.write(output);
        }
        drop(output);
        self.unflushed.store(true, SeqCst);
        if !reading {
            match self.place.will_flush() {
                Some(true) => self.wake_standby(),
                Some(false) => self.flush(),
                None => self.nudge.notify_one(),
            }
        }
        true
    }

    /// Moves the pipe to the lane that will wait for the reply to a request. `others`: more replies are outstanding.
    pub fn expect_reply(self: &Arc<Self>, others: bool) {
        let change = seat::origin(|origin| {
            let here = self.place.is(seat::address(origin));
            let shared = others && !origin.is_polled() && (self.shared.load(Relaxed) || !here && !self.place.is(0));
            self.shared.store(shared, Relaxed);
            match shared {
                true => (!self.place.is(0)).then_some(None),
                false => (!here).then(|| Some(origin.clone())),
            }
        });
        if let Some(seat) = change.flatten() {
            self.seat(seat);
        }
    }

    pub(super) fn flush(self: &Arc<Self>) {
        if self.unflushed.load(SeqCst) {
            self.write(self.output.lock());
        }
    }

    fn write(self: &Arc<Self>, mut guard: parking_lot::MutexGuard<'_, Output>) -> bool {
        let output = &mut *guard;
        self.unflushed.store(false, SeqCst);
        output.held = 0;
        let mut news = false;
        while let Some(channel) =
            output.channel.as_ref().filter(|_| !output.blocked && output.written < output.bytes.len())
        {
            match channel.write(&output.bytes[output.written..]) {
                Ok(count) => output.written += count,
                Err(error) if error.kind() == Interrupted => {}
                Err(error) if error.kind() == WouldBlock => (output.blocked, news) = (true, true),
                Err(_) => (*output, news) = (Output::default(), true),
            }
        }
        if output.written * 2 >= output.bytes.len() {
            output.bytes.drain(..std::mem::take(&mut output.written));
            if output.bytes.is_empty() {
                output.bytes.shrink_to(4 * BATCH_BYTES);
            }
        }
        self.backlog.store(output.bytes.len() - output.written, Relaxed);
        let open = output.channel.is_some();
        drop(guard);
        if self.is_paused() && !self.place.is(0) {
            self.seat(None);
        } else if news {
            self.nudge.notify_one();
        }
        open
    }

    fn is_paused(&self) -> bool {
        self.backlog() > self.pause_above
    }

    /// Writes what is queued and then closes the output.
    pub fn close_output(&self) {
        self.closing.store(true, SeqCst);
        self.nudge.notify_one();
    }

    /// Resolves when the output has been closed, or the peer has closed it.
    pub async fn output_ended(&self) {
        let _ = self.output_ended.subscribe().wait_for(|ended| *ended).await;
    }

    /// Ends both directions now. What is unwritten is lost.
    pub fn abort(self: &Arc<Self>) {
        *self.output.lock() = Output::default();
        self.end_input();
    }

    /// Delivers what the peer has written so far, and reads no more.
    pub fn read_last(self: &Arc<Self>) {
        // Bounded, as a grandchild may hold the other end and go on writing.
        for _ in 0..64 {
            if self.read() == Read::Nothing {
                break;
            }
        }
        self.end_input();
    }

    fn end_input(self: &Arc<Self>) {
        self.input_ended.store(true, SeqCst);
        self.seat(None);
        let receiver = self.input.lock().receiver.take();
        if let Some(receiver) = receiver {
            receiver.ended();
        }
    }

    pub(super) fn descriptor(&self) -> Descriptor {
        self.channel.descriptor()
    }

    pub(super) fn seat(self: &Arc<Self>, seat: Option<Arc<dyn Seat>>) {
        self.place
            .set(Source::Pipe(self.clone()), || seat.filter(|_| !self.input_ended.load(SeqCst) && !self.is_paused()));
        self.nudge.notify_one();
    }

    fn wake_standby(&self) {
        if self.standby_asleep.load(SeqCst) && self.standby_asleep.swap(false, SeqCst) {
            self.nudge.notify_one();
        }
    }

    /// A host thread's turn at reading.
    pub(super) fn visit(self: &Arc<Self>) {
        self.visits.fetch_add(1, Relaxed);
        self.wake_standby();
        self.read();
    }

    fn read(self: &Arc<Self>) -> Read {
        let (mut outcome, mut ended) = (Read::Nothing, false);
        seat::reading(Source::Pipe(self.clone()), || {
            super::scope(|| {
                let mut input = self.input.lock();
                let Input { lines, buffer, receiver: Some(receiver) } = &mut *input else { return };
                // A panic costs the one message.
                let mut take = |frame: Frame<'_>| drop(catch_unwind(AssertUnwindSafe(|| receiver.frame(frame))));
                for _ in 0..READS_PER_TURN {
                    match self.channel.read(buffer) {
                        Ok(count @ 1..) => {
                            lines.feed(&buffer[..count], &mut take);
                            outcome = if count < buffer.len() { Read::Drained } else { Read::More };
                            if outcome == Read::Drained || self.is_paused() {
                                break;
                            }
                        }
                        Err(error) if error.kind() == Interrupted => {}
                        Err(error) if error.kind() == WouldBlock => break,
                        _ => {
                            lines.finish(&mut take);
                            ended = true;
                            break;
                        }
                    }
                }
            });
        });
        self.flush();
        if ended {
            self.end_input();
        }
        outcome
    }

    /// Flushes, closes the output if that is due, and returns its channel if that has no room.
    async fn tend_output(self: &Arc<Self>) -> Option<Arc<Channel>> {
        let closing = self.closing.load(SeqCst);
        {
            let mut output = self.output.lock();
            if !output.blocked {
                self.write(output);
            } else {
                // Straight to the channel, or each failed try would nudge the standby into the next.
                let output = &mut *output;
                let taken = output.channel.as_ref().map(|channel| channel.write(&output.bytes[output.written..]));
                match taken {
                    Some(Err(error)) if error.kind() == WouldBlock => {}
                    _ => {
                        output.written += taken.and_then(Result::ok).unwrap_or(0);
                        output.blocked = false;
                        self.nudge.notify_one();
                    }
                }
            }
        }
        let closed = {
            let mut output = self.output.lock();
            match output.channel.clone() {
                Some(channel) if output.blocked => return Some(channel),
                Some(_) if !closing || !output.bytes.is_empty() => return None,
                _ => output.channel.take(),
            }
        };
        if let Some(channel) = closed {
            channel.drained().await;
        }
        self.output_ended.send_if_modified(|ended| !std::mem::replace(ended, true));
        None
    }

    async fn standby(self: Arc<Self>) {
        async fn ready(watch: Option<&Watch>) {
            match watch {
                Some(watch) => watch.ready().await,
                None => std::future::pending().await,
            }
        }
        let mut readable: Option<Watch> = None;
        let mut writable: Option<Watch> = None;
        // When the current tick ends, and the visits counted at its start.
        let mut tick = None;
        loop {
            writable = match (self.tend_output().await, writable) {
                (Some(_), Some(watching)) => Some(watching),
                (Some(channel), None) => channel.watch(true).ok(),
                (None, _) => None,
            };
            let ended = self.input_ended.load(SeqCst);
            if ended && *self.output_ended.borrow() {
                return;
            }
            let (now, visits, seated) = (tokio::time::Instant::now(), self.visits.load(Relaxed), self.place.is_taken());
            let stopped = ended || self.is_paused();
            tick = match tick {
                _ if stopped || !seated => None,
                Some((end, seen)) if now < end => Some((end, seen)),
                Some((_, seen)) if seen == visits => None,
                _ => Some((now + TICK, visits)),
            };
            if stopped || tick.is_some() {
                readable = None;
            } else {
                readable = readable.or_else(|| self.channel.watch(false).ok());
                let read = self.read();
                if read != Read::Nothing && seated && self.place.is_taken() && !self.is_serving() {
                    self.seat(None);
                }
                if read == Read::More {
                    tokio::task::yield_now().await;
                    continue;
                }
                self.standby_asleep.store(seated, SeqCst);
                self.flush();
            }
            tokio::select! {
                biased;
                () = self.nudge.notified() => {}
                () = ready(readable.as_ref()) => {}
                () = ready(writable.as_ref()) => {}
                () = async { tokio::time::sleep_until(tick.map_or(now, |(end, _)| end)).await }, if tick.is_some() => {}
            }
            self.standby_asleep.store(false, SeqCst);
        }
    }

    /// A server's pipe keeps its seat while the standby reads, since its calls go to that lane all the same. A client's
    /// loses it: the thread that sent the last request may never wait again.
    fn is_serving(&self) -> bool {
        self.pause_above != usize::MAX
    }
}
