//! A store and a warehouse that the release of format 1 wrote, under today's sidecar.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::etcd::Etcd;
use crate::paimon_clients::output;
use crate::rest::Api;
use crate::sidecar::Sidecar;

/// Where the release had its warehouse.
const WRITTEN_AT: &str = "/tmp/leasegate-fixture";

pub struct Fixture {
    pub sidecar: Sidecar,
    /// The release's answers to the reads in `tests/fixtures/format-1/make.py`.
    pub answers: Value,
    _etcd: Option<Etcd>,
}

impl Fixture {
    pub async fn embedded() -> Self {
        Self::open("embedded", None).await
    }

    pub async fn on_etcd() -> Self {
        Self::open("etcd", Some(Etcd::start(1).await)).await
    }

    async fn open(name: &str, etcd: Option<Etcd>) -> Self {
        // The fixture's history is older than the usual retention.
        let mut builder = Sidecar::builder().args([
            "--warehouse=warehouse",
            "--warehouse-moved",
            "--metadata-retention=99years",
        ]);
        if let Some(etcd) = &etcd {
            builder = builder.etcd(etcd.endpoints());
        }
        let sidecar = builder.unstarted();
        let dir = sidecar.dir().canonicalize().unwrap();
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let archive = root.join(format!("fixtures/format-1/{name}.tar.gz"));
        let mut tar = Command::new("tar");
        tar.arg("-xzf").arg(archive).current_dir(&dir);
        output(tar).await;
        if let Some(etcd) = &etcd {
            etcd.restore(&dir.join("snapshot")).await;
        }
        sidecar.restart().await;
        let answers = std::fs::read_to_string(dir.join("answers.json")).unwrap();
        let answers = answers.replace(WRITTEN_AT, dir.to_str().unwrap());
        Self {
            sidecar,
            answers: serde_json::from_str(&answers).unwrap(),
            _etcd: etcd,
        }
    }

    pub fn api(&self) -> Api {
        self.sidecar.api()
    }

    pub fn warehouse(&self) -> PathBuf {
        self.sidecar.dir().join("warehouse")
    }
}
