//! The built-in backends. Each but the local one is a Cargo feature.

#[cfg(feature = "apptainer")]
pub(crate) mod apptainer;
pub(crate) mod catalog;
#[cfg(all(feature = "confined", target_os = "linux"))]
pub(crate) mod confined;
#[cfg(feature = "daytona")]
pub(crate) mod daytona;
#[cfg(feature = "docker")]
pub(crate) mod docker;
#[cfg(feature = "kubernetes-unversioned")]
pub(crate) mod kubernetes;
pub(crate) mod local;
#[cfg(feature = "modal")]
pub(crate) mod modal;
#[cfg(feature = "ssh")]
pub(crate) mod ssh;
