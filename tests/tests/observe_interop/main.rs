//! Sidecars with a real Jaeger and a real Prometheus. `make interop` gets them and runs this.

mod demo;
mod jaeger;
mod prometheus;
mod traces;

use std::path::{Path, PathBuf};

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

async fn get_json(url: &str) -> Option<serde_json::Value> {
    leasegate_tests::rest::HTTP
        .get(url)
        .send()
        .await
        .ok()?
        .json()
        .await
        .ok()
}
