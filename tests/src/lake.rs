//! A filesystem catalog's tables, without an engine, and the commands that move them.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::cli::{Ran, ran};
use crate::sidecar::{self, Sidecar};

/// The files of a table with this many snapshots, by their paths within it.
pub fn table_files(snapshots: usize) -> Vec<(String, String)> {
    let fields = json!([{"id": 0, "name": "k", "type": "INT"}]);
    let schema =
        json!({"version": 3, "id": 0, "fields": fields, "highestFieldId": 0, "timeMillis": 1});
    let snapshot = |id| {
        let json = json!({"version": 3, "id": id, "schemaId": 0, "commitUser": "by-path", "timeMillis": 2});
        (format!("snapshot/snapshot-{id}"), json.to_string())
    };
    let schema = ("schema/schema-0".to_owned(), schema.to_string());
    (1..=snapshots).map(snapshot).chain([schema]).collect()
}

pub fn plant(dir: &Path, files: impl IntoIterator<Item = (String, String)>) {
    for (path, text) in files {
        let path = dir.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
}

/// `leasegate catalog`, with arguments that have no spaces.
pub fn command(sidecar: &Sidecar, line: &str) -> Command {
    let mut command = sidecar::command();
    command.arg("catalog").args(line.split(' '));
    command.args(["--catalog", &sidecar.http()]);
    command
}

pub async fn catalog(sidecar: &Sidecar, status: i32, line: &str) -> Ran {
    ran(command(sidecar, line)).await.exits(status)
}

/// The lines of a run with `--json` that succeeds.
pub async fn json_of(sidecar: &Sidecar, line: &str) -> Vec<Value> {
    let ran = catalog(sidecar, 0, &format!("{line} --json")).await;
    let lines = ran.stdout.lines().map(serde_json::from_str);
    lines.collect::<Result<_, _>>().unwrap()
}
