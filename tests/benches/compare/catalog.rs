//! Metadata and Paimon commits.

use std::time::Instant;

use async_trait::async_trait;
use futures::future::try_join_all;
use leasegate::cli::bench::load::Worker;
use leasegate_client::Client;
use leasegate_client::metadata::{Entity, Metadata, Path};
use leasegate_tests::paimon_clients::{output, pypaimon};
use serde_json::Value;

use crate::paimon::{Committer, Rest, built_in};
use crate::peers::etcd::Use;
use crate::testbed::{LEASEGATE, Testbed};

const BODY: usize = 256;

pub struct Alter(Metadata, Entity, bytes::Bytes);

#[async_trait]
impl Worker for Alter {
    async fn once(&mut self) -> Result<(), String> {
        let altered = self.0.alter(&self.1, self.2.clone()).await;
        self.1 = altered.map_err(|error| error.to_string())?;
        Ok(())
    }
}

/// Workers that each alter a new entity of their own, to a body of this size.
pub async fn alterers(client: &Client, count: usize, size: usize) -> Vec<Alter> {
    let (metadata, body) = (client.metadata(), bytes::Bytes::from(vec![b'x'; size]));
    let schema = Path::root().child("schema", &client.fresh_id()[..8]);
    metadata.create(&schema, "").await.unwrap();
    let create = async |index: usize| {
        let path = schema.child("table", index.to_string());
        let created = metadata.create(&path, "").await;
        created.map(|entity| Alter(metadata.clone(), entity, body.clone()))
    };
    try_join_all((0..count).map(create)).await.unwrap()
}

pub async fn alters(testbed: &Testbed) {
    let metric = "alters a second";
    for _ in 0..testbed.options.repeats {
        let deployment = testbed.deploy().await;
        let workers = alterers(&deployment.client(), testbed.options.clients, BODY).await;
        testbed.rate(metric, LEASEGATE, workers).await;
        drop(deployment);
        Use::Swap(BODY).rate(testbed, metric, 1).await;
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
        let tables = rest.create_many(count, writers).await;
        testbed.record("seconds to create", &subject, began.elapsed().as_secs_f64());
        let began = Instant::now();
        assert_eq!(rest.count_details().await, count);
        testbed.record("seconds to list", &subject, began.elapsed().as_secs_f64());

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
    let subjects = [
        ("with turns", &["--turns"][..]),
        ("with turns, 1 ms", &["--turns", "--quick-retry"]),
        ("without turns", &["--no-turns"]),
    ];
    let races = subjects.iter().cycle().take(3 * testbed.options.repeats);
    for (race, (subject, flags)) in races.enumerate() {
        let mut command = pypaimon("2.1.0", "tests/paimon/python/writers.py");
        command.args(["--catalog", &deployment.sidecar(0).http()]);
        command
            .args(["--table", &format!("race.t{race}")])
            .args(*flags);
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
