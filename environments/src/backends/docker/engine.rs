//! Finding the engine the way the `docker` command does, and connecting to it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use bollard::errors::Error as EngineError;
use bollard::{API_DEFAULT_VERSION, Docker};
use serde_json::Value;

use super::socket::REQUEST_DEADLINE;
use super::tunnel::Tunnel;
use crate::Error;
use crate::sandbox::naming::digest;

const REQUEST_DEADLINE_SECONDS: u64 = REQUEST_DEADLINE.as_secs();
const DEFAULT_SOCKET: &str = "/var/run/docker.sock";

/// Where an engine listens.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Endpoint {
    pub(super) address: String,
    /// The folder with `ca.pem`, `cert.pem` and `key.pem`, if it speaks TLS.
    certificates: Option<PathBuf>,
}

/// A client of the engine. It connects anew for each request.
pub(super) struct Engine {
    pub(super) api: Docker,
    pub(super) endpoint: Endpoint,
    tunnel: Option<Tunnel>,
}

impl Engine {
    pub(super) fn new(variables: &BTreeMap<String, String>) -> Result<Self, String> {
        let endpoint = Endpoint::find(variables)?;
        let address = endpoint.address.as_str();
        let scheme = address.split_once("://").map(|(scheme, _)| scheme);
        let mut tunnel = None;
        let api = match (scheme, &endpoint.certificates) {
            (Some("unix"), _) => Docker::connect_with_unix(address, REQUEST_DEADLINE_SECONDS, API_DEFAULT_VERSION),
            (Some("ssh"), _) => {
                let opened = Tunnel::open(address, variables).map_err(|error| endpoint.unreachable(&error))?;
                let socket = opened.socket();
                tunnel = Some(opened);
                Docker::connect_with_unix(&socket.to_string_lossy(), REQUEST_DEADLINE_SECONDS, API_DEFAULT_VERSION)
            }
            (Some("tcp" | "https"), Some(folder)) => Docker::connect_with_ssl(
                address,
                &folder.join("key.pem"),
                &folder.join("cert.pem"),
                &folder.join("ca.pem"),
                REQUEST_DEADLINE_SECONDS,
                API_DEFAULT_VERSION,
            ),
            (Some("tcp" | "http"), _) => {
                Docker::connect_with_http(address, REQUEST_DEADLINE_SECONDS, API_DEFAULT_VERSION)
            }
            _ => return Err(format!("the Docker address `{address}` has to start with unix://, tcp:// or ssh://")),
        };
        let api = api.map_err(|error| endpoint.unreachable(&error))?;
        Ok(Self { api, endpoint, tunnel })
    }

    /// Returns the socket that leads to the engine, unless it is reached over TCP.
    pub(super) fn socket(&self) -> Option<PathBuf> {
        match &self.tunnel {
            Some(tunnel) => Some(tunnel.socket()),
            None => self.endpoint.address.strip_prefix("unix://").map(PathBuf::from),
        }
    }

    /// Words a failed request. `attempt` is what the request was meant to do.
    pub(super) fn failure(&self, attempt: &str, error: &EngineError) -> Error {
        Error::Unavailable(match error {
            EngineError::DockerResponseServerError { message, .. }
            | EngineError::DockerStreamError { error: message } => {
                format!("Docker cannot {attempt}: {}", message.trim())
            }
            EngineError::HyperLegacyError { .. } => self.endpoint.unreachable(error),
            _ => format!("Docker cannot {attempt}: {error}"),
        })
    }
}

/// Whether the engine answered that it has no such container, image or network.
pub(super) fn is_not_found(error: &EngineError) -> bool {
    matches!(error, EngineError::DockerResponseServerError { status_code: 404, .. })
}

/// Returns the folder where the `docker` command keeps its settings.
pub(super) fn config_folder(variables: &BTreeMap<String, String>) -> PathBuf {
    let home = || Path::new(variable(variables, "HOME").unwrap_or("/")).join(".docker");
    variable(variables, "DOCKER_CONFIG").map_or_else(home, PathBuf::from)
}

pub(super) fn read_json(file: &Path) -> Result<Value, String> {
    let text = fs::read_to_string(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| format!("{}: {error}", file.display()))
}

