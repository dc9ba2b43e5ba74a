//! Two writes through two sidecars. The first has read and decided when the second overtakes it.

use leasegate_client::metadata::Refusal::*;
use leasegate_tests::sdk::path;

use crate::pair::{Pair, on_both_stores, refusal};

on_both_stores!(
    of_two_creates_of_one_name_one_wins,
    siblings_and_their_parents_alter_never_conflict,
    an_overtaken_alter_conflicts,
    an_alter_of_a_recent_entity_takes_one_round_trip,
    an_alter_that_skips_its_read_is_refused_all_the_same,
    an_alter_of_what_has_gone_is_not_found,
    an_alter_spares_a_recreated_name,
    an_overtaken_drop_conflicts,
    of_two_drops_one_wins,
    nothing_is_created_under_a_dropped_parent,
    nothing_is_written_under_a_dropped_ancestor,
    a_child_defeats_a_plain_drop,
    a_move_into_a_dropped_parent_stays_at_its_source,
    a_cascade_takes_a_descendant_that_was_just_altered,
    overlapping_cascades_leave_nothing,
    of_two_renames_to_one_name_one_wins,
    two_entities_cannot_move_under_each_other,
    a_write_that_the_store_rejects_changes_nothing,
    two_imports_of_an_absent_name_share_one_id,
    two_creates_share_a_missing_ancestor,
);

async fn of_two_creates_of_one_name_one_wins(pair: Pair) {
    let t = path("t:x");
    let (late, first) = pair
        .race(pair.a.create(&t, "a"), pair.b.create(&t, "b"))
        .await;
    assert_eq!(refusal(late), AlreadyExists);
    assert_eq!(pair.a.get(&t).await, first);
    pair.assert_stored(&["t:x v1 b"]).await;
}

async fn siblings_and_their_parents_alter_never_conflict(pair: Pair) {
    let parent = pair.add("s:s").await;
    let rivals = async {
        pair.b.create(&path("s:s/t:b"), "b").await.unwrap();
        pair.b.alter(&parent, "new").await.unwrap();
    };
    pair.gate.take_seen();
    let (created, ()) = pair
        .race(pair.a.create(&path("s:s/t:a"), "a"), rivals)
        .await;
    created.unwrap();
    assert_eq!(pair.writes().len(), 1, "it needed no second try");
    pair.assert_stored(&["s:s v2 new", "s:s/t:a v1 a", "s:s/t:b v1 b"])
        .await;
}

async fn an_alter_of_a_recent_entity_takes_one_round_trip(pair: Pair) {
    pair.add("s:s/t:x").await;
    let mut read = pair.a.get(&path("s:s/t:x")).await.unwrap();
    for body in ["after a get", "after an alter"] {
        pair.gate.take_seen();
        read = pair.a.alter(&read, body).await.unwrap();
        assert_eq!(pair.gate.take_seen().len(), 1, "{body}");
    }
    assert_eq!(pair.b.get(&read.path).await, Ok(read));
}

async fn an_alter_that_skips_its_read_is_refused_all_the_same(pair: Pair) {
    let parent = pair.add("s:s").await;
    let at = pair.add("s:s/t:x").await.path;
    let look = async || pair.a.get(&at).await.unwrap();

    let read = look().await;
    pair.b.alter(&read, "b").await.unwrap();
    assert_eq!(refusal(pair.a.alter(&read, "a").await), Conflict);

    let read = look().await;
    let guard = pair.hold(&read).await;
    assert_eq!(refusal(pair.a.alter(&read, "a").await), LeaseHeld);

    let (read, stale) = (look().await, pair.a.with_token(guard.token()));
    guard.release().await.unwrap();
    assert_eq!(refusal(stale.alter(&read, "a").await), LeaseLost);

    let read = look().await;
    pair.b.rename(&parent, &path("s:moved")).await.unwrap();
    assert_eq!(refusal(pair.a.alter(&read, "a").await), NotFound);
    assert_eq!(pair.b.get(&path("s:moved/t:x")).await.unwrap().body, "b");
}

