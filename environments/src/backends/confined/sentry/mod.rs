//! Keeps the sandbox's protecting mounts in place while the host's files change.
//!
//! A mount vanishes when the host replaces its target, as every `git config` does, and a path that did not exist at the
//! start never had one. So the sentry makes a *round* before and after each script, whenever inotify reports a change,
//! and once a second while anything runs. A round mounts the *covers* that its `plan` calls for, and has `git` set aside
//! what no mount could prevent. A round that fails ends the sandbox.

pub(super) mod plan;
pub(super) mod rounds;
pub(super) mod view;
mod watch;

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::task::{JoinHandle, spawn_blocking};

use self::plan::Moment;
use self::rounds::{Equipment, PLAN_LIFETIME, Rounds};

/// What the sentry calls when a round has failed, with the cause.
type Alarm = Box<dyn Fn(&io::Error) + Send + Sync>;

pub(super) struct Sentry {
    /// `None` once the sentry has been dismissed.
    rounds: Mutex<Option<Rounds>>,
    alarm: Alarm,
    /// Closing this ends the thread.
    thread_lifeline: Mutex<Option<PipeWriter>>,
}

impl Sentry {
    /// Makes the first round, and starts the thread that makes those between scripts. This blocks.
    pub(super) fn post(equipment: Equipment, alarm: Alarm) -> io::Result<Arc<Self>> {
        let mut rounds = Rounds::new(equipment);
        rounds.make_round(Moment::BeforeScript)?;
        let inotify = rounds.watch.descriptor();
        let (lifeline, thread_lifeline) = io::pipe()?;
        let sentry =
            Arc::new(Self { rounds: Mutex::new(Some(rounds)), alarm, thread_lifeline: Some(thread_lifeline).into() });
        // A thread of its own reacts at once, however busy the runtime is.
        let watched = Arc::downgrade(&sentry);
        let thread = std::thread::Builder::new().name("toolyard-sentry".into());
        thread.spawn(move || keep_watch(&watched, inotify.as_deref(), &lifeline))?;
        Ok(sentry)
    }

    /// Makes sure that the rules hold, and counts a script as running for as long as the returned pass lives.
    pub(super) async fn admit(self: &Arc<Self>) -> io::Result<Pass> {
        if let Some(Some(rounds)) = self.rounds.try_lock().as_deref_mut()
            && rounds.is_quiet(Moment::BeforeScript)
        {
            return Ok(self.issue_pass(rounds));
        }
        let sentry = Arc::clone(self);
        let admit = move || {
            sentry.with_rounds(|rounds| {
                rounds.make_round(Moment::BeforeScript)?;
                Ok(sentry.issue_pass(rounds))
            })
        };
        spawn_blocking(admit).await?
    }

    /// Makes the last round and lets go of the placeholders. Call it when the sandbox has ended. This blocks.
    pub(super) fn dismiss(&self) {
        drop(self.thread_lifeline.lock().take());
        if let Some(mut rounds) = self.rounds.lock().take()
            && let Err(cause) = rounds.make_last_round()
        {
            tracing::warn!("the project's Git folders could not be checked; look at them before running Git: {cause}");
        }
    }

    fn issue_pass(self: &Arc<Self>, rounds: &mut Rounds) -> Pass {
        rounds.note_script_started();
        Pass(Some(Arc::clone(self)))
    }

    fn with_rounds<T>(&self, work: impl FnOnce(&mut Rounds) -> io::Result<T>) -> io::Result<T> {
        let mut rounds = self.rounds.lock();
        let rounds = rounds.as_mut().ok_or_else(|| io::Error::other("the sandbox has ended"))?;
        work(rounds).inspect_err(&self.alarm)
    }
}

/// Stands for one running script. Handing it in, or dropping it, starts the round that follows the script.
pub(super) struct Pass(Option<Arc<Sentry>>);

impl Pass {
    /// Returns the task that makes the round, unless there was nothing to do.
    pub(super) fn hand_in(&mut self) -> Option<JoinHandle<()>> {
        let sentry = self.0.take()?;
        if let Some(Some(rounds)) = sentry.rounds.try_lock().as_deref_mut()
            && rounds.is_quiet(Moment::AfterScript)
        {
            rounds.note_script_ended();
            // A survivor may have acted just before it ended, so the changes are looked at once more.
            if rounds.is_idle() && !rounds.hears_of_change() {
                rounds.clear_suspicion();
            }
            return None;
        }
        let make_round = move || {
            _ = sentry.with_rounds(|rounds| {
                rounds.note_script_ended();
                make_round_and_judge(rounds, Moment::AfterScript)
            });
        };
        Some(tokio::runtime::Handle::try_current().ok()?.spawn_blocking(make_round))
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.hand_in();
    }
}

/// Makes a round, after which commands are no longer suspected if none was running at its start.
fn make_round_and_judge(rounds: &mut Rounds, moment: Moment) -> io::Result<()> {
    let was_idle = rounds.is_idle();
    rounds.make_round(if was_idle { Moment::AfterScript } else { moment })?;
    if was_idle {
        rounds.clear_suspicion();
    }
    Ok(())
}

/// The sentry's thread. It ends when the other end of `lifeline` is closed.
fn keep_watch(sentry: &Weak<Sentry>, inotify: Option<&OwnedFd>, lifeline: &PipeReader) {
    let mut next_round = Instant::now() + PLAN_LIFETIME;
    loop {
        let mut descriptors = vec![PollFd::new(lifeline, PollFlags::IN)];
        descriptors.extend(inotify.map(|inotify| PollFd::new(inotify, PollFlags::IN)));
        let wait = Timespec::try_from(next_round.saturating_duration_since(Instant::now())).unwrap_or_default();
        _ = poll(&mut descriptors, Some(&wait));
        let Some(sentry) = sentry.upgrade().filter(|_| descriptors[0].revents().is_empty()) else { return };

        let is_due = Instant::now() >= next_round;
        let outcome = sentry.with_rounds(|rounds| {
            if rounds.hears_of_change() {
                rounds.react()?;
            }
            if is_due && rounds.suspects_commands() {
                make_round_and_judge(rounds, Moment::Meanwhile)?;
            }
            Ok(())
        });
        if outcome.is_err() {
            return;
        }
        if is_due {
            next_round = Instant::now() + PLAN_LIFETIME;
        }
    }
}
