//! The tool's arguments and its result, as JSON and as plain text.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use toolyard_protocol::{Budget, Cut, ErrorKind, TextResult, ToolResult, page_tokens, tool_error, tool_result};
use toolyard_registry::{CallContext, CancellationToken, Effect, Entry, Fact, ResultFormat, Tool};

use super::convert::convert;
use super::fetch::{Fetcher, ask_ahead};
use super::shorten::{Room, folder_of_copies, shorten};
use crate::settings::Settings;

const MAX_URLS: usize = 5;
const DEFAULT_CHARS: usize = 15_000;
const MIN_CHARS: usize = 2_000;
const MAX_CHARS: usize = 500_000;
/// The tokens that are set aside on each page for its address, its title and the notes about what was cut.
const TOKENS_AROUND_CONTENT: usize = 400;

pub(crate) fn entry(settings: &Settings) -> Result<Entry, String> {
    let tool = WebExtract { fetcher: Fetcher::new(settings)?, time_limit: settings.time_limit() };
    // `char_limit` decides the size. The budget is twice the largest result, which leaves room for JSON's escapes.
    let budget = Budget::default().chars(2 * MAX_URLS * MAX_CHARS);
    Ok(Entry::new(tool).with_effect(Effect::Fetches).with_fact(Fact::CallableFromScripts).with_budget(budget))
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The http or https addresses, at most 5.
    #[schemars(length(min = 1, max = MAX_URLS))]
    urls: Vec<String>,
    /// The most characters to return of each page, from 2,000 to 500,000. The default is 15,000.
    char_limit: Option<usize>,
}

/// One entry of the result.
#[derive(Serialize, Deserialize, Default)]
#[serde(deny_unknown_fields)]
struct Page {
    url: String,
    title: String,
    content: String,
    error: Option<String>,
}

struct WebExtract {
    fetcher: Fetcher,
    time_limit: Duration,
}

#[async_trait]
impl Tool for WebExtract {
    type Args = Args;
    const NAME: &str = "web_extract";
    const TOOLSET: &str = "web";

    fn description(&self) -> String {
        let pdfs = if cfg!(feature = "documents") { "PDFs come back as text by page" } else { "PDFs are not read" };
        format!(
            "Fetches up to 5 web pages at once. Each entry of `results` has the url, the title and the content as \
             Markdown with the article first, or an error for that URL alone. Plain text and JSON come back as they \
             are, {pdfs}, and JavaScript is not run. A long page keeps its start and end, and names a saved copy."
        )
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        if !(1..=MAX_URLS).contains(&args.urls.len()) {
            let message = format!("Give 1 to {MAX_URLS} urls in one call, not {}.", args.urls.len());
            return Err(tool_error(message).with_kind(ErrorKind::InvalidArguments));
        }
        let chars = args.char_limit.unwrap_or(DEFAULT_CHARS).clamp(MIN_CHARS, MAX_CHARS);
        let tokens_of_each_page = page_tokens(chars, DEFAULT_CHARS) / args.urls.len();
        let tokens = match context.results() {
            ResultFormat::Text => tokens_of_each_page - TOKENS_AROUND_CONTENT,
            _ => usize::MAX,
        };
        let room = Room { chars, tokens };

        let fetches = join_all(args.urls.iter().map(|url| self.page_or_error(url, room, context)));
        let Some(pages) = context.cancellation().run_until_cancelled(fetches).await else {
            return Err(tool_error("The call was cancelled.").with_kind(ErrorKind::Cancelled));
        };
        Ok(tool_result(json!({ "results": pages })).rendered_by(move |text| render(text, tokens_of_each_page)))
    }
}

impl WebExtract {
    async fn page_or_error(&self, url: &str, room: Room, context: &CallContext) -> Page {
        ask_ahead(url, context).await;
        let error = match tokio::time::timeout(self.time_limit, self.page(url, room, context)).await {
            Ok(Ok(page)) => return page,
            Ok(Err(error)) => error,
            Err(_) => format!("The page took more than {} s (web.timeout).", self.time_limit.as_secs()),
        };
        Page { url: url.to_owned(), error: Some(error), ..Page::default() }
    }

    async fn page(&self, url: &str, room: Room, context: &CallContext) -> Result<Page, String> {
        let secrets = context.host().secrets();
        let download = self.fetcher.fetch(url, context).await?;
        let url = url.to_owned();
        let folder = folder_of_copies(context.host().home(), context.agent());
        let stop = CancellationToken::new();
        let _stop_when_abandoned = stop.clone().drop_guard();
        let conversion = tokio::task::spawn_blocking(move || {
            let content = convert(&download, &secrets, &stop)?;
            let shortened = shorten(&content, room, &folder);
            Ok(Page { url, title: content.title, content: shortened, error: None })
        });
        conversion.await.map_err(|cause| format!("The page could not be converted: {cause}"))?
    }
}

/// Shows each page's content. If there are several, a line with the address comes before each.
fn render(text: &mut TextResult, tokens_of_each_page: usize) {
    let Ok(pages) = Vec::<Page>::deserialize(text.get("results")) else { return };
    text.omit(&["results"]);
    let mut sections = Vec::new();
    for page in &pages {
        let heading = if pages.len() > 1 { format!("==> {} <==\n", page.url) } else { String::new() };
        let section = heading + &page.as_text();
        // This cuts only a result that was sized for JSON and is then shown as text after all.
        sections.push(Cut::of(&section, usize::MAX).within_tokens(tokens_of_each_page).to_string());
    }
    text.block(&sections.join("\n\n"));
}

impl Page {
    fn as_text(&self) -> String {
        if let Some(error) = &self.error {
            return format!("Error: {error}");
        }
        let content = match self.content.trim_end() {
            "" => "[The page has no text. It may need JavaScript.]",
            content => content,
        };
        let first_line = content.lines().next().unwrap_or_default();
        if first_line.contains(&self.title) {
            content.to_owned()
        } else {
            format!("Title: {}\n\n{content}", self.title)
        }
    }
}
