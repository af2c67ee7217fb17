//! Tunes glibc's allocator, which by default keeps a heap for each thread and is slow to give memory back.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc {
    use libc::{M_ARENA_MAX, M_MMAP_THRESHOLD, M_TRIM_THRESHOLD, c_int};

    /// Keeps one heap, and returns large blocks to the system as soon as they are freed.
    pub(in crate::cli) fn tune_for_one_thread() {
        set(M_ARENA_MAX, 1);
        set(M_MMAP_THRESHOLD, 256 << 10);
        set(M_TRIM_THRESHOLD, 512 << 10);
    }

    /// Keeps a heap for each processor, where glibc would allow eight, which short-lived helper threads then fill.
    pub(in crate::cli) fn tune_for_many_threads() {
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        set(M_ARENA_MAX, processors.try_into().unwrap_or(c_int::MAX));
    }

    #[expect(unsafe_code, reason = "only libc can tune its allocator")]
    fn set(parameter: c_int, value: c_int) {
        // SAFETY: mallopt takes no pointers, and the program calls this before it starts a second thread.
        unsafe { libc::mallopt(parameter, value) };
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(super) use glibc::{tune_for_many_threads, tune_for_one_thread};

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn tune_for_one_thread() {}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn tune_for_many_threads() {}
