//! Asks for approval on the terminal, whatever stdin and stdout are.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Mutex;
use toolyard_registry::{ApprovalRequest, Approver, Decision};

/// The terminal is polled, since macOS cannot wait on `/dev/tty` and a blocked read could not be given up.
const POLL: Duration = Duration::from_millis(25);
const MAX_ANSWER: usize = 100;
const CHOICES: &str = "Allow [o]nce, this kind for this [r]un, this kind [a]lways, or [d]eny? ";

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
        if !claim(&terminal) {
            return Decision::Unanswered;
        }
        let mut prompt = Prompt { terminal: &terminal, open: true };
        prompt.ask(request).await.unwrap_or(Decision::Unanswered)
    }
}

/// Drops what was typed ahead, which is no answer. A background job cannot ask: reading would suspend it.
#[expect(unsafe_code, reason = "std has no terminal control")]
fn claim(terminal: &File) -> bool {
    let descriptor = terminal.as_raw_fd();
    // SAFETY: these calls take no pointers, and the descriptor is open while it is borrowed.
    unsafe { libc::tcgetpgrp(descriptor) == libc::getpgrp() && libc::tcflush(descriptor, libc::TCIFLUSH) == 0 }
}

struct Prompt<'a> {
    terminal: &'a File,
    open: bool,
}

impl Prompt<'_> {
    async fn ask(&mut self, request: &ApprovalRequest) -> io::Result<Decision> {
        self.show(&question(request)).await?;
        loop {
            self.show(CHOICES).await?;
            if let Some(decision) = decision(&self.line().await?) {
                self.open = false;
                return Ok(decision);
            }
        }
    }

    async fn show(&mut self, text: &str) -> io::Result<()> {
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            rest = &rest[when_ready(|| self.terminal.write(rest)).await?..];
        }
        Ok(())
    }

    async fn line(&mut self) -> io::Result<String> {
        let (mut line, mut byte) = (String::new(), [0]);
        loop {
            when_ready(|| self.terminal.read(&mut byte)).await?;
            match byte {
                [b'\n' | b'\r'] => return Ok(line),
                [byte] if line.len() < MAX_ANSWER => line.push(byte.into()),
                _ => {}
            }
        }
    }
}

impl Drop for Prompt<'_> {
    fn drop(&mut self) {
        if self.open {
            _ = self.terminal.write(b"\nNo answer, so it does not run.\n");
        }
    }
}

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

/// The whole action is shown. The reason comes after it, so that a long one cannot push it off the screen.
fn question(request: &ApprovalRequest) -> String {
    let action: String = request.action.split('\n').map(|line| format!("  | {}\n", visible(line))).collect();
    let [agent, reason, key] = [&request.agent, &request.reason, &request.key].map(|text| visible(text));
    format!("\nAgent {agent} wants to run:\n{action}This needs approval ({key}): {reason}.\n")
}

/// Spells out what could move the cursor, reorder the text or hide in it.
fn visible(text: &str) -> String {
    let is_hidden = |character: char| {
        character.is_control()
            || matches!(character, '\u{61C}' | '\u{200B}'..='\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2060}'..='\u{206F}' | '\u{FEFF}')
    };
    text.chars()
        .map(|character| if is_hidden(character) { character.escape_default().to_string() } else { character.into() })
        .collect()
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
        let shown = "\nAgent main wants to run:\n  | a\\r\\u{1b}[2K\\u{9b}界\\u{202e}\n  | b\nThis needs approval (teeth): it bites.\n";
        assert_eq!(question(&request), shown);
    }
}
