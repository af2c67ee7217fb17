//! Runs a command whose stdout and stderr are wanted as two texts.

use std::sync::Arc;

use toolyard_protocol::Secrets;

use crate::shell::execution::exports_of;
use crate::shell::output::{Device, Display, Form, Transcript};
use crate::shell::unattended;
use crate::{Ending, Error, Output, Script, Shell};

/// What a command printed on each stream, as a person would see it, and how it ended.
pub(crate) struct OutputApart {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    pub(crate) ending: Ending,
    /// After a timeout or a cancellation, why some of the command's processes may still be running.
    pub(crate) kill_failure: Option<Error>,
}

impl Shell {
    /// Runs a command at which nobody can type. A shell reports its changes on stderr, which is the command's own here,
    /// so they are not kept.
    pub(crate) async fn execute_apart(&self, mut script: Script, secrets: Arc<Secrets>) -> Result<OutputApart, Error> {
        script.prelude += &unattended::stand_ins(&script);
        script.prelude += &exports_of(&unattended::overrides(self, &script));
        let device = Device::of(&script);
        let new_stream = || Stream {
            display: Display::new(device, Form::Seen, Arc::clone(&secrets)),
            transcript: Transcript::new(self),
        };
        let mut stdout = new_stream();
        let mut stderr = new_stream();

        let mut running = self.start(script).await.inspect_err(|cause| self.lease.note_told(cause))?;
        let ending = loop {
            match running.next().await? {
                Output::Stdout(bytes) => stdout.push(&bytes).await,
                Output::Stderr(bytes) => stderr.push(&bytes).await,
                Output::End(ending) => break ending,
            }
        };
        let kill_failure = running.kill_failure().cloned();
        Ok(OutputApart { stdout: stdout.finish().await, stderr: stderr.finish().await, ending, kill_failure })
    }
}

/// One of a command's two streams on its way to a text.
struct Stream {
    display: Display,
    transcript: Transcript,
}

impl Stream {
    async fn push(&mut self, bytes: &[u8]) {
        let settled = self.display.push(bytes);
        self.transcript.push(&settled).await;
    }

    async fn finish(mut self) -> String {
        self.transcript.push(&self.display.finish()).await;
        self.transcript.finish(None).await.text
    }
}
