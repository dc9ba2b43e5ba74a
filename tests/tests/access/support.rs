//! Token files, and a sidecar that has one.

use std::path::PathBuf;
use std::time::Duration;

use leasegate_client::{Acquire, Client, Error};
use leasegate_tests::process::until;
use leasegate_tests::rest::{Answer, HTTP, LEASE, TURNS, new_table};
use leasegate_tests::sdk::someone_queues;
use leasegate_tests::sidecar::{Builder, Sidecar};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Every secret ends so, which makes one easy to find where it must not be.
pub const SECRET_MARK: &str = "-5ecre75ecre75ecre7";

pub fn secret(name: &str) -> String {
    format!("{name}{SECRET_MARK}")
}

/// A token file from names and their rights. `admin` may do everything.
pub fn token_file(tokens: &[(&str, &str)]) -> String {
    let all = [("admin", "write,revoke *")].iter().chain(tokens);
    all.map(|(name, rights)| format!("token {name} {}\n{rights}\n", secret(name)))
        .collect()
}

pub fn lasting(resource: &str) -> Acquire {
    Acquire::new(resource).ttl(Duration::from_secs(600))
}

#[track_caller]
pub fn denied<T>(outcome: Result<T, impl std::fmt::Display>, cause: &str) {
    let error = outcome.err().expect("a refusal").to_string();
    assert!(error.contains("denied") && error.contains(cause), "{error}");
}

/// A sidecar with a token file.
pub struct Guarded {
    pub sidecar: Sidecar,
    pub file: PathBuf,
    _dir: TempDir,
}

impl Guarded {
    pub async fn start(tokens: &[(&str, &str)]) -> Self {
        Self::start_from(Sidecar::builder(), tokens).await
    }

    pub async fn start_from(builder: Builder, tokens: &[(&str, &str)]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("tokens");
        std::fs::write(&file, token_file(tokens)).unwrap();
        let builder = builder.env("LEASEGATE_AUTH_FILE", &file);
        Self {
            sidecar: builder.args(["--log", "trace"]).start().await,
            file,
            _dir: dir,
        }
    }

    pub fn client(&self, name: &str) -> Client {
        let builder = Client::builder(&self.sidecar.endpoint());
        builder.auth_token(secret(name)).lazy().unwrap()
    }

    /// Waits until the first resource under `prefix` has a waiter.
    pub async fn someone_queues(&self, prefix: &str) {
        someone_queues(&self.client("admin"), prefix).await;
    }

    /// Replaces the file, and waits until the log has said `reaction` once more.
    pub async fn rewrite(&self, text: &str, reaction: &str) {
        let count = || self.sidecar.log().matches(reaction).count();
        let before = count();
        std::fs::write(&self.file, text).unwrap();
        until(reaction, async || count() > before).await;
    }

    pub async fn http(&self, name: &str, method: &str, path: &str, body: Value) -> Answer {
        let url = format!("{}{path}", self.sidecar.http());
        let request = HTTP.request(method.parse().unwrap(), url);
        Answer::to(request.bearer_auth(secret(name)).body(body.to_string())).await
    }

    /// Gives the table's id.
    pub async fn create_table(&self, database: &str, table: &str) -> Value {
        let admin = async |method, path: &str, body| self.http("admin", method, path, body).await;
        admin("POST", "/v1/p/databases", json!({"name": database})).await;
        let body = new_table(database, table, &[TURNS, (LEASE, "9m")]);
        let path = format!("/v1/p/databases/{database}/tables");
        admin("POST", &path, body).await.ok();
        let loaded = admin("GET", &format!("{path}/{table}"), json!({})).await;
        loaded.ok()["id"].take()
    }
}

/// Whatever a test did, no secret may have reached the most verbose log.
impl Drop for Guarded {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert!(!self.sidecar.log().contains(SECRET_MARK));
        }
    }
}

pub fn is_denied<T>(outcome: &Result<T, Error>) -> bool {
    matches!(outcome, Err(Error::Denied(_)))
}
