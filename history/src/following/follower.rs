//! The bracket around each call that can change files.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use toolyard_environments::{Job, Jobs};
use toolyard_protocol::ToolResult;
use toolyard_registry::{Bracket, CallContext, Effect, Entry, Fact, Host, Lifecycle};

use super::calls::Calls;
use super::news::{Enquiry, News, news_of};
use super::warnings;
use crate::record::Record;
use crate::settings::Settings;
use crate::store::{Result, Store};
use crate::tool;
use crate::tracker::{Claims, Start, Tracker};
use crate::undo::Undo;

/// How the changes of commands reach the project's folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sight {
    /// Commands work in the folder itself, so whatever changes during a call is that call's.
    Direct,
    /// Commands work on a copy. Only what is written inside `Follower::attribute` is theirs.
    Copy,
}

/// Tells the tracker when the calls and jobs of a runtime start and end. Clones share it.
#[derive(Clone)]
pub struct Follower(Arc<Inner>);

type JobCloser = Box<dyn Fn(CallContext) -> BoxFuture<'static, ()> + Send + Sync>;

struct Inner {
    undo: Undo,
    home: PathBuf,
    settings: Settings,
    sight: Sight,
    claims: Claims,
    calls: Mutex<Calls>,
    before_job_closes: OnceLock<JobCloser>,
}

impl Follower {
    /// Follows a host's calls on the project in `root`. Call it before the pool and the jobs are added to the host, so
    /// that it ends after them and sees their last changes.
    pub fn install(
        host: &Arc<Host>,
        root: &Path,
        sight: Sight,
        settings: &Settings,
        record: Option<Arc<Record>>,
    ) -> Self {
        let claims = Claims::default();
        let undo = Undo::new(host, root, Tracker::new(host, root, settings, record, Arc::clone(&claims)));
        let inner = Inner {
            undo,
            home: host.home().to_owned(),
            settings: settings.clone(),
            sight,
            claims,
            calls: Mutex::default(),
            before_job_closes: OnceLock::new(),
        };
        let follower = Self(Arc::new(inner));
        host.add_bracket(Arc::new(follower.clone()));
        host.add_lifecycle(Arc::new(follower.clone()));
        follower
    }

    /// The handle that shows and undoes the changes.
    pub fn undo(&self) -> &Undo {
        &self.0.undo
    }

    /// Starts to look at the project now, so that the first call need not wait for that.
    pub fn warm_up(&self) {
        let undo = self.0.undo.clone();
        self.0.undo.tasks.spawn(async move { undo.with_tracker(|tracker| tracker.start(Vec::new())).await.ok() });
    }

    /// The first of this runtime's calls that has changed files, and the files that its calls have changed.
    pub fn changed_by_this_process(&self) -> Option<(u64, Vec<PathBuf>)> {
        let (first, files) = self.0.calls.lock().changed.clone()?;
        Some((first, files.into_iter().collect()))
    }

    /// Runs `writes`, and counts what they change as the work of a task's open calls and jobs. They run even if the
    /// store has failed. This blocks, so it must not be called from async code.
    pub(crate) fn attribute<T>(&self, task: &str, writes: impl FnOnce() -> T) -> T {
        let mut tracker = self.0.undo.blocking_tracker();
        let calls = self.0.calls.lock().behind_changes_of(task);
        let ids: Vec<u64> = calls.iter().map(Start::id).collect();
        // The tracker remembers a failure, and reports it when the calls stop.
        tracker.start(calls).ok();
        let value = writes();
        self.settle_with(&mut tracker, &ids, &ids);
        value
    }

    /// Sets what is done when a job has ended and still owns its changes, such as fetching the last of them.
    pub fn before_job_closes(&self, work: impl Fn(CallContext) -> BoxFuture<'static, ()> + Send + Sync + 'static) {
        self.0.before_job_closes.set(Box::new(work)).ok();
    }

    /// Returns the saved content that has this hash, if there is one. This blocks, and may be called inside
    /// [`attribute`](Self::attribute), since it has a connection of its own.
    pub(crate) fn content(&self, hash: blake3::Hash) -> Option<Vec<u8>> {
        Store::open_existing(&self.0.home, &self.0.settings).ok()??.content(hash).ok()?
    }

