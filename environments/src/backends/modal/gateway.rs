//! The REST API of the managed Modal gateway.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::{Client, Method, RequestBuilder};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use url::Url;

use crate::Setup;
use crate::sandbox::cloud::http::{self, Failure, Retry};

/// The gateway ends every sandbox after this long.
pub(super) const LIFETIME: Duration = Duration::from_secs(3_600);
const TOKEN_VARIABLE: &str = "TOOL_GATEWAY_USER_TOKEN";
const FIRST_POLL: Duration = Duration::from_millis(5);
const POLL: Duration = Duration::from_millis(250);
/// A command that has been quiet for `QUIET_AFTER` is asked about less often.
const QUIET_POLL: Duration = Duration::from_secs(1);
const QUIET_AFTER: Duration = Duration::from_secs(10);
/// How long past its own timeout a command is waited for.
const PATIENCE: Duration = Duration::from_secs(10);

/// Every request here is safe to repeat: it reads, or carries a key of ours.
const RETRY: Retry = Retry {
    when: Failure::is_transient,
    first_pause: Duration::from_millis(200),
    longest_pause: Duration::from_secs(5),
    budget: Duration::from_secs(30),
};
/// With no sandbox at stake yet, a gateway that cannot be reached at all is reported at once.
const COLD_START: Retry =
    Retry { when: |failure| failure.is_transient() && !failure.unreached, budget: Duration::from_secs(120), ..RETRY };

pub(super) struct Gateway {
    pub(super) origin: Url,
    token: Mutex<String>,
    /// Where the token came from, if a renewed one may appear there.
    token_file: Option<PathBuf>,
    client: OnceLock<Client>,
}

/// A command to run, in POSIX shell syntax.
pub(super) struct Exec<'a> {
    pub(super) id: String,
    pub(super) sandbox: &'a str,
    pub(super) command: String,
    pub(super) stdin: Option<String>,
    pub(super) timeout: Duration,
}

#[derive(Deserialize)]
pub(super) struct Answer {
    status: String,
    pub(super) output: Option<String>,
    pub(super) returncode: Option<i32>,
}

impl Answer {
    fn is_final(&self) -> bool {
        matches!(self.status.as_str(), "completed" | "failed" | "cancelled" | "timeout")
    }
}

pub(super) fn is_gone(failure: &Failure) -> bool {
    matches!(failure.status, Some(404 | 410))
}

pub(super) fn how_to_sign_in(setup: &Setup) -> String {
    format!("Set {TOKEN_VARIABLE}, or providers.nous.access_token in {}.", setup.home.join("auth.json").display())
}

fn stored_token(path: &Path) -> Result<Option<String>, String> {
    let text = match std::fs::read_to_string(path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        text => text.map_err(|cause| format!("{} cannot be read: {cause}.", path.display()))?,
    };
    let fields: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| {
        format!("{} is not valid JSON: {cause}. Repair it, or set {TOKEN_VARIABLE}.", path.display())
    })?;
    let token = fields["providers"]["nous"]["access_token"].as_str().map(str::trim);
    let source = format!("The access token in {}", path.display());
    token.filter(|token| !token.is_empty()).map(|token| http::parse_token(&source, token)).transpose()
}

impl Gateway {
    /// Returns a client of the gateway, or `None` if there is no token.
    pub(super) fn new(setup: &Setup) -> Result<Option<Self>, String> {
        let file = setup.home.join("auth.json");
        let (token, token_file) = match setup.variable(TOKEN_VARIABLE) {
            Some(token) => (Some(http::parse_token(TOKEN_VARIABLE, token)?), None),
            None => (stored_token(&file)?, Some(file)),
        };
        let Some(token) = token.map(Mutex::new) else { return Ok(None) };
        let scheme = setup.variable("TOOL_GATEWAY_SCHEME").unwrap_or("https");
        let domain = setup.variable("TOOL_GATEWAY_DOMAIN").unwrap_or("nousresearch.com");
        let origin = match setup.variable("MODAL_GATEWAY_URL") {
            Some(url) => http::parse_url("MODAL_GATEWAY_URL", url),
            None => http::parse_url(
                "TOOL_GATEWAY_SCHEME with TOOL_GATEWAY_DOMAIN",
                &format!("{scheme}://modal-gateway.{domain}"),
            ),
        };
        Ok(Some(Self { origin: origin?, token, token_file, client: OnceLock::new() }))
    }

