//! The variables that commands do not get from the host.

use std::collections::BTreeMap;

use crate::Setup;

pub(crate) const SUDO_PASSWORD: &str = "SUDO_PASSWORD";

/// A variable that starts with one of these and ends like a credential or an endpoint is withheld.
const SERVICES: &[&str] = &[
    "ANTHROPIC",
    "AUXILIARY",
    "AZURE_OPENAI",
    "BRAVE",
    "BROWSERBASE",
    "CEREBRAS",
    "CLAUDE_CODE",
    "COHERE",
    "DASHSCOPE",
    "DAYTONA",
    "DEEPSEEK",
    "DISCORD",
    "ELEVENLABS",
    "EXA",
    "FAL",
    "FIRECRAWL",
    "FIREWORKS",
    "GATEWAY_RELAY",
    "GEMINI",
    "GLM",
    "GROQ",
    "HASS",
    "HERMES",
    "KIMI",
    "MATRIX",
    "MATTERMOST",
    "MINIMAX",
    "MISTRAL",
    "MODAL",
    "MOONSHOT",
    "NOUS",
    "OPENAI",
    "OPENROUTER",
    "PERPLEXITY",
    "SLACK",
    "TAVILY",
    "TELEGRAM",
    "TOGETHER",
    "TOOL_GATEWAY",
    "TOOLYARD",
    "XAI",
    "ZAI",
];
const SECRET_ENDINGS: &[&str] = &["_KEY", "_TOKEN", "_TOKEN_ID", "_SECRET", "_PASSWORD"];
const ENDPOINT_ENDINGS: &[&str] = &["_BASE_URL", "_API_BASE"];
const OTHER_SECRETS: &[&str] =
    &["GH_TOKEN", "GITHUB_TOKEN", "GOOGLE_API_KEY", "AWS_BEARER_TOKEN_BEDROCK", SUDO_PASSWORD];

/// These would change how every bash starts, the file tools' included.
const SHELL_OPTION_VARIABLES: [&str; 5] = ["BASH_ENV", "BASHOPTS", "ENV", "POSIXLY_CORRECT", "SHELLOPTS"];

/// Whether the name starts with one of the [`SERVICES`] and an underscore, and has one of the endings.
fn of_a_service(name: &str, endings: &[&str]) -> bool {
    SERVICES.iter().any(|service| name.strip_prefix(service).is_some_and(|rest| rest.starts_with('_')))
        && endings.iter().any(|ending| name.ends_with(ending))
}

/// Whether the variable's value is a credential, to be masked wherever it shows.
pub(crate) fn is_secret(name: &str) -> bool {
    OTHER_SECRETS.contains(&name) || of_a_service(name, SECRET_ENDINGS)
}

/// Whether commands do not get the variable: it is a credential or a service's endpoint, and is not passed through.
pub(crate) fn is_withheld(name: &str, setup: &Setup) -> bool {
    (is_secret(name) || of_a_service(name, ENDPOINT_ENDINGS))
        && !passed_through(setup).any(|(passed, _)| passed == name)
}

/// The variables that every bash on this machine starts with.
pub(crate) fn starting_variables(setup: &Setup) -> BTreeMap<String, String> {
    let mut variables = setup.variables.clone();
    variables.retain(|name, _| {
        !is_withheld(name, setup) && !SHELL_OPTION_VARIABLES.contains(&name.as_str()) && !name.starts_with("BASH_FUNC_")
    });
    variables
}

/// The host's variables that the settings pass to commands on every backend.
pub(crate) fn passed_through(setup: &Setup) -> impl Iterator<Item = (&str, &str)> {
    let names = setup.settings.env_passthrough.iter().filter(|name| *name != SUDO_PASSWORD);
    names.filter_map(|name| Some((name.as_str(), setup.variables.get(name)?.as_str())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    #[test]
    fn credentials_are_withheld_unless_named() {
        let settings =
            Settings { env_passthrough: vec!["GH_TOKEN".into(), SUDO_PASSWORD.into()], ..Settings::default() };
        let variables = ["GH_TOKEN", SUDO_PASSWORD].map(|name| (name.to_owned(), "made-up".to_owned()));
        let setup = Setup::new(settings, "unused", variables.into());
        for name in
            ["OPENAI_API_KEY", "OPENAI_BASE_URL", "MODAL_TOKEN_ID", "TELEGRAM_BOT_TOKEN", "GITHUB_TOKEN", SUDO_PASSWORD]
        {
            assert!(is_withheld(name, &setup), "{name}");
        }
        for name in ["GH_TOKEN", "AWS_SECRET_ACCESS_KEY", "EXAMPLE_KEY", "MAX_TOKENS", "TOOLYARD_HOME"] {
            assert!(!is_withheld(name, &setup), "{name}");
        }
    }
}
