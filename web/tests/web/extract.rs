use std::io::Write;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, RawQuery};
use axum::response::{Html, Redirect};
use axum::routing::get;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use toolyard_protocol::estimate_tokens;
use toolyard_registry::ResultFormat;

use crate::{Server, Tools, assert_error};

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

async fn site() -> Server {
    let hop = |Path(left): Path<u32>| async move {
        Redirect::to(&if left == 1 { "/docs/page".into() } else { (left - 1).to_string() })
    };
    let packed = |Path(size): Path<usize>| async move { ([("content-encoding", "gzip")], gzip(&"a".repeat(size))) };
    let stalled = || async { Body::from_stream(stream::iter([std::io::Result::Ok("start")]).chain(stream::pending())) };
    let refresh = |RawQuery(target): RawQuery| async move {
        Html(format!("<meta http-equiv=refresh content='0; url={}'>Moved.", target.unwrap()))
    };
    let routes = Router::new()
        .route("/docs/page", get(Html("<title>Page</title><p>See <a href=next>more</a>.")))
        .route("/latin", get(([("content-type", "text/html; charset=iso-8859-1")], &b"<title>caf\xE9</title>"[..])))
        .route("/hop/{left}", get(hop))
        .route("/to", get(|RawQuery(target): RawQuery| async move { Redirect::temporary(&target.unwrap()) }))
        .route("/refresh", get(refresh))
        .route("/oddly-packed", get(([("content-encoding", "X-Gzip")], gzip("a"))))
        .route("/plain/{size}", get(|Path(size): Path<usize>| async move { format!("A{}Z", "界".repeat(size - 2)) }))
        .route("/gzip/{size}", get(packed))
        .route("/stalled", get(stalled));
    Server::start(routes).await
}

fn allowing(server: &Server, mut settings: Value) -> Tools {
    settings["allowed_hosts"] = json!([server.address]);
    Tools::new(settings, &[])
}

async fn extract(tools: &Tools, urls: &[String]) -> Value {
    tools.call("web_extract", json!({ "urls": urls })).await["results"].take()
}

#[tokio::test]
async fn each_url_gets_its_own_page_or_error() {
    let site = site().await;
    let urls = [site.url("/docs/page"), site.url("/absent"), "no address".into(), site.url("/latin")];
    let pages = extract(&allowing(&site, json!({})), &urls).await;
    let content = format!("See [more]({}).", site.url("/docs/next"));
    assert_eq!(pages[0], json!({"url": urls[0], "title": "Page", "content": content, "error": null}));
    assert_eq!(pages[1], json!({"url": urls[1], "title": "", "content": "", "error": "HTTP 404 Not Found"}));
    assert_error(&pages[2], "not a URL");
    assert_eq!(pages[3]["title"], "café");
}

#[tokio::test]
async fn five_pages_are_fetched_at_once_and_six_are_refused() {
    let all_arrived = Arc::new(tokio::sync::Barrier::new(5));
    let meet = move || async move { all_arrived.wait().await.is_leader().to_string() };
    let server = Server::start(Router::new().fallback(meet)).await;
    let tools = allowing(&server, json!({}));
    let pages = extract(&tools, &vec![server.url("/"); 5]).await;
    assert_eq!(pages.as_array().unwrap().iter().filter(|page| page["error"].is_null()).count(), 5);
    assert_error(&tools.call("web_extract", json!({"urls": vec![server.url("/"); 6]})).await, "1 to 5");
}

#[tokio::test]
async fn ten_redirects_are_followed_and_links_start_from_the_last() {
    let site = site().await;
    let pages = extract(&allowing(&site, json!({})), &[site.url("/hop/10"), site.url("/hop/11")]).await;
    assert_eq!(pages[0]["content"], format!("See [more]({}).", site.url("/docs/next")));
    assert_error(&pages[1], "more than 10 times");
}

