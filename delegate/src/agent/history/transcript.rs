//! Keeps each project's last conversation in a file, for a later run to go on with.
//!
//! The conversation store is a record for watchers. It has neither the tools nor the signed reasoning, and it keeps
//! what a shortened conversation has dropped, so a request cannot be made from it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};
use toolyard_protocol::JsonFile;
use toolyard_registry::{BoxError, CallContext, Host};

use super::saved::Saved;
use super::state::{History, Preamble};
use crate::{conversations, private};

const VERSION: u64 = 1;

/// Where a project's last conversation is kept.
#[doc(hidden)]
pub struct Transcript {
    file: JsonFile,
    /// The conversation to go on with.
    earlier: Option<Saved>,
    has_warned: AtomicBool,
}

impl Transcript {
    /// A place for a new conversation, which replaces the last once the model has replied. There is none if the
    /// settings say that conversations are not recorded. Blocks while those past their retention are removed.
    pub fn begin(host: &Host, project: &Path) -> Option<Self> {
        let settings = conversations::settings_of(host);
        if let Some(age) = settings.retention()
            && let Err(cause) = private::remove_older_than(age, &folder(host))
        {
            tracing::debug!("old conversations could not be removed: {cause}");
        }
        settings.record.then(|| Self::of(host, project))
    }

    /// Reads the project's last conversation, or says why there is none to go on with. Blocks.
    pub fn resume(host: &Host, project: &Path) -> Result<Self, BoxError> {
        if !conversations::settings_of(host).record {
            return Err("conversations.record is off, so no conversation is kept to continue".into());
        }
        let mut transcript = Self::of(host, project);
        let path = transcript.file.path().display();
        let earlier = transcript.file.read().map_err(|cause| format!("{path} cannot be continued: {cause}"))?;
        let project = project.display();
        let missing = || format!("{project} has no conversation to continue; start one without --continue");
        transcript.earlier = Some(earlier.ok_or_else(missing)?);
        Ok(transcript)
    }

    fn of(host: &Host, project: &Path) -> Self {
        let name = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(project.as_os_str().as_bytes()));
        let file = JsonFile::new(folder(host).join(format!("project-{name}.json")), VERSION);
        Self { file, earlier: None, has_warned: AtomicBool::new(false) }
    }

    /// The conversation to go on with, if there is one.
    pub(in crate::agent) async fn earlier(&self, model: &str, context: &CallContext) -> Option<(Preamble, History)> {
        let saved = self.earlier.clone()?;
        Some(saved.restore(model, &context.tools().await, context.results()))
    }

    /// Replaces the file, with the host's secrets masked. A failure is reported once and never stops the agent.
    pub(in crate::agent) async fn save(&self, model: &str, preamble: &Preamble, history: &History, host: &Host) {
        let saved = Saved::of(model, preamble, history);
        let secrets = host.secrets();
        let file = self.file.clone();
        let writing = tokio::task::spawn_blocking(move || {
            let mut contents = serde_json::to_value(saved)?;
            secrets.mask(&mut contents);
            file.write(&contents)
        });
        if let Err(cause) = writing.await.unwrap_or_else(|cause| Err(cause.into()))
            && !self.has_warned.swap(true, Ordering::Relaxed)
        {
            tracing::warn!("the agent goes on, but its conversation is not being saved for --continue: {cause}");
        }
    }
}

fn folder(host: &Host) -> PathBuf {
    host.home().join("conversations").join("last")
}
