//! Requests to the API server about one namespace: how many at once, which to repeat, and how a refusal is worded.

use std::error::Error as _;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use kube::Client;
use kube::api::{DeleteParams, GetParams, ListParams, PostParams};
use kube::core::Status;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use super::client::{Source, connect};
use crate::{Error, Setup};

/// Each request takes a connection, so a thousand workspaces that open together have to take turns.
const REQUESTS_AT_ONCE: usize = 16;
const REQUEST_DEADLINE: Duration = Duration::from_secs(30);
/// How long an API server or a kubelet that has been working gets to come back.
pub(super) const OUTAGE_PATIENCE: Duration = Duration::from_secs(30);
const TOO_MANY_REQUESTS: u16 = 429;
const UNAUTHORIZED: u16 = 401;

/// The pauses between attempts. Jitter adds up to as much again, and keeps a crowd from coming back in step.
pub(super) fn pauses() -> impl Iterator<Item = Duration> {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(Duration::from_secs(2))
        .with_jitter()
        .without_max_times()
        .build()
}

/// A kind of object that a namespace holds.
#[derive(Clone, Copy)]
pub(super) struct Kind {
    /// The API group, which is empty for the core one.
    pub(super) group: &'static str,
    pub(super) plural: &'static str,
}

pub(super) const PODS: Kind = Kind { group: "", plural: "pods" };
pub(super) const EVENTS: Kind = Kind { group: "", plural: "events" };
pub(super) const CLAIMS: Kind = Kind { group: "", plural: "persistentvolumeclaims" };
pub(super) const NETWORK_POLICIES: Kind = Kind { group: "networking.k8s.io", plural: "networkpolicies" };

pub(super) type Answer<T> = Result<T, kube::Error>;

#[derive(Deserialize)]
struct List<T> {
    items: Vec<T>,
}

/// The API server, and the namespace that the pods are in.
pub(super) struct Api {
    pub(super) client: Client,
    pub(super) namespace: String,
    server: String,
    turns: Semaphore,
    /// Until the server has answered once, a failure to reach it is more likely a wrong address than an outage.
    has_answered: AtomicBool,
    /// How long a request is repeated while the server asks us to slow down.
    throttling_patience: Duration,
}

