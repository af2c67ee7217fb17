//! Daytona's control API. It retries what the official client does and no more: a create or start that
//! was refused for capacity, the reads of a wait, a page of a list, and the deletion of an image whose last sandbox
//! is being deleted.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::{Client, Method, RequestBuilder};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use url::Url;

use crate::sandbox::cloud::http::{self, Failure, Retry};
use crate::{Error, Progress, Setup};

const DEFAULT_URL: &str = "https://api.daytona.com";
const URL_VARIABLE: &str = "DAYTONA_V2_API_URL";
const START_DEADLINE: Duration = Duration::from_secs(600);
const STOP_DEADLINE: Duration = Duration::from_secs(60);
const FIRST_POLL: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(2);
const MAX_PAGES: usize = 1_000;

/// How a create or a start is repeated after it was refused for lack of capacity.
const CAPACITY: Retry = Retry {
    when: Failure::is_busy,
    first_pause: Duration::from_secs(1),
    longest_pause: Duration::from_secs(10),
    budget: Duration::from_secs(60),
};
/// How the reads of a wait, and of a log, are repeated.
pub(super) const READ: Retry = Retry {
    when: Failure::is_transient,
    first_pause: Duration::from_millis(200),
    longest_pause: Duration::from_secs(5),
    budget: Duration::from_secs(30),
};
/// How the request for one page of a list is repeated.
const PAGE: Retry = Retry {
    when: |failure| failure.is_busy() || matches!(failure.status, None | Some(502 | 504)),
    first_pause: Duration::from_millis(500),
    longest_pause: Duration::from_secs(1),
    budget: Duration::from_millis(2_400),
};

/// A sandbox as Daytona describes it.
#[derive(Default, Deserialize)]
pub(super) struct Description {
    pub(super) id: String,
    pub(super) status: String,
    pub(super) toolbox_proxy_url: Option<String>,
    pub(super) access_token: Option<String>,
    pub(super) labels: Option<HashMap<String, String>>,
    pub(super) error: Option<String>,
}

impl Description {
    fn or_deleted(id: &str, answer: Result<Self, Failure>) -> Result<Self, Error> {
        match answer {
            Err(failure) if failure.status == Some(404) => {
                Ok(Self { id: id.into(), status: "deleted".into(), ..Self::default() })
            }
            described => described.map_err(unavailable("describe the sandbox")),
        }
    }

    pub(super) fn label(&self, name: &str) -> Option<&str> {
        self.labels.as_ref()?.get(name).map(String::as_str)
    }
}

#[derive(Deserialize)]
struct Page<T> {
    #[serde(alias = "sandboxes", alias = "images")]
    items: Vec<T>,
    next_cursor: Option<String>,
}

/// A running sandbox, or why it will never run again.
pub(super) type Liveness = Result<Description, String>;

/// Returns a function that words the failure of an action, with advice.
pub(super) fn unavailable(action: &str) -> impl Fn(Failure) -> Error {
    move |failure| {
        let advice = match failure.status {
            Some(401 | 403) => "Check DAYTONA_API_KEY.",
            _ if failure.code == "LIMIT_EXCEEDED" => "Lower the container sizes, or run `toolyard env prune`.",
            _ if failure.unreached => "Check the network, and DAYTONA_V2_API_URL if it is set.",
            _ if failure.is_transient() => "Try again.",
            _ => "Check the terminal settings.",
        };
        Error::Unavailable(format!("Daytona could not {action}: {failure}. {advice}"))
    }
}

/// The pauses between the reads of one wait.
pub(super) struct Pace {
    pauses: backon::ExponentialBackoff,
    started: Instant,
    limit: Duration,
}

impl Pace {
    pub(super) fn new(limit: Duration) -> Self {
        Self { pauses: http::doubling_pauses(FIRST_POLL, LONGEST_POLL), started: Instant::now(), limit }
    }

    pub(super) async fn wait(&mut self, what: &str, status: &str) -> Result<(), Error> {
        if self.started.elapsed() > self.limit {
            let seconds = self.limit.as_secs();
            return Err(Error::Unavailable(format!(
                "The Daytona {what} is still {status} after {seconds} s. Try again later."
            )));
        }
        sleep(self.pauses.next().unwrap_or(LONGEST_POLL)).await;
        Ok(())
    }
}

pub(super) struct Api {
    pub(super) origin: Url,
    key: String,
    client: OnceLock<Client>,
}

impl Api {
    pub(super) fn new(setup: &Setup) -> Result<Self, Error> {
        let key = setup.variable("DAYTONA_API_KEY").ok_or_else(|| {
            Error::Unavailable("The daytona backend needs DAYTONA_API_KEY. Make a key in Daytona's dashboard.".into())
        })?;
        // Falling back on the cloud would send the key, and the commands, where the user did not point them.
        if setup.variable(URL_VARIABLE).is_none() && setup.variable("DAYTONA_API_URL").is_some() {
            return Err(Error::Unavailable(format!(
                "DAYTONA_API_URL is for Daytona's API v0, and toolyard speaks v2. Set {URL_VARIABLE}, or unset \
                 DAYTONA_API_URL to use {DEFAULT_URL}."
            )));
        }
        let origin = http::parse_url(URL_VARIABLE, setup.variable(URL_VARIABLE).unwrap_or(DEFAULT_URL));
        let key = http::parse_token("DAYTONA_API_KEY", key).map_err(Error::Unavailable)?;
        Ok(Self { origin: origin.map_err(Error::Unavailable)?, key, client: OnceLock::new() })
    }

    pub(super) fn client(&self) -> Result<&Client, Failure> {
        http::client(&self.client, &self.origin)
    }

    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        finish: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<T, Failure> {
        let request = self.client()?.request(method, http::join(&self.origin, path)).bearer_auth(&self.key);
        http::json(finish(request)).await
    }

