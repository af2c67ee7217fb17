//! The providers run against stand-ins written from each service's API documentation.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::Query;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use toolyard_protocol::ErrorKind;
use toolyard_registry::{BoxError, Host, async_trait};
use toolyard_web::{Hit, SearchProvider};

use crate::{Server, Tools, assert_error};

type Parameters = Query<HashMap<String, String>>;

const KEY: &str = "made-up-key";
const QUERY: &str = "a&format=csv #海 \"b+c\"";

/// Three pages of 10, each of which repeats a hit of the one before.
async fn searxng(Query(asked): Parameters) -> Result<Json<Value>, StatusCode> {
    let page: usize = asked["pageno"].parse().unwrap();
    let hit = |n| json!({"url": format!("https://example.com/{n}"), "title": asked["q"], "content": "text"});
    let mut results: Vec<Value> = (9 * page - 8..=9 * page + 1).filter(|_| page <= 3).map(hit).collect();
    results.push(json!({"url": null, "title": "an answer without a page"}));
    match (asked["format"].as_str(), asked["q"].as_str()) {
        ("json", "blocked") => Ok(Json(json!({"results": [], "unresponsive_engines": [["bing", "CAPTCHA"]]}))),
        ("json", "nothing") => Ok(Json(json!({"results": [], "unresponsive_engines": []}))),
        ("json", query) if query != "json is off" => Ok(Json(json!({ "results": results }))),
        _ => Err(StatusCode::FORBIDDEN),
    }
}

/// 45 hits in all.
async fn brave(headers: HeaderMap, Query(asked): Parameters) -> Result<Json<Value>, StatusCode> {
    let [count, offset] = ["count", "offset"].map(|name| asked[name].parse::<usize>().unwrap());
    if headers["x-subscription-token"] != KEY || !(1..=20).contains(&count) || offset > 9 {
        return Err(StatusCode::UNPROCESSABLE_ENTITY);
    }
    let description = if asked["text_decorations"] == "false" { "text" } else { "<strong>text</strong>" };
    let hit = |n| json!({"url": format!("https://example.com/{n}"), "title": asked["q"], "description": description});
    let results: Vec<Value> = (1..=45).skip(count * offset).take(count).map(hit).collect();
    let query = json!({"original": asked["q"], "more_results_available": count * (offset + 1) < 45});
    match asked["q"].as_str() {
        "nothing" => Ok(Json(json!({"type": "search", "query": query}))),
        "throttled" if offset > 0 => Err(StatusCode::TOO_MANY_REQUESTS),
        _ => Ok(Json(json!({"type": "search", "query": query, "web": {"type": "search", "results": results}}))),
    }
}

async fn services() -> Server {
    let routes = Router::new()
        .route("/sub/search", get(searxng))
        .route("/res/v1/web/search", get(brave))
        .route("/stalled/search", get(std::future::pending::<()>))
        .route("/html/search", get("<html>"));
    Server::start(routes).await
}

async fn search(tools: &Tools, query: &str, limit: impl Into<Value>) -> Value {
    tools.call("web_search", json!({"query": query, "limit": limit.into()})).await
}

fn hits(title: &str, count: usize) -> Value {
    let hit =
        |n| json!({"title": title, "url": format!("https://example.com/{n}"), "description": "text", "position": n});
    json!({"success": true, "data": {"web": (1..=count).map(hit).collect::<Vec<_>>()}})
}

#[tokio::test]
async fn searxng_is_paged_until_the_limit_or_its_last_page() {
    let server = services().await;
    for path in ["/sub", "/sub/", "/sub/search"] {
        let tools = Tools::new(json!({}), &[("SEARXNG_URL", &server.url(path))]);
        assert_eq!(search(&tools, QUERY, ()).await, hits(QUERY, 5));
        assert_eq!(search(&tools, QUERY, 15).await, hits(QUERY, 15));
        assert_eq!(search(&tools, QUERY, 100).await, hits(QUERY, 28));
        assert_eq!(search(&tools, "nothing", ()).await, hits("", 0));
    }
}

