//! What both tools need from HTTP: a client made on first use, bounded bodies and readable failures.

use std::error::Error;
use std::sync::Arc;

use reqwest::dns::Resolve;
use reqwest::redirect::Policy;
use reqwest::{Client, Proxy, Response};
use tokio::sync::OnceCell;

use crate::settings::Settings;

const USER_AGENT: &str = concat!("Mozilla/5.0 (compatible; toolyard/", env!("CARGO_PKG_VERSION"), ")");

/// An HTTP client that follows no redirects, with the size limit of the settings.
pub(crate) struct Http {
    /// Building the client loads the system's certificates, so it waits for the first request.
    client: OnceCell<Client>,
    resolver: Option<Arc<dyn Resolve>>,
    proxy: Option<String>,
    max_bytes: usize,
}

impl Http {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            client: OnceCell::new(),
            resolver: None,
            proxy: settings.proxy.clone(),
            max_bytes: settings.max_bytes.get(),
        }
    }

    pub(crate) fn with_resolver(self, resolver: impl Resolve + 'static) -> Self {
        Self { resolver: Some(Arc::new(resolver)), ..self }
    }

    /// Makes a client with the same settings that shares no connection with this one.
    pub(crate) fn fresh(&self) -> Self {
        Self { client: OnceCell::new(), resolver: None, proxy: self.proxy.clone(), max_bytes: self.max_bytes }
    }

    pub(crate) fn uses_proxy(&self) -> bool {
        self.proxy.is_some()
    }

    pub(crate) async fn client(&self) -> Result<&Client, String> {
        self.client.get_or_try_init(|| self.build_client()).await
    }

    async fn build_client(&self) -> Result<Client, String> {
        let mut builder = Client::builder().user_agent(USER_AGENT).redirect(Policy::none()).no_proxy();
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(Proxy::all(proxy).map_err(|_| "The setting web.proxy is not a URL.")?);
        }
        if let Some(resolver) = &self.resolver {
            builder = builder.dns_resolver(Arc::clone(resolver));
        }
        let failed = |cause: &(dyn Error + 'static)| format!("No HTTP client could be made: {}", root_cause(cause));
        let built = tokio::task::spawn_blocking(|| builder.build()).await.map_err(|cause| failed(&cause))?;
        built.map_err(|cause| failed(&cause))
    }

    /// Reads a body, and stops as soon as it is known to be too large.
    pub(crate) async fn body(&self, mut response: Response) -> Result<Vec<u8>, String> {
        let too_large = || format!("The response is larger than {} bytes (web.max_bytes).", self.max_bytes);
        if response.content_length().is_some_and(|length| length > self.max_bytes as u64) {
            return Err(too_large());
        }
        let mut body = Vec::new();
        let broken = |cause| format!("The response could not be read: {}", root_cause(&cause));
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            if body.len() + chunk.len() > self.max_bytes {
                return Err(too_large());
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

/// The innermost error. The outer ones say only that a request failed, and repeat its URL.
pub(crate) fn root_cause<'a>(mut error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}
