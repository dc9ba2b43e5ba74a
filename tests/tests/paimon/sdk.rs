//! The SDK's Paimon client against Paimon's own REST server, directly and through a sidecar.

use std::collections::BTreeMap;

use leasegate_client::commit;
use leasegate_client::paimon::{Catalog, Config, Error, Layout, TableName};
use leasegate_tests::assert_matches;
use leasegate_tests::paimon_clients::{TOKEN, rest_server};
use leasegate_tests::rest::HTTP;
use leasegate_tests::sidecar::Sidecar;
use serde_json::{Value, json};

#[path = "../publication/append.rs"]
mod append;

use append::{ALWAYS, Append, ON_RETRY, options};

async fn append(
    catalog: &Catalog,
    name: &TableName,
    writer: &BTreeMap<String, String>,
) -> Result<u32, commit::Error<Error, Error>> {
    let table = catalog.table(name).await.unwrap();
    let mut append = Append::new(catalog, &table, "w");
    let committer = append.committer(writer).retries(0);
    Ok(committer.run(&mut append).await?.attempts)
}

#[tokio::test]
async fn the_sdk_commits_and_pins_on_paimons_own_server() {
    let warehouse = tempfile::tempdir().unwrap();
    let (_server, url) = rest_server(warehouse.path()).await;
    let url = url.trim_end_matches('/');
    let sidecar = Sidecar::builder().args(["--upstream", url]).start().await;
    let connect = async |url: &str| {
        Catalog::connect(Config::new(url).warehouse("tests").bearer_token(TOKEN))
            .await
            .unwrap()
    };
    let (direct, through) = (connect(url).await, connect(&sidecar.http()).await);

    let post = async |path: &str, body: Value| {
        let request = HTTP
            .post(format!("{url}/v1/paimon/databases{path}"))
            .bearer_auth(TOKEN);
        let reply = request.json(&body).send().await.unwrap();
        assert_eq!(reply.status(), 200, "{path}: {:?}", reply.text().await);
    };
    let schema = json!({
        "fields": [{"id": 0, "name": "dt", "type": "STRING"}, {"id": 1, "name": "v", "type": "INT"}],
        "partitionKeys": ["dt"], "primaryKeys": [], "options": {"rest.commit.lock-enabled": "true"},
    });
    post("", json!({"name": "d", "options": {}})).await;
    post(
        "/d/tables",
        json!({"identifier": {"database": "d", "object": "t"}, "schema": schema}),
    )
    .await;
    post("/d/tables/t/branches", json!({"branch": "old"})).await;
    post("/d/tables/t", json!({"changes": [{"action": "setOption", "key": "scan.fallback-branch", "value": "old"}]})).await;

    let main: TableName = "d.t".parse().unwrap();
    let assert_pins = async |expected: [Option<i64>; 2]| {
        for catalog in [&direct, &through] {
            let view = catalog.pin(&main).await.unwrap();
            let Layout::Fallback {
                preferred,
                fallback,
            } = view.layout()
            else {
                panic!("{view:?}")
            };
            assert_eq!([preferred.snapshot_id(), fallback.snapshot_id()], expected);
        }
    };
    assert_pins([None, None]).await;

    // The server has no leases, so a writer that asks it for one must not go on without.
    let refused = append(&direct, &main, &options(ALWAYS)).await;
    assert_matches!(refused, Err(commit::Error::NoLease { .. }));
    assert_eq!(append(&direct, &main, &options(ON_RETRY)).await, Ok(1));
    assert_eq!(append(&through, &main, &options(ALWAYS)).await, Ok(1));
    assert_pins([Some(2), None]).await;
    assert_eq!(
        append(&through, &main.on_branch("old").unwrap(), &options(ALWAYS)).await,
        Ok(1)
    );
    assert_pins([Some(2), Some(1)]).await;
}
