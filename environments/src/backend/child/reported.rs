//! A process that another has started on this one's behalf, and whose exit code that other reports on a pipe.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

/// Waits for the line with the exit code. It is written at once, so dropping the future loses nothing.
pub(super) async fn wait(report: &mut Receiver) -> io::Result<ExitStatus> {
    let mut line = [0; 8];
    let length = report.read(&mut line).await?;
    let code = String::from_utf8_lossy(&line[..length]).trim().parse::<u8>();
    let code = code.map_err(|_| io::Error::other("the command's parent shell was killed"))?;
    // A wait status has the code in its second byte.
    Ok(ExitStatus::from_raw(i32::from(code) << 8))
}
