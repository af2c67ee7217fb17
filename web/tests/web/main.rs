//! Both tools, against servers that the tests start on loopback. No request goes anywhere else.
#![cfg(test)]

mod extract;
mod search;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::serve::ListenerExt;
use serde_json::Value;
use tempfile::TempDir;
use toolyard_protocol::ToolOutput;
use toolyard_registry::{CallContext, Definition, Host, Invoker, Scope, async_trait};
use toolyard_web::Settings;

struct Server {
    address: SocketAddr,
    connections: Arc<AtomicUsize>,
}

impl Server {
    async fn start(routes: Router) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { address: listener.local_addr().unwrap(), connections: Arc::default() };
        let connections = Arc::clone(&server.connections);
        let listener = listener.tap_io(move |_| _ = connections.fetch_add(1, Ordering::SeqCst));
        tokio::spawn(axum::serve(listener, routes).into_future());
        server
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

struct Direct;

#[async_trait]
impl Invoker for Direct {
    async fn invoke(&self, name: &str, arguments: Value, context: CallContext) -> ToolOutput {
        let entry = context.host().registry().get(name).unwrap();
        entry.run(arguments, context).await.finish(entry.budget())
    }

    async fn tools(&self, _: &Scope) -> Arc<[Definition]> {
        Arc::new([])
    }
}

struct Tools {
    context: CallContext,
    _home: TempDir,
}

impl Tools {
    fn new(settings: Value, variables: &[(&str, &str)]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let host = Arc::new(Host::new(home.path(), variables));
        let settings: Settings = serde_json::from_value(settings).unwrap();
        for entry in toolyard_web::tools(&host, &settings, None).unwrap() {
            host.registry().register(entry).unwrap();
        }
        Self { context: CallContext::new(host, Arc::new(Direct)), _home: home }
    }

    async fn call(&self, name: &str, arguments: Value) -> Value {
        self.context.invoke(name, arguments).await.value
    }
}

#[track_caller]
fn assert_error(result: &Value, wanted: &str) {
    assert!(result["error"].as_str().is_some_and(|error| error.contains(wanted)), "no `{wanted}` in {result}");
}
