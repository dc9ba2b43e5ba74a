//! A call in the queue: what the mirror tells it to do, and how it keeps its place.

use std::time::Duration;

use leasegate_client::Moment;
use leasegate_proto::reason;
use tonic::Code;

use super::{
    Acquired, Action, Answer, BEAT_TICK, OnTimeout, RETRY, Stage, View, Waiter, unconfirmed,
};
use crate::error::Failure;
use crate::lease::limits::MAX_SHARED;
use crate::lease::mirror::{Obstacle, Step};
use crate::lease::record::Record;
use crate::lease::rules;
use crate::store::{Revision, StoreError, TxnResult};

impl Waiter {
    pub(super) fn next_in_queue(
        &mut self,
        resources: &[String],
        since: Revision,
        view: &View<'_>,
    ) -> Stage {
        let View { mirror, now, .. } = *view;
        let request = self.request.record.clone();
        let step = mirror.step(resources, &request, self.id, since);
        (self.idle, self.since) = (false, Some(since));
        if matches!(step, Step::Wait | Step::Claim(_) | Step::Rejoin) {
            let place = mirror.place_of(resources, self.id);
            // That grant may have landed and ended, so neither "busy" nor a second grant would be true.
            if self.unconfirmed.is_some() && self.unconfirmed != place {
                return Stage::Done(Err(unconfirmed()));
            }
            // Another copy of the request may have queued again, and holds the place for both.
            self.place = place.or(self.place);
        }
        let is_late = now >= self.request.deadline;
        // The mirror is past this call's own write, so it shows a moment during the call.
        let obstacle = (is_late && request.shared && matches!(step, Step::Wait | Step::Rejoin))
            .then(|| mirror.obstacle(&resources[0], &request, self.id))
            .flatten();
        let stays = !is_late || (request.shared && obstacle.is_none());
        match step {
            _ if view.stopping => self.fail(Failure::stopping()),
            _ if now >= self.last_chance => self.give_up(&resources[0], obstacle, now),
            Step::Wait | Step::Rejoin if !stays => self.give_up(&resources[0], obstacle, now),
            Step::Wait | Step::Behind => {
                self.idle = stays;
                Stage::Wait(since)
            }
            Step::Claim(place) => {
                self.paused = Some(now + RETRY);
                Stage::Claim(place, mirror.revision())
            }
            Step::Adopt(own) => {
                self.was_granted = true;
                let otherwise = Stage::Wait(mirror.revision() + 1).into();
                Stage::Adopt { own, otherwise }
            }
            Step::Rejoin => Stage::Join,
        }
    }

    fn give_up(&mut self, resource: &str, obstacle: Option<Obstacle>, now: Moment) -> Stage {
        self.since = None;
        let answer = (self.request.record.shared).then(|| self.refusal(resource, obstacle).into());
        let is_stale = self.presence != 0 || now > self.beaten + BEAT_TICK / 2;
        match (self.request.on_timeout, self.place) {
            (OnTimeout::KeepPlace, Some(place)) if answer.is_none() => match is_stale {
                true => Stage::LastBeat(place),
                false => self.last_word(None),
            },
            (_, Some(place)) => Stage::Leave(place, answer),
            (_, None) => self.last_word(answer),
        }
    }

    /// The answer to a shared request that was not granted.
    fn refusal(&self, resource: &str, obstacle: Option<Obstacle>) -> Answer {
        match obstacle {
            Some(it) if it.full == Some(MAX_SHARED) && self.request.record.limit == 0 => {
                let why =
                    format!("{resource:?} has reached the limit of {MAX_SHARED} shared holders");
                Err(Failure::new(
                    Code::ResourceExhausted,
                    reason::LIMIT_REACHED,
                    why,
                ))
            }
            Some(obstacle) => Ok(Acquired::Busy(obstacle)),
            None => Err(Failure::unavailable(
                "the shared lease was not granted in time: this sidecar or the store lags",
            )),
        }
    }

    /// The last word is the store's: the request may have been granted unnoticed.
    pub(super) fn last_word(&self, answer: Option<Box<Answer>>) -> Stage {
        match (self.unconfirmed, answer) {
            (Some(_), _) => Stage::LastLook(Err(unconfirmed()).into()),
            (None, Some(answer)) => Stage::LastLook(answer),
            (None, None) => Stage::Try {
                last: true,
                round: 0,
            },
        }
    }

    /// Whether this sidecar's presence keeps the place. Another copy of the request may have
    /// pointed that to its own sidecar, which would drop it when that copy ends.
    pub(super) fn is_kept(&self, resources: &[String], view: &View<'_>) -> bool {
        self.presence != 0
            && self.presence == view.presence.id
            && !(view.mirror).points_elsewhere(resources, self.id, self.presence)
    }

    /// What to write to the place. That of a call that is about to end lives by this write alone.
    pub(super) fn as_waiter(&mut self, view: &View<'_>) -> Record {
        let stays = view.now < self.request.deadline;
        self.presence = if stays { view.presence.id } else { 0 };
        Record {
            hurried: self.request.record.shared && !stays,
            presence: self.presence,
            ..Record::clone(&self.request.record)
        }
    }

    /// Beats if that is due. If the place is gone, the mirror will say why.
    pub(super) fn keep_place(&mut self, view: &View<'_>, until: Option<Moment>) -> Action {
        let due = next_beat(self.beaten).max(self.paused.unwrap_or_default());
        match (self.place, self.beating) {
            (Some(place), None) if due <= view.now => {
                self.beating = Some(view.now);
                let waiter = self.as_waiter(view);
                Action::Beat(rules::beat_place(&self.keys, place, &waiter))
            }
            (_, None) => Action::Sleep(Some(until.map_or(due, |until| until.min(due)))),
            (_, Some(_)) => Action::Sleep(until),
        }
    }

    /// Takes the result of [`Action::Beat`].
    pub fn beat_ended(&mut self, result: Result<TxnResult, StoreError>, now: Moment) {
        let sent = self.beating.take().unwrap_or_default();
        match (result, &self.stage) {
            (Ok(_), _) => self.beaten = self.beaten.max(sent),
            (Err(error), &Stage::Wait(since)) => {
                self.since = Some(since);
                self.stage = self.after_failure(error.into(), now);
            }
            (Err(_), _) => self.paused = Some(now + RETRY),
        }
    }
}

/// The first tick that is at least half a tick after the last beat.
fn next_beat(beaten: Moment) -> Moment {
    let earliest = beaten + BEAT_TICK / 2;
    let past_tick = earliest.since(Moment::default()).as_nanos() % BEAT_TICK.as_nanos();
    earliest + (BEAT_TICK - Duration::from_nanos(past_tick as u64))
}
