//! One agent's handle on a job.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use super::event::{JobEnd, KillReason};
use super::log::{Page, Tail};
use super::output::{Bookmark, NewOutput};
use super::record::Record;
use super::shared::SharedJob;
use crate::Error;
use crate::shell::output::{Device, Form};

/// A talkative job's output is searched no more often than this.
const SEARCH_INTERVAL: Duration = Duration::from_millis(10);

/// A background job, as one agent sees it. Dropping the handle leaves the job running.
///
/// The waits have no deadline of their own and lose nothing if they are dropped, so put them under a timeout.
#[derive(Clone)]
pub struct Job {
    shared: Arc<SharedJob>,
    /// The agent whose looks this handle counts.
    agent: String,
}

impl Job {
    pub(super) fn new(shared: Arc<SharedJob>, agent: &str) -> Self {
        Self { shared, agent: agent.to_owned() }
    }

    /// The job's id, which is unique and survives a restart.
    pub fn id(&self) -> &str {
        &self.shared.record.id
    }

    /// The bash source that the job runs.
    pub fn command(&self) -> &str {
        &self.shared.record.command
    }

    /// The id of the job's shell in its sandbox.
    pub fn pid(&self) -> u32 {
        self.shared.record.pid
    }

    /// How the job ended, or `None` while it runs.
    pub fn end(&self) -> Option<JobEnd> {
        self.shared.conclusion().map(|conclusion| conclusion.end)
    }

    /// Waits for the job to end.
    pub async fn wait(&self) -> JobEnd {
        self.shared.ended.cancelled().await;
        self.end().unwrap_or(JobEnd::Lost)
    }

    /// Waits until the output that this agent has not seen holds `text`. Returns false if the job ends without that.
    pub async fn wait_for_text(&self, text: &str) -> bool {
        let search = self.shared.output().begin_search(&self.agent, text);
        self.wait_until(|| self.shared.output().has_found(&self.agent, &search)).await
    }

    /// Returns what the job has printed since this agent last looked, and counts that as seen.
    pub fn read_new(&self) -> NewOutput {
        self.shared.note_result_read();
        let mut output = self.shared.output();
        let new = output.unseen_by(&self.agent);
        output.mark_seen_by(&self.agent);
        new
    }

    /// The rows of the job's screen as they look now, or `None` if the job is not on a terminal.
    pub fn screen(&self) -> Option<String> {
        (self.shared.device == Device::Terminal).then(|| self.shared.output().screen())
    }

    /// Writes to the job's stdin. It fails if the job has none, or reads nothing for 10 s.
    pub async fn write(&self, bytes: &[u8]) -> Result<(), Error> {
        self.shared.input.write(bytes).await
    }

    /// Sends the job the end of its input.
    pub async fn close_input(&self) -> Result<(), Error> {
        self.shared.input.close().await
    }

    /// Kills the job, or what it left running if it has ended. An error means that some of that may still be running.
    pub async fn kill(&self) -> Result<(), Error> {
        self.kill_for(KillReason::Requested).await
    }

    pub(super) async fn kill_for(&self, reason: KillReason) -> Result<(), Error> {
        if self.end().is_none() {
            self.shared.request_kill(reason);
            if self.wait().await == JobEnd::Killed {
                return Ok(());
            }
        }
        self.shared.kill_survivors().await
    }

    pub(crate) fn record(&self) -> &Record {
        &self.shared.record
    }

    /// The seconds from the job's start to its end, or to now.
    pub(crate) fn uptime_seconds(&self) -> i64 {
        let until = self.shared.conclusion().map_or_else(Timestamp::now, |conclusion| conclusion.at);
        (until.as_second() - self.shared.record.started_at).max(0)
    }

    pub(crate) fn kill_reason(&self) -> KillReason {
        self.shared.kill_reason()
    }

    /// What more is known of the job's end: why its kill failed, or that it ran out of memory.
    pub(crate) fn explanation_of_end(&self) -> Option<String> {
        self.shared.conclusion()?.explanation
    }

    /// What the Enter key sends to this job.
    pub(crate) fn enter_key(&self) -> char {
        match self.shared.device {
            Device::Terminal => '\r',
            Device::Pipe => '\n',
        }
    }

    pub(crate) fn form(&self) -> Form {
        self.shared.output().form()
    }

