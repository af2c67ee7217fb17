//! An API server that asks its clients to slow down. It is a stand-in on loopback, so this needs no cluster.

use std::sync::{Arc, Mutex};

use axum::http::{Method, StatusCode};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::rig::{Rig, assert_error};
use crate::site::Progress;

const THROTTLED_ATTEMPTS: usize = 3;

fn refusal(code: StatusCode, message: &str) -> (StatusCode, Json<Value>) {
    (code, Json(json!({"kind": "Status", "status": "Failure", "code": code.as_u16(), "message": message})))
}

#[tokio::test]
async fn a_throttled_pod_is_asked_for_again_under_the_same_name_and_a_refused_one_is_not() {
    let names = Arc::new(Mutex::new(Vec::new()));
    let asked = Arc::clone(&names);
    let answer = async move |method: Method, body: String| {
        if method != Method::POST {
            return (StatusCode::OK, Json(json!({"metadata": {}, "items": []})));
        }
        let mut asked = asked.lock().unwrap();
        asked.push(serde_json::from_str::<Value>(&body).unwrap()["metadata"]["name"].take());
        if asked.len() <= THROTTLED_ATTEMPTS {
            return refusal(StatusCode::TOO_MANY_REQUESTS, "Too many requests");
        }
        refusal(StatusCode::FORBIDDEN, "a webhook says no")
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = json!({
        "current-context": "stand-in",
        "contexts": [{"name": "stand-in", "context": {"cluster": "stand-in"}}],
        "clusters": [{"name": "stand-in", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
    });
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());

    let mut rig = Rig::new();
    rig.set("TERMINAL_ENV", "kubernetes");
    rig.set("KUBECONFIG", rig.write("kubeconfig", &config.to_string()).display());
    let runtime = rig.start().await;
    let progress = Progress::default();
    assert_error(&progress.of_terminal(&runtime, "default", "true").await, "a webhook says no");
    assert!(progress.has("Too many requests"));
    runtime.shutdown().await;
    let names = names.lock().unwrap();
    assert_eq!(*names, vec![names[0].clone(); THROTTLED_ATTEMPTS + 1]);
}
