//! The format of a case, and what it needs of a backend.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::Value;
use toolyard::environments::Capabilities;

/// Programs that some cases run and that a machine with only Rust and a C toolchain may lack.
const OPTIONAL_PROGRAMS: [&str; 5] = ["git", "less", "perl", "python3", "vim"];

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Case {
    pub(crate) id: String,
    pub(crate) why: String,
    #[serde(default)]
    pub(crate) env: BTreeMap<String, String>,
    #[serde(default)]
    local_only: bool,
    #[serde(default)]
    pub(crate) files: serde_json::Map<String, Value>,
    pub(crate) steps: Vec<Value>,
    #[serde(default)]
    pub(crate) files_after: BTreeMap<String, Option<Content>>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub(crate) enum Content {
    Plain(String),
    Hex { hex: String },
    Encoded { text: String, encoding: Option<String> },
}

impl Content {
    pub(crate) fn bytes(&self) -> Result<Vec<u8>> {
        let (text, encoding) = match self {
            Self::Hex { hex } => return from_hex(hex),
            Self::Plain(text) => (text, None),
            Self::Encoded { text, encoding } => (text, encoding.as_deref()),
        };
        Ok(match encoding.unwrap_or("utf-8") {
            "utf-8" => text.clone().into_bytes(),
            "utf-16-le" => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "utf-16-be" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            "latin-1" => text.chars().map(u8::try_from).collect::<Result<_, _>>()?,
            other => bail!("this runner lacks the encoding {other}; give the content as hex"),
        })
    }
}

pub(crate) fn from_hex(hex: &str) -> Result<Vec<u8>> {
    let digits: String = hex.split_whitespace().collect();
    digits.as_bytes().chunks(2).map(|pair| Ok(u8::from_str_radix(std::str::from_utf8(pair)?, 16)?)).collect()
}

impl Case {
    /// Why a backend cannot run it. A case that is `local_only` for its stdin or PTY runs wherever those work.
    pub(crate) fn unmet_capability(&self, backend: Capabilities) -> Option<&'static str> {
        let feeds = |step: &Value| matches!(step["args"]["action"].as_str(), Some("write" | "submit" | "close"));
        let needs_pty = self.all_steps().any(|step| step["args"]["pty"] == true);
        let needs_stdin = self.local_only && self.all_steps().any(feeds);
        let needs_host = self.local_only && !(self.env.is_empty() && (needs_pty || needs_stdin));
        [
            (needs_pty && !backend.pty, "the backend has no PTY"),
            (needs_stdin && !backend.stdin, "the backend has no stdin"),
            (needs_host && !backend.host, "it is for the local backend only"),
        ]
        .into_iter()
        .find_map(|(unmet, reason)| unmet.then_some(reason))
    }

    pub(crate) fn programs(&self) -> impl Iterator<Item = &'static str> {
        OPTIONAL_PROGRAMS.into_iter().filter(|program| self.all_steps().any(|step| runs(step, program)))
    }

    fn all_steps(&self) -> impl Iterator<Item = &Value> {
        self.steps.iter().flat_map(|step| step["parallel"].as_array().map_or(std::slice::from_ref(step), Vec::as_slice))
    }
}

fn runs(step: &Value, program: &str) -> bool {
    let command = step["setup"].as_str().or(step["args"]["command"].as_str()).unwrap_or_default();
    (program == "python3" && step["tool"] == "execute_code")
        || command.split(|letter: char| letter.is_whitespace() || ";|&(".contains(letter)).any(|word| word == program)
}
