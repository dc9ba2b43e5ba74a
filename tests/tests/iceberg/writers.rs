//! Stock Java and pyiceberg writers.

use leasegate_tests::iceberg::programs::{Upstream, java, pyiceberg, races, uri_of};
use leasegate_tests::paimon_clients::output;
use serde_json::Value;

use crate::Pair;

/// Long enough for any attempt on a loaded machine.
const LONG_TURNS: &str = "--commit-lease=2m";
const SECRET: &str = "the-sidecars-own-secret";

#[track_caller]
fn assert_none_failed(race: &Value) {
    for writers in ["fast", "slow"] {
        assert!(
            race[writers]["failed"] == 0 && race[writers]["commits"] != 0,
            "{race}"
        );
    }
}

#[tokio::test]
async fn java_writers_fail_on_the_catalog_itself_and_not_through_sidecars() {
    let upstream = Upstream::start(&[]).await;
    let pair = Pair::of(upstream.sidecar().args([LONG_TURNS])).await;
    let mut command = java("java");
    command.args([
        "-Dseconds=8",
        "Race",
        &format!("{},d.direct", upstream.uri()),
    ]);
    command.arg(format!("{},d.turns,leasegate.turns=true", pair.uri));
    let [direct, turns] = &races(command).await[..] else {
        panic!("two races");
    };
    println!("directly: {direct}\nwith turns: {turns}");
    assert!(
        direct["fast"]["failed"] != 0 || direct["slow"]["failed"] != 0,
        "{direct}"
    );
    assert_none_failed(turns);
    assert!(
        turns["fast"]["most_attempts"] == 2 && turns["slow"]["most_attempts"] == 2,
        "{turns}"
    );
}

#[tokio::test]
async fn a_resent_commit_makes_java_erase_a_rivals_on_the_catalog_itself_and_not_through_sidecars()
{
    let upstream = Upstream::start(&[]).await;
    let pair = Pair::before(&upstream).await;
    let kept = async |table, first: String, second: String| {
        let mut command = java("java");
        command.args(["Resend", table, &first, &second]);
        output(command).await
    };
    let [one, other] = [0, 1].map(|it| uri_of(pair.deployment.sidecar(it)));
    assert_eq!(
        kept("d.direct", upstream.uri(), upstream.uri()).await,
        "1\n"
    );
    assert_eq!(kept("d.through", one, other).await, "2\n");
}

#[tokio::test]
async fn pyiceberg_and_java_log_in_to_the_catalog_and_the_sidecar_and_none_fails() {
    let upstream = Upstream::start(&["login=true"]).await;
    let tokens = format!("token etl {SECRET}\nwrite iceberg:d");
    let pair = Pair::of(upstream.sidecar().args([LONG_TURNS]).tokens(tokens)).await;
    let settings = [
        "credential=id:secret".into(),
        format!("header.Leasegate-Auth={SECRET}"),
    ];
    for (version, table, tries) in [("0.12.0", "d.new", "1"), ("0.11.1", "d.old", "2")] {
        let mut command = pyiceberg(version);
        command.args([&pair.uri, table, "--seconds=6", "--tries", tries]);
        command.args(settings.iter().map(|it| format!("--setting={it}")));
        assert_none_failed(&races(command).await[0]);
    }
    let mut command = java("java");
    command.args(settings.iter().map(|it| format!("-Dcatalog.{it}")));
    command.args([
        "-Dseconds=3",
        "-Dappenders=2",
        "Race",
        &format!("{},d.java,leasegate.turns=true", pair.uri),
    ]);
    assert_none_failed(&races(command).await[0]);
}