#[tokio::test]
async fn a_refresh_tag_is_a_redirect_like_any_other() {
    let other = site().await;
    let site = site().await;
    let targets = ["/hop/9", "/hop/10", &other.url("/docs/page"), ""];
    let pages =
        extract(&allowing(&site, json!({})), &targets.map(|target| site.url(&format!("/refresh?{target}")))).await;
    assert_eq!(pages[0]["title"], "Page");
    assert_error(&pages[1], "more than 10 times");
    assert_error(&pages[2], "is a loopback address");
    assert_eq!((&pages[3]["content"], other.connections()), (&json!("Moved."), 0));
}

#[tokio::test]
async fn a_body_that_is_still_compressed_is_not_shown_as_text() {
    let site = site().await;
    assert_error(&extract(&allowing(&site, json!({})), &[site.url("/oddly-packed")]).await[0], "X-Gzip");
}

#[tokio::test]
async fn a_server_that_is_not_allowed_is_never_connected_to() {
    let allowed = site().await;
    let other = site().await;
    let tools = allowing(&allowed, json!({}));
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
        let url = format!("http://{host}:{}/docs/page", other.address.port());
        let pages = extract(&tools, &[allowed.url(&format!("/to?{url}")), url]).await;
        assert_error(&pages[0], "is a loopback address");
        assert_error(&pages[0], "redirected to");
        assert_error(&pages[1], "is a loopback address");
    }
    assert_eq!(other.connections(), 0);
}

#[tokio::test]
async fn the_settings_can_allow_every_private_address() {
    let site = site().await;
    let url = [site.url("/docs/page")];
    assert_error(&extract(&Tools::new(json!({}), &[]), &url).await[0], "web.allowed_hosts");
    assert_eq!(extract(&Tools::new(json!({"allow_private_urls": true}), &[]), &url).await[0]["title"], "Page");
}

#[tokio::test]
async fn a_proxy_is_used_and_addresses_are_still_checked() {
    let proxy = site().await;
    let allowed = site().await;
    let other = site().await;
    let urls = [allowed.url("/docs/page"), format!("http://localhost:{}/docs/page", other.address.port())];
    let pages = extract(&allowing(&allowed, json!({"proxy": proxy.url("")})), &urls).await;
    assert_eq!(pages[0]["title"], "Page");
    assert_error(&pages[1], "is a loopback address");
    assert_eq!([proxy.connections(), allowed.connections(), other.connections()], [1, 0, 0]);
}

#[tokio::test]
async fn the_size_limit_counts_decompressed_bytes() {
    let site = site().await;
    let urls = [site.url("/gzip/9000"), site.url("/gzip/9001"), site.url("/plain/9000")];
    let pages = extract(&allowing(&site, json!({"max_bytes": 9000})), &urls).await;
    assert_eq!(pages[0]["content"], "a".repeat(9000));
    assert_error(&pages[1], "larger than 9000 bytes");
    assert_error(&pages[2], "larger than 9000 bytes");
}

#[tokio::test]
async fn a_stalled_page_ends_at_the_time_limit_or_on_cancellation() {
    let site = site().await;
    let urls = [site.url("/stalled")];
    assert_error(&extract(&allowing(&site, json!({"timeout": 1})), &urls).await[0], "more than 1 s");

    let tools = allowing(&site, json!({}));
    let cancel = async { tools.context.cancellation().cancel() };
    let (result, ()) = tokio::join!(biased; tools.call("web_extract", json!({ "urls": urls })), cancel);
    assert_error(&result, "cancelled");
}

#[tokio::test]
async fn a_long_page_keeps_both_ends_and_names_a_whole_copy() {
    let site = site().await;
    let tools = allowing(&site, json!({}));
    let urls = [site.url("/plain/200000")];
    let pages = extract(&tools, &urls).await;
    let parts: Vec<&str> = pages[0]["content"].as_str().unwrap().split("\n\n").collect();
    assert_eq!([parts[0], parts[2]], [format!("A{}", "界".repeat(11_249)), format!("{}Z", "界".repeat(3_749))]);
    let copy = std::fs::read_to_string(parts[1].split(' ').find(|word| word.ends_with(".md")).unwrap()).unwrap();
    let whole = tools.call("web_extract", json!({"urls": urls, "char_limit": 200_000})).await;
    assert_eq!((copy.chars().count(), whole["results"][0]["content"] == copy), (200_000, true));
}

