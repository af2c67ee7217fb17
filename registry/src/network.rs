//! The environment variables without which a program cannot reach the network from behind a proxy.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use crate::types::Host;

/// The variables whose value is a proxy's address, which may hold a password.
const PROXY_VARIABLES: [&str; 6] =
    ["HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NPM_CONFIG_PROXY", "NPM_CONFIG_HTTPS_PROXY"];
/// The variables that say when a proxy is used, and which certificate authorities are trusted.
const OTHER_VARIABLES: [&str; 17] = [
    "NO_PROXY",
    "NODE_USE_ENV_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_CAFILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "UV_NATIVE_TLS",
];
/// A shorter password is not masked by itself, since it would match ordinary text.
const MIN_PASSWORD_CHARS: usize = 6;

/// Whether a variable sets up a proxy or the trusted certificates. Case does not matter.
pub fn is_network_variable(name: &str) -> bool {
    is_among(name, &PROXY_VARIABLES) || is_among(name, &OTHER_VARIABLES)
}

fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

impl Host {
    /// Has the password of every proxy among these variables masked in results. Those among the host's own variables
    /// are masked from the start.
    pub fn mask_proxy_passwords(&self, variables: &BTreeMap<String, String>) {
        for (name, address) in variables.iter().filter(|(name, _)| is_among(name, &PROXY_VARIABLES)) {
            for secret in secrets_in(address) {
                self.add_secret(&format!("{name} password"), &secret);
            }
        }
    }
}

/// The texts to mask so that the password in `[SCHEME://]USER:PASSWORD@SERVER` is never shown.
fn secrets_in(address: &str) -> Vec<String> {
    let after_scheme = address.split_once("://").map_or(address, |(_, rest)| rest);
    // The last `@` counts, because people often leave one in a password unescaped.
    let Some((credentials, server)) = after_scheme.rsplit_once('@') else { return Vec::new() };
    let Some((_, password)) = credentials.split_once(':') else { return Vec::new() };
    if password.is_empty() {
        return Vec::new();
    }
    if password.chars().count() < MIN_PASSWORD_CHARS {
        return vec![format!("{credentials}@{server}")];
    }
    vec![password.to_owned(), percent_decode_str(password).decode_utf8_lossy().into_owned()]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(name: &str, address: &str, text: &str) -> String {
        let host = Host::new("unused", [(name.to_owned(), address.to_owned())].into());
        host.secrets().masked(text).into_owned()
    }

    #[test]
    fn a_password_is_masked_however_it_is_written() {
        for (address, wanted) in [
            ("http://me:made-up@proxy:3128", "http://me:[masked https_proxy password]@proxy:3128"),
            ("me:made@up/x@proxy", "me:[masked https_proxy password]@proxy"),
            ("http://me:pw@proxy:3128", "http://[masked https_proxy password]"),
            ("http://someone@proxy:3128", "http://someone@proxy:3128"),
            ("http://someone:@proxy", "http://someone:@proxy"),
            ("http://proxy.invalid:3128", "http://proxy.invalid:3128"),
        ] {
            assert_eq!(shown("https_proxy", address, address), wanted);
        }
        assert_eq!(shown("ALL_PROXY", "socks5://me:made%20up@proxy", "made up"), "[masked ALL_PROXY password]");
        assert_eq!(shown("NO_PROXY", "me:made-up@proxy", "made-up"), "made-up");
    }
}
