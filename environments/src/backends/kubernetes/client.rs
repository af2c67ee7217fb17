//! Finds the cluster as `kubectl` does, or from inside, and makes a client for it.

use std::path::PathBuf;
use std::time::Duration;

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::{ExecInteractiveMode, KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

use crate::Setup;

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);

/// Where the cluster's address and the credentials come from.
pub(super) enum Source {
    Kubeconfig {
        files: Box<Kubeconfig>,
        context: Option<String>,
    },
    /// This process runs in a pod, and has that pod's service account.
    Inside,
}

impl Source {
    /// Reads the files of `KUBECONFIG`, or else `~/.kube/config`. As with `kubectl`, a missing one is passed over.
    pub(super) fn find(setup: &Setup) -> Result<Self, String> {
        let mut paths: Vec<PathBuf> = match setup.variable("KUBECONFIG") {
            Some(list) => std::env::split_paths(list).collect(),
            None => vec![setup.host_path("~/.kube/config")],
        };
        paths.retain(|path| path.is_file());
        let context = setup.settings.kubernetes_context.clone();
        if paths.is_empty() {
            if context.is_none() && setup.variable("KUBERNETES_SERVICE_HOST").is_some() {
                return Ok(Self::Inside);
            }
            return Err("There is no kubeconfig file. Set KUBECONFIG, or write ~/.kube/config.".into());
        }
        let mut files = Kubeconfig::default();
        for path in paths {
            let merged = Kubeconfig::read_from(&path).and_then(|file| files.merge(file));
            // The lines after the first quote the file, which holds credentials.
            files = merged.map_err(|cause| format!("{}: {}", path.display(), first_line(&cause.to_string())))?;
        }
        let context = context.or_else(|| files.current_context.clone());
        Ok(Self::Kubeconfig { files: Box::new(files), context })
    }

    /// Names the cluster without asking it anything.
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Kubeconfig { context, .. } => context.as_deref().unwrap_or_default(),
            Self::Inside => "in-cluster",
        }
    }

    pub(super) async fn config(&self) -> Result<Config, String> {
        let Self::Kubeconfig { files, context } = self else {
            return Config::incluster().map_err(|cause| format!("This pod has no usable service account: {cause}."));
        };
        let options = KubeConfigOptions { context: context.clone(), ..KubeConfigOptions::default() };
        Config::from_custom_kubeconfig((**files).clone(), &options).await.map_err(|cause| {
            let known: Vec<&str> = files.contexts.iter().map(|context| context.name.as_str()).collect();
            format!(
                "The kubeconfig cannot be used: {cause}. Set TERMINAL_KUBERNETES_CONTEXT to one of its contexts: {}.",
                known.join(", ")
            )
        })
    }
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}

/// Makes a client. This blocks while a credential plugin of the kubeconfig runs.
pub(super) fn connect(mut config: Config) -> Result<Client, kube::Error> {
    // This process's stdin may carry MCP, so a plugin must not read it.
    if let Some(plugin) = &mut config.auth_info.exec {
        plugin.interactive_mode = Some(ExecInteractiveMode::Never);
    }
    // The crate's own retries would be silent, and may wait for many minutes.
    config.default_retry = false;
    if config.proxy_url.is_some() {
        return Client::try_from(config);
    }
    // rustls panics if a program has two providers and has chosen neither. An earlier choice stands.
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    // The crate's own connections delay a small write until the last was acknowledged, which adds 40 ms to a command.
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_DEADLINE));
    let http = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}
