//! The `mcpServers` JSON that MCP clients share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::ServerSettings;

/// Keys that other clients keep in the same file, and that mean nothing here.
const FOREIGN_KEYS: [&str; 9] =
    ["alwaysAllow", "autoApprove", "description", "dev", "gallery", "icon", "name", "trust", "version"];

/// Why a file of servers could not be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {reason}", path.display())]
pub struct ConfigError {
    path: PathBuf,
    reason: String,
}

/// Reads the servers of a file like `{"mcpServers": {"NAME": {"command": ...}}}`.
pub fn read_mcp_config(path: &Path) -> Result<BTreeMap<String, ServerSettings>, ConfigError> {
    let text = std::fs::read_to_string(path).map_err(|cause| format!("cannot be read: {cause}"));
    text.and_then(|text| parse(&text)).map_err(|reason| ConfigError { path: path.to_owned(), reason })
}

fn parse(text: &str) -> Result<BTreeMap<String, ServerSettings>, String> {
    let document: Value =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| format!("not JSON: {cause}"))?;
    let servers = document.get("mcpServers").or_else(|| document.get("servers")).and_then(Value::as_object);
    let servers = servers.ok_or(r#"expected {"mcpServers": {"NAME": {"command": ...}}}"#)?;
    let server = |(name, written): (&String, &Value)| {
        let settings = server(written.clone()).map_err(|cause| format!("server `{name}`: {cause}"))?;
        Ok((name.clone(), settings))
    };
    servers.iter().map(server).collect()
}

fn server(mut written: Value) -> Result<ServerSettings, String> {
    let keys = written.as_object_mut().ok_or("expected an object with a `command` or a `url`")?;
    keys.retain(|key, value| !value.is_null() && !FOREIGN_KEYS.contains(&key.as_str()));
    if keys.remove("disabled").is_some_and(|disabled| disabled == true) {
        keys.insert("enabled".into(), false.into());
    }
    // A key that is neither ours nor known to be foreign may be a slip, but is no reason to refuse a shared file.
    keys.retain(|key, value| {
        let alone = serde_json::from_value::<ServerSettings>(serde_json::json!({key: value}));
        let unknown = alone.is_err_and(|cause| cause.to_string().starts_with(&format!("unknown field `{key}`")));
        if unknown {
            tracing::warn!("the MCP server setting `{key}` is unknown and ignored");
        }
        !unknown
    });
    serde_path_to_error::deserialize(written).map_err(|cause| cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Transport;

    #[test]
    fn a_file_from_another_client_is_read() {
        let text =
            "\u{feff}{\"mcpServers\": {\r\n\"a\": {\"type\": \"streamable-http\", \"url\": \"u\", \"env\": {\"N\": 1},
            \"disabled\": true, \"autoApprove\": [], \"novelty\": 1, \"timeout\": 1.5, \"args\": null}}}";
        let server = &parse(text).unwrap()["a"];
        assert_eq!((server.transport, server.enabled), (Some(Transport::Http), false));
        assert_eq!((server.env["N"].as_str(), server.timeout.as_millis()), ("1", 1_500));
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, named) in [
            ("{", "not JSON"),
            ("{}", "mcpServers"),
            (r#"{"mcpServers": {"a": 1}}"#, "server `a`"),
            (r#"{"mcpServers": {"a": {"args": "x"}}}"#, "args"),
            (r#"{"mcpServers": {"a": {"timeout": -1}}}"#, "timeout"),
            (r#"{"mcpServers": {"a": {"tools": {"inclde": []}}}}"#, "inclde"),
        ] {
            let refusal = parse(text).unwrap_err();
            assert!(refusal.contains(named), "{refusal}");
        }
    }
}
