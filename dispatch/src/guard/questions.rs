//! The questions that a client could not show, which wait in `questions.json` for `toolyard approve`.
//!
//! The refused call has returned long before the answer comes, and its process may have ended. So the answer is left
//! in the file, and the first call that raises the very same question takes it out.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use toolyard_registry::{ApprovalRequest, Decision};

use super::store::Store;

/// How long a question waits for its answer, and then the answer for its retry.
const LIFETIME: Duration = Duration::from_secs(3_600);
const MAX_PER_CLIENT: usize = 32;
const MAX_QUESTIONS: usize = 256;
const ID_DIGITS: usize = 8;

/// A question for a person. This is a stored format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Question {
    /// What a person types to answer it.
    pub id: String,
    /// When it was last asked or answered, in seconds since 1970.
    pub time: u64,
    /// The id of the agent that asked.
    pub agent: String,
    /// The command or the connection, with secrets masked.
    pub action: String,
    /// The machine and directory of a command.
    pub place: String,
    /// Why it needs approval.
    pub reason: String,
    /// The HTTP client that asked, if one did.
    client: Option<String>,
    /// The digest of all that a retry must have in common with the refused call.
    digest: String,
    answer: Option<Answer>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Once,
    Session,
    Always,
    Deny,
}

impl Question {
    pub(super) fn new(request: &ApprovalRequest, place: &str, client: Option<&str>, digest: &str) -> Self {
        Self {
            id: uuid::Uuid::new_v4().simple().to_string()[..ID_DIGITS].to_owned(),
            time: now(),
            agent: request.agent.clone(),
            action: request.action.clone(),
            place: place.to_owned(),
            reason: request.reason.clone(),
            client: client.map(str::to_owned),
            digest: digest.to_owned(),
            answer: None,
        }
    }

    fn is_live(&self) -> bool {
        now().abs_diff(self.time) < LIFETIME.as_secs()
    }

    fn is_answer_to(&self, digest: &str) -> bool {
        self.digest == digest && self.answer.is_some() && self.is_live()
    }
}

fn now() -> u64 {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}

#[derive(Default, Serialize, Deserialize)]
struct Contents {
    /// Oldest first.
    questions: Vec<Question>,
}

impl Contents {
    /// Adds a question and returns its id, which is that of the same question if it is already there.
    fn add(&mut self, question: Question) -> String {
        self.questions.retain(Question::is_live);
        if let Some(same) = self.questions.iter_mut().find(|other| other.digest == question.digest) {
            same.time = question.time;
            return same.id.clone();
        }
        let is_of_same_client = |other: &Question| other.client == question.client;
        if self.questions.iter().filter(|other| is_of_same_client(other)).count() >= MAX_PER_CLIENT {
            self.drop_oldest(is_of_same_client);
        } else if self.questions.len() >= MAX_QUESTIONS {
            self.drop_oldest(|_| true);
        }
        let id = question.id.clone();
        self.questions.push(question);
        id
    }

    /// Drops the oldest of some questions. One that a person has answered goes last.
    fn drop_oldest(&mut self, is_candidate: impl Fn(&Question) -> bool) {
        let candidates = self.questions.iter().enumerate().filter(|(_, question)| is_candidate(question));
        if let Some((index, _)) = candidates.min_by_key(|(_, question)| (question.answer.is_some(), question.time)) {
            self.questions.remove(index);
        }
    }
}

/// The open questions of every toolyard that uses one home folder.
#[derive(Debug)]
pub struct Questions {
    path: PathBuf,
}

impl Questions {
    /// Names the questions of a home folder.
    pub fn in_home(home: &Path) -> Self {
        Self { path: home.join("questions.json") }
    }

    /// The questions that have no answer yet, oldest first.
    pub async fn unanswered(&self) -> io::Result<Vec<Question>> {
        let mut questions = self.store().read().await?.questions;
        questions.retain(|question| question.is_live() && question.answer.is_none());
        Ok(questions)
    }

    /// Answers a question, or changes an answer that has not been used. Returns `None` if there is no such question.
    pub async fn answer(&self, id: &str, decision: Decision) -> io::Result<Option<Question>> {
        let answer = match decision {
            Decision::Once => Answer::Once,
            Decision::Session => Answer::Session,
            Decision::Always => Answer::Always,
            _ => Answer::Deny,
        };
        let id = id.to_owned();
        let answering = move |contents: &mut Contents| {
            let question = contents.questions.iter_mut().find(|question| question.id == id && question.is_live())?;
            question.answer = Some(answer);
            question.time = now();
            Some(question.clone())
        };
        self.store().change(answering).await
    }

    /// Leaves a question for a person, and returns its id.
    pub(super) async fn leave(&self, question: Question) -> io::Result<String> {
        self.store().change(|contents| contents.add(question)).await
    }

    /// Takes the answer to a question out of the file. Of several callers, in any process, only one gets it.
    pub(super) async fn take_answer(&self, digest: &str) -> Option<Decision> {
        if !self.store().read_or_ignore().await.questions.iter().any(|question| question.is_answer_to(digest)) {
            return None;
        }
        let digest = digest.to_owned();
        let taking = move |contents: &mut Contents| {
            let index = contents.questions.iter().position(|question| question.is_answer_to(&digest))?;
            contents.questions.remove(index).answer
        };
        let taken = self.store().change(taking).await;
        let answer = taken.inspect_err(|cause| tracing::warn!("an answer could not be used: {cause}")).ok()??;
        Some(match answer {
            Answer::Once => Decision::Once,
            Answer::Session => Decision::Session,
            Answer::Always => Decision::Always,
            Answer::Deny => Decision::Deny,
        })
    }

    fn store(&self) -> Store<Contents> {
        Store::new(self.path.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn question(client: &str, digest: usize) -> Question {
        Question::new(&ApprovalRequest::new("main", "make", "it bites", "teeth"), "", Some(client), &digest.to_string())
    }

    #[test]
    fn a_flood_of_questions_displaces_only_its_own_unanswered_ones() {
        let mut contents = Contents::default();
        let neighbours = contents.add(question("neighbour", 0));
        let answered = contents.add(Question { answer: Some(Answer::Once), ..question("busy", 1) });
        for digest in 2..1_000 {
            contents.add(question("busy", digest));
        }
        assert_eq!(contents.questions.len(), MAX_PER_CLIENT + 1);
        assert_eq!([&contents.questions[0].id, &contents.questions[1].id], [&neighbours, &answered]);
    }

    #[tokio::test]
    async fn the_stored_sample_of_version_1_opens_and_its_answer_has_expired() {
        let home = tempfile::tempdir().unwrap();
        let questions = Questions::in_home(home.path());
        let sample = include_str!("../../tests/guard/questions-v1.json");
        std::fs::write(&questions.path, sample).unwrap();
        assert_eq!(questions.take_answer("9f2c").await, None);

        std::fs::write(&questions.path, sample.replace("1700000000", &now().to_string())).unwrap();
        assert_eq!(questions.unanswered().await.unwrap()[0].action, "rm -rf data");
        assert_eq!(questions.take_answer("9f2c").await, Some(Decision::Once));
        assert_eq!(questions.take_answer("9f2c").await, None);
    }
}
