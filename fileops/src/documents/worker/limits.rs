//! The caps on a child's memory and time.

use std::io;

use rustix::process::{Resource, Rlimit};

use crate::documents::document::DocumentError;

/// On a busy machine a child may take this many times its processor time by the clock.
const CLOCK_TIME_FACTOR: u32 = 6;

/// What one child may spend.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// Memory beyond what the child inherits.
    pub(super) memory_bytes: u64,
    pub(super) processor_seconds: u32,
}

pub(super) const LIMITS: Limits = Limits {
    memory_bytes: 512 << 20,
    // Unoptimised parsers are that much slower, and a debug build should still read ordinary files.
    processor_seconds: if cfg!(debug_assertions) { 60 } else { 10 },
};

impl Limits {
    pub(super) fn clock_seconds(self) -> u32 {
        self.processor_seconds * CLOCK_TIME_FACTOR
    }

    /// Puts the limits on the calling process, which must be the child.
    pub(super) fn apply(self) -> io::Result<()> {
        lower_limit(Resource::Cpu, self.processor_seconds.into())?;
        if let Some(inherited) = address_space_in_use() {
            lower_limit(Resource::As, inherited + self.memory_bytes)?;
        }
        // A core dump of the child would hold a copy of the parent's memory, secrets included.
        lower_limit(Resource::Core, 0)?;
        #[cfg(target_os = "linux")]
        rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
        Ok(())
    }

    pub(super) fn out_of_time(self) -> DocumentError {
        DocumentError::TooLarge(format!("reading it takes more than {} s", self.processor_seconds))
    }

    pub(super) fn out_of_memory(self) -> DocumentError {
        DocumentError::TooLarge(format!("reading it takes more than {} MiB of memory", self.memory_bytes >> 20))
    }
}

fn lower_limit(resource: Resource, wanted: u64) -> io::Result<()> {
    let old = rustix::process::getrlimit(resource);
    let current = Some(old.current.map_or(wanted, |current| current.min(wanted)));
    Ok(rustix::process::setrlimit(resource, Rlimit { current, ..old })?)
}

/// The bytes of address space that this process has mapped. Only a system with Linux's `/proc` tells.
fn address_space_in_use() -> Option<u64> {
    let status = std::fs::read("/proc/self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    let size = status.lines().find_map(|line| line.strip_prefix("VmSize:"))?;
    let kibibytes: u64 = size.trim().strip_suffix(" kB")?.parse().ok()?;
    Some(kibibytes << 10)
}
