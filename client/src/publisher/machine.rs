//! The publisher's rules, without I/O, for a driver or a model checker to run.
//!
//! Every method takes `now`, the time since any fixed origin on a clock that never goes back.
//! Feed events in, then call [`Machine::poll`] until it returns `None`, and call it again no later
//! than [`Machine::wake_at`]. Renewal is the guard's job: the machine only hears how it went.

use std::time::Duration;

use super::state::{Rival, StartFailure, State};

/// A revoke closes a resource for the revoked lease's TTL, which a refused claim does not reveal.
const LONGEST_CLOSURE: Duration = Duration::from_secs(24 * 3600);

/// The periods that the rules use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Timing {
    /// The lease's TTL.
    pub ttl: Duration,
    /// The gap between a failed claim and the next.
    pub tick: Duration,
    /// The same gap, before the first grant.
    pub start_poll: Duration,
    /// How much longer than a predecessor's TTL the start waits.
    pub start_grace: Duration,
    /// How long nothing is sent after an unknown outcome.
    pub quarantine: Duration,
    /// How long one rival must keep refusing before the publisher latches.
    pub latch: Duration,
}

impl Timing {
    /// The standard periods for a TTL. One above a year counts as a year, so that no sum overflows.
    pub fn new(ttl: Duration) -> Self {
        let ttl = ttl.min(Duration::from_secs(365 * 24 * 3600));
        Self {
            ttl,
            tick: (ttl / 6).max(Duration::from_millis(10)),
            start_poll: (ttl / 10).clamp(Duration::from_millis(50), Duration::from_millis(500)),
            start_grace: Duration::from_secs(5),
            // The server's clock may run 1% slow and ours 1% fast.
            quarantine: ttl + ttl / 50,
            latch: ttl * 2,
        }
    }
}

/// Work for the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Try once for the lease, with a fresh request id, and report to [`Machine::claimed`].
    Claim,
    /// Stop renewing the lease with this token and free the resource.
    Release(i64),
    /// Stop renewing the lease with this token and leave it to expire.
    Abandon(i64),
}

/// How a claim ended. The result itself says whether the claim was sent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Claim {
    /// The lease is ours.
    Granted {
        /// Its fencing token.
        token: i64,
        /// When it stops being safe to use, unless it is renewed.
        deadline: Duration,
    },
    /// A rival holds the lease.
    Refused(Rival),
    /// No rival holds it, yet it is not free: it is closed, promised to a waiter, or still taken
    /// by an earlier lease or late claim of this publisher.
    NotFree,
    /// The claim certainly had no effect.
    Unsent(String),
    /// The claim was sent, and may have been granted or may yet be.
    Unknown(String),
    /// The service will not consider the claim as it stands.
    Rejected(String),
}

/// The publisher's state machine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Machine {
    timing: Timing,
    phase: Phase,
    /// Present until the first grant.
    start: Option<Start>,
    run: Option<Run>,
    /// A lease that the driver has yet to release or abandon.
    disposal: Option<Action>,
    publishing: bool,
    stopping: bool,
    /// When a stop gives up on the publication under way.
    cut_off: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Phase {
    Waiting { until: Duration },
    Claiming { sent: Duration },
    Held { token: i64, deadline: Duration },
    Quarantined { until: Duration },
    Over(State),
}

/// The start wait. Each cause extends it once at most, so it is bounded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Start {
    give_up: Duration,
    extended_for_predecessor: bool,
    extended_for_quarantine: bool,
}

/// An unbroken series of refusals by one lease.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Run {
    rival: Rival,
    since: Duration,
}

impl Machine {
    /// A publisher that starts now.
    pub fn new(timing: Timing, now: Duration) -> Self {
        Self {
            timing,
            phase: Phase::Waiting { until: now },
            start: Some(Start {
                give_up: (now + timing.ttl).saturating_add(timing.start_grace),
                extended_for_predecessor: false,
                extended_for_quarantine: false,
            }),
            run: None,
            disposal: None,
            publishing: false,
            stopping: false,
            cut_off: None,
        }
    }

    /// The state at `now`. It follows from the deadline, so it is right however late the driver is.
    pub fn state(&self, now: Duration) -> State {
        match &self.phase {
            Phase::Over(state) => state.clone(),
            _ if self.stopping => State::Stopping,
            Phase::Held { token, deadline } if now < *deadline => State::Held { token: *token },
            Phase::Held { .. } => State::Quarantined,
            Phase::Quarantined { until } if now < *until => State::Quarantined,
            _ if self.start.is_some() => State::Starting,
            _ => State::Reacquiring,
        }
    }

    /// The token of the lease that is usable at `now`. A publication under way may go on while
    /// this is its token, even once the publisher is stopping.
    pub fn token(&self, now: Duration) -> Option<i64> {
        match self.phase {
            Phase::Held { token, deadline } if now < deadline => Some(token),
            _ => None,
        }
    }

    /// The rival whose refusals are counting towards a latch.
    pub fn rival(&self) -> Option<&Rival> {
        self.run.as_ref().map(|run| &run.rival)
    }

    /// When [`poll`](Self::poll) is next due if no event comes first.
    pub fn wake_at(&self) -> Option<Duration> {
        let due = match self.phase {
            Phase::Held { deadline, .. } => Some(deadline),
            Phase::Waiting { until } | Phase::Quarantined { until } if !self.publishing => {
                Some(until)
            }
            _ => None,
        };
        due.into_iter().chain(self.cut_off).min()
    }

