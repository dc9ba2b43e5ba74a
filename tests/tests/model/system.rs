//! The whole system as one value, and the moves that change it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use leasegate::lease::mirror::Mirror;
use leasegate::lease::rules;
use leasegate::lease::waiter::Waiter;
use leasegate::store::{Event, Revision, Txn, TxnResult};
use leasegate_client::Moment;

use crate::calls::Call;
use crate::clients::{Client, ClientMove};
use crate::hashed::Hashed;
use crate::publisher::{Publisher, PublisherMove};
use crate::scenario::Scenario;
use crate::store::{KEYS, Store, guarded_write};

/// Something that the latest move did. The first group must never happen.
#[derive(Clone, Copy, Debug)]
pub enum Note {
    TokenFell,
    LostLeaseCameBack,
    StaleWriteLanded,
    QueueWasJumped,
    OwnLeaseWasRefused,
    SpokeInQuarantine,
    LatchedEarly,

    RenewalRefused,
    StaleWriteRefused,
    StaleExpiryRefused,
    ServedFirstOfTwo,
    HandedOff,
    LateClaimLanded,
    Adopted,
    GrantWentUntraced,
    KeptPlace,
    LateReleaseRefused,
    ClaimedAfterQuarantine,
    RefusedByOwnLease,
    SecondRivalAfterTwoTtls,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Sidecar {
    pub mirror: Hashed<Mirror>,
    /// The changes that its watch is holding back, while it is stalled.
    backlog: Option<Vec<Hashed<Vec<Event>>>>,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct System {
    /// In seconds.
    pub now: u64,
    pub faults_left: u8,
    pub store: Hashed<Store>,
    pub sidecars: [Sidecar; 2],
    pub calls: Vec<Call>,
    /// Transactions whose sidecars gave up on them. Each may land at any time, or never.
    limbo: Vec<Hashed<Txn>>,
    pub clients: Vec<Client>,
    pub publisher: Option<Publisher>,
    /// For each request: its Acquire calls, less its grants and the calls that were answered "busy".
    pub unspent_calls: Vec<i8>,
    /// The tokens that a sidecar has said are not held, one bit each.
    said_lost: u64,
    revoked: bool,
    notes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    Tick,
    Client(usize, ClientMove),
    Publisher(PublisherMove),
    /// A call sends its next transaction. In doubt, that goes to limbo and is not answered.
    Step {
        call: usize,
        in_doubt: bool,
    },
    /// A waiter sleeps until its wait runs out.
    Wake {
        call: usize,
        until: Moment,
    },
    Expire {
        sidecar: usize,
        in_doubt: bool,
    },
    Land(usize),
    Stall(usize),
    Resume {
        sidecar: usize,
        by_listing: bool,
    },
    Revoke,
}

impl System {
    pub fn new(scenario: &Scenario) -> Self {
        let sidecar = Sidecar {
            mirror: Hashed::new(Mirror::default()),
            backlog: None,
        };
        Self {
            now: 0,
            faults_left: scenario.faults,
            store: Hashed::new(Store::default()),
            sidecars: [sidecar.clone(), sidecar],
            calls: Vec::new(),
            limbo: Vec::new(),
            clients: scenario.clients.iter().map(Client::new).collect(),
            publisher: scenario.publisher.as_ref().map(Publisher::new),
            unspent_calls: vec![0; scenario.requests.len()],
            said_lost: 0,
            revoked: false,
            notes: 0,
        }
    }

    pub fn time(&self) -> Duration {
        Duration::from_secs(self.now)
    }

    pub fn moment(&self) -> Moment {
        Moment::default() + self.time()
    }

    pub fn note(&mut self, note: Note, happened: bool) {
        self.notes |= u32::from(happened) << note as u32;
    }

    pub fn noted(&self, note: Note) -> bool {
        self.notes >> note as u32 & 1 == 1
    }

    pub fn say_lost(&mut self, token: Revision) {
        self.said_lost |= 1 << token;
    }

    pub fn was_said_lost(&self, token: Revision) -> bool {
        self.said_lost >> token & 1 == 1
    }

    /// The choices for a step that can go wrong: `true` spends a fault.
    pub fn fates(&self) -> &'static [bool] {
        if self.faults_left > 0 {
            &[false, true]
        } else {
            &[false]
        }
    }

    /// The tokens of all who believe that they hold the lease.
    pub fn believers(&self) -> Vec<Revision> {
        let clients = self
            .clients
            .iter()
            .filter_map(|client| client.token(self.time()));
        clients
            .chain(
                self.publisher
                    .iter()
                    .filter_map(|publisher| publisher.machine.token(self.time())),
            )
            .collect()
    }

    pub fn moves(&self, scenario: &Scenario, moves: &mut Vec<Move>) {
        moves.extend((self.now < scenario.seconds).then_some(Move::Tick));
        moves.extend((0..self.limbo.len()).map(Move::Land));
        moves.extend(
            (scenario.revoke && !self.revoked && self.store.lease.is_some())
                .then_some(Move::Revoke),
        );
        for (sidecar, Sidecar { mirror, backlog }) in self.sidecars.iter().enumerate() {
            if mirror.next_timer().is_some_and(|at| at <= self.moment()) {
                moves.extend(
                    self.fates()
                        .iter()
                        .map(|&in_doubt| Move::Expire { sidecar, in_doubt }),
                );
            }
            match backlog {
                None if self.faults_left > 0 && scenario.stalls => moves.push(Move::Stall(sidecar)),
                Some(held_back) if !held_back.is_empty() => {
                    moves.extend([false, true].map(|by_listing| Move::Resume {
                        sidecar,
                        by_listing,
                    }));
                }
                _ => {}
            }
        }
        self.call_moves(scenario, moves);
        self.client_moves(scenario, moves);
        self.publisher_moves(scenario, moves);
    }

    pub fn play(&mut self, scenario: &Scenario, chosen: Move) {
        self.notes = 0;
        match chosen {
            Move::Tick => self.now += 1,
            Move::Client(client, chosen) => self.play_client(scenario, client, chosen),
            Move::Publisher(chosen) => self.play_publisher(scenario, chosen),
            Move::Step { call, in_doubt } => {
                let call = self.calls.remove(call);
                self.step(scenario, call, in_doubt);
            }
            Move::Wake { call, until } => self.wake(scenario, call, until),
            Move::Expire { sidecar, in_doubt } => self.expire(sidecar, in_doubt),
            Move::Land(index) => {
                let (txn, before) = (self.limbo.remove(index), self.store.tokens.len());
                self.commit(&txn);
                self.note(Note::LateClaimLanded, self.store.tokens.len() > before);
            }
            Move::Stall(sidecar) => {
                self.faults_left -= 1;
                self.sidecars[sidecar].backlog = Some(Vec::new());
            }
            Move::Resume {
                sidecar,
                by_listing,
            } => self.resume(sidecar, by_listing),
            Move::Revoke => {
                self.revoked = true;
                self.revoke(false);
            }
        }
        // Their order means nothing, so it must not tell states apart.
        self.calls.sort_by_cached_key(|it| Hashed::by(it, ()).id());
    }

    pub fn revoke(&mut self, now: bool) {
        let lease = rules::held(&self.commit(&rules::check(&KEYS))).unwrap();
        self.commit(&rules::revoke(&KEYS, &lease, now));
        self.say_lost(lease.token);
    }

    /// Sends a transaction, and gives its result unless it is in doubt.
    pub fn send(&mut self, txn: Txn, in_doubt: bool) -> Option<TxnResult> {
        if !in_doubt {
            return Some(self.commit(&txn));
        }
        self.faults_left = self.faults_left.saturating_sub(1);
        self.limbo.push(Hashed::by(format!("{txn:?}"), txn));
        None
    }

    pub fn commit(&mut self, txn: &Txn) -> TxnResult {
        let before = self.store.clone();
        let mut store = Store::clone(&before);
        let (result, events) = store.run(txn);
        if events.is_empty() {
            return result;
        }
        self.store = Hashed::new(store);
        let events = Hashed::by((&before, &self.store), events);
        self.note(
            Note::StaleWriteLanded,
            self.store.writer() != before.writer() && self.store.writer() != before.token(),
        );
        if self.store.token() != before.token() {
            self.judge_new_lease(&before);
        }
        let now = self.moment();
        for Sidecar { mirror, backlog } in &mut self.sidecars {
            match backlog {
                Some(backlog) => backlog.push(events.clone()),
                None => feed(mirror, &events, now),
            }
        }
        result
    }

    /// The lease has ended, or has passed to someone.
    fn judge_new_lease(&mut self, before: &Store) {
        let store = self.store.clone();
        // A paused holder may write at any later time, so each old token tries at each change.
        for &token in before.tokens.iter().chain(&[0]) {
            let landed = Store::clone(&store).run(&guarded_write(token)).0.succeeded;
            self.note(Note::StaleWriteLanded, landed);
            self.note(
                Note::StaleWriteRefused,
                !landed && token > 0 && store.lease.is_some(),
            );
        }
        let Some((token, record)) = &store.lease else {
            return;
        };
        self.unspent_calls[record.request_id.parse::<usize>().unwrap()] -= 1;
        self.note(
            Note::TokenFell,
            before.tokens.iter().any(|earlier| earlier >= token),
        );
        let queue = before.queue();
        self.note(
            Note::QueueWasJumped,
            queue
                .first()
                .is_some_and(|first| first.id != record.waiter_id()),
        );
        self.note(Note::ServedFirstOfTwo, queue.len() > 1);
    }

    fn expire(&mut self, sidecar: usize, in_doubt: bool) {
        let now = self.moment();
        let mirror = &mut self.sidecars[sidecar].mirror;
        for (_, overdue) in
            mirror.change(|mirror| mirror.take_overdue(now, usize::MAX, |_| Duration::ZERO))
        {
            let Some(result) = self.send(rules::expire(&KEYS, &overdue), in_doubt) else {
                continue;
            };
            let renewed = matches!(overdue, rules::Overdue::Lease(seen) if self.store.token() == Some(seen.token));
            self.note(Note::StaleExpiryRefused, !result.succeeded && renewed);
        }
    }

    fn resume(&mut self, sidecar: usize, by_listing: bool) {
        let now = self.moment();
        let Sidecar { mirror, backlog } = &mut self.sidecars[sidecar];
        let backlog = backlog.take().unwrap_or_default();
        mirror.change(|mirror| match by_listing {
            true => mirror.replace(&self.store.listing(), self.store.revision, now, &mut ()),
            false => backlog
                .iter()
                .for_each(|events| mirror.apply(events, now, &mut ())),
        });
    }

    /// Whether one sidecar would clear every key within `seconds`, if everyone else died now.
    pub fn clears_within(&self, seconds: u64) -> bool {
        let mut system = self.clone();
        system.resume(1, false);
        system.sidecars[0].backlog = Some(Vec::new());
        system.now += seconds;
        system.expire(1, false);
        system.store.listing().is_empty()
    }

    pub fn is_queued(&self, client: usize) -> bool {
        self.calls
            .iter()
            .any(|call| call.request == client && call.waiter().is_some_and(Waiter::is_queued))
    }
}

/// Far fewer mirrors arise than worlds, so each change of one is worked out once.
fn feed(mirror: &mut Hashed<Mirror>, events: &Hashed<Vec<Event>>, now: Moment) {
    thread_local!(static KNOWN: RefCell<BTreeMap<(u64, u64, Moment), Hashed<Mirror>>> = RefCell::default());
    KNOWN.with_borrow_mut(|known| {
        let after = known
            .entry((mirror.id(), events.id(), now))
            .or_insert_with(|| {
                mirror.change(|mirror| mirror.apply(events, now, &mut ()));
                mirror.clone()
            });
        *mirror = after.clone();
    });
}
