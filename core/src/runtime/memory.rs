//! Two things that Linux and glibc do only when asked: huge pages for a large buffer, and taking freed memory back.

/// A table that had room for this many was a burst.
const BURST: usize = 256;

/// The `capacity` bytes at `start` are about to be filled. Faulting them in a page at a time would cost more than that.
#[inline]
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn about_to_fill(start: *const u8, capacity: usize) {
    #[cfg(target_os = "linux")]
    if capacity >= 4 << 20 {
        // From the start of the page, so that the allocator's mapping is not split and can still grow in place.
        let before = start.addr() % 4096;
        // SAFETY: this advice changes no contents, whatever the range.
        unsafe { libc::madvise(start.wrapping_sub(before).cast_mut().cast(), before + capacity, libc::MADV_HUGEPAGE) };
    }
}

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
