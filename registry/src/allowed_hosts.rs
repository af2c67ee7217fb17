//! The hosts that a confined sandbox may reach. Its proxy and the web tools both go by this one list.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use toolyard_protocol::{ErrorKind, ToolError, ToolOutput, tool_error};

use crate::address::AddressClass;
use crate::types::CallContext;

const MAX_NAME_BYTES: usize = 253;
const LOOKUP_DEADLINE: Duration = Duration::from_secs(30);

/// A host and a port that something wants to connect to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Destination {
    host: HostName,
    port: u16,
}

/// A host in its one spelling: a name in lower case without a final dot, or an address that is not IPv4-mapped.
#[derive(Debug, Clone, PartialEq, Eq)]
enum HostName {
    Name(String),
    Address(IpAddr),
}

impl HostName {
    fn parse(text: &str) -> Option<Self> {
        if let Some(bracketed) = text.strip_prefix('[') {
            let address: Ipv6Addr = bracketed.strip_suffix(']')?.parse().ok()?;
            return Some(Self::Address(address.to_canonical()));
        }
        if let Ok(address) = text.parse::<IpAddr>() {
            return Some(Self::Address(address.to_canonical()));
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
        let is_label = |label: &str| !label.is_empty() && label.bytes().all(is_allowed);
        (name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label)).then_some(Self::Name(name))
    }

    /// Whether this is `localhost` or a name below it, all of which stand for loopback (RFC 6761).
    fn is_localhost(&self) -> bool {
        matches!(self, Self::Name(name) if name == "localhost" || name.ends_with(".localhost"))
    }
}

impl Destination {
    /// Makes a destination, unless `host` is neither a name nor an address.
    pub fn new(host: &str, port: u16) -> Option<Self> {
        Some(Self { host: HostName::parse(host)?, port })
    }

    /// Reads `HOST[:PORT]`, as a URL writes it.
    pub fn parse(authority: &str, default_port: u16) -> Option<Self> {
        let (host, port) = split_port(authority)?;
        Self::new(host, port.unwrap_or(default_port))
    }

    /// The port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The addresses that the destination has if it is plainly on loopback, and none otherwise.
    pub fn loopback_addresses(&self) -> Vec<SocketAddr> {
        let addresses: Vec<IpAddr> = match self.host {
            HostName::Address(address) if address.is_loopback() || address.is_unspecified() => vec![address],
            _ if self.host.is_localhost() => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            _ => Vec::new(),
        };
        addresses.into_iter().map(|address| SocketAddr::new(address, self.port)).collect()
    }

    async fn look_up(&self) -> Result<Vec<SocketAddr>, ToolError> {
        let name = match &self.host {
            HostName::Address(address) => return Ok(vec![SocketAddr::new(*address, self.port)]),
            _ if self.host.is_localhost() => return Ok(self.loopback_addresses()),
            HostName::Name(name) => name.clone(),
        };
        let port = self.port;
        let lookup = tokio::task::spawn_blocking(move || (name, port).to_socket_addrs());
        let cause = match tokio::time::timeout(LOOKUP_DEADLINE, lookup).await {
            Ok(Ok(Ok(addresses))) => return Ok(addresses.collect()),
            Ok(Ok(Err(cause))) => cause.to_string(),
            Ok(Err(cause)) => cause.to_string(),
            Err(_) => format!("no answer in {} s", LOOKUP_DEADLINE.as_secs()),
        };
        Err(tool_error(format!("{self} could not be looked up: {cause}.")).with_kind(ErrorKind::Unavailable))
    }
}

impl From<SocketAddr> for Destination {
    fn from(address: SocketAddr) -> Self {
        Self { host: HostName::Address(address.ip().to_canonical()), port: address.port() }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            HostName::Name(name) => write!(formatter, "{name}:{}", self.port),
            HostName::Address(address) => SocketAddr::new(*address, self.port).fmt(formatter),
        }
    }
}

