//! Metadata and Paimon commits.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::future::try_join_all;
use futures::{StreamExt, stream};
use leasegate::cli::bench::load::Worker;
use leasegate_client::metadata::{Entity, Metadata, Path};
use leasegate_tests::deployment::Deployment;
use leasegate_tests::etcd::Etcd;
use leasegate_tests::paimon_clients::{output, pypaimon};
use leasegate_tests::process::PATIENCE;
use leasegate_tests::rest::{TURNS, new_table, pooled, text_of};
use leasegate_tests::sidecar::Sidecar;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::peers::etcd::Use;
use crate::testbed::{LEASEGATE, Testbed, deploy};

const BODY: &[u8] = &[b'x'; 256];

struct Alter(Metadata, Entity);

#[async_trait]
impl Worker for Alter {
    async fn once(&mut self) -> Result<(), String> {
        self.1 = self
            .0
            .alter(&self.1, BODY)
            .await
            .map_err(|error| error.to_string())?;
        Ok(())
    }
}

pub async fn alters(testbed: &Testbed) {
    let (deployment, metric) = (testbed.deploy().await, "alters a second");
    let metadata = deployment.client().metadata();
    for repeat in 0..testbed.options.repeats {
        let schema = Path::root().child("schema", repeat.to_string());
        metadata.create(&schema, BODY).await.unwrap();
        let create = async |index: usize| {
            metadata
                .create(&schema.child("table", index.to_string()), BODY)
                .await
        };
        let entities = try_join_all((0..testbed.options.clients).map(create))
            .await
            .unwrap();
        testbed
            .rate(
                metric,
                LEASEGATE,
                entities
                    .into_iter()
                    .map(|entity| Alter(metadata.clone(), entity))
                    .collect(),
            )
            .await;
        Use::Swap(BODY.len())
            .rate(testbed, metric, deployment.etcd())
            .await;
    }
}

/// A Paimon REST catalog, with a database named `db`.
#[derive(Clone)]
struct Rest {
    http: reqwest::Client,
    url: String,
}

impl Rest {
    fn of(sidecar: &Sidecar) -> Self {
        let http = pooled(PATIENCE);
        Self {
            http,
            url: format!("{}/v1/bench/databases", sidecar.http()),
        }
    }

    async fn post(&self, path: &str, body: &Value) -> Result<String, String> {
        let sent = self
            .http
            .post(format!("{}{path}", self.url))
            .json(body)
            .send()
            .await;
        let reply = sent.map_err(|error| error.to_string())?;
        let (status, text) = (
            reply.status(),
            reply.text().await.map_err(|error| error.to_string())?,
        );
        if status.is_success() {
            Ok(text)
        } else {
            Err(format!("{status}: {text}"))
        }
    }

    async fn with_database(self) -> Self {
        self.post("", &json!({"name": "db", "options": {}}))
            .await
            .unwrap();
        self
    }

    async fn create(&self, name: String, turns: bool) -> Table {
        let mut request = new_table("db", &name, &[(TURNS.0, &turns.to_string())]);
        request["schema"]["fields"][0]["name"] = json!("n");
        self.post("/db/tables", &request).await.unwrap();
        let described = text_of(self.http.get(format!("{}/db/tables/{name}", self.url))).await;
        let id = described.parse::<Value>().unwrap()["id"].take();
        Table { name, id, head: 0 }
    }
}

struct Table {
    name: String,
    id: Value,
    head: u64,
}

/// Commits to each of its tables in turn, as a writer that knows nothing of leases.
struct Committer {
    rest: Rest,
    tables: Vec<Table>,
}

#[async_trait]
impl Worker for Committer {
    async fn once(&mut self) -> Result<(), String> {
        self.tables.rotate_left(1);
        let table = &mut self.tables[0];
        let (id, uuid) = (table.head + 1, |id: u64| {
            format!("00000000-0000-4000-8000-{id:012x}")
        });
        let request = json!({
            "tableId": table.id,
            "baseSnapshotUuid": (table.head > 0).then(|| uuid(table.head)),
            "statistics": [],
            "snapshot": {
                "version": 3, "id": id, "uuid": uuid(id), "schemaId": 0, "commitUser": format!("writer-{id}"),
                "baseManifestList": format!("manifest-list-{id}-0"), "deltaManifestList": format!("manifest-list-{id}-1"),
                "commitIdentifier": 1, "commitKind": "APPEND", "timeMillis": id, "totalRecordCount": id, "deltaRecordCount": 1,
            },
        });
        let reply = self
            .rest
            .post(&format!("/db/tables/{}/commit", table.name), &request)
            .await?;
        if !serde_json::from_str::<Value>(&reply).is_ok_and(|reply| reply["success"] == true) {
            return Err(reply);
        }
        table.head = id;
        Ok(())
    }
}

/// The reads and writes that etcd has been sent, by its own count.
async fn round_trips(etcd: &Etcd) -> f64 {
    etcd.metric(|line| {
        line.starts_with("grpc_server_started_total") && line.contains("etcdserverpb.KV")
    })
    .await
}

