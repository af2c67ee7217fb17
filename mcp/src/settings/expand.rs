//! From a server's settings as written to those that are used.

use toolyard_registry::Host;

use super::server::{ServerSettings, SslVerify, Transport};

const SECRET_WORDS: [&str; 7] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIAL", "AUTHORIZATION"];

impl ServerSettings {
    /// Expands variables, has the host mask the credentials among them, and checks that the keys fit together.
    pub(crate) fn resolved(mut self, host: &Host) -> Result<Self, String> {
        let authorities = if let SslVerify::Authorities(path) = &mut self.ssl_verify { Some(path) } else { None };
        let paths = [&mut self.command, &mut self.cwd, &mut self.client_cert, &mut self.client_key];
        for path in paths.into_iter().flatten().chain(authorities) {
            if let Some(within_home) = path.strip_prefix("~/") {
                *path = format!("${{HOME}}/{within_home}");
            }
            *path = expand(path, host)?;
        }
        let others = [
            &mut self.url,
            &mut self.oauth.client_id,
            &mut self.oauth.client_secret,
            &mut self.oauth.client_metadata_url,
            &mut self.oauth.scope,
        ];
        for text in others.into_iter().flatten().chain(&mut self.args) {
            *text = expand(text, host)?;
        }
        for (name, value) in self.env.iter_mut().chain(&mut self.headers) {
            *value = expand(value, host)?;
            mask_if_credential(host, name, value.strip_prefix("Bearer ").unwrap_or(value));
        }
        if let Some(secret) = &self.oauth.client_secret {
            host.add_secret("client_secret", secret);
        }
        self.check().map_err(str::to_owned)?;
        Ok(self)
    }

    /// Whether the server's command line holds `toolyard ... serve`, also inside a wrapper's.
    pub(crate) fn runs_toolyard(&self) -> bool {
        let words = self.command.iter().chain(&self.args).flat_map(|text| text.split([' ', '"', '\'']));
        let is_ours = |word: &str| word.rsplit('/').next().is_some_and(|name| name.starts_with("toolyard"));
        words.skip_while(|word| !is_ours(word)).any(|word| word == "serve")
    }

    fn check(&self) -> Result<(), &'static str> {
        match (&self.command, &self.url, self.transport) {
            (None, None, _) => Err("it needs a `command` or a `url`"),
            (Some(_), Some(_), _) => Err("it has both a `command` and a `url`; keep one"),
            (Some(_), _, Some(Transport::Http | Transport::Sse)) => Err("that `transport` needs a `url`"),
            (_, Some(_), Some(Transport::Stdio)) => Err("the stdio `transport` needs a `command`"),
            (Some(_), ..) if self.auth.is_some() => Err("`auth` needs a `url`"),
            _ if self.client_key.is_some() && self.client_cert.is_none() => Err("`client_key` needs a `client_cert`"),
            _ => Ok(()),
        }
    }
}

/// Has the host mask a value whose name ends like a credential's.
fn mask_if_credential(host: &Host, name: &str, value: &str) {
    let upper = name.to_ascii_uppercase();
    let last_word = upper.rsplit(['_', '-']).next().unwrap_or_default();
    if SECRET_WORDS.iter().any(|word| last_word.ends_with(word)) {
        host.add_secret(name, value);
    }
}

/// Expands the variables in a text. A value is not expanded in its turn, and what names no variable stays as it is.
fn expand(text: &str, host: &Host) -> Result<String, String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        if after.starts_with("input:") {
            return Err("nobody can be asked for `${input:...}`; write `${VARIABLE}` in its place".into());
        }
        let Some((reference, after_reference)) = Reference::parse(after) else {
            expanded.push_str("${");
            rest = after;
            continue;
        };
        let value = reference.value(host)?;
        mask_if_credential(host, reference.name, value);
        expanded.push_str(value);
        rest = after_reference;
    }
    Ok(expanded + rest)
}

/// What `${NAME}` or `${NAME:-default}` says.
struct Reference<'a> {
    name: &'a str,
    default: Option<&'a str>,
}

impl<'a> Reference<'a> {
    /// Reads the text after `${`, and also returns what follows the closing brace.
    fn parse(text: &'a str) -> Option<(Self, &'a str)> {
        let (inside, rest) = text.split_once('}')?;
        let inside = inside.strip_prefix("env:").unwrap_or(inside);
        let (name, default) = match inside.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (inside, None),
        };
        let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let name = if name == "userHome" { "HOME" } else { name };
        is_name.then_some((Self { name, default }, rest))
    }

    /// The variable's value. As in a shell, the default also stands in for one that is set and empty.
    fn value(&self, host: &'a Host) -> Result<&'a str, String> {
        let name = self.name;
        match (host.variables().get(name), self.default) {
            (Some(value), Some(default)) if value.is_empty() => Ok(default),
            (Some(value), _) => Ok(value),
            (None, Some(default)) => Ok(default),
            (None, None) => Err(format!("the variable {name} is not set; set it, or write ${{{name}:-}}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn host() -> Host {
        let variables =
            [("A", "1"), ("EMPTY", ""), ("LOOP", "${A}"), ("HOME", "/home/u"), ("API_KEY", "sk-0123456789")];
        Host::new("", variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into())
    }

    #[test]
    fn variables_expand_once() {
        for (text, wanted) in [
            ("x${A}y${env:A}", "x1y1"),
            ("${NO:-d}${EMPTY:-e}${A:-f}${EMPTY}", "de1"),
            ("${LOOP}", "${A}"),
            ("${userHome}/x", "/home/u/x"),
            ("$A ${1} ${a b} ${", "$A ${1} ${a b} ${"),
        ] {
            assert_eq!(expand(text, &host()).unwrap(), wanted);
        }
        assert!(expand("${NO}", &host()).unwrap_err().contains("NO is not set"));
        assert!(expand("Bearer ${input:api-key}", &host()).unwrap_err().contains("${VARIABLE}"));
    }

    #[test]
    fn only_credentials_are_masked() {
        let host = host();
        let written = json!({"command": "~/bin/x", "args": ["${API_KEY}"], "env": {"KEY_FILE": "${HOME}/key.pem"}});
        let settings = serde_json::from_value::<ServerSettings>(written).unwrap().resolved(&host).unwrap();
        assert_eq!(settings.command.as_deref(), Some("/home/u/bin/x"));
        let mut text = "/home/u/key.pem sk-0123456789".to_owned();
        host.secrets().mask_text(&mut text);
        assert!(text.starts_with("/home/u/key.pem ") && !text.contains("0123456789"), "{text}");
    }
}
