//! From a command to a decision: its classes, the modes, earlier answers, and what it would really cost.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Semaphore;
use toolyard_protocol::{ErrorKind, ToolError, tool_error};
use toolyard_registry::{BoxError, CallContext, CommandCheck, CommandGuard, Host, Site};

use super::class::Class;
use super::classify::{Place, Verdict, classify, classify_if_quick};
use super::decide::{Decider, Matter, machine_of};
use super::grants::Grant;
use super::losses;
use super::risks::{Risks, denial};
use super::rules::Rules;
use super::settings::{ApprovalMode, CronMode, Settings};
use crate::interruption::cancelled;

/// How many commands that take long are classified at once. Each has a thread, and may take much memory.
const MAX_SLOW_CLASSIFICATIONS: usize = 4;

/// Refuses, asks about or passes each command. A host without the builder provides it as the service
/// `Arc<dyn CommandGuard>`.
#[derive(Debug)]
pub struct Guard {
    settings: Settings,
    rules: Arc<Rules>,
    decider: Decider,
    slow_classifications: Arc<Semaphore>,
}

// What has been allowed is only ever added to, so a panic cannot leave it inconsistent.
impl UnwindSafe for Guard {}
impl RefUnwindSafe for Guard {}

impl Guard {
    /// Takes the settings and `command_allowlist`. It fails on a rule that is not a valid glob.
    pub fn new(settings: &Settings, allowlist: &[String]) -> Result<Self, BoxError> {
        let rules = Arc::new(Rules::new(&settings.deny, allowlist)?);
        Ok(Self {
            settings: settings.clone(),
            rules,
            decider: Decider::new(Duration::from_secs(settings.timeout.get())),
            slow_classifications: Arc::new(Semaphore::new(MAX_SLOW_CLASSIFICATIONS)),
        })
    }

    /// Gives each refusal that a person could lift an `approval_id`, and keeps its question in the host's home folder,
    /// where `toolyard approve` answers it.
    #[must_use]
    pub fn leaving_questions(mut self) -> Self {
        self.decider.leaves_questions = true;
        self
    }

    /// Classifies a command without holding up other calls. If that cannot be finished, the command is refused.
    async fn verdict(&self, command: &CommandCheck, context: &CallContext) -> Result<Verdict, ToolError> {
        let kept_folders = kept_folders(command);
        let place = place_of(command, &kept_folders, context.host());
        if let Some(verdict) = classify_if_quick(&command.command, place, &self.rules) {
            return Ok(verdict);
        }
        match context.cancellation().run_until_cancelled(self.classify_on_a_thread(command, context.host())).await {
            Some(Ok(verdict)) => Ok(verdict),
            Some(Err(cause)) => {
                let error = tool_error(format!("The command was not run, since it could not be checked: {cause}"));
                Err(error.with_kind(ErrorKind::Crashed))
            }
            None => Err(cancelled("It had not started.")),
        }
    }

    async fn classify_on_a_thread(&self, command: &CommandCheck, host: &Arc<Host>) -> Result<Verdict, BoxError> {
        let permit = Arc::clone(&self.slow_classifications).acquire_owned().await?;
        let host = Arc::clone(host);
        let command = command.clone();
        let rules = Arc::clone(&self.rules);
        let classifying = tokio::task::spawn_blocking(move || {
            let verdict = classify(&command.command, place_of(&command, &kept_folders(&command), &host), &rules);
            drop(permit);
            verdict
        });
        Ok(classifying.await?)
    }

    /// The risks of a verdict that neither the settings, an earlier answer nor a look at the files excuse.
    async fn unexcused(&self, mut verdict: Verdict, command: &CommandCheck, context: &CallContext) -> Risks {
        let granted = self.decider.grants.of(context, &machine_of(command)).await;
        let is_allowed =
            |class: Class| self.rules.allows_exactly(class.key()) || granted.has(&Grant::Class(class.key().into()));

        // Where a class of deletion is allowed, only the agent's own `.git` is still looked for.
        for concern in &mut verdict.concerns {
            concern.class.take_if(|class| is_allowed(*class));
        }
        verdict.concerns.retain(|concern| concern.class.is_some() || concern.may_take_own_repository);

        let mut risks = Risks::default();
        for class in verdict.classes.intersection(&verdict.firm_classes).filter(|class| !is_allowed(**class)) {
            risks.add_class(*class);
        }
        losses::weigh(&verdict.concerns, command, context.host(), &granted, &mut risks).await;
        if is_allowed(Class::GitDelete) {
            risks.classes.remove(&Class::GitDelete);
        }
        risks
    }

