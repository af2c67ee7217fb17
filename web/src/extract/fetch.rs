//! Fetches one URL, checking the address of every hop.

use std::net::SocketAddr;

use percent_encoding::percent_decode_str;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ACCEPT, CONTENT_ENCODING, CONTENT_TYPE, HeaderName, LOCATION};
use reqwest::{Response, StatusCode};
use toolyard_protocol::Secrets;
use toolyard_registry::BoxError;
use url::Position::AfterQuery;
use url::{Host, Url};

use super::address::{Policy, Refusal};
use super::html;
use crate::Settings;
use crate::http::{Http, root_cause};

const MAX_REDIRECTS: usize = 10;
const MAX_URL_BYTES: usize = 8_192;
const COMPRESSIONS: [&str; 5] = ["br", "zstd", "compress", "gzip", "deflate"];
const ACCEPTED: &str = "text/html, application/xhtml+xml, text/*;q=0.9, */*;q=0.8";

/// A successful response.
pub(super) struct Download {
    /// Where the last redirect led.
    pub(super) url: Url,
    pub(super) content_type: String,
    pub(super) body: Vec<u8>,
}

enum Hop {
    Redirect(Url),
    Page(Download),
}

pub(super) struct Fetcher {
    policy: Policy,
    /// Connects only to addresses that passed the check, so a name cannot change its answer in between.
    checked: Http,
    /// For listed hosts and for the proxy. Its connections are never reused by `checked`.
    unchecked: Http,
}

impl Fetcher {
    pub(super) fn new(settings: &Settings) -> Result<Self, String> {
        let policy = Policy::new(settings)?;
        let checked = Http::new(settings).with_resolver(CheckedResolver(policy.clone()));
        Ok(Self { policy, checked, unchecked: Http::new(settings) })
    }

    pub(super) async fn fetch(&self, text: &str, secrets: &Secrets) -> Result<Download, String> {
        let mut url = parse(text, secrets)?;
        for redirects in 0..=MAX_REDIRECTS {
            let place = |cause| if redirects == 0 { cause } else { format!("{cause} (redirected to {url})") };
            match self.visit(&url).await.map_err(place)? {
                Hop::Redirect(next) => url = next,
                Hop::Page(download) => return Ok(download),
            }
        }
        Err(format!("The page redirects more than {MAX_REDIRECTS} times."))
    }

    async fn visit(&self, url: &Url) -> Result<Hop, String> {
        let response = self.get(url).await?;
        if let Some(location) = redirect_target(&response) {
            let malformed = |cause| format!("The page redirects to a malformed URL: {cause}.");
            return url.join(&location).map(Hop::Redirect).map_err(malformed);
        }
        if !response.status().is_success() {
            return Err(format!("HTTP {}", response.status()));
        }
        // The client removes this header when it decompresses.
        let coding = header(&response, CONTENT_ENCODING).unwrap_or_default();
        if COMPRESSIONS.iter().any(|known| coding.to_ascii_lowercase().contains(known)) {
            return Err(format!("The server compressed the page with {coding}, which was not offered."));
        }
        let content_type = header(&response, CONTENT_TYPE).unwrap_or_default().to_ascii_lowercase();
        let body = self.checked.body(response).await?;
        let refresh = content_type.contains("html").then(|| html::refresh_target(&body)).flatten();
        let is_another_page = |next: &Url| check_form(next).is_ok() && next[..AfterQuery] != url[..AfterQuery];
        Ok(match refresh.and_then(|target| url.join(&target).ok()).filter(is_another_page) {
            Some(next) => Hop::Redirect(next),
            None => Hop::Page(Download { url: url.clone(), content_type, body }),
        })
    }

    async fn get(&self, url: &Url) -> Result<Response, String> {
        check_form(url)?;
        let http = self.route(url).await.map_err(|cause| describe(url, &*cause))?;
        http.client()?.get(url.clone()).header(ACCEPT, ACCEPTED).send().await.map_err(|cause| describe(url, &cause))
    }

