//! Paimon writers, over REST: read the head, commit on it, and rebase after a refusal.

use std::path::PathBuf;
use std::time::Duration;

use leasegate_tests::process::eventually;
use leasegate_tests::rest::{Api, LEASE, TURNS};
use reqwest::{Client, RequestBuilder, StatusCode};
use serde_json::{Value, json};

use super::Actor;
use crate::check::commits::{Attempt, Ledger, Snapshot};
use crate::history::{Call, Recorder};
use crate::pause;

/// A commit may be held back for 5 s while it waits for its turn.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(7);
pub const READ_TIMEOUT: Duration = Duration::from_secs(3);
const REPLAYS: usize = 2;

#[derive(Clone)]
pub struct Table {
    name: &'static str,
    id: String,
    dir: PathBuf,
}

impl Table {
    fn url(&self, sidecar: &str, call: &str) -> String {
        format!("{sidecar}/v1/p/databases/d/tables/{}/{call}", self.name)
    }

    fn note(&self, recorder: &Recorder, act: impl FnOnce(&mut Ledger)) {
        recorder.with(|history| act(history.tables.entry(self.name.into()).or_default()));
    }
}

pub fn http() -> Client {
    // Few spare connections, or each silent fault would leave a stock of dead ones.
    let builder = Client::builder().no_proxy().pool_max_idle_per_host(1);
    builder.timeout(COMMIT_TIMEOUT).build().unwrap()
}

async fn send(request: RequestBuilder) -> reqwest::Result<(StatusCode, Value)> {
    let response = request.send().await?;
    let status = response.status();
    Ok((
        status,
        serde_json::from_slice(&response.bytes().await?).unwrap_or_default(),
    ))
}

/// One table whose writers take turns, one whose writers race, and one that is also written by path.
pub async fn create_tables(sidecar: &str) -> Vec<Table> {
    let api = Api(sidecar.into());
    api.create_database("d").await;
    let mut tables = Vec::new();
    for (name, turns) in [("turns", "true"), ("races", "false"), ("bypassed", "false")] {
        let options = [(TURNS.0, turns), (LEASE, "1s")];
        let table = api.create_table(name, &options).await;
        let (dir, id) = (table.dir().await, table.id);
        tables.push(Table { name, id, dir });
    }
    tables
}

pub async fn commit(mut actor: Actor, table: Table) {
    let (http, user) = (http(), format!("writer-{}", actor.unique()));
    let mut work = actor.unique();
    while actor.goes_on().await {
        let sidecar = &actor.routes.http[actor.sidecar];
        let Some(head) = head(&http, &table, sidecar, &actor.recorder).await else {
            actor.move_on();
            continue;
        };
        pause(&mut actor.rng, 0..40).await;
        let snapshot = Snapshot {
            id: head.map_or(1, |head| head.id + 1),
            uuid: actor.unique(),
            base: head.map_or(0, |head| head.uuid),
            work,
        };
        write_manifest_lists(&table, snapshot);
        let (body, sent) = (request(&table, &user, snapshot), actor.recorder.now());
        let mut verdict = post(&http, &table, &actor, &body).await;
        for _ in 0..REPLAYS {
            // Only a success settles it: after a refusal, the first copy may still be on its way.
            if verdict.is_none() {
                actor.move_on();
                verdict = post(&http, &table, &actor, &body)
                    .await
                    .filter(|&success| success);
            }
        }
        let success = verdict == Some(true);
        let answered = verdict.map(|_| actor.recorder.now());
        let op = Attempt { snapshot, success };
        table.note(&actor.recorder, |ledger| {
            ledger.attempts.push(Call { sent, answered, op })
        });
        if success {
            actor.succeeded();
        }
        if verdict != Some(false) {
            work = actor.unique();
            pause(&mut actor.rng, 50..200).await;
        }
    }
}

/// Commits as Paimon's filesystem catalog does, on the newest file and without a sidecar.
pub async fn bypass(mut actor: Actor, table: Table) {
    let mut newest = 0;
    while actor.goes_on().await {
        pause(&mut actor.rng, 100..400).await;
        while newest > 0 && on_disk(&table, newest).is_none() {
            newest -= 1;
        }
        let mut head = on_disk(&table, newest);
        while let Some(next) = on_disk(&table, newest + 1) {
            (newest, head) = (next.id, Some(next));
        }
        let Some(head) = head else { continue };
        let snapshot = Snapshot {
            id: head.id + 1,
            uuid: actor.unique(),
            base: head.uuid,
            work: actor.unique(),
        };
        write_manifest_lists(&table, snapshot);
        let staged = table.dir.join(format!("staged-{}", snapshot.uuid));
        std::fs::write(
            &staged,
            request(&table, "by-path", snapshot)["snapshot"].to_string(),
        )
        .unwrap();
        let file = table.dir.join(format!("snapshot/snapshot-{}", snapshot.id));
        let sent = actor.recorder.now();
        if std::fs::hard_link(staged, file).is_ok() {
            let op = Attempt {
                snapshot,
                success: true,
            };
            let call = Call {
                sent,
                answered: None,
                op,
            };
            table.note(&actor.recorder, |ledger| ledger.by_path.push(call));
            actor.succeeded();
        }
    }
}

