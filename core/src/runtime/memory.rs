//! Large buffers, whose fresh pages cost more than filling them, and giving memory back after a burst.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

/// A table that had room for this many was a burst.
const BURST: usize = 256;
const LARGE: usize = 4 << 20;
/// Enough for a handler's result and the message that it is copied to.
const SPARES: usize = 2;

/// Only ever tried, since after a fork it may be held by a thread that is gone.
static SPARE: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// The `capacity` bytes at `start` are about to be filled. Linux gives huge pages only when asked.
#[inline]
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn about_to_fill(start: *const u8, capacity: usize) {
    #[cfg(target_os = "linux")]
    if capacity >= LARGE {
        // From the start of the page, so that the allocator's mapping is not split and can still grow in place.
        let before = start.addr() % 4096;
        // SAFETY: this advice changes no contents, whatever the range.
        unsafe { libc::madvise(start.wrapping_sub(before).cast_mut().cast(), before + capacity, libc::MADV_HUGEPAGE) };
    }
}

/// A message of `size` bytes passes through several buffers. glibc would return them to the system after each one,
/// since it keeps free memory only up to twice the largest block that it has seen freed. So it is shown a larger one.
#[inline]
pub fn note_message(size: usize) {
    static SHOWN: AtomicBool = AtomicBool::new(false);
    if cfg!(target_env = "gnu") && size >= 64 << 10 && !SHOWN.swap(true, Ordering::Relaxed) {
        drop(std::hint::black_box(Vec::<u8>::with_capacity(LARGE)));
    }
}

/// Makes room for `more` bytes, in a buffer that was [`release`]d if they are many.
#[inline]
pub fn reserve(text: &mut String, more: usize) {
    let wanted = text.len() + more;
    note_message(more);
    if more >= LARGE && text.capacity() < wanted {
        let spare = SPARE.try_lock().and_then(|mut spare| spare.extract_if(.., |one| one.capacity() >= wanted).next());
        *text = spare.unwrap_or_else(|| String::with_capacity(wanted)) + text;
        about_to_fill(text.as_ptr(), text.capacity());
    }
    text.reserve(more);
}

/// Keeps a large buffer for up to a second, in case another is needed.
#[inline]
pub fn release(mut text: String) {
    if text.capacity() >= LARGE
        && let Some(mut spare) = SPARE.try_lock().filter(|spare| spare.len() < SPARES)
    {
        text.clear();
        spare.push(text);
        give_back();
    }
}

/// The bytes of `text`, whose buffer is [`release`]d after them.
pub fn into_bytes(text: String) -> bytes::Bytes {
    struct Owner(String);
    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            self.0.as_bytes()
        }
    }
    impl Drop for Owner {
        fn drop(&mut self) {
            release(std::mem::take(&mut self.0));
        }
    }
    bytes::Bytes::from_owner(Owner(text))
}

/// Something with room for `capacity` entries has just become empty. True if that room is worth freeing.
pub fn emptied(capacity: usize) -> bool {
    (capacity >= BURST).then(give_back).is_some()
}

/// Once, a moment from now, when whatever held the memory has let go of it.
pub(super) fn give_back() {
    static DUE: AtomicBool = AtomicBool::new(false);
    if !DUE.swap(true, Ordering::Relaxed) {
        let started = super::sys::thread("ferrule-trim", || {
            std::thread::sleep(std::time::Duration::from_secs(1));
            DUE.store(false, Ordering::Relaxed);
            drop(SPARE.try_lock_for(std::time::Duration::from_secs(1)).map(|mut spare| std::mem::take(&mut *spare)));
            #[cfg(all(target_os = "linux", target_env = "gnu"))]
            // SAFETY: it only releases pages that the allocator holds free.
            unsafe {
                libc::malloc_trim(0);
            }
        });
        if started.is_err() {
            DUE.store(false, Ordering::Relaxed);
        }
    }
}
