//! One agent's seeded mix of calls.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};
use toolyard::registry::{Agent, CallContext};

use crate::faults::Faults;
use crate::ledger::{Fate, HIT, Ledger, Place};
use crate::site::{FILES, SLEEP, WHOLE_LINES, anchor, is_whole, whole_line};

struct Worker {
    context: CallContext,
    number: usize,
    random: Rng,
    ledger: Arc<Ledger>,
    faults: Arc<Faults>,
}

/// What the caller does to a call while it runs.
#[derive(Clone, Copy, PartialEq)]
enum Meddling {
    None,
    Cancel(Duration),
    Drop(Duration),
}

pub(crate) async fn work(context: CallContext, number: usize, seed: u64, ledger: Arc<Ledger>, faults: Arc<Faults>) {
    let context = context.with_agent(Agent::new(&format!("agent-{number}")));
    let mut worker = Worker { context, number, random: Rng::with_seed(seed << 16 | number as u64), ledger, faults };
    let enter = json!({"command": format!("cd ~/work && export WHO={number}")});
    // A fault may hit the first call too.
    while !worker.ledger.is_full() {
        if worker.call("terminal", enter.clone(), Meddling::None, succeeded).await.is_some() {
            break;
        }
    }
    while !worker.ledger.is_full() {
        worker.step().await;
    }
}

fn succeeded(result: &Value) -> bool {
    result["error"].is_null() && result.get("exit_code").is_none_or(|code| code == 0)
}

/// Whether an edit was turned down because other agents were first, to the file or to its folder's lock.
fn was_overtaken(result: &Value) -> bool {
    let error = result["error"].as_str().unwrap_or_default();
    ["Read it again", "keeps changing", "has held the lock"].iter().any(|refusal| error.contains(refusal))
}

impl Worker {
    async fn step(&mut self) {
        let delay = Duration::from_millis(1 << self.random.u32(0..10));
        let meddling = match self.random.u8(0..100) {
            0..4 => Meddling::Cancel(delay),
            4..6 => Meddling::Drop(delay),
            _ => Meddling::None,
        };
        match self.random.u16(0..1_000) {
            0..450 => self.command(meddling, false).await,
            450..460 => self.command(meddling, true).await,
            460..700 => self.edit(meddling).await,
            700..800 => self.rewrite(meddling).await,
            800..880 => drop(self.read(meddling).await),
            880..935 => self.search(meddling).await,
            935..950 => self.endless(Meddling::None).await,
            950..962 => self.endless(Meddling::Cancel(delay)).await,
            962..970 => self.endless(Meddling::Drop(delay)).await,
            970..985 => self.job().await,
            985..995 => self.script(meddling).await,
            _ => self.flood(meddling).await,
        }
    }

    /// The result if it is `right`. Any other is a wrong answer, unless meddling or a fault explains it.
    async fn call(
        &self,
        tool: &str,
        arguments: Value,
        meddling: Meddling,
        right: impl Fn(&Value) -> bool,
    ) -> Option<Value> {
        self.ledger.count_call();
        let token = self.context.cancellation().child_token();
        let started = Instant::now();
        let context = self.context.clone().with_cancellation(token.clone());
        let mut call = Box::pin(context.invoke(tool, arguments.clone()));
        let early = match meddling {
            Meddling::None => Ok(call.as_mut().await),
            Meddling::Cancel(delay) | Meddling::Drop(delay) => tokio::time::timeout(delay, call.as_mut()).await,
        };
        let result = match early {
            Ok(output) => output.value,
            Err(_) if matches!(meddling, Meddling::Drop(_)) => {
                self.ledger.note("dropped");
                return None;
            }
            Err(_) => {
                self.ledger.note("cancelled");
                token.cancel();
                call.await.value
            }
        };
        if right(&result) {
            return Some(result);
        }
        // An agent that was between calls when its container was killed is told by its next call, however late.
        let tells_of_a_kill = self.faults.has_struck() && result.to_string().contains("temporary folders");
        if self.faults.struck_since(started) || tells_of_a_kill {
            self.ledger.note(HIT);
        } else if !token.is_cancelled() {
            self.ledger.wrong_answer(format!("{tool} {:.150} gave {:.400}", arguments.to_string(), result.to_string()));
        }
        None
    }

    /// A call that appends its number to the tally.
    async fn tallied(
        &self,
        tool: &str,
        arguments: impl Fn(String) -> Value,
        meddling: Meddling,
        right: impl Fn(&Value) -> bool,
    ) {
        let number = self.ledger.new_number();
        let result = self.call(tool, arguments(format!("echo {number} >>tally")), meddling, right).await;
        let fate = if result.is_some_and(|result| succeeded(&result)) { Fate::Done } else { Fate::Unknown };
        self.ledger.claim(Place::Tally, number, fate);
    }