/// The built-in catalog on etcd, and its warehouse.
async fn built_in(testbed: &Testbed) -> (Deployment, TempDir) {
    let warehouse = tempfile::tempdir().unwrap();
    let builder = testbed.sidecar().warehouse(warehouse.path());
    (deploy(builder).await, warehouse)
}

pub async fn commit(testbed: &Testbed) {
    // The upstream is a sidecar on the embedded store, so that it adds nothing to etcd's count.
    let upstream = testbed.sidecar().start().await;
    let fronting = deploy(testbed.sidecar().args(["--upstream", &upstream.http()])).await;
    let (built_in, _warehouse) = built_in(testbed).await;
    let through = Rest::of(fronting.sidecar(0));
    let direct = Rest::of(&upstream).with_database().await;
    let own = Rest::of(built_in.sidecar(0)).with_database().await;
    let (own_again, etcd) = (Rest::of(built_in.sidecar(0)), Some(built_in.etcd()));
    let subjects = [
        (
            "through to an upstream",
            through,
            Some(fronting.etcd()),
            true,
        ),
        ("that upstream directly", direct, None, true),
        ("built-in catalog", own, etcd, true),
        ("built-in catalog, without turns", own_again, etcd, false),
    ];
    for repeat in 0..testbed.options.repeats {
        for (index, (subject, rest, etcd, turns)) in subjects.iter().enumerate() {
            let committer = Committer {
                rest: rest.clone(),
                tables: vec![rest.create(format!("t{repeat}_{index}"), *turns).await],
            };
            let count = async || futures::future::OptionFuture::from(etcd.map(round_trips)).await;
            let before = count().await;
            let tally = testbed.load(subject, vec![committer], Duration::ZERO).await;
            if let Some((before, after)) = before.zip(count().await) {
                tokio::time::sleep(testbed.options.duration).await;
                let probes = count().await.unwrap_or(after) - after;
                // One more commit finishes after the counting has ended.
                testbed.record(
                    "etcd round trips a commit",
                    subject,
                    (after - before - probes) / (tally.confirmed() + 1) as f64,
                );
            }
            testbed.record("median ms", subject, tally.millis_at(0.5));
        }
    }
}

pub async fn tables(testbed: &Testbed) {
    for count in [testbed.options.tables, testbed.options.tables / 10] {
        let ((deployment, _warehouse), subject) =
            (built_in(testbed).await, format!("{count} tables"));
        let (rest, writers) = (
            Rest::of(deployment.sidecar(0)).with_database().await,
            testbed.options.writers.min(count),
        );
        let began = Instant::now();
        let creating = stream::iter(0..count).map(|index| rest.create(format!("t{index}"), true));
        let tables: Vec<_> = creating.buffer_unordered(writers).collect().await;
        testbed.record("seconds to create", &subject, began.elapsed().as_secs_f64());

        let mut committers: Vec<_> = (0..writers)
            .map(|_| Committer {
                rest: rest.clone(),
                tables: Vec::new(),
            })
            .collect();
        for (index, table) in tables.into_iter().enumerate() {
            committers[index % writers].tables.push(table);
        }
        testbed.rate("commits a second", &subject, committers).await;
        testbed.record_peak(&subject, &deployment);
    }
}

pub async fn writers(testbed: &Testbed) {
    let (deployment, _warehouse) = built_in(testbed).await;
    for (subject, flag, table) in [
        ("with turns", "--turns", "race.turns"),
        ("without turns", "--no-turns", "race.free"),
    ] {
        let mut command = pypaimon("2.1.0", "tests/paimon/python/writers.py");
        command.args([
            "--catalog",
            &deployment.sidecar(0).http(),
            "--table",
            table,
            flag,
        ]);
        command.args(["--writers", &testbed.options.writers.to_string()]);
        command.args([
            "--seconds",
            &(4.0 * testbed.options.duration.as_secs_f64()).to_string(),
        ]);
        let report: Value = serde_json::from_str(&output(command).await).unwrap();
        assert!(
            report["missing_rows"] == 0 && report["extra_rows"] == 0,
            "{report}"
        );

        let (figures, number) = (&report["fast"], |value: &Value| value.as_f64().unwrap());
        for (metric, field, scale) in [
            ("commits", "commits", 1.0),
            ("commits that failed", "failed", 1.0),
            ("most attempts", "most_attempts", 1.0),
            ("median ms", "median_seconds", 1000.0),
            ("p99 ms", "p99_seconds", 1000.0),
        ] {
            testbed.record(metric, subject, number(&figures[field]) * scale);
        }
        let spread = figures["attempts"].as_object().unwrap().iter();
        let attempts: f64 = spread
            .map(|(tries, commits)| tries.parse::<f64>().unwrap() * number(commits))
            .sum();
        testbed.record(
            "mean attempts",
            subject,
            attempts / (number(&figures["commits"]) + number(&figures["failed"])),
        );
    }
}
