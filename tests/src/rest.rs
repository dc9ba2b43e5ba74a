//! Paimon's REST calls, as a writer makes them.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use crate::paimon_clients::TOKEN;
use http::Method;
use serde_json::{Value, json};

pub const TURNS: (&str, &str) = ("rest.commit.lock-enabled", "true");
pub const LEASE: &str = "leasegate.commit-lease";

/// It keeps no connection, since each test has a runtime of its own.
pub static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
    let client = reqwest::Client::builder()
        .no_proxy()
        .pool_max_idle_per_host(0)
        .tls_certs_only([]);
    client
        .redirect(reqwest::redirect::Policy::none())
        .timeout(Duration::from_secs(120))
        .build()
        .unwrap()
});

/// Unlike [`HTTP`], it keeps its connections.
pub fn pooled(timeout: Duration) -> reqwest::Client {
    let builder = reqwest::Client::builder().no_proxy();
    builder.timeout(timeout).build().unwrap()
}

/// The body of the answer, whatever its status.
pub async fn text_of(request: reqwest::RequestBuilder) -> String {
    request.send().await.unwrap().text().await.unwrap()
}

#[derive(Debug)]
pub struct Answer {
    /// 0 if no answer came.
    pub status: u16,
    pub body: Value,
}

impl Answer {
    pub async fn to(request: reqwest::RequestBuilder) -> Self {
        let answer = async {
            let response = request.send().await?;
            let status = response.status().as_u16();
            Ok::<_, reqwest::Error>(Self {
                status,
                body: serde_json::from_slice(&response.bytes().await?).unwrap_or_default(),
            })
        };
        answer.await.unwrap_or_else(|error| Self {
            status: 0,
            body: format!("{error:?}").into(),
        })
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        self.body
    }

    /// The answer to a commit.
    #[track_caller]
    pub fn success(self) -> bool {
        self.ok()["success"].as_bool().unwrap()
    }

    /// The answer to `commit-lock` or its renewal.
    #[track_caller]
    pub fn acquired(self) -> bool {
        self.ok()["acquired"].as_bool().unwrap()
    }

    /// Checks that this is Paimon's error body, and that it names the cause.
    #[track_caller]
    pub fn fails(self, status: u16, cause: &str) -> Value {
        assert_eq!(
            (self.status, &self.body["code"]),
            (status, &json!(status)),
            "{}",
            self.body
        );
        assert!(
            self.body["message"].as_str().unwrap().contains(cause),
            "no {cause:?} in {}",
            self.body
        );
        self.body
    }

    /// As [`Answer::fails`], and checks the type by which clients choose their exception.
    #[track_caller]
    pub fn fails_for(self, resource_type: &str, status: u16, cause: &str) {
        assert_eq!(self.fails(status, cause)["resourceType"], resource_type);
    }
}

/// The request for a table with one column.
pub fn new_table(database: &str, name: &str, options: &[(&str, &str)]) -> Value {
    let options = Value::from_iter(options.iter().copied());
    let fields = json!([{"id": 0, "name": "k", "type": "INT"}]);
    let schema =
        json!({"fields": fields, "partitionKeys": [], "primaryKeys": [], "options": options});
    json!({"identifier": {"database": database, "object": name}, "schema": schema})
}

/// One sidecar's catalog.
#[derive(Clone)]
pub struct Api(pub String);

impl Api {
    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        HTTP.request(method, format!("{}/v1/p{path}", self.0))
            .bearer_auth(TOKEN)
    }

    pub async fn get(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::GET, path)).await
    }

    /// Sends no `Content-Type`, like pypaimon.
    pub async fn post(&self, path: &str, body: &Value) -> Answer {
        Answer::to(self.request(Method::POST, path).body(body.to_string())).await
    }

    pub async fn delete(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::DELETE, path)).await
    }

    pub async fn create_database(&self, name: &str) {
        self.post("/databases", &json!({"name": name, "options": {}}))
            .await
            .ok();
    }

    pub async fn try_create_table(
        &self,
        database: &str,
        name: &str,
        options: &[(&str, &str)],
    ) -> Answer {
        let body = new_table(database, name, options);
        self.post(&format!("/databases/{database}/tables"), &body)
            .await
    }

    /// Creates it in the database `d`.
    pub async fn create_table(&self, name: &str, options: &[(&str, &str)]) -> Table {
        self.try_create_table("d", name, options).await.ok();
        self.table(name).await
    }

    /// One that the database `d` has.
    pub async fn table(&self, name: &str) -> Table {
        self.table_at(format!("/databases/d/tables/{name}")).await
    }

    pub async fn table_at(&self, path: String) -> Table {
        let id = self.get(&path).await.ok()["id"]
            .as_str()
            .unwrap()
            .to_owned();
        Table {
            api: self.clone(),
            path,
            id,
        }
    }

    pub async fn rename(&self, database: &str, from: &str, to: &str) -> Answer {
        let name = |object| json!({"database": database, "object": object});
        self.post(
            "/tables/rename",
            &json!({"source": name(from), "destination": name(to)}),
        )
        .await
    }
}