    async fn command(&self, meddling: Meddling, pty: bool) {
        let arguments = |tally| json!({"command": format!("{tally}; echo $WHO ${{PWD##*/}}"), "pty": pty});
        let wanted = format!("{} work", self.number);
        self.tallied("terminal", arguments, meddling, |result| succeeded(result) && result["output"] == wanted).await;
    }

    /// A tree that only a timeout or a cancellation ends.
    async fn endless(&self, meddling: Meddling) {
        let arguments = |tally| json!({"command": format!("{tally}; setsid {SLEEP} & {SLEEP}"), "timeout": 1});
        if meddling == Meddling::None {
            self.ledger.note("timed out");
        }
        self.tallied("terminal", arguments, meddling, |result| result["exit_code"] == 124).await;
    }

    async fn script(&self, meddling: Meddling) {
        let code =
            |tally| format!("from hermes_tools import terminal\nprint(terminal('{tally}')['exit_code'], end='')");
        let arguments = |tally| json!({"code": code(tally)});
        self.tallied("execute_code", arguments, meddling, |result| succeeded(result) && result["output"] == "0").await;
    }

    async fn flood(&self, meddling: Meddling) {
        let kept_its_end = |result: &Value| result["output"].as_str().is_some_and(|text| text.ends_with("\n40000"));
        self.call("terminal", json!({"command": "seq 40000"}), meddling, kept_its_end).await;
    }

    async fn job(&mut self) {
        let number = self.ledger.new_number();
        let endless = self.random.bool();
        let command = format!("echo {number} >>tally; {}", if endless { SLEEP } else { "exit 3" });
        let started = json!({"command": command, "background": true});
        let mut fate = Fate::Unknown;
        let since = Instant::now();
        if let Some(job) = self.call("terminal", started, Meddling::None, succeeded).await {
            let end = json!({"action": if endless { "kill" } else { "wait" }, "session_id": job["session_id"]});
            let right = |result: &Value| {
                result["status"] == "killed" || result["exit_code"] == 3 || self.faults.struck_since(since)
            };
            if self.call("process", end, Meddling::None, right).await.is_some_and(|ended| ended["exit_code"] == 3) {
                fate = Fate::Done;
            }
        }
        self.ledger.claim(Place::Tally, number, fate);
    }

    /// Inserts a line above this agent's anchor, in one shared file or, with a V4A patch, in two.
    async fn edit(&mut self, meddling: Meddling) {
        let first = self.random.usize(0..FILES);
        let files = if self.random.u8(0..5) == 0 { vec![first, (first + 1) % FILES] } else { vec![first] };
        let reads_first = self.random.u8(0..4) == 0;
        for attempt in 0..3 {
            if reads_first || attempt > 0 {
                for file in &files {
                    self.call("read_file", json!({"path": format!("shared-{file}")}), Meddling::None, succeeded).await;
                }
            }
            let number = self.ledger.new_number();
            let anchor = anchor(self.number);
            let arguments = if let [file] = files[..] {
                json!({"path": format!("shared-{file}"), "old_string": anchor, "new_string": format!("{number}\n{anchor}")})
            } else {
                let updates =
                    files.iter().map(|file| format!("*** Update File: shared-{file}\n@@\n+{number}\n {anchor}\n"));
                json!({"mode": "patch", "patch": format!("*** Begin Patch\n{}*** End Patch", updates.collect::<String>())})
            };
            let result = self.call("patch", arguments, meddling, |result| succeeded(result) || was_overtaken(result));
            let fate = match result.await {
                Some(result) if succeeded(&result) => Fate::Done,
                Some(_) => Fate::Refused,
                None => Fate::Unknown,
            };
            for file in &files {
                self.ledger.claim(Place::Shared(*file), number, fate);
            }
            match fate {
                Fate::Done => return self.ledger.note("edits"),
                Fate::Unknown => return,
                Fate::Refused => self.ledger.note("stale edits refused"),
            }
        }
    }

    async fn rewrite(&mut self, meddling: Meddling) {
        let path = self.read(Meddling::None).await;
        let content = format!("{}\n", whole_line(self.ledger.new_number())).repeat(WHOLE_LINES);
        let arguments = json!({"path": path, "content": content});
        self.call("write_file", arguments, meddling, |result| succeeded(result) || was_overtaken(result)).await;
    }

    /// Reads one of the files that are always written whole, and returns its path.
    async fn read(&mut self, meddling: Meddling) -> String {
        let path = format!("whole-{}", self.random.usize(0..FILES));
        if let Some(page) = self.call("read_file", json!({ "path": path }), meddling, succeeded).await {
            let lines = page["content"].as_str().unwrap_or_default().lines();
            if !is_whole(lines.map(|line| line.split_once('|').map_or(line, |(_, text)| text))) {
                self.ledger.torn_read(format!("{path} was read as {:.200}", page.to_string()));
            }
        }
        path
    }

    async fn search(&self, meddling: Meddling) {
        let arguments = json!({"pattern": anchor(self.number), "file_glob": "shared-?"});
        self.call("search_files", arguments, meddling, |result| result["total_count"] == FILES).await;
    }
}
