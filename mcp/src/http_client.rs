//! Builds the HTTP client for an outside server from its settings.

use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{Certificate, Client, Identity, StatusCode};
use url::Url;

use crate::settings::{ServerSettings, SslVerify};
use crate::text::explain;

const MAX_REDIRECTS: usize = 5;

/// The server's address. The error completes a sentence about the server.
pub(crate) fn url(settings: &ServerSettings) -> Result<Url, String> {
    let written = settings.url.as_deref().ok_or("it has no `url`")?;
    match Url::parse(written) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err("its `url` is not an http or https address".into()),
    }
}

/// Makes a client with the server's TLS settings.
pub(crate) fn build(settings: &ServerSettings) -> Result<Client, String> {
    let url = url(settings)?;
    // No connection is kept: one that the server had closed meanwhile would leave us unsure whether a call ran.
    let mut builder = Client::builder().redirect(Policy::custom(redirect)).pool_max_idle_per_host(0);
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        builder = builder.no_proxy();
    }
    builder = match &settings.ssl_verify {
        SslVerify::Authorities(path) => builder.tls_certs_only(authorities(path)?),
        // Loading the system's authorities is slow, and fails on a machine that has none.
        SslVerify::Enabled(true) if url.scheme() == "http" && settings.client_cert.is_none() => {
            builder.tls_certs_only([])
        }
        SslVerify::Enabled(verify) => builder.tls_danger_accept_invalid_certs(!verify),
    };
    if let Some(certificate) = &settings.client_cert {
        builder = builder.identity(identity(certificate, settings.client_key.as_deref())?);
    }
    builder.build().map_err(|cause| explain(&cause))
}

/// Follows a redirect only if it keeps the body and stays on the server. Any other would lose the message, or hand
/// our headers to a stranger.
fn redirect(hop: Attempt<'_>) -> Action {
    let stays_on_server = hop.previous().first().is_some_and(|first| first.origin() == hop.url().origin());
    let keeps_body = matches!(hop.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    if stays_on_server && keeps_body && hop.previous().len() <= MAX_REDIRECTS { hop.follow() } else { hop.stop() }
}

fn authorities(path: &str) -> Result<Vec<Certificate>, String> {
    match Certificate::from_pem_bundle(&read(path)?) {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(format!("{path} holds no PEM certificate")),
    }
}

fn identity(certificate_path: &str, key_path: Option<&str>) -> Result<Identity, String> {
    let mut pem = read(certificate_path)?;
    if let Some(key_path) = key_path {
        pem.push(b'\n');
        pem.extend(read(key_path)?);
    }
    Identity::from_pem(&pem).map_err(|_| format!("{certificate_path} needs a PEM certificate and its key"))
}

fn read(path: &str) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|cause| format!("cannot read {path}: {cause}"))
}