    /// Acts on the passing of time, and returns the next thing to do.
    pub fn poll(&mut self, now: Duration) -> Option<Action> {
        self.expire(now);
        if self.disposal.is_some() || self.publishing {
            return self.disposal.take();
        }
        match self.phase {
            Phase::Claiming { .. } | Phase::Over(_) => None,
            _ if self.stopping => {
                let release = self.token(now).map(Action::Release);
                self.phase = Phase::Over(State::Stopped);
                release
            }
            Phase::Waiting { until } | Phase::Quarantined { until } if now >= until => {
                self.phase = Phase::Claiming { sent: now };
                Some(Action::Claim)
            }
            _ => None,
        }
    }

    /// Reports the result of the last [`Action::Claim`].
    pub fn claimed(&mut self, now: Duration, claim: Claim) {
        let Phase::Claiming { sent } = self.phase else {
            return;
        };
        self.phase = match claim {
            Claim::Granted { token, deadline } => {
                (self.start, self.run) = (None, None);
                Phase::Held { token, deadline }
            }
            failed => match self.start.as_mut() {
                Some(start) => start.after(&self.timing, sent, now, failed),
                None => self.after_reclaim(sent, now, failed),
            },
        };
    }

    /// Reports a confirmed renewal. Nothing else moves the deadline, and a late one revives nothing.
    pub fn renewed(&mut self, now: Duration, new_deadline: Duration) {
        self.expire(now);
        if let Phase::Held { deadline, .. } = &mut self.phase {
            *deadline = new_deadline.max(*deadline);
        }
    }

    /// Reports that the lease has certainly ended: a renewal or a fenced write was refused.
    pub fn refused(&mut self, now: Duration) {
        self.expire(now);
        if let Phase::Held { token, .. } = self.phase {
            self.disposal = Some(Action::Abandon(token));
            self.phase = Phase::Waiting { until: now };
        }
    }

    /// Starts a publication and returns its token, or `None` if the lease is not held, the
    /// publisher is stopping or another publication is under way.
    pub fn begin_publish(&mut self, now: Duration) -> Option<i64> {
        let token = self
            .token(now)
            .filter(|_| !self.publishing && !self.stopping)?;
        self.publishing = true;
        Some(token)
    }

    /// Ends a publication that certainly did, or certainly did not, take effect.
    pub fn publish_settled(&mut self) {
        (self.publishing, self.cut_off) = (false, None);
    }

    /// Ends a publication that may still land, unless a stop has already given up on it.
    pub fn publish_unknown(&mut self, now: Duration) {
        if std::mem::take(&mut self.publishing) {
            self.cut_off = None;
            self.quarantine(now);
        }
    }

    /// Asks for a clean stop: what is under way finishes first, and a held lease is then released.
    /// A publication that has not ended one TTL after the next poll counts as unknown.
    pub fn stop(&mut self) {
        self.stopping = true;
    }

    fn expire(&mut self, now: Duration) {
        if self.stopping
            && self.publishing
            && now >= *self.cut_off.get_or_insert(now + self.timing.ttl)
        {
            self.publish_unknown(now);
        }
        if matches!(self.phase, Phase::Held { deadline, .. } if now >= deadline) {
            self.quarantine(now);
        }
    }

    fn quarantine(&mut self, now: Duration) {
        if let Phase::Held { token, .. } = self.phase {
            self.disposal = Some(Action::Abandon(token));
        }
        self.phase = Phase::Quarantined {
            until: now + self.timing.quarantine,
        };
    }

    fn after_reclaim(&mut self, sent: Duration, now: Duration, failed: Claim) -> Phase {
        match failed {
            // A refusal proves that the rival held at some moment between `sent` and `now`. Counting
            // from the first one's `now` to the last one's `sent` keeps our own pauses out of the run.
            Claim::Refused(rival) => match &self.run {
                Some(run) if run.rival.token == rival.token => {
                    if sent >= run.since + self.timing.latch {
                        return Phase::Over(State::Latched(rival));
                    }
                }
                _ => self.run = Some(Run { rival, since: now }),
            },
            Claim::Unknown(_) => {
                self.run = None;
                return Phase::Quarantined {
                    until: now + self.timing.quarantine,
                };
            }
            Claim::NotFree | Claim::Granted { .. } => self.run = None,
            Claim::Unsent(_) | Claim::Rejected(_) => {}
        }
        Phase::Waiting {
            until: now + self.timing.tick,
        }
    }
}

impl Start {
    /// What follows a claim, sent at `sent`, that was not granted.
    fn after(&mut self, timing: &Timing, sent: Duration, now: Duration, failed: Claim) -> Phase {
        let mut next = Phase::Waiting {
            until: now + timing.start_poll,
        };
        let failure = match failed {
            Claim::Rejected(why) => return Phase::Over(State::Failed(StartFailure::Rejected(why))),
            Claim::Refused(rival) => {
                if !std::mem::replace(&mut self.extended_for_predecessor, true) {
                    self.outwait(now.saturating_add(rival.ttl), timing);
                }
                StartFailure::Held(rival)
            }
            Claim::Unknown(why) => {
                let until = now + timing.quarantine;
                if !std::mem::replace(&mut self.extended_for_quarantine, true) {
                    // The claim may land as late as the quarantine's end, and then lasts a TTL.
                    self.outwait(until + timing.ttl, timing);
                }
                next = Phase::Quarantined { until };
                StartFailure::Unanswered(why)
            }
            Claim::Unsent(why) => StartFailure::Unanswered(why),
            Claim::NotFree | Claim::Granted { .. } => StartFailure::NotFree,
        };
        let give_up = match failure {
            StartFailure::NotFree => self.give_up.saturating_add(LONGEST_CLOSURE),
            _ => self.give_up,
        };
        if sent >= give_up {
            Phase::Over(State::Failed(failure))
        } else {
            next
        }
    }

    fn outwait(&mut self, expiry: Duration, timing: &Timing) {
        self.give_up = self.give_up.max(expiry.saturating_add(timing.start_grace));
    }
}