#[derive(Clone)]
pub struct Table {
    pub api: Api,
    pub path: String,
    pub id: String,
}

impl Table {
    pub fn through(&self, api: Api) -> Self {
        Self {
            api,
            ..self.clone()
        }
    }

    pub fn request(&self, method: Method, tail: &str) -> reqwest::RequestBuilder {
        self.api.request(method, &format!("{}{tail}", self.path))
    }

    pub async fn get(&self, tail: &str) -> Answer {
        Answer::to(self.request(Method::GET, tail)).await
    }

    pub async fn post(&self, tail: &str, body: &Value) -> Answer {
        self.api.post(&format!("{}{tail}", self.path), body).await
    }

    /// The table's directory, in a warehouse on files.
    pub async fn dir(&self) -> PathBuf {
        let loaded = self.api.get(&self.path).await.ok();
        let path = loaded["path"].as_str().unwrap();
        path.strip_prefix("file://").unwrap().into()
    }

    pub async fn set_option(&self, key: &str, value: &str) {
        self.post(
            "",
            &json!({"changes": [{"action": "setOption", "key": key, "value": value}]}),
        )
        .await
        .ok();
    }

    /// Null for an empty table.
    pub async fn try_head(&self) -> Result<Value, Answer> {
        let mut answer = self.get("/snapshot").await;
        match answer.status {
            200 => Ok(answer.body["snapshot"]["snapshot"].take()),
            404 if answer.body["resourceType"] == "SNAPSHOT" => Ok(Value::Null),
            _ => Err(answer),
        }
    }

    pub async fn head(&self) -> Value {
        self.try_head().await.unwrap()
    }

    /// Every snapshot up to the head, oldest first. Panics at a gap.
    pub async fn history(&self) -> Vec<Value> {
        let mut history = Vec::new();
        for id in 1..=self.head().await["id"].as_i64().unwrap_or(0) {
            let snapshot = self.get(&format!("/snapshots/{id}")).await.ok()["snapshot"].take();
            assert_eq!(snapshot["id"], id);
            history.push(snapshot);
        }
        history
    }

    pub async fn committers(&self) -> Vec<String> {
        self.history()
            .await
            .iter()
            .map(|snapshot| snapshot["commitUser"].as_str().unwrap().into())
            .collect()
    }

    /// The request for a new commit on `head`.
    pub fn prepare_on(&self, head: &Value, user: &str) -> Value {
        let uuid = format!("{:032x}", fastrand::u128(..));
        json!({
            "tableId": self.id,
            "baseSnapshotUuid": head["uuid"],
            "snapshot": {
                "version": 3, "id": head["id"].as_i64().unwrap_or(0) + 1, "uuid": uuid, "schemaId": 0,
                "baseManifestList": format!("{uuid}-0"), "deltaManifestList": format!("{uuid}-1"),
                "commitUser": user, "commitIdentifier": i64::MAX, "commitKind": "APPEND", "timeMillis": 1,
                "totalRecordCount": 1, "deltaRecordCount": 1,
            },
            "statistics": [],
        })
    }

    pub async fn prepare(&self, user: &str) -> Value {
        self.prepare_on(&self.head().await, user)
    }

    pub async fn send(&self, commit: &Value) -> Answer {
        self.post("/commit", commit).await
    }

    /// One attempt, on the current head.
    pub async fn commit(&self, user: &str) -> Answer {
        self.send(&self.prepare(user).await).await
    }

    pub async fn append(&self, user: &str, count: usize) {
        for _ in 0..count {
            assert!(self.commit(user).await.success());
        }
    }

    async fn lock_call(&self, tail: &str, user: &str) -> Answer {
        self.post(tail, &json!({"tableId": self.id, "commitUser": user}))
            .await
    }

    pub async fn lock(&self, user: &str) -> Answer {
        self.lock_call("/commit-lock", user).await
    }

    pub async fn renew(&self, user: &str) -> Answer {
        self.lock_call("/commit-lock/renew", user).await
    }

    pub async fn release(&self, user: &str) -> Answer {
        self.lock_call("/commit-lock/release", user).await
    }
}