#[tokio::test]
async fn the_article_is_whole_although_the_menus_are_longer_than_the_limit() {
    let menu: String = (0..2_000).map(|n| format!("<li><a href=/{n}>Section {n}</a>")).collect();
    let html = format!("<div><ul>{menu}</ul></div><p>The number of retries defaults to seven.</p><nav>{menu}</nav>");
    let server = Server::start(Router::new().fallback(get(Html(html)))).await;
    let pages = extract(&allowing(&server, json!({})), &[server.url("/")]).await;
    let content = pages[0]["content"].as_str().unwrap();
    assert!(content.starts_with("The number of retries defaults to seven.\n\n[The menus"), "{content}");
    assert!(content.contains("[Section 0]") && content.contains("characters omitted"), "{content}");
}

#[cfg(feature = "documents")]
#[tokio::test]
async fn a_pdf_gives_its_text_by_page_or_says_why_not() {
    let routes = Router::new()
        .route("/paper", get(&include_bytes!("../../../fileops/tests/samples/reportlab.pdf")[..]))
        .route("/locked", get(&include_bytes!("../../../fileops/tests/samples/pypdf-password.pdf")[..]))
        .route("/broken", get("%PDF-1.7 and nothing more"));
    let server = Server::start(routes).await;
    let urls = ["/paper", "/locked", "/broken"].map(|path| server.url(path));
    let pages = extract(&allowing(&server, json!({})), &urls).await;
    let content = pages[0]["content"].as_str().unwrap();
    assert!(content.starts_with("# Page 1\nTorque is 42 Nm\n") && content.contains("no text on page 2"), "{content}");
    assert_error(&pages[1], "password");
    assert_error(&pages[2], "damaged");
}

#[tokio::test]
async fn neither_a_cut_nor_markdown_lets_part_of_a_secret_through() {
    const SECRET: &str = "made_up_*secret*_value";
    let across_the_cut = format!("{}{SECRET}{}", "a".repeat(1_490), "b".repeat(5_000));
    let html = format!("<title>{}{SECRET}</title><p>{SECRET}", "t".repeat(490));
    let routes = Router::new().route("/plain", get(across_the_cut)).route("/html", get(Html(html)));
    let server = Server::start(routes).await;
    let tools = allowing(&server, json!({}));
    tools.context.host().add_secret("KEY", SECRET);
    let urls = [server.url("/plain"), server.url("/html")];
    let result = tools.call("web_extract", json!({"urls": urls, "char_limit": 2_000})).await.to_string();
    assert!(!result.contains("made") && result.contains("masked KEY"), "{result}");
}

#[tokio::test]
async fn plain_text_names_the_pages_only_if_there_are_several() {
    let site = site().await;
    let tools = allowing(&site, json!({}));
    let [page, absent] = [site.url("/docs/page"), site.url("/absent")];
    let shown = format!("Title: Page\n\nSee [more]({}).", site.url("/docs/next"));
    assert_eq!(tools.context.invoke("web_extract", json!({"urls": [page]})).await.to_text(), shown);
    let both = tools.context.invoke("web_extract", json!({"urls": [page, absent]})).await;
    assert_eq!(both.to_text(), format!("==> {page} <==\n{shown}\n\n==> {absent} <==\nError: HTTP 404 Not Found"));
}

#[tokio::test]
async fn plain_text_of_chinese_pages_stays_under_25_000_tokens() {
    let site = site().await;
    let tools = allowing(&site, json!({}));
    for (format, count) in [(ResultFormat::Text, 1), (ResultFormat::Text, 5), (ResultFormat::Json, 5)] {
        let context = tools.context.clone().with_results(format);
        let urls = vec![site.url("/plain/14000"); count];
        let text = context.invoke("web_extract", json!({ "urls": urls })).await.to_text();
        assert!((20_000..25_000).contains(&estimate_tokens(&text)), "{format:?} {count}");
        assert_eq!((text.matches("界Z").count(), text.matches("characters omitted").count()), (count, count));
    }
}
