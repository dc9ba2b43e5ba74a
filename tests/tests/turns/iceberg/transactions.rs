//! Commits to several tables.

use leasegate::store::{Batcher, Memory};
use leasegate_tests::iceberg::transaction;

use super::*;

const PATH: &str = "/v1/transactions/commit";

impl Lake {
    fn both(&self, id: i64) -> Value {
        transaction(["t", "u"].map(|name| (name, self.append(name, id))))
    }
}

#[tokio::test(start_paused = true)]
async fn a_transaction_waits_for_all_its_leases_at_once_and_holds_them_while_it_is_sent() {
    let lake = Lake::new();
    lake.give_turn_to(9).await;
    lake.plan(&[Fault::Takes(20 * SECOND)], &[]);
    let both = lake.post(1, PATH, &[JAVA], &lake.both(1));
    assert_waits(&both).await;
    assert_eq!(lake.holders().await, ["snapshot 9"]);
    let behind = lake.post(0, &table_path("u"), &[JAVA], &lake.append("u", 2));
    sleep(20 * SECOND).await;
    assert_eq!(lake.holders().await.len(), 2);
    assert!(!behind.is_finished());
    assert_eq!(
        (timed(both).await, timed(behind).await),
        ((204, 5), (409, 0))
    );
    assert_eq!(["t", "u"].map(|it| lake.history(it)), [[1], [1]]);
}

#[tokio::test(start_paused = true)]
async fn transactions_that_name_their_tables_in_opposite_orders_do_not_block_each_other() {
    let lake = Lake::new();
    lake.give_turn_to(9).await;
    let reversed = transaction(["u", "t"].map(|name| (name, lake.append(name, 2))));
    let first = lake.post(0, PATH, &[JAVA], &lake.both(1));
    assert_waits(&first).await;
    let second = lake.post(1, PATH, &[JAVA], &reversed);
    assert_eq!(
        (timed(first).await, timed(second).await),
        ((204, 5), (409, 0))
    );
    assert_eq!(lake.holders().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_program_that_repeats_a_refused_transaction_finds_its_tables_unchanged() {
    const CLIENT: Headers = &[JAVA, ("x-leasegate-client", "c")];
    let lake = Lake::new();
    let stale = lake.both(1);
    lake.stale(5);
    assert_eq!(status(lake.post(0, PATH, CLIENT, &stale)).await, 409);
    let rival = lake.post(0, &table_path("u"), &[], &lake.append("u", 2));
    assert_waits(&rival).await;
    assert_eq!(
        timed(lake.post(1, PATH, CLIENT, &lake.both(3))).await,
        (204, 0)
    );
    assert_eq!((status(rival).await, lake.history("u")), (409, vec![3]));
}

#[tokio::test(start_paused = true)]
async fn a_repeat_succeeds_and_a_transaction_that_landed_in_part_is_500() {
    let lake = Lake::new();
    let both = lake.both(1);
    lake.plan(&[Fault::LandsAndSays(409)], &[]);
    for sidecar in 0..2 {
        assert_eq!(status(lake.post(sidecar, PATH, &[JAVA], &both)).await, 204);
    }
    let both = lake.both(2);
    lake.directly(&table_path("u"), &both["table-changes"][1]);
    fails(
        lake.post(0, PATH, &[JAVA], &both).await.unwrap(),
        500,
        "only some of its tables",
    );
}

#[tokio::test(start_paused = true)]
async fn a_transaction_lands_on_a_store_of_format_1_and_over_many_tables() {
    let lake = Lake::on(Batcher::start(Arc::new(Memory::of_format_1())));
    assert_eq!(
        timed(lake.post(0, PATH, &[JAVA], &lake.both(1))).await,
        (204, 0)
    );
    lake.give_turn_to(2).await;

    let (lake, names) = (
        Lake::new(),
        Vec::from_iter((0..40).map(|it| format!("t{it}"))),
    );
    names.iter().for_each(|name| lake.create(name, &[TURNS]));
    let many = transaction(names.iter().map(|name| (name, lake.append(name, 1))));
    assert_eq!(timed(lake.post(0, PATH, &[JAVA], &many)).await, (204, 0));
    assert_eq!(lake.holders().await, [""; 0]);
}
