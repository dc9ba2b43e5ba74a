//! The publisher's rules, second by second, with a TTL of 6 s.

use std::time::Duration;

use super::machine::{Action, Claim, Machine, Timing};
use super::{Rival, StartFailure, State};

const TTL: u64 = 6;

fn at(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn rival(token: i64) -> Rival {
    Rival::new("rival", token, at(TTL))
}

fn unknown() -> Claim {
    Claim::Unknown("timed out".into())
}

fn unsent() -> Claim {
    Claim::Unsent("connection refused".into())
}

fn granted(token: i64, sent: u64) -> Claim {
    Claim::Granted {
        token,
        deadline: at(sent + TTL),
    }
}

fn starting() -> Machine {
    Machine::new(Timing::new(at(TTL)), at(0))
}

/// Sends a claim that must be due at `sent`, and hears its result at `heard`.
#[track_caller]
fn claim(machine: &mut Machine, sent: u64, heard: u64, result: Claim) -> State {
    assert_eq!(machine.poll(at(sent)), Some(Action::Claim));
    machine.claimed(at(heard), result);
    machine.state(at(heard))
}

/// Is refused by one rival at each of these seconds, and must not latch.
#[track_caller]
fn refused_throughout(machine: &mut Machine, token: i64, seconds: std::ops::Range<u64>) {
    for now in seconds {
        assert_eq!(
            claim(machine, now, now, Claim::Refused(rival(token))),
            State::Reacquiring,
            "at {now}"
        );
    }
}

/// Holds token 1 from 0 until 6.
fn holding() -> Machine {
    let mut machine = starting();
    assert_eq!(
        claim(&mut machine, 0, 0, granted(1, 0)),
        State::Held { token: 1 }
    );
    machine
}

/// Has lost its lease, and claims from 2 on.
fn reacquiring() -> Machine {
    let mut machine = holding();
    machine.refused(at(2));
    assert_eq!(machine.poll(at(2)), Some(Action::Abandon(1)));
    machine
}

#[test]
fn publishing_does_not_count_as_renewing() {
    let mut machine = holding();
    for now in 0..TTL {
        assert_eq!(machine.begin_publish(at(now)), Some(1));
        machine.publish_settled();
    }
    assert_eq!(machine.wake_at(), Some(at(TTL)));
    assert_eq!(machine.begin_publish(at(TTL)), None);
}

#[test]
fn a_confirmed_renewal_keeps_the_token_and_moves_the_deadline() {
    let mut machine = holding();
    machine.renewed(at(3), at(8));
    assert_eq!(machine.state(at(7)), State::Held { token: 1 });
    assert_eq!(machine.state(at(8)), State::Quarantined);
}

#[test]
fn the_state_follows_the_deadline_even_if_the_driver_never_wakes() {
    let mut machine = holding();
    assert_eq!(machine.state(at(TTL)), State::Quarantined);
    assert_eq!(machine.token(at(TTL)), None);
    machine.renewed(at(TTL), at(20));
    assert_eq!(
        machine.token(at(TTL)),
        None,
        "a late confirmation revived the lease"
    );
}

#[test]
fn the_quarantine_outlasts_a_ttl_on_a_slower_clock() {
    let mut machine = holding();
    assert_eq!(machine.poll(at(6)), Some(Action::Abandon(1)));
    assert_eq!(machine.poll(at(12) + at(TTL) / 100), None);
    assert_eq!(machine.state(at(12)), State::Quarantined);
    assert_eq!(machine.poll(at(13)), Some(Action::Claim));
}

#[test]
fn an_unknown_publication_abandons_the_lease_and_stops_all_traffic() {
    let mut machine = holding();
    machine.begin_publish(at(1)).unwrap();
    machine.publish_unknown(at(2));
    assert_eq!(machine.poll(at(2)), Some(Action::Abandon(1)));
    assert_eq!(
        (machine.poll(at(8)), machine.begin_publish(at(8))),
        (None, None)
    );
    assert_eq!(
        claim(&mut machine, 9, 9, granted(2, 9)),
        State::Held { token: 2 }
    );
}

#[test]
fn its_own_late_grants_never_latch_it() {
    let mut machine = reacquiring();
    claim(&mut machine, 8, 8, Claim::NotFree);
    claim(&mut machine, 9, 9, unknown());
    claim(&mut machine, 16, 16, unknown());
    for now in 23..60 {
        assert_eq!(
            claim(&mut machine, now, now, Claim::NotFree),
            State::Reacquiring
        );
    }
}

#[test]
fn two_rivals_with_a_timed_out_claim_between_them_are_not_added_up() {
    let mut machine = reacquiring();
    refused_throughout(&mut machine, 2, 8..9);
    assert_eq!(claim(&mut machine, 9, 11, unknown()), State::Quarantined);
    // This passes 20, which is two TTLs after the first rival's refusal.
    refused_throughout(&mut machine, 3, 18..30);
    assert_eq!(
        claim(&mut machine, 30, 30, Claim::Refused(rival(3))),
        State::Latched(rival(3))
    );
    assert_eq!((machine.poll(at(99)), machine.wake_at()), (None, None));
}

#[test]
fn two_rivals_with_an_outage_between_them_are_not_added_up() {
    let mut machine = reacquiring();
    refused_throughout(&mut machine, 2, 8..9);
    for now in 9..25 {
        assert_eq!(claim(&mut machine, now, now, unsent()), State::Reacquiring);
    }
    refused_throughout(&mut machine, 3, 25..37);
    assert_eq!(
        claim(&mut machine, 37, 37, Claim::Refused(rival(3))),
        State::Latched(rival(3))
    );
}

#[test]
fn a_sent_claim_resets_the_refusal_clock_even_if_its_quarantine_is_over_when_we_next_run() {
    let mut machine = reacquiring();
    refused_throughout(&mut machine, 2, 8..9);
    claim(&mut machine, 9, 9, unknown());
    // The same token, so that nothing but the claim's own result can have reset the clock.
    assert_eq!(machine.state(at(30)), State::Reacquiring);
    refused_throughout(&mut machine, 2, 30..42);
    assert_eq!(
        claim(&mut machine, 42, 42, Claim::Refused(rival(2))),
        State::Latched(rival(2))
    );
}

#[test]
fn an_unsent_claim_neither_resets_the_refusal_clock_nor_trips_it() {
    let mut machine = reacquiring();
    refused_throughout(&mut machine, 2, 8..9);
    assert_eq!(claim(&mut machine, 40, 40, unsent()), State::Reacquiring);
    assert_eq!(
        claim(&mut machine, 41, 41, Claim::Refused(rival(2))),
        State::Latched(rival(2))
    );
}

#[test]
fn a_refusal_that_was_slow_to_arrive_does_not_lengthen_the_rivals_run() {
    let mut machine = reacquiring();
    refused_throughout(&mut machine, 2, 8..9);
    assert_eq!(
        claim(&mut machine, 9, 40, Claim::Refused(rival(2))),
        State::Reacquiring
    );
}

#[test]
fn refusals_at_the_start_do_not_count_towards_a_latch() {
    let mut machine = starting();
    claim(&mut machine, 0, 0, Claim::Refused(rival(1)));
    claim(&mut machine, 5, 5, granted(2, 5));
    machine.refused(at(6));
    machine.poll(at(6));
    refused_throughout(&mut machine, 3, 6..18);
}

#[test]
fn the_start_waits_out_a_predecessor_with_a_longer_ttl() {
    let predecessor = Rival::new("old", 1, at(60));
    let mut machine = starting();
    for now in 0..=60 {
        assert_eq!(
            claim(&mut machine, now, now, Claim::Refused(predecessor.clone())),
            State::Starting
        );
    }
    assert_eq!(
        claim(&mut machine, 61, 61, granted(2, 61)),
        State::Held { token: 2 }
    );
}

#[test]
fn the_start_fails_naming_a_holder_that_stays() {
    let mut machine = starting();
    for now in 0..11 {
        assert_eq!(
            claim(&mut machine, now, now, Claim::Refused(rival(1))),
            State::Starting
        );
    }
    let failed = State::Failed(StartFailure::Held(rival(1)));
    assert_eq!(
        claim(&mut machine, 11, 11, Claim::Refused(rival(1))),
        failed
    );
    assert_eq!(
        machine.poll(at(12)),
        None,
        "a refused start has nothing to release"
    );
}

#[test]
fn one_timed_out_claim_does_not_fail_the_start_but_more_can() {
    let mut machine = starting();
    claim(&mut machine, 10, 10, unsent());
    assert_eq!(claim(&mut machine, 11, 13, unknown()), State::Quarantined);
    assert_eq!(
        claim(&mut machine.clone(), 20, 20, granted(1, 20)),
        State::Held { token: 1 }
    );
    claim(&mut machine, 20, 25, unknown());
    let failed = State::Failed(StartFailure::Unanswered("timed out".into()));
    assert_eq!(claim(&mut machine, 32, 34, unknown()), failed);
}

#[test]
fn a_rejected_claim_fails_the_start_at_once() {
    let state = claim(&mut starting(), 0, 0, Claim::Rejected("bad TTL".into()));
    assert_eq!(
        state,
        State::Failed(StartFailure::Rejected("bad TTL".into()))
    );
}

#[test]
fn publications_never_overlap_even_across_leases() {
    let mut machine = holding();
    machine.begin_publish(at(1)).unwrap();
    assert_eq!(machine.begin_publish(at(1)), None);
    machine.refused(at(2));
    assert_eq!(machine.poll(at(2)), Some(Action::Abandon(1)));
    assert_eq!(machine.poll(at(50)), None);
}

#[test]
fn a_stop_lets_the_publication_finish_and_then_releases() {
    let mut machine = holding();
    machine.begin_publish(at(1)).unwrap();
    machine.stop();
    machine.renewed(at(2), at(8));
    assert_eq!((machine.poll(at(7)), machine.token(at(7))), (None, Some(1)));
    machine.publish_settled();
    assert_eq!(machine.begin_publish(at(7)), None);
    assert_eq!(machine.poll(at(7)), Some(Action::Release(1)));
    assert_eq!(machine.state(at(7)), State::Stopped);
}

#[test]
fn a_stop_releases_nothing_while_a_publication_is_in_doubt() {
    let mut machine = holding();
    machine.begin_publish(at(1)).unwrap();
    machine.stop();
    machine.publish_unknown(at(2));
    assert_eq!(machine.poll(at(2)), Some(Action::Abandon(1)));
    assert_eq!(machine.poll(at(2)), None);
    assert_eq!(machine.state(at(2)), State::Stopped);
}

#[test]
fn a_grant_that_arrives_during_a_stop_is_released() {
    let mut machine = starting();
    machine.poll(at(0));
    machine.stop();
    machine.claimed(at(1), granted(1, 0));
    assert_eq!(machine.poll(at(1)), Some(Action::Release(1)));
}

#[test]
fn a_stop_gives_up_on_a_publication_after_a_ttl_and_its_late_end_changes_nothing() {
    let mut machine = holding();
    machine.begin_publish(at(1)).unwrap();
    machine.stop();
    assert_eq!(machine.poll(at(2)), None);
    machine.renewed(at(5), at(11));
    machine.stop();
    assert_eq!(
        (machine.poll(at(7)), machine.wake_at()),
        (None, Some(at(8)))
    );
    assert_eq!(machine.poll(at(8)), Some(Action::Abandon(1)));
    assert_eq!(machine.poll(at(8)), None);
    machine.publish_unknown(at(9));
    assert_eq!(machine.state(at(9)), State::Stopped);
    assert_eq!((machine.poll(at(99)), machine.wake_at()), (None, None));
}

#[test]
fn a_start_on_a_resource_that_is_never_free_fails_after_the_longest_closure() {
    let (mut machine, day) = (starting(), 24 * 3600);
    assert_eq!(
        claim(&mut machine, day + 10, day + 10, Claim::NotFree),
        State::Starting
    );
    assert_eq!(
        claim(&mut machine, day + 11, day + 11, Claim::NotFree),
        State::Failed(StartFailure::NotFree)
    );
}