#[tokio::test]
async fn a_failed_search_says_what_to_do() {
    let server = services().await;
    let tools = |path, timeout| Tools::new(json!({"searxng_url": server.url(path), "timeout": timeout}), &[]);
    assert_error(&search(&tools("/sub", 30), "json is off", ()).await, "search.formats");
    assert_error(&search(&tools("/sub", 30), "blocked", ()).await, "CAPTCHA");
    assert_error(&search(&tools("/sub", 30), " ", ()).await, "empty");
    assert_error(&search(&tools("/html", 30), "a", ()).await, "Check its address");
    assert_error(&search(&tools("/stalled", 1), "a", ()).await, "more than 1 s");
}

#[tokio::test]
async fn brave_is_paged_and_keeps_what_it_has_when_throttled() {
    let server = services().await;
    let settings = json!({"backend": "brave", "brave_url": server.url(""), "searxng_url": server.url("/html")});
    let tools = Tools::new(settings.clone(), &[("BRAVE_SEARCH_API_KEY", KEY)]);
    assert_eq!(search(&tools, QUERY, 3).await, hits(QUERY, 3));
    assert_eq!(search(&tools, QUERY, 1000).await, hits(QUERY, 45));
    assert_eq!(search(&tools, "throttled", 30).await, hits("throttled", 20));
    assert_eq!(search(&tools, "nothing", ()).await, hits("", 0));
    assert_error(&search(&tools, &"a ".repeat(51), ()).await, "50 words");
    assert!(tools.context.host().secrets().mask_in("[masked BRAVE_SEARCH_API_KEY]").is_some());

    let refused = search(&Tools::new(settings, &[("BRAVE_SEARCH_API_KEY", "wrong")]), "a", ()).await;
    assert_error(&refused, "BRAVE_SEARCH_API_KEY");
    assert_eq!(refused["success"], false);
}

#[tokio::test]
async fn search_is_hidden_until_a_provider_is_configured() {
    let cases = [
        (json!({}), "no search provider"),
        (json!({"backend": "searxng", "brave_api_key": KEY}), "set SEARXNG_URL"),
        (json!({"searxng_url": "search.example:8080"}), "http://"),
    ];
    for (settings, reason) in cases {
        let entry = Tools::new(settings, &[]).context.host().registry().get("web_search").unwrap();
        assert!(entry.probe().unwrap().check().await.unwrap_err().contains(reason));
    }
    let tools = Tools::new(json!({"brave_api_key": KEY}), &[]);
    assert!(tools.context.host().registry().get("web_search").unwrap().probe().is_none());
}

#[tokio::test]
async fn a_failure_has_a_kind() {
    let server = services().await;
    for (path, query, kind) in [
        ("/sub", " ", ErrorKind::InvalidArguments),
        ("/sub", "json is off", ErrorKind::PermissionDenied),
        ("/html", "a", ErrorKind::Unavailable),
    ] {
        let tools = Tools::new(json!({"searxng_url": server.url(path)}), &[]);
        assert_eq!(tools.context.invoke("web_search", json!({ "query": query })).await.error_kind(), Some(kind));
    }
}

#[tokio::test]
async fn plain_text_lists_the_hits() {
    let server = services().await;
    let tools = Tools::new(json!({"searxng_url": server.url("/sub")}), &[]);
    let found = tools.context.invoke("web_search", json!({"query": "tea", "limit": 2})).await;
    assert_eq!(found.to_text(), "tea\nhttps://example.com/1\ntext\n\ntea\nhttps://example.com/2\ntext");
    assert_eq!(tools.context.invoke("web_search", json!({"query": "nothing"})).await.to_text(), "[no results]");
}

#[test]
fn a_host_that_discovers_its_tools_passes_the_provider_as_a_service() {
    struct Empty;

    #[async_trait]
    impl SearchProvider for Empty {
        async fn search(&self, _: &str, _: usize) -> Result<Vec<Hit>, BoxError> {
            Ok(Vec::new())
        }
    }

    let host = Host::new("/nonexistent", Default::default());
    host.provide::<Arc<dyn SearchProvider>>(Arc::new(Empty));
    assert!(host.discover().iter().all(|failure| failure.module != "web"));
    assert!(host.registry().get("web_search").unwrap().probe().is_none());
}
