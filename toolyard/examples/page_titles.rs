//! One script fetches 20 pages from a loopback server, drops the 404s and prints the titles.
//! The example then makes the same 20 calls one by one, and compares how much a model would have to read.

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::Html;
use axum::routing::get;
use serde_json::json;
use toolyard::registry::BoxError;
use toolyard::{Runtime, Settings};

const SCRIPT: &str = r#"
from hermes_tools import web_extract

urls = [f"{SITE}/{number}" for number in range(1, 21)]
for start in range(0, len(urls), 5):
    for page in web_extract(urls[start : start + 5])["results"]:
        if not page["error"]:
            print(page["title"])
"#;

/// About 5 KB of text, unless the number is a multiple of five.
async fn article(Path(number): Path<u32>) -> Result<Html<String>, StatusCode> {
    let paragraph = format!("<p>{}</p>", "This sentence stands in for what the article has to say. ".repeat(9));
    let page = format!("<title>Article {number}</title><h1>Article {number}</h1>{}", paragraph.repeat(10));
    if number % 5 == 0 { Err(StatusCode::NOT_FOUND) } else { Ok(Html(page)) }
}

struct Comparison {
    titles: String,
    bytes_from_script: usize,
    bytes_one_by_one: usize,
}

async fn compare() -> Result<Comparison, BoxError> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, Router::new().route("/{number}", get(article))).into_future());

    let home = tempfile::tempdir()?;
    let mut settings = Settings::default();
    settings.web.allowed_hosts.push(address.to_string());
    let runtime = Runtime::builder().home(home.path()).settings(settings).build().await?;

    let script = runtime.call("execute_code", json!({"code": format!("SITE = 'http://{address}'{SCRIPT}")})).await;
    let mut bytes_one_by_one = 0;
    for number in 1..=20 {
        let page = runtime.call("web_extract", json!({"urls": [format!("http://{address}/{number}")]})).await;
        bytes_one_by_one += page.to_json().len();
    }
    runtime.shutdown().await;

    if let Some(error) = script.error() {
        return Err(error.into());
    }
    let titles = script.value["output"].as_str().unwrap_or_default().to_owned();
    Ok(Comparison { titles, bytes_from_script: script.to_json().len(), bytes_one_by_one })
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let Comparison { titles, bytes_from_script, bytes_one_by_one } = compare().await?;
    println!("{titles}\none script: {bytes_from_script} bytes\n20 calls:   {bytes_one_by_one} bytes");
    Ok(())
}

#[tokio::test]
async fn only_the_titles_of_the_pages_that_exist_come_back() {
    use std::io::Write;

    let strict = std::env::var_os("TOOLYARD_TEST_STRICT").is_some_and(|value| value == "1");
    let comparison = match compare().await {
        Err(cause) if !strict && cause.to_string().contains("needs Python 3") => {
            return writeln!(std::io::stderr(), "skipped page_titles: {cause}").unwrap();
        }
        outcome => outcome.unwrap(),
    };
    let titles: String = (1..=20).filter(|number| number % 5 != 0).map(|n| format!("Article {n}\n")).collect();
    assert_eq!(comparison.titles, titles);
    assert!(comparison.bytes_from_script < 400 && comparison.bytes_one_by_one > 80_000);
}
