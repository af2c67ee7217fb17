//! The HTTP client for OAuth. The SDK's own would do, but it cannot be made to accept a nearly valid token.

use std::sync::Arc;
use std::time::Duration;

use axum::http::Response;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::Policy;
use reqwest::{Client, Request};
use rmcp::transport::{
    OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRedirectPolicy, OAuthHttpRequest,
};
use serde_json::{Map, Value, json};
use url::Url;

/// The deadline for one exchange with an authorization server.
pub(super) const EXCHANGE_TIME: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_REDIRECTS: usize = 10;
const NOT_ALLOWED: &str = "its address is not one that this server may send us to; see oauth.allow_private_addresses";

/// Carries the SDK's OAuth requests.
pub(super) struct Exchange {
    /// The client for requests whose redirects are followed.
    following: Client,
    /// The client for all other requests.
    stopping: Client,
    /// Which addresses may be contacted, unless any may.
    policy: Option<OAuthAddressPolicy>,
}

impl Exchange {
    /// Makes a client that refuses private addresses unless `server` has one itself. A server names its authorization
    /// server, and must not lead us into a network that it is not in.
    pub(super) fn filtered(server: &Url) -> reqwest::Result<Self> {
        let policy = OAuthAddressPolicy::new(server);
        let resolver = Arc::new(Filter { policy, proxies: proxy_hosts() });
        let client = |redirects| {
            Client::builder().timeout(EXCHANGE_TIME).redirect(redirects).dns_resolver(Arc::clone(&resolver)).build()
        };
        let following = client(Policy::custom(move |hop| match policy.allows_url(hop.url()) {
            true if hop.previous().len() <= MAX_REDIRECTS => hop.follow(),
            true => hop.stop(),
            false => hop.error(NOT_ALLOWED),
        }))?;
        Ok(Self { following, stopping: client(Policy::none())?, policy: Some(policy) })
    }

    pub(super) fn unfiltered(client: Client) -> Self {
        Self { following: client.clone(), stopping: client, policy: None }
    }
}

impl OAuthHttpClient for Exchange {
    fn execute(&self, asked: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let follows = asked.redirect_policy == OAuthHttpRedirectPolicy::Follow;
            let request = Request::try_from(asked.request)?;
            if self.policy.is_some_and(|policy| !policy.allows_url(request.url())) {
                return Err(NOT_ALLOWED.into());
            }
            let client = if follows { &self.following } else { &self.stopping };
            let mut reply = client.execute(request).await?;
            let mut body = Vec::new();
            while let Some(chunk) = reply.chunk().await? {
                body.extend_from_slice(&chunk);
                if body.len() > MAX_BODY_BYTES {
                    return Err("the authorization server's answer is over the limit of 1 MiB".into());
                }
            }
            // The SDK would say only that it cannot parse the page, and not the status.
            if reply.status().is_server_error() && serde_json::from_slice::<Value>(&body).is_err() {
                body = json!({"error": format!("HTTP {}", reply.status())}).to_string().into();
            }
            let mut response = Response::new(standard_token(&body).unwrap_or(body));
            *response.status_mut() = reply.status();
            *response.headers_mut() = reply.headers().clone();
            Ok(response)
        })
    }
}

/// Rewrites a token response into the standard form, or returns `None` if the body is something else.
///
/// Refusing a token over its details would lose the sign-in, since the refresh token is spent by then.
fn standard_token(body: &[u8]) -> Option<Vec<u8>> {
    let mut token: Map<String, Value> = serde_json::from_slice(body).ok()?;
    token.get("access_token")?;
    token.entry("token_type").or_insert("bearer".into());
    if let Some(life) = token.get_mut("expires_in") {
        let seconds = life.as_f64().or_else(|| life.as_str()?.trim().parse().ok());
        *life = seconds.filter(|seconds| *seconds >= 0.0).map(|seconds| seconds as u64).into();
    }
    if let Some(Value::Array(scopes)) = token.get("scope") {
        let scopes = Vec::from_iter(scopes.iter().filter_map(Value::as_str)).join(" ");
        token.insert("scope".into(), scopes.into());
    }
    serde_json::to_vec(&token).ok()
}

/// Resolves names to those of their addresses that the policy allows.
struct Filter {
    policy: OAuthAddressPolicy,
    /// The hosts of the user's own proxies, which are allowed wherever they are.
    proxies: Vec<String>,
}

impl Resolve for Filter {
    fn resolve(&self, name: Name) -> Resolving {
        let policy = self.policy;
        let is_proxy = self.proxies.iter().any(|host| host.eq_ignore_ascii_case(name.as_str()));
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let allowed = Vec::from_iter(found.filter(|address| is_proxy || policy.allows_resolved_ip(address.ip())));
            if allowed.is_empty() { Err(NOT_ALLOWED.into()) } else { Ok(Box::new(allowed.into_iter()) as Addrs) }
        })
    }
}

/// The hosts of the proxies in the process's own variables, which are the ones that `reqwest` obeys.
fn proxy_hosts() -> Vec<String> {
    let host = |variable| {
        let proxy = std::env::var(variable).ok()?;
        let address = proxy.split_once("://").map_or(proxy.as_str(), |(_, address)| address);
        Url::parse(&format!("http://{address}")).ok()?.host_str().map(str::to_owned)
    };
    let variables = ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];
    variables.into_iter().filter_map(host).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_brought_into_standard_form() {
        let sent = json!({"access_token": "a", "expires_in": "3600", "scope": ["x", "y"]}).to_string();
        let token: Value = serde_json::from_slice(&standard_token(sent.as_bytes()).unwrap()).unwrap();
        assert_eq!(token, json!({"access_token": "a", "expires_in": 3600, "scope": "x y", "token_type": "bearer"}));
        assert_eq!(standard_token(br#"{"issuer": "https://example.com"}"#), None);
    }

    #[tokio::test]
    async fn only_a_server_on_loopback_may_name_loopback() {
        for (server, allowed) in [("https://mcp.example.com/", false), ("http://127.0.0.1/", true)] {
            let filter = Filter { policy: OAuthAddressPolicy::new(&server.parse().unwrap()), proxies: Vec::new() };
            assert_eq!(filter.resolve("localhost".parse().unwrap()).await.is_ok(), allowed, "{server}");
        }
    }
}