async fn an_overtaken_alter_conflicts(pair: Pair) {
    let read = pair.add("t:x").await;
    let (late, first) = pair
        .race(pair.a.alter(&read, "a"), pair.b.alter(&read, "b"))
        .await;
    assert_eq!(refusal(late), Conflict);
    pair.assert_stored(&["t:x v2 b"]).await;

    let read = first.unwrap();
    let import = pair.b.import(&read.path, "imported");
    let (late, imported) = pair.race(pair.a.alter(&read, "a"), import).await;
    assert_eq!(refusal(late), Conflict);
    assert_eq!(imported.unwrap().id, read.id);
    pair.assert_stored(&["t:x v3 imported"]).await;
}

async fn an_alter_of_what_has_gone_is_not_found(pair: Pair) {
    let mut read = pair.add("s:s/t:x").await;
    for to in ["s:s/t:renamed", "t:moved"].map(path) {
        let (late, moved) = pair
            .race(pair.a.alter(&read, "a"), pair.b.rename(&read, &to))
            .await;
        assert_eq!(refusal(late), NotFound);
        read = moved.unwrap();
    }
    pair.assert_stored(&["s:s v1", "t:moved v3"]).await;

    let (late, dropped) = pair
        .race(pair.a.alter(&read, "a"), pair.b.drop(&read))
        .await;
    assert_eq!((refusal(late), dropped), (NotFound, Ok(())));
    pair.assert_stored(&["s:s v1"]).await;
}

async fn an_alter_spares_a_recreated_name(pair: Pair) {
    let read = pair.add("t:x").await;
    let recreate = async {
        pair.b.drop(&read).await.unwrap();
        pair.b.create(&read.path, "new").await.unwrap()
    };
    let (late, new) = pair.race(pair.a.alter(&read, "a"), recreate).await;
    assert_eq!(refusal(late), NotFound);
    assert_ne!(new.id, read.id);
    pair.assert_stored(&["t:x v1 new"]).await;
}

async fn an_overtaken_drop_conflicts(pair: Pair) {
    pair.add("t:x/column:c").await;
    let read = pair.a.get(&path("t:x")).await.unwrap();
    let (late, _) = pair
        .race(pair.a.drop_cascade(&read), pair.b.alter(&read, "b"))
        .await;
    assert_eq!(refusal(late), Conflict);
    pair.assert_stored(&["t:x v2 b", "t:x/column:c v1"]).await;
}

async fn of_two_drops_one_wins(pair: Pair) {
    let read = pair.add("t:x").await;
    let (late, first) = pair.race(pair.a.drop(&read), pair.b.drop(&read)).await;
    assert_eq!((refusal(late), first), (NotFound, Ok(())));
    pair.assert_stored(&[]).await;
}

async fn nothing_is_created_under_a_dropped_parent(pair: Pair) {
    let parent = pair.add("s:s").await;
    let child = path("s:s/t:x");
    let (late, first) = pair
        .race(pair.a.create(&child, "a"), pair.b.drop(&parent))
        .await;
    assert_eq!((refusal(late), first), (NotFound, Ok(())));
    pair.assert_stored(&[]).await;
}

async fn nothing_is_written_under_a_dropped_ancestor(pair: Pair) {
    let child = path("m:m/c:c/s:new");
    for create in [true, false] {
        let lake = pair.add("m:m").await;
        let schema = pair.add("m:m/c:c/s:s").await;
        let write = async {
            match create {
                true => pair.a.create(&child, "a").await,
                false => pair.a.alter(&schema, "a").await,
            }
        };
        let cascade = async { pair.b.drop_cascade(&lake).await.unwrap() };
        assert_eq!(refusal(pair.race(write, cascade).await.0), NotFound);
        pair.assert_stored(&[]).await;
    }
}

async fn a_child_defeats_a_plain_drop(pair: Pair) {
    let parent = pair.add("s:s").await;
    let (late, _) = pair
        .race(pair.a.drop(&parent), pair.add("s:s/view:v"))
        .await;
    assert_eq!(refusal(late), NotEmpty);
    assert_eq!(refusal(pair.b.drop(&parent).await), NotEmpty);
    pair.assert_stored(&["s:s v1", "s:s/view:v v1"]).await;
}

