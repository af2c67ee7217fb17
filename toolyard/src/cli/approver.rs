//! Asks for approval on the terminal, whatever stdin and stdout are.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rustix::process::getpgrp;
use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};
use tokio::sync::Mutex;
use toolyard_registry::{ApprovalRequest, Approver, Decision};

use super::visible::{quoted_block, visible};

/// How often the terminal is read. It is polled, since macOS cannot wait on `/dev/tty` and a blocked read could not be
/// given up.
const POLL: Duration = Duration::from_millis(25);
const MAX_ANSWER_BYTES: usize = 100;
const CHOICES: &str = "Allow [o]nce, for this [r]un, [a]lways, or [d]eny? ";

/// The approver, if there is a terminal to ask on.
pub(super) fn on_terminal() -> Option<Arc<dyn Approver>> {
    let terminal = File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open("/dev/tty").ok()?;
    Some(Arc::new(Terminal(Mutex::new(terminal))))
}

struct Terminal(Mutex<File>);

#[async_trait]
impl Approver for Terminal {
    async fn approve(&self, request: &ApprovalRequest) -> Decision {
        let terminal = self.0.lock().await;
        if !is_in_foreground(&terminal) {
            return Decision::Unanswered;
        }
        // What was typed before the question appeared is no answer to it.
        if tcflush(&*terminal, QueueSelector::IFlush).is_err() {
            return Decision::Unanswered;
        }
        let mut prompt = Prompt { terminal: &terminal, is_answered: false };
        prompt.ask(request).await.unwrap_or(Decision::Unanswered)
    }
}

/// Whether this process has the terminal. A shell's background job does not, and reading would suspend it.
fn is_in_foreground(terminal: &File) -> bool {
    tcgetpgrp(terminal).is_ok_and(|group| group == getpgrp())
}

/// One question on the terminal. If it is dropped unanswered, it says so.
struct Prompt<'a> {
    terminal: &'a File,
    is_answered: bool,
}

impl Prompt<'_> {
    async fn ask(&mut self, request: &ApprovalRequest) -> io::Result<Decision> {
        self.show(&question(request)).await?;
        loop {
            self.show(CHOICES).await?;
            if let Some(decision) = decision(&self.line().await?) {
                self.is_answered = true;
                return Ok(decision);
            }
        }
    }

    async fn show(&mut self, text: &str) -> io::Result<()> {
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            let written = when_ready(|| self.terminal.write(rest)).await?;
            rest = &rest[written..];
        }
        Ok(())
    }

    async fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        let mut byte = [0];
        loop {
            when_ready(|| self.terminal.read(&mut byte)).await?;
            match byte {
                [b'\n' | b'\r'] => return Ok(line),
                [byte] if line.len() < MAX_ANSWER_BYTES => line.push(byte.into()),
                _ => {}
            }
        }
    }
}

impl Drop for Prompt<'_> {
    fn drop(&mut self) {
        if !self.is_answered {
            _ = self.terminal.write(b"\nNo answer, so it does not run.\n");
        }
    }
}

/// Repeats a read or a write until the terminal takes it.
async fn when_ready(mut transfer: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match transfer() {
            Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                tokio::time::sleep(POLL).await;
            }
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            done => return done,
        }
    }
}

/// Words the question. The whole action is shown, and the reason after it, so that a long action cannot push the reason
/// off the screen.
fn question(request: &ApprovalRequest) -> String {
    let action = quoted_block(&request.action);
    let [agent, reason, key] = [&request.agent, &request.reason, &request.key].map(|text| visible(text));
    format!("\nAgent {agent} wants to run:\n{action}This needs approval ({key}): {reason}.\n")
}

fn decision(answer: &str) -> Option<Decision> {
    Some(match answer.trim().to_lowercase().as_str() {
        "o" | "once" | "y" | "yes" => Decision::Once,
        "r" | "run" | "s" | "session" => Decision::Session,
        "a" | "always" => Decision::Always,
        "" | "d" | "deny" | "n" | "no" => Decision::Deny,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_cannot_redraw_the_question() {
        let request = ApprovalRequest::new("main", "a\r\u{1b}[2K\u{9b}界\u{202E}\nb", "it bites", "teeth");
        let shown = "\nAgent main wants to run:\n  | a\\r\\u{1b}[2K\\u{9b}界\\u{202e}\n  | b\n\
                     This needs approval (teeth): it bites.\n";
        assert_eq!(question(&request), shown);
    }
}
