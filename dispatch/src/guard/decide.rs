//! Settles what needs approval: by a waiting answer, by asking a person, or by leaving the question for later.

use std::time::Duration;

use sha2::{Digest, Sha256};
use toolyard_protocol::{ErrorKind, ToolError};
use toolyard_registry::{ApprovalRequest, CallContext, CommandCheck, Decision};

use super::grants::{Grant, Grants, client_in_run};
use super::questions::{Question, Questions};
use super::risks::{Risks, blocked};

/// A longer command is not left for `toolyard approve`, where a person has to be shown all of it.
const MAX_STORED_ACTION_BYTES: usize = 32 << 10;
const UNLISTED_HOST: &str = "unlisted_host";

const DECLINED: &str = "It was declined. Do not try another spelling; ask the user what they want.";
const DECLINED_FOR_SUB_AGENT: &str = "It was declined: a sub-agent needs delegation.subagent_auto_approve or a \
    watcher's approval for that. Do not try another spelling; say so in your summary.";

/// Something that needs approval.
pub(super) enum Matter<'a> {
    Command {
        command: &'a CommandCheck,
        risks: &'a Risks,
    },
    /// A connection to `HOST:PORT`.
    Host(&'a str),
}

/// The machine on which a command runs, as lasting answers name it.
pub(super) fn machine_of(command: &CommandCheck) -> String {
    command.site().map(|site| site.machine()).unwrap_or_default()
}

impl Matter<'_> {
    /// The error for this matter. `advice` tells the model what to do next.
    pub(super) fn refusal(&self, advice: &str) -> ToolError {
        match self {
            Self::Command { risks, .. } => risks.refusal(advice),
            Self::Host(host) => {
                let message = format!("{host} was not reached. {advice}");
                blocked(&message, "connects to a host that is not allowed", UNLISTED_HOST)
            }
        }
    }

    /// The advice for when there is nobody to ask. For a host, the sandbox's own refusal names the flag.
    fn advice_with_nobody_to_ask(&self) -> &'static str {
        match self {
            Self::Command { .. } => {
                "Nobody could be asked. The user can run it themselves, add its pattern_key to command_allowlist in \
                 config.toml, or start toolyard with `--approvals off`."
            }
            Self::Host(_) => "Nobody could be asked.",
        }
    }

    fn request(&self, context: &CallContext) -> ApprovalRequest {
        let (action, reason, key) = match self {
            Self::Command { command, risks } => {
                (command.command.clone(), format!("it {}", risks.detailed_description()), risks.key())
            }
            Self::Host(host) => {
                (format!("connect to {host}"), "the host is not among the allowed ones".into(), UNLISTED_HOST.into())
            }
        };
        let secrets = context.host().secrets();
        ApprovalRequest::new(context.agent().id(), &secrets.masked(&action), &secrets.masked(&reason), &key)
    }

    fn place(&self) -> String {
        match self {
            Self::Command { command, .. } => format!("{} on {}", command.directory, machine_of(command)),
            Self::Host(_) => String::new(),
        }
    }

    /// Sums up all that a retry must have in common with the refused call: who asks, what, where, and what is at stake.
    fn digest(&self, context: &CallContext) -> String {
        let what = match self {
            Self::Command { command, risks } => format!("{:?}", (&command.command, &command.variables, risks)),
            Self::Host(host) => (*host).to_owned(),
        };
        let whole = format!("{:?}", (client_in_run(context), context.agent().task(), self.place(), what));
        hex::encode(Sha256::digest(whole))
    }

    fn grants(&self) -> Vec<Grant> {
        match self {
            Self::Command { command, risks } => risks.grants(&machine_of(command)),
            Self::Host(host) => vec![Grant::Host((*host).to_owned())],
        }
    }

    /// The note for the result of an approved call. `extent` says how long the answer holds.
    fn note(&self, extent: &str, decision: Decision) -> String {
        match self {
            Self::Command { risks, .. } if decision != Decision::Once && !risks.is_covered_by_grants() => format!(
                "The command {}, and was approved. Its deletion will be asked about again, since it takes a .git or \
                 its paths cannot be listed.",
                risks.description()
            ),
            Self::Command { risks, .. } => {
                format!("The command {}, and was approved {extent}.", risks.detailed_description())
            }
            Self::Host(host) => format!("Connecting to {host} was approved {extent}."),
        }
    }
}

