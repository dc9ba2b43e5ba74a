//! The manual's own text, for tests that run it as printed.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::paimon_clients::{installed_by, root};

/// For an engine, whose tests are too short to gain from more compiling.
pub const JVM_FLAGS: &str = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xms512m";

/// A file of the repository.
pub fn read(path: &str) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

/// All of a page's blocks in a language: one that is added fails the tests that do not know it.
pub fn blocks<const N: usize>(page: &str, language: &str) -> [String; N] {
    let (page, fence) = (read(page), format!("```{language}\n"));
    let blocks = page.split(&fence).skip(1);
    let blocks = blocks.map(|block| block.split_once("```").unwrap().0.to_owned());
    Vec::from_iter(blocks).try_into().unwrap()
}

/// A shell in which Spark stays on loopback, and finds its package among these installed jars.
pub fn spark_shell(jars: &str, dir: &Path, settings: &str, script: &str) -> Command {
    let jars = installed_by("engines iceberg-clients", jars);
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
        .arg(installed_by("engines", "venvs/pyspark/bin/activate"))
        .current_dir(dir)
        .env("SPARK_CONF_DIR", dir)
        .env("SPARK_LOCAL_IP", "127.0.0.1")
        .env_remove("SPARK_HOME");
    bash
}