    async fn follow(
        &self,
        id: u64,
        entry: &Entry,
        context: &CallContext,
        handler: BoxFuture<'_, ToolResult>,
    ) -> ToolResult {
        let start = self.0.calls.lock().open(id, entry.name(), context);
        let mut ending = Ending { follower: self.clone(), call: Some(id) };
        let is_direct = self.0.sight == Sight::Direct;
        if is_direct && entry.effect() == Effect::Edits {
            self.0.claims.lock().insert(id, Vec::new());
        }
        // With a copy the call owns nothing yet, but the person's changes are saved before they go over.
        let starting = if is_direct { vec![start] } else { Vec::new() };
        // The tracker remembers a failure, and reports it when the call stops.
        self.0.undo.with_tracker(move |tracker| tracker.start(starting)).await.ok();

        let result = handler.await;
        if let Some(job) = job_started_by(entry, context, &result).await {
            ending.call = None;
            self.follow_job(id, job, context.clone());
        }
        warnings::add_to(result, ending.finish().await)
    }

    /// Keeps a call open until its job has ended.
    fn follow_job(&self, id: u64, job: Job, context: CallContext) {
        if let Some(call) = self.0.calls.lock().open.get_mut(&id) {
            call.job = Some(job.clone());
        }
        let follower = self.clone();
        self.0.undo.tasks.spawn(async move {
            job.wait().await;
            if let Some(work) = follower.0.before_job_closes.get() {
                work(context).await;
            }
            let warnings = follower.close(vec![id]).await;
            follower.0.calls.lock().unclaimed_warnings.extend(warnings);
        });
    }

    /// Closes calls, and returns their warnings with those about jobs.
    async fn close(&self, mut ids: Vec<u64>) -> Vec<String> {
        let is_direct = self.0.sight == Sight::Direct;
        let jobs = self.0.calls.lock().ids_where(|call| call.job.is_some());
        if is_direct {
            // A person may act as soon as a result says that a job is over, so such a job is closed by then.
            ids.extend(self.0.calls.lock().ids_where(|call| call.job.as_ref().is_some_and(|job| job.end().is_some())));
            // An edit that has named no file may have written any.
            self.0.claims.lock().retain(|id, claimed| !ids.contains(id) || !claimed.is_empty());
            self.settle(&ids, &[ids.as_slice(), &jobs].concat()).await;
            self.0.claims.lock().retain(|id, _| !ids.contains(id));
        }
        let mut calls = self.0.calls.lock();
        let mut warnings = std::mem::take(&mut calls.unclaimed_warnings);
        for id in ids.iter().chain(&jobs) {
            warnings.extend(calls.open.get_mut(id).into_iter().flat_map(|call| call.warnings.drain(..)));
        }
        ids.iter().for_each(|id| calls.close(*id));
        warnings
    }

    /// Settles what has changed, ends the share of the `stopping` calls, and notes the news of the `watched` ones.
    async fn settle(&self, stopping: &[u64], watched: &[u64]) {
        let follower = self.clone();
        let mut stopping = stopping.to_vec();
        let watched = watched.to_vec();
        let work = move |tracker: &mut Tracker| {
            // Two tasks may be closing one job. The tracker is held here, so only the first of them stops it.
            stopping.retain(|id| follower.0.calls.lock().mark_as_stopped(*id));
            follower.settle_with(tracker, &stopping, &watched);
            Ok(())
        };
        if let Err(crash) = self.0.undo.with_tracker(work).await {
            tracing::error!("the tracking of the project crashed: {crash}");
        }
    }

    /// Does the work of [`settle`](Self::settle), for a caller who holds the tracker.
    fn settle_with(&self, tracker: &mut Tracker, stopping: &[u64], watched: &[u64]) {
        let enquiries = self.enquiries(watched);
        let answers = tracker.stop(stopping, |session| {
            enquiries.iter().map(|enquiry| news_of(session, enquiry)).collect::<Result<Vec<News>>>()
        });
        let mut calls = self.0.calls.lock();
        for id in stopping {
            let Some(call) = calls.open.get_mut(id) else { continue };
            call.warnings.extend(answers.as_ref().err().map(|cause| warnings::about_failure(*id, cause)));
        }
        for (enquiry, news) in enquiries.iter().zip(answers.unwrap_or_default()) {
            calls.note_changed(enquiry.id, news.paths);
            if let Some(call) = calls.open.get_mut(&enquiry.id) {
                call.told_up_to = news.last_step.unwrap_or(call.told_up_to);
                call.warnings.extend(warnings::about_losses(&news.losses));
            }
        }
    }

