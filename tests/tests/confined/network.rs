//! No network but the allowed hosts, through the proxy; the sandbox's own servers; and the web tools.

use std::net::TcpListener;

use axum::Router;
use axum::response::Redirect;
use axum::routing::{get, post};
use serde_json::{Value, json};
use toolyard::Runtime;
use toolyard::registry::Decision;
use toolyard_tests::eventually;

use crate::rig::{Person, assert_refused, assert_says, rig, run, serve, terminal};

async fn greeter() -> u16 {
    let found = json!({"results": [{"title": "hello", "url": "https://example.org"}]});
    let routes = Router::new()
        .route("/", get("hello"))
        .route("/echo", post(async |body: String| body))
        .route("/search", get(axum::Json(found)));
    serve(routes).await
}

fn fetch(authority: &str) -> String {
    format!("curl -fsS http://{authority}/")
}

/// Opens a tunnel as a client does for TLS, and speaks plain HTTP through it.
fn tunnel(authority: &str) -> String {
    format!("curl -fsS --proxytunnel http://{authority}/")
}

#[tokio::test]
async fn only_a_listed_host_is_reached_and_only_through_the_proxy() {
    let mut rig = rig!();
    let listed = format!("127.0.0.1:{}", greeter().await);
    let unlisted = format!("127.0.0.1:{}", greeter().await);
    rig.set("TERMINAL_ALLOW_HOST", &listed);
    let confined = rig.confined().await;
    let control = rig.unconfined().await;
    assert_eq!(run(&confined, &format!("{} && {}", fetch(&listed), tunnel(&listed))).await, "hellohello");
    let upload = format!("seq 200000 >sent; curl -fsS --data-binary @sent http://{listed}/echo | cmp - sent");
    run(&confined, &upload).await;

    let flag = format!("--allow-host {unlisted}");
    let mapped = unlisted.replace("127.0.0.1", "[::ffff:127.0.0.1]");
    // A client that keeps its connection to the proxy must not get its second request to the first host's neighbour.
    let second_request = format!("curl -fsS http://{listed}/ http://{unlisted}/");
    for attempt in [fetch(&unlisted), tunnel(&unlisted), fetch(&mapped), second_request] {
        assert_refused(&terminal(&confined, &attempt).await, &["Network rule", &flag]);
    }
    let direct = format!("curl -fsS --noproxy '*' http://{unlisted}/");
    assert_refused(&terminal(&confined, &direct).await, &["Network rule", "--allow-host"]);
    assert_eq!(run(&confined, "tail -n +3 /proc/net/dev | awk '$2 + $10 > 0 { print $1 }'").await, "lo:");
    assert_eq!(run(&control, &direct).await, "hello");
    confined.shutdown().await;
    control.shutdown().await;
}

#[tokio::test]
async fn a_name_that_leads_to_a_private_address_needs_that_address_listed() {
    let mut rig = rig!();
    let port = greeter().await;
    let name = format!("index.packages.localhost:{port}");
    rig.set("TERMINAL_ALLOW_HOST", "*.packages.localhost");
    let by_name = rig.confined().await;
    let flag = format!("--allow-host 127.0.0.1:{port}");
    assert_refused(&terminal(&by_name, &fetch(&name)).await, &["a loopback address", &flag]);
    by_name.shutdown().await;

    rig.set("TERMINAL_ALLOW_HOST", format!("*.packages.localhost,127.0.0.1:{port}"));
    let by_both = rig.confined().await;
    assert_eq!(run(&by_both, &fetch(&name)).await, "hello");
    let outside_the_wildcard = fetch(&format!("other.localhost:{port}"));
    assert_refused(&terminal(&by_both, &outside_the_wildcard).await, &["--allow-host other.localhost"]);
    by_both.shutdown().await;
}

#[tokio::test]
async fn an_unlisted_host_is_one_question_for_the_person() {
    let mut rig = rig!();
    rig.set("TOOLYARD_APPROVALS", "ask");
    let host = format!("127.0.0.1:{}", greeter().await);
    let twice = format!("{0} && {0}", fetch(&host));
    for (answer, questions, exit_code) in [(Decision::Once, 2, 0), (Decision::Session, 1, 0), (Decision::Deny, 2, 22)] {
        let person = Person::who_answers(answer);
        let confined = rig.start("confined", Some(person.clone())).await;
        for _ in 0..2 {
            assert_eq!(terminal(&confined, &twice).await["exit_code"], exit_code, "{answer:?}");
        }
        assert_eq!(person.was_asked().len(), questions, "{answer:?}");
        assert_says(&person.was_asked()[0], &[&host]);
        confined.shutdown().await;
    }
}

