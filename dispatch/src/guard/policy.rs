//! From a verdict to a decision: modes, earlier answers, and asking.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use toolyard_protocol::{ToolError, tool_error};
use toolyard_registry::{ApprovalRequest, BoxError, CallContext, CommandCheck, CommandGuard, Decision, Host};

use super::class::Class;
use super::classify::{Place, Verdict, classify};
use super::rules::Rules;
use super::{ApprovalMode, CronMode, Settings, store};

/// Refuses, asks about or passes each command. Provide it as the service `Arc<dyn CommandGuard>`.
#[derive(Debug)]
pub struct Guard {
    settings: Settings,
    rules: Rules,
    allowed_for_run: Mutex<BTreeSet<Class>>,
}

impl Guard {
    /// Takes the settings and `command_allowlist`. It fails on a rule that is not a valid glob.
    pub fn new(settings: &Settings, allowlist: &[String]) -> Result<Self, BoxError> {
        let rules = Rules::new(&settings.deny, allowlist)?;
        Ok(Self { settings: settings.clone(), rules, allowed_for_run: Mutex::default() })
    }

    fn allowed_for_run(&self) -> MutexGuard<'_, BTreeSet<Class>> {
        self.allowed_for_run.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn verdict(&self, command: &CommandCheck, host: &Host) -> Verdict {
        let place = Place {
            directory: &command.directory,
            home: &command.home,
            temp_dir: &command.temp_dir,
            variables: &command.variables,
            settings_dir: host.home().to_str().unwrap_or_default(),
            has_sudo_password: host.variable("SUDO_PASSWORD").is_some(),
        };
        classify(&command.command, place, &self.rules)
    }

    /// Those of the classes that nobody has allowed yet.
    fn unapproved(&self, mut classes: BTreeSet<Class>, host: &Host) -> Risks {
        classes.retain(|class| !self.rules.allows_exactly(class.key()) && !self.allowed_for_run().contains(class));
        if !classes.is_empty() {
            let stored = store::allowed(host.home());
            classes.retain(|class| !stored.contains(class.key()));
        }
        Risks(classes)
    }

    async fn ask(&self, command: &str, risks: &Risks, context: &CallContext) -> Result<String, ToolError> {
        let nobody = "Nobody could be asked. The user can run it themselves, add its pattern_key to command_allowlist in \
            config.toml, or start toolyard with `--approvals off`.";
        let approver = context.approver().ok_or_else(|| risks.refusal(nobody))?;
        let mut shown = command.to_owned();
        context.host().secrets().mask_text(&mut shown);
        let reason = format!("it {}", risks.description());
        let request = ApprovalRequest::new(context.agent().id(), &shown, &reason, &risks.keys().join(","));
        let seconds = self.settings.timeout.get();
        context.report_progress("waiting for approval");
        let answer = tokio::time::timeout(Duration::from_secs(seconds), approver.approve(&request));
        let answer = context.cancellation().run_until_cancelled(answer).await;
        let answer = answer.ok_or_else(|| risks.refusal("The call was cancelled before anyone answered."))?;
        let late = |_| {
            risks.refusal(&format!(
                "Nobody answered within {seconds} s (approvals.timeout; see also `--approvals`). Tell the user."
            ))
        };
        let span = match answer.map_err(late)? {
            Decision::Once => "once".into(),
            Decision::Session => {
                self.allowed_for_run().extend(&risks.0);
                "for this run".into()
            }
            Decision::Always => self.allow_for_good(risks, context.host()).await,
            Decision::Deny if context.agent().ancestors().next().is_some() => {
                return Err(risks.refusal(
                    "It was declined: a sub-agent needs delegation.subagent_auto_approve or a watcher's approval for \
                     that. Do not try another spelling; say so in your summary.",
                ));
            }
            Decision::Deny => {
                return Err(risks.refusal("It was declined. Do not try another spelling; ask the user what they want."));
            }
            _ => return Err(risks.refusal(nobody)),
        };
        Ok(format!("The command {}, and was approved {span}.", risks.description()))
    }

    async fn allow_for_good(&self, risks: &Risks, host: &Host) -> String {
        let (home, keys) = (host.home().to_owned(), risks.keys());
        let saved = tokio::task::spawn_blocking(move || store::allow(&home, &keys)).await;
        let Err(cause) = saved.unwrap_or_else(|panic| Err(panic.into())) else { return "from now on".into() };
        tracing::warn!("the approval could not be saved in {}: {cause}", host.home().display());
        self.allowed_for_run().extend(&risks.0);
        format!("for this run only, since the answer could not be saved: {cause}")
    }
}

#[async_trait]
impl CommandGuard for Guard {
    async fn check(&self, command: &CommandCheck, context: &CallContext) -> Result<Option<String>, ToolError> {
        if command.isolated && !self.rules.denies_some() {
            return Ok(None);
        }
        let host = context.host();
        let Verdict { classes, denied_by } = self.verdict(command, host);
        if let Some(rule) = denied_by {
            let description = format!("matches the deny rule `{rule}`");
            return Err(blocked(
                &description,
                "user_rule",
                "The user forbids it (approvals.deny); do not try another spelling.",
            ));
        }
        if classes.contains(&Class::TooComplex) && self.rules.denies_some() {
            return Err(
                Risks([Class::TooComplex].into()).refusal("The user's deny rules must be checked, so split it up.")
            );
        }
        if command.isolated || classes.is_empty() {
            return Ok(None);
        }
        if let Some(class) = classes.first().filter(|class| class.is_always_refused()) {
            return Err(Risks([*class].into())
                .refusal("No approval can allow that. If it is really wanted, the user must run it."));
        }
        if self.settings.mode == ApprovalMode::Off {
            return Ok(None);
        }
        let risks = self.unapproved(classes, host);
        let scheduled = host.variable("TOOLYARD_CRON_SESSION").is_some_and(|value| !matches!(value, "0" | "false"));
        match self.settings.cron_mode {
            _ if risks.0.is_empty() => Ok(None),
            _ if self.settings.mode == ApprovalMode::Deny => Err(risks.refusal(
                "Approvals are set to deny. Find a safer way, or have the user start toolyard with `--approvals ask`.",
            )),
            CronMode::Approve if scheduled => {
                Ok(Some(format!("The command {}; approvals.cron_mode allows it.", risks.description())))
            }
            CronMode::Deny if scheduled => Err(risks.refusal(
                "Nobody is asked in a scheduled run. The user can change approvals.cron_mode or `--approvals`.",
            )),
            _ => self.ask(&command.command, &risks, context).await.map(Some),
        }
    }
}

/// The classes of one command. One question and one answer cover them all.
struct Risks(BTreeSet<Class>);

impl Risks {
    fn keys(&self) -> Vec<&'static str> {
        self.0.iter().map(|class| class.key()).collect()
    }

    fn description(&self) -> String {
        self.0.iter().map(|class| class.description()).collect::<Vec<_>>().join("; and ")
    }

    fn refusal(&self, advice: &str) -> ToolError {
        blocked(&self.description(), &self.keys().join(","), advice)
    }
}

fn blocked(description: &str, key: &str, advice: &str) -> ToolError {
    tool_error(format!("The command was not run: it {description}. {advice}"))
        .with("status", "blocked")
        .with("description", description)
        .with("pattern_key", key)
}
