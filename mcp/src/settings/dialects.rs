//! How other MCP clients spell a server's settings.

use serde_json::{Map, Value, json};

type Object = Map<String, Value>;

/// Other clients' keys that mean nothing here, and are dropped without a warning.
const FOREIGN_KEYS: [&str; 10] =
    ["alwaysAllow", "autoApprove", "description", "dev", "gallery", "icon", "name", "source", "trust", "version"];
/// Each table pairs another client's key with ours.
const RENAMED: [(&str, &str); 4] =
    [("serverUrl", "url"), ("httpUrl", "url"), ("transportType", "transport"), ("type", "transport")];
const FILTERS: [(&str, &str); 3] =
    [("includeTools", "include"), ("excludeTools", "exclude"), ("disabledTools", "exclude")];
const RENAMED_IN_OAUTH: [(&str, &str); 7] = [
    ("clientId", "client_id"),
    ("CLIENT_ID", "client_id"),
    ("clientSecret", "client_secret"),
    ("CLIENT_SECRET", "client_secret"),
    ("callbackPort", "redirect_port"),
    ("scopes", "scope"),
    ("clientName", "client_name"),
];

/// Rewrites one server's keys into ours.
pub(super) fn translate(keys: &mut Object) {
    keys.retain(|key, value| !value.is_null() && !FOREIGN_KEYS.contains(&key.as_str()));
    rename(keys, &RENAMED);
    let disabled = keys.remove("disabled");
    if disabled == Some(Value::Bool(true)) {
        keys.insert("enabled".into(), false.into());
    }
    if keys.get("transport").is_some_and(|kind| kind == "local" || kind == "remote") {
        keys.remove("transport");
    }
    translate_filters(keys);
    translate_oauth(keys);
}

fn rename(keys: &mut Object, names: &[(&str, &str)]) {
    for (theirs, ours) in names {
        if let Some(value) = keys.remove(*theirs) {
            keys.entry(*ours).or_insert(value);
        }
    }
}

/// Carries over the lists of tools. A tool that its user turned off in another client must not come back on here.
fn translate_filters(keys: &mut Object) {
    if let Some(tools @ Value::Array(_)) = keys.get_mut("tools") {
        *tools = if *tools == json!(["*"]) { json!({}) } else { json!({"include": tools}) };
    }
    for (theirs, ours) in FILTERS {
        if let Some(names) = keys.remove(theirs)
            && let Value::Object(filter) = keys.entry("tools").or_insert(json!({}))
        {
            filter.entry(ours).or_insert(names);
        }
    }
}

fn translate_oauth(keys: &mut Object) {
    if keys.get("auth").is_some_and(Value::is_object) {
        rename(keys, &[("auth", "oauth")]);
    }
    let Some(Value::Object(oauth)) = keys.get_mut("oauth") else { return };
    oauth.remove("enabled");
    rename(oauth, &RENAMED_IN_OAUTH);
    if let Some(Value::Array(scopes)) = oauth.get("scope") {
        oauth["scope"] = Vec::from_iter(scopes.iter().filter_map(Value::as_str)).join(" ").into();
    }
}
