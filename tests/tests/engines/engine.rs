//! The engines' JVMs, and sessions in them. `tests/engines` has the drivers.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::Duration;

use leasegate_tests::manual::JVM_FLAGS;
use leasegate_tests::paimon_clients::{installed_by, root};
use leasegate_tests::sdks::jar;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::oneshot;

/// For one statement, behind those of other tests and a JVM's start. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Spark,
    Flink2,
    Flink1,
}

/// A statement's rows, sorted and with `|` between their values, or its error.
#[derive(Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Rows(Vec<String>),
    Error(String),
}

pub fn installed(path: &str) -> PathBuf {
    installed_by("engines", path)
}

/// An empty directory under `target`, which stays for whoever looks into a failure.
pub fn scratch(name: &str) -> PathBuf {
    let dir = PathBuf::from(format!("{}/engines/{name}", env!("CARGO_TARGET_TMPDIR")));
    fs::remove_dir_all(&dir).ok();
    fs::create_dir_all(&dir).unwrap();
    dir
}

impl Engine {
    pub fn name(self) -> &'static str {
        match self {
            Self::Spark => "spark",
            Self::Flink2 => "flink-2.2",
            Self::Flink1 => "flink-1.20",
        }
    }

    /// A new session in the JVM that all tests share.
    pub fn session(self) -> Session {
        static SHARED: [OnceLock<Arc<Jvm>>; 3] = [const { OnceLock::new() }; 3];
        let jvm = SHARED[self as usize].get_or_init(|| Jvm::start(self, self.name()));
        jvm.session("batch")
    }

    /// A new session, in which a catalog with these settings is the current one.
    pub async fn connect(self, settings: &[(&str, String)]) -> Session {
        let session = self.session();
        let mut statements = Vec::new();
        if self == Self::Spark {
            let set = "SET `spark.sql.catalog.paimon";
            statements.push(format!("{set}` = org.apache.paimon.spark.SparkCatalog"));
            statements.extend(settings.iter().map(|(k, v)| format!("{set}.{k}` = {v}")));
            statements.push("USE paimon".into());
        } else {
            let options = Vec::from_iter(settings.iter().map(|(k, v)| format!("'{k}' = '{v}'")));
            let options = options.join(", ");
            statements.push(format!(
                "CREATE CATALOG paimon WITH ('type' = 'paimon', {options})"
            ));
            statements.push("USE CATALOG paimon".into());
        }
        for statement in statements {
            session.run(&statement).await;
        }
        session
    }

    fn command(self, dir: &std::path::Path) -> Command {
        let [own, s3] = [self.name(), "s3"].map(|jars| installed(&format!("engines/{jars}")));
        let (dir, jars) = (
            dir.display(),
            format!("{}/*:{}/*:{}", own.display(), s3.display(), jar().display()),
        );
        if self == Self::Spark {
            let mut python = Command::new(installed("venvs/pyspark/bin/python"));
            let java = format!("--driver-java-options '{JVM_FLAGS} -Djava.io.tmpdir={dir}'");
            let submit =
                format!("--driver-memory 2g --driver-class-path '{jars}' {java} pyspark-shell");
            python
                .arg(root().join("tests/engines/spark.py"))
                .env("PYSPARK_SUBMIT_ARGS", submit)
                .env("SPARK_LOCAL_IP", "127.0.0.1")
                .env_remove("SPARK_HOME");
            return python;
        }
        // A job could not load the driver's functions if `java` ran it from source.
        let compiled = Command::new("javac")
            .args(["-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", &jars])
            .args(["-d", &dir.to_string()])
            .arg(root().join("tests/engines/Flink.java"))
            .status();
        assert!(compiled.expect("javac: run `make engines`").success());
        let mut java = Command::new("java");
        java.args(JVM_FLAGS.split(' '))
            .args(
                ["lang", "util"]
                    .map(|name| format!("--add-opens=java.base/java.{name}=ALL-UNNAMED")),
            )
            .arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
            .arg(format!("-Djava.io.tmpdir={dir}"))
            .args(["-Xmx2g", "-cp", &format!("{dir}:{jars}"), "Flink"]);
        java
    }
}

/// A driver. It is killed on drop; a shared one ends with this program, which closes its input.
pub struct Jvm {
    requests: mpsc::Sender<(String, oneshot::Sender<String>)>,
    child: Mutex<Child>,
    log: PathBuf,
    sessions: AtomicUsize,
}

impl Jvm {
    pub fn start(engine: Engine, name: &str) -> Arc<Self> {
        let dir = scratch(name);
        let log = dir.join("log");
        let mut child = (engine.command(&dir).current_dir(&dir))
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("AWS_REGION", "us-east-1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(&log).unwrap())
            .spawn()
            .expect("the driver to start: run `make engines`");
        let mut input = child.stdin.take().unwrap();
        let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
        let (requests, queue) = mpsc::channel::<(String, oneshot::Sender<String>)>();
        // A thread, since each test has a runtime of its own.
        std::thread::spawn(move || {
            for (request, reply) in queue {
                if let Ok(()) = writeln!(input, "{request}")
                    && let Some(Ok(answer)) = answers.next()
                {
                    reply.send(answer).ok();
                }
            }
        });
        Arc::new(Self {
            requests,
            child: Mutex::new(child),
            log,
            sessions: AtomicUsize::new(0),
        })
    }

    /// `mode` is `batch` or, for Flink, `streaming`.
    pub fn session(self: &Arc<Self>, mode: &str) -> Session {
        Session {
            jvm: self.clone(),
            name: format!("{mode}-{}", self.sessions.fetch_add(1, Ordering::Relaxed)),
        }
    }

    fn kill(&self) {
        let mut child = self.child.lock().unwrap();
        child.kill().and_then(|()| child.wait()).ok();
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Session {
    jvm: Arc<Jvm>,
    name: String,
}

impl Session {
    pub async fn attempt(&self, statement: &str) -> Outcome {
        let request = json!({"session": self.name, "statement": statement}).to_string();
        let (reply, answer) = oneshot::channel();
        self.jvm.requests.send((request, reply)).unwrap();
        let Ok(Ok(answer)) = tokio::time::timeout(PATIENCE, answer).await else {
            self.jvm.kill();
            panic!("no answer to {statement}: see {:?}", self.jvm.log);
        };
        let mut outcome = serde_json::from_str(&answer).expect(&answer);
        if let Outcome::Rows(rows) = &mut outcome {
            rows.sort();
        }
        outcome
    }

    /// The rows of a statement that must succeed.
    pub async fn run(&self, statement: &str) -> Vec<String> {
        match self.attempt(statement).await {
            Outcome::Rows(rows) => rows,
            Outcome::Error(error) => panic!("{statement}\n{error}\nSee {:?}", self.jvm.log),
        }
    }
}
