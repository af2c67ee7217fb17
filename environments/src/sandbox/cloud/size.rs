//! How large a cloud sandbox is. The services tell a reservation, which a sandbox may exceed, from a cap.

use crate::{SandboxSpec, Settings};

/// How much of one resource a sandbox gets. It is always reserved.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Share<T> {
    pub(crate) amount: T,
    pub(crate) is_capped: bool,
}

/// A sandbox's shares. `None` leaves one to the service's default.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Size {
    pub(crate) cores: Option<Share<f64>>,
    pub(crate) memory_mb: Option<Share<u64>>,
}

impl Size {
    pub(super) fn of(spec: &SandboxSpec, settings: &Settings) -> Self {
        let cores = spec.millicpus.map(|millicpus| f64::from(millicpus.max(1)) / 1_000.0);
        let memory_mb = spec.memory_mb.map(|megabytes| megabytes.max(1));
        Self {
            cores: share(cores, settings.container_cpu, settings),
            memory_mb: share(memory_mb, settings.container_memory, settings),
        }
    }
}

/// What a workspace asks for is always a cap. A setting of 0 asks for nothing.
fn share<T: Default + PartialOrd>(asked: Option<T>, configured: T, settings: &Settings) -> Option<Share<T>> {
    match asked {
        Some(amount) => Some(Share { amount, is_capped: true }),
        None if configured > T::default() => Some(Share { amount: configured, is_capped: settings.cloud_hard_limits }),
        None => None,
    }
}
