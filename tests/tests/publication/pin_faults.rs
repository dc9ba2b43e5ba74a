//! Pinning, against a catalog whose branches move at the worst moments.

use leasegate_client::paimon::{Catalog, Config, Error, TableName, View};
use serde_json::{Value, json};

use leasegate_tests::fake_catalog::{FakeCatalog, Reply, error, head, ok, table};

const MAIN: &str = "t/snapshot";
const SNAPSHOT: &str = "t%24branch_snapshot/snapshot";
const DELTA: &str = "t%24branch_delta/snapshot";

pub fn chain_options() -> Value {
    json!({
        "chain-table.enabled": "true",
        "scan.fallback-snapshot-branch": "snapshot",
        "scan.fallback-delta-branch": "delta",
        "partition.timestamp-pattern": "$dt",
        "partition.timestamp-formatter": "yyyyMMdd",
    })
}

/// The snapshot that the view reads on each branch, in the order of the layout.
pub fn reads(view: &View) -> Vec<Option<i64>> {
    let mut reads = Vec::new();
    view.layout().map(|branch| reads.push(branch.snapshot_id()));
    reads
}

async fn pin(mock: &FakeCatalog) -> Result<View, Error> {
    mock.catalog().await.pin(&"d.t".parse().unwrap()).await
}

async fn pinned(mock: &FakeCatalog) -> Vec<Option<i64>> {
    reads(&pin(mock).await.unwrap())
}

#[tokio::test]
async fn the_heads_are_ones_that_held_at_the_same_moment() {
    // All three branches advance together, once, just before the read with this number.
    for change_at in 0..7 {
        let mut seen = 0;
        let mock = FakeCatalog::start(move |call| {
            if call.path == "t" {
                return table("id", chain_options());
            }
            seen += 1;
            head(if seen > change_at { 2 } else { 1 })
        })
        .await;
        let heads = pinned(&mock).await;
        assert!(
            heads == [Some(1); 3] || heads == [Some(2); 3],
            "{change_at}: {heads:?}"
        );
    }
}

#[tokio::test]
async fn one_branch_that_never_rests_does_not_stop_the_pin() {
    let mut delta = 0;
    let mock = FakeCatalog::start(move |call| match &*call.path {
        MAIN => head(7),
        SNAPSHOT => head(8),
        DELTA => {
            delta += 1;
            head(delta)
        }
        _ => table("id", chain_options()),
    })
    .await;
    assert_eq!(pinned(&mock).await, [Some(7), Some(8), Some(3)]);
}

#[tokio::test]
async fn branches_that_never_hold_still_together_give_an_error_and_no_view() {
    let mut id = 0;
    let mock = FakeCatalog::start(move |call| {
        id += 1;
        if call.path == "t" {
            table("id", chain_options())
        } else {
            head(id)
        }
    })
    .await;
    assert_eq!(pin(&mock).await, Err(Error::Unsettled("d.t".into())));
}

#[tokio::test]
async fn a_snapshot_id_that_was_used_again_after_a_rollback_counts_as_a_change() {
    // Older writers send no uuid.
    for field in ["uuid", "deltaManifestList"] {
        let mut values = ["rolled back"].into_iter();
        let mut mains = [1].into_iter();
        let mock = FakeCatalog::start(move |call| match &*call.path {
            "t" => table("id", json!({"scan.fallback-branch": "delta"})),
            MAIN => head(mains.next().unwrap_or(2)),
            _ => ok(
                json!({"snapshot": {"snapshot": {"id": 5, field: values.next().unwrap_or("new")}}}),
            ),
        })
        .await;
        assert_eq!(pinned(&mock).await, [Some(2), Some(5)], "{field}");
    }
}

#[tokio::test]
async fn a_table_that_is_replaced_meanwhile_is_pinned_again() {
    let mut first = true;
    let mock = FakeCatalog::start(move |call| match &*call.path {
        "t" if std::mem::take(&mut first) => table("old", json!({})),
        "t" => table("new", chain_options()),
        _ => head(1),
    })
    .await;
    let view = pin(&mock).await.unwrap();
    assert_eq!((view.table_id(), reads(&view).len()), (Some("new"), 3));
}

