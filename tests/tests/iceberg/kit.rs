//! Iceberg's REST compatibility kit, from its published jars.

use leasegate_tests::iceberg::programs::{Upstream, java};
use leasegate_tests::paimon_clients::output;

use crate::Pair;

const FILES: &str = "io-impl=org.apache.iceberg.hadoop.HadoopFileIO";

/// A line for each test with its result, in order of their names.
async fn results(uri: &str) -> Vec<String> {
    let mut kit = java("kit");
    kit.args([
        "-Drck.local=false",
        &format!("-Duri={uri}"),
        &format!("-D{FILES}"),
    ]);
    kit.args([
        "org.junit.platform.console.ConsoleLauncher",
        "execute",
        "--disable-ansi-colors",
    ]);
    kit.args(["--details=tree", "--details-theme=ascii"]);
    for class in ["CatalogTests", "ViewCatalogTests"] {
        kit.args([
            "-c",
            &format!("org.apache.iceberg.rest.RESTCompatibilityKit{class}"),
        ]);
    }
    let printed = output(kit).await;
    let is_count = |line: &str| line.contains(" tests ");
    let result = regex::Regex::new(r"\w+\([^)]*\) \[(OK|A|S|X)\]|\d+ tests \w+").unwrap();
    let lines = printed
        .lines()
        .filter(|it| it.contains("-- ") || is_count(it));
    let mut results =
        Vec::from_iter(lines.filter_map(|it| Some(result.find(it)?.as_str().to_owned())));
    results.sort();
    results
}

#[tokio::test]
async fn the_kit_gives_the_same_results_through_two_sidecars_as_directly() {
    let (control, upstream) = tokio::join!(Upstream::start(&[FILES]), Upstream::start(&[FILES]));
    let (pair, direct) = (
        Pair::of(upstream.sidecar().args(["--turns"])).await,
        control.uri(),
    );
    let (directly, through) = tokio::join!(results(&direct), results(&pair.uri));
    assert_eq!(through, directly);
    assert!(
        through.len() > 100 && through.contains(&"144 tests successful".into()),
        "{through:?}"
    );
    let published = pair
        .counts(r#"iceberg_commits_total{outcome="published"}"#)
        .await;
    assert!(published.iter().all(|it| *it > 0.0), "{published:?}");
}
