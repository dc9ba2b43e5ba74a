//! A small catalog that knows nothing of leases, and whose commits a test can hold or spoil.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use leasegate_tests::paimon_clients::TOKEN;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

/// What happens to the next commit.
pub enum Fault {
    /// It is answered so, and not applied.
    Answer(u16, &'static str),
    /// It is applied, and the connection breaks.
    LoseReply,
    /// The first channel says that it has come; it is applied once the second is closed.
    Hold(oneshot::Sender<()>, oneshot::Receiver<()>),
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    pub uri: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

struct Table {
    id: String,
    options: Value,
    snapshots: Vec<Value>,
}

#[derive(Default)]
pub struct Inner {
    pub seen: Vec<Seen>,
    pub fault: Option<Fault>,
    pub serves_no_history: bool,
    tables: BTreeMap<String, Table>,
}

pub struct Upstream {
    pub url: String,
    inner: Arc<Mutex<Inner>>,
    _server: AbortOnDropHandle<()>,
}

impl Upstream {
    pub async fn start() -> Self {
        let inner = Arc::<Mutex<Inner>>::default();
        let routes = Router::new()
            .route("/v1/p/echo", axum::routing::post(async |body: Body| body))
            .fallback(serve)
            .with_state(inner.clone());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = tokio::spawn(async { axum::serve(listener, routes).await.unwrap() });
        Self {
            url,
            inner,
            _server: AbortOnDropHandle::new(server),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap()
    }

    pub fn commits_seen(&self) -> usize {
        self.state()
            .seen
            .iter()
            .filter(|seen| seen.uri.ends_with("/commit"))
            .count()
    }

    /// Holds the next commit. Gives the news of its coming, and what to drop to let it through.
    pub fn hold_next_commit(&self) -> (oneshot::Receiver<()>, oneshot::Sender<()>) {
        let ((came, coming), (gate, opened)) = (oneshot::channel(), oneshot::channel());
        self.state().fault = Some(Fault::Hold(came, opened));
        (coming, gate)
    }
}

fn error(code: u16, kind: &str) -> Response {
    let body = json!({"code": code, "message": "says the upstream", "resourceType": kind});
    (StatusCode::from_u16(code).unwrap(), Json(body)).into_response()
}

async fn serve(State(inner): State<Arc<Mutex<Inner>>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else {
        return error(400, "");
    };
    let seen = Seen {
        method: parts.method.to_string(),
        uri: parts.uri.to_string(),
        headers: parts.headers,
        body,
    };
    inner.lock().unwrap().seen.push(seen.clone());
    if seen
        .headers
        .get("authorization")
        .is_none_or(|sent| *sent != format!("Bearer {TOKEN}"))
    {
        return error(401, "");
    }
    let is_commit = parts.uri.path().ends_with("/commit");
    let fault = inner.lock().unwrap().fault.take_if(|_| is_commit);
    let lose_reply = matches!(fault, Some(Fault::LoseReply));
    match fault {
        Some(Fault::Answer(status, body)) => {
            return (StatusCode::from_u16(status).unwrap(), body).into_response();
        }
        Some(Fault::Hold(came, opened)) => {
            _ = came.send(());
            _ = opened.await;
        }
        _ => {}
    }
    let body = serde_json::from_slice(&seen.body).unwrap_or_default();
    let response = inner
        .lock()
        .unwrap()
        .answer(&seen.method, parts.uri.path(), body);
    if lose_reply {
        let broken = futures::stream::iter([Err::<Bytes, _>(std::io::Error::other("lost"))]);
        return Body::from_stream(broken).into_response();
    }
    response
}

impl Inner {
    fn answer(&mut self, method: &str, path: &str, body: Value) -> Response {
        let segments: Vec<&str> = path.split('/').skip(3).collect();
        let name = |identifier: &Value| identifier["object"].as_str().unwrap().to_owned();
        match (method, segments.as_slice()) {
            ("POST", ["databases"]) => {}
            ("POST", ["databases", _, "tables"]) => {
                let id = format!("id-{}", fastrand::u64(..));
                let table = Table {
                    id,
                    options: body["schema"]["options"].clone(),
                    snapshots: vec![],
                };
                self.tables.insert(name(&body["identifier"]), table);
            }
            ("POST", ["tables", "rename"]) => {
                let table = self.tables.remove(&name(&body["source"])).unwrap();
                self.tables.insert(name(&body["destination"]), table);
            }
            ("DELETE", ["databases", _, "tables", name]) => drop(self.tables.remove(*name)),
            (_, ["databases", _, "tables", name, rest @ ..]) => {
                return match self.tables.get_mut(name.trim_end_matches("%24branch_main")) {
                    Some(_) if self.serves_no_history && rest.first() == Some(&"snapshots") => {
                        error(501, "")
                    }
                    Some(table) => table.answer(method, rest, body),
                    None => error(404, "TABLE"),
                };
            }
            _ => {
                let headers = [("x-upstream", "kept"), ("location", "/elsewhere")];
                return (
                    StatusCode::TEMPORARY_REDIRECT,
                    headers,
                    &b"\xff not JSON"[..],
                )
                    .into_response();
            }
        }
        StatusCode::OK.into_response()
    }
}

impl Table {
    fn answer(&mut self, method: &str, rest: &[&str], body: Value) -> Response {
        let found = match (method, rest) {
            ("GET", []) => Some(json!({"id": self.id, "schema": {"options": self.options}})),
            ("POST", []) => {
                let change = &body["changes"][0];
                self.options[change["key"].as_str().unwrap()] = change["value"].clone();
                Some(json!({}))
            }
            ("GET", ["snapshot"]) => self
                .snapshots
                .last()
                .map(|head| json!({"snapshot": {"snapshot": head}})),
            ("GET", ["snapshots", id]) => self
                .snapshots
                .get(id.parse::<usize>().unwrap() - 1)
                .map(|found| json!({"snapshot": found})),
            ("POST", ["commit"]) => {
                let snapshot = &body["snapshot"];
                let base = self
                    .snapshots
                    .last()
                    .map_or(&Value::Null, |head| &head["uuid"]);
                if snapshot["id"] == self.snapshots.len() + 1
                    && body.get("baseSnapshotUuid").is_none_or(|sent| sent == base)
                {
                    self.snapshots.push(snapshot.clone());
                }
                Some(json!({"success": self.snapshots.contains(snapshot)}))
            }
            _ => return error(501, ""),
        };
        found.map_or_else(
            || error(404, "SNAPSHOT"),
            |found| Json(found).into_response(),
        )
    }
}
