//! The `mcpServers` JSON that MCP clients share.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use schemars::{JsonSchema, schema_for};
use serde_json::{Map, Value};

use super::dialects;
use super::server::{OAuthSettings, ServerSettings};

const MAX_FILE_BYTES: u64 = 64 << 20;

/// Why a file of servers could not be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {reason}", path.display())]
pub struct ConfigError {
    path: PathBuf,
    reason: String,
}

/// Reads the servers of a file like `{"mcpServers": {"NAME": {"command": ...}}}`.
///
/// Comments, trailing commas and the spellings of other MCP clients are understood. A key that is not is logged and
/// ignored, since the file may be shared with them.
pub fn read_mcp_config(path: &Path) -> Result<BTreeMap<String, ServerSettings>, ConfigError> {
    read(path).and_then(|bytes| parse(&bytes)).map_err(|reason| ConfigError { path: path.to_owned(), reason })
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let unreadable = |cause| format!("cannot be read: {cause}");
    let file = File::open(path).map_err(unreadable)?;
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("is over the limit of {} MiB", MAX_FILE_BYTES >> 20));
    }
    Ok(bytes)
}

fn parse(bytes: &[u8]) -> Result<BTreeMap<String, ServerSettings>, String> {
    // A byte order mark switches this to UTF-16, which some editors on Windows write.
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        return Err("not UTF-8 text; save it as UTF-8".into());
    }
    let mut text = text.into_owned();
    json_strip_comments::strip(&mut text).map_err(|cause| format!("not JSON: {cause}"))?;
    let document: Value = serde_json::from_str(&text).map_err(|cause| format!("not JSON: {cause}"))?;
    let servers = ["/mcpServers", "/servers", "/mcp/servers"].iter().find_map(|at| document.pointer(at)?.as_object());
    let servers = servers.ok_or(r#"expected {"mcpServers": {"NAME": {"command": ...}}}"#)?;
    let server = |(name, written): (&String, &Value)| {
        let settings = server(name, written.clone()).map_err(|cause| format!("server `{name}`: {cause}"))?;
        Ok((name.clone(), settings))
    };
    servers.iter().map(server).collect()
}

fn server(name: &str, mut written: Value) -> Result<ServerSettings, String> {
    let keys = written.as_object_mut().ok_or("expected an object with a `command` or a `url`")?;
    dialects::translate(keys);
    drop_unknown::<ServerSettings>(name, keys);
    if let Some(Value::Object(oauth)) = keys.get_mut("oauth") {
        drop_unknown::<OAuthSettings>(name, oauth);
    }
    serde_path_to_error::deserialize(written).map_err(|cause| cause.to_string())
}

/// Drops the keys that `T` does not have, with a warning for each.
fn drop_unknown<T: JsonSchema>(server: &str, keys: &mut Map<String, Value>) {
    let schema = schema_for!(T).to_value();
    let is_known = |key: &str| schema["properties"].get(key).is_some();
    for key in keys.keys().filter(|key| !is_known(key)) {
        tracing::warn!("the setting `{key}` of the MCP server `{server}` is unknown and ignored");
    }
    keys.retain(|key, _| is_known(key));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::settings::server::Transport;

    #[test]
    fn a_file_from_another_client_is_read() {
        let text =
            "\u{feff}{\"mcpServers\": {\r\n\"a\": {\"type\": \"streamable-http\", \"url\": \"u\", \"env\": {\"N\": 1},
            \"disabled\": true, \"autoApprove\": [], \"novelty\": 1, \"timeout\": 1.5, \"args\": null}}}";
        let server = &parse(text.as_bytes()).unwrap()["a"];
        assert_eq!((server.transport, server.enabled), (Some(Transport::Http), false));
        assert_eq!((server.env["N"].as_str(), server.timeout.as_millis()), ("1", 1_500));
    }

    #[test]
    fn comments_and_utf_16_are_read() {
        let text = "{ // mine\r\n\"mcp\": {\"servers\": {/* é */ \"a\": {\"url\": \"http://é/*\",},}}}";
        let wide = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
        for bytes in [text.as_bytes(), &wide] {
            assert_eq!(parse(bytes).unwrap()["a"].url.as_deref(), Some("http://é/*"));
        }
    }

    #[test]
    fn the_spellings_of_other_clients_mean_ours() {
        let oauth = json!({"oauth": {"client_id": "c", "scope": "a b"}});
        for (theirs, ours) in [
            (json!({"serverUrl": "u", "disabledTools": ["x"]}), json!({"url": "u", "tools": {"exclude": ["x"]}})),
            (json!({"httpUrl": "u", "includeTools": ["x"]}), json!({"url": "u", "tools": {"include": ["x"]}})),
            (json!({"type": "local", "tools": ["*"], "args": ["-p", 80]}), json!({"args": ["-p", "80"]})),
            (json!({"type": "sse", "transport": "sse"}), json!({"transport": "sse"})),
            (json!({"timeout": "30"}), json!({"timeout": 30})),
            (json!({"tools": ["x"]}), json!({"tools": {"include": ["x"]}})),
            (json!({"auth": {"CLIENT_ID": "c", "scopes": ["a", "b"]}}), oauth.clone()),
            (json!({"oauth": {"enabled": true, "clientId": "c", "scopes": "a b", "novelty": 1}}), oauth),
        ] {
            assert_eq!(server("a", theirs.clone()), Ok(serde_json::from_value(ours).unwrap()), "{theirs}");
        }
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
            let refusal = parse(text.as_bytes()).unwrap_err();
            assert!(refusal.contains(named), "{refusal}");
        }
    }
}