/// Whether it was published, or `None` if that is unknown.
async fn post(http: &Client, table: &Table, actor: &Actor, body: &Value) -> Option<bool> {
    let url = table.url(&actor.routes.http[actor.sidecar], "commit");
    let (status, reply) = send(http.post(url).json(body)).await.ok()?;
    match status.as_u16() {
        200 => Some(reply["success"].as_bool().unwrap()),
        503 => Some(false),
        500 => None,
        _ => panic!("no fault explains {status} {reply}"),
    }
}

async fn head(
    http: &Client,
    table: &Table,
    sidecar: &str,
    recorder: &Recorder,
) -> Option<Option<Snapshot>> {
    let sent = recorder.now();
    let request = http
        .get(table.url(sidecar, "snapshot"))
        .timeout(READ_TIMEOUT);
    let (status, reply) = send(request).await.ok()?;
    let op = match status.as_u16() {
        200 if reply["snapshot"].is_null() => None,
        200 => Some(parse(&reply["snapshot"]["snapshot"])),
        404 if reply["resourceType"] == "SNAPSHOT" => None,
        500 | 503 => return None,
        _ => panic!("no fault explains {status} {reply}"),
    };
    // Retrying writers search these files, so a head must not be shown before its file exists.
    assert_eq!(op.and_then(|head| on_disk(table, head.id)), op);
    let answered = Some(recorder.now());
    table.note(recorder, |ledger| {
        ledger.heads.push(Call { sent, answered, op })
    });
    Some(op)
}

/// Asks every sidecar for the head, and lists the snapshot files up to it.
pub async fn audit(table: &Table, sidecars: &[String], recorder: &Recorder) {
    let (http, mut last) = (http(), 0);
    for sidecar in sidecars {
        let head = eventually("the head", async || {
            head(&http, table, sidecar, recorder).await
        });
        last = head.await.map_or(0, |head| head.id).max(last);
    }
    let published = (1..=last).filter_map(|id| on_disk(table, id)).collect();
    let folders = ["_leasegate/branch-main/set-aside", "snapshot"].map(|it| table.dir.join(it));
    let files = folders.into_iter().flat_map(std::fs::read_dir).flatten();
    let files = files.map(|file| std::fs::read(file.unwrap().path()).unwrap_or_default());
    let files = files.flat_map(|file| serde_json::from_slice::<Value>(&file));
    let kept = files
        .filter(Value::is_object)
        .map(|it| parse(&it).uuid)
        .collect();
    table.note(recorder, |ledger| {
        (ledger.published, ledger.kept) = (published, kept)
    });
}

/// A snapshot without them would count as expired.
fn write_manifest_lists(table: &Table, snapshot: Snapshot) {
    std::fs::create_dir_all(table.dir.join("manifest")).unwrap();
    for list in [snapshot.base, snapshot.uuid] {
        std::fs::write(table.dir.join(format!("manifest/{list}")), "not Avro").unwrap();
    }
}

fn on_disk(table: &Table, id: i64) -> Option<Snapshot> {
    let file = std::fs::read(table.dir.join(format!("snapshot/snapshot-{id}"))).ok()?;
    Some(parse(
        &serde_json::from_slice(&file).expect("a whole snapshot file"),
    ))
}

fn request(table: &Table, user: &str, snapshot: Snapshot) -> Value {
    json!({
        "tableId": table.id,
        "baseSnapshotUuid": (snapshot.base != 0).then(|| snapshot.base.to_string()),
        "snapshot": {
            "version": 3,
            "id": snapshot.id,
            "uuid": snapshot.uuid.to_string(),
            "schemaId": 0,
            "baseManifestList": snapshot.base.to_string(),
            "deltaManifestList": snapshot.uuid.to_string(),
            "commitUser": user,
            "commitIdentifier": snapshot.work,
            "commitKind": "APPEND",
            "timeMillis": 1,
            "totalRecordCount": snapshot.id,
            "deltaRecordCount": 1,
        },
        "statistics": [],
    })
}

fn parse(snapshot: &Value) -> Snapshot {
    let number = |field: &str| snapshot[field].as_str().unwrap().parse().unwrap();
    Snapshot {
        id: snapshot["id"].as_i64().unwrap(),
        uuid: number("uuid"),
        base: number("baseManifestList"),
        work: snapshot["commitIdentifier"].as_u64().unwrap(),
    }
}
