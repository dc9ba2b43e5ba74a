//! What adopting a filesystem catalog's warehouse costs.

use std::time::Instant;

use leasegate_tests::deployment::Deployment;
use leasegate_tests::lake::{self, plant, table_files};
use serde_json::Value;

use crate::testbed::Testbed;

async fn adopt(testbed: &Testbed, tables: usize, data_files: usize) {
    let warehouse = tempfile::tempdir().unwrap();
    for index in 0..tables {
        let data =
            (0..data_files).map(|it| (format!("dt={}/bucket-0/data-{it}", it % 10), String::new()));
        let dir = warehouse.path().join(format!("d.db/t{index}"));
        plant(&dir, table_files(3).into_iter().chain(data));
    }
    // Or the first write that is synced would pay for all of these.
    rustix::fs::sync();
    let builder = testbed.sidecar().warehouse(warehouse.path());
    let deployment = Deployment::on_etcd_with(1, 1, builder).await;
    let (sidecar, began) = (deployment.sidecar(0), Instant::now());
    let mut command = tokio::process::Command::from(lake::command(sidecar, "adopt --json"));
    let output = String::from_utf8(command.output().await.unwrap().stdout).unwrap();
    let seconds = began.elapsed().as_secs_f64();
    let summary: Value = serde_json::from_str(output.lines().last().unwrap()).unwrap();
    assert_eq!(summary["adopted"], tables + 1, "{summary}");

    let subject = format!("{tables} tables of {data_files} data files");
    testbed.record("seconds to adopt", &subject, seconds);
    testbed.record_peak(&subject, &deployment);
}

pub async fn run(testbed: &Testbed) {
    let tables = testbed.options.tables;
    for _ in 0..testbed.options.repeats {
        for (tables, data_files) in [(10 * tables, 1), (tables, 1), (tables, 200)] {
            adopt(testbed, tables, data_files).await;
        }
    }
}