    fn enquiries(&self, ids: &[u64]) -> Vec<Enquiry> {
        let calls = self.0.calls.lock();
        let claims = self.0.claims.lock();
        let asked_about = calls.open.iter().filter(|(id, _)| ids.contains(id));
        let enquiries = asked_about.map(|(id, call)| Enquiry {
            id: *id,
            told_up_to: call.told_up_to,
            is_job: call.job.is_some(),
            claimed: claims.get(id).cloned().unwrap_or_default(),
        });
        enquiries.collect()
    }
}

#[async_trait]
impl Bracket for Follower {
    async fn around(&self, entry: &Entry, context: &CallContext, handler: BoxFuture<'_, ToolResult>) -> ToolResult {
        let records_itself = entry.name() == tool::NAME && entry.toolset() == tool::NAME;
        let can_change_files = matches!(entry.effect(), Effect::Edits | Effect::Acts) && !records_itself;
        let Some(id) = context.call_id().map(|id| id.number()).filter(|_| can_change_files) else {
            return handler.await;
        };
        if entry.has(Fact::Delegates) {
            // Only the calls of its sub-agents change files, so what changes between those is the person's.
            self.0.calls.lock().note_delegation(id, entry.name(), context);
            return handler.await;
        }
        if entry.has(Fact::FollowsJobs) {
            let result = handler.await;
            return warnings::add_to(result, Ending { follower: self.clone(), call: None }.finish().await);
        }
        self.follow(id, entry, context, handler).await
    }

    fn will_edit(&self, context: &CallContext, paths: &[&str]) {
        let in_project = paths.iter().filter_map(|path| Path::new(path).strip_prefix(self.0.undo.project()).ok());
        let mut claims = self.0.claims.lock();
        if let Some(claimed) = context.call_id().and_then(|id| claims.get_mut(&id.number())) {
            claimed.extend(in_project.map(Path::to_owned));
        }
    }
}

#[async_trait]
impl Lifecycle for Follower {
    async fn shutdown(&self) {
        let undo = &self.0.undo;
        undo.tasks.close();
        undo.tasks.wait().await;
        let disconnect = |tracker: &mut Tracker| {
            tracker.disconnect();
            Ok(())
        };
        undo.with_tracker(disconnect).await.ok();
    }
}

impl fmt::Debug for Follower {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Follower").field("undo", &self.0.undo).finish_non_exhaustive()
    }
}

/// Closes a call in a task of its own, so that this happens even if the call's future is dropped.
struct Ending {
    follower: Follower,
    call: Option<u64>,
}

impl Ending {
    async fn finish(mut self) -> Vec<String> {
        let closing = self.closing();
        self.follower.0.undo.tasks.spawn(closing).await.unwrap_or_default()
    }

    fn closing(&mut self) -> impl Future<Output = Vec<String>> + use<> {
        let follower = self.follower.clone();
        let ids = self.call.take().into_iter().collect();
        async move { follower.close(ids).await }
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        if let (Some(_), Ok(runtime)) = (self.call, Handle::try_current()) {
            let closing = self.closing();
            self.follower.0.undo.tasks.spawn_on(closing, &runtime);
        }
    }
}

/// The job that a call has started, or has turned into.
pub(crate) async fn job_started_by(entry: &Entry, context: &CallContext, result: &ToolResult) -> Option<Job> {
    let id = result.as_ref().ok().filter(|_| entry.has(Fact::StartsJobs))?.value.get("session_id")?.as_str()?;
    let jobs: Jobs = context.host().service()?;
    jobs.list(context.agent().task(), context.agent().id()).await.into_iter().find(|job| job.id() == id)
}
