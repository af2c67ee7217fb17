//! The local backend: a fresh bash for each script, started a moment before it is needed.

mod backend;
mod descriptors;
mod provider;
mod shells;
mod survivor_pipes;

pub(crate) use self::provider::provider;
#[cfg(all(feature = "confined", target_os = "linux"))]
pub(crate) use self::survivor_pipes::SurvivorPipes;
