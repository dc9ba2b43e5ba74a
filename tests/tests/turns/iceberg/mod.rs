//! Iceberg's commits: two sidecars in this process, on a paused clock, before a catalog that fails on demand.

mod answers;
mod credit;
mod passing;
mod queue;
mod receipts;
mod transactions;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use axum::Router;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use leasegate::iceberg::{self, Catalog};
use leasegate::lease::Leases;
use leasegate::rest::{self, Origin, RestError};
use leasegate::store::{SharedStore, in_memory};
use leasegate_client::Clock;
use leasegate_tests::iceberg::{JAVA, TURNS, Tables, append, lineage, new_table, table_path};
use leasegate_tests::in_process::send;
use leasegate_tests::rest::Answer;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

const SECOND: Duration = Duration::from_secs(1);
/// The default length of a turn, and a little over.
const TURN: Duration = Duration::from_millis(5500);

type Headers = &'static [(&'static str, &'static str)];

/// What becomes of one call to the catalog.
#[derive(Clone, Copy)]
enum Fault {
    None,
    /// It does nothing, and answers with this status and this code in its body.
    Says(u16, u16),
    /// It does the work, and answers so all the same.
    LandsAndSays(u16),
    /// It does the work, and never answers.
    LandsSilently,
    /// It does the work after this long.
    Takes(Duration),
}

#[derive(Default)]
struct Faulty {
    tables: Mutex<Tables>,
    /// For the next loads, and the next commits.
    loads: Mutex<VecDeque<Fault>>,
    commits: Mutex<VecDeque<Fault>>,
    /// Each call's method, and its idempotency key if it had one.
    calls: Mutex<Vec<String>>,
}

impl Faulty {
    async fn call(&self, method: &str, origin: &Origin, path: &str, body: &[u8]) -> rest::Answer {
        let key = origin.headers.get("idempotency-key");
        let key = key.map_or("", |it| it.to_str().unwrap());
        self.calls.lock().unwrap().push(format!("{method}{key}"));
        let planned = if method == "GET" {
            &self.loads
        } else {
            &self.commits
        };
        let fault = planned.lock().unwrap().pop_front().unwrap_or(Fault::None);
        let body = serde_json::from_slice(body).unwrap_or_default();
        let work = || self.tables.lock().unwrap().answer(method, path, &body);
        let error = |code| json!({"error": {"code": code, "message": "as planned"}});
        let (status, body) = match fault {
            Fault::None => work(),
            Fault::Says(status, code) => (status, error(code)),
            Fault::LandsAndSays(status) => (work(), (status, error(status))).1,
            Fault::LandsSilently => (work(), std::future::pending().await).1,
            Fault::Takes(time) => (sleep(time).await, work()).1,
        };
        let headers = [(http::header::RETRY_AFTER, 1.into())]
            .into_iter()
            .collect();
        rest::Answer::new(status.try_into().unwrap(), headers, body.to_string())
    }
}

#[async_trait]
impl Catalog for Faulty {
    async fn pass(&self, request: Request) -> Result<Response, RestError> {
        let (parts, body) = request.into_parts();
        let (body, origin) = (to_bytes(body, usize::MAX).await.unwrap(), Origin::default());
        let answer = self.call(parts.method.as_str(), &origin, parts.uri.path(), &body);
        Ok(answer.await.into_response())
    }

    async fn get(
        &self,
        origin: &Origin,
        path: &str,
        query: Option<&str>,
    ) -> Result<rest::Answer, RestError> {
        assert_eq!(query, Some("snapshots=all"));
        Ok(self.call("GET", origin, path, b"").await)
    }

    async fn post(
        &self,
        origin: &Origin,
        path: &str,
        body: Bytes,
    ) -> Result<rest::Answer, RestError> {
        Ok(self.call("POST", origin, path, &body).await)
    }
}

struct Lake {
    catalog: Arc<Faulty>,
    sidecars: [Router; 2],
    leases: Leases,
}

impl Lake {
    /// With the tables `t` and `u`, which take turns and have a snapshot each.
    fn new() -> Self {
        Self::on(in_memory())
    }

