//! The snippets of the README and of docs/engines.md. `sharing` runs those that are not run here.

use std::fs;
use std::path::Path;
use std::process::Command;

use leasegate_tests::manual::{blocks, read};
use leasegate_tests::paimon_clients::output;
use leasegate_tests::sidecar::Sidecar;

use crate::engine::{JVM_FLAGS, installed, scratch};

pub const PAGE: &str = "docs/engines.md";
/// What the pages print for the catalog's address.
pub const ADDRESS: &str = "127.0.0.1:7421";

/// A shell in which Spark stays on loopback, and finds its package among the installed jars.
fn shell(dir: &Path, settings: &str, script: &str) -> Command {
    let jars = installed("engines/spark");
    let (jars, shown) = (jars.display(), dir.display());
    let resolver = format!(r#"<artifact pattern="{jars}/[artifact]-[revision].[ext]"/>"#);
    let ivy = format!(
        r#"<ivysettings><settings defaultResolver="jars"/>
        <resolvers><filesystem name="jars">{resolver}</filesystem></resolvers></ivysettings>"#
    );
    fs::write(dir.join("ivy.xml"), ivy).unwrap();
    let settings = format!(
        "{settings}
        spark.jars.ivySettings {shown}/ivy.xml
        spark.jars.ivy {shown}/ivy
        spark.ui.enabled false
        spark.driver.extraJavaOptions {JVM_FLAGS} -Djava.io.tmpdir={shown}"
    );
    fs::write(dir.join("spark-defaults.conf"), settings).unwrap();
    let mut bash = Command::new("bash");
    bash.args(["-ec", &format!("source \"$0\"\n{script}")])
        .arg(installed("venvs/pyspark/bin/activate"))
        .current_dir(dir)
        .env("SPARK_CONF_DIR", dir)
        .env("SPARK_LOCAL_IP", "127.0.0.1")
        .env_remove("SPARK_HOME");
    bash
}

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
    let printed = output(shell(&dir, "", &ours(command))).await;
    assert_eq!(printed.lines().last(), Some("Oslo\t3"));

    let [settings] = blocks(PAGE, "properties");
    let query = "spark-sql -e 'SELECT n, city FROM visits'";
    let printed = output(shell(&dir, &ours(&settings), query)).await;
    assert_eq!(printed.lines().last(), Some("3\tOslo"));
}
