mod mending;
mod replacing;
mod rules;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::types::DataType;
use super::*;

fn create(definition: Value) -> Result<Schema, String> {
    let definition = serde_json::from_value(definition).map_err(|e| e.to_string())?;
    Schema::first(definition, &Plugins::default(), 0).map_err(|e| e.to_string())
}

fn table() -> Schema {
    let row = json!({"type": "ROW", "fields": [{"id": 4, "name": "x", "type": "INT"}]});
    create(json!({
        "fields": [
            {"id": 0, "name": "p", "type": "STRING"},
            {"id": 1, "name": "k", "type": "INT"},
            {"id": 2, "name": "v", "type": "INT"},
            {"id": 3, "name": "l", "type": {"type": "ARRAY", "element": row}},
        ],
        "partitionKeys": ["p"],
        "primaryKeys": ["p", "k"],
        "options": {"bucket": 2, "bucket-key": "k", "fields.v.distinct": true},
    }))
    .unwrap()
}

fn alter(schema: &Schema, changes: Value, has_snapshots: bool) -> Result<Schema, SchemaError> {
    let changes: Vec<Change> = serde_json::from_value(changes).unwrap();
    schema.altered(&changes, has_snapshots, &Plugins::default(), 1)
}

fn columns(schema: &Schema) -> String {
    let fields = schema.definition.fields.iter();
    let shown = fields.map(|it| format!("{}:{} {}", it.id, it.name, it.ty));
    shown.collect::<Vec<_>>().join(", ")
}

#[test]
fn every_kind_of_change_applies_in_order() {
    let changes = json!([
        {"action": "addColumn", "fieldNames": ["n"], "dataType": "STRING", "comment": null,
         "move": {"fieldName": "n", "referenceFieldName": "k", "type": "AFTER"}},
        {"action": "addColumn", "fieldNames": ["l", "element", "y"], "dataType": "DATE"},
        {"action": "renameColumn", "fieldNames": ["k"], "newName": "key"},
        {"action": "renameColumn", "fieldNames": ["v"], "newName": "w"},
        {"action": "dropColumn", "fieldNames": ["l", "element", "x"]},
        {"action": "updateColumnType", "fieldNames": ["w"], "newDataType": "BIGINT NOT NULL",
         "keepNullability": true},
        {"action": "updateColumnNullability", "fieldNames": ["l", "element"], "newNullability": true},
        {"action": "updateColumnComment", "fieldNames": ["w"], "newComment": "wide"},
        {"action": "updateColumnDefaultValue", "fieldNames": ["w"], "newDefaultValue": "'7'"},
        {"action": "updateColumnPosition", "move": {"fieldName": "w", "type": "FIRST"}},
        {"action": "updateComment", "comment": "hello"},
        {"action": "setOption", "key": "primary-key", "value": "p, key"},
        {"action": "setOption", "key": "bucket", "value": "4"},
        {"action": "setOption", "key": "a", "value": "1"},
        {"action": "removeOption", "key": "a"},
    ]);
    let next = alter(&table(), changes, true).unwrap();
    assert_eq!(
        columns(&next),
        "2:w BIGINT, 0:p STRING NOT NULL, 1:key INT NOT NULL, 5:n STRING, 3:l ARRAY<ROW<y DATE>>"
    );
    let file = serde_json::to_value(&next).unwrap();
    assert_eq!(
        file["fields"][0],
        json!({"id": 2, "name": "w", "type": "BIGINT", "description": "wide", "defaultValue": "'7'"})
    );
    assert_eq!(
        file["options"],
        json!({"bucket": "4", "bucket-key": "key", "fields.w.distinct": "true"})
    );
    let rest = ["id", "highestFieldId", "primaryKeys", "comment"].map(|key| &file[key]);
    assert_eq!(json!(rest), json!([1, 6, ["p", "key"], "hello"]));
}