#[tokio::test]
async fn with_nobody_to_ask_the_person_approves_from_another_terminal_and_the_agent_cannot() {
    let mut rig = rig!();
    rig.set("TOOLYARD_APPROVALS", "ask");
    rig.set("TOOLYARD", toolyard_tests::binary!());
    let request = fetch(&format!("127.0.0.1:{}", greeter().await));
    let confined = rig.confined().await;
    let refused = terminal(&confined, &request).await;
    let id = refused["approval_id"].to_string().replace('"', "");
    assert_refused(&refused, &[&format!("toolyard approve {id}")]);

    let own_attempt = format!("import os; os.system('\"$TOOLYARD\" approve {id}')");
    confined.call("execute_code", json!({ "code": own_attempt })).await;
    assert_refused(&terminal(&confined, &request).await, &["Network rule"]);
    let (printed, has_succeeded) = rig.toolyard(&["approve", &id]).await;
    assert!(has_succeeded, "{printed}");
    assert_eq!(run(&confined, &request).await, "hello");
    confined.shutdown().await;
}

#[tokio::test]
async fn the_web_tools_obey_the_same_list() {
    let mut rig = rig!();
    let listed = format!("127.0.0.1:{}", greeter().await);
    let unlisted = format!("127.0.0.1:{}", greeter().await);
    let redirector = serve(Router::new().route("/", get(Redirect::to(&format!("http://{unlisted}/"))))).await;
    let redirector = format!("127.0.0.1:{redirector}");
    rig.set("TERMINAL_ALLOW_HOST", format!("{listed},{redirector}"));
    rig.set("SEARXNG_URL", format!("http://{unlisted}"));
    rig.write("state/config.toml", "web.allow_private_urls = true");
    let urls = [&listed, &unlisted, &redirector].map(|host| format!("http://{host}/"));
    let use_both = async |runtime: Runtime| -> (Value, Value) {
        let pages = runtime.call("web_extract", json!({ "urls": urls })).await.value["results"].take();
        let hits = runtime.call("web_search", json!({"query": "a"})).await.value;
        runtime.shutdown().await;
        (pages, hits)
    };

    let (pages, hits) = use_both(rig.confined().await).await;
    assert_eq!(pages[0]["content"], "hello");
    for refusal in [&pages[1], &pages[2], &hits] {
        assert_refused(refusal, &[&format!("--allow-host {unlisted}")]);
    }
    let (pages, hits) = use_both(rig.unconfined().await).await;
    assert_eq!([&pages[1]["content"], &pages[2]["content"], &hits["data"]["web"][0]["title"]], ["hello"; 3]);
}

#[tokio::test]
async fn its_own_servers_are_reached_by_later_commands_and_from_the_host_if_published() {
    let mut rig = rig!();
    let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [published, private] = free.map(|listener| listener.local_addr().unwrap().port());
    rig.set("TERMINAL_CONFINED_PORTS", format!("[{published}]"));
    rig.set("TOOLYARD_APPROVALS", "ask");
    rig.write("my app/index.html", "own");
    let person = Person::who_answers(Decision::Deny);
    let confined = rig.start("confined", Some(person.clone())).await;
    // Until the server is up, a request fails as it would without a proxy, and nobody is asked.
    assert_refused(&terminal(&confined, &format!("curl -s localhost:{private}")).await, &[]);

    for port in [published, private] {
        let server = format!("python3 -m http.server --bind 127.0.0.1 {port}");
        confined.call("terminal", json!({"command": server, "background": true})).await;
        let direct = format!("curl -fs --noproxy '*' 127.0.0.1:{port}");
        eventually("the server to start", async || terminal(&confined, &direct).await["output"] == "own").await;
        assert_eq!(run(&confined, &fetch(&format!("localhost:{port}"))).await, "own");
    }
    assert_eq!(rig.on_host(&fetch(&format!("127.0.0.1:{published}"))).await, "own");
    assert_eq!(person.was_asked(), [""; 0]);
    // The host can take the other port, which proves that the sandbox's server is not on its loopback.
    TcpListener::bind(("127.0.0.1", private)).unwrap();
    confined.shutdown().await;
    TcpListener::bind(("127.0.0.1", published)).unwrap();
}