impl Api {
    pub(super) async fn connect(source: &Source, setup: &Setup) -> Result<Self, Error> {
        let config = source.config().await.map_err(Error::Unavailable)?;
        let namespace = setup.settings.kubernetes_namespace.as_ref().unwrap_or(&config.default_namespace).clone();
        if !namespace.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) || namespace.is_empty() {
            return Err(Error::Unavailable(format!(
                "`{namespace}` cannot be a namespace. Set TERMINAL_KUBERNETES_NAMESPACE to a name of small letters, \
                 digits and dashes."
            )));
        }
        let server = config.cluster_url.to_string();
        let unusable =
            |cause: String| Error::Unavailable(format!("The credentials for {server} cannot be used: {cause}."));
        let connected = tokio::task::spawn_blocking(|| connect(config)).await;
        let client = connected.map_err(|panic| unusable(panic.to_string()))?;
        Ok(Self {
            client: client.map_err(|cause| unusable(describe(&cause)))?,
            namespace,
            server,
            turns: Semaphore::new(REQUESTS_AT_ONCE),
            has_answered: AtomicBool::new(false),
            throttling_patience: Duration::from_secs(setup.settings.kubernetes_start_timeout),
        })
    }

    /// Returns the builder of requests about a kind of object.
    pub(super) fn requests(&self, kind: Kind) -> kube::core::Request {
        let root = if kind.group.is_empty() { "/api".to_owned() } else { format!("/apis/{}", kind.group) };
        kube::core::Request::new(format!("{root}/v1/namespaces/{}/{}", self.namespace, kind.plural))
    }

    /// Checks that the server has let us in at least once, or does so now. One that asks us to slow down is there.
    pub(super) async fn check_contact(&self) -> Answer<()> {
        if self.has_answered.load(Ordering::Relaxed) {
            return Ok(());
        }
        let request = self.requests(PODS).list(&ListParams::default().limit(1)).map_err(kube::Error::BuildRequest)?;
        match self.send(request).await {
            Err(cause) if !is_throttling(&cause) => Err(cause),
            _ => Ok(()),
        }
    }

    /// Returns an object, or `None` if there is none of that name.
    pub(super) async fn get<T: DeserializeOwned>(&self, kind: Kind, name: &str) -> Answer<Option<T>> {
        let request = self.requests(kind).get(name, &GetParams::default()).map_err(kube::Error::BuildRequest)?;
        match self.insist(&request).await {
            Err(refusal) if status_of(&refusal).is_some_and(Status::is_not_found) => Ok(None),
            answer => parse(&answer?).map(Some),
        }
    }

    pub(super) async fn list<T: DeserializeOwned>(&self, kind: Kind, which: &ListParams) -> Answer<Vec<T>> {
        let request = self.requests(kind).list(which).map_err(kube::Error::BuildRequest)?;
        parse::<List<T>>(&self.insist(&request).await?).map(|list| list.items)
    }

    /// Makes one attempt to create an object, which is safe to repeat: one that exists already counts as created.
    pub(super) async fn create(&self, kind: Kind, manifest: &Value) -> Answer<()> {
        let mut request = post(&self.requests(kind), manifest)?;
        // The server otherwise drops a field that it does not know, such as a misspelt `runtimeClassName`.
        let strict = format!("{}?fieldValidation=Strict", request.uri().path());
        *request.uri_mut() = strict.parse().map_err(|cause| kube::Error::HttpError(http::Error::from(cause)))?;
        match self.send(request).await {
            Err(refusal) if status_of(&refusal).is_some_and(Status::is_already_exists) => Ok(()),
            answer => answer.map(drop),
        }
    }

    /// Puts a question to the server at a path outside the namespace.
    pub(super) async fn ask(&self, path: &str, question: &Value) -> Answer<Value> {
        parse(&self.insist(&post(&kube::core::Request::new(path), question)?).await?)
    }

    /// Deletes a pod, which may be gone already. Its commands have been ended, so it gets no time to end by itself.
    pub(super) async fn delete_pod(&self, name: &str) -> Result<(), Error> {
        let deleted = match self.requests(PODS).delete(name, &DeleteParams::default().grace_period(0)) {
            Ok(request) => self.insist(&request).await,
            Err(cause) => Err(kube::Error::BuildRequest(cause)),
        };
        match deleted {
            Err(refusal) if !status_of(&refusal).is_some_and(Status::is_not_found) => {
                Err(self.failure(&format!("delete the pod {name}"), &refusal))
            }
            _ => Ok(()),
        }
    }

    /// Words a request that failed. `action` completes "could not", as "list pods" does.
    pub(super) fn failure(&self, action: &str, cause: &kube::Error) -> Error {
        let advice = match status_of(cause) {
            None => " Check that the cluster is up, and that `kubectl get pods` works.",
            Some(status) if status.code == UNAUTHORIZED => " Sign in to the cluster again.",
            Some(status) if status.message.contains("violates PodSecurity") => {
                " Set TERMINAL_KUBERNETES_RESTRICTED=true, or use another namespace."
            }
            Some(status) if status.message.contains("cannot ") => " `toolyard doctor` lists the permissions needed.",
            Some(_) => "",
        };
        Error::Unavailable(format!(
            "Kubernetes at {} could not {action} in the namespace {}: {}.{advice}",
            self.server,
            self.namespace,
            describe(cause).trim_end_matches('.')
        ))
    }

    /// Sends a request that is safe to repeat, and repeats it through throttling and a short outage.
    async fn insist(&self, request: &http::Request<Vec<u8>>) -> Answer<String> {
        let started = Instant::now();
        let mut pauses = pauses();
        loop {
            let cause = match self.send(request.clone()).await {
                Ok(answer) => return Ok(answer),
                Err(cause) => cause,
            };
            let patience = if is_throttling(&cause) {
                self.throttling_patience
            } else if is_outage(&cause) && self.has_answered.load(Ordering::Relaxed) {
                OUTAGE_PATIENCE
            } else {
                Duration::ZERO
            };
            if started.elapsed() >= patience {
                return Err(cause);
            }
            sleep(pauses.next().unwrap_or_default()).await;
        }
    }

    async fn send(&self, request: http::Request<Vec<u8>>) -> Answer<String> {
        let _turn = self.turns.acquire().await;
        let answer = timeout(REQUEST_DEADLINE, self.client.request_text(request)).await;
        let text = answer.map_err(|late| kube::Error::Service(late.into()))??;
        self.has_answered.store(true, Ordering::Relaxed);
        Ok(text)
    }
}

fn post(requests: &kube::core::Request, body: &Value) -> Answer<http::Request<Vec<u8>>> {
    requests.create(&PostParams::default(), body.to_string().into_bytes()).map_err(kube::Error::BuildRequest)
}

fn parse<T: DeserializeOwned>(text: &str) -> Answer<T> {
    serde_json::from_str(text).map_err(kube::Error::SerdeError)
}

/// Returns the server's refusal, if the request got that far.
pub(super) fn status_of(cause: &kube::Error) -> Option<&Status> {
    match cause {
        kube::Error::Api(status) => Some(status),
        _ => None,
    }
}

pub(super) fn is_throttling(cause: &kube::Error) -> bool {
    status_of(cause).is_some_and(|status| status.code == TOO_MANY_REQUESTS)
}

/// Whether the server, or something behind it, could not be reached.
pub(super) fn is_outage(cause: &kube::Error) -> bool {
    match cause {
        kube::Error::Api(status) => status.code >= 500,
        kube::Error::HyperError(_) | kube::Error::Service(_) | kube::Error::UpgradeConnection(_) => true,
        _ => false,
    }
}

/// Returns the server's own words, or else the innermost cause, since the outer ones say only which layer failed.
pub(super) fn describe(cause: &kube::Error) -> String {
    if let Some(status) = status_of(cause) {
        return status.message.trim().to_owned();
    }
    let innermost = std::iter::successors(cause.source(), |&cause| cause.source()).last();
    innermost.map_or_else(|| cause.to_string(), ToString::to_string)
}
