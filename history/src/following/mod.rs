//! Follows the calls of a runtime, so that the tracker knows whose each change is.

mod calls;
mod coverage;
mod follower;
mod news;
mod warnings;

pub use self::coverage::WithoutUndo;
pub(crate) use self::follower::job_started_by;
pub use self::follower::{Follower, Sight};
