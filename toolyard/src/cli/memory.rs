//! Tunes the allocator for a program that does nearly all its work on one thread.

/// glibc would keep a heap for each helper thread, and stop returning large blocks once it has freed one.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "only libc can tune its allocator")]
pub(super) fn keep_the_heap_small() {
    // SAFETY: mallopt takes no pointers, and no other thread exists yet.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 512 << 10);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn keep_the_heap_small() {}
