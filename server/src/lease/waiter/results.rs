//! What follows each of a call's transactions.

use leasegate_client::Moment;

use super::{Acquired, RETRY, SHORT_OUTAGE, Stage, Waiter, granted, unconfirmed};
use crate::error::Failure;
use crate::lease::mirror::Obstacle;
use crate::lease::record::Held;
use crate::lease::rules::{self, Place, Sight, agreed};
use crate::store::{Revision, StoreError, TxnResult};

/// A repeat finds its own lease, which then ends before it can be adopted: it starts over.
const MAX_ROUNDS: u8 = 4;

impl Waiter {
    /// Takes the result of [`Action::Send`](super::Action::Send). Gives the place that it has
    /// served, for the mirror.
    pub fn stored(&mut self, result: Result<TxnResult, StoreError>, now: Moment) -> Option<Place> {
        let (sent, asked) = (self.sent.take()?, self.asked.take());
        let stage = std::mem::replace(&mut self.stage, Stage::Offered);
        self.paused = None;
        let served = match (&stage, &result) {
            (Stage::Claim(place, _), Ok(result)) if result.succeeded => Some(*place),
            _ => None,
        };
        self.stage = match (result, asked) {
            (Ok(result), Some(lease)) if result.succeeded => granted(lease.landed(result.revision)),
            (Ok(result), _) => self.after(stage, &result, sent, now),
            // The request does hold the lease, so no failure may say that nothing happened.
            (Err(error), _) if matches!(stage, Stage::Adopt { .. }) => {
                let in_doubt = format!("granted, but not confirmed: {error}");
                self.after_failure(Failure::unknown(in_doubt), now)
            }
            (Err(error), _) => {
                if let (Stage::Claim(place, _), StoreError::Unknown(_)) = (stage, &error) {
                    self.unconfirmed = Some(place);
                }
                self.after_failure(error.into(), now)
            }
        };
        served
    }

    /// What follows a transaction that the store answered, and that made no new grant.
    fn after(&mut self, stage: Stage, result: &TxnResult, sent: Moment, now: Moment) -> Stage {
        match stage {
            Stage::Try { last, round } => self.after_try(result, last, round),
            Stage::Clear { then, .. } => *then,
            Stage::Adopt { own, .. } if result.succeeded => granted(own.renewed(result.revision)),
            Stage::Adopt { otherwise, .. } => *otherwise,
            Stage::FindPlace | Stage::Join => {
                let places = || rules::places(result, self.keys.len());
                let found = agreed(places().map(|(at, _)| (at > 0).then_some(at)), |at| *at);
                let written = places().map(|(_, written)| written).max().unwrap_or(0);
                match found.map(|created| Place {
                    created,
                    id: self.id,
                }) {
                    Some(place) if !result.succeeded => Stage::Resume(place),
                    Some(place) => self.placed(place, written, sent, now),
                    // That copy's claim may have landed between the two looks.
                    None if stage == Stage::FindPlace => self.last_word(None),
                    None if !result.succeeded => Stage::Scrap(places().map(|it| it.0).collect()),
                    None => {
                        let absent = "the store did not return the waiter that it wrote";
                        self.after_failure(Failure::unknown(absent), now)
                    }
                }
            }
            Stage::Resume(place) if result.succeeded => {
                self.placed(place, result.revision, sent, now)
            }
            Stage::Resume(_) | Stage::Scrap(_) if now < self.last_chance => {
                // A call with this request id and other resources may be undoing its work.
                self.paused = Some(now + RETRY);
                Stage::Join
            }
            // The store differs from that mirror, so a change is on its way.
            Stage::Claim(_, seen) => Stage::Wait(seen + 1),
            Stage::Leave(_, answer) => {
                // If the place was still there, no grant has landed for it, and now none can.
                self.unconfirmed.take_if(|_| result.succeeded);
                self.last_word(answer)
            }
            Stage::LastBeat(_) | Stage::Resume(_) | Stage::Scrap(_) => self.last_word(None),
            Stage::LastLook(answer) => match (
                rules::own(result, &self.request.record, &self.keys),
                *answer,
            ) {
                (Some(own), _) => {
                    let otherwise = Stage::Done(Err(unconfirmed())).into();
                    Stage::Adopt { own, otherwise }
                }
                (None, Err(failure)) => self.fail(failure),
                (None, busy) => Stage::Done(busy),
            },
            Stage::Wait(_) | Stage::Offered | Stage::Done(_) => stage,
        }
    }

    fn placed(&mut self, place: Place, written: Revision, sent: Moment, now: Moment) -> Stage {
        if self.place.replace(place).is_none() {
            self.last_chance = self.request.deadline.max(now) + self.request.catch_up();
        }
        self.beaten = sent;
        Stage::Wait(written)
    }

    fn after_try(&self, result: &TxnResult, last: bool, round: u8) -> Stage {
        let again = (round + 1 < MAX_ROUNDS).then_some(Stage::Try {
            last,
            round: round + 1,
        });
        if let Some(own) = rules::own(result, &self.request.record, &self.keys) {
            let restless = "other calls with this request_id keep taking and ending the lease";
            let otherwise = again.unwrap_or_else(|| Stage::Done(Err(Failure::unknown(restless))));
            let otherwise = otherwise.into();
            return Stage::Adopt { own, otherwise };
        }
        if !last && self.request.queues {
            return Stage::Join;
        }
        let (mut taken, mut markers) = (Vec::<(usize, Option<Held>)>::new(), Vec::new());
        if round > 0 || self.keys.len() > 1 {
            for (index, sight) in rules::sights(result).enumerate() {
                match sight {
                    Sight::Free => {}
                    Sight::Leftover(marker) => markers.push((index, marker)),
                    Sight::Taken(rival) => taken.push((index, rival)),
                }
            }
        } else if let (true, Some(again)) = (rules::found_marker(result), &again) {
            return again.clone();
        } else {
            taken.push((0, rules::held(result)));
        }
        let (resource, rival) = match (taken.into_iter().min_by_key(|it| it.1.is_none()), again) {
            (Some(taken), _) => taken,
            (None, Some(again)) => {
                let then = again.into();
                return Stage::Clear { markers, then };
            }
            // Shared leases kept coming and going.
            (None, None) => (markers.first().map_or(0, |it| it.0), None),
        };
        if rival.is_none() && !last && self.request.repeatable {
            return Stage::FindPlace;
        }
        Stage::Done(Ok(Acquired::Busy(Obstacle {
            resource,
            rival,
            ..Obstacle::default()
        })))
    }

    /// In the queue, a short outage is sat out. After a longer one, another sidecar may do better.
    pub(super) fn after_failure(&mut self, failure: Failure, now: Moment) -> Stage {
        match self.since {
            Some(since) if now < self.beaten + SHORT_OUTAGE => {
                self.paused = Some(now + RETRY);
                Stage::Wait(since)
            }
            _ => self.fail(failure),
        }
    }
}