    fn on(store: SharedStore) -> Self {
        let catalog = Arc::<Faulty>::default();
        let leases =
            [(); 2].map(|()| Leases::start_with(store.clone(), Clock::tokio(), Duration::ZERO));
        let settings = iceberg::defaults();
        let lake = Self {
            sidecars: (leases.clone()).map(|it| iceberg::router(it, catalog.clone(), settings)),
            leases: leases[0].clone(),
            catalog,
        };
        lake.create("t", &[TURNS]);
        lake.create("u", &[TURNS]);
        lake
    }

    /// A call that goes round the sidecars.
    fn directly(&self, path: &str, body: &Value) {
        let answer = self
            .catalog
            .tables
            .lock()
            .unwrap()
            .answer("POST", path, body);
        assert!(answer.0 < 300, "{answer:?}");
    }

    fn create(&self, name: &str, properties: &[(&str, &str)]) {
        self.directly("/v1/namespaces/d/tables", &new_table(name, properties));
        self.directly(&table_path(name), &self.append(name, 0));
    }

    fn load(&self, name: &str) -> Value {
        self.catalog.tables.lock().unwrap().load(name).1
    }

    /// A first attempt, on the table as it is.
    fn append(&self, name: &str, id: i64) -> Value {
        append(&self.load(name), "main", id, 1)
    }

    /// A first attempt on `t`, which the snapshot `-id` then overtakes.
    fn stale(&self, id: i64) -> Value {
        let commit = self.append("t", id);
        self.directly(&table_path("t"), &self.append("t", -id));
        commit
    }

    /// The main branch's snapshots, but for the first and those of [`Lake::stale`].
    fn history(&self, name: &str) -> Vec<i64> {
        let loaded = self.load(name);
        let ids = lineage(&loaded)
            .into_iter()
            .flat_map(|it| it["snapshot-id"].as_i64());
        ids.filter(|id| *id > 0).collect()
    }

    fn post(
        &self,
        sidecar: usize,
        path: &str,
        headers: Headers,
        body: &Value,
    ) -> JoinHandle<Answer> {
        let request = http::Request::post(format!("/iceberg{path}"));
        let request = headers
            .iter()
            .fold(request, |it, (name, value)| it.header(*name, *value));
        let (routes, body) = (self.sidecars[sidecar].clone(), body.clone());
        tokio::spawn(async move { send(&routes, request, &body).await })
    }

    /// Java's commit to `t`.
    fn commit(&self, sidecar: usize, body: &Value) -> JoinHandle<Answer> {
        self.post(sidecar, &table_path("t"), &[JAVA], body)
    }

    /// Gives `t`'s turn to the writer of this snapshot, which does not use it yet.
    async fn give_turn_to(&self, id: i64) {
        assert_eq!(status(self.commit(0, &self.stale(id))).await, 409);
        assert_eq!(self.holders().await, [format!("snapshot {id}")]);
    }

    async fn holders(&self) -> Vec<String> {
        let page = self.leases.client().list("", 10, None).await.unwrap();
        page.resources
            .into_iter()
            .filter_map(|it| Some(it.lease?.holder))
            .collect()
    }

    fn plan(&self, commits: &[Fault], loads: &[Fault]) {
        self.catalog.commits.lock().unwrap().extend(commits);
        self.catalog.loads.lock().unwrap().extend(loads);
    }

    fn take_calls(&self) -> String {
        std::mem::take(&mut *self.catalog.calls.lock().unwrap()).join(" ")
    }
}

async fn status(call: JoinHandle<Answer>) -> u16 {
    call.await.unwrap().status
}

/// The status, and the whole seconds until it came.
async fn timed(call: JoinHandle<Answer>) -> (u16, u64) {
    let began = Instant::now();
    (status(call).await, began.elapsed().as_secs())
}

async fn assert_waits(call: &JoinHandle<Answer>) {
    sleep(SECOND / 10).await;
    assert!(!call.is_finished());
}

/// Checks Iceberg's error body, whose code is the one that Java believes.
#[track_caller]
fn fails(answer: Answer, status: u16, cause: &str) {
    let error = &answer.body["error"];
    assert_eq!(
        (answer.status, &error["code"]),
        (status, &json!(status)),
        "{error}"
    );
    assert!(
        error["message"].as_str().unwrap().contains(cause),
        "no {cause:?} in {error}"
    );
}
