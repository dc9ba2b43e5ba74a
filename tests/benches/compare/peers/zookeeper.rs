//! A standalone ZooKeeper, which syncs every write by default, and Curator's locks on it.

use std::process::Command;

use leasegate_tests::process::{Port, Process, eventually};
use leasegate_tests::sdks::jar;
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::Options;
use crate::testbed::run_load;

pub const NAME: &str = "ZooKeeper with Curator";

/// Debian's jars, whose manifests name their dependencies.
const CLASSPATH: &str = "/usr/share/java/curator-recipes.jar:/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-nop.jar";

pub struct ZooKeeper {
    _process: Process,
    port: Port,
    _dir: TempDir,
}

fn java() -> Command {
    let mut java = Command::new("java");
    let mut classpath = std::env::var_os("LEASEGATE_BENCH_CLASSPATH").unwrap_or(CLASSPATH.into());
    classpath.push(format!(":{}", jar().display()));
    java.args(["-Xms512m", "-Xmx1g", "-XX:+UseParallelGC", "-cp"])
        .arg(classpath);
    java
}

impl ZooKeeper {
    pub async fn start() -> Self {
        let (port, dir) = (Port::reserve(), tempfile::tempdir().unwrap());
        let config = dir.path().join("zoo.cfg");
        let settings = format!(
            "dataDir={}\nclientPortAddress=127.0.0.1\nclientPort={}\nadmin.enableServer=false\n",
            dir.path().display(),
            port.number()
        );
        std::fs::write(&config, settings).unwrap();
        let mut command = java();
        command
            .arg("org.apache.zookeeper.server.ZooKeeperServerMain")
            .arg(config);
        let process = Process::spawn("zookeeper", command);
        eventually("ZooKeeper", async || {
            assert_eq!(
                process.status(),
                None,
                "ZooKeeper ended: run `scripts/need curator`"
            );
            TcpStream::connect(port.address()).await.ok()
        })
        .await;
        Self {
            _process: process,
            port,
            _dir: dir,
        }
    }

    /// Cycles a second, of a recipe that `JavaLoad.java` names.
    pub async fn rate(&self, recipe: &str, options: &Options) -> f64 {
        run_load(
            java_load(),
            &self.address(),
            options.clients,
            options.duration,
            recipe,
            options,
        )
        .await
    }

    pub fn address(&self) -> String {
        self.port.address().to_string()
    }
}

pub fn java_load() -> Command {
    let mut command = java();
    command.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/benches/compare/peers/JavaLoad.java"
    ));
    command
}
