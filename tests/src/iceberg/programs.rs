//! Runs the programs of `tests/iceberg`, with what `make iceberg-clients` installs.

use std::net::SocketAddr;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::new_table;
use crate::paimon_clients::{JAVA_FLAGS, installed_by, output, root, tools};
use crate::process::Process;
use crate::rest::{Answer, HTTP};
use crate::sidecar::{Builder, Sidecar};

const TARGET: &str = "iceberg-clients";

/// With the `java` or the `kit` jars. The caller adds system properties, a class and its arguments.
pub fn java(jars: &str) -> Command {
    let [classes, jars] =
        ["classes", jars].map(|it| installed_by(TARGET, &format!("iceberg/{it}")));
    let mut command = Command::new("java");
    command
        .args(JAVA_FLAGS)
        .arg(format!("{}:{}/*", classes.display(), jars.display()));
    command
}

/// `writers.py`, with pyiceberg 0.12.0 or 0.11.1.
pub fn pyiceberg(version: &str) -> Command {
    let mut command = Command::new(installed_by(
        TARGET,
        &format!("venvs/pyiceberg-{version}/bin/python"),
    ));
    command
        .env("PYTHONPYCACHEPREFIX", tools().join("pycache"))
        .env_remove("PYTHONDONTWRITEBYTECODE")
        .env("NO_PROXY", "127.0.0.1,localhost");
    command.arg(root().join("tests/iceberg/writers.py"));
    command
}

/// What a program prints of its races. In each, the table must hold exactly the acknowledged commits.
pub async fn races(command: Command) -> Vec<Value> {
    let printed = output(command).await;
    let reports = Vec::from_iter(
        printed
            .lines()
            .map(|line| line.parse::<Value>().expect(line)),
    );
    for report in &reports {
        assert!(report["missing"] == 0 && report["extra"] == 0, "{report}");
    }
    reports
}

/// Iceberg's own REST server, which knows nothing of leases.
pub struct Upstream {
    pub address: SocketAddr,
    pub process: Process,
    _dir: TempDir,
}

impl Upstream {
    /// With further catalog properties, as KEY=VALUE.
    pub async fn start(properties: &[&str]) -> Self {
        let (dir, mut command) = (tempfile::tempdir().unwrap(), java("java"));
        command.arg("Upstream").arg(dir.path()).args(properties);
        let process = Process::spawn("Iceberg's REST server", command);
        let line = process.wait_for_line("serving http").await;
        Self {
            address: line.rsplit('/').next().unwrap().parse().unwrap(),
            process,
            _dir: dir,
        }
    }

    pub fn uri(&self) -> String {
        format!("http://{}", self.address)
    }

    /// A sidecar in front of it.
    pub fn sidecar(&self) -> Builder {
        Sidecar::builder().args(["--iceberg-upstream", &self.uri()])
    }

    /// Creates a table in the namespace `d`, and gives it as loaded.
    pub async fn create(&self, name: &str, properties: &[(&str, &str)]) -> Value {
        let post = |path, body: Value| {
            Answer::to(HTTP.post(format!("{}/v1/{path}", self.uri())).json(&body))
        };
        post("namespaces", json!({"namespace": ["d"]})).await;
        post("namespaces/d/tables", new_table(name, properties))
            .await
            .ok()
    }
}

/// What a sidecar's Iceberg clients set as their `uri`.
pub fn uri_of(sidecar: &Sidecar) -> String {
    format!("{}/iceberg", sidecar.http())
}
