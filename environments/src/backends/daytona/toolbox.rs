//! The processes of one Daytona sandbox.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use url::Url;

use super::api::{Api, Description, READ};
use super::events::{Log, exit_code};
use crate::sandbox::cloud::http::{self, Failure};
use crate::sandbox::cloud::{CommandState, Input, Output, RemoteCommand};
use crate::{ChannelKind, Error};

/// A log that has been quiet this long is opened again, since a dead connection looks the same.
const QUIET_LIMIT: Duration = Duration::from_secs(30);
/// A log that is cut sooner than this with nothing read counts as a failed read.
const SHORTEST_STREAM: Duration = Duration::from_secs(1);
const GRACE_MS: u64 = 2_000;

pub(super) struct Toolbox {
    api: Arc<Api>,
    sandbox: String,
    url: Url,
    token: Mutex<Option<String>>,
}

fn toolbox_url(origin: &Url, base: &str, id: &str) -> Result<Url, String> {
    let encoded: String = url::form_urlencoded::byte_serialize(id.as_bytes()).collect();
    let filled = base.replace("{sandbox_id}", &encoded).replace("{sandboxId}", &encoded);
    let url = http::parse_url("Daytona's toolbox address", &filled)?;
    if !http::keeps_secrets(origin, &url) {
        return Err(format!("Daytona's toolbox address {url} is not encrypted, so no token is sent to it."));
    }
    Ok(if filled == base { http::join(&url, &[id]) } else { url })
}

impl Toolbox {
    pub(super) fn new(api: &Arc<Api>, sandbox: Description) -> Result<Arc<Self>, Error> {
        let url = toolbox_url(&api.origin, &sandbox.toolbox_proxy_url.unwrap_or_default(), &sandbox.id);
        let url = url.map_err(Error::Unavailable)?;
        let token = Mutex::new(sandbox.access_token);
        Ok(Arc::new(Self { api: Arc::clone(api), sandbox: sandbox.id, url, token }))
    }

    /// Returns an access token other than the `refused` one. Callers who were refused together share one new token.
    async fn token(&self, refused: Option<&str>) -> Result<String, Failure> {
        let mut token = self.token.lock().await;
        if let Some(current) = token.as_deref().filter(|current| Some(*current) != refused) {
            return Ok(current.to_owned());
        }
        let minted = self.api.mint_token(&self.sandbox).await?;
        *token = Some(minted.clone());
        Ok(minted)
    }

    /// Sends a request. One that is refused with 401 had no effect, so it is sent once more with a new token.
    async fn send<T, F>(
        &self,
        method: Method,
        path: &[&str],
        finish: impl Fn(RequestBuilder) -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let client = self.api.client()?;
        let request = |token: &str| client.request(method.clone(), http::join(&self.url, path)).bearer_auth(token);
        let token = self.token(None).await?;
        match finish(request(&token)).await {
            Err(failure) if failure.status == Some(401) => finish(request(&self.token(Some(&token)).await?)).await,
            outcome => outcome,
        }
    }

    async fn post(&self, path: &[&str], body: &Value) -> Result<Value, Failure> {
        self.send(Method::POST, path, |request| http::json(request.json(body))).await
    }

    pub(super) async fn spawn(
        self: &Arc<Self>,
        command: &[&str],
        kind: ChannelKind,
    ) -> Result<Arc<dyn RemoteCommand>, Failure> {
        let mut body = json!({"argv": command, "stdin": "open", "keepLogs": "on_exit_ttl", "tag": "toolyard"});
        if kind == ChannelKind::Pty {
            body["kind"] = json!("pty");
            body["terminal"] = json!({"cols": 120, "rows": 40});
        }
        let record = self.post(&["processes"], &body).await?;
        let id = record["id"].as_str().ok_or_else(|| Failure::malformed("it holds no process id"))?;
        Ok(Arc::new(Process { toolbox: Arc::clone(self), id: id.into(), kind }))
    }
}

/// Returns the next piece of a log, or `None` if its connection has ended, failed or fallen silent.
async fn next_chunk(mut response: Response) -> Option<(Bytes, Response)> {
    let Ok(Ok(Some(chunk))) = timeout(QUIET_LIMIT, response.chunk()).await else { return None };
    Some((chunk, response))
}

