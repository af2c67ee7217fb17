//! How a guard looks at the files where a command would run.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use async_trait::async_trait;

use crate::failure::BoxError;

/// The file system that a command would see.
#[doc(hidden)]
#[async_trait]
pub trait Site: Send + Sync {
    /// Names the machine or service, in the same way in every run.
    fn machine(&self) -> String;

    /// The project's folder as a command names it, if there is a project and the command can reach it.
    fn project(&self) -> Option<String>;

    /// Runs a bash script that only reads, with these arguments and none of the agent's state, and returns its stdout.
    async fn look(&self, script: &str, arguments: &[String]) -> Result<Vec<u8>, BoxError>;
}

/// A [`Site`] that a plain description of a command can hold. Two are equal if they are the same one.
#[derive(Clone)]
pub(crate) struct SharedSite(pub(crate) Arc<dyn Site>);

// A site is only ever read, so a panic cannot leave it half changed.
impl UnwindSafe for SharedSite {}
impl RefUnwindSafe for SharedSite {}

impl PartialEq for SharedSite {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for SharedSite {}

impl fmt::Debug for SharedSite {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Site").field(&self.0.machine()).finish()
    }
}
