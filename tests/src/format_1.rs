//! Empty stores of format 1, which no command of this build makes.

use std::path::Path;

use etcd_client::{Compare, CompareOp, Txn, TxnOp};
use leasegate::store::{DEFAULT_PREFIX, Embedded, FORMAT_KEY};

pub fn in_directory(dir: &Path) {
    drop(Embedded::open(dir).expect("a new embedded store"));
    let db = redb::Database::open(dir.join("leasegate.redb")).unwrap();
    let write = db.begin_write().unwrap();
    let meta = redb::TableDefinition::<&str, i64>::new("meta");
    write.open_table(meta).unwrap().insert("format", 1).unwrap();
    write.commit().unwrap();
}

/// Under the default prefix. A store that is there already keeps its format.
pub async fn on_etcd(endpoints: &str) {
    let key = format!("{DEFAULT_PREFIX}{FORMAT_KEY}");
    let absent = Compare::create_revision(&*key, CompareOp::Equal, 0);
    let create = Txn::new().when([absent]);
    let create = create.and_then([TxnOp::put(key, "1", None)]);
    let urls = Vec::from_iter(endpoints.split(',').map(String::from));
    crate::etcd::connect(&urls).await.txn(create).await.unwrap();
}
