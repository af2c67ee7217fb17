//! Runs a command in the foreground, on a terminal or a pipe at which nobody sits.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use toolyard_protocol::Secrets;

use crate::shell::execution::{Execution, StateChanges};
use crate::shell::output::{Device, Display, Excerpt, Form, Transcript};
use crate::shell::script::Way;
use crate::shell::unattended;
use crate::{Ending, Error, Outcome, Output, Script, Shell, Stdin, StdinWriter};

/// Ctrl-D.
pub(crate) const END_OF_INPUT: u8 = 4;
const END_OF_INPUT_INTERVAL: Duration = Duration::from_millis(500);
const START_POLL_INTERVAL: Duration = Duration::from_millis(20);
pub(crate) const STATE_TOO_LARGE: &str =
    "\n[The shell's state passed 4 MiB, so this command's changes to it were not kept.]";

/// How the output of a foreground command is to be shown.
#[derive(Clone, Default)]
pub(crate) struct Presentation {
    pub(crate) form: Form,
    pub(crate) secrets: Arc<Secrets>,
    /// A limit on the output's estimated tokens, beside the configured one on its characters.
    pub(crate) max_tokens: Option<usize>,
}

/// A foreground command that has started. Dropping it before its end kills it.
pub(crate) struct Foreground {
    execution: Execution,
    typist: Option<Typist>,
    display: Display,
    transcript: Transcript,
    presentation: Presentation,
    times_out_at: Option<Instant>,
    /// What the command showed when its time ran out. A program that is being killed may print more, or clear it.
    view_at_timeout: Option<View>,
}

/// What a command shows at one moment.
#[derive(Clone)]
pub(crate) struct View {
    pub(crate) last_lines: String,
    pub(crate) is_full_screen: bool,
}

/// The task that types on a foreground terminal.
pub(crate) type Typist = AbortOnDropHandle<()>;

/// A foreground command that is to run on as a job.
pub(crate) struct HandedOver {
    pub(crate) execution: Execution,
    pub(crate) typist: Option<Typist>,
    pub(crate) display: Display,
    /// All the output so far, for the result of the call.
    pub(crate) shown: Excerpt,
}

impl Shell {
    /// Runs a command as a terminal would, and keeps what it changes for later commands.
    ///
    /// Nobody can type for the command, so it finds no editor and no pager that would wait for a key.
    pub async fn execute(&self, script: Script) -> Result<Outcome, Error> {
        let mut command = Foreground::start(self, script, Presentation::default()).await?;
        let ending = command.read_to_end().await?;
        Ok(command.finish(ending).await)
    }
}

impl Foreground {
    pub(crate) async fn start(shell: &Shell, mut script: Script, presentation: Presentation) -> Result<Self, Error> {
        script.fit_to(Way::Execute);
        let device = Device::of(&script);
        let needs_typist = script.pty && matches!(script.stdin, Stdin::Empty);
        let overrides = unattended::overrides(shell, &script);
        script.prelude += &unattended::stand_ins(&script);
        let timeout = script.timeout;
        let mut execution = shell.begin(script, overrides).await?;
        let mut display = Display::new(device, presentation.form, Arc::clone(&presentation.secrets));
        let keyboard = if needs_typist { execution.take_stdin() } else { None };
        let typist =
            keyboard.map(|keyboard| AbortOnDropHandle::new(tokio::spawn(keep_typing(keyboard, display.answers()))));
        Ok(Self {
            execution,
            typist,
            display,
            transcript: Transcript::new(shell),
            presentation,
            times_out_at: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            view_at_timeout: None,
        })
    }

    /// Reads the command's output until it ends.
    pub(crate) async fn read_to_end(&mut self) -> Result<Ending, Error> {
        loop {
            let output = self.execution.next().await?;
            if let Some(ending) = self.receive(output, |_| {}).await {
                return Ok(ending);
            }
        }
    }