    async fn route(&self, url: &Url) -> Result<&Http, BoxError> {
        if self.policy.exempts(url) {
            return Ok(&self.unchecked);
        }
        // A resolver sees neither a literal address nor a name that goes to a proxy.
        match url.host().ok_or("it has no host")? {
            Host::Ipv4(address) => self.policy.check(address.into())?,
            Host::Ipv6(address) => self.policy.check(address.into())?,
            Host::Domain(name) if self.unchecked.uses_proxy() => drop(resolve(&self.policy, name).await?),
            Host::Domain(_) => return Ok(&self.checked),
        }
        Ok(&self.unchecked)
    }
}

struct CheckedResolver(Policy);

impl Resolve for CheckedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let policy = self.0.clone();
        Box::pin(async move { Ok(Box::new(resolve(&policy, name.as_str()).await?.into_iter()) as Addrs) })
    }
}

/// One refused address refuses the name.
async fn resolve(policy: &Policy, name: &str) -> Result<Vec<SocketAddr>, BoxError> {
    let addresses: Vec<SocketAddr> = tokio::net::lookup_host((name, 0)).await?.collect();
    addresses.iter().try_for_each(|address| policy.check(address.ip()))?;
    Ok(addresses)
}

fn parse(text: &str, secrets: &Secrets) -> Result<Url, String> {
    if text.len() > MAX_URL_BYTES {
        return Err(format!("The URL is longer than {MAX_URL_BYTES} bytes."));
    }
    let url = Url::parse(text)
        .map_err(|cause| format!("This is not a URL ({cause}). Write it in full, as in https://example.com/page."))?;
    let decoded = percent_decode_str(url.as_str()).decode_utf8_lossy();
    let holds_secret = |text: &str| {
        let mut masked = text.to_owned();
        secrets.mask_text(&mut masked);
        masked != text
    };
    if holds_secret(text) || holds_secret(&decoded) {
        return Err("Refused: the URL holds one of this program's secrets.".into());
    }
    Ok(url)
}

fn check_form(url: &Url) -> Result<(), String> {
    if !matches!(url.scheme(), "http" | "https") {
        return Err(format!("Refused: the URL starts with `{}:`; only http and https are fetched.", url.scheme()));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("Refused: the URL holds a user name or password.".into());
    }
    Ok(())
}

fn redirect_target(response: &Response) -> Option<String> {
    let redirects = response.status().is_redirection() && response.status() != StatusCode::NOT_MODIFIED;
    header(response, LOCATION).filter(|_| redirects)
}

fn header(response: &Response, name: HeaderName) -> Option<String> {
    response.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
}

fn describe(url: &Url, error: &(dyn std::error::Error + 'static)) -> String {
    match root_cause(error) {
        refusal if refusal.is::<Refusal>() => refusal.to_string(),
        cause => format!("No answer from {}: {cause}", url.host_str().unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_web_urls_have_an_acceptable_form() {
        let verdict = |url: &str| check_form(&url.parse().unwrap());
        assert_eq!(verdict("https://example.com/a@b?c=d:e"), Ok(()));
        for url in ["file:///notes.txt", "ftp://example.com/", "data:text/plain,a", "example.com:80/a"] {
            assert!(verdict(url).unwrap_err().contains("only http and https"), "{url}");
        }
        for url in ["https://name@example.com/", "https://:word@example.com/"] {
            assert!(verdict(url).unwrap_err().contains("user name or password"), "{url}");
        }
    }

    #[test]
    fn a_held_secret_is_found_even_when_escaped() {
        let mut secrets = Secrets::default();
        secrets.add("KEY", "made-up/Key");
        for url in ["https://example.com/?k=made-up/Key", "https://example.com/?k=%6dade-up%2FKey"] {
            assert!(parse(url, &secrets).unwrap_err().contains("secrets"), "{url}");
        }
        assert!(parse("https://example.com/?token=another", &secrets).is_ok());
    }
}
