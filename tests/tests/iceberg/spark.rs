//! Spark with Iceberg's runtime, started as docs/iceberg.md prints it.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use leasegate_tests::iceberg::lineage;
use leasegate_tests::iceberg::programs::{Upstream, java, races};
use leasegate_tests::manual::{read, spark_shell};
use leasegate_tests::paimon_clients::output;
use leasegate_tests::process::within;
use leasegate_tests::rest::{Answer, HTTP};
use serde_json::Value;

use crate::Pair;

const PATIENCE: Duration = Duration::from_secs(300);

fn count(table: &Value, operation: &str) -> usize {
    let snapshots = lineage(table).into_iter();
    snapshots
        .filter(|it| it["summary"]["operation"] == operation)
        .count()
}

#[tokio::test]
async fn spark_writes_as_the_manual_prints_it_and_compacts_beside_busy_appenders() {
    let (upstream, dir) = (Upstream::start(&[]).await, tempfile::tempdir().unwrap());
    let pair = Pair::of(upstream.sidecar().args(["--commit-lease=2m"])).await;
    let page = read("docs/iceberg.md").replace("http://127.0.0.1:7421/iceberg", &pair.uri);
    let printed = &page[page.find("spark-sql --packages").unwrap()..];
    let (spark, statements) = printed
        .split_once("\"\n```")
        .unwrap()
        .0
        .split_once("-e \"")
        .unwrap();

    // One JVM does it all: it reads further statements from a pipe, once the appenders are at work.
    let [pipe, stop] = ["pipe", "stop"].map(|it| dir.path().join(it));
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
    let input = File::options().read(true).write(true).open(&pipe).unwrap();
    writeln!(&input, "{statements};").unwrap();
    let spark = output(spark_shell(
        "iceberg/spark",
        dir.path(),
        "",
        &format!("{spark} < pipe"),
    ));

    let url = format!("{}/v1/namespaces/demo/tables/visits", upstream.uri());
    let load = async || Answer::to(HTTP.get(&url)).await.body;
    let shows = async |operation, least| {
        within(PATIENCE, operation, async || {
            (count(&load().await, operation) >= least).then_some(())
        })
        .await;
    };
    let appenders = async {
        shows("append", 1).await;
        let mut command = java("java");
        command.args([
            "-Dseconds=300",
            "-Dslow=none",
            "-Dappenders=4",
            "-Dattempt.ms=100",
        ]);
        command.arg(format!("-Duntil={}", stop.display()));
        command.args(["Race", &format!("{},demo.visits", pair.uri)]);
        races(command).await.remove(0)
    };
    let maintenance = async {
        shows("append", 10).await;
        writeln!(
            &input,
            "REFRESH TABLE lake.demo.visits; CALL lake.system.rewrite_data_files('demo.visits');"
        )
        .unwrap();
        writeln!(&input, "INSERT INTO lake.demo.visits VALUES ('Lima', 5);").unwrap();
        let inserted = |it: &&Value| {
            it["summary"]["engine-name"] == "spark" && it["summary"]["operation"] == "append"
        };
        within(PATIENCE, "the insert", async || {
            (lineage(&load().await).into_iter().filter(inserted).count() == 2).then_some(())
        })
        .await;
        File::create(&stop).unwrap();
    };
    let work = async {
        let (race, ()) = tokio::join!(appenders, maintenance);
        writeln!(
            &input,
            "REFRESH TABLE lake.demo.visits; SELECT concat('rows=', count(*)) FROM lake.demo.visits;\nexit;"
        )
        .unwrap();
        race
    };
    let (printed, race) = tokio::join!(spark, work);

    assert!(printed.contains("Oslo\t3"), "{printed}");
    assert_eq!(
        (count(&load().await, "replace"), &race["fast"]["failed"]),
        (1, &0.into()),
        "{race}"
    );
    let rows = race["fast"]["commits"].as_u64().unwrap() + 2;
    assert!(
        printed.lines().any(|line| line == format!("rows={rows}")),
        "{race}\n{printed}"
    );
}
