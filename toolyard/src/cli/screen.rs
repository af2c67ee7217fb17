//! The terminal, which progress, the log and questions share.
//!
//! While a question is open nothing else is written there. It is held, and follows the answer.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use rustix::process::getpgrp;
use rustix::termios::{QueueSelector, tcflush, tcgetpgrp, tcgetwinsize};
use toolyard_mcp::{Answer, Elicitor, Form};
use toolyard_registry::{ApprovalRequest, Approver, Decision};
use unicode_width::UnicodeWidthStr;

/// The most output that waits for an answer. More than that is counted and dropped.
const MAX_HELD_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Screen {
    state: Mutex<State>,
    /// Lets one question be asked at a time, of whichever kind.
    turn_to_ask: tokio::sync::Mutex<()>,
}

/// Something to write. Whoever makes it has taken out what could drive the terminal.
pub(super) enum Output {
    /// Whole lines for stderr, without the last line break.
    Lines(String),
    /// A piece of running text for stderr, which may end in the middle of a line.
    Flow(String),
    /// A short line for stderr that the next output replaces. Only a terminal gets it.
    Status(String),
    /// Whole lines for stdout, without the last line break.
    Stdout(String),
}

#[derive(Default)]
struct State {
    line: Line,
    /// Present while a question is open.
    held: Option<Held>,
}

/// What is on the line where stderr's cursor is.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
enum Line {
    #[default]
    Empty,
    Text,
    Status {
        columns: usize,
    },
}

#[derive(Default)]
struct Held {
    outputs: Vec<Output>,
    bytes: usize,
    dropped: usize,
}

impl Screen {
    pub(super) fn show(&self, output: Output) {
        let mut state = self.state.lock();
        // A program that reads stdout may be the one that answers the question.
        let is_for_program = matches!(output, Output::Stdout(_)) && !io::stdout().is_terminal();
        match &mut state.held {
            Some(held) if !is_for_program => held.keep(output),
            _ => state.write(output),
        }
    }

    /// Leaves the cursor at the start of an empty line, for output that does not pass through here.
    pub(super) fn finish_line(&self) {
        self.state.lock().finish_line();
    }

    /// Has the approver or elicitor ask its questions on a quiet screen.
    pub(super) fn quiet_for<T: ?Sized>(self: &Arc<Self>, asker: Arc<T>) -> Arc<Undisturbed<T>> {
        Arc::new(Undisturbed { screen: Arc::clone(self), asker })
    }

    async fn while_quiet<T>(&self, question: impl Future<Output = T>) -> T {
        let _turn = self.turn_to_ask.lock().await;
        let _quiet = Quiet::begin(self);
        discard_typed_input();
        question.await
    }
}

impl State {
    /// Writes an output. A reader that has left is no reason to stop an agent, so failures are ignored.
    fn write(&mut self, output: Output) {
        let mut stderr = io::stderr();
        match output {
            Output::Lines(text) => {
                self.finish_line();
                stderr.write_all(format!("{text}\n").as_bytes()).ok();
            }
            Output::Flow(text) => {
                if self.line != Line::Text {
                    self.finish_line();
                }
                stderr.write_all(text.as_bytes()).ok();
                self.line = if text.ends_with('\n') { Line::Empty } else { Line::Text };
            }
            Output::Status(text) if stderr.is_terminal() && self.line != Line::Text => {
                self.finish_line();
                stderr.write_all(text.as_bytes()).ok();
                self.line = Line::Status { columns: text.width() };
            }
            Output::Status(_) => {}
            Output::Stdout(text) => {
                self.finish_line();
                writeln!(io::stdout(), "{text}").ok();
            }
        }
    }

    fn finish_line(&mut self) {
        let ending = match std::mem::take(&mut self.line) {
            Line::Empty => return,
            Line::Text => "\n".to_owned(),
            // Spaces erase it on any terminal, also one that takes no escape codes.
            Line::Status { columns } => format!("\r{:columns$}\r", ""),
        };
        io::stderr().write_all(ending.as_bytes()).ok();
    }
}

impl Held {
    fn keep(&mut self, output: Output) {
        let (Output::Lines(text) | Output::Flow(text) | Output::Stdout(text)) = &output else { return };
        self.bytes += text.len();
        if self.bytes <= MAX_HELD_BYTES {
            self.outputs.push(output);
        } else {
            self.dropped += 1;
        }
    }
}

/// Holds output back until it is dropped, which also happens when a question times out.
struct Quiet<'a>(&'a Screen);

impl<'a> Quiet<'a> {
    fn begin(screen: &'a Screen) -> Self {
        let mut state = screen.state.lock();
        state.finish_line();
        state.held = Some(Held::default());
        Self(screen)
    }
}

impl Drop for Quiet<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        let Held { outputs, dropped, .. } = state.held.take().unwrap_or_default();
        outputs.into_iter().for_each(|output| state.write(output));
        if dropped > 0 {
            state
                .write(Output::Lines(format!("[{dropped} more messages came during the question, and are not shown]")));
        }
    }
}

/// An approver or an elicitor whose questions nothing buries, and that nothing typed earlier can answer.
pub(super) struct Undisturbed<T: ?Sized> {
    screen: Arc<Screen>,
    asker: Arc<T>,
}

#[async_trait]
impl Approver for Undisturbed<dyn Approver> {
    async fn approve(&self, request: &ApprovalRequest) -> Decision {
        self.screen.while_quiet(self.asker.approve(request)).await
    }
}

#[async_trait]
impl Elicitor for Undisturbed<dyn Elicitor> {
    async fn elicit(&self, form: Form) -> Answer {
        self.screen.while_quiet(self.asker.elicit(form)).await
    }
}

/// Lets the log write through the screen. Each write is one whole entry.
impl Write for &Screen {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        self.show(Output::Lines(String::from_utf8_lossy(entry).trim_end().into()));
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The width of the terminal that stderr goes to, if it goes to one.
pub(super) fn columns() -> Option<usize> {
    let size = tcgetwinsize(io::stderr()).ok()?;
    (size.ws_col > 0).then_some(size.ws_col.into())
}

/// Throws away what has been typed and not read, so that it neither answers a question nor reaches the user's shell.
pub(super) fn discard_typed_input() {
    let controlling_terminal = File::open("/dev/tty").ok();
    let stdin = io::stdin();
    for terminal in controlling_terminal.iter().map(File::as_fd).chain([stdin.as_fd()]) {
        // What is typed while this is a background job is meant for another program.
        let is_in_background = tcgetpgrp(terminal).is_ok_and(|group| group != getpgrp());
        if terminal.is_terminal() && !is_in_background {
            tcflush(terminal, QueueSelector::IFlush).ok();
        }
    }
}