/// Splits `HOST[:PORT]`. It fails if the port is not one.
fn split_port(text: &str) -> Option<(&str, Option<u16>)> {
    let is_only_ipv6 = text.ends_with(']') || text.parse::<Ipv6Addr>().is_ok();
    match text.rsplit_once(':') {
        Some((host, port)) if !is_only_ipv6 => Some((host, Some(port.parse().ok().filter(|port| *port != 0)?))),
        _ => Some((text, None)),
    }
}

/// One entry of the list.
#[derive(Debug)]
struct Rule {
    hosts: HostPattern,
    /// `None` allows every port.
    port: Option<u16>,
}

#[derive(Debug)]
enum HostPattern {
    Exact(HostName),
    /// Every name that ends like this. The text starts with a dot.
    Below(String),
    /// Every name and every public address.
    Any,
}

impl Rule {
    fn parse(entry: &str) -> Option<Self> {
        let (host, port) = split_port(entry)?;
        let hosts = match host.strip_prefix("*.") {
            _ if host == "*" => HostPattern::Any,
            Some(parent) => match HostName::parse(parent)? {
                HostName::Name(parent) => HostPattern::Below(format!(".{parent}")),
                HostName::Address(_) => return None,
            },
            None => HostPattern::Exact(HostName::parse(host)?),
        };
        Some(Self { hosts, port })
    }

    fn covers(&self, destination: &Destination) -> bool {
        let has_host = match (&self.hosts, &destination.host) {
            (HostPattern::Exact(listed), host) => listed == host,
            (HostPattern::Below(ending), HostName::Name(name)) => name.ends_with(ending),
            (HostPattern::Below(_), HostName::Address(_)) => false,
            (HostPattern::Any, HostName::Name(_)) => true,
            (HostPattern::Any, HostName::Address(address)) => AddressClass::of(*address) == AddressClass::Public,
        };
        has_host && self.port.is_none_or(|port| port == destination.port)
    }
}

/// The entries of `--allow-host`. A host with a confined sandbox offers them as the service `Arc<AllowedHosts>`.
#[derive(Debug)]
pub struct AllowedHosts {
    rules: Vec<Rule>,
}

impl AllowedHosts {
    /// Reads the entries. The error names one that is not `HOST[:PORT]`.
    pub fn new(entries: &[String]) -> Result<Self, String> {
        let parse = |entry: &String| {
            Rule::parse(entry).ok_or_else(|| {
                format!(
                    "--allow-host (terminal.allow_host): `{entry}` is not HOST[:PORT]. Write it as example.org, \
                     *.example.org, 192.168.1.5:8080 or [::1]:8080, with no scheme or path."
                )
            })
        };
        Ok(Self { rules: entries.iter().map(parse).collect::<Result<_, _>>()? })
    }

    /// Whether an entry covers the destination.
    pub fn lists(&self, destination: &Destination) -> bool {
        self.rules.iter().any(|rule| rule.covers(destination))
    }

    /// Fails unless the destination is listed, or the person behind the `asker` allows it. No name is looked up,
    /// since a look-up can itself carry data out.
    pub async fn permit(&self, destination: &Destination, asker: Option<&CallContext>) -> Result<(), ToolError> {
        if self.lists(destination) {
            return Ok(());
        }
        let rule = format!(
            "Network rule: {destination} is not among the allowed hosts. The user can allow it with \
             `--allow-host {destination}`."
        );
        let Some(asker) = asker else { return Err(tool_error(rule).with_kind(ErrorKind::Blocked)) };
        let Err(refusal) = asker.ask_to_reach(&destination.to_string()).await else { return Ok(()) };
        let error = tool_error(format!("{rule} {refusal}")).with_kind(ErrorKind::Blocked);
        match ToolOutput::from(refusal).value.get("approval_id") {
            Some(id) => Err(error.with("approval_id", id)),
            None => Err(error),
        }
    }