    /// Reads the command's output until it ends, or returns `None` if it is still running at the deadline.
    /// `keep` is given the text as it settles, for the job that the command may become.
    pub(crate) async fn read_until(
        &mut self,
        deadline: Instant,
        mut keep: impl FnMut(&str),
    ) -> Result<Option<Ending>, Error> {
        // A job needs a process id, so the deadline does not count until the command's shell has printed that.
        while Instant::now() < deadline || self.execution.pid().is_none() {
            let next_look = deadline.max(Instant::now() + START_POLL_INTERVAL);
            let Ok(output) = timeout_at(next_look, self.execution.next()).await else { continue };
            if let Some(ending) = self.receive(output?, &mut keep).await {
                return Ok(Some(ending));
            }
        }
        Ok(None)
    }

    async fn receive(&mut self, output: Output, keep: impl FnOnce(&str)) -> Option<Ending> {
        match output {
            Output::Stdout(bytes) | Output::Stderr(bytes) => {
                if self.view_at_timeout.is_none() && self.times_out_at.is_some_and(|at| Instant::now() >= at) {
                    self.view_at_timeout = Some(self.view_at_timeout());
                }
                let settled = self.display.push(&bytes);
                keep(&settled);
                self.transcript.push(&settled).await;
                if self.display.is_drawing() {
                    // A flood of frames would otherwise keep other calls off this thread.
                    tokio::task::yield_now().await;
                }
                None
            }
            Output::End(ending) => Some(ending),
        }
    }

    /// What a command that has timed out showed at that moment.
    pub(crate) fn view_at_timeout(&self) -> View {
        let current = || View { last_lines: self.display.last_lines(), is_full_screen: self.display.is_full_screen() };
        self.view_at_timeout.clone().unwrap_or_else(current)
    }

    /// Whether the command has overwritten or erased some of its text.
    pub(crate) fn has_dropped_frames(&self) -> bool {
        self.display.erased_characters() > 0
    }

    /// Keeps what the ended command changed in the shell's state, and returns its result.
    pub(crate) async fn finish(mut self, ending: Ending) -> Outcome {
        self.transcript.push(&self.display.finish()).await;
        let frames_dropped = self.has_dropped_frames();
        let kill_failure = self.execution.kill_failure().cloned();
        if self.execution.finish().await == StateChanges::TooLarge {
            self.transcript.push(STATE_TOO_LARGE).await;
        }
        let Excerpt { text: output, omitted_chars, saved_to } = excerpt(self.transcript, &self.presentation).await;
        Outcome { output, ending, omitted_chars, saved_to, frames_dropped, kill_failure }
    }

    /// Ends the call's part in a command that is still running.
    pub(crate) async fn hand_over(mut self) -> HandedOver {
        self.transcript.push(&self.display.live()).await;
        let shown = excerpt(self.transcript, &self.presentation).await;
        HandedOver { execution: self.execution, typist: self.typist, display: self.display, shown }
    }
}

async fn excerpt(transcript: Transcript, presentation: &Presentation) -> Excerpt {
    let mut excerpt = transcript.finish(presentation.max_tokens).await;
    if presentation.form == Form::Seen {
        excerpt.text.truncate(excerpt.text.trim_end_matches('\n').len());
    }
    excerpt
}

/// Types the terminal's answers to the program's queries. A terminal has no lasting end of input, so it also types
/// Ctrl-D at intervals, for each program that waits for a key.
async fn keep_typing(mut keyboard: StdinWriter, mut answers: mpsc::Receiver<String>) {
    let mut ticks = interval_at(Instant::now() + END_OF_INPUT_INTERVAL, END_OF_INPUT_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let keys = tokio::select! {
            Some(answer) = answers.recv() => answer.into_bytes(),
            _ = ticks.tick() => vec![END_OF_INPUT],
        };
        if keyboard.write_all(&keys).await.is_err() || keyboard.flush().await.is_err() {
            // Dropping the keyboard could hang up the terminal before its last output is read.
            return std::future::pending().await;
        }
    }
}