fn variable<'a>(variables: &'a BTreeMap<String, String>, name: &str) -> Option<&'a str> {
    variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
}

impl Endpoint {
    pub(super) fn find(variables: &BTreeMap<String, String>) -> Result<Self, String> {
        let folder = config_folder(variables);
        let variable = |name| variable(variables, name);
        if let Some(address) = variable("DOCKER_HOST") {
            let uses_tls = variable("DOCKER_TLS_VERIFY").is_some() || address.starts_with("https://");
            let certificates = uses_tls.then(|| variable("DOCKER_CERT_PATH").map_or(folder, PathBuf::from));
            return Ok(Self { address: address.to_owned(), certificates });
        }
        let config = read_json(&folder.join("config.json")).unwrap_or_default();
        if let Some(context) = variable("DOCKER_CONTEXT").or(config["currentContext"].as_str())
            && !matches!(context, "" | "default")
        {
            return Self::of_context(&folder, context);
        }
        let runtime = variable("XDG_RUNTIME_DIR").map(Path::new);
        let sockets = [
            Some(DEFAULT_SOCKET.into()),
            runtime.map(|folder| folder.join("docker.sock")),
            Some(folder.join("run/docker.sock")),
            runtime.map(|folder| folder.join("podman/podman.sock")),
            Some("/run/podman/podman.sock".into()),
        ];
        let socket =
            sockets.into_iter().flatten().find(|socket| socket.exists()).unwrap_or_else(|| DEFAULT_SOCKET.into());
        Ok(Self { address: format!("unix://{}", socket.display()), certificates: None })
    }

    fn of_context(folder: &Path, name: &str) -> Result<Self, String> {
        let contexts = folder.join("contexts");
        let id = digest(name);
        let unusable = |reason| format!("the Docker context `{name}` is unusable ({reason}); see `docker context ls`");
        let meta = read_json(&contexts.join("meta").join(&id).join("meta.json")).map_err(unusable)?;
        let address = meta["Endpoints"]["docker"]["Host"].as_str().ok_or_else(|| unusable("it has no host".into()))?;
        let certificates = Some(contexts.join("tls").join(&id).join("docker")).filter(|folder| folder.is_dir());
        Ok(Self { address: address.to_owned(), certificates })
    }

    /// Whether the engine can be taken to see this machine's folders.
    pub(super) fn is_local(&self) -> bool {
        self.address.starts_with("unix://")
    }

    fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> String {
        let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        format!(
            "no Docker engine answers at {}: {cause}. Start Docker or Podman, check that you may use its socket, \
             or set DOCKER_HOST",
            self.address
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(folder: &Path, pairs: &[(&str, &str)]) -> Result<Endpoint, String> {
        let pairs = pairs.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
        Endpoint::find(&pairs.chain([("DOCKER_CONFIG".to_owned(), folder.display().to_string())]).collect())
    }

    #[test]
    fn the_host_variable_beats_the_chosen_context_which_beats_the_saved_one() {
        let config = tempfile::tempdir().unwrap();
        let folder = config.path();
        fs::write(folder.join("config.json"), r#"{"currentContext": "saved"}"#).unwrap();
        for name in ["saved", "chosen"] {
            let meta = folder.join("contexts/meta").join(digest(name));
            fs::create_dir_all(&meta).unwrap();
            let text = serde_json::json!({"Endpoints": {"docker": {"Host": format!("unix:///{name}")}}}).to_string();
            fs::write(meta.join("meta.json"), text).unwrap();
        }
        assert_eq!(find(folder, &[]).unwrap().address, "unix:///saved");
        assert_eq!(find(folder, &[("DOCKER_CONTEXT", "chosen")]).unwrap().address, "unix:///chosen");
        assert_eq!(
            find(folder, &[("DOCKER_CONTEXT", "chosen"), ("DOCKER_HOST", "tcp://h:1"), ("DOCKER_TLS_VERIFY", "1")]),
            Ok(Endpoint { address: "tcp://h:1".into(), certificates: Some(folder.into()) })
        );
        assert!(find(folder, &[("DOCKER_CONTEXT", "typo")]).unwrap_err().contains("context `typo`"));
    }
}