#[test]
fn a_change_that_would_break_the_table_is_refused_with_its_cause() {
    let cases = json!([
        ["NOT NULL", {"action": "addColumn", "fieldNames": ["n"], "dataType": "INT NOT NULL"}],
        ["already exists", {"action": "addColumn", "fieldNames": ["v"], "dataType": "INT"}],
        ["reserved", {"action": "addColumn", "fieldNames": ["_KEY_a"], "dataType": "INT"}],
        ["not a ROW", {"action": "addColumn", "fieldNames": ["v", "a"], "dataType": "INT"}],
        ["must name", {"action": "dropColumn", "fieldNames": []}],
        ["does not exist", {"action": "dropColumn", "fieldNames": ["nope"]}],
        ["primary key", {"action": "dropColumn", "fieldNames": ["k"]}],
        ["fields.v.distinct", {"action": "dropColumn", "fieldNames": ["v"]}],
        ["last column", {"action": "dropColumn", "fieldNames": ["l", "element", "x"]}],
        ["partition", {"action": "renameColumn", "fieldNames": ["p"], "newName": "q"}],
        ["already exists", {"action": "renameColumn", "fieldNames": ["v"], "newName": "k"}],
        ["primary key", {"action": "updateColumnType", "fieldNames": ["k"], "newDataType": "BIGINT"}],
        ["converted", {"action": "updateColumnType", "fieldNames": ["v"], "newDataType": "DATE"}],
        ["hold nulls", {"action": "updateColumnType", "fieldNames": ["v"], "newDataType": "INT NOT NULL"}],
        ["hold nulls", {"action": "updateColumnNullability", "fieldNames": ["v"], "newNullability": false}],
        ["primary key", {"action": "updateColumnNullability", "fieldNames": ["k"], "newNullability": true}],
        ["default", {"action": "updateColumnDefaultValue", "fieldNames": ["v"], "newDefaultValue": "x"}],
        ["does not exist", {"action": "updateColumnComment", "fieldNames": ["v", "x"], "newComment": ""}],
        ["itself", {"action": "updateColumnPosition",
                    "move": {"fieldName": "v", "referenceFieldName": "v", "type": "AFTER"}}],
        ["been written to", {"action": "dropPrimaryKey"}],
        ["been written to", {"action": "setOption", "key": "merge-engine", "value": "first-row"}],
        ["-1", {"action": "removeOption", "key": "bucket"}],
        ["whole number", {"action": "setOption", "key": "bucket", "value": "many"}],
        ["duplicate rows", {"action": "setOption", "key": "deletion-vectors.enabled", "value": "true"}],
        ["'path'", {"action": "setOption", "key": "path", "value": "/elsewhere"}],
        ["'sequence.field'", {"action": "setOption", "key": "chain-table.enabled", "value": "true"}],
    ]);
    for case in cases.as_array().unwrap() {
        let error = alter(&table(), json!([case[1]]), true).unwrap_err();
        let cause = case[0].as_str().unwrap();
        assert!(error.to_string().contains(cause), "{case}: {error}");
    }
}

#[test]
fn one_request_cannot_nest_columns_without_end() {
    let row = json!({"type": "ROW", "fields": []});
    let add =
        |depth| json!({"action": "addColumn", "fieldNames": vec!["n"; depth], "dataType": row});
    let error = alter(&table(), (1..100).map(add).collect(), true).unwrap_err();
    assert!(error.to_string().starts_with("a column cannot be nested"));
}

#[test]
fn an_empty_table_may_lose_its_primary_key() {
    let next = alter(&table(), json!([{"action": "dropPrimaryKey"}]), false).unwrap();
    assert!(next.definition.primary_keys.is_empty());
}

#[test]
fn a_bad_new_table_is_refused_with_its_cause() {
    let a = json!({"name": "a", "type": "INT"});
    let deep = (0..40).fold(
        json!("INT"),
        |ty, _| json!({"type": "ARRAY", "element": ty}),
    );
    let cases = json!([
        ["needs a column", {"fields": []}],
        ["twice", {"fields": [a, a]}],
        ["not a Paimon type", {"fields": [{"name": "a", "type": "DECIMAL(5, 6)"}]}],
        ["levels deep", {"fields": [{"name": "a", "type": deep}]}],
        ["not a column", {"fields": [a], "primaryKeys": ["b"]}],
        ["not a partition key", {"fields": [a], "primaryKeys": ["a"], "partitionKeys": ["a"]}],
        ["'bucket-key'", {"fields": [a], "options": {"bucket": "2"}}],
        ["'type'", {"fields": [a], "options": {"type": "view"}}],
    ]);
    for case in cases.as_array().unwrap() {
        let error = create(case[1].clone()).unwrap_err();
        assert!(error.contains(case[0].as_str().unwrap()), "{error}");
    }
}

#[test]
fn pythons_spelling_of_types_is_read() {
    let read = |ty| serde_json::from_value::<DataType>(ty).unwrap().to_string();
    let map = json!({"type": "MAP<INT NOT NULL, INT>", "key": "INT NOT NULL NOT NULL",
                     "value": "timestamp(3) with local time zone", "nullable": true});
    assert_eq!(
        read(map),
        "MAP<INT NOT NULL, TIMESTAMP(3) WITH LOCAL TIME ZONE>"
    );
}

