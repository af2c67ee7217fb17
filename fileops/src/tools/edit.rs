//! The course of every change: fetch, lock, plan on the host, commit.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;
use toolyard_environments::Shell;
use toolyard_protocol::{Secrets, ToolError, tool_error};
use toolyard_registry::CallContext;

use super::page::CLIP_MARK;
use super::{Files, compute};
use crate::formats::text::{self, Format};
use crate::policy::Policy;
use crate::remote::{self, CommitError, Kind, MAX_FILE_BYTES, Snapshot, Step};
use crate::{Extent, FileKey, FileLock, Fingerprint};

/// How often an edit is planned afresh when its file changes under it.
const MAX_ATTEMPTS: usize = 16;

/// The files of one change, as they are while it holds their locks.
pub(super) struct Site {
    pub(super) snapshots: Vec<Snapshot>,
    pub(super) policy: Policy,
    files: Files,
    agent: String,
    environment: String,
    secrets: Arc<Secrets>,
}

/// What to do, and what to answer once it is done.
#[derive(Default)]
pub(super) struct Plan {
    pub(super) steps: Vec<Step>,
    pub(super) reply: Value,
    /// A file whose whole content the agent knows afterwards, having typed it.
    pub(super) authored: Option<(String, Fingerprint)>,
}

pub(super) struct Done {
    pub(super) reply: Value,
    pub(super) made_directories: bool,
}

impl Files {
    /// `planner` gets one snapshot for each path. `input_bytes` is the size of what it will work from besides.
    pub(super) async fn edit(
        &self,
        context: &CallContext,
        paths: &[String],
        input_bytes: usize,
        planner: impl Fn(&Site) -> Result<Plan, ToolError> + Send + Sync + 'static,
    ) -> Result<Done, ToolError> {
        if input_bytes > 2 * MAX_FILE_BYTES {
            return Err(tool_error("The edit is over 32 MiB. Make it in parts, or in the terminal."));
        }
        let shell = self.pool.shell_for(context).await?;
        let planner = Arc::new(planner);
        let mut attempts = 0;
        loop {
            let (site, lock) = self.open(&shell, context, paths).await?;
            let bytes = input_bytes + site.snapshots.iter().flat_map(|file| &file.bytes).map(Bytes::len).sum::<usize>();
            let planner = Arc::clone(&planner);
            let (site, plan, writes) = compute(bytes, move || {
                let plan = planner(&site)?;
                let writes = writes(&plan.steps);
                Ok((site, plan, writes))
            })
            .await?;
            if context.cancellation().is_cancelled() {
                return Err(tool_error("The call was cancelled, and nothing was changed."));
            }
            // A task of its own, so that dropping the call cannot stop a commit halfway.
            match tokio::spawn(site.carry_out(shell.clone(), plan, writes, lock)).await? {
                Err(CommitError::Changed(_)) if attempts + 1 < MAX_ATTEMPTS => attempts += 1,
                done => return Ok(done?),
            }
        }
    }

    /// Only the far end can resolve a path, so the lock comes after the fetch, which is repeated if a write came between.
    async fn open(
        &self,
        shell: &Shell,
        context: &CallContext,
        paths: &[String],
    ) -> Result<(Site, FileLock), ToolError> {
        let mut site = Site {
            snapshots: Vec::new(),
            policy: Policy::for_writing(context.host(), shell),
            files: self.clone(),
            agent: context.agent().id().to_owned(),
            environment: shell.environment_id().to_owned(),
            secrets: context.host().secrets(),
        };
        let mut held: Option<FileLock> = None;
        loop {
            let moment = self.registry.now();
            let probed = remote::load(shell, context, &site.policy.landmarks, paths).await?;
            site.policy.set_resolved(probed.landmarks);
            site.snapshots = probed.files;
            site.snapshots.iter().try_for_each(|file| site.policy.check_write(file)).map_err(tool_error)?;
            let keys = site.lock_keys();
            if let Some(lock) = held.take().filter(|lock| lock.covers(&keys)) {
                return Ok((site, lock));
            }
            let lock = context.cancellation().run_until_cancelled(self.registry.lock(keys.clone())).await;
            let lock = lock.ok_or_else(|| tool_error("The call was cancelled, and nothing was changed."))?;
            if !self.registry.written_since(moment, &keys) {
                return Ok((site, lock));
            }
            held = Some(lock);
        }
    }
}

/// A path, and its content before and after.
type Write = (String, Option<Fingerprint>, Option<Fingerprint>);

fn writes(steps: &[Step]) -> Vec<Write> {
    let of = |bytes: &Bytes| Some(Fingerprint::of(bytes));
    let each = |step: &Step| match step {
        Step::Create { path, new } => vec![(path.clone(), None, of(new))],
        Step::Replace { path, old, new, .. } => vec![(path.clone(), of(old), of(new))],
        Step::Remove { path, .. } => vec![(path.clone(), None, None)],
        Step::Rename { from, to } => vec![(from.clone(), None, None), (to.clone(), None, None)],
    };
    steps.iter().flat_map(each).collect()
}

impl Site {
    fn key(&self, path: &str) -> FileKey {
        FileKey::new(&self.environment, path)
    }

