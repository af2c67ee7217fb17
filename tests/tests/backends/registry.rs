//! An image registry on loopback that holds one tiny image, which has no bash.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

use crate::rig::Rig;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

pub(crate) struct Registry {
    /// Serves `tiny:latest`.
    pub(crate) address: String,
    pub(crate) requests: Arc<AtomicUsize>,
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect::<String>())
}

fn describe(kind: &str, bytes: &[u8]) -> Value {
    json!({"mediaType": format!("application/vnd.oci.image.{kind}"), "size": bytes.len(), "digest": digest(bytes)})
}

impl Registry {
    pub(crate) async fn start(rig: &Rig) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        rig.write("layer/hello", &address);
        let layer = Command::new("tar").arg("-cC").arg(rig.path("layer")).arg("hello").output().unwrap().stdout;
        let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let rootfs = json!({"type": "layers", "diff_ids": [digest(&layer)]});
        let config = json!({"architecture": architecture, "os": "linux", "config": {}, "rootfs": rootfs});
        let config = config.to_string().into_bytes();
        let described = describe("config.v1+json", &config);
        let layers = [describe("layer.v1.tar", &layer)];
        let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": described, "layers": layers});
        let manifest = manifest.to_string().into_bytes();
        let routes = Arc::new([
            ("/v2/".to_owned(), b"{}".to_vec()),
            ("/v2/tiny/manifests/latest".to_owned(), manifest.clone()),
            (format!("/v2/tiny/manifests/{}", digest(&manifest)), manifest),
            (format!("/v2/tiny/blobs/{}", digest(&config)), config),
            (format!("/v2/tiny/blobs/{}", digest(&layer)), layer),
        ]);
        let requests = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&requests);
        let answer = move |uri: Uri| async move {
            counted.fetch_add(1, Ordering::SeqCst);
            let Some((_, body)) = routes.iter().find(|(path, _)| path == uri.path()) else {
                let unknown = json!({"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]});
                return (StatusCode::NOT_FOUND, axum::Json(unknown)).into_response();
            };
            ([("content-type", MANIFEST.to_owned()), ("docker-content-digest", digest(body))], body.clone())
                .into_response()
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        Self { address, requests }
    }
}
