//! Makes the entries of the file tools.

use std::sync::Arc;

use toolyard_environments::Pool;
use toolyard_protocol::Budget;
use toolyard_registry::{BoxError, Effect, Entry, Fact, Host, ProviderTool, tool_module};

use super::access::FileAccess;
use super::anthropic::{self, Editor};
use super::hermes::{Patch, ReadFile, WriteFile, search};
use super::openai::ApplyPatch;
use super::plain_text;
use super::settings::Settings;
use crate::engine::FileStateRegistry;

/// Room in a read's result for everything but the page.
const RESULT_OVERHEAD_CHARS: usize = 20_000;
const RESULT_OVERHEAD_TOKENS: usize = 1_000;

tool_module!("files", load);

fn load(host: &Host) -> Result<Vec<Entry>, BoxError> {
    let state = host.service_or_insert_with(Arc::<FileStateRegistry>::default);
    Ok(tools(host, host.require()?, host.service().unwrap_or_default(), state))
}

/// Makes `read_file`, `write_file`, `patch` and `search_files`, which act wherever the pool's shells run.
///
/// They keep what each agent has read in `state`, which the host tells when an agent or a workspace ends.
pub fn tools(host: &Host, pool: Pool, settings: Settings, state: Arc<FileStateRegistry>) -> Vec<Entry> {
    host.add_lifecycle(Arc::clone(&state) as _);
    let probe = pool.tool_probe();
    let access = FileAccess { pool: pool.clone(), state };
    let page_budget = page_budget(&settings);

    let read_file = Entry::new(ReadFile { access: access.clone(), settings }).with_budget(page_budget);
    let write_file = Entry::new(WriteFile { access: access.clone() });
    let patch = Entry::new(Patch { access });
    let entries = [
        read_file.with_effect(Effect::Reads).with_text(plain_text::read_file),
        write_file.with_effect(Effect::Edits).with_text(plain_text::write_file),
        patch.with_effect(Effect::Edits).with_text(plain_text::patch_refusal),
        search::entry(pool),
    ];
    entries.map(|entry| entry.with_probe(probe.clone()).with_fact(Fact::CallableFromScripts)).into()
}

/// Makes Anthropic's `str_replace_based_edit_tool` and OpenAI's `apply_patch`.
///
/// Give it the `state` that [`tools`] was given, so that a read through one tool counts for an edit through another.
pub fn provider_tools(pool: Pool, settings: Settings, state: Arc<FileStateRegistry>) -> Vec<Entry> {
    let probe = pool.tool_probe();
    let access = FileAccess { pool, state };
    let page_budget = page_budget(&settings);
    let editor = Entry::new(Editor { access: access.clone(), settings })
        .with_fact(Fact::Provider(ProviderTool::AnthropicEditor))
        .with_budget(page_budget)
        .with_text(anthropic::as_text);
    let apply_patch = Entry::new(ApplyPatch { access })
        .with_fact(Fact::Provider(ProviderTool::OpenAiApplyPatch))
        .with_text(plain_text::patch_refusal);
    [editor, apply_patch].map(|entry| entry.with_effect(Effect::Edits).with_probe(probe.clone())).into()
}

fn page_budget(settings: &Settings) -> Budget {
    Budget::default()
        .chars(settings.max_chars + RESULT_OVERHEAD_CHARS)
        .text_tokens(settings.max_tokens() + RESULT_OVERHEAD_TOKENS)
}
