//! The rule tables. `tests/tests/differential` holds them against Paimon itself.

use super::*;
use crate::catalog::schema::rulebook::{NAMES, RULES, SETTINGS};
use crate::paimon::masking::is_masked;

/// `options` is `KEY=VALUE; ...`.
pub fn definition(keyed: bool, ty: &str, options: &str) -> Value {
    let pairs = options.split("; ").filter_map(|it| it.split_once('='));
    let ty = serde_json::from_str(ty).unwrap_or_else(|_| json!(ty));
    json!({
        "fields": [
            {"id": 0, "name": "k", "type": "INT"},
            {"id": 1, "name": "v", "type": "BIGINT"},
            {"id": 2, "name": "c", "type": ty},
        ],
        "primaryKeys": if keyed { vec!["k"] } else { vec![] },
        "options": pairs.collect::<BTreeMap<_, _>>(),
    })
}

#[test]
fn every_line_is_read_and_every_refusal_is_legible() {
    assert!(SETTINGS.len() > 150 && NAMES.len() == 3);
    for rule in RULES.iter() {
        assert!(!rule.needs.0.is_empty());
        for need in &rule.needs.0 {
            let message = rule.when.refusal(need);
            assert!(!is_masked(&message), "{message}");
        }
    }
    for key in SETTINGS.iter().map(|it| it.keys[0].replace('*', "c")) {
        if let Err(message) = create(definition(true, "INT", &format!("{key}=?"))) {
            assert!(!is_masked(&message), "{message}");
        }
    }
}

#[test]
fn options_that_break_a_table_are_refused_with_their_cause() {
    let cases = "
        file.format=parquett => `leasegate serve --allow-format` names, not \"parquett\"
        file.format=orc; file.compression=gzip => 'file.compression' must be one of none, zlib
        file.format.per.level=0:avro,0:orc => each level once
        write-only=yes => 'write-only' must be true or false, not \"yes\"
        write.compaction-skip=1 => 'write.compaction-skip' must be true or false
        bucket= 2 => whole number
        target-file-size=1.5gb => like 128 mb
        snapshot.time-retained=1 week => like 90 s
        snapshot.num-retained.max=5 => 'snapshot.num-retained.min' (10 unless set) to be at most
        scan.mode=from-timestamp => needs 'scan.timestamp', or 'scan.timestamp-millis'
        scan.tag-name=t; scan.snapshot-id=1 => at most one of
        changelog-producer=LOOKUP; full-compaction.delta-commits=2 => needs no 'full-compaction.delta-commits'
        sequence.field=v,v => twice
        file-index.bloom-filter.columns=x => needs the column \"x\"
        file-index.bloom.columns=v => --allow-index
        file-index.bsi.columns=c => column \"c\", of type STRING
        file-index.bitmap.v.version=1 => needs \"v\" in 'file-index.bitmap.columns'
        merge-engine=aggregation; fields.v.aggregate-function=summ => --allow-function
        merge-engine=aggregation; fields.default-aggregate-function=sum => column \"c\", of type STRING
        merge-engine=partial-update; fields.v.aggregate-function=sum => sequence-group
        merge-engine=partial-update; fields.v.sequence-group=k => cannot name \"k\"";
    for case in cases.trim().lines() {
        let (options, cause) = case.trim().split_once(" => ").unwrap();
        let error = create(definition(true, "STRING", options)).unwrap_err();
        assert!(error.contains(cause), "{options}: {error}");
    }
}

#[test]
fn values_as_java_reads_them_are_accepted() {
    for options in [
        "file.format=ORC; file.compression=ZLIB; write-only=TRUE; bucket=+2",
        "target-file-size=64 MB; snapshot.time-retained= 2 Days; compaction.small-file-ratio=.5d",
        "scan.mode=from-timestamp; scan.timestamp=2024-01-31 23:00:00",
        "snapshot.num-retained.min=2; snapshot.num-retained.max=5",
        "parquet.enable.dictionary=false; an.option.of.the.users=yes",
        "merge-engine=partial-update; fields.v.sequence-group=c; fields.c.aggregate-function=listagg",
        "type=format-table; file.format=mosaic; scan.mode=from-timestamp",
    ] {
        create(definition(true, "STRING", options)).expect(options);
    }
}

