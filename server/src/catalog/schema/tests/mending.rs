//! Tables that were stored with faults, as the first release allowed.

use super::rules::definition;
use super::*;

fn stored(keyed: bool, ty: &str, options: &str) -> Schema {
    let mut file = definition(keyed, ty, options);
    for (key, value) in [
        ("version", 3),
        ("id", 4),
        ("highestFieldId", 2),
        ("timeMillis", 0),
    ] {
        file[key] = value.into();
    }
    serde_json::from_value(file).unwrap()
}

/// `KEY=VALUE` sets, and `KEY` removes.
fn change(schema: &Schema, option: &str) -> Result<Schema, SchemaError> {
    let change = match option.split_once('=') {
        Some((key, value)) => json!({"action": "setOption", "key": key, "value": value}),
        None => json!({"action": "removeOption", "key": option}),
    };
    alter(schema, json!([change]), true)
}

fn faults(schema: &Schema) -> usize {
    validate::faults(&schema.definition, &Plugins::default()).len()
}

fn faults_after(schema: &Schema, option: &str) -> usize {
    faults(&change(schema, option).expect(option))
}

#[test]
fn two_faults_are_mended_one_at_a_time_in_either_order() {
    for (options, steps) in [
        (
            "file.format=parquett; write-only=yes",
            ["file.format=orc", "write-only"],
        ),
        (
            "scan.mode=from-timestamp; scan.timestamp-millis=x",
            ["scan.mode", "scan.timestamp-millis"],
        ),
        (
            "file-index.bitmap.columns=gone; snapshot.time-retained=x",
            ["file-index.bitmap.columns=v", "snapshot.time-retained=1h"],
        ),
        // Valid values of these cannot change once there is data.
        (
            "force-lookup=yes; deletion-vectors.enabled=yes",
            ["force-lookup", "deletion-vectors.enabled=true"],
        ),
    ] {
        let broken = stored(true, "INT", options);
        for [first, second] in [steps, [steps[1], steps[0]]] {
            let half = change(&broken, first).expect(first);
            assert!(faults(&half) > 0, "{options}");
            assert_eq!(faults_after(&half, second), 0, "{options}");
        }
    }
}

#[test]
fn a_broken_table_takes_no_new_fault() {
    let broken = stored(true, "TIMESTAMP(9)", "file.format=parquett; write-only=yes");
    for (option, cause) in [
        ("file.format=parqet", "parqet"),
        ("file.format=avro", "cannot hold"),
        ("async-file-write=yes", "true or false"),
        ("merge-engine=first-row", "written to"),
    ] {
        let error = change(&broken, option).unwrap_err().to_string();
        assert!(error.contains(cause), "{option}: {error}");
    }
    assert_eq!(faults_after(&broken, "bucket=-1"), 2);
}

#[test]
fn a_fixed_option_changes_only_if_nothing_else_mends_the_table() {
    let broken = stored(true, "INT", "merge-engine=first-row; sequence.field=v");
    assert!(change(&broken, "merge-engine").is_err());
    assert_eq!(faults_after(&broken, "sequence.field"), 0);

    let stuck = stored(
        false,
        "INT",
        "sequence.snapshot-ordering=true; write-only=true",
    );
    assert_eq!(faults(&stuck), 1);
    assert_eq!(faults_after(&stuck, "sequence.snapshot-ordering"), 0);
}
