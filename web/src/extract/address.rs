//! Which addresses may be fetched. Nothing here does I/O.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

use crate::Settings;

/// Where an address leads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Class {
    Public,
    Loopback,
    Private,
    LinkLocal,
    /// A cloud's instance metadata service outside the link-local range.
    Metadata,
    /// Multicast, documentation and other ranges where no web site lives.
    Reserved,
}

fn classify(address: IpAddr) -> Class {
    match address {
        IpAddr::V4(address) => classify_v4(address),
        IpAddr::V6(address) => classify_v6(address),
    }
}

fn classify_v4(address: Ipv4Addr) -> Class {
    match address.octets() {
        [100, 100, 100, 200] | [168, 63, 129, 16] | [192, 0, 0, 192] => Class::Metadata,
        // Connecting to 0.0.0.0 reaches this machine.
        [127, ..] | [0, 0, 0, 0] => Class::Loopback,
        [169, 254, ..] => Class::LinkLocal,
        [10, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] | [198, 18..=19, ..] => Class::Private,
        [0 | 224.., ..] | [192, 0, 0 | 2, _] | [198, 51, 100, _] | [203, 0, 113, _] => Class::Reserved,
        _ => Class::Public,
    }
}

fn classify_v6(address: Ipv6Addr) -> Class {
    let embedded = |high: u16, low: u16| classify_v4(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 0 | 1] => Class::Loopback,
        // IPv4-mapped, NAT64 and 6to4 addresses lead where the IPv4 address inside them does.
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            embedded(high, low)
        }
        [0xfd00, 0xec2, ..] | [0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254] => Class::Metadata,
        [0xfe80..=0xfebf, ..] => Class::LinkLocal,
        [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => Class::Private,
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => Class::Reserved,
        [0x2000..=0x3fff, ..] => Class::Public,
        _ => Class::Reserved,
    }
}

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
    allowed_hosts: Vec<(Host, Option<u16>)>,
}

impl Policy {
    pub(super) fn new(settings: &Settings) -> Result<Self, String> {
        let parse = |entry: &String| {
            host_and_port(entry).ok_or_else(|| format!("web.allowed_hosts: `{entry}` is not `host` or `host:port`"))
        };
        let allowed_hosts = settings.allowed_hosts.iter().map(parse).collect::<Result<_, _>>()?;
        Ok(Self { allow_private: settings.allow_private_urls, allowed_hosts })
    }

    /// Whether the settings name this URL's host, which spares it the address check.
    pub(super) fn exempts(&self, url: &Url) -> bool {
        self.allowed_hosts.iter().any(|(host, port)| {
            url.host().is_some_and(|wanted| *host == wanted) && (port.is_none() || *port == url.port_or_known_default())
        })
    }

    pub(super) fn check(&self, address: IpAddr) -> Result<(), Refusal> {
        let kind = match classify(address) {
            Class::Public => return Ok(()),
            Class::Loopback | Class::Private if self.allow_private => return Ok(()),
            Class::Loopback => "loopback",
            Class::Private => "private",
            Class::LinkLocal => "link-local",
            Class::Metadata => "cloud metadata",
            Class::Reserved => "reserved",
        };
        Err(Refusal { address, kind })
    }
}

fn host_and_port(entry: &str) -> Option<(Host, Option<u16>)> {
    if let Ok(address) = entry.parse() {
        return Some((Host::Ipv6(address), None));
    }
    if let Ok(host) = Host::parse(entry) {
        return (!entry.contains('*')).then_some((host, None));
    }
    let (host, port) = entry.rsplit_once(':')?;
    Some((Host::parse(host).ok()?, Some(port.parse().ok()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(allow_private_urls: bool, hosts: &[&str]) -> Result<Policy, String> {
        let allowed_hosts = hosts.iter().map(ToString::to_string).collect();
        Policy::new(&Settings { allow_private_urls, allowed_hosts, ..Settings::default() })
    }

    #[test]
    fn each_range_and_its_neighbours_are_classified() {
        let table = [
            (Class::Loopback, "127.0.0.1 127.255.255.255 0.0.0.0 ::1 :: ::ffff:127.0.0.1 2002:7f00:1::"),
            (Class::Private, "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.1 100.64.0.0"),
            (Class::Private, "100.127.255.255 198.18.0.0 198.19.255.255 fc00:: fdff::1 fec0::1 64:ff9b::10.0.0.1"),
            (Class::LinkLocal, "169.254.0.0 169.254.169.254 fe80::1 febf::1 ::ffff:169.254.169.254"),
            (Class::Metadata, "100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254 fd20:ce::254"),
            (Class::Reserved, "0.0.0.1 192.0.2.1 198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255"),
            (Class::Reserved, "ff02::1 2001:db8::1 2001::1 3fff::1 ::10.0.0.1 64:ff9b:1::1 100::1"),
            (Class::Public, "1.1.1.1 9.255.255.255 11.0.0.0 126.255.255.255 128.0.0.0 172.15.255.255 172.32.0.0"),
            (Class::Public, "100.63.255.255 100.128.0.0 169.253.255.255 169.255.0.0 192.167.255.255 192.169.0.0"),
            (Class::Public, "223.255.255.255 2606:4700::1111 2001:4860::1 ::ffff:8.8.8.8 64:ff9b::8.8.8.8"),
        ];
        for (class, addresses) in table {
            for address in addresses.split(' ') {
                assert_eq!(classify(address.parse().unwrap()), class, "{address}");
            }
        }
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
