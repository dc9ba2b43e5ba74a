//! The way from a sidecar to the Iceberg catalog, and what can go wrong on it.

use std::future::pending;
use std::sync::Arc;

use async_trait::async_trait;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use leasegate::iceberg::Catalog;
use leasegate::rest::{Answer, Origin, RestError};
use leasegate_tests::iceberg::list_of;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::plan::Kind;
use crate::world::{World, one_in, sleep};

pub struct UpstreamLink {
    world: Arc<World>,
    sidecar: usize,
    killed: CancellationToken,
}

impl UpstreamLink {
    pub fn new(world: &Arc<World>, sidecar: usize, killed: CancellationToken) -> Self {
        Self {
            world: world.clone(),
            sidecar,
            killed,
        }
    }

    async fn sidecar_running(&self) {
        self.world
            .outlast(|kind| kind == Kind::SidecarPause(self.sidecar))
            .await;
        if self.killed.is_cancelled() {
            pending().await
        }
    }

    async fn call(
        &self,
        method: &'static str,
        path: &str,
        body: Value,
    ) -> Result<Answer, RestError> {
        self.sidecar_running().await;
        let (world, path, ttl) = (self.world.clone(), path.to_owned(), self.world.plan.ttl);
        let is_bad = world.fault(|kind| kind == Kind::BadUpstream).is_some();
        let strikes = |chances| is_bad && one_in(chances);
        let delay = || {
            fastrand::u64(
                ..if strikes(if method == "GET" { 8 } else { 2 }) {
                    3 * ttl
                } else {
                    10
                },
            )
        };
        let (out, back, is_lost) = (delay(), delay(), strikes(8));
        let shows_history = !world.iceberg.lock().unwrap().hides_history;
        // A request that has been sent lives on, whatever becomes of its sidecar.
        let served = tokio::spawn(async move {
            sleep(out).await;
            if is_lost {
                return None;
            }
            let answer = world.iceberg.lock().unwrap().answer(method, &path, &body);
            if method == "POST" && answer.0 < 300 {
                let landed = (world.stamp(), list_of(&body).as_str().unwrap().into());
                world.history().appended.push(landed);
            }
            Some(answer)
        });
        let gateway = |code: u16| Some((code, json!({"error": {"code": code}})));
        let answer = match strikes(if method == "GET" { 6 } else { 2 }) {
            // A gateway gives up early, and the request goes on.
            true if one_in(2) => gateway(504),
            // Or it has sent the request twice, and passes back one copy's 409, sooner or later.
            true if method == "POST" && shows_history && one_in(2) => gateway(409),
            true if method == "POST" && shows_history => (served.await, gateway(409)).1,
            true => (served.await, None).1,
            false => served.await.ok().flatten(),
        };
        sleep(back).await;
        self.sidecar_running().await;
        let (status, body) = answer.ok_or_else(|| match method {
            "GET" => RestError::unavailable("connection reset"),
            _ => RestError::unknown("connection reset"),
        })?;
        Ok(Answer::new(
            status.try_into().unwrap(),
            Default::default(),
            body.to_string(),
        ))
    }
}

#[async_trait]
impl Catalog for UpstreamLink {
    async fn pass(&self, request: Request) -> Result<Response, RestError> {
        let path = request.uri().path().to_owned();
        Ok(self.call("GET", &path, Value::Null).await?.into_response())
    }

    async fn get(&self, _: &Origin, path: &str, _: Option<&str>) -> Result<Answer, RestError> {
        self.call("GET", path, Value::Null).await
    }

    async fn post(&self, _: &Origin, path: &str, body: Bytes) -> Result<Answer, RestError> {
        self.call("POST", path, serde_json::from_slice(&body).unwrap())
            .await
    }
}
