//! Sign-in, expiry and refresh against fastmcp's OAuth provider, and against a scripted one for what that cannot show.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use futures_util::future::join_all;
use serde_json::{Value, json};
use toolyard::mcp::{LoginError, ServerState};
use toolyard_tests::{Scratch, TestRuntime, binary, eventually, venv};

use crate::peers::{Running, assert_has, notes, python, toolyard};
use crate::scripted::Scripted;

enum Browser {
    Here,
    Elsewhere,
}

fn sign_in(bin: &Path, scratch: &Scratch, browser: Browser) {
    let mut command = scratch.command(binary!());
    command.args(["mcp", "login", "peer", "--no-browser"]).stdin(Stdio::piped()).stderr(Stdio::null());
    let (mut login, url) = Running::start(&mut command);
    assert!(url.contains("code_challenge_method=S256"), "{url}");
    let follow = matches!(browser, Browser::Here).then_some("follow");
    let visit = python(bin, scratch, "browser.py").arg(url).args(follow).output().unwrap();
    assert!(visit.status.success(), "{visit:?}");
    if let Browser::Elsewhere = browser {
        login.0.stdin.as_mut().unwrap().write_all(&visit.stdout).unwrap();
    }
    assert!(login.0.wait().unwrap().success());
}

fn token_file(scratch: &Scratch) -> PathBuf {
    let mut files = scratch.home().join("mcp-tokens").read_dir().unwrap().map(|entry| entry.unwrap().path());
    files.find(|path| path.extension().is_some_and(|extension| extension == "json")).unwrap()
}

#[tokio::test]
async fn a_sign_in_is_shared_refreshed_once_and_asked_for_again_when_revoked() {
    let Some(bin) = venv("mcp") else { return };
    let scratch = Scratch::new().unwrap();
    let (_server, port) = Running::start(&mut python(&bin, &scratch, "oauth_server.py"));
    let config =
        format!("[mcp_servers.peer]\nurl = 'http://127.0.0.1:{port}/mcp'\nsupports_parallel_tool_calls = true");
    let runtime = scratch.with_config(&config).unwrap().start().await.unwrap();
    let scratch = &runtime.scratch;
    let state = || runtime.mcp().status()[0].state;
    let hello = async || runtime.call("mcp__peer__hello", json!({})).await.value;
    let refreshes = || notes(scratch).lines().count();

    runtime.mcp().ready().await;
    assert_eq!(state(), ServerState::NeedsSignIn, "{:?}", runtime.mcp());
    sign_in(&bin, scratch, Browser::Elsewhere);
    assert_eq!(token_file(scratch).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    eventually("the running runtime to see the sign-in", async || state() == ServerState::Connected).await;
    assert_eq!((&hello().await["result"], refreshes()), (&json!("hello"), 0));

    runtime.call("mcp__peer__forget", json!({})).await;
    for result in join_all([(); 8].map(|()| hello())).await {
        assert_eq!(result["result"], "hello", "{result}");
    }
    assert_eq!(refreshes(), 1, "concurrent 401s share one refresh");

    let mut stored: Value = serde_json::from_slice(&std::fs::read(token_file(scratch)).unwrap()).unwrap();
    stored["received_at"] = 0.into();
    std::fs::write(token_file(scratch), stored.to_string()).unwrap();
    assert_eq!(toolyard(scratch, &["call", "mcp__peer__hello"])["result"], "hello");
    assert_eq!(refreshes(), 2, "an expired token is refreshed before it is sent");
    assert_eq!((&hello().await["result"], refreshes()), (&json!("hello"), 2), "another process's refresh is used");

    runtime.call("mcp__peer__forget", json!({"refresh_tokens": true})).await;
    assert_has(&hello().await["error"], "toolyard mcp login peer");
    sign_in(&bin, scratch, Browser::Here);
    assert_eq!(hello().await["result"], "hello");
    runtime.shutdown().await;
}

/// Signs in to a scripted server with these keys of `oauth`. Returns the runtime and the address of the consent page.
async fn sign_in_with(server: &Scripted, keys: &str) -> Result<(TestRuntime, String), LoginError> {
    let config = format!("{}oauth = {{ {keys} }}", server.config());
    let runtime = Scratch::new().unwrap().with_config(&config).unwrap().start().await.unwrap();
    let login = runtime.mcp().login("peer").await?;
    let page = login.url().to_owned();
    let state = page.split(['?', '&']).find(|pair| pair.starts_with("state=")).unwrap();
    login.finish(async { Some(format!("?code=c&{state}")) }).await?;
    Ok((runtime, page))
}

async fn refusal_with(server: &Scripted, keys: &str) -> Value {
    sign_in_with(server, keys).await.map(drop).unwrap_err().to_string().into()
}

#[tokio::test]
async fn a_metadata_document_is_the_clients_id_where_the_server_takes_one() {
    // Only a real authorization server would fetch the document.
    let document = "client_metadata_url = 'https://client.invalid/toolyard.json'";
    let encoded = "https%3A%2F%2Fclient.invalid%2Ftoolyard.json";
    let server = Scripted::start().await;
    assert_has(&refusal_with(&server, document).await, "registration not supported");

    server.conduct().takes_metadata_documents = true;
    assert_has(&refusal_with(&server, "").await, "oauth.client_metadata_url");
    assert_has(&refusal_with(&server, &document.replace("https", "http")).await, "must be a valid HTTPS URL");
    let (runtime, page) = sign_in_with(&server, document).await.unwrap();
    assert!(page.contains(&format!("client_id={encoded}&")), "{page}");
    server.conduct().token = Some("another".into());
    assert_eq!(runtime.call("mcp__peer__say", json!({})).await.value, json!({"result": "ok"}));
    assert_eq!(server.conduct().token_clients, [encoded; 2], "the sign-in and the refresh");
    runtime.shutdown().await;

    let (runtime, page) = sign_in_with(&server, &format!("{document}, client_id = 'ours'")).await.unwrap();
    assert!(page.contains("client_id=ours&"), "{page}");
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_server_that_is_silent_on_pkce_is_refused_unless_the_user_vouches_for_it() {
    let server = Scripted::start().await;
    server.conduct().omits_pkce = true;
    assert_has(&refusal_with(&server, "client_id = 'ours'").await, "oauth.assume_pkce = true");
    let (runtime, page) = sign_in_with(&server, "client_id = 'ours', assume_pkce = true").await.unwrap();
    assert!(page.contains("code_challenge_method=S256"), "{page}");
    runtime.shutdown().await;
}