/// Gets and remembers people's answers.
#[derive(Debug)]
pub(super) struct Decider {
    pub(super) grants: Grants,
    /// How long a person has to answer.
    timeout: Duration,
    /// Whether a question that gets no yes is left for `toolyard approve`.
    pub(super) leaves_questions: bool,
    /// Held while the file of questions is used, so that many calls at once take one thread and never wait for its lock.
    using_questions: tokio::sync::Mutex<()>,
}

impl Decider {
    pub(super) fn new(timeout: Duration) -> Self {
        Self {
            grants: Grants::default(),
            timeout,
            leaves_questions: false,
            using_questions: tokio::sync::Mutex::default(),
        }
    }

    /// Returns the note for the result if the matter is approved, and otherwise the refusal.
    pub(super) async fn decide(&self, matter: &Matter<'_>, context: &CallContext) -> Result<String, ToolError> {
        let decision = match self.take_waiting_answer(matter, context).await {
            Some(Decision::Deny) => return Err(matter.refusal(DECLINED)),
            Some(decision) => decision,
            None => self.ask(matter, context).await?,
        };
        let extent = match decision {
            Decision::Session => {
                self.grants.allow_for_run(context, &matter.grants());
                "for this run".to_owned()
            }
            Decision::Always => self.allow_for_good(&matter.grants(), context).await,
            _ => "once".to_owned(),
        };
        Ok(matter.note(&extent, decision))
    }

    async fn take_waiting_answer(&self, matter: &Matter<'_>, context: &CallContext) -> Option<Decision> {
        if !self.leaves_questions {
            return None;
        }
        let _turn = self.using_questions.lock().await;
        Questions::in_home(context.host().home()).take_answer(&matter.digest(context)).await
    }

    /// Asks a person, and returns their answer if it is a yes.
    async fn ask(&self, matter: &Matter<'_>, context: &CallContext) -> Result<Decision, ToolError> {
        let request = matter.request(context);
        let answer = match context.approver() {
            Some(approver) => {
                context.report_progress("waiting for approval");
                let asking = tokio::time::timeout(self.timeout, approver.approve(&request));
                let Some(answer) = context.cancellation().run_until_cancelled(asking).await else {
                    let refusal = matter.refusal("The call was cancelled before anyone answered.");
                    return Err(refusal.with_kind(ErrorKind::Cancelled));
                };
                answer.ok()
            }
            None => Some(Decision::Unanswered),
        };
        let is_sub_agent = context.agent().ancestors().next().is_some();
        let advice = match answer {
            Some(yes @ (Decision::Once | Decision::Session | Decision::Always)) => return Ok(yes),
            Some(Decision::Deny) if is_sub_agent => DECLINED_FOR_SUB_AGENT.to_owned(),
            Some(Decision::Deny) => DECLINED.to_owned(),
            Some(_) => matter.advice_with_nobody_to_ask().to_owned(),
            None => format!(
                "Nobody answered within {} s (approvals.timeout; see also `--approvals`). Tell the user.",
                self.timeout.as_secs()
            ),
        };
        // A "no" leaves a question too, since some clients decline whatever they cannot show.
        Err(match self.leave_question(matter, &request, context).await {
            Some(id) => {
                let advice = format!(
                    "{advice} To allow it once, the user runs toolyard approve {id} in another terminal, and you then \
                     repeat exactly this call. You cannot approve it yourself."
                );
                matter.refusal(&advice).with("approval_id", id)
            }
            None => matter.refusal(&advice),
        })
    }

    async fn leave_question(
        &self,
        matter: &Matter<'_>,
        request: &ApprovalRequest,
        context: &CallContext,
    ) -> Option<String> {
        if !self.leaves_questions || request.action.len() > MAX_STORED_ACTION_BYTES {
            return None;
        }
        let place = context.host().secrets().masked(&matter.place()).into_owned();
        let question = Question::new(request, &place, client_in_run(context), &matter.digest(context));
        let _turn = self.using_questions.lock().await;
        let left = Questions::in_home(context.host().home()).leave(question).await;
        left.inspect_err(|cause| tracing::warn!("a question could not be kept for `toolyard approve`: {cause}")).ok()
    }

    /// Stores an answer of "always", and returns the words that say how long it will really hold.
    async fn allow_for_good(&self, grants: &[Grant], context: &CallContext) -> String {
        match self.grants.allow_for_good(context, grants).await {
            Ok(()) => "from now on".to_owned(),
            Err(cause) => {
                tracing::warn!("the approval could not be saved in {}: {cause}", context.host().home().display());
                self.grants.allow_for_run(context, grants);
                format!("for this run only, since the answer could not be saved: {cause}")
            }
        }
    }
}
