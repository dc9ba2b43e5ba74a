//! Views, functions and page tokens, while both builds serve format 1.

use leasegate_client::metadata::{Error, Refusal};
use leasegate_tests::process::until;
use serde_json::json;

use crate::Pair;

#[tokio::test]
async fn the_release_passes_over_views_and_functions_and_can_drop_their_database() {
    let pair = Pair::start().await;
    let (old, new) = (pair.old.api(), pair.new.api());
    let identifier = json!({"database": "d", "object": "v"});
    let view = json!({"identifier": identifier, "schema": {"fields": [], "query": "SELECT 1"}});
    new.post("/databases/d/views", &view).await.ok();
    let function = json!({"name": "f"});
    new.post("/databases/d/functions", &function).await.ok();
    for name in ["t", "u"] {
        new.create_table(name, &[]).await;
    }

    for (first, second) in [(&old, &new), (&new, &old)] {
        let page = first.get("/databases/d/tables?maxResults=1").await.ok();
        assert_eq!(page["tables"], json!(["t"]));
        let token = page["nextPageToken"].as_str().unwrap();
        let rest = format!("/databases/d/tables?pageToken={token}");
        assert_eq!(second.get(&rest).await.ok()["tables"], json!(["u"]));
    }
    let change = json!({"updates": {"a": "1"}});
    old.post("/databases/d", &change).await.ok();
    new.get("/databases/d/functions/f").await.ok();
    let view = new.get("/databases/d/views/v").await.ok();

    old.delete("/databases/d").await.ok();
    old.create_database("d").await;
    new.get("/databases/d/views/v").await.fails(404, "View");
    // Only today's sweeper removes a database that has views, and a drop wakes it.
    let metadata = pair.new.client().metadata();
    until("the sweeper", async || {
        new.create_database("e").await;
        new.delete("/databases/e").await.ok();
        let found = metadata.get_by_id(view["id"].as_str().unwrap()).await;
        matches!(found, Err(Error::Refused(Refusal::NotFound, _)))
    })
    .await;
}
