//! Valid catalog requests, damaged at random and sent to a real sidecar.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::capped::{Capped, DATABASES, TABLES, column, snapshot};
use crate::fuzz_names::encode;

const TABLES_TRIED: usize = 12;
const REQUESTS_EACH: usize = 100;

/// `LEASEGATE_FUZZ_SEED` explores other inputs.
pub fn seed() -> u64 {
    std::env::var("LEASEGATE_FUZZ_SEED").map_or(1, |seed| seed.parse().expect("a number"))
}

const WORDS: &str = "k|v|dt|r|x|l|m|element|value|| |..|a/b|a$b|é\0|main|g|b|_KEY_k|_ROW_ID|-1|0|1|2147483648|\
    9223372036854775807|99999999999999999999d|9223372036854775807 d|1.5s|true|INT|BIGINT NOT NULL|STRING|BLOB|ROW|ARRAY|MAP|\
    VECTOR<FLOAT, 0>|DECIMAL(99,100)|DECIMAL(|VARCHAR(2147483648)|TIMESTAMP(3) WITH|FIRST|AFTER|BEFORE|k,v|k,,|\
    bucket|bucket-key|primary-key|partition|sequence.field|merge-engine|fields.v.sequence-group|fields.|type|path|\
    branch|scan.fallback-branch|chain-table.enabled|leasegate.commit-lease|__BLOB_FIELD|__VECTOR_FIELD;é";

fn oddity(rng: &mut Rng) -> Value {
    let numbers = [
        0,
        -1,
        1,
        2,
        i32::MAX.into(),
        i64::from(i32::MAX) / 2,
        i64::MAX,
        i64::MIN,
    ];
    match rng.u8(..12) {
        0 => [
            json!(null),
            json!([]),
            json!({}),
            json!(true),
            json!(1e300),
            json!(u64::MAX),
        ][rng.usize(..6)]
        .clone(),
        1..=3 => rng.choice(numbers).into(),
        _ => rng.choice(WORDS.split('|').collect::<Vec<_>>()).into(),
    }
}

/// Replaces, removes or repeats one part, usually a deep one.
fn damage(value: &mut Value, rng: &mut Rng) {
    let roll = rng.u8(..12);
    match value {
        Value::Object(fields) if roll > 0 && !fields.is_empty() => {
            let key = rng
                .choice(fields.keys().collect::<Vec<_>>())
                .unwrap()
                .clone();
            if roll == 1 {
                _ = fields.remove(&key)
            } else {
                damage(&mut fields[&key], rng)
            }
        }
        Value::Array(items) if roll > 0 && !items.is_empty() => {
            let index = rng.usize(..items.len());
            match roll {
                1 => _ = items.remove(index),
                2 => items.push(items[index].clone()),
                _ => damage(&mut items[index], rng),
            }
        }
        _ => *value = oddity(rng),
    }
}

fn creation(name: &str, keyed: bool) -> Value {
    let row = json!({"type": "ROW", "fields": [column(4, "x", json!("DECIMAL(10, 2)"))]});
    let fields = [
        column(0, "dt", json!("STRING NOT NULL")),
        column(1, "k", json!("INT NOT NULL")),
        column(2, "v", json!("INT")),
        column(3, "r", row),
        column(5, "l", json!({"type": "ARRAY", "element": "INT"})),
        column(
            6,
            "m",
            json!({"type": "MAP", "key": "STRING", "value": "INT"}),
        ),
    ];
    let keys: &[&str] = if keyed { &["dt", "k"] } else { &[] };
    json!({"identifier": {"database": "d", "object": name}, "schema": {
        "fields": fields, "partitionKeys": ["dt"], "primaryKeys": keys, "options": {"bucket": "-1"}, "comment": "c",
    }})
}

fn change(rng: &mut Rng) -> Value {
    let names = rng.choice([
        &["v"][..],
        &["k"],
        &["r", "x"],
        &["l", "element"],
        &["m", "value"],
        &["x"],
    ]);
    let to = json!({"fieldName": "v", "referenceFieldName": "r", "type": "AFTER"});
    let of = json!({"type": "ROW", "fields": [column(0, "y", json!({"type": "ARRAY", "element": "INT"}))]});
    let changes = [
        json!({"action": "setOption", "key": oddity(rng), "value": oddity(rng)}),
        json!({"action": "removeOption", "key": oddity(rng)}),
        json!({"action": "updateComment", "comment": "d"}),
        json!({"action": "addColumn", "fieldNames": ["x"], "dataType": of, "comment": "c", "move": null}),
        json!({"action": "addColumn", "fieldNames": ["v"], "dataType": "BYTES", "comment": oddity(rng), "move": to}),
        json!({"action": "renameColumn", "fieldNames": names, "newName": "x"}),
        json!({"action": "dropColumn", "fieldNames": names}),
        json!({"action": "updateColumnType", "fieldNames": names, "newDataType": "BIGINT", "keepNullability": true}),
        json!({"action": "updateColumnNullability", "fieldNames": names, "newNullability": true}),
        json!({"action": "updateColumnComment", "fieldNames": names, "newComment": "c"}),
        json!({"action": "updateColumnDefaultValue", "fieldNames": names, "newDefaultValue": "1"}),
        json!({"action": "updateColumnPosition", "move": to}),
        json!({"action": "dropPrimaryKey"}),
    ];
    rng.choice(changes).unwrap()
}

