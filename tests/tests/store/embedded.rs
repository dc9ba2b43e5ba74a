//! The embedded store's data directory.

use leasegate::store::{Op, OpenError, Txn, open_embedded};

use crate::{assert_compacted, bytes, read, under, write};

#[tokio::test]
async fn data_and_revisions_survive_a_restart_even_when_the_last_write_was_a_delete() {
    let dir = tempfile::tempdir().unwrap();
    let store = open_embedded(dir.path().join("new/deep")).unwrap();
    let kept = write(&store, "kept", "v").await;
    write(&store, "gone", "").await;
    let last = store
        .txn(Txn::of([Op::Delete(bytes("gone"))]))
        .await
        .unwrap();
    drop(store);

    let store = open_embedded(dir.path().join("new/deep")).unwrap();
    assert_eq!(read(&store, "kept").await.as_deref(), Some("v"));
    assert_eq!(write(&store, "next", "").await, last.revision + 1);
    let mut changes = store.watch(under(""), kept);
    assert_compacted(&mut changes).await;
}

#[tokio::test]
async fn a_directory_in_use_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let store = open_embedded(&dir).unwrap();
    assert!(matches!(open_embedded(&dir), Err(OpenError::InUse(_))));
    write(&store, "k", "").await;
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    drop(open_embedded(&dir).unwrap());
    let db = redb::Database::open(dir.path().join("leasegate.redb")).unwrap();
    let write = db.begin_write().unwrap();
    let meta = redb::TableDefinition::<&str, i64>::new("meta");
    write.open_table(meta).unwrap().insert("format", 3).unwrap();
    write.commit().unwrap();
    drop(db);
    let refusal = open_embedded(&dir).err().unwrap().to_string();
    assert!(refusal.contains("format 3"), "{refusal}");
}

#[tokio::test]
async fn a_damaged_or_emptied_file_is_refused_and_left_alone() {
    for contents in ["not a database ".repeat(1000), String::new()] {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("leasegate.redb");
        std::fs::write(&file, &contents).unwrap();
        assert!(matches!(open_embedded(&dir), Err(OpenError::Disk { .. })));
        assert_eq!(std::fs::read_to_string(&file).unwrap(), contents);
    }
}

#[tokio::test]
async fn history_is_bounded_and_a_watch_that_falls_out_of_it_is_told() {
    let dir = tempfile::tempdir().unwrap();
    let store = open_embedded(&dir).unwrap();
    let mut changes = store.watch(under(""), write(&store, "k", "").await);
    for _ in 0..10 {
        write(&store, "k", "x".repeat(1 << 20)).await;
    }
    assert_compacted(&mut changes).await;
}
