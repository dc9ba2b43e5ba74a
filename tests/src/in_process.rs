//! The built-in catalog in the test's own process, where a paused clock reaches it.

use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use axum::Router;
use axum::body::{Body, to_bytes};
use http::Method;
use leasegate::catalog::Builtin;
use leasegate::paimon::{
    Call, Catalog, Commit, History, Identifier, LocalCatalog, Snapshot, Table,
};
use leasegate::rest::{Origin, Reply, ResourceType, RestError};
use leasegate::turns::Outcome;
use serde_json::Value;
use tower::ServiceExt;

use crate::rest::Answer;

/// One call to a sidecar's routes. The path is what follows `/v1/p/databases`.
pub async fn call(routes: &Router, method: Method, path: &str, body: &Value) -> Answer {
    let request = http::Request::builder().uri(format!("/v1/p/databases{path}"));
    send(routes, request.method(method), body).await
}

pub async fn send(routes: &Router, request: http::request::Builder, body: &Value) -> Answer {
    let request = request.body(Body::from(body.to_string())).unwrap();
    let (parts, body) = routes.clone().oneshot(request).await.unwrap().into_parts();
    let status = parts.status.as_u16();
    // Clients would send the request again.
    assert!(status != 500 || !parts.headers.contains_key("retry-after"));
    let body = to_bytes(body, usize::MAX).await.unwrap();
    let body = match status {
        204 => Value::Null,
        _ => serde_json::from_slice(&body).unwrap(),
    };
    Answer { status, body }
}

/// How an upstream meets a commit on an old head.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OldHead {
    /// Even if it is a replay.
    Refuses,
    RefusesWithAnError,
    /// It serves no old snapshots, but knows a replay when it is sent one.
    JudgesReplays,
}

/// The built-in catalog as an upstream would be: it neither checks nor ends the commit lease.
pub struct Unfenced {
    catalog: Builtin,
    old_head: OldHead,
    /// How long the next read of the head and the next commit take.
    pub head_takes: Mutex<Duration>,
    pub commit_takes: Mutex<Duration>,
    /// Told of each commit that comes under a lease.
    pub on_commit: Box<dyn Fn(&Commit) + Send + Sync>,
}

/// Sets the commit lease apart from the one that the built-in catalog looks at.
const APART: &str = "upstream/";

impl Unfenced {
    pub fn new(catalog: Builtin, old_head: OldHead) -> Self {
        Self {
            catalog,
            old_head,
            head_takes: Mutex::default(),
            commit_takes: Mutex::default(),
            on_commit: Box::new(|_| {}),
        }
    }
}

fn own(table: &Table) -> Table {
    let mut own = table.clone();
    own.resource.drain(..APART.len());
    own
}

async fn spend(time: &Mutex<Duration>) {
    let time = std::mem::take(&mut *time.lock().unwrap());
    tokio::time::sleep(time).await;
}

#[async_trait]
impl Catalog for Unfenced {
    fn fences(&self) -> bool {
        false
    }

    async fn table(&self, origin: &Origin, name: &Identifier) -> Result<Table, RestError> {
        let mut table = self.catalog.table(origin, name).await?;
        table.resource.insert_str(0, APART);
        Ok(table)
    }

    async fn head(&self, origin: &Origin, table: &Table) -> Result<Option<Snapshot>, RestError> {
        let head = self.catalog.head(origin, &own(table)).await;
        spend(&self.head_takes).await;
        head
    }

    async fn history(&self, origin: &Origin, table: &Table, id: i64) -> Result<History, RestError> {
        match self.old_head {
            OldHead::JudgesReplays => Ok(History::Unavailable),
            _ => self.catalog.history(origin, &own(table), id).await,
        }
    }

    async fn publish(
        &self,
        origin: &Origin,
        table: &Table,
        commit: &Commit,
        token: i64,
    ) -> Result<Outcome, RestError> {
        if token != 0 {
            (self.on_commit)(commit);
        }
        spend(&self.commit_takes).await;
        let outcome = self.catalog.publish(origin, &own(table), commit, 0).await?;
        match (outcome, self.old_head) {
            (Outcome::Published, _) | (Outcome::Replayed, OldHead::JudgesReplays) => {
                Ok(Outcome::Published)
            }
            (_, OldHead::RefusesWithAnError) => {
                Err(RestError::exists(ResourceType::Snapshot, "it"))
            }
            _ => Ok(Outcome::Stale),
        }
    }
}

#[async_trait]
impl LocalCatalog for Unfenced {
    async fn call(&self, call: Call) -> Result<Reply, RestError> {
        self.catalog.call(call).await
    }
}