fn request(table: &str, fresh: &str, head: i64, rng: &mut Rng) -> (String, Value) {
    let under = |call| format!("{table}/{call}");
    match rng.u8(..16) {
        0 | 1 => (TABLES.into(), creation(fresh, rng.bool())),
        2 | 3 => (
            under("commit"),
            json!({"snapshot": snapshot(head + 1), "statistics": [{"spec": {"dt": "a"}}]}),
        ),
        4 => (
            under("tags"),
            json!({"tagName": "g", "snapshotId": 1, "timeRetained": "1d"}),
        ),
        5 => (under("branches"), json!({"branch": "b", "fromTag": "g"})),
        6 => (
            under("rollback"),
            json!({"instant": {"type": "snapshot", "snapshotId": 1}, "fromSnapshot": head}),
        ),
        7 => (
            format!("{DATABASES}/d"),
            json!({"removals": ["a"], "updates": {"b": "c"}}),
        ),
        _ => (
            table.into(),
            json!({"changes": (0..rng.u8(1..3)).map(|_| change(rng)).collect::<Vec<_>>()}),
        ),
    }
}

/// The table's schema and head, which must always be readable.
async fn state(sidecar: &Capped, table: &str) -> (Value, i64) {
    let (status, text) = sidecar.send("GET", table, "").await;
    assert_eq!(status, 200, "{text}");
    let (status, head) = sidecar.send("GET", &format!("{table}/snapshot"), "").await;
    assert!(matches!(status, 200 | 404), "{head}");
    let head = serde_json::from_str::<Value>(&head).unwrap()["snapshot"]["snapshot"]["id"].as_i64();
    (serde_json::from_str(&text).unwrap(), head.unwrap_or(0))
}

#[tokio::test]
async fn a_damaged_request_is_served_or_is_refused_with_nothing_changed() {
    let (sidecar, rng) = (Capped::start().await, &mut Rng::with_seed(seed()));
    let (mut served, mut refused) = (0, 0);
    for round in 0..TABLES_TRIED {
        let table = format!("{TABLES}/f{round}");
        sidecar
            .accepts(TABLES, creation(&format!("f{round}"), round % 2 == 0))
            .await;
        let mut before = state(&sidecar, &table).await;
        for index in 0..REQUESTS_EACH {
            let (path, mut body) = request(&table, &format!("n{round}_{index}"), before.1, rng);
            (0..rng.u8(..3)).for_each(|_| damage(&mut body, rng));
            let (status, text) = sidecar.send("POST", &path, body.to_string()).await;
            let context = format!("POST {path} {body} gave {status} {text}");
            let after = state(&sidecar, &table).await;
            if status == 200 {
                served += 1;
                if let Some(name) = body["identifier"]["object"].as_str() {
                    state(&sidecar, &format!("{TABLES}/{}", encode(name))).await;
                }
            } else {
                refused += 1;
                let error: Value = serde_json::from_str(&text).expect(&context);
                assert!(
                    matches!(status, 400 | 404 | 409 | 501) && error["code"] == status,
                    "{context}"
                );
                assert_eq!(after, before, "{context}");
            }
            before = after;
        }
    }
    assert!(
        served > 100 && refused > 100,
        "{served} served and {refused} refused: the fuzzing is one-sided"
    );
    sidecar.assert_serves().await;
}

#[tokio::test]
async fn an_odd_version_or_page_is_never_a_server_error() {
    let sidecar = Capped::start().await;
    sidecar.assert_serves().await;
    for word in WORDS.split('|').map(encode) {
        for path in [
            format!("{TABLES}/t/snapshots/{word}"),
            format!("{TABLES}/t/schemas/{word}"),
            format!("{TABLES}/t/tags/{word}"),
            format!("{TABLES}/t%24branch_{word}/snapshot"),
            format!("{TABLES}/t/snapshots?pageToken={word}"),
            format!("{TABLES}/t/schemas?maxResults={word}"),
            format!("{TABLES}?pageToken={word}&tableNamePattern={word}"),
            format!("/v1/p/tables?pageToken={word}"),
            format!("/v1/p/tables/id/{word}"),
        ] {
            let (status, text) = sidecar.send("GET", &path, "").await;
            assert!(
                matches!(status, 200 | 400 | 404 | 501),
                "{path} gave {status} {text}"
            );
        }
    }
}
