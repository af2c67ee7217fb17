//! Reads requests from a process in the sandbox. Each is a line: an id, a space and JSON.

use toolyard_environments::{Ending, Error, Output, Running};
use toolyard_protocol::{ErrorKind, ToolError, tool_error};

use super::folder::failure;
use super::interface::MAX_REQUEST_BYTES;

const MAX_COMPLAINT_BYTES: usize = 1_500;

/// One request as it was read.
pub(super) struct Line {
    /// Hexadecimal digits that pair the request with its answer. Nothing else is taken, so it is safe in a command.
    pub(super) id: String,
    pub(super) json: Vec<u8>,
}

impl Line {
    fn parse(mut line: Vec<u8>) -> Self {
        let id_length = line.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
        let id = line.drain(..id_length).map(char::from).collect();
        Self { id, json: line }
    }
}

pub(super) struct Lines {
    running: Running,
    unread: Vec<u8>,
    /// How much of `unread` is known to hold no newline.
    searched: usize,
    /// The start of the process's stderr, to explain its failure.
    complaint: Vec<u8>,
}

impl Lines {
    pub(super) fn new(running: Running) -> Self {
        Self { running, unread: Vec::new(), searched: 0, complaint: Vec::new() }
    }

    /// Returns the next request, or `None` once the process has ended well. Dropping the future loses nothing.
    pub(super) async fn next(&mut self) -> Result<Option<Line>, ToolError> {
        loop {
            if let Some(offset) = memchr::memchr(b'\n', &self.unread[self.searched..]) {
                let rest = self.unread.split_off(self.searched + offset + 1);
                let line = std::mem::replace(&mut self.unread, rest);
                self.searched = 0;
                return Ok(Some(Line::parse(line)));
            }
            self.searched = self.unread.len();
            if self.searched > MAX_REQUEST_BYTES {
                return Err(
                    tool_error("The script sent a request of more than 32 MiB.").with_kind(ErrorKind::LimitReached)
                );
            }
            match self.running.next().await.map_err(Error::into_tool_error)? {
                Output::Stdout(bytes) => self.unread.extend_from_slice(&bytes),
                Output::Stderr(bytes) => {
                    let room = MAX_COMPLAINT_BYTES - self.complaint.len();
                    self.complaint.extend(bytes.iter().take(room));
                }
                Output::End(Ending::Exited(0)) => return Ok(None),
                Output::End(ending) => return Err(failure(ending, &self.complaint)),
            }
        }
    }
}