    /// Does what [`permit`](Self::permit) does, and returns the addresses to connect to. The name is looked up once,
    /// so the caller must use these addresses and not look it up again.
    pub async fn admit(
        &self,
        destination: &Destination,
        asker: Option<&CallContext>,
    ) -> Result<Vec<SocketAddr>, ToolError> {
        self.permit(destination, asker).await?;
        let addresses = destination.look_up().await?;
        // Whoever allows an address, or says yes to `localhost`, knows where it leads.
        let is_approved_localhost = destination.host.is_localhost() && !self.lists(destination);
        if is_approved_localhost || matches!(destination.host, HostName::Address(_)) {
            return Ok(addresses);
        }
        self.public_or_listed(destination, addresses)
    }

    /// Keeps those of a name's addresses that are public or are listed themselves, and fails if that leaves none.
    fn public_or_listed(&self, name: &Destination, addresses: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, ToolError> {
        let is_usable = |address: &SocketAddr| {
            AddressClass::of(address.ip()) == AddressClass::Public || self.lists(&Destination::from(*address))
        };
        let (usable, refused): (Vec<_>, Vec<_>) = addresses.into_iter().partition(is_usable);
        match refused.first() {
            Some(address) if usable.is_empty() => {
                let message = format!(
                    "Network rule: {name} resolves to {}, a {} address, and a private address has to be listed \
                     itself. The user can allow it with `--allow-host {address}`.",
                    address.ip(),
                    AddressClass::of(address.ip()).adjective(),
                );
                Err(tool_error(message).with_kind(ErrorKind::Blocked))
            }
            _ => Ok(usable),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(entries: &str) -> AllowedHosts {
        AllowedHosts::new(&entries.split(' ').map(str::to_owned).collect::<Vec<_>>()).unwrap()
    }

    fn destination(authority: &str) -> Destination {
        Destination::parse(authority, 80).unwrap()
    }

    #[test]
    fn an_entry_is_matched_by_whole_labels_and_by_port() {
        let allowed = list("Wiki.Example *.cdn.example:443 10.0.0.5 ::1 [fd00::2]:8080");
        for listed in ["wiki.example.:1", "a.b.CDN.example:443", "[::ffff:10.0.0.5]:9", "[::1]", "[fd00::2]:8080"] {
            assert!(allowed.lists(&destination(listed)), "{listed}");
        }
        for other in ["a.wiki.example", "wiki.example.org", "cdn.example:443", "xcdn.example:443", "a.cdn.example"] {
            assert!(!allowed.lists(&destination(other)), "{other}");
        }
    }

    #[test]
    fn a_star_covers_no_private_address() {
        let covered = ["a.example", "8.8.8.8", "10.0.0.1", "[::ffff:127.0.0.1]", "0.0.0.0", "[64:ff9b::a00:1]"]
            .map(|authority| list("*").lists(&destination(authority)));
        assert_eq!(covered, [true, true, false, false, false, false]);
    }

    #[test]
    fn a_name_keeps_only_the_addresses_that_are_public_or_listed() {
        let usable = |addresses: &[&str]| {
            let addresses = addresses.iter().map(|address| address.parse().unwrap()).collect();
            let kept = list("*.example 10.0.0.5:80").public_or_listed(&destination("a.example"), addresses);
            kept.map(|kept| kept.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "))
        };
        assert_eq!(usable(&["10.0.0.1:80", "8.8.8.8:80", "10.0.0.5:80"]).unwrap(), "8.8.8.8:80 10.0.0.5:80");
        for private in ["10.0.0.5:81", "[::ffff:10.0.0.1]:80", "[fe80::1]:80"] {
            let refusal = usable(&[private]).unwrap_err().to_string();
            assert!(refusal.contains(&format!("--allow-host {private}")), "{refusal}");
        }
    }

    #[test]
    fn an_entry_that_is_not_a_host_is_named() {
        for entry in ["https://a.example", "a.example/", "10.0.0.0/8", "a.example:0", "a.*", "*.10.0.0.1", "a b", ""] {
            let refusal = AllowedHosts::new(&[entry.to_owned()]).unwrap_err();
            assert!(refusal.contains(&format!("`{entry}`")), "{refusal}");
        }
    }
}
