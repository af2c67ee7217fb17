//! Fetches one URL, checking the address of every hop.

use std::net::SocketAddr;

use percent_encoding::percent_decode_str;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ACCEPT, CONTENT_ENCODING, CONTENT_TYPE, HeaderName, LOCATION};
use reqwest::{Response, StatusCode};
use toolyard_protocol::Secrets;
use toolyard_registry::{BoxError, CallContext};
use url::Position::AfterQuery;
use url::{Host, Url};

use super::address::{Policy, Refusal};
use super::decode::PRESCAN_BYTES;
use super::html;
use crate::confined;
use crate::http::{Http, root_cause};
use crate::settings::Settings;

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
    /// Serves the hosts that the settings list, literal addresses and the proxy. It is a client of its own so that
    /// `checked` never reuses one of its connections.
    unchecked: Http,
}

impl Fetcher {
    pub(super) fn new(settings: &Settings) -> Result<Self, String> {
        let policy = Policy::new(settings)?;
        let checked = Http::new(settings).with_resolver(CheckedResolver(policy.clone()));
        Ok(Self { policy, checked, unchecked: Http::new(settings) })
    }

    pub(super) async fn fetch(&self, text: &str, context: &CallContext) -> Result<Download, String> {
        let mut url = parse(text, &context.host().secrets())?;
        for redirects in 0..=MAX_REDIRECTS {
            match self.visit(&url, context).await {
                Ok(Hop::Redirect(next)) => url = next,
                Ok(Hop::Page(download)) => return Ok(download),
                Err(cause) if redirects == 0 => return Err(cause),
                Err(cause) => return Err(format!("{cause} (redirected to {url})")),
            }
        }
        Err(format!("The page redirects more than {MAX_REDIRECTS} times."))
    }

    async fn visit(&self, url: &Url, context: &CallContext) -> Result<Hop, String> {
        let response = self.get(url, context).await?;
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
        if content_type.contains("html")
            && let Some(next) = refresh_destination(url, &body).await
        {
            return Ok(Hop::Redirect(next));
        }
        Ok(Hop::Page(Download { url: url.clone(), content_type, body }))
    }

    async fn get(&self, url: &Url, context: &CallContext) -> Result<Response, String> {
        check_form(url)?;
        let confined = confined::http_for(url, &self.unchecked, context).await.map_err(|cause| cause.to_string())?;
        let http = match &confined {
            Some(http) => http,
            None => self.route(url).await.map_err(|cause| describe(url, &*cause))?,
        };
        let request = http.client().await?.get(url.clone()).header(ACCEPT, ACCEPTED);
        request.send().await.map_err(|cause| describe(url, &cause))
    }

    /// Picks the client for a URL, after checking any address that the client would not check by itself.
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

/// Asks ahead of the fetch about a URL whose host a confined sandbox does not list, so that the time which a person
/// takes does not count against the page. The call remembers the answer, and the fetch reports it.
pub(super) async fn ask_ahead(text: &str, context: &CallContext) {
    if let Ok(url) = parse(text, &context.host().secrets())
        && check_form(&url).is_ok()
    {
        _ = confined::permit(&url, context).await;
    }
}

/// Resolves names for the HTTP client, and fails for one that leads to a refused address.
struct CheckedResolver(Policy);

impl Resolve for CheckedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let policy = self.0.clone();
        Box::pin(async move {
            let addresses = resolve(&policy, name.as_str()).await?;
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

/// Looks up the addresses of a name. If any one of them is refused, so is the name.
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
    let holds_secret = |text: &str| secrets.masked(text) != text;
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

/// The other page that a `<meta>` tag in `body` sends the reader to at once, if there is one.
async fn refresh_destination(url: &Url, body: &[u8]) -> Option<Url> {
    let start = String::from_utf8_lossy(&body[..body.len().min(PRESCAN_BYTES)]).into_owned();
    let target = tokio::task::spawn_blocking(move || html::refresh_target(&start)).await.ok()??;
    let next = url.join(&target).ok()?;
    let is_another_page = next[..AfterQuery] != url[..AfterQuery];
    (is_another_page && check_form(&next).is_ok()).then_some(next)
}

fn header(response: &Response, name: HeaderName) -> Option<String> {
    response.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
}

/// Words a failed request for the model.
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
