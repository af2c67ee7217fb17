//! The `web_extract` tool.

mod address;
mod decode;
mod fetch;
mod html;
mod inline;
mod shorten;
mod table;

use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use toolyard_protocol::{Budget, ToolResult, tool_error, tool_result};
use toolyard_registry::{CallContext, CancellationToken, Effect, Entry, Host, Tool};

use self::decode::Text;
use self::fetch::Fetcher;
use crate::Settings;

const MAX_URLS: usize = 5;
const DEFAULT_CHARS: usize = 15_000;
const MIN_CHARS: usize = 2_000;
const MAX_CHARS: usize = 500_000;

pub(crate) fn entry(settings: &Settings) -> Result<Entry, String> {
    let tool = WebExtract { fetcher: Fetcher::new(settings)?, time_limit: settings.time_limit() };
    // `char_limit` decides the size; the budget leaves room for JSON's escapes.
    let budget = Budget::default().chars(2 * MAX_URLS * MAX_CHARS);
    Ok(Entry::new(tool).with_effect(Effect::Fetches).with_budget(budget))
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The http or https addresses, at most 5.
    #[schemars(length(min = 1, max = MAX_URLS))]
    urls: Vec<String>,
    /// The most characters to return of each page, from 2,000 to 500,000. The default is 15,000.
    char_limit: Option<usize>,
}

#[derive(Serialize, Default)]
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
        "Fetches up to 5 web pages at once. Each entry of `results` has the url, the title and the content as \
         Markdown, or an error for that URL alone. Plain text and JSON come back as they are; JavaScript is not run \
         and PDFs are not read. A long page keeps its start and end, and names a saved copy."
            .into()
    }

    async fn call(&self, args: Args, context: &CallContext) -> ToolResult {
        if !(1..=MAX_URLS).contains(&args.urls.len()) {
            return Err(tool_error(format!("Give 1 to {MAX_URLS} urls in one call, not {}.", args.urls.len())));
        }
        let chars = args.char_limit.unwrap_or(DEFAULT_CHARS).clamp(MIN_CHARS, MAX_CHARS);
        let pages = join_all(args.urls.into_iter().map(|url| self.page(url, chars, context.host())));
        let pages = context.cancellation().run_until_cancelled(pages).await;
        Ok(tool_result(json!({ "results": pages.ok_or_else(|| tool_error("The call was cancelled."))? })))
    }
}

impl WebExtract {
    async fn page(&self, url: String, chars: usize, host: &Host) -> Page {
        let too_slow = || format!("The page took more than {} s (web.timeout).", self.time_limit.as_secs());
        let outcome = tokio::time::timeout(self.time_limit, self.read(&url, chars, host)).await;
        match outcome.unwrap_or_else(|_| Err(too_slow())) {
            Ok((title, content)) => Page { url, title, content, error: None },
            Err(error) => Page { url, error: Some(error), ..Page::default() },
        }
    }

    async fn read(&self, url: &str, chars: usize, host: &Host) -> Result<(String, String), String> {
        let download = self.fetcher.fetch(url, &host.secrets()).await?;
        let copies = host.home().join("cache/web");
        let stop = CancellationToken::new();
        let _stop_when_abandoned = stop.clone().drop_guard();
        let conversion = tokio::task::spawn_blocking(move || {
            let (title, content) = match decode::decode(&download.content_type, &download.body)? {
                Text::Html(html) => html::convert(&html, &download.url, &stop)?,
                Text::Plain(text) => (String::new(), text),
            };
            Ok((title, shorten::shorten(content, chars, &copies)))
        });
        conversion.await.map_err(|cause| format!("The page could not be converted: {cause}"))?
    }
}
