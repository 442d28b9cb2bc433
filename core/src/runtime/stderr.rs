//! Writes to stderr from a thread of its own, so that a reader who never drains it cannot stall the wire.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Generation, sys};

/// Lines past this many that are still unwritten are dropped.
const BACKLOG: usize = 1024;

static WRITER: Mutex<Option<(Generation, SyncSender<String>)>> = Mutex::new(None);
static UNWRITTEN: AtomicUsize = AtomicUsize::new(0);

pub fn write(text: String) {
    let mut writer = WRITER.lock();
    if !writer.as_ref().is_some_and(|(generation, _)| generation.is_current()) {
        let (sender, lines) = sync_channel::<String>(BACKLOG);
        let started = sys::thread("ferrule-stderr", move || {
            for line in lines {
                // There is nowhere left to report a failure.
                let _ = std::io::stderr().write_all(line.as_bytes());
                UNWRITTEN.fetch_sub(1, Ordering::Release);
            }
        });
        std::mem::forget(std::mem::replace(&mut *writer, started.ok().map(|()| (Generation::now(), sender))));
        UNWRITTEN.store(0, Ordering::Release);
    }
    UNWRITTEN.fetch_add(1, Ordering::Release);
    if writer.as_ref().is_none_or(|(_, sender)| sender.try_send(text).is_err()) {
        UNWRITTEN.fetch_sub(1, Ordering::Release);
    }
}

/// Gives what is queued a moment to go out, before the process may end.
pub async fn flush() {
    let deadline = Instant::now() + Duration::from_millis(200);
    while UNWRITTEN.load(Ordering::Acquire) > 0 && Instant::now() < deadline {
        super::sleep(Duration::from_millis(1)).await;
    }
}
