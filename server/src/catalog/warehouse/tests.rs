use std::os::unix::fs::symlink;

use super::*;

async fn on_disk() -> (tempfile::TempDir, Warehouse) {
    let dir = tempfile::tempdir().unwrap();
    let uri = format!("file:{}/w h%20/", dir.path().display());
    let warehouse = Warehouse::open(&uri).await.unwrap();
    (dir, warehouse)
}

#[tokio::test]
async fn a_disk_and_memory_behave_alike() {
    let (_dir, disk) = on_disk().await;
    for warehouse in [disk, Warehouse::in_memory()] {
        let dir = BranchDir::new("d.db/t", "a b%2Fé");
        let key = dir.file(Series::Snapshot, 10);
        assert_eq!(warehouse.ids(&dir, Series::Snapshot).await, Ok(vec![]));
        assert_eq!(warehouse.create(&key, "one".into()).await, Ok(true));
        assert_eq!(warehouse.create(&key, "two".into()).await, Ok(false));
        assert_eq!(warehouse.read(&key).await, Ok(Some("one".into())));
        for name in ["9", "09", "9.tmp", "x"] {
            let key = dir.file(Series::Snapshot, name);
            warehouse.replace(&key, "".into()).await.unwrap();
        }
        assert_eq!(warehouse.ids(&dir, Series::Snapshot).await, Ok(vec![9, 10]));

        let neighbour = format!("{}2/kept", dir.key());
        warehouse.replace(&neighbour, "kept".into()).await.unwrap();
        assert!(warehouse.purge(dir.key(), || false).await.is_err());
        warehouse.purge(dir.key(), || true).await.unwrap();
        assert_eq!(warehouse.read(&key).await, Ok(None));
        assert_eq!(warehouse.delete(&key).await, Ok(()));
        assert_eq!(warehouse.read(&neighbour).await, Ok(Some("kept".into())));
    }
}

#[tokio::test]
async fn no_key_or_link_leads_out_of_the_warehouse() {
    let (dir, warehouse) = on_disk().await;
    let (root, outside) = (dir.path().join("w h%20"), dir.path().join("outside"));
    assert_eq!(warehouse.uri(), format!("file://{}", root.display()));
    std::fs::create_dir_all(root.join("t")).unwrap();
    std::fs::create_dir(&outside).unwrap();
    std::fs::write(outside.join("file"), "kept").unwrap();
    symlink(&outside, root.join("t/link")).unwrap();

    let absolute = outside.join("file").display().to_string();
    for key in [
        "",
        ".",
        "../outside/file",
        "t/link/file",
        "t/link/a/b",
        &absolute,
    ] {
        assert!(warehouse.replace(key, "x".into()).await.is_err(), "{key}");
        assert!(warehouse.create(key, "x".into()).await.is_err(), "{key}");
        assert!(warehouse.delete(key).await.is_err(), "{key}");
        assert!(warehouse.purge(key, || true).await.is_err(), "{key}");
    }
    warehouse.purge("t", || true).await.unwrap();
    assert!(!root.join("t").exists());
    assert_eq!(std::fs::read_dir(&outside).unwrap().count(), 1);
    assert_eq!(std::fs::read(outside.join("file")).unwrap(), b"kept");
}

#[tokio::test]
async fn an_address_that_is_not_understood_is_refused() {
    for uri in [
        "",
        "hdfs://host/w",
        "file://host/w",
        "s3://",
        "s3://b/../w",
        "s3:/lake",
        "s3:lake",
        "hdfs:/warehouse",
        "oss://b/w",
        "abfs://container/w",
        "gs://a@b/w",
    ] {
        assert!(Warehouse::open(uri).await.is_err(), "{uri}");
    }
}