    /// Decides about risks that nothing has excused, and returns the note for the result.
    async fn decide(&self, command: &CommandCheck, risks: &Risks, context: &CallContext) -> Result<String, ToolError> {
        if self.settings.mode == ApprovalMode::Deny {
            return Err(risks.refusal(
                "Approvals are set to deny. Find a safer way, or have the user start toolyard with `--approvals ask`.",
            ));
        }
        if is_scheduled_run(context) {
            return self.decide_for_scheduled_run(risks);
        }
        self.decider.decide(&Matter::Command { command, risks }, context).await
    }

    fn decide_for_scheduled_run(&self, risks: &Risks) -> Result<String, ToolError> {
        match self.settings.cron_mode {
            CronMode::Approve => Ok(format!("The command {}; approvals.cron_mode allows it.", risks.description())),
            CronMode::Deny => Err(risks.refusal(
                "Nobody is asked in a scheduled run. The user can change approvals.cron_mode or `--approvals`.",
            )),
        }
    }
}

#[async_trait]
impl CommandGuard for Guard {
    async fn check(&self, command: &CommandCheck, context: &CallContext) -> Result<Option<String>, ToolError> {
        // In an isolated sandbox only the deny rules count, so without any there is nothing to look for.
        if command.isolated && !self.rules.denies_some() {
            return Ok(None);
        }
        let verdict = self.verdict(command, context).await?;
        if let Some(rule) = &verdict.denied_by {
            return Err(denial(rule));
        }
        if verdict.classes.contains(&Class::TooComplex) && self.rules.denies_some() {
            let advice = "The user's deny rules must be checked, so split it up.";
            return Err(Risks::only(Class::TooComplex).refusal(advice));
        }
        if command.isolated {
            return Ok(None);
        }
        if let Some(class) = verdict.classes.iter().find(|class| class.is_always_refused()) {
            let advice = "No approval can allow that. If it is really wanted, the user must run it.";
            return Err(Risks::only(*class).refusal(advice));
        }
        let has_no_risk = verdict.classes.is_empty() && verdict.concerns.is_empty();
        if has_no_risk || self.settings.mode == ApprovalMode::Off {
            return Ok(None);
        }
        // The steps from here on are boxed, so that the many commands without a risk hold no room for them.
        let weighing = Box::pin(self.unexcused(verdict, command, context));
        let Some(risks) = context.cancellation().run_until_cancelled(weighing).await else {
            return Err(cancelled("It had not started."));
        };
        if risks.classes.is_empty() {
            return Ok(None);
        }
        Box::pin(self.decide(command, &risks, context)).await.map(Some)
    }

    async fn check_host(&self, host: &str, context: &CallContext) -> Result<Option<String>, ToolError> {
        if self.decider.grants.of(context, "").await.has(&Grant::Host(host.to_owned())) {
            return Ok(None);
        }
        let matter = Matter::Host(host);
        // Turning the questions off must not open a sandbox's network.
        if self.settings.mode != ApprovalMode::Ask || is_scheduled_run(context) {
            return Err(matter.refusal("Nobody is asked in this run."));
        }
        self.decider.decide(&matter, context).await.map(Some)
    }
}

fn is_scheduled_run(context: &CallContext) -> bool {
    context.host().flag("TOOLYARD_CRON_SESSION")
}

/// The project, and the other folders that the user has opened to a confined command.
fn kept_folders(command: &CommandCheck) -> Vec<String> {
    let mut folders = command.writable_folders.clone().unwrap_or_default();
    folders.extend(command.site().and_then(Site::project));
    folders
}

fn place_of<'a>(command: &'a CommandCheck, kept_folders: &'a [String], host: &'a Host) -> Place<'a> {
    Place {
        directory: &command.directory,
        home: &command.home,
        temp_dir: &command.temp_dir,
        variables: &command.variables,
        settings_dir: host.home().to_str().unwrap_or_default(),
        has_sudo_password: host.variable("SUDO_PASSWORD").is_some(),
        kept_folders,
        is_confined: command.writable_folders.is_some(),
        is_offline: command.offline,
    }
}