#[test]
fn comment_directives_make_blob_and_vector_columns() {
    let floats = json!({"type": "ARRAY", "element": "FLOAT"});
    let options = json!({"row-tracking.enabled": "true", "data-evolution.enabled": "true"});
    let schema = create(json!({"options": options, "fields": [
        {"name": "k", "type": "INT"},
        {"name": "b", "type": "BYTES", "description": "__BLOB_FIELD; a photo"},
        {"name": "e", "type": floats, "description": "__VECTOR_FIELD;3"},
    ]}))
    .unwrap();
    assert_eq!(columns(&schema), "0:k INT, 1:b BLOB, 2:e VECTOR<FLOAT, 3>");
    let description = schema.definition.fields[1].description.as_deref();
    assert_eq!(description, Some("a photo"));
    let change = json!([{"action": "dropColumn", "fieldNames": ["e"]}]);
    let next = alter(&schema, change, true).unwrap();
    assert_eq!(next.options()["blob-field"], "b");
    assert!(!next.options().contains_key("vector-field"));
}

fn any_change() -> impl Strategy<Value = Value> {
    let name = || prop::sample::select(vec!["p", "k", "v", "l", "x", "n", "element"]);
    let row = json!({"type": "ROW", "fields": [{"id": 0, "name": "x", "type": "INT"}]});
    let types = vec![json!("INT"), json!("BIGINT"), json!("STRING"), row];
    let actions = vec![
        "addColumn",
        "addColumn",
        "dropColumn",
        "renameColumn",
        "updateColumnType",
        "updateColumnNullability",
        "updateColumnDefaultValue",
        "updateColumnPosition",
    ];
    let path = prop_oneof![
        3 => name().prop_map(|name| vec![name]),
        1 => name().prop_map(|name| vec!["l", "element", name]),
        1 => prop::collection::vec(name(), 0..4),
    ];
    let place = prop::sample::select(vec!["FIRST", "LAST", "BEFORE", "AFTER"]);
    let (action, ty) = (prop::sample::select(actions), prop::sample::select(types));
    (action, path, ty, name(), name(), place).prop_map(|(action, path, ty, one, two, place)| {
        json!({
            "action": action, "fieldNames": path, "dataType": ty, "newDataType": ty,
            "newName": one, "newNullability": true, "newDefaultValue": one,
            "move": {"fieldName": one, "referenceFieldName": two, "type": place},
        })
    })
}

fn ids(schema: &Schema) -> Vec<i32> {
    schema.definition.rows().flatten().map(|it| it.id).collect()
}

/// The id and type of each key column: what the files already written depend on.
fn key_columns(schema: &Schema) -> Vec<(i32, String)> {
    let table = &schema.definition;
    let keys = table.primary_keys.iter().chain(&table.partition_keys);
    let fields = keys.map(|key| table.by_name()[key.as_str()]);
    fields.map(|it| (it.id, it.ty.to_string())).collect()
}

fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, ..seeded() })]

    #[test]
    fn no_changes_reuse_an_id_or_disturb_a_key(changes in prop::collection::vec(any_change(), 40)) {
        let mut schema = table();
        for change in changes {
            let Ok(next) = alter(&schema, json!([change]), true) else { continue };
            let (old, new) = (ids(&schema), ids(&next));
            prop_assert_eq!(BTreeSet::from_iter(&new).len(), new.len());
            for id in new {
                prop_assert!(id <= next.highest_field_id);
                prop_assert!(old.contains(&id) || id > schema.highest_field_id);
            }
            prop_assert!(next.highest_field_id >= schema.highest_field_id);
            prop_assert_eq!(key_columns(&next), key_columns(&schema));
            let file = serde_json::to_vec(&next).unwrap();
            prop_assert_eq!(&serde_json::from_slice::<Schema>(&file).unwrap(), &next);
            schema = next;
        }
        prop_assert!(schema.id > 0);
    }

    #[test]
    fn any_type_text_is_refused_or_read_back(text in "(DECIMAL|GEOMETRY|time|é)?[ (,)19é]{0,6}( NOT NULL)?") {
        if let Ok(ty) = serde_json::from_value::<DataType>(json!(text)) {
            prop_assert_eq!(serde_json::from_value::<DataType>(json!(ty)).unwrap(), ty);
        }
    }
}
