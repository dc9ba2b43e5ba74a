//! Short forms of the calls that these tests make.

use std::path::Path;

use leasegate_tests::rest::{Answer, Api, Table};
use leasegate_tests::rig::Mode;
pub use leasegate_tests::rig::Rig;
use serde_json::{Value, json};

pub async fn purging_at_once() -> Rig {
    Rig::start(Mode::BuiltIn, &["--drop-retention=0s"]).await
}

pub async fn delete(table: &Table, tail: &str) -> Answer {
    table.api.delete(&format!("{}{tail}", table.path)).await
}

pub async fn create_branch(table: &Table, name: &str, tag: Option<&str>) -> Answer {
    let body = json!({"branch": name, "fromTag": tag});
    table.post("/branches", &body).await
}

pub async fn forward(table: &Table, branch: &str) -> Answer {
    let tail = format!("/branches/{branch}/forward");
    table.post(&tail, &json!({})).await
}

pub fn branch(table: &Table, name: &str) -> Table {
    Table {
        path: format!("{}%24branch_{name}", table.path),
        ..table.clone()
    }
}

pub async fn create_tag(table: &Table, name: &str, id: i64) -> Answer {
    let body = json!({"tagName": name, "snapshotId": id});
    table.post("/tags", &body).await
}

pub async fn set(table: &Table, key: &str, value: &str) -> Answer {
    let change = json!({"action": "setOption", "key": key, "value": value});
    table.post("", &json!({"changes": [change]})).await
}

pub async fn roll_back(table: &Table, id: i64, from: Option<i64>) -> Answer {
    let body = json!({"instant": {"type": "snapshot", "snapshotId": id}, "fromSnapshot": from});
    table.post("/rollback", &body).await
}

/// The names in a directory, in order.
pub fn names(dir: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(dir).into_iter().flatten();
    let name = |entry: std::fs::DirEntry| entry.file_name().into_string().unwrap();
    let mut names: Vec<_> = entries.map(|entry| name(entry.unwrap())).collect();
    names.sort();
    names
}

pub fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// As [`pages`], for one of a table's lists, which has its items under its own name.
pub async fn pages_of(table: &Table, list: &str, query: &str) -> Value {
    pages(&table.api, &format!("{}/{list}?{query}", table.path), list).await
}

/// Each page of a list. `path` must have a query already.
pub async fn pages(api: &Api, path: &str, key: &str) -> Value {
    let (mut pages, mut token) = (Vec::new(), String::new());
    for _ in 0..20 {
        let page = api.get(&format!("{path}&pageToken={token}")).await.ok();
        // A full page has a token, even if nothing follows it.
        if pages.is_empty() || page[key] != json!([]) {
            pages.push(page[key].clone());
        }
        match page.get("nextPageToken").expect("a token, or null") {
            Value::String(next) => token.clone_from(next),
            _ => return pages.into(),
        }
    }
    panic!("{path} does not end: {pages:?}");
}
