//! Redis's single-instance lock, SET NX PX and a scripted delete, with every write synced.
//!
//! Its fastest way is one pipelined connection for all clients, as they share one stream to a sidecar;
//! the usual way is a connection each. With replies of one line each, it needs no client library.

use std::ops::Range;
use std::process::Command;

use async_trait::async_trait;
use leasegate::cli::bench::load::Worker;
use leasegate_tests::process::{Port, Process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};

use crate::testbed::Testbed;

const RELEASE: &str = "if redis.call('get',KEYS[1]) == ARGV[1] then return redis.call('del',KEYS[1]) else return 0 end";

type Call = (String, oneshot::Sender<String>);

pub struct Redis {
    _process: Process,
    port: Port,
    _dir: TempDir,
}

fn encode(words: &[&str]) -> String {
    let mut encoded = format!("*{}\r\n", words.len());
    for word in words {
        encoded.extend(["$", &word.len().to_string(), "\r\n", word, "\r\n"]);
    }
    encoded
}

impl Redis {
    pub async fn start() -> Self {
        let (port, dir) = (Port::reserve(), tempfile::tempdir().unwrap());
        let mut command = Command::new("redis-server");
        command.args([
            "--bind",
            "127.0.0.1",
            "--port",
            &port.number().to_string(),
            "--save",
            "",
        ]);
        command
            .args(["--appendonly", "yes", "--appendfsync", "always", "--dir"])
            .arg(dir.path());
        let process = Process::spawn("redis", command);
        process.wait_for_line("Ready to accept connections").await;
        Self {
            _process: process,
            port,
            _dir: dir,
        }
    }

    pub fn address(&self) -> String {
        self.port.address().to_string()
    }

    /// Records its cycles a second, in both ways.
    pub async fn rate(&self, testbed: &Testbed, metric: &str) {
        let (count, mut apart) = (testbed.options.clients, Vec::new());
        let pipelined = self.workers(0..count).await;
        testbed.rate(metric, "Redis, pipelined", pipelined).await;
        for index in 0..count {
            apart.extend(self.workers(index..index + 1).await);
        }
        testbed
            .rate(metric, "Redis, a connection each", apart)
            .await;
    }

    /// Workers that share a new connection.
    async fn workers(&self, indexes: Range<usize>) -> Vec<Locker> {
        let stream = TcpStream::connect(self.port.address()).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let (reader, mut writer) = stream.into_split();
        let mut lines = BufReader::new(reader).lines();
        writer
            .write_all(encode(&["SCRIPT", "LOAD", RELEASE]).as_bytes())
            .await
            .unwrap();
        assert_eq!(lines.next_line().await.unwrap().as_deref(), Some("$40"));
        let script = lines.next_line().await.unwrap().unwrap();

        // Each worker has one call under way at most, which bounds both queues.
        let (calls, mut unsent) = mpsc::unbounded_channel::<Call>();
        let (sent, mut unanswered) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while unsent.recv_many(&mut batch, usize::MAX).await > 0 {
                let mut requests = String::new();
                for (request, caller) in batch.drain(..) {
                    requests += &request;
                    let _ = sent.send(caller);
                }
                if writer.write_all(requests.as_bytes()).await.is_err() {
                    break;
                }
            }
        });
        tokio::spawn(async move {
            while let (Some(caller), Ok(Some(line))) =
                (unanswered.recv().await, lines.next_line().await)
            {
                let _ = caller.send(line);
            }
        });
        indexes
            .map(|index| Locker {
                calls: calls.clone(),
                script: script.clone(),
                key: format!("bench/{index}"),
            })
            .collect()
    }
}

pub struct Locker {
    calls: mpsc::UnboundedSender<Call>,
    script: String,
    key: String,
}

impl Locker {
    async fn expect(&self, words: &[&str], wanted: &str) -> Result<(), String> {
        let (caller, reply) = oneshot::channel();
        let _ = self.calls.send((encode(words), caller));
        match reply.await {
            Ok(reply) if reply == wanted => Ok(()),
            other => Err(format!("{} gave {other:?}", words[0])),
        }
    }
}

#[async_trait]
impl Worker for Locker {
    async fn once(&mut self) -> Result<(), String> {
        let owner = fastrand::u64(..).to_string();
        self.expect(&["SET", &self.key, &owner, "NX", "PX", "10000"], "+OK")
            .await?;
        self.expect(&["EVALSHA", &self.script, "1", &self.key, &owner], ":1")
            .await
    }
}
