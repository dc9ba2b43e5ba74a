//! Commits whose `commitUser` is empty or null, as that of `expire_partitions` is.

use serde_json::{Value, json};

use crate::rest::Table;
use crate::rig::{Mode, NO_WAIT, Rig};

in_both_modes!(
    each_has_a_turn_of_its_own_and_keeps_it_for_its_retry,
    only_its_own_copy_is_its_replay,
);

/// An attempt as Java makes it: one writer's manifest lists differ only in their count.
fn attempt(table: &Table, head: &Value, user: &Value, writer: u8, count: u32) -> Value {
    let mut commit = table.prepare_on(head, "");
    let list = format!("manifest-list-0f8fad5b-d9cb-469f-a165-7086772895{writer:02x}-{count}");
    commit["snapshot"]["deltaManifestList"] = list.into();
    commit["snapshot"]["commitUser"] = user.clone();
    commit
}

async fn each_has_a_turn_of_its_own_and_keeps_it_for_its_retry(mode: Mode) {
    let (rig, table) = Rig::with_turns(mode, NO_WAIT).await;
    for user in [json!(""), Value::Null] {
        let old = table.head().await;
        assert!(table.commit("named").await.success());
        let head = table.head().await;
        let send = async |head, writer, count| {
            let commit = attempt(&table, head, &user, writer, count);
            table.send(&commit).await.success()
        };

        assert!(!send(&old, 1, 1).await);
        let first = rig.holder().await.unwrap();
        assert!(first.starts_with("unnamed-"), "{first}");
        // It is on the head, so it would be published if the turn were its own too.
        assert!(!send(&head, 2, 1).await);
        assert_eq!(rig.holder().await, Some(first));
        assert!(send(&head, 1, 3).await);

        let head = table.head().await;
        assert_eq!(head["commitUser"], user);
        assert!(send(&head, 2, 3).await);
        assert_eq!(rig.holder().await, None);
    }
}

async fn only_its_own_copy_is_its_replay(mode: Mode) {
    let (_rig, table) = Rig::with_turns(mode, NO_WAIT).await;
    let [mut one, mut other] = [1, 2].map(|it| attempt(&table, &Value::Null, &json!(""), it, 1));
    // Paimon 1 writes no uuids.
    for commit in [&mut one, &mut other] {
        commit["snapshot"].as_object_mut().unwrap().remove("uuid");
    }
    assert!(table.send(&one).await.success());
    assert!(!table.send(&other).await.success());
    assert!(table.send(&one).await.success());
    assert_eq!(table.history().await, [one["snapshot"].take()]);
}
