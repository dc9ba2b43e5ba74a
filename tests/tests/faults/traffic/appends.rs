//! Iceberg writers, over REST: load the table, commit on it, and start again after a 409.

use leasegate_tests::iceberg::{JAVA, append, lineage, list_of, table_path};
use leasegate_tests::rest::{Answer, HTTP};

use super::Actor;
use super::commits::{READ_TIMEOUT, http};
use crate::check::appends::Append;
use crate::history::{Call, Recorder};
use crate::pause;

/// Each with the value of `leasegate.turns`.
pub const TABLES: [(&str, &str); 2] = [("turns", "true"), ("races", "false")];
const COPIES: usize = 3;

pub async fn commit(mut actor: Actor, table: &'static str) {
    let http = http();
    let url = |actor: &Actor| {
        format!(
            "{}/iceberg{}",
            actor.routes.http[actor.sidecar],
            table_path(table)
        )
    };
    let (mut id, mut attempt) = (actor.unique() as i64, 0);
    while actor.goes_on().await {
        let loaded = Answer::to(http.get(url(&actor)).timeout(READ_TIMEOUT)).await;
        if loaded.status != 200 {
            actor.move_on();
            continue;
        }
        attempt += 1;
        let (commit, mut status) = (append(&loaded.body, "main", id, attempt), 0);
        pause(&mut actor.rng, 0..40).await;
        for _ in 0..COPIES {
            let (sent, request) = (
                actor.recorder.now(),
                http.post(url(&actor)).header(JAVA.0, JAVA.1),
            );
            status = Answer::to(request.json(&commit)).await.status;
            let is_known = status == 200 || status == 409;
            let list = list_of(&commit).as_str().unwrap().into();
            let (answered, op) = (
                is_known.then(|| actor.recorder.now()),
                Append { list, status },
            );
            actor.recorder.with(|history| {
                let copies = &mut history
                    .iceberg_tables
                    .entry(table.into())
                    .or_default()
                    .copies;
                copies.push(Call { sent, answered, op });
            });
            // A gateway may also repeat a request whose answer it had no trouble with.
            if is_known && actor.rng.u8(..8) > 0 {
                break;
            }
            actor.move_on();
        }
        if status == 200 {
            actor.succeeded();
        }
        if status != 409 {
            (id, attempt) = (actor.unique() as i64, 0);
            pause(&mut actor.rng, 200..800).await;
        }
    }
}

pub async fn audit(catalog: &str, recorder: &Recorder) {
    for (table, _) in TABLES {
        let loaded = Answer::to(HTTP.get(format!("{catalog}{}", table_path(table))))
            .await
            .ok();
        let lists = lineage(&loaded)
            .into_iter()
            .map(|it| it["manifest-list"].as_str().unwrap().into());
        recorder.with(|history| {
            history
                .iceberg_tables
                .get_mut(table)
                .unwrap()
                .lineage
                .extend(lists)
        });
    }
}
