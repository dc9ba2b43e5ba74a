//! Manifests as a writer leaves them, for a table that is partitioned by one column.

use apache_avro::types::Value as Avro;
use apache_avro::{Schema, Writer};
use serde_json::{Value, json};

/// The partition's value as a binary row's word, and the rows of a file that is added or, if they
/// are negative, deleted.
pub type File = (i64, i64);

fn container(fields: Value, records: impl Iterator<Item = Avro>) -> Vec<u8> {
    let schema = Schema::parse(json!({"type": "record", "name": "r", "fields": fields})).unwrap();
    let mut writer = Writer::new(&schema, Vec::new()).unwrap();
    for record in records {
        writer.append_value(record).unwrap();
    }
    writer.into_inner().unwrap()
}

fn record<const N: usize>(fields: [(&str, Avro); N]) -> Avro {
    Avro::Record(fields.map(|(name, value)| (name.to_owned(), value)).into())
}

fn field(name: &str, ty: impl Into<Value>) -> Value {
    json!({"name": name, "type": ty.into()})
}

pub fn manifest(files: &[File], created_millis: i64) -> Vec<u8> {
    let numbers = ["_FILE_SIZE", "_ROW_COUNT", "_LEVEL", "_CREATION_TIME"];
    let mut of_file = Vec::from(numbers.map(|name| field(name, "long")));
    of_file.push(field("_FILE_NAME", "string"));
    let fields = json!([
        field("_KIND", "int"),
        field("_PARTITION", "bytes"),
        field("_BUCKET", "int"),
        field("_TOTAL_BUCKETS", "int"),
        field(
            "_FILE",
            json!({"type": "record", "name": "f", "fields": of_file})
        ),
    ]);
    let entry = |(value, rows): &File| {
        let row = [&1_i32.to_be_bytes()[..], &[0; 8], &value.to_le_bytes()].concat();
        let file = record([
            ("_FILE_SIZE", (100 * rows.abs()).into()),
            ("_ROW_COUNT", rows.abs().into()),
            ("_LEVEL", 0_i64.into()),
            ("_CREATION_TIME", created_millis.into()),
            ("_FILE_NAME", format!("data-{value}-{}", rows.abs()).into()),
        ]);
        record([
            ("_KIND", i32::from(*rows < 0).into()),
            ("_PARTITION", row.into()),
            ("_BUCKET", 0.into()),
            ("_TOTAL_BUCKETS", 1.into()),
            ("_FILE", file),
        ])
    };
    container(fields, files.iter().map(entry))
}

pub fn list(manifests: &[String]) -> Vec<u8> {
    let entry = |name: &String| record([("_FILE_NAME", name.as_str().into())]);
    let fields = json!([field("_FILE_NAME", "string")]);
    container(fields, manifests.iter().map(entry))
}

/// Makes a prepared commit add and delete these files, on top of the manifests in `base`. Returns
/// what must be in the table's `manifest` directory.
pub fn fill(commit: &mut Value, base: &mut Vec<String>, files: &[File]) -> Vec<(String, Vec<u8>)> {
    let snapshot = &commit["snapshot"];
    let name = |field: &str| snapshot[field].as_str().unwrap().to_owned();
    let created = 1000 * snapshot["id"].as_i64().unwrap();
    let written = vec![
        (name("uuid"), manifest(files, created)),
        (name("baseManifestList"), list(base)),
        (name("deltaManifestList"), list(&[name("uuid")])),
    ];
    base.push(name("uuid"));
    let statistics = |(value, rows): &File| json!({"spec": {"p": value.to_string()}, "recordCount": rows, "fileCount": rows.signum()});
    commit["statistics"] = files.iter().map(statistics).collect();
    written
}

/// The request that creates `d.NAME`, partitioned by its column `p`.
pub fn creation(name: &str, ty: &str, options: Value) -> Value {
    let fields = json!([{"id": 0, "name": "k", "type": "INT"}, {"id": 1, "name": "p", "type": ty}]);
    let schema = json!({"fields": fields, "partitionKeys": ["p"], "options": options});
    json!({"identifier": {"database": "d", "object": name}, "schema": schema})
}

pub fn specs(values: impl IntoIterator<Item = impl ToString>) -> Value {
    let spec = |value: String| json!({"p": value});
    values.into_iter().map(|it| spec(it.to_string())).collect()
}
