//! Moves files and folders into and out of a sandbox, byte for byte and in little memory.
//!
//! Invariants:
//! - Whatever arrives is kept under a temporary name until all of it is there, on either side.
//! - What comes back is untrusted. It cannot write outside its target or through a link.
//! - A transfer has no time limit, but it fails if nothing moves for `terminal.timeout` seconds.
//!
//! ```
//! use toolyard_environments::{Pool, Settings, Setup};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let home = tempfile::tempdir()?;
//! # let path = home.path().join("made/in.bin").display().to_string();
//! let pool = Pool::new(Setup::new(Settings::default(), home.path(), std::env::vars().collect()))?;
//! let transfer = pool.shell("default", "grader").await?.transfer();
//! transfer.write(&b"\0\xff"[..], &path).await?;
//! assert_eq!(transfer.read(&path).await?.into_bytes().await?, b"\0\xff");
//! pool.shutdown().await;
//! # Ok(())
//! # }
//! ```

mod download;
pub(crate) mod error;
mod handle;
mod host_files;
mod pace;
mod pack;
mod staging;
mod unfinished;
mod unpack;
mod upload;

pub use self::download::Download;
pub use self::error::{FileError, FileFault};
pub use self::handle::Transfer;
pub use self::pace::{Kind, Transferred};
