//! A scripted Paimon REST server, for the faults that a real one will not produce on demand.

use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::response::Response;
use http::{HeaderMap, Uri};
use leasegate_client::paimon::Catalog;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

/// A request that the server has seen.
#[derive(Clone, Debug)]
pub struct Call {
    /// The path and query. For a table of database `d`, only what follows `tables/`.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

pub enum Reply {
    Json(u16, Value),
    Text(u16, String),
    /// Never answers.
    Hang,
    /// Breaks the connection in the middle of a 200.
    Cut,
}

pub fn ok(body: Value) -> Reply {
    Reply::Json(200, body)
}

pub fn error(code: u16, resource_type: &str) -> Reply {
    Reply::Json(
        code,
        json!({"code": code, "message": "as scripted", "resourceType": resource_type}),
    )
}

pub fn table(id: &str, options: Value) -> Reply {
    ok(json!({"id": id, "path": "/w/t", "schemaId": 0, "schema": {"options": options}}))
}

pub fn head(id: i64) -> Reply {
    ok(json!({"snapshot": {"snapshot": {"id": id, "uuid": format!("u{id}")}, "recordCount": 1}}))
}

pub struct Mock {
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
    _server: AbortOnDropHandle<()>,
}

impl Mock {
    /// Answers the configuration call itself, and all else by the script.
    pub async fn start(mut script: impl FnMut(&Call) -> Reply + Send + 'static) -> Self {
        Self::bare(move |call| match call.path.starts_with("/v1/config") {
            true => ok(json!({"defaults": {"prefix": "p"}, "overrides": {}})),
            false => script(call),
        })
        .await
    }

    pub async fn bare(script: impl FnMut(&Call) -> Reply + Send + 'static) -> Self {
        let calls = Arc::new(Mutex::new(Vec::new()));
        let (script, log) = (Arc::new(Mutex::new(script)), calls.clone());
        let app = axum::Router::new().fallback(move |uri: Uri, headers: HeaderMap, body: Bytes| {
            let call = Call {
                path: uri
                    .to_string()
                    .trim_start_matches("/v1/p/databases/d/tables/")
                    .to_owned(),
                headers,
                body: serde_json::from_slice(&body).unwrap_or_default(),
            };
            log.lock().unwrap().push(call.clone());
            respond(script.lock().unwrap()(&call))
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = tokio::spawn(async { axum::serve(listener, app).await.unwrap() });
        Self {
            url,
            calls,
            _server: AbortOnDropHandle::new(server),
        }
    }

    pub async fn catalog(&self) -> Catalog {
        Catalog::connect(&self.url).await.unwrap()
    }

    /// The calls since this was last asked.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }

    pub fn take_paths(&self) -> Vec<String> {
        self.take_calls()
            .into_iter()
            .map(|call| call.path)
            .collect()
    }
}

async fn respond(reply: Reply) -> Response {
    let (status, body) = match reply {
        Reply::Json(status, body) => (status, Body::from(body.to_string())),
        Reply::Text(status, body) => (status, Body::from(body)),
        Reply::Hang => std::future::pending().await,
        Reply::Cut => (
            200,
            Body::from_stream(futures::stream::iter([Ok("{"), Err("cut")])),
        ),
    };
    Response::builder()
        .status(status)
        .header("location", "/elsewhere")
        .body(body)
        .unwrap()
}
