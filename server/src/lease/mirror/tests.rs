use bytes::Bytes;

use super::*;
use crate::lease::LeaseKeys;
use crate::lease::rules::Place;

const TTL: Duration = Duration::from_secs(10);

fn at(ms: u64) -> Moment {
    Moment::default() + Duration::from_millis(ms)
}

fn record(holder: &str) -> Record {
    Record::default().held_by(holder, "id").lasting(TTL)
}

fn keys() -> LeaseKeys {
    LeaseKeys::new("r")
}

fn stored(key: Bytes, holder: &str, created: Revision, written: Revision) -> KeyValue {
    KeyValue {
        key,
        value: record(holder).to_bytes(),
        create_revision: created,
        mod_revision: written,
    }
}

fn lease(holder: &str, token: Revision) -> KeyValue {
    stored(keys().lease(), holder, token, token)
}

fn beat(at: Revision) -> KeyValue {
    stored(keys().beat(), "", at, at)
}

fn waiter(holder: &str, created: Revision) -> KeyValue {
    let key = keys().waiter(record(holder).waiter_id());
    stored(key, holder, created, created)
}

fn mirror_of(listing: &[KeyValue]) -> Mirror {
    let mut mirror = Mirror::default();
    mirror.replace(listing, 10, at(0), &mut ());
    mirror
}

fn nobody(_: &str, _: WaiterId) -> bool {
    false
}

fn overdue(mirror: &mut Mirror, ms: u64) -> Vec<Overdue> {
    let taken = mirror.take_overdue(at(ms), 100, |_| Duration::ZERO, nobody);
    taken.into_iter().map(|(_, overdue)| overdue).collect()
}

fn step(mirror: &Mirror, holder: &str, since: Revision) -> Step {
    mirror.step(
        &["r".into()],
        &record(holder),
        record(holder).waiter_id(),
        since,
    )
}

fn overdue_lease(token: Revision, beat: Revision) -> [Overdue; 1] {
    [Overdue::Lease(Held {
        record: record("a"),
        token,
        granted: token,
        version: crate::lease::Version(beat),
    })]
}

#[test]
fn a_lease_is_overdue_one_ttl_after_its_last_beat_was_seen() {
    let mut mirror = mirror_of(&[lease("a", 5)]);
    mirror.apply(&[Event::Put(beat(11))], at(4000), &mut ());
    assert_eq!(overdue(&mut mirror, 13_999), []);
    assert_eq!(overdue(&mut mirror, 14_000), overdue_lease(5, 11));
    assert_eq!(overdue(&mut mirror, 14_001), [], "one expiry at a time");
    assert_eq!(
        overdue(&mut mirror, 15_000),
        overdue_lease(5, 11),
        "it is tried again"
    );
}

#[test]
fn listing_again_keeps_only_the_ages_of_unchanged_revisions() {
    let mut mirror = mirror_of(&[lease("a", 5), waiter("b", 6)]);
    let mut renewed = mirror.clone();
    mirror.replace(&[lease("a", 5)], 20, at(9000), &mut ());
    assert_eq!(overdue(&mut mirror, 10_000), overdue_lease(5, 0));
    renewed.replace(&[beat(12), lease("a", 5)], 20, at(9000), &mut ());
    assert_eq!(overdue(&mut renewed, 18_999), []);
}

#[test]
fn a_sidecar_without_a_caller_lets_others_go_first() {
    let mut mirror = mirror_of(&[lease("a", 5)]);
    let delay = |_: &str| Duration::from_millis(300);
    assert_eq!(mirror.take_overdue(at(10_000), 100, delay, nobody), []);
    assert_eq!(mirror.next_timer(), Some(at(10_300)));
    assert_eq!(
        mirror.take_overdue_of("r", at(10_001), nobody),
        overdue_lease(5, 0)
    );
}

#[test]
fn only_the_first_waiter_claims_and_only_a_free_resource() {
    let mut mirror = mirror_of(&[lease("a", 5), waiter("c", 7), waiter("b", 6)]);
    assert_eq!(step(&mirror, "b", 6), Step::Wait);
    assert!(matches!(step(&mirror, "a", 6), Step::Adopt(_)));
    let gone = |key, revision| Event::Delete { key, revision };
    let closed = Event::Put(stored(keys().closed(), "a", 11, 11));
    mirror.apply(&[closed, gone(keys().lease(), 11)], at(1), &mut ());
    assert_eq!(step(&mirror, "b", 6), Step::Wait);
    mirror.apply(&[gone(keys().closed(), 12)], at(2), &mut ());
    assert!(matches!(
        step(&mirror, "b", 6),
        Step::Claim(Place { created: 6, .. })
    ));
    assert_eq!(step(&mirror, "c", 7), Step::Wait);
    assert_eq!(step(&mirror, "d", 13), Step::Behind);
    assert_eq!(step(&mirror, "d", 8), Step::Rejoin);
}

#[test]
fn a_resource_without_keys_leaves_nothing_behind() {
    let mut mirror = mirror_of(&[lease("a", 5), waiter("b", 6), beat(7)]);
    mirror.replace(&[], 10, at(1), &mut ());
    assert_eq!(mirror, mirror_of(&[]));
}

#[test]
fn only_a_resting_lease_is_aged_by_the_time_of_day() {
    let granted = SystemTime::UNIX_EPOCH + TTL;
    for (resting, due) in [(true, 3000), (false, 10_000)] {
        let value = Record {
            resting,
            ..record("a")
        }
        .stamped(granted)
        .to_bytes();
        let mut mirror = mirror_of(&[KeyValue {
            value,
            ..lease("a", 5)
        }]);
        mirror.age_resting(granted + Duration::from_secs(7), at(0));
        assert_eq!(overdue(&mut mirror, due - 1), []);
        assert_eq!(overdue(&mut mirror, due).len(), 1);
    }
}

#[test]
fn a_place_that_a_repeat_rewrites_is_counted_under_its_latest_record() {
    #[derive(Default)]
    struct Owners(Vec<(String, bool)>);
    impl Observer for Owners {
        fn count(&mut self, _: &str, _: Part, value: &[u8], is_new: bool) {
            self.0.push((Record::read(value).owner, is_new));
        }
    }
    let written = |owner: &str, mod_revision| {
        let value = Record {
            owner: owner.into(),
            ..record("a")
        }
        .to_bytes();
        Event::Put(KeyValue {
            value,
            mod_revision,
            ..waiter("a", 11)
        })
    };
    let (mut mirror, mut seen) = (mirror_of(&[]), Owners::default());
    mirror.apply(
        &[written("q", 11), written("q", 12), written("p", 13)],
        at(0),
        &mut seen,
    );
    let counts = [("q", true), ("q", false), ("p", true)];
    assert_eq!(seen.0, counts.map(|(owner, is_new)| (owner.into(), is_new)));
}
