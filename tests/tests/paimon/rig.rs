//! The catalogs that the clients are pointed at.

use std::process::Command;

use leasegate_tests::deployment::Deployment;
use leasegate_tests::paimon_clients::{TOKEN, java, output, pypaimon};
use leasegate_tests::process::Process;
use leasegate_tests::rest::HTTP;
use leasegate_tests::sidecar::{Builder, Sidecar};
use serde_json::Value;
use tempfile::TempDir;

/// What sidecars need to serve one catalog between them.
pub struct Catalog {
    pub sidecar: Builder,
    pub warehouse: TempDir,
    _upstream: Option<Process>,
}

impl Catalog {
    pub fn built_in() -> Self {
        let warehouse = tempfile::tempdir().unwrap();
        let sidecar = Sidecar::builder()
            .args(["--warehouse"])
            .args([warehouse.path()]);
        Self {
            sidecar,
            warehouse,
            _upstream: None,
        }
    }

    /// Paimon's own REST test server, which knows nothing of leases.
    pub async fn upstream() -> Self {
        let warehouse = tempfile::tempdir().unwrap();
        let mut command = java("server", "Upstream.java");
        command.arg(warehouse.path());
        let upstream = Process::spawn("Paimon's REST server", command);
        let line = upstream.wait_for_line("serving http").await;
        let sidecar =
            Sidecar::builder().args(["--upstream", line.trim().trim_start_matches("serving ")]);
        Self {
            sidecar,
            warehouse,
            _upstream: Some(upstream),
        }
    }

    pub async fn two_sidecars_on_etcd(&self, flags: &[&str]) -> Deployment {
        Deployment::on_etcd_with(1, 2, self.sidecar.clone().args(flags)).await
    }
}

/// `writers.py`, spread over all the sidecars.
pub fn writers<'a>(sidecars: impl IntoIterator<Item = &'a Sidecar>, args: &[&str]) -> Command {
    let mut command = pypaimon("2.1.0", "tests/paimon/python/writers.py");
    for sidecar in sidecars {
        command.args(["--catalog", &sidecar.http()]);
    }
    command.args(args);
    command
}

/// The writers' figures, once they show that no commit failed and that each row was read back once.
pub async fn lossless(writers: Command) -> Value {
    let report: Value = serde_json::from_str(&output(writers).await).unwrap();
    println!("{report}");
    for count in [
        &report["fast"]["failed"],
        &report["missing_rows"],
        &report["extra_rows"],
    ] {
        assert_eq!(count, 0, "{report}");
    }
    report
}

/// A GET, or with a body a POST, that must succeed.
pub async fn call(sidecar: &Sidecar, path: &str, body: Option<Value>) -> Value {
    let url = format!("{}/v1/p{path}", sidecar.http());
    let request = body.map_or(HTTP.get(&url), |body| HTTP.post(&url).json(&body));
    let response = request.bearer_auth(TOKEN).send().await.unwrap();
    let (status, body) = (response.status(), response.json().await.unwrap());
    assert_eq!(status, 200, "{body}");
    body
}