async fn a_move_into_a_dropped_parent_stays_at_its_source(pair: Pair) {
    let (table, destination) = (pair.add("s:a/t:x").await, pair.add("s:b").await);
    let to = path("s:b/t:x");
    let (late, first) = pair
        .race(pair.a.rename(&table, &to), pair.b.drop(&destination))
        .await;
    assert_eq!((refusal(late), first), (NotFound, Ok(())));
    pair.assert_stored(&["s:a v1", "s:a/t:x v1"]).await;
}

async fn a_cascade_takes_a_descendant_that_was_just_altered(pair: Pair) {
    let (lake, schema) = (pair.add("m:a_b").await, pair.add("m:a_b/s:s").await);
    pair.add("m:axb/s:s").await;
    let (cascade, altered) = pair
        .race(pair.a.drop_cascade(&lake), pair.b.alter(&schema, "b"))
        .await;
    assert_eq!((cascade, altered.unwrap().version), (Ok(()), 2));
    pair.assert_stored(&["m:axb v1", "m:axb/s:s v1"]).await;
}

async fn overlapping_cascades_leave_nothing(pair: Pair) {
    for outer_is_late in [true, false] {
        let (outer, inner) = (pair.add("s:a").await, pair.add("s:a/s:b").await);
        pair.add("s:a/s:b/s:c/t:x").await;
        let (late, first) = if outer_is_late {
            (outer, inner)
        } else {
            (inner, outer)
        };
        let (late, first) = pair
            .race(pair.a.drop_cascade(&late), pair.b.drop_cascade(&first))
            .await;
        first.unwrap();
        match outer_is_late {
            true => late.unwrap(),
            false => assert_eq!(refusal(late), NotFound),
        }
        pair.assert_stored(&[]).await;
    }
}

async fn of_two_renames_to_one_name_one_wins(pair: Pair) {
    let (a, b, to) = (pair.add("t:a").await, pair.add("t:b").await, path("t:c"));
    let (late, first) = pair
        .race(pair.a.rename(&a, &to), pair.b.rename(&b, &to))
        .await;
    assert_eq!((refusal(late), first.unwrap().id), (AlreadyExists, b.id));
    pair.assert_stored(&["t:a v1", "t:c v2"]).await;
}

async fn two_entities_cannot_move_under_each_other(pair: Pair) {
    let (a, b) = (pair.add("s:a").await, pair.add("s:b").await);
    let (under_b, under_a) = (path("s:b/s:a"), path("s:a/s:b"));
    let (late, _) = pair
        .race(pair.a.rename(&a, &under_b), pair.b.rename(&b, &under_a))
        .await;
    assert_eq!(refusal(late), NotFound);
    pair.assert_stored(&["s:a v1", "s:a/s:b v2"]).await;
}

async fn a_write_that_the_store_rejects_changes_nothing(pair: Pair) {
    let read = pair.add("t:x").await;
    let before = pair.keys().await;
    let hasty = pair.connect(&[0], std::time::Duration::ZERO).metadata();
    let (hasty, new) = (hasty.with_parents(), path("s:s/t:y"));
    for call in 0..3 {
        pair.gate.on_next_write(crate::gate::Fault::Reject);
        let error = match call {
            0 => hasty.create(&new, "a").await,
            1 => hasty.import(&read.path, "a").await,
            _ => hasty.alter(&read, "a").await,
        };
        assert!(!error.unwrap_err().is_unknown());
        assert_eq!(pair.keys().await, before);
    }
}

async fn two_imports_of_an_absent_name_share_one_id(pair: Pair) {
    let t = path("t:x");
    let (late, first) = pair
        .race(pair.a.import(&t, "a"), pair.b.import(&t, "b"))
        .await;
    assert_eq!(late.unwrap().id, first.unwrap().id);
    pair.assert_stored(&["t:x v2 a"]).await;
}

async fn two_creates_share_a_missing_ancestor(pair: Pair) {
    let (parents, a) = (pair.a.with_parents(), path("s:s/s:n/t:a"));
    let (late, first) = pair
        .race(parents.create(&a, "a"), pair.add("s:s/s:n/t:b"))
        .await;
    assert_eq!(late.unwrap().parent_id, first.parent_id);
    let stored = ["s:s v1", "s:s/s:n v1", "s:s/s:n/t:a v1 a", "s:s/s:n/t:b v1"];
    pair.assert_stored(&stored).await;
}
