//! An SDK in a process of its own, and the few things that scenarios share.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use leasegate_client::Client;
use leasegate_tests::paimon_clients::root;
use leasegate_tests::process::{PATIENCE, Signal, until};
use leasegate_tests::rest::{HTTP, text_of};
use leasegate_tests::sdks::{jar, java, python};
use leasegate_tests::sidecar::{Sidecar, command_of};
use rustix::process::{Pid, kill_process};
use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};
use tokio::time::timeout;

pub const SECOND: Duration = Duration::from_secs(1);

pub enum Sdk {
    Rust,
    Python,
    Asyncio,
    Java,
    /// The Python SDK that is in this directory.
    Mutant(PathBuf),
}

impl Sdk {
    pub fn command(&self, variables: &[(&str, &str)]) -> Command {
        let mut command = match self {
            Self::Rust => command_of(Path::new(env!("CARGO_BIN_EXE_conformance-driver"))),
            Self::Java => java(&[jar().with_file_name("driver")], "Driver"),
            _ => python(),
        };
        let script = root().join("sdks/conformance/drivers/driver.py");
        match self {
            Self::Python => command.arg(script),
            Self::Asyncio => command.arg(script).arg("asyncio"),
            Self::Mutant(source) => command.arg(script).env("PYTHONPATH", source),
            // It reads the commands' flags, whose default is shorter than the SDKs'.
            Self::Rust => command.env("LEASEGATE_TIMEOUT", "5s"),
            Self::Java => &mut command,
        };
        for (name, value) in variables {
            command.env(format!("LEASEGATE_{name}"), value);
        }
        command
    }

    pub fn start(&self, variables: &[(&str, &str)]) -> Driver {
        let log = NamedTempFile::new().unwrap();
        let mut command = tokio::process::Command::from(self.command(variables));
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(log.reopen().unwrap()).kill_on_drop(true);
        let mut child = command.spawn().expect("the driver: run `make sdks`");
        let answers = BufReader::new(child.stdout.take().unwrap()).lines();
        Driver {
            child,
            answers,
            log,
        }
    }

    /// Returns once it has reached the first of the endpoints.
    pub async fn connect(&self, endpoints: &str) -> Driver {
        self.start(&[("ENDPOINT", endpoints)]).connected().await
    }
}

pub struct Driver {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
    log: NamedTempFile,
}

impl Driver {
    pub async fn connected(mut self) -> Self {
        until("the driver to connect", async || {
            self.ask("check none 0").await == "ok false"
        })
        .await;
        self
    }

    /// Spaces stand for the tabs, here and in answers.
    pub async fn send(&mut self, line: &str) {
        let (input, line) = (
            self.child.stdin.as_mut().unwrap(),
            line.replace(' ', "\t") + "\n",
        );
        input.write_all(line.as_bytes()).await.unwrap();
    }

    pub async fn answer(&mut self) -> String {
        let line = timeout(PATIENCE, self.answers.next_line())
            .await
            .expect("an answer");
        line.unwrap()
            .expect("a driver that runs")
            .replace('\t', " ")
    }

    pub async fn ask(&mut self, line: &str) -> String {
        self.send(line).await;
        self.answer().await
    }

    /// Checks the whole answer.
    pub async fn says(&mut self, line: &str, expected: &str) {
        assert_eq!(self.ask(line).await, expected, "for {line:?}");
    }

    /// Checks the kind of error, and that the message names the cause.
    pub async fn fails(&mut self, line: &str, kind: &str, cause: &str) {
        let answer = self.ask(line).await;
        assert!(
            answer.starts_with(kind) && answer.contains(cause),
            "for {line:?}: {answer}"
        );
    }

    /// The next answer, which is a token or a time.
    pub async fn number(&mut self) -> i64 {
        let answer = self.answer().await;
        let number = answer.strip_prefix("ok ").and_then(|it| it.parse().ok());
        number.unwrap_or_else(|| panic!("no number in {answer:?}"))
    }

    /// Takes `r` at once, and gives the token.
    pub async fn take(&mut self, ttl_ms: u64) -> i64 {
        self.send(&format!("acquire me r {ttl_ms} 0 exclusive"))
            .await;
        self.number().await
    }

    /// Reads the renewal stream up to an event that is none of these.
    pub async fn renewal_after(&mut self, skipped: &[&str]) -> String {
        loop {
            let event = self.ask("renewal").await.replace("ok ", "");
            if !skipped.contains(&event.as_str()) {
                return event;
            }
        }
    }

    pub fn signal(&self, signal: Signal) {
        let pid = Pid::from_raw(self.child.id().unwrap() as i32).unwrap();
        kill_process(pid, signal).unwrap();
    }

    /// Checks that the SDK lets the process end, and that nothing has crashed in the background.
    pub async fn ends(mut self) {
        drop(self.child.stdin.take());
        let status = timeout(PATIENCE, self.child.wait()).await.expect("an exit");
        let log = self.log();
        let has_crashed = ["Traceback", "Exception", "Warning:", "io.netty", "panicked"]
            .map(|it| log.contains(it));
        assert!(status.unwrap().success() && !has_crashed.contains(&true));
    }

    fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- the driver's errors ----\n{}", self.log());
        }
    }
}

/// Waits until `r` has this many waiters.
pub async fn queued(client: &Client, count: usize) {
    until("the queue", async || {
        let page = client.list("r", 1, None).await.unwrap();
        page.resources.first().map_or(0, |it| it.waiter_count) == count
    })
    .await;
}

/// Waits until nothing is held or awaited.
pub async fn all_free(client: &Client) {
    let is_free = async || client.list("", 1, None).await.unwrap().resources.is_empty();
    until("every resource to be free", is_free).await;
}

/// Waits until the sidecar has answered a renewal.
pub async fn renewed(sidecar: &Sidecar) {
    until("a renewal", async || {
        let metrics = text_of(HTTP.get(sidecar.http() + "/metrics")).await;
        let mut lines = metrics.lines();
        lines.any(|it| {
            it.starts_with("leasegate_lease_calls_total{call=\"Renew\"") && !it.ends_with(" 0")
        })
    })
    .await;
}
