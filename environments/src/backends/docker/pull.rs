//! Downloading a missing image, with the credentials that `docker login` saved.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use bollard::auth::DockerCredentials;
use bollard::models::CreateImageInfo;
use bollard::query_parameters::CreateImageOptions;
use futures_util::StreamExt;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, timeout};

use super::engine::{Engine, config_folder, read_json};
use crate::Error;

const STALL_DEADLINE: Duration = Duration::from_secs(600);
const HELPER_DEADLINE: Duration = Duration::from_secs(30);
const REPORT_INTERVAL: Duration = Duration::from_secs(2);
const DEFAULT_REGISTRY: &str = "https://index.docker.io/v1/";
/// The user name that marks a secret as an identity token.
const TOKEN_USER: &str = "<token>";

/// Downloads an image, and reports how far it has got every two seconds.
pub(super) async fn pull(
    engine: &Engine,
    image: &str,
    platform: &str,
    variables: &BTreeMap<String, String>,
    report: impl Fn(&str),
) -> Result<(), Error> {
    report(&format!("pulling {image}"));
    let options =
        CreateImageOptions { from_image: Some(with_tag(image)), platform: platform.to_owned(), ..Default::default() };
    let credentials = credentials(registry(image), variables).await;
    let mut updates = engine.api.create_image(Some(options), None, credentials);
    let mut layers = Layers::default();
    let mut reported_at = Instant::now();
    let stalled = |_| with_advice(format!("pulling {image} has made no progress for {} s", STALL_DEADLINE.as_secs()));
    while let Some(update) = timeout(STALL_DEADLINE, updates.next()).await.map_err(stalled)? {
        let update = update.map_err(|error| with_advice(engine.failure(&format!("pull {image}"), &error)))?;
        layers.note(update);
        if reported_at.elapsed() >= REPORT_INTERVAL {
            report(&format!("pulling {image}: {}", layers.summary()));
            reported_at = Instant::now();
        }
    }
    report(&format!("pulled {image}: {}", layers.summary()));
    Ok(())
}

fn with_advice(failure: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("{failure}. Check TERMINAL_DOCKER_IMAGE and the network, or run `docker login`"))
}

/// How far the download of one layer has got, in bytes.
#[derive(Default)]
struct Layer {
    received: i64,
    expected: i64,
}

#[derive(Default)]
struct Layers {
    by_id: BTreeMap<String, Layer>,
}

impl Layers {
    fn note(&mut self, update: CreateImageInfo) {
        let Some(id) = update.id else { return };
        let layer = self.by_id.entry(id).or_default();
        match update.status.as_deref() {
            Some("Downloading") => {
                let detail = update.progress_detail.unwrap_or_default();
                layer.received = detail.current.unwrap_or(0);
                layer.expected = detail.total.unwrap_or(0);
            }
            Some("Download complete") => layer.received = layer.expected,
            _ => {}
        }
    }

    fn summary(&self) -> String {
        let received: i64 = self.by_id.values().map(|layer| layer.received).sum();
        let expected: i64 = self.by_id.values().map(|layer| layer.expected).sum();
        format!("{} of {} MB", received / 1_000_000, expected / 1_000_000)
    }
}

/// Adds `:latest` to an image that has no tag, since the engine would otherwise pull every tag.
fn with_tag(image: &str) -> String {
    let name = image.rsplit('/').next().unwrap_or(image);
    if name.contains([':', '@']) { image.to_owned() } else { format!("{image}:latest") }
}

fn registry(image: &str) -> &str {
    match image.split_once('/') {
        Some(("docker.io" | "index.docker.io", _)) => DEFAULT_REGISTRY,
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => host,
        _ => DEFAULT_REGISTRY,
    }
}

async fn credentials(registry: &str, variables: &BTreeMap<String, String>) -> Option<DockerCredentials> {
    let config = read_json(&config_folder(variables).join("config.json")).ok()?;
    let helper = config["credHelpers"][registry].as_str().or(config["credsStore"].as_str());
    let (user, secret) = match helper.filter(|helper| !helper.is_empty()) {
        Some(helper) => timeout(HELPER_DEADLINE, ask_helper(helper, registry, variables)).await.ok()??,
        None => saved_login(&config["auths"], registry)?,
    };
    let anonymous = DockerCredentials { serveraddress: Some(registry.to_owned()), ..Default::default() };
    Some(match user.as_str() {
        TOKEN_USER => DockerCredentials { identitytoken: Some(secret), ..anonymous },
        _ => DockerCredentials { username: Some(user), password: Some(secret), ..anonymous },
    })
}

