//! A real sidecar that may use only so much memory.

use std::ops::Deref;

use leasegate_client::Acquire;
use leasegate_tests::process::PATIENCE;
use leasegate_tests::rest::pooled;
use leasegate_tests::sidecar::Sidecar;
use serde_json::{Value, json};

pub const MIB: usize = 1 << 20;
const CAP: usize = 768 * MIB;

pub const DATABASES: &str = "/v1/p/databases";
pub const TABLES: &str = "/v1/p/databases/d/tables";
pub const TABLE: &str = "/v1/p/databases/d/tables/t";
pub const COMMIT: &str = "/v1/p/databases/d/tables/t/commit";

pub struct Capped {
    sidecar: Sidecar,
    http: reqwest::Client,
}

impl Deref for Capped {
    type Target = Sidecar;

    fn deref(&self) -> &Sidecar {
        &self.sidecar
    }
}

impl Capped {
    /// It has the table `d.t`, which takes commit leases.
    pub async fn start() -> Self {
        let http = pooled(PATIENCE * 2);
        // Each worker has a stack and a heap of its own, so their number must not follow the machine.
        let sidecar = Sidecar::builder()
            .env("TOKIO_WORKER_THREADS", "2")
            // Or the allocator would have a gigabyte in hand before the cap is set.
            .env("MIMALLOC_ARENA_RESERVE", "32MiB")
            .start()
            .await;
        let capped = Self { sidecar, http };
        #[cfg(target_os = "linux")]
        {
            use rustix::process::{Pid, Resource, Rlimit, prlimit};
            let most = Some((capped.memory("VmData") + CAP) as u64);
            let pid = Pid::from_raw(capped.process().pid().try_into().unwrap()).unwrap();
            prlimit(
                Some(pid),
                Resource::Data,
                Rlimit {
                    current: most,
                    maximum: most,
                },
            )
            .unwrap();
        }
        capped.accepts(DATABASES, json!({"name": "d"})).await;
        capped
            .accepts(TABLES, table("t", json!([column(0, "k", json!("INT"))])))
            .await;
        capped
    }

    #[cfg(target_os = "linux")]
    pub fn memory(&self, field: &str) -> usize {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process().pid())).unwrap();
        let line = status
            .lines()
            .find(|line| line.starts_with(field))
            .expect("the sidecar has died");
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<usize>()
            .unwrap()
            << 10
    }

    pub async fn send(
        &self,
        method: &str,
        path: &str,
        body: impl Into<reqwest::Body>,
    ) -> (u16, String) {
        let request = self
            .http
            .request(method.parse().unwrap(), self.sidecar.http() + path);
        let reply = request
            .body(body)
            .send()
            .await
            .unwrap_or_else(|error| panic!("{method} {path:.200}: {error:?}"));
        (reply.status().as_u16(), reply.text().await.unwrap())
    }

    pub async fn accepts(&self, path: &str, body: impl ToString) -> Value {
        let (status, text) = self.send("POST", path, body.to_string()).await;
        assert_eq!(status, 200, "{path}: {text:.500}");
        serde_json::from_str(&text).unwrap()
    }

    /// In Paimon's error form, with a message that has `limit` in it.
    pub async fn refuses(&self, path: &str, body: impl ToString, limit: &str) {
        let (status, text) = self.send("POST", path, body.to_string()).await;
        let error: Value = serde_json::from_str(&text).unwrap();
        let named = error["message"]
            .as_str()
            .is_some_and(|message| message.contains(limit));
        assert!(
            matches!(status, 400 | 413) && error["code"] == status && named,
            "{limit}: {status} {text:.500}"
        );
    }

    /// A new client can take a lease, and a writer can commit.
    pub async fn assert_serves(&self) {
        let guard = self.client().acquire(Acquire::new("probe")).await.unwrap();
        guard.release().await.unwrap();
        let (_, head) = self.send("GET", &format!("{TABLE}/snapshot"), "").await;
        let head =
            serde_json::from_str::<Value>(&head).unwrap()["snapshot"]["snapshot"]["id"].as_i64();
        let commit = json!({"snapshot": snapshot(head.unwrap_or(0) + 1)});
        assert_eq!(self.accepts(COMMIT, commit).await["success"], true);

        assert!(!self.log().contains("panicked"));
        #[cfg(target_os = "linux")]
        {
            let peak = self.memory("VmHWM");
            println!("the sidecar's peak memory was {} MiB", peak / MIB);
            assert!(peak < CAP);
        }
    }
}

pub fn column(id: usize, name: &str, of: Value) -> Value {
    json!({"id": id, "name": name, "type": of})
}

pub fn table(name: &str, fields: Value) -> Value {
    let schema = json!({"fields": fields, "options": {"rest.commit.lock-enabled": "true"}});
    json!({"identifier": {"database": "d", "object": name}, "schema": schema})
}

pub fn snapshot(id: i64) -> Value {
    json!({"version": 3, "id": id, "uuid": format!("u{id}"), "schemaId": 0, "commitUser": "w", "commitKind": "APPEND"})
}
