//! A Paimon REST server for the faults that a real one will not produce on demand. A script answers
//! each call, or leaves it to a few tables in memory that know nothing of leases.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::response::Response;
use http::{HeaderMap, Method};
use leasegate_client::paimon::Catalog;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use crate::paimon_clients::TOKEN;

/// A request that the server has seen.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    pub uri: String,
    /// The path and query. For a table of database `d`, only what follows `tables/`.
    pub path: String,
    pub headers: HeaderMap,
    pub bytes: Bytes,
    pub body: Value,
}

pub enum Reply {
    Json(u16, Value),
    Text(u16, Bytes),
    /// Never answers.
    Hang,
    /// Breaks the connection in the middle of a 200.
    Cut,
    /// The tables answer.
    Tables,
    /// The tables take the call, and the connection breaks.
    Lost,
    /// The tables take the call, and no answer comes.
    Silent,
    /// A status and one header.
    Headed(u16, &'static str, String),
    /// The first channel says that the call has come; the tables answer once the second is closed.
    Hold(oneshot::Sender<()>, oneshot::Receiver<()>),
}

pub fn ok(body: Value) -> Reply {
    Reply::Json(200, body)
}

pub fn error(code: u16, resource_type: &str) -> Reply {
    let body = json!({"code": code, "message": "as scripted", "resourceType": resource_type});
    Reply::Json(code, body)
}

pub fn table(id: &str, options: Value) -> Reply {
    ok(json!({"id": id, "path": "/w/t", "schemaId": 0, "schema": {"options": options}}))
}

pub fn head(id: i64) -> Reply {
    ok(json!({"snapshot": {"snapshot": {"id": id, "uuid": format!("u{id}")}, "recordCount": 1}}))
}

pub struct Shared {
    pub calls: Vec<Call>,
    /// These go before the script.
    pub next: Option<Reply>,
    pub next_commit: Option<Reply>,
    pub serves_no_history: bool,
    script: Box<dyn FnMut(&Call) -> Reply + Send>,
    /// Each has an id, options and snapshots.
    tables: BTreeMap<String, (String, Value, Vec<Value>)>,
}

pub struct FakeCatalog {
    pub url: String,
    shared: Arc<Mutex<Shared>>,
    _server: AbortOnDropHandle<()>,
}

impl FakeCatalog {
    /// Answers the configuration call itself, and all else by the script.
    pub async fn start(mut script: impl FnMut(&Call) -> Reply + Send + 'static) -> Self {
        Self::bare(move |call| match call.path.starts_with("/v1/config") {
            true => ok(json!({"defaults": {"prefix": "p"}, "overrides": {}})),
            false => script(call),
        })
        .await
    }

    /// Serves its tables to those who have the tests' token.
    pub async fn with_tables() -> Self {
        Self::bare(|call| match call.headers.get("authorization") {
            Some(sent) if *sent == format!("Bearer {TOKEN}") => Reply::Tables,
            _ => error(401, ""),
        })
        .await
    }

    pub async fn bare(script: impl FnMut(&Call) -> Reply + Send + 'static) -> Self {
        let shared = Arc::new(Mutex::new(Shared {
            calls: Vec::new(),
            next: None,
            next_commit: None,
            serves_no_history: false,
            script: Box::new(script),
            tables: BTreeMap::new(),
        }));
        let routes = axum::Router::new()
            .route("/v1/p/echo", axum::routing::post(async |body: Body| body))
            .fallback(serve)
            .with_state(shared.clone());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = tokio::spawn(async { axum::serve(listener, routes).await.unwrap() });
        Self {
            url,
            shared,
            _server: AbortOnDropHandle::new(server),
        }
    }

    pub async fn catalog(&self) -> Catalog {
        Catalog::connect(&self.url).await.unwrap()
    }

    pub fn state(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap()
    }

    /// The calls since this was last asked.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.state().calls)
    }

    pub fn take_paths(&self) -> Vec<String> {
        self.take_calls().into_iter().map(|it| it.path).collect()
    }

    pub fn commits_seen(&self) -> usize {
        let is_commit = |call: &&Call| call.uri.ends_with("/commit");
        self.state().calls.iter().filter(is_commit).count()
    }

    /// Holds the next commit. Gives the news of its coming, and what to drop to let it through.
    pub fn hold_next_commit(&self) -> (oneshot::Receiver<()>, oneshot::Sender<()>) {
        let ((came, coming), (gate, opened)) = (oneshot::channel(), oneshot::channel());
        self.state().next_commit = Some(Reply::Hold(came, opened));
        (coming, gate)
    }
}

