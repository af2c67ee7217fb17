//! Byte streams over a gateway that gives only text, and only when a command has ended.
//!
//! One long command runs the launcher on named pipes. Short commands write to those pipes and collect
//! from them, in base64. A full pipe holds its writer back, so output never piles up on the disk.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::sync::Notify;

use super::gateway::{Answer, Exec, Gateway, LIFETIME};
use crate::sandbox::cloud::http::Failure;
use crate::sandbox::cloud::{CommandState, Input, Output, RemoteCommand};
use crate::{Event, compact_script, random_id};

const SCRIPT: &str = include_str!("relay.sh");
const STEP_TIMEOUT: Duration = Duration::from_secs(120);
/// The script's code when the relay is gone, and a writer's when nobody reads.
const CLOSED: [i32; 2] = [3, 141];

pub(super) struct Relay {
    gateway: Arc<Gateway>,
    sandbox: String,
    folder: String,
    /// The gateway's id for the long command that holds the pipes.
    runner: String,
    /// Signalled when input is sent, since output is then likely to follow.
    written: Notify,
}

/// Quotes a word for any POSIX shell, since the gateway's is not known to be bash.
fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

impl Relay {
    pub(super) async fn start(
        gateway: &Arc<Gateway>,
        sandbox: &str,
        command: &[&str],
        patience: Duration,
    ) -> Result<Self, Failure> {
        let folder = format!("/tmp/.toolyard-relay-{}", random_id());
        let runner = uuid::Uuid::new_v4().to_string();
        let relay =
            Self { gateway: Arc::clone(gateway), sandbox: sandbox.into(), folder, runner, written: Notify::new() };
        let seconds = patience.as_secs().to_string();
        let run = relay.exec("run", &[&[seconds.as_str()], command].concat());
        gateway.start(&Exec { id: relay.runner.clone(), timeout: LIFETIME, ..run }).await?;
        if relay.step("wait_for_start", &[]).await?.returncode != Some(0) {
            gateway.cancel(sandbox, &relay.runner).await;
            return Err(Failure::malformed("the image needs bash 4, the core utilities and a writable /tmp"));
        }
        Ok(relay)
    }

    fn exec(&self, action: &str, arguments: &[&str]) -> Exec<'_> {
        let script = compact_script(SCRIPT);
        let words = ["-c", &script, "relay", action, &self.folder].into_iter().chain(arguments.iter().copied());
        let command = format!("exec bash {}", words.map(quote).collect::<Vec<_>>().join(" "));
        Exec {
            id: uuid::Uuid::new_v4().to_string(),
            sandbox: &self.sandbox,
            command,
            stdin: None,
            timeout: STEP_TIMEOUT,
        }
    }

    async fn step(&self, action: &str, arguments: &[&str]) -> Result<Answer, Failure> {
        self.gateway.run(&self.exec(action, arguments), &Notify::new()).await
    }
}

fn lost(failure: Failure) -> String {
    format!("the Modal gateway failed: {failure}")
}

/// Returns the events in what `collect` printed, or `None` if any part is missing. Other lines are login noise.
fn decode(text: &str) -> Option<Vec<Event>> {
    let mut events = Vec::new();
    let mut pieces = 0;
    for line in text.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            [stream @ ("1" | "2"), length, piece] if length.parse() == Ok(piece.len()) && !piece.is_empty() => {
                let bytes = BASE64_STANDARD.decode(piece).ok()?.into();
                events.push(if stream == "1" { Event::Stdout(bytes) } else { Event::Stderr(bytes) });
                pieces += 1;
            }
            ["exit", code] => events.push(Event::Exit(code.parse().ok()?)),
            ["end", count] => return (count.parse() == Ok(pieces)).then_some(events),
            _ => {}
        }
    }
    None
}

#[async_trait]
impl RemoteCommand for Relay {
    async fn write(&self, bytes: &[u8]) -> Result<Input, String> {
        // It lasts for as long as the command leaves its input unread.
        let exec = Exec { stdin: Some(BASE64_STANDARD.encode(bytes)), timeout: LIFETIME, ..self.exec("write", &[]) };
        self.written.notify_one();
        let answer = self.gateway.run(&exec, &Notify::new()).await.map_err(lost)?;
        self.written.notify_one();
        match answer.returncode {
            Some(0) => Ok(Input::Open),
            Some(code) if CLOSED.contains(&code) => Ok(Input::Closed),
            _ => Err(format!("the command's input was cut short: {}", answer.output.unwrap_or_default().trim())),
        }
    }

    async fn end_input(&self) -> Result<(), String> {
        self.step("tell", &["eof"]).await.map_err(lost)?;
        self.written.notify_one();
        Ok(())
    }

    async fn follow(&self, output: &Output) -> Result<i32, String> {
        loop {
            let answer = self.gateway.run(&self.exec("collect", &[]), &self.written).await.map_err(lost)?;
            let events = decode(&answer.output.unwrap_or_default());
            for event in events.ok_or("the relay in the sandbox was ended, or the gateway cut its output")? {
                match event {
                    Event::Exit(code) => return Ok(code),
                    event => output.send(event).await,
                }
            }
        }
    }

    async fn hang_up(&self, _: CommandState) {
        if !matches!(self.step("tell", &["close"]).await, Ok(Answer { returncode: Some(0), .. })) {
            self.gateway.cancel(&self.sandbox, &self.runner).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COLLECTED: &str = "Welcome!\r\n1 4 AP8=\r\n2 8 aGVsbG8=\r\nexit 7\r\nend 2";

    #[test]
    fn streams_come_apart_as_exact_bytes() {
        let expected = [Event::Stdout(vec![0, 255].into()), Event::Stderr("hello".into()), Event::Exit(7)];
        assert_eq!(decode(COLLECTED).unwrap(), expected);
    }

    #[test]
    fn output_that_the_gateway_shortened_is_never_accepted() {
        for cut in ["aGVs", "1 4 AP8=\r\n", "end 2"] {
            assert_eq!(decode(&COLLECTED.replace(cut, "")), None, "{cut}");
        }
    }
}