/// Reads the user name and the secret of a registry from the table `auths`, whose keys may also be URLs.
fn saved_login(logins: &Value, registry: &str) -> Option<(String, String)> {
    let is_of_registry = |key: &str| {
        let address = key.split_once("://").map_or(key, |(_, address)| address);
        address.split('/').next() == Some(registry)
    };
    let under_a_url = || logins.as_object()?.iter().find(|(key, _)| is_of_registry(key)).map(|(_, login)| login);
    let login = logins.get(registry).or_else(under_a_url)?;
    if let Some(token) = login["identitytoken"].as_str().filter(|token| !token.is_empty()) {
        return Some((TOKEN_USER.to_owned(), token.to_owned()));
    }
    let pair = String::from_utf8(STANDARD.decode(login["auth"].as_str()?).ok()?).ok()?;
    let (user, secret) = pair.split_once(':')?;
    Some((user.to_owned(), secret.to_owned()))
}

/// Asks a credential helper for the user name and the secret of a registry.
async fn ask_helper(helper: &str, registry: &str, variables: &BTreeMap<String, String>) -> Option<(String, String)> {
    let mut command = tokio::process::Command::new(format!("docker-credential-{helper}"));
    command.arg("get").env_clear().envs(variables).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.kill_on_drop(true).spawn().ok()?;
    child.stdin.take()?.write_all(registry.as_bytes()).await.ok()?;
    let output = child.wait_with_output().await.ok()?;
    let answer: Value = serde_json::from_slice(&output.stdout).ok()?;
    Some((answer["Username"].as_str()?.to_owned(), answer["Secret"].as_str()?.to_owned()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reference_is_split_like_docker_does() {
        assert_eq!(
            ["a", "h:5/a", "a:1", "a@sha256:0"].map(with_tag),
            ["a:latest", "h:5/a:latest", "a:1", "a@sha256:0"]
        );
        assert_eq!(["a:1.2", "me/a", "docker.io/me/a", "index.docker.io/a"].map(registry), [DEFAULT_REGISTRY; 4]);
        assert_eq!(["h.example/a", "localhost/a"].map(registry), ["h.example", "localhost"]);
    }

    #[test]
    fn progress_sums_the_downloads() {
        let mut layers = Layers::default();
        for (id, status, current) in
            [("a", "Downloading", 1), ("b", "Downloading", 2), ("a", "Download complete", 0), ("a", "Extracting", 1)]
        {
            let detail = json!({"current": current * 1_000_000, "total": 5_000_000});
            layers.note(serde_json::from_value(json!({"id": id, "status": status, "progressDetail": detail})).unwrap());
        }
        assert_eq!(layers.summary(), "7 of 10 MB");
    }

    #[test]
    fn a_login_is_found_under_its_host_or_a_url_of_it() {
        let login = |user: &str| json!({"auth": STANDARD.encode(format!("{user}:secret"))});
        let logins = json!({
            "https://a.example/v1/": login("url"),
            "http://b.example": login("shadowed"),
            "b.example": login("exact"),
            "https://c.example:5000": login("other port"),
            "https://c.example.org/c.example": login("other host"),
            "d.example": {"auth": STANDARD.encode("0:"), "identitytoken": "refresh"},
        });
        let user_of = |registry| saved_login(&logins, registry).map(|(user, _)| user);
        assert_eq!(
            ["a.example", "b.example", "c.example"].map(user_of),
            [Some("url".into()), Some("exact".into()), None]
        );
        assert_eq!(saved_login(&logins, "d.example"), Some((TOKEN_USER.into(), "refresh".into())));
    }

    #[tokio::test]
    async fn saved_credentials_go_only_to_their_registry() {
        let folder = tempfile::tempdir().unwrap();
        let config = json!({"auths": {"h.example": {"auth": STANDARD.encode("me:a:b")}}});
        std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
        let variables = [("DOCKER_CONFIG".to_owned(), folder.path().display().to_string())].into();
        let found = credentials("h.example", &variables).await.unwrap();
        assert_eq!((found.username.as_deref(), found.password.as_deref()), (Some("me"), Some("a:b")));
        assert!(credentials("other.example", &variables).await.is_none());
    }
}
