//! Sidecars with a real Jaeger and a real Prometheus. `make interop` gets them and runs this.

mod demo;
mod jaeger;
mod languages;
mod prometheus;
mod traces;

use std::path::{Path, PathBuf};

use leasegate_tests::rest::{Answer, HTTP};

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

async fn get_json(url: &str) -> Option<serde_json::Value> {
    let answer = Answer::to(HTTP.get(url)).await;
    (answer.status != 0).then_some(answer.body)
}
