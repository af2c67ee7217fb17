//! Holds the web tools to the list of hosts of a confined sandbox. Without such a sandbox, nothing here has any effect.

use std::net::SocketAddr;
use std::sync::Arc;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use toolyard_protocol::{ErrorKind, ToolError, tool_error};
use toolyard_registry::{AllowedHosts, CallContext, Destination};
use url::Url;

use crate::http::Http;

/// Fails unless the URL's host is listed or a person allows it. No name is looked up.
pub(crate) async fn permit(url: &Url, context: &CallContext) -> Result<(), ToolError> {
    let Some(allowed) = context.host().service::<Arc<AllowedHosts>>() else { return Ok(()) };
    allowed.permit(&destination_of(url)?, Some(context)).await
}

/// Returns the addresses at which the URL may be reached, or `None` if there is no list to obey.
pub(crate) async fn admit(url: &Url, context: &CallContext) -> Result<Option<Vec<SocketAddr>>, ToolError> {
    let Some(allowed) = context.host().service::<Arc<AllowedHosts>>() else { return Ok(None) };
    allowed.admit(&destination_of(url)?, Some(context)).await.map(Some)
}

/// Returns a client like `model` that connects only to the addresses which were admitted for this URL, or `None` if
/// there is no list to obey.
pub(crate) async fn http_for(url: &Url, model: &Http, context: &CallContext) -> Result<Option<Http>, ToolError> {
    let Some(addresses) = admit(url, context).await? else { return Ok(None) };
    // With a proxy, the only name that the client looks up is the proxy's own.
    if model.uses_proxy() {
        return Ok(Some(model.fresh()));
    }
    Ok(Some(model.fresh().with_resolver(Admitted(addresses))))
}

fn destination_of(url: &Url) -> Result<Destination, ToolError> {
    let host = url.host_str().unwrap_or_default();
    let destination = url.port_or_known_default().and_then(|port| Destination::new(host, port));
    destination
        .ok_or_else(|| tool_error(format!("`{host}` is not a host name.")).with_kind(ErrorKind::InvalidArguments))
}

/// Answers every look-up with addresses that have been checked, so that a name cannot change its answer in between.
struct Admitted(Vec<SocketAddr>);

impl Resolve for Admitted {
    fn resolve(&self, _: Name) -> Resolving {
        let addresses: Addrs = Box::new(self.0.clone().into_iter());
        Box::pin(std::future::ready(Ok(addresses)))
    }
}
