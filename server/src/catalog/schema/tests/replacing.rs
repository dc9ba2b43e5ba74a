//! The schema of a replaced table.

use super::*;

fn replace(old: &Schema, definition: Value) -> Result<Schema, SchemaError> {
    old.replaced(
        serde_json::from_value(definition).unwrap(),
        &Plugins::default(),
        9,
    )
}

#[test]
fn only_a_column_that_can_read_its_old_values_keeps_its_id() {
    let row = json!({"type": "ROW", "fields": [
        {"id": 5, "name": "y", "type": "INT"}, {"id": 6, "name": "x", "type": "INT"},
    ]});
    let next = json!({"partitionKeys": ["p"], "options": {"a": "1"}, "fields": [
        {"id": 0, "name": "n", "type": "INT"},
        {"id": 1, "name": "v", "type": "BIGINT"},
        {"id": 2, "name": "k", "type": "DATE"},
        {"id": 3, "name": "p", "type": "VARCHAR(9)"},
        {"id": 4, "name": "l", "type": {"type": "ARRAY", "element": row}},
    ]});
    let next = replace(&table(), next).unwrap();
    assert_eq!(ids(&next), [5, 2, 6, 0, 3, 7, 4]);
    assert_eq!(
        (next.id, next.highest_field_id, next.time_millis),
        (1, 7, 9)
    );
    assert_eq!(json!(next.options()), json!({"a": "1"}));
    assert!(next.definition.primary_keys.is_empty());

    let fewer =
        json!({"partitionKeys": ["p"], "fields": [{"id": 0, "name": "p", "type": "STRING"}]});
    assert_eq!(replace(&next, fewer).unwrap().highest_field_id, 7);
}

#[test]
fn a_replacement_that_cannot_be_made_in_place_is_refused() {
    let [text, date] = ["STRING", "DATE"].map(|ty| json!([{"name": "p", "type": ty}]));
    let cases = json!([
        ["partition keys", {"fields": text}],
        ["their types", {"fields": date, "partitionKeys": ["p"]}],
        ["only a Paimon table", {"fields": text, "partitionKeys": ["p"], "options": {"type": "format-table"}}],
        ["parquett", {"fields": text, "partitionKeys": ["p"], "options": {"file.format": "parquett"}}],
    ]);
    for case in cases.as_array().unwrap() {
        let error = replace(&table(), case[1].clone()).unwrap_err().to_string();
        assert!(error.contains(case[0].as_str().unwrap()), "{error}");
    }
}