#[test]
fn a_column_change_must_suit_the_options() {
    let options = "file.format=avro; file-index.bloom-filter.columns=c";
    let table = create(definition(false, "INT", options)).unwrap();
    let times = json!({"type": "ARRAY", "element": "TIMESTAMP(9)"});
    let cases = json!([
        ["bloom-filter", {"action": "dropColumn", "fieldNames": ["c"]}],
        ["bloom-filter", {"action": "renameColumn", "fieldNames": ["c"], "newName": "d"}],
        ["bloom-filter", {"action": "updateColumnType", "fieldNames": ["c"], "newDataType": "BOOLEAN"}],
        ["avro cannot hold", {"action": "addColumn", "fieldNames": ["t"], "dataType": "TIMESTAMP(9)"}],
        ["avro cannot hold", {"action": "addColumn", "fieldNames": ["t"], "dataType": times}],
    ]);
    for case in cases.as_array().unwrap() {
        let error = alter(&table, json!([case[1]]), true).unwrap_err();
        let cause = case[0].as_str().unwrap();
        assert!(error.to_string().contains(cause), "{case}: {error}");
    }
    let fitting = json!([
        {"action": "addColumn", "fieldNames": ["t"], "dataType": "TIMESTAMP"},
        {"action": "dropColumn", "fieldNames": ["c"]},
        {"action": "removeOption", "key": "file-index.bloom-filter.columns"},
    ]);
    let next = alter(&table, fitting, true).unwrap();
    assert_eq!(columns(&next), "0:k INT, 1:v BIGINT, 3:t TIMESTAMP");
}

#[test]
fn a_default_is_what_java_can_read() {
    let map = r#"{"type": "MAP", "key": "STRING", "value": {"type": "ARRAY", "element": "INT"}}"#;
    for (ty, good, bad) in [
        ("DATE", "'2024-02-29'", "'0000-00-00'"),
        ("DATE", "2024-1-2", "2023-02-29"),
        ("DOUBLE", "1.5D", "inf"),
        ("DECIMAL(5, 2)", "1e2", "1.5D"),
        ("TINYINT", "-128.9", "128"),
        ("INT", "'1'", " 1"),
        ("TIME", "12:30", "12:x"),
        ("TIMESTAMP", "2024-01-02T03:04", "2024-01-02 25:00:00"),
        ("STRING", "''", "'"),
        (map, r#"{"a, b" -> [1, null]}"#, "{a -> [x]}"),
    ] {
        let table = create(definition(false, ty, "")).unwrap();
        let set = |value| {
            let change = json!({"action": "updateColumnDefaultValue", "fieldNames": ["c"], "newDefaultValue": value});
            alter(&table, json!([change]), true).is_ok()
        };
        assert_eq!((set(good), set(bad)), (true, false), "{good}, {bad}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    /// Or the next alter would take the fault for an old one.
    #[test]
    fn any_text_is_refused_or_leaves_no_fault(
        line in 0..SETTINGS.len(),
        text in r#"(ARRAY|é|c|1)?[-\[\]{}(),:>'"\\. 19é]{0,8}"#,
    ) {
        let row = r#"{"type": "MAP", "key": "DATE", "value": {"type": "ARRAY", "element": "TIMESTAMP"}}"#;
        let table = create(definition(true, row, "")).unwrap();
        for change in [
            json!({"action": "setOption", "key": SETTINGS[line].keys[0].replace('*', "c"), "value": text}),
            json!({"action": "setOption", "key": format!("fields{text}"), "value": text}),
            json!({"action": "setOption", "key": format!("file-index.{text}.columns"), "value": text}),
            json!({"action": "updateColumnDefaultValue", "fieldNames": ["c"], "newDefaultValue": text}),
        ] {
            if let Ok(next) = alter(&table, json!([change]), false) {
                prop_assert!(validate::faults(&next.definition, &Plugins::default()).is_empty());
            }
        }
    }
}