async fn serve(State(shared): State<Arc<Mutex<Shared>>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let (uri, path) = (parts.uri.to_string(), parts.uri.path());
    let Ok(bytes) = to_bytes(body, usize::MAX).await else {
        return Response::builder().status(400).body("".into()).unwrap();
    };
    let call = Call {
        method: parts.method,
        path: uri.trim_start_matches("/v1/p/databases/d/tables/").into(),
        uri,
        headers: parts.headers,
        body: serde_json::from_slice(&bytes).unwrap_or_default(),
        bytes,
    };
    let mut reply = {
        let shared = &mut *shared.lock().unwrap();
        shared.calls.push(call.clone());
        let planned = shared.next_commit.take_if(|_| path.ends_with("/commit"));
        let planned = planned.or_else(|| shared.next.take());
        planned.unwrap_or_else(|| (shared.script)(&call))
    };
    let tables = || (shared.lock().unwrap()).answer(call.method.as_str(), path, &call.body);
    let cut = || Body::from_stream(futures::stream::iter([Ok("{"), Err("cut")]));
    let (status, body) = loop {
        reply = match reply {
            Reply::Json(status, body) => break (status, body.to_string().into()),
            Reply::Text(status, body) => break (status, body.into()),
            Reply::Hang => std::future::pending().await,
            Reply::Cut => break (200, cut()),
            Reply::Tables => tables(),
            Reply::Lost => (tables(), Reply::Cut).1,
            Reply::Silent => (tables(), Reply::Hang).1,
            Reply::Headed(status, name, value) => {
                let response = Response::builder().status(status).header(name, value);
                return response.body(Body::empty()).unwrap();
            }
            Reply::Hold(came, opened) => (came.send(()), opened.await, Reply::Tables).2,
        }
    };
    let response = Response::builder().status(status);
    let response = response.header("x-upstream", "kept");
    response
        .header("location", "/elsewhere")
        .body(body)
        .unwrap()
}

impl Shared {
    fn answer(&mut self, method: &str, path: &str, body: &Value) -> Reply {
        let segments: Vec<&str> = path.split('/').skip(3).collect();
        let name = |identifier: &str| body[identifier]["object"].as_str().unwrap().to_owned();
        match (method, segments.as_slice()) {
            ("POST", ["databases"]) => {}
            ("POST", ["databases", _, "tables"]) => {
                let id = format!("id-{}", fastrand::u64(..));
                let table = (id, body["schema"]["options"].clone(), Vec::new());
                self.tables.insert(name("identifier"), table);
            }
            ("POST", ["tables", "rename"]) => {
                let table = self.tables.remove(&name("source")).unwrap();
                self.tables.insert(name("destination"), table);
            }
            ("DELETE", ["databases", _, "tables", name]) => drop(self.tables.remove(*name)),
            (_, ["databases", _, "tables", name, rest @ ..]) => {
                return self.about_table(method, name, rest, body);
            }
            _ => return Reply::Text(307, Bytes::from_static(b"\xff not JSON")),
        }
        Reply::Text(200, Bytes::new())
    }

    fn about_table(&mut self, method: &str, name: &str, rest: &[&str], body: &Value) -> Reply {
        let found = self.tables.get_mut(name.trim_end_matches("%24branch_main"));
        let Some((id, options, snapshots)) = found else {
            return error(404, "TABLE");
        };
        let snapshot = match (method, rest) {
            ("GET", []) => return table(id, options.clone()),
            ("POST", []) => {
                let change = &body["changes"][0];
                options[change["key"].as_str().unwrap()] = change["value"].clone();
                return ok(json!({}));
            }
            ("GET", ["snapshot"]) => snapshots.last().map(|head| json!({"snapshot": head})),
            ("GET", ["snapshots", id]) if !self.serves_no_history => {
                snapshots.get(id.parse::<usize>().unwrap() - 1).cloned()
            }
            ("POST", ["commit"]) => {
                let base = snapshots.last().map_or(&Value::Null, |head| &head["uuid"]);
                if body["snapshot"]["id"] == snapshots.len() + 1
                    && body.get("baseSnapshotUuid").is_none_or(|sent| sent == base)
                {
                    snapshots.push(body["snapshot"].clone());
                }
                return ok(json!({"success": snapshots.contains(&body["snapshot"])}));
            }
            _ => return error(501, ""),
        };
        snapshot.map_or(error(404, "SNAPSHOT"), |it| ok(json!({"snapshot": it})))
    }
}
