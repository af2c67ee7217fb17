//! Reads requests from a process in the sandbox. Each is a line: an id, a space and JSON.

use toolyard_environments::{Ending, Output, Running};
use toolyard_protocol::{ToolError, tool_error};

use super::{MAX_REQUEST_BYTES, failure};

const MAX_COMPLAINT_BYTES: usize = 1_500;

pub(super) struct Lines {
    running: Running,
    unread: Vec<u8>,
    /// How much of `unread` is known to hold no newline.
    searched: usize,
    complaint: Vec<u8>,
}

impl Lines {
    pub(super) fn new(running: Running) -> Self {
        Self { running, unread: Vec::new(), searched: 0, complaint: Vec::new() }
    }

    /// The next id and its JSON, or none once the process has ended well. Dropping the future loses nothing.
    pub(super) async fn next(&mut self) -> Result<Option<(String, Vec<u8>)>, ToolError> {
        loop {
            if let Some(offset) = memchr::memchr(b'\n', &self.unread[self.searched..]) {
                let rest = self.unread.split_off(self.searched + offset + 1);
                let mut line = std::mem::replace(&mut self.unread, rest);
                self.searched = 0;
                let id_length = line.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
                return Ok(Some((line.drain(..id_length).map(char::from).collect(), line)));
            }
            self.searched = self.unread.len();
            if self.searched > MAX_REQUEST_BYTES {
                return Err(tool_error("The script sent a request of more than 32 MiB."));
            }
            match self.running.next().await? {
                Output::Stdout(bytes) => self.unread.extend_from_slice(&bytes),
                Output::Stderr(bytes) => {
                    self.complaint.extend(bytes.iter().take(MAX_COMPLAINT_BYTES - self.complaint.len()));
                }
                Output::End(Ending::Exited(0)) => return Ok(None),
                Output::End(ending) => return Err(failure(ending, &self.complaint)),
            }
        }
    }
}
