//! What the release of format 1 stored is read whole, before and after the upgrade, and can be written to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use leasegate_client::{Acquire, Error};
use leasegate_tests::fixture::Fixture;
use leasegate_tests::paimon_clients::output;
use leasegate_tests::sdk::current;
use serde_json::{Value, json};

/// Today's answer may have more fields than the release's, and differs in nothing else.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value, at: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (name, then) in then {
                let now = now.get(name).unwrap_or_else(|| panic!("{at} lost {name}"));
                assert_keeps(now, then, &format!("{at}.{name}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            for (index, (now, then)) in now.iter().zip(then).enumerate() {
                assert_keeps(now, then, &format!("{at}[{index}]"));
            }
        }
        _ => assert_eq!(now, then, "{at}"),
    }
}

fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in std::fs::read_dir(dir).unwrap() {
        let path = entry.unwrap().path();
        // Today's sidecar is writing there, and the release never did.
        if path.ends_with("_leasegate") {
            continue;
        }
        if path.is_dir() {
            found.extend(files(&path));
        } else {
            found.insert(path.clone(), std::fs::read(path).unwrap());
        }
    }
    found
}

async fn read_whole(fixture: &Fixture) {
    let commands = fixture.answers["commands"].as_array().unwrap();
    let gets = fixture.answers["gets"].as_object().unwrap();
    assert!(commands.len() >= 10 && gets.len() >= 30);
    for command in commands {
        let args = command["args"].as_array().unwrap().iter();
        let args = args.map(|arg| arg.as_str().unwrap()).chain(["--json"]);
        let said = output(fixture.sidecar.command(args)).await;
        let lines = said.lines().map(|line| line.parse::<Value>().unwrap());
        let at = command["args"].to_string();
        assert_keeps(&lines.collect(), &command["lines"], &at);
    }
    for (path, then) in gets {
        assert_keeps(&fixture.api().get(path).await.body, then, path);
    }
    read_what_the_release_did_not_serve(fixture).await;
}

async fn read_what_the_release_did_not_serve(fixture: &Fixture) {
    let api = fixture.api();
    let nobody = json!({"owner": "anonymous", "createdBy": "anonymous", "updatedBy": "anonymous"});
    for tail in ["", "/tables/keyed", "/tables/parted%24branch_work"] {
        let path = format!("/databases/d{tail}");
        assert_keeps(&api.get(&path).await.ok(), &nobody, &path);
    }
    let partition = |dt, rows, files| {
        let spec = json!({ "dt": dt });
        json!({"spec": spec, "recordCount": rows, "fileCount": files, "done": false})
    };
    let (a, c, w) = (
        partition("a", 2, 1),
        partition("c", 1, 1),
        partition("w", 1, 1),
    );
    // The partition that the rollback undid still has its directory.
    for (table, partitions) in [
        ("parted", json!([c, partition("b", 2, 2), a])),
        ("parted%24branch_work", json!([w, partition("b", 1, 1), a])),
        ("parted%24branch_blank", json!([])),
    ] {
        let path = format!("/databases/d/tables/{table}/partitions");
        assert_keeps(&api.get(&path).await.ok()["partitions"], &partitions, &path);
    }
}

async fn write_leases_and_metadata(fixture: &Fixture) {
    let client = fixture.sidecar.client();
    let acquire = |resource| client.grant(Acquire::new(resource).ttl(Duration::from_secs(600)));
    for taken in ["jobs/held", "jobs/revoked"] {
        assert!(matches!(acquire(taken).await, Err(Error::Busy { .. })));
    }
    let old = current(&client, "jobs/held").await;
    client.renew("jobs/held", old.token).await.unwrap();
    assert!(client.release("jobs/held", old.token).await.unwrap());
    assert!(acquire("jobs/held").await.unwrap().lease.token > old.token);

    let metadata = client.metadata();
    let path = "catalog:lake/schema:sales/table:orders é".parse().unwrap();
    let orders = metadata.get(&path).await.unwrap();
    metadata.alter(&orders, "fourth").await.unwrap();
    let history = metadata.history(&path, None).await.unwrap().entities;
    let bodies = Vec::from_iter(history.iter().map(|version| &version.body));
    assert_eq!(bodies, ["fourth", "third", "second", "second", "first"]);

    let leased = "table:leased".parse().unwrap();
    let leased = metadata.get(&leased).await.unwrap();
    assert!(metadata.alter(&leased, "unfenced").await.is_err());
    let lease = client.check(&leased.lease_resource, 0).await.unwrap();
    let holder = metadata.with_token(lease.current.unwrap().token);
    holder.alter(&leased, "fenced").await.unwrap();
}

async fn write_tables(fixture: &Fixture) {
    for (name, head) in [
        ("keyed", 2),
        ("parted", 3),
        ("parted%24branch_work", 2),
        ("parted%24branch_blank", 0),
        ("empty", 0),
    ] {
        let table = fixture.api().table(name).await;
        assert!(table.commit("today").await.success());
        let committers = table.committers().await;
        assert_eq!(committers[head..], ["today"], "{name}");
        table.set_option("written", "today").await;
    }
    let parted = fixture.api().table("parted").await;
    let instant = json!({"instant": {"type": "tag", "tagName": "by-catalog"}});
    parted.post("/rollback", &instant).await.ok();
    assert_eq!(parted.head().await["id"], 2);
    parted.post("/branches/work/forward", &json!({})).await.ok();
    assert_eq!(parted.head().await["commitUser"], "today");
    let created = fixture.api().create_table("new", &[]).await;
    assert!(created.commit("today").await.success());
}

async fn is_read_whole_and_written_to(fixture: Fixture, upgrade: bool) {
    let before = files(&fixture.warehouse());
    read_whole(&fixture).await;
    if upgrade {
        fixture.sidecar.upgrade().await;
        read_whole(&fixture).await;
        // Now without what it had learnt before.
        fixture.sidecar.restart().await;
        let parted = &fixture.answers["gets"]["/databases/d/tables/parted"];
        let by_id = format!("/tables/id/{}", parted["id"].as_str().unwrap());
        assert_keeps(&fixture.api().get(&by_id).await.ok(), parted, &by_id);
    }
    let after = files(&fixture.warehouse());
    for (path, bytes) in &before {
        assert!(after.get(path) == Some(bytes), "{path:?} was changed");
    }
    write_leases_and_metadata(&fixture).await;

    let spec = json!({"partitionSpecs": [{"dt": "declared"}]});
    let parted = fixture.api().table("parted").await;
    let created = parted.post("/partitions", &spec).await;
    if upgrade {
        created.ok();
    } else {
        created.fails(400, "leasegate admin upgrade");
    }
    write_tables(&fixture).await;
}

#[tokio::test]
async fn the_embedded_store_at_format_1() {
    is_read_whole_and_written_to(Fixture::embedded().await, false).await;
}

#[tokio::test]
async fn the_embedded_store_across_the_upgrade() {
    is_read_whole_and_written_to(Fixture::embedded().await, true).await;
}

#[tokio::test]
async fn etcd_at_format_1() {
    is_read_whole_and_written_to(Fixture::on_etcd().await, false).await;
}

#[tokio::test]
async fn etcd_across_the_upgrade() {
    is_read_whole_and_written_to(Fixture::on_etcd().await, true).await;
}
