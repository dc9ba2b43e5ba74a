//! Iceberg writers, which make five attempts as Java does. Some give up sooner.

use leasegate_tests::iceberg::{TURNS, append, new_table, table_path, transaction};
use leasegate_tests::rest::Answer;
use serde_json::Value;

use super::Actor;
use crate::plan::SIDECARS;
use crate::world::{one_in, sleep};

const TABLES: [&str; 2] = ["t", "u"];

impl Actor {
    pub(super) fn create_iceberg_tables(&self) {
        let mut tables = self.world.iceberg.lock().unwrap();
        tables.hides_history = one_in(3);
        for name in TABLES {
            tables.answer(
                "POST",
                "/v1/namespaces/d/tables",
                &new_table(name, &[TURNS]),
            );
        }
    }

    /// After a 5xx or no reply, the next call goes to another sidecar.
    async fn call(&self, path: &str, commit: Option<&Value>) -> Option<Answer> {
        let reply = self.links[self.route.get()]
            .iceberg(path, self.index > 0, commit)
            .await;
        let reply = reply.filter(|it| it.status < 500);
        if reply.is_none() {
            self.route.set((self.route.get() + 1) % SIDECARS);
        }
        reply
    }

    pub(super) async fn append(&self) -> Option<()> {
        let (id, branch) = (fastrand::i64(1..), if one_in(6) { "audit" } else { "main" });
        let tables = &TABLES[..if one_in(6) { 2 } else { 1 }];
        for attempt in 1..=5 {
            let mut changes = Vec::new();
            for name in tables {
                let loaded = self.call(&table_path(name), None).await?.ok();
                changes.push((name, append(&loaded, branch, id, attempt)));
            }
            // Some attempts outlast their turn.
            self.think(if !self.is_calm() && one_in(6) { 14 } else { 1 })
                .await;
            let (path, commit) = match tables {
                [name] => (table_path(name), changes.remove(0).1),
                _ => ("/v1/transactions/commit".into(), transaction(changes)),
            };
            // Older clients, and gateways, send the same request again.
            let mut answer = None;
            for _copy in 0..3 {
                if answer.is_none() {
                    answer = self.call(&path, Some(&commit)).await;
                }
            }
            if answer?.status != 409 {
                return Some(());
            }
            if !self.is_calm() && one_in(6) {
                break;
            }
            sleep(fastrand::u64(1..50)).await;
        }
        None
    }
}