    pub(crate) fn tail(&self, max_chars: usize) -> Tail {
        self.shared.output().tail(max_chars)
    }

    /// `limit` lines from the line `offset`, or else the last ones.
    pub(crate) fn page(&self, offset: Option<usize>, limit: usize) -> Page {
        self.shared.output().page(offset, limit)
    }

    /// Returns what this agent has not seen, and leaves it unseen.
    pub(crate) fn peek_new(&self) -> NewOutput {
        self.shared.output().unseen_by(&self.agent)
    }

    /// Counts the unseen output as seen if a page or a screen that the agent is given holds all of it.
    pub(crate) fn note_shown(&self, shown: &str) {
        let mut output = self.shared.output();
        let new = output.unseen_by(&self.agent);
        if new.lost_bytes == 0 && shown.trim_end().ends_with(new.text.trim_end()) {
            output.mark_seen_by(&self.agent);
        }
    }

    pub(crate) fn bookmark(&self) -> Bookmark {
        self.shared.output().bookmark()
    }

    /// What the job's terminal shows by itself of the keys that are typed. A pipe shows nothing.
    pub(crate) fn echo_of(&self, typed: &str) -> String {
        match (self.shared.device, self.form()) {
            (Device::Pipe, _) => String::new(),
            (Device::Terminal, Form::Seen) => typed.replace('\r', "\n"),
            (Device::Terminal, Form::Raw) => typed.replace('\r', "\n").replace('\n', "\r\n"),
        }
    }

    /// Waits until the job has printed `text` since `before`, apart from `echo`. Returns false if it ends without that.
    pub(crate) async fn wait_for_text_after_echo(&self, text: &str, before: &Bookmark, echo: &str) -> bool {
        self.wait_until(|| without_echo(&self.shared.output().since(before).text, echo).contains(text)).await
    }

    /// Waits until the job has printed more since `before` than `echo`, or has ended.
    pub(crate) async fn wait_for_answer(&self, before: &Bookmark, echo: &str) {
        self.wait_until(|| !echo.starts_with(&self.shared.output().since(before).text)).await;
    }

    /// Waits until the job has printed nothing for the time of `pause`, or has ended.
    pub(crate) async fn wait_for_pause(&self, pause: Duration) {
        let mut changes = self.shared.changes();
        while self.end().is_none() && timeout(pause, changes.changed()).await.is_ok() {}
    }

    /// Waits until a condition on the output holds. Returns false if the job ends without that.
    async fn wait_until(&self, holds: impl Fn() -> bool) -> bool {
        let mut changes = self.shared.changes();
        loop {
            // The end is read first, so that the check covers the job's last output.
            let has_ended = self.end().is_some();
            if holds() {
                return true;
            }
            if has_ended {
                return false;
            }
            _ = changes.changed().await;
            sleep(SEARCH_INTERVAL).await;
        }
    }
}

/// Removes each line of the echo from the output. The first opens the output, and a line editor puts its prompt before
/// each of the others. Output that opens in another way comes from a terminal whose echo is off.
fn without_echo(output: &str, echo: &str) -> String {
    let mut echoed_lines = echo.split_inclusive('\n').peekable();
    let first_line = echoed_lines.peek().copied().unwrap_or_default();
    if first_line.starts_with(output) {
        return String::new();
    }
    if !output.starts_with(first_line) {
        return output.to_owned();
    }
    let mut printed = String::new();
    for line in output.split_inclusive('\n') {
        let echoed = echoed_lines.next_if(|echoed| line.ends_with(echoed) || echoed.starts_with(line));
        let echoed_bytes = echoed.map_or(0, str::len);
        printed.push_str(&line[..line.len().saturating_sub(echoed_bytes)]);
    }
    printed
}

impl fmt::Debug for Job {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Job").field("id", &self.id()).field("end", &self.end()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_echo_is_removed() {
        assert_eq!(without_echo("echo do", "echo done\n"), "");
        assert_eq!(without_echo("hi\nhi\n", "hi\n"), "hi\n");
        assert_eq!(without_echo("a = 1\n>>> a + 1\n2\n", "a = 1\na + 1\n"), ">>> 2\n");
        assert_eq!(without_echo("got hi\n", "hi\n"), "got hi\n");
    }
}
