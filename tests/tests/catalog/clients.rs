//! What the catalog does for the sake of Paimon's clients: the times of tags, and messages.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use leasegate_tests::rest::Table;
use leasegate_tests::sidecar::Sidecar;
use serde_json::{Value, json};

use crate::calls::{Rig, read_json};

/// A tag file's time, on a clock that is `hours` ahead of UTC.
fn local(time: SystemTime, hours: i64) -> Vec<u64> {
    let seconds = time.duration_since(UNIX_EPOCH).unwrap().as_secs();
    let shifted = Duration::from_secs(seconds.saturating_add_signed(hours * 3600));
    let text = humantime::format_rfc3339(UNIX_EPOCH + shifted).to_string();
    let parts = text.split(|c: char| !c.is_ascii_digit());
    parts.filter_map(|part| part.parse().ok()).collect()
}

async fn reported(table: &Table, tag: &str) -> SystemTime {
    let tag = table.get(&format!("/tags/{tag}")).await.ok();
    UNIX_EPOCH + Duration::from_millis(tag["tagCreateTime"].as_u64().unwrap())
}

#[tokio::test]
async fn a_tags_file_has_the_writers_time_and_its_reported_time_is_true() {
    for (flags, hours) in [
        (&[][..], 14),
        (&["--writer-time-zone", "UTC"], 0),
        (&["--writer-time-zone", "+08:00"], 8),
        (&["--writer-time-zone", "-05:00"], -5),
    ] {
        let builder = Sidecar::builder().env("TZ", "XXX-3").args(flags);
        let sidecar = builder.start().await;
        let table = sidecar.first_table("t", &[]).await;
        table.append("w", 1).await;
        let before = SystemTime::now() - Duration::from_secs(1);
        let tag = json!({"tagName": "ours", "timeRetained": "6 h"});
        table.post("/tags", &tag).await.ok();
        let created = reported(&table, "ours").await;
        assert!((before..SystemTime::now()).contains(&created));
        let tags = table.dir().await.join("tag");
        let file = read_json(tags.join("tag-ours"));
        let time: Vec<u64> = serde_json::from_value(file["tagCreateTime"].clone()).unwrap();
        assert_eq!(time[..6], local(created, hours));

        let mut theirs: Value = table.head().await;
        let now = SystemTime::now();
        theirs["tagCreateTime"] = json!(local(now, 9));
        std::fs::write(tags.join("tag-theirs"), theirs.to_string()).unwrap();
        assert_eq!(local(reported(&table, "theirs").await, 0), local(now, 0));
    }
}

#[tokio::test]
async fn a_zone_that_is_none_and_a_retention_past_all_dates_are_refused() {
    let builder = Sidecar::builder().args(["--writer-time-zone=Mars"]);
    builder.refuses("Asia/Shanghai").await;

    let rig = Rig::embedded().await;
    let tag = json!({"tagName": "g", "timeRetained": "999999999999 d"});
    let refused = rig.table(1).await.post("/tags", &tag).await;
    refused.fails(400, "timeRetained");
}

#[tokio::test]
async fn a_name_that_java_would_mask_loses_a_letter_in_the_message_alone() {
    let rig = Rig::embedded().await;
    let missing = rig.api(0).get("/databases/d/tables/user_tokens").await;
    let body = missing.fails(404, "Table d.user_t*kens does not exist");
    assert_eq!(body["resourceName"], "d.user_tokens");
}

#[tokio::test]
async fn no_message_that_java_takes_for_a_format_holds_a_percent_sign() {
    let rig = Rig::embedded().await;
    let refused = rig.api(0).get("/databases?databaseNamePattern=%25a").await;
    refused.fails(400, "\u{ff05}a");
    rig.api(0).get("/a%20b").await.fails(501, "a\u{ff05}20b");
    rig.api(0).get("/databases/5%25").await.fails(404, "5%");
}
