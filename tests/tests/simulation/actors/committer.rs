//! Paimon writers, which retry as Paimon's clients do. Every second one knows of leases.

use http::{Method, StatusCode};
use leasegate_tests::rest::{TURNS, new_table};
use serde_json::{Value, json};

use super::Actor;
use crate::history::{Outcome, Tag};
use crate::plan::SIDECARS;
use crate::world::{one_in, sleep};

pub const TABLE: &str = "databases/d/tables/t";

impl Actor {
    /// After a 5xx or no reply, the next call goes to another sidecar.
    pub(super) async fn send(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Option<(StatusCode, Value)> {
        let reply = self.links[self.route.get()].rest(method, path, body).await;
        if reply
            .as_ref()
            .is_none_or(|(status, _)| status.is_server_error())
        {
            self.route.set((self.route.get() + 1) % SIDECARS);
        }
        reply
    }

    /// The body of a 200 or 404, or of a 409 for a branch that exists.
    async fn rest(&self, method: Method, path: &str, body: &Value) -> Option<Value> {
        let (status, body) = self.send(method, path, body).await?;
        let answered = matches!(status.as_u16(), 200 | 404) || body["resourceType"] == "BRANCH";
        assert!(answered || status.is_server_error(), "{path}: {body}");
        answered.then_some(body)
    }

    pub(super) async fn read(&self, what: &str) -> Option<Value> {
        self.rest(Method::GET, &format!("{TABLE}{what}"), &Value::Null)
            .await
    }

    pub(super) async fn post(&self, what: &str, body: &Value) -> Option<Value> {
        self.rest(Method::POST, &format!("{TABLE}{what}"), body)
            .await
    }

    pub(super) async fn create_table(&self) -> String {
        let table = new_table("d", "t", &[TURNS]);
        self.rest(Method::POST, "databases", &json!({"name": "d"}))
            .await
            .unwrap();
        self.rest(Method::POST, "databases/d/tables", &table)
            .await
            .unwrap();
        self.read("").await.unwrap()["id"].as_str().unwrap().into()
    }

    /// None, if there is no such branch.
    pub(super) async fn snapshots(&self, branch: &str) -> Vec<Value> {
        let page = self
            .read(&format!("{branch}/snapshots?maxResults=100"))
            .await
            .unwrap();
        assert_eq!(page["nextPageToken"], Value::Null);
        page["snapshots"].as_array().cloned().unwrap_or_default()
    }

    /// Gets one piece of work committed, in as many snapshots' attempts as it takes.
    pub(super) async fn commit(&self) -> Option<()> {
        let work = self.tag();
        // The id that an attempt in doubt may have taken.
        let mut in_doubt = None;
        loop {
            if self.attempt(&work, &mut in_doubt).await.is_some() {
                self.world.tell(&work, Outcome::Done);
                return Some(());
            }
            sleep(fastrand::u64(10..150)).await;
        }
    }

    async fn attempt(&self, work: &Tag, in_doubt: &mut Option<i64>) -> Option<()> {
        let lock = json!({"tableId": self.props.table_id, "commitUser": self.name});
        let takes_leases = self.index.is_multiple_of(2);
        if takes_leases && self.post("/commit-lock", &lock).await?["acquired"] != true {
            sleep(100).await;
            return None;
        }
        let head = self.read("/snapshot").await?["snapshot"]["snapshot"].take();
        let id = head["id"].as_i64().unwrap_or(0) + 1;
        if let Some(taken) = in_doubt.filter(|taken| *taken < id) {
            let found = self.read(&format!("/snapshots/{taken}")).await?;
            if found["snapshot"]["work"] == **work {
                return Some(());
            }
            *in_doubt = None;
        }

        // Some attempts outlast their turn.
        self.think(if !self.is_calm() && one_in(4) { 14 } else { 2 })
            .await;
        if takes_leases && one_in(3) {
            self.post("/commit-lock/renew", &lock).await?;
        }
        let commit = json!({
            "tableId": self.props.table_id,
            "baseSnapshotUuid": head["uuid"],
            "snapshot": {"id": id, "schemaId": 0, "commitUser": self.name, "work": work, "uuid": self.tag()},
        });
        let mut answer = self.post("/commit", &commit).await;
        if answer.is_none() {
            *in_doubt = Some(id);
            // As Java's HTTP client does after a 503.
            if one_in(2) {
                answer = self.post("/commit", &commit).await;
            }
        }
        if takes_leases && one_in(3) {
            self.post("/commit-lock/release", &lock).await;
        }
        (answer?["success"] == true).then_some(())
    }
}
