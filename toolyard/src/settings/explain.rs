//! Says what is wrong with a setting in the user's terms.

use serde_json::{Value, json};
use toolyard_toolsets::suggestion;

use super::Settings;

const SHELL_STATE: &str = "shell state always persists";

/// Keys of Hermes that are accepted and ignored, and why.
pub(super) const WITHOUT_EFFECT: &[(&str, &str)] = &[
    ("terminal.persistent_shell", SHELL_STATE),
    ("terminal.ssh_persistent", SHELL_STATE),
    ("terminal.local_persistent", SHELL_STATE),
    ("terminal.home_mode", "commands always get the HOME of the machine they run on"),
    ("terminal.disk_warning_gb", "toolyard does not watch disk use"),
];

/// Sections of Hermes that set up the agent and not its tools.
const OF_THE_HOST: [&str; 9] =
    ["agent", "browser", "compression", "cron", "display", "gateway", "memory", "skills", "tts"];

/// Sections that a build can lack, and their Cargo features.
const OPTIONAL: [(&str, &str); 6] = [
    ("code_execution", "codeexec"),
    ("conversations", "delegate"),
    ("delegation", "delegate"),
    ("mcp", "mcp"),
    ("mcp_servers", "mcp"),
    ("web", "web"),
];

pub(super) fn deserialize(tree: &Value) -> Result<Settings, String> {
    serde_path_to_error::deserialize(tree).map_err(|error| {
        let (key, message) = (error.path().to_string(), error.inner().to_string());
        match (message.starts_with("unknown field"), quoted_names(&message).as_slice()) {
            (true, [wrong, known @ ..]) => format!("`{key}` is not a setting.{}", advice(&key, wrong, known)),
            (false, [wrong, known @ ..]) if message.starts_with("unknown variant") => {
                let near = match (key.as_str(), *wrong) {
                    ("approvals.mode", "smart" | "manual") => " That mode of Hermes is `ask` here.".into(),
                    _ => suggestion(wrong, known.iter().copied()),
                };
                format!("`{key}` cannot be `{wrong}`.{near} The choices are: {}.", known.join(", "))
            }
            _ => format!("`{key}`: {}", in_plain_words(&message)),
        }
    })
}

/// Serde would take a list for a section's values in order.
pub(super) fn refuse_lists_as_sections(tree: &Value) -> Result<(), String> {
    let mut lists = tree.as_object().into_iter().flatten().filter(|(_, value)| value.is_array());
    match lists.find(|(name, _)| !keys_of(name).is_empty()) {
        Some((name, _)) => Err(format!("`{name}` is a section and not a list; start it with the line [{name}]")),
        None => Ok(()),
    }
}

/// Gives the place and not the line itself, which may hold a credential.
pub(super) fn syntax(text: &str, cause: &toml::de::Error) -> String {
    let before = cause.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    let (line, column) = (before.split('\n').count(), before.chars().rev().take_while(|c| *c != '\n').count() + 1);
    format!("not valid TOML at line {line}, column {column}: {}", cause.message())
}

pub(super) fn is_key(section: &str, key: &str) -> bool {
    keys_of(section).iter().any(|known| known == key)
}

pub(super) fn near_terminal_variable(key: &str) -> String {
    let keys: Vec<_> = keys_of("terminal").iter().map(|known| known.to_uppercase()).collect();
    suggestion(key, keys.iter().map(String::as_str)).replace(" `", " `TERMINAL_")
}

/// Serde lists a section's keys only when it refuses one.
fn keys_of(section: &str) -> Vec<String> {
    let refusal = serde_json::from_value::<Settings>(json!({ section: {"?": null} })).err();
    let message = refusal.map(|refusal| refusal.to_string()).filter(|message| message.starts_with("unknown field `?`"));
    quoted_names(&message.unwrap_or_default()).into_iter().skip(1).map(str::to_owned).collect()
}

fn advice(key: &str, wrong: &str, known: &[&str]) -> String {
    if key == wrong {
        if let Some((_, feature)) = OPTIONAL.iter().find(|(section, _)| *section == key) {
            return format!(" This toolyard was built without the feature `{feature}`.");
        }
        if OF_THE_HOST.contains(&key) {
            return " In Hermes it sets up the agent, which is the host's part here; remove it.".into();
        }
        let sections: Vec<_> = known.iter().filter(|section| is_key(section, key)).map(|s| format!("[{s}]")).collect();
        if !sections.is_empty() {
            return format!(" It belongs under {}.", sections.join(" or "));
        }
    } else if serde_json::from_value::<Settings>(json!({ wrong: [] })).is_ok() && !known.contains(&wrong) {
        return " It belongs at the top of the file, above the first section.".into();
    }
    match suggestion(wrong, known.iter().copied()) {
        near if near.is_empty() => format!(" The settings there are: {}.", known.join(", ")),
        near => near,
    }
}

fn quoted_names(message: &str) -> Vec<&str> {
    message.split('`').skip(1).step_by(2).collect()
}

fn in_plain_words(message: &str) -> String {
    let Some((found, wanted)) = message.rsplit_once(", expected ") else { return message.into() };
    let wanted = match wanted {
        "u16" => "a whole number from 0 to 65535",
        "u8" | "u32" | "u64" | "usize" => "a whole number, 0 or more",
        _ if wanted.starts_with("a nonzero u") => "a whole number, 1 or more",
        "i32" | "i64" => "a whole number",
        "f32" | "f64" => "a number",
        "a boolean" => "true or false",
        "a sequence" => r#"a list, such as ["a", "b"]"#,
        _ if wanted == "a map" || wanted.starts_with("struct ") => "a table",
        _ => wanted,
    };
    format!("{found}, expected {wanted}")
}