struct Process {
    toolbox: Arc<Toolbox>,
    id: String,
    kind: ChannelKind,
}

impl Process {
    async fn stdin(&self, body: Value) -> Result<Input, String> {
        match self.toolbox.post(&["processes", &self.id, "stdin"], &body).await {
            Ok(_) => Ok(Input::Open),
            Err(failure) if matches!(failure.code.as_str(), "STDIN_CLOSED" | "PROCESS_TERMINAL") => Ok(Input::Closed),
            Err(failure) => Err(format!("Daytona did not confirm the command's input: {failure}")),
        }
    }

    async fn open_log(&self, cursor: Option<&str>) -> Result<Response, Failure> {
        let query = [("follow", Some("true")), ("encoding", Some("base64")), ("cursor", cursor)];
        self.toolbox
            .send(Method::GET, &["processes", &self.id, "logs"], |request| http::open(request.query(&query)))
            .await
    }

    /// Reads for as long as one connection lasts.
    async fn read_log(&self, log: &Mutex<Log>, output: &Output) -> Result<(), Failure> {
        let mut log = log.lock().await;
        let from = log.cursor.clone();
        let started = Instant::now();
        let response = self.open_log(from.as_deref()).await?;
        let chunks = futures_util::stream::unfold(response, next_chunk);
        log.read(chunks, |event| output.send(event)).await.map_err(Failure::malformed)?;
        let stalled = !log.finished && log.cursor == from && started.elapsed() < SHORTEST_STREAM;
        if stalled { Err(Failure::silence("the log was cut")) } else { Ok(()) }
    }

    async fn wait(&self) -> Result<Option<i32>, Failure> {
        let ask = |request: RequestBuilder| http::json(request.query(&[("timeoutMs", GRACE_MS)]));
        Ok(exit_code(&self.toolbox.send(Method::GET, &["processes", &self.id, "wait"], ask).await?))
    }
}

#[async_trait]
impl RemoteCommand for Process {
    async fn write(&self, bytes: &[u8]) -> Result<Input, String> {
        self.stdin(json!({"data": BASE64_STANDARD.encode(bytes), "encoding": "base64"})).await
    }

    async fn end_input(&self) -> Result<(), String> {
        match self.kind {
            ChannelKind::Pipes => self.stdin(json!({"eof": true})).await.map(drop),
            ChannelKind::Pty => self.write(b"\x04").await.map(drop),
        }
    }

    async fn follow(&self, output: &Output) -> Result<i32, String> {
        let log = Mutex::new(Log::default());
        let lost = |failure| format!("Daytona gave no more output: {failure}");
        while !log.lock().await.finished {
            READ.run(|| self.read_log(&log, output)).await.map_err(lost)?;
        }
        match log.into_inner().exit_code {
            Some(code) => Ok(code),
            None => READ.run(|| self.wait()).await.map_err(lost)?.ok_or_else(|| "Daytona lost the process".into()),
        }
    }

    async fn hang_up(&self, state: CommandState) {
        if state == CommandState::Exited {
            return;
        }
        // A launcher ends with its input, which spares what its commands left running.
        let piped = self.kind == ChannelKind::Pipes;
        if piped && self.end_input().await.is_ok() && matches!(self.wait().await, Ok(Some(_))) {
            return;
        }
        let signal = json!({"signal": if piped { "SIGTERM" } else { "SIGHUP" }, "escalateAfterMs": GRACE_MS});
        _ = self.toolbox.post(&["processes", &self.id, "signals"], &signal).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sandbox_id_is_appended_or_fills_a_placeholder() {
        let origin = Url::parse("https://api.example").unwrap();
        let url = |base| toolbox_url(&origin, base, "s1").map(String::from);
        assert_eq!(url("https://proxy.example/toolbox/").unwrap(), "https://proxy.example/toolbox/s1");
        assert_eq!(url("https://proxy.example/{sandboxId}/tools").unwrap(), "https://proxy.example/s1/tools");
        assert!(url("http://proxy.example").unwrap_err().contains("not encrypted"));
    }
}