    pub(super) fn secret(&self) -> (String, String) {
        (TOKEN_VARIABLE.into(), self.token.lock().clone())
    }

    /// Sends a request below `/v1/sandboxes`, and again if its token was refused and the file holds another.
    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<T, Failure> {
        let client = http::client(&self.client, &self.origin)?;
        let url = http::join(&self.origin, &[&["v1", "sandboxes"], path].concat());
        let send = |token: &str| http::json(finish(client.request(method.clone(), url.clone()).bearer_auth(token)));
        let token = self.token.lock().clone();
        let outcome = send(&token).await;
        if let (Err(Failure { status: Some(401), .. }), Some(file)) = (&outcome, &self.token_file)
            && let Some(renewed) = stored_token(file).ok().flatten().filter(|stored| *stored != token)
        {
            self.token.lock().clone_from(&renewed);
            return send(&renewed).await;
        }
        outcome
    }

    pub(super) async fn create(&self, body: &Value) -> Result<String, Failure> {
        let key = uuid::Uuid::new_v4().to_string();
        let finish = |request: RequestBuilder| request.header("x-idempotency-key", &key).json(body);
        let created: Value = COLD_START.run(|| self.call(Method::POST, &[], finish)).await?;
        created["id"].as_str().map(str::to_owned).ok_or_else(|| Failure::malformed("it holds no sandbox id"))
    }

    /// Ends a sandbox.
    ///
    /// Only a refusal is retried: after a lost reply, "no such sandbox" would not tell whether the files were saved.
    pub(super) async fn terminate(&self, sandbox: &str, body: &Value) -> Result<(), Failure> {
        let path = [sandbox, "terminate"];
        let retry = Retry { when: Failure::is_busy, ..RETRY };
        retry.run(|| self.call::<IgnoredAny>(Method::POST, &path, |request| request.json(body))).await.map(drop)
    }

    pub(super) async fn cancel(&self, sandbox: &str, exec: &str) {
        _ = self.call::<IgnoredAny>(Method::POST, &[sandbox, "execs", exec, "cancel"], |request| request).await;
    }

    async fn poll(&self, exec: &Exec<'_>) -> Result<Answer, Failure> {
        let path = [exec.sandbox, "execs", &exec.id];
        RETRY.run(|| self.call(Method::GET, &path, |request| request)).await
    }

    /// Starts a command. After a lost reply it is sent again only if the gateway has never heard its id.
    pub(super) async fn start(&self, exec: &Exec<'_>) -> Result<Answer, Failure> {
        let mut body =
            json!({"execId": exec.id, "command": exec.command, "cwd": "/", "timeoutMs": exec.timeout.as_millis()});
        if let Some(stdin) = &exec.stdin {
            body["stdinData"] = json!(stdin);
        }
        let attempt = || async {
            match self.call(Method::POST, &[exec.sandbox, "execs"], |request| request.json(&body)).await {
                Err(failure) if failure.unreached => Err(failure),
                Err(failure) if failure.is_transient() || failure.status == Some(409) => match self.poll(exec).await {
                    Err(unknown) if is_gone(&unknown) => Err(failure),
                    known => known,
                },
                outcome => outcome,
            }
        };
        RETRY.run(attempt).await
    }

    /// Runs a command to its end. `nudge` says that the end is probably near.
    pub(super) async fn run(&self, exec: &Exec<'_>, nudge: &Notify) -> Result<Answer, Failure> {
        let mut answer = self.start(exec).await?;
        let started = Instant::now();
        let mut nudged = started;
        let mut pause = FIRST_POLL;
        while !answer.is_final() {
            if started.elapsed() > exec.timeout + PATIENCE {
                self.cancel(exec.sandbox, &exec.id).await;
                return Err(Failure::silence("a command outlived its timeout"));
            }
            if timeout(pause, nudge.notified()).await.is_ok() {
                nudged = Instant::now();
                pause = FIRST_POLL;
            } else {
                pause = if nudged.elapsed() > QUIET_AFTER { QUIET_POLL } else { POLL.min(pause * 3 / 2) };
            }
            answer = self.poll(exec).await?;
        }
        Ok(answer)
    }
}
