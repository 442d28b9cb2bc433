//! Hands freed memory back to the system after a burst. glibc would keep it for good.

/// A table that had room for this many was a burst.
const BURST: usize = 256;

/// Something with room for `capacity` entries has just become empty.
pub fn emptied(capacity: usize) {
    if capacity >= BURST {
        give_back();
    }
}

/// Once, a moment from now, when whatever held the memory has let go of it.
pub(super) fn give_back() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use std::sync::atomic::{AtomicBool, Ordering};
        static DUE: AtomicBool = AtomicBool::new(false);
        if !DUE.swap(true, Ordering::Relaxed) {
            let _ = super::sys::thread("ferrule-trim", || {
                std::thread::sleep(std::time::Duration::from_secs(1));
                DUE.store(false, Ordering::Relaxed);
                // SAFETY: it only releases pages that the allocator holds free.
                unsafe { libc::malloc_trim(0) };
            });
        }
    }
}
