use std::process::Command;

use leasegate_tests::process::{Port, Process, eventually};
use leasegate_tests::sidecar::Sidecar;
use serde_json::json;

use crate::{get_json, repository};

#[tokio::test]
async fn prometheus_scrapes_every_metric_that_the_alerts_use() {
    let secret = "scraper-secret-0123456789";
    let tokens = format!("token scraper {secret}\n  quota watches=1\n");
    let (sidecar, port, dir) = (
        Sidecar::builder().tokens(tokens).start().await,
        Port::reserve(),
        tempfile::tempdir().unwrap(),
    );
    let config = json!({
        "global": {"scrape_interval": "3s"},
        "scrape_configs": [{
            "job_name": "leasegate",
            "authorization": {"credentials": secret},
            "static_configs": [{"targets": [sidecar.http_address()]}],
        }],
    });
    std::fs::write(dir.path().join("config.yml"), config.to_string()).unwrap();
    let mut command = Command::new("prometheus");
    command
        .current_dir(&dir)
        .args(["--config.file=config.yml", "--storage.tsdb.path=data"]);
    command.arg(format!("--web.listen-address={}", port.address()));
    let _prometheus = Process::spawn("prometheus", command);

    let url = format!("http://{}/api/v1/label/__name__/values", port.address());
    let scraped = async || {
        get_json(&url).await?["data"]
            .as_array()
            .filter(|names| names.contains(&json!("up")))
            .cloned()
    };
    let names = eventually("a scrape", scraped).await;
    let rules = std::fs::read_to_string(repository("deploy/alerts.yml")).unwrap();
    let words = rules.split(|each: char| !each.is_ascii_alphanumeric() && each != '_');
    let used: Vec<_> = words
        .filter(|word| word.starts_with("leasegate_"))
        .collect();
    assert!(!used.is_empty());
    for name in used {
        assert!(
            names.contains(&json!(name)),
            "{name} is not among {names:?}"
        );
    }
}
