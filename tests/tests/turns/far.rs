//! Sidecars in this process, on a store that is one round trip away. For a paused clock.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use http::Method;
use leasegate::catalog::Builtin;
use leasegate::catalog::warehouse::Warehouse;
use leasegate::lease::Leases;
use leasegate::metadata::Metadata;
use leasegate::paimon::narrow::Visibility;
use leasegate::paimon::{self, Backend};
use leasegate::store::{Batcher, SharedStore, in_memory};
use leasegate::turns::Settings;
use leasegate_client::Clock;
use leasegate_tests::in_process::{OldHead, Unfenced, send};
use leasegate_tests::rest::{Answer, new_table};
use leasegate_tests::slow_store::SlowStore;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

const ROUND_TRIP: Duration = Duration::from_millis(10);

pub const TABLE: &str = "databases/d/tables/t";

/// What the work gives, and the round trips that it waited for.
pub async fn trips<T>(work: impl Future<Output = T>) -> (T, u32) {
    let began = Instant::now();
    (
        work.await,
        began.elapsed().div_duration_f64(ROUND_TRIP) as u32,
    )
}

struct AllBut(&'static str);

impl Visibility for AllBut {
    fn sees(&self, name: &[&str]) -> bool {
        name.get(1).is_some_and(|table| *table != self.0)
    }

    fn sees_into(&self, _: &str) -> bool {
        true
    }
}

pub struct Far {
    pub link: SlowStore,
    files: Warehouse,
    pub store: SharedStore,
    routes: Router,
}

impl Far {
    /// With the table `d.t`.
    pub async fn built_in(options: &[(&str, &str)]) -> Self {
        let far = Self::on(SlowStore::new(ROUND_TRIP), Warehouse::in_memory(), false);
        far.await.with_table(options).await
    }

    /// The same, before an upstream that answers at once.
    pub async fn before_an_upstream(options: &[(&str, &str)]) -> Self {
        let far = Self::on(SlowStore::new(ROUND_TRIP), Warehouse::in_memory(), true);
        far.await.with_table(options).await
    }

    /// Another sidecar, which has seen nothing yet.
    pub async fn another(&self) -> Self {
        self.another_with(|_| {}).await
    }

    pub async fn another_with(&self, change: impl FnOnce(&mut SlowStore)) -> Self {
        let mut link = self.link.clone();
        change(&mut link);
        Self::on(link, self.files.clone(), false).await
    }

    async fn on(link: SlowStore, files: Warehouse, has_upstream: bool) -> Self {
        let store = Batcher::start(Arc::new(link.clone()));
        let start =
            |store: &SharedStore| Leases::start_with(store.clone(), Clock::tokio(), Duration::ZERO);
        let open = async |store: SharedStore, leases: Leases| {
            let catalog =
                Builtin::open(Metadata::new(store), leases.client(), files.clone(), false);
            catalog
                .await
                .unwrap()
                .with_retention(Duration::from_secs(3600))
        };
        let (leases, near) = (start(&store), in_memory());
        let backend = Backend::Local(match has_upstream {
            true => Arc::new(Unfenced::new(
                open(near.clone(), start(&near)).await,
                OldHead::Refuses,
            )),
            false => Arc::new(open(store.clone(), leases.clone()).await),
        });
        let settings = Settings {
            wait: Duration::ZERO,
            ..Settings::default()
        };
        let routes = paimon::router(leases.clone(), backend, settings);
        // The mirror is filled by then.
        sleep(2 * ROUND_TRIP).await;
        Self {
            link,
            files,
            store,
            routes,
        }
    }

    async fn with_table(self, options: &[(&str, &str)]) -> Self {
        self.post("databases", &json!({"name": "d"})).await.ok();
        self.create("d", "t", options).await;
        self
    }

    pub async fn call(&self, method: Method, path: &str, body: &Value) -> Answer {
        let request = http::Request::builder().uri(format!("/v1/p/{path}"));
        send(&self.routes, request.method(method), body).await
    }

    pub async fn get(&self, path: &str) -> Answer {
        self.call(Method::GET, path, &Value::Null).await
    }

    /// As a token would that has rights to some tables only, and so gets filtered lists.
    pub async fn get_filtered(&self, path: &str) -> Answer {
        let request = http::Request::builder().uri(format!("/v1/p/{path}"));
        let visibility: Arc<dyn Visibility> = Arc::new(AllBut("t"));
        send(&self.routes, request.extension(visibility), &Value::Null).await
    }

    pub async fn post(&self, path: &str, body: &Value) -> Answer {
        self.call(Method::POST, path, body).await
    }

    pub async fn create(&self, database: &str, name: &str, options: &[(&str, &str)]) {
        let table = new_table(database, name, options);
        self.post(&format!("databases/{database}/tables"), &table)
            .await
            .ok();
    }

    /// The writer's snapshot with this id, for `d.t`.
    pub async fn commit(&self, user: &str, id: i64) -> Answer {
        let snapshot = json!({"id": id, "schemaId": 0, "commitUser": user});
        self.post(&format!("{TABLE}/commit"), &json!({"snapshot": snapshot}))
            .await
    }
}