    pub(super) async fn read<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, Failure> {
        self.call(Method::GET, path, |request| request).await
    }

    /// Reads as part of a wait, in which a passing fault is tried again.
    pub(super) async fn watch<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, Failure> {
        READ.run(|| self.read(path)).await
    }

    pub(super) async fn create(&self, idempotency_key: &str, body: &Value) -> Result<Description, Failure> {
        let finish = |request: RequestBuilder| request.header("Idempotency-Key", idempotency_key).json(body);
        CAPACITY.run(|| self.call(Method::POST, &["sandboxes"], finish)).await
    }

    pub(super) async fn describe(&self, id: &str) -> Result<Description, Error> {
        Description::or_deleted(id, self.read(&["sandboxes", id]).await)
    }

    async fn watch_sandbox(&self, id: &str) -> Result<Description, Error> {
        Description::or_deleted(id, self.watch(&["sandboxes", id]).await)
    }

    pub(super) async fn resume(&self, id: &str, progress: &Progress) -> Result<Liveness, Error> {
        self.bring_up(self.describe(id).await?, progress).await
    }

    /// Starts the sandbox if it rests, and waits through every other status, known or not.
    pub(super) async fn bring_up(&self, mut sandbox: Description, progress: &Progress) -> Result<Liveness, Error> {
        let mut pace = Pace::new(START_DEADLINE);
        let mut asked = false;
        loop {
            match sandbox.status.as_str() {
                "running" => return Ok(Ok(sandbox)),
                "deleting" | "deleted" | "failed" | "lost" => return Ok(Err(sandbox.error.unwrap_or(sandbox.status))),
                "stopped" | "paused" if !asked => {
                    progress("Resuming the Daytona sandbox");
                    self.start(&sandbox).await.map_err(unavailable("resume the sandbox"))?;
                    asked = true;
                }
                status => progress(&format!("The Daytona sandbox is {status}")),
            }
            pace.wait("sandbox", &sandbox.status).await?;
            sandbox = self.watch_sandbox(&sandbox.id).await?;
        }
    }

    async fn start(&self, sandbox: &Description) -> Result<(), Failure> {
        let path = ["sandboxes", &sandbox.id, if sandbox.status == "paused" { "resume" } else { "start" }];
        match CAPACITY.run(|| self.call::<IgnoredAny>(Method::POST, &path, |request| request)).await {
            // Another process has just started it.
            Err(failure) if failure.status == Some(409) && failure.code.contains("TRANSITION") => Ok(()),
            started => started.map(drop),
        }
    }

    pub(super) async fn stop(&self, id: &str) -> Result<(), Error> {
        let asked = self.call::<IgnoredAny>(Method::POST, &["sandboxes", id, "stop"], |request| request).await;
        let mut pace = Pace::new(STOP_DEADLINE);
        loop {
            match (self.watch_sandbox(id).await?.status.as_str(), &asked) {
                ("stopped" | "paused" | "deleting" | "deleted" | "failed" | "lost", _) => return Ok(()),
                ("running", Err(_)) => return asked.map(drop).map_err(unavailable("stop the sandbox")),
                (status, _) => pace.wait("sandbox", status).await?,
            }
        }
    }

    pub(super) async fn delete(&self, id: &str) -> Result<(), Error> {
        let asked = self.call::<IgnoredAny>(Method::DELETE, &["sandboxes", id], |request| request).await;
        if asked.is_err() && matches!(self.watch_sandbox(id).await?.status.as_str(), "deleting" | "deleted") {
            return Ok(());
        }
        asked.map(drop).map_err(unavailable("delete the sandbox"))
    }

    pub(super) async fn set_policy(&self, id: &str, policy: &Value) -> Result<(), Failure> {
        let path = ["sandboxes", id, "lifecycle-policy"];
        self.call::<IgnoredAny>(Method::PATCH, &path, |request| request.json(policy)).await.map(drop)
    }

    pub(super) async fn mint_token(&self, id: &str) -> Result<String, Failure> {
        let path = ["sandboxes", id, "access-token"];
        let minted: Value = self.call(Method::POST, &path, |request| request.json(&json!({}))).await?;
        minted["access_token"].as_str().map(str::to_owned).ok_or_else(|| Failure::malformed("it holds no token"))
    }

    /// Lists every sandbox whose label is `1`. A deployment without search answers 501, and is listed whole.
    pub(super) async fn labelled(&self, label: &str) -> Result<Vec<Description>, Failure> {
        let filter = json!({label: "1"}).to_string();
        let mut found: Vec<Description> = match self.pages(&["sandboxes", "search"], Some(&filter)).await {
            Err(failure) if failure.status == Some(501) => self.pages(&["sandboxes"], None).await,
            found => found,
        }?;
        found.retain(|sandbox| sandbox.label(label) == Some("1"));
        Ok(found)
    }

    pub(super) async fn pages<T: DeserializeOwned>(
        &self,
        path: &[&str],
        labels: Option<&str>,
    ) -> Result<Vec<T>, Failure> {
        let mut found = Vec::new();
        let mut cursor: Option<String> = None;
        let mut seen = HashSet::new();
        while seen.len() < MAX_PAGES {
            let query = [("labels", labels), ("cursor", cursor.as_deref())];
            let page: Page<T> = PAGE.run(|| self.call(Method::GET, path, |request| request.query(&query))).await?;
            found.extend(page.items);
            let Some(next) = page.next_cursor.filter(|next| !next.is_empty() && !seen.contains(next)) else {
                return Ok(found);
            };
            seen.insert(next.clone());
            cursor = Some(next);
        }
        Err(Failure::malformed(format_args!("the list has more than {MAX_PAGES} pages")))
    }
}