#[tokio::test]
async fn both_ways_to_say_empty_pin_a_branch_as_empty() {
    let mock = FakeCatalog::start(|call| match &*call.path {
        MAIN => error(404, "SNAPSHOT"),
        SNAPSHOT => ok(json!({"snapshot": null})),
        DELTA => head(1),
        _ => table("id", chain_options()),
    })
    .await;
    assert_eq!(pinned(&mock).await, [None, None, Some(1)]);
}

#[tokio::test]
async fn a_branch_that_cannot_be_read_is_never_taken_for_empty() {
    let faults: [fn() -> Reply; 7] = [
        || error(404, "TABLE"),
        || error(403, "TABLE"),
        || error(500, "SNAPSHOT"),
        || Reply::Text(404, "no such route".into()),
        || Reply::Text(200, "<html>".into()),
        || ok(json!({"snapshot": {"snapshot": {"uuid": "no id"}}})),
        || Reply::Cut,
    ];
    for (index, fault) in faults.into_iter().enumerate() {
        let mock = FakeCatalog::start(move |call| match &*call.path {
            DELTA => fault(),
            MAIN | SNAPSHOT => head(1),
            _ => table("id", chain_options()),
        })
        .await;
        assert!(pin(&mock).await.is_err(), "fault {index}");
    }
}

#[tokio::test]
async fn a_missing_branch_that_answers_as_empty_is_still_missing() {
    let mock = FakeCatalog::start(|call| match &*call.path {
        "t" => table("id", json!({"scan.fallback-branch": "delta"})),
        MAIN | DELTA => error(404, "SNAPSHOT"),
        _ => error(404, "TABLE"),
    })
    .await;
    assert!(matches!(pin(&mock).await, Err(Error::NotFound(_))));
}

#[tokio::test]
async fn names_settings_and_credentials_travel_as_paimon_sends_them() {
    let mock = FakeCatalog::bare(|call| match call.path.starts_with("/v1/config") {
        true => ok(json!({
            "defaults": {"prefix": "unused", "header.a": "default", "header.b": "default"},
            "overrides": {"prefix": "p/q", "header.c": "override"},
        })),
        false => table("id", Value::Null),
    })
    .await;
    let config = Config::new(format!("{}/", mock.url))
        .warehouse("w h/1")
        .bearer_token("secret");
    let catalog = Catalog::connect(config.header("b", "ours").header("c", "ours"))
        .await
        .unwrap();
    assert!(!format!("{catalog:?}").contains("secret"));
    let name = TableName::new("a b+é/c", "t?")
        .unwrap()
        .on_branch("../x")
        .unwrap();
    catalog.table(&name).await.unwrap();

    let calls = mock.take_calls();
    assert_eq!(calls[0].path, "/v1/config?warehouse=w%2Bh%252F1");
    assert_eq!(
        calls[1].path,
        "/v1/p%2Fq/databases/a+b%2B%C3%A9%2Fc/tables/t%3F%24branch_..%2Fx"
    );
    let headers = ["authorization", "a", "b", "c"].map(|name| &calls[1].headers[name]);
    assert_eq!(headers, ["Bearer secret", "default", "ours", "override"]);
}

#[tokio::test]
async fn an_oversized_answer_is_refused() {
    let mock = FakeCatalog::start(|_| Reply::Text(200, " ".repeat((16 << 20) + 1).into())).await;
    assert!(pin(&mock).await.unwrap_err().to_string().contains("16 MiB"));
}

#[tokio::test]
async fn a_url_that_cannot_be_a_catalog_is_refused_before_any_request() {
    let mock = FakeCatalog::start(|_| head(1)).await;
    let url = &mock.url;
    for bad in [
        url.replace("http://", ""),
        url.replace("http", "ftp"),
        format!("{url}?x"),
        url.replace("//", "//u:p@"),
    ] {
        assert!(
            matches!(Catalog::connect(&bad).await, Err(Error::Invalid(_))),
            "{bad}"
        );
    }
    assert!(mock.take_calls().is_empty());
}
