//! Lets `toolyard jobs` list, follow and end the jobs of another process.
//!
//! Only the process that owns a job has the connection to its sandbox, so it is asked to do the work, and that is the
//! same on every backend. From its first job on, it listens on a Unix socket in `running/` under the home folder.

mod client;
mod server;
mod socket;
mod wire;

pub use self::client::{JobNews, OtherJobs};
pub use self::wire::JobSummary;
