//! The snippets of the README and of docs/engines.md. `sharing` runs those that are not run here.

use leasegate_tests::manual::{blocks, read, spark_shell};
use leasegate_tests::paimon_clients::output;
use leasegate_tests::sidecar::Sidecar;

use crate::engine::scratch;

pub const PAGE: &str = "docs/engines.md";
/// What the pages print for the catalog's address.
pub const ADDRESS: &str = "127.0.0.1:7421";

#[tokio::test]
async fn spark_sql_connects_as_the_readme_and_the_manual_print_it() {
    let (sidecar, dir) = (Sidecar::embedded().await, scratch("manual"));
    let ours = |text: &str| {
        assert!(text.contains(ADDRESS));
        text.replace(ADDRESS, &sidecar.http_address().to_string())
    };
    let readme = read("README.md");
    let (_, block) = readme.split_once("```sh\npip install ").unwrap();
    let (package, command) = block.split_once("```").unwrap().0.split_once('\n').unwrap();
    let pinned = read("tests/engines/pyspark.txt");
    assert!(pinned.lines().any(|line| line == package), "{package}");
    let printed = output(spark_shell("engines/spark", &dir, "", &ours(command))).await;
    assert_eq!(printed.lines().last(), Some("Oslo\t3"));

    let [settings] = blocks(PAGE, "properties");
    let query = "spark-sql -e 'SELECT n, city FROM visits'";
    let printed = output(spark_shell("engines/spark", &dir, &ours(&settings), query)).await;
    assert_eq!(printed.lines().last(), Some("3\tOslo"));
}
