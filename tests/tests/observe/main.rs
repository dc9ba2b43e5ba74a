//! Metrics, logs and the status page's data. `observe_interop` has the tests that need other programs.

mod collector;
mod logs;
mod metrics;
mod status;

use std::time::Duration;

use leasegate_tests::process::eventually;
use leasegate_tests::sidecar::Sidecar;

const LONG: Duration = Duration::from_secs(600);
const SHORT: Duration = Duration::from_millis(100);

async fn get(sidecar: &Sidecar, path: &str) -> String {
    let response = leasegate_tests::rest::HTTP
        .get(format!("{}{path}", sidecar.http()))
        .send()
        .await
        .unwrap();
    response.error_for_status().unwrap().text().await.unwrap()
}

/// The value of a series, named without `leasegate_`.
async fn metric(sidecar: &Sidecar, series: &str) -> Option<f64> {
    let (text, start) = (
        get(sidecar, "/metrics").await,
        format!("leasegate_{series} "),
    );
    text.lines()
        .find_map(|line| line.strip_prefix(&start)?.parse().ok())
}

async fn metric_until(sidecar: &Sidecar, series: &str, wanted: impl Fn(f64) -> bool) {
    eventually(series, async || {
        metric(sidecar, series).await.filter(|value| wanted(*value))
    })
    .await;
}

async fn metric_becomes(sidecar: &Sidecar, series: &str, wanted: u32) {
    metric_until(sidecar, series, |value| value == f64::from(wanted)).await;
}

async fn metric_exceeds(sidecar: &Sidecar, series: &str, bound: f64) {
    metric_until(sidecar, series, |value| value > bound).await;
}
