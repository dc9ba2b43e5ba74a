//! A caller that takes one lease, by the rules of the SDK's guard.

use std::ops::Range;
use std::time::Duration;

use leasegate::store::Revision;
use leasegate_client::drift_margin;

use crate::calls::{Answer, Ask, Call, Patience};
use crate::scenario::Scenario;
use crate::system::{Move, System};

pub struct ClientPlan {
    pub sidecar: usize,
    /// Indexes into [`NAMES`](crate::store::NAMES).
    pub resources: Range<usize>,
    /// With its limit, if it asks for a shared lease.
    pub shared: Option<u32>,
    pub ttl: Duration,
    pub patience: Patience,
    pub renewals: u8,
    pub releases: bool,
    /// Whether its requests can be lost or delayed.
    pub unlucky: bool,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Client {
    sidecar: usize,
    pub resources: Range<usize>,
    renewals: u8,
    phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
enum Phase {
    New,
    Listening,
    /// Its Acquire got no answer.
    InDoubt,
    /// The grant took so long that it must be renewed before it is used.
    Late(Revision),
    Holding {
        token: Revision,
        deadline: Duration,
    },
    Releasing(Revision),
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClientMove {
    Send {
        ask: Ask,
        delayed: bool,
    },
    /// It stops listening to a call that its sidecar goes on with, or in a scenario of presences drops.
    Disconnect,
}

pub fn deadline(sent: u64, ttl: Duration) -> Duration {
    Duration::from_secs(sent) + ttl - drift_margin(ttl)
}

impl Client {
    pub fn new(plan: &ClientPlan) -> Self {
        Self {
            sidecar: plan.sidecar,
            resources: plan.resources.clone(),
            renewals: plan.renewals,
            phase: Phase::New,
        }
    }

    pub fn token(&self, now: Duration) -> Option<Revision> {
        match self.phase {
            Phase::Holding { token, deadline } if now < deadline => Some(token),
            _ => None,
        }
    }
}

impl System {
    pub fn client_moves(&self, scenario: &Scenario, moves: &mut Vec<Move>) {
        for (index, (client, plan)) in self.clients.iter().zip(&scenario.clients).enumerate() {
            let acquire = Some(Ask::Acquire(plan.patience));
            let release = |token| plan.releases.then_some(Ask::Release(token));
            let awaits_answer = self
                .calls
                .iter()
                .any(|call| call.request == index && call.sent.is_some());
            let asks = match client.phase {
                _ if awaits_answer => [None, None],
                Phase::New
                    if self.format == 1 && (plan.shared.is_some() || plan.resources.len() > 1) =>
                {
                    [None, None]
                }
                Phase::New => [acquire, None],
                Phase::InDoubt => [acquire, Some(Ask::Withdraw)],
                Phase::Late(token) => [Some(Ask::Renew(token)), None],
                Phase::Holding {
                    token,
                    deadline: until,
                } => {
                    let useful = self.time() < until && until < deadline(self.now, plan.ttl);
                    [
                        (useful && client.renewals > 0).then_some(Ask::Renew(token)),
                        release(token),
                    ]
                }
                Phase::Releasing(token) => [release(token), None],
                Phase::Listening | Phase::Done => [None, None],
            };
            let fates = if plan.unlucky { self.fates() } else { &[false] };
            for ask in asks.into_iter().flatten() {
                moves.extend(
                    fates
                        .iter()
                        .map(|&delayed| Move::Client(index, ClientMove::Send { ask, delayed })),
                );
            }
            let may_hang_up = (plan.unlucky || scenario.presence) && self.faults_left > 0;
            if client.phase == Phase::Listening && may_hang_up && self.is_queued(index) {
                moves.push(Move::Client(index, ClientMove::Disconnect));
            }
        }
    }

    pub fn play_client(&mut self, scenario: &Scenario, index: usize, chosen: ClientMove) {
        let client = &mut self.clients[index];
        // To the released sidecar it would be an exclusive request, like those that it is sent already.
        if scenario.upgrade && scenario.clients[index].shared.is_some() {
            client.sidecar = 0;
        }
        let sidecar = client.sidecar;
        let ClientMove::Send { ask, delayed } = chosen else {
            (client.phase, client.sidecar) = (Phase::InDoubt, 1 - sidecar);
            self.faults_left -= 1;
            (self.calls).retain(|call| call.request != index || !scenario.presence);
            return self
                .calls
                .iter_mut()
                .filter(|call| call.request == index)
                .for_each(|call| call.sent = None);
        };
        match (ask, client.phase) {
            (Ask::Acquire(_), _) => client.phase = Phase::Listening,
            (Ask::Renew(_), Phase::Holding { .. }) => client.renewals -= 1,
            (Ask::Release(token), _) => client.phase = Phase::Releasing(token),
            (Ask::Withdraw, _) => client.phase = Phase::Done,
            _ => {}
        }
        self.call(scenario, index, sidecar, ask, delayed);
    }

    pub fn client_hears(&mut self, scenario: &Scenario, call: &Call, sent: u64, answer: Answer) {
        let deadline = deadline(sent, scenario.clients[call.request].ttl);
        let client = &mut self.clients[call.request];
        client.phase = match (answer, client.phase) {
            (Answer::Granted(token), _) if sent < self.now => Phase::Late(token),
            (Answer::Granted(token), _)
            | (Answer::Renewed, Phase::Late(token) | Phase::Holding { token, .. }) => {
                Phase::Holding { token, deadline }
            }
            // It tries again through the other sidecar.
            (Answer::Unknown, phase) => {
                client.sidecar = 1 - call.sidecar;
                if phase == Phase::Listening {
                    Phase::InDoubt
                } else {
                    phase
                }
            }
            _ => Phase::Done,
        };
    }
}