    fn lock_keys(&self) -> BTreeSet<FileKey> {
        let names = self.snapshots.iter().flat_map(|file| [self.key(&file.entry), self.key(&file.target)]);
        let inodes =
            self.snapshots.iter().filter(|file| file.links > 1).map(|file| self.key(&format!("inode {}", file.inode)));
        names.chain(inodes).collect()
    }

    async fn carry_out(
        self,
        shell: Shell,
        plan: Plan,
        writes: Vec<Write>,
        _lock: FileLock,
    ) -> Result<Done, CommitError> {
        let outcome = remote::commit(&shell, &plan.steps).await;
        for (path, before, after) in writes {
            let after = match outcome {
                Ok(_) => after,
                // It may have been written, so others must read again, and this agent has learnt nothing.
                Err(CommitError::Unknown { .. }) => before,
                Err(_) => break,
            };
            self.files.registry.note_write(&self.agent, &self.key(&path), before, after);
        }
        let made_directories = outcome?;
        if let Some((path, content)) = plan.authored {
            self.files.registry.record_read(&self.agent, &self.key(&path), content, Extent::Whole);
        }
        Ok(Done { reply: plan.reply, made_directories })
    }

    /// Refuses a file that another agent has written since this one read it or, given `current`, that differs at all.
    pub(super) fn check_fresh(&self, file: &Snapshot, current: Option<&[u8]>) -> Result<Option<Extent>, ToolError> {
        if !self.files.guarded {
            return Ok(None);
        }
        // A file that may not be read cannot be read again.
        let current = current.filter(|_| !self.policy.is_secret(file)).map(Fingerprint::of);
        self.files.registry.check_stale(&self.agent, &self.key(&file.target), current).map_err(|stale| {
            if self.policy.is_secret(file) {
                self.files.registry.forget(&self.agent, &self.key(&file.target));
            }
            tool_error(format!("{} {stale}, so nothing was changed. Read it again, then redo your change.", file.path))
        })
    }

    /// The bytes of a file that is to be changed.
    pub(super) fn bytes<'a>(&self, file: &'a Snapshot) -> Result<&'a Bytes, ToolError> {
        file.bytes.as_ref().ok_or_else(|| match (file.obstacle(), file.kind) {
            (Some(obstacle), _) => tool_error(obstacle),
            (None, Kind::Missing) => tool_error(format!("File not found: {}. Create it with write_file.", file.path)),
            (None, _) => tool_error(format!(
                "{} has {} bytes, over the limit of 16 MiB for an edit. Change it in the terminal, with sed for instance.",
                file.path, file.size
            )),
        })
    }

    /// The text of a file that is to be patched.
    pub(super) fn text(&self, file: &Snapshot) -> Result<(String, Format), ToolError> {
        match text::decode(self.bytes(file)?) {
            Some((_, format)) if format.lossy => Err(tool_error(format!(
                "{} is not valid {}, so an edit would damage it. Repair it in the terminal.",
                file.path,
                format.encoding().unwrap_or_default()
            ))),
            Some(decoded) => Ok(decoded),
            None => Err(tool_error(format!("{} is a binary file. Change it in the terminal.", file.path))),
        }
    }

    /// The bytes for a file whose text goes from `old` to `new`, unless they would destroy something unseen.
    pub(super) fn encode(&self, path: &str, format: Format, old: &str, new: &str) -> Result<Bytes, ToolError> {
        if self.secrets.mask_in(new).is_some() {
            let [mut shown, mut kept] = [old, new].map(str::to_owned);
            self.secrets.mask_text(&mut shown);
            while let Some(mask) = self.secrets.mask_in(&kept).map(str::to_owned) {
                let count = |text: &str| text.matches(&mask).count();
                if count(&shown) > count(old) && count(new) > count(old) {
                    return Err(tool_error(format!(
                        "The new text holds {mask}, which only stands for a secret in {path} and would overwrite it. \
                         Use patch, and leave that line out."
                    )));
                }
                kept = kept.replace(&mask, "");
            }
        }
        if new.split_once(CLIP_MARK).is_some_and(|(before, _)| is_cut_from(old, before)) {
            return Err(tool_error(format!(
                "The new text holds a line as read_file truncated it, and would cut that line of {path} short. \
                 Use patch, and leave that line out."
            )));
        }
        let format = format.for_edit(old, new).map_err(|declared| {
            tool_error(format!(
                "{path} is stored as {}, but the new text declares {declared}. Convert the file with iconv first.",
                format.encoding().unwrap_or_default()
            ))
        })?;
        let bytes = format.encode(new).map_err(|character| {
            tool_error(format!(
                "{path} is stored as {}, which has no {character:?}. Use another character, or convert the file with iconv.",
                format.encoding().unwrap_or_default()
            ))
        })?;
        if bytes.len() > MAX_FILE_BYTES {
            return Err(tool_error(format!("{path} would be over the limit of 16 MiB. Write it in the terminal.")));
        }
        Ok(bytes.into())
    }
}

/// Whether the last line of `before_mark` is the start of a longer line of `old`.
fn is_cut_from(old: &str, before_mark: &str) -> bool {
    let start = before_mark.rsplit('\n').next().unwrap_or_default();
    !old.contains(CLIP_MARK)
        && !start.is_empty()
        && old.lines().any(|line| line.len() > start.len() && line.starts_with(start))
}
