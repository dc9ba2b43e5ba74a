//! How callers share the batches, and how a flood is paced.

use std::time::Duration;

use super::*;

fn large(key: impl ToString) -> Txn {
    Txn::of([Op::Put(key.to_string().into(), vec![0; 1 << 20].into())])
}

#[test]
fn a_flood_that_fills_its_queue_leaves_another_caller_a_place_in_the_next_batch() {
    let floods: [fn(usize) -> Txn; 3] = [put, large, |_| put("one key")];
    for flood in floods {
        let mut driver = Driver::new(Limits::ETCD);
        let taken = (0..).take_while(|key| driver.push(flood(*key)).is_ok());
        assert!(taken.count() > 100);
        let first = driver.queue.pop().unwrap();
        let quiet = driver.push_from(1, put("quiet")).unwrap();
        driver.queue.finish(first.id);
        assert!(members(&driver.queue.pop().unwrap()).contains(&quiet));
    }
}

#[test]
fn a_flood_has_one_short_batch_in_flight_only_while_a_quiet_caller_is_about() {
    let mut driver = Driver::new(Limits::ETCD);
    (0..60_000).for_each(|key| drop(driver.push(put(key))));
    // The lengths of the batches that fly together.
    let round = |driver: &mut Driver| {
        let flying = Vec::from_iter(std::iter::from_fn(|| driver.queue.pop()));
        flying.iter().for_each(|it| driver.queue.finish(it.id));
        Vec::from_iter(flying.iter().map(|batch| batch.txns.len()))
    };
    let read_takes = |driver: &mut Driver, millis| {
        driver.push(Txn::of([Op::Get("read".into())])).unwrap();
        let id = driver.queue.pop().unwrap().id;
        driver.queue.time(id, Duration::from_millis(millis));
        driver.queue.finish(id);
    };
    assert_eq!(round(&mut driver), [127, 127]);
    driver.push_from(1, put("quiet")).unwrap();
    assert_eq!(round(&mut driver), [32]);
    // A store that is far away idles enough between two batches.
    (0..20).for_each(|_| read_takes(&mut driver, 10));
    assert_eq!(round(&mut driver), [127]);
    read_takes(&mut driver, 1);
    let flood = driver.queue.pop().unwrap();
    assert!(flood.txns.len() == 32 && driver.queue.pop().is_none());

    let quiet = driver.push_from(1, put("quiet")).unwrap();
    let beside = driver.queue.pop().unwrap();
    assert!(members(&beside).contains(&quiet));
    driver.queue.finish(flood.id);
    driver.queue.finish(beside.id);
    let paced = (0..).take_while(|_| round(&mut driver) == [32]).count();
    assert!((500..=1000).contains(&paced), "{paced}");
    assert_eq!(round(&mut driver), [127, 127]);
}

#[test]
fn a_paced_flood_of_large_writes_rests_and_a_quiet_caller_does_not() {
    let mut driver = Driver::new(Limits::ETCD);
    (0..64).for_each(|key| drop(driver.push(large(key))));
    let took = Duration::from_millis(15);
    let send = |driver: &mut Driver| {
        let batch = driver.queue.pop()?;
        let rest = driver.queue.time(batch.id, took);
        driver.queue.finish(batch.id);
        Some((members(&batch), rest))
    };
    assert_eq!(send(&mut driver), Some((vec![0], None)));
    let quiet = driver.push_from(1, put("quiet")).unwrap();
    assert_eq!(send(&mut driver), Some((vec![quiet], None)));
    assert_eq!(send(&mut driver), Some((vec![1], Some(took))));
    assert_eq!(send(&mut driver), None);
    let quiet = driver.push_from(1, put("quiet")).unwrap();
    assert_eq!(send(&mut driver), Some((vec![quiet], None)));
    driver.queue.end_rest();
    assert_eq!(send(&mut driver), Some((vec![2], Some(took))));
}

#[test]
fn a_crowd_of_quiet_callers_is_not_paced() {
    let mut driver = Driver::new(Limits::ETCD);
    (0..5000).for_each(|sender| drop(driver.push_from(sender, put(sender))));
    let flying = std::iter::from_fn(|| driver.queue.pop());
    assert_eq!(flying.map(|b| b.txns.len()).collect::<Vec<_>>(), [127, 127]);
}

#[test]
fn a_small_write_passes_large_ones_from_many_connections() {
    let mut driver = Driver::new(Limits::ETCD);
    (0..64).for_each(|sender| drop(driver.push_from(sender, large(sender))));
    for next in 64..300 {
        let batch = driver.queue.pop().unwrap();
        driver.queue.finish(batch.id);
        driver.push_from(next, large(next)).unwrap();
        let quiet = driver.push_from(1000, put("quiet")).unwrap();
        let mut passed_by = 0;
        while let Some(batch) = driver.queue.pop() {
            driver.queue.finish(batch.id);
            if members(&batch) == [quiet] {
                break;
            }
            passed_by += 1;
            driver
                .push_from(next + 1000 * passed_by, large(passed_by))
                .unwrap();
        }
        assert!(passed_by <= 4, "{passed_by} went first in round {next}");
    }
}

#[test]
fn a_large_write_comes_to_its_turn_in_a_crowd_that_never_ends() {
    let mut driver = Driver::new(Limits::ETCD);
    let write = driver.push_from(1000, large("large")).unwrap();
    let is_sent = |_: &usize| {
        (0..100).for_each(|sender| drop(driver.push_from(sender, put(sender))));
        let batch = driver.queue.pop().unwrap();
        driver.queue.finish(batch.id);
        members(&batch) == [write]
    };
    assert!((0..40).find(is_sent).is_some());
}

#[test]
fn busy_callers_get_equal_parts_of_each_batch() {
    let mut driver = Driver::new(Limits::ETCD);
    (0..10_000).for_each(|key| drop(driver.push(put(key))));
    (10_000..10_300).for_each(|key| drop(driver.push_from(1, put(key))));
    for batch in &driver.drain()[..4] {
        let later = batch.iter().filter(|index| **index >= 10_000).count();
        assert!((63..=64).contains(&later), "{later}");
    }
}
