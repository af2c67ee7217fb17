//! Which addresses may be fetched. Nothing here does I/O.

use std::fmt;
use std::net::IpAddr;

use toolyard_registry::AddressClass;
use url::{Host, Url};

use crate::settings::Settings;

/// An address that the settings do not allow.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Refusal {
    address: IpAddr,
    kind: &'static str,
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { address, kind } = self;
        write!(formatter, "Refused: {address} is a {kind} address. The user can list the host in web.allowed_hosts.")
    }
}

impl std::error::Error for Refusal {}

/// What the settings allow beyond public addresses.
#[derive(Debug, Clone)]
pub(super) struct Policy {
    allow_private: bool,
    allowed_hosts: Vec<AllowedHost>,
}

/// An entry of the setting `allowed_hosts`.
#[derive(Debug, Clone)]
struct AllowedHost {
    host: Host,
    /// `None` allows every port.
    port: Option<u16>,
}

impl Policy {
    pub(super) fn new(settings: &Settings) -> Result<Self, String> {
        let parse = |entry: &String| {
            AllowedHost::parse(entry)
                .ok_or_else(|| format!("web.allowed_hosts: `{entry}` is not `host` or `host:port`"))
        };
        let allowed_hosts = settings.allowed_hosts.iter().map(parse).collect::<Result<_, _>>()?;
        Ok(Self { allow_private: settings.allow_private_urls, allowed_hosts })
    }

    /// Whether the settings name this URL's host, which spares it the address check.
    pub(super) fn exempts(&self, url: &Url) -> bool {
        self.allowed_hosts.iter().any(|allowed| allowed.covers(url))
    }

    pub(super) fn check(&self, address: IpAddr) -> Result<(), Refusal> {
        match AddressClass::of(address) {
            AddressClass::Public => Ok(()),
            AddressClass::Loopback | AddressClass::Private if self.allow_private => Ok(()),
            refused => Err(Refusal { address, kind: refused.adjective() }),
        }
    }
}

impl AllowedHost {
    fn parse(entry: &str) -> Option<Self> {
        if let Ok(address) = entry.parse() {
            return Some(Self { host: Host::Ipv6(address), port: None });
        }
        if let Ok(host) = Host::parse(entry) {
            // A wildcard parses as a name, but would never match one.
            return (!entry.contains('*')).then_some(Self { host, port: None });
        }
        let (host, port) = entry.rsplit_once(':')?;
        Some(Self { host: Host::parse(host).ok()?, port: Some(port.parse().ok()?) })
    }

    fn covers(&self, url: &Url) -> bool {
        let has_host = url.host().is_some_and(|host| self.host == host);
        has_host && (self.port.is_none() || self.port == url.port_or_known_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(allow_private_urls: bool, hosts: &[&str]) -> Result<Policy, String> {
        let allowed_hosts = hosts.iter().map(ToString::to_string).collect();
        Policy::new(&Settings { allow_private_urls, allowed_hosts, ..Settings::default() })
    }

    #[test]
    fn allowing_private_addresses_does_not_open_metadata_services() {
        let allowed = |policy: Policy| {
            ["8.8.8.8", "127.0.0.1", "10.0.0.1", "169.254.169.254", "100.100.100.200", "224.0.0.1"]
                .map(|address| policy.check(address.parse().unwrap()).is_ok())
        };
        assert_eq!(allowed(policy(false, &[]).unwrap()), [true, false, false, false, false, false]);
        assert_eq!(allowed(policy(true, &[]).unwrap()), [true, true, true, false, false, false]);
    }

    #[test]
    fn a_listed_host_is_matched_whole_and_by_port() {
        let policy = policy(false, &["Wiki.Example", "127.0.0.1:80", "::1", "[fd00::2]:8080"]).unwrap();
        let exempts = |url: &str| policy.exempts(&url.parse().unwrap());
        for url in ["https://wiki.example:1/", "http://127.0.0.1/", "http://[::1]:9/", "http://[fd00::2]:8080/"] {
            assert!(exempts(url), "{url}");
        }
        for url in ["http://wiki.example.org/", "http://a.wiki.example/", "https://127.0.0.1/", "http://[fd00::2]/"] {
            assert!(!exempts(url), "{url}");
        }
    }

    #[test]
    fn an_entry_that_is_not_a_host_is_named() {
        for entry in ["http://wiki.example", "10.0.0.0/8", "wiki.example:port", "*.example", ""] {
            assert!(policy(false, &[entry]).unwrap_err().contains(&format!("`{entry}`")));
        }
    }
}
