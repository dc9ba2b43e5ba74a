//! The whole system as one value, and the moves that change it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use leasegate::lease::keys::{self, LeaseKeys, WaiterId};
use leasegate::lease::limits::WAITER_LIFE;
use leasegate::lease::mirror::Mirror;
use leasegate::lease::rules;
use leasegate::lease::waiter::{Presence, Waiter};
use leasegate::store::{Event, Revision, Txn, TxnResult};
use leasegate_client::Moment;

use crate::calls::Call;
use crate::clients::{Client, ClientMove};
use crate::hashed::Hashed;
use crate::publisher::{Publisher, PublisherMove};
use crate::released;
use crate::scenario::Scenario;
use crate::store::{KEYS, NAMES, Store};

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
    GrantedInPart,
    LivePlaceExpired,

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
    SharedWriteRefused,
    AdmittedTogether,
    MarkerTakenOver,
    RefusedAtTheLimit,
    GrantedBoth,
    ExpiredWithItsPresence,
    OrphanSwept,
    SparedByItsPresence,
    ReleasedSidecarMetMarker,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Sidecar {
    pub mirror: Hashed<Mirror>,
    /// The changes that its watch is holding back, while it is stalled.
    backlog: Option<Vec<Hashed<Vec<Event>>>>,
    /// Whether it is of the release that knows only format 1. It never learns of the upgrade.
    pub is_released: bool,
    /// The second in which its presence last beat.
    beaten: Option<u64>,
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
    /// For each resource, the tokens that a sidecar has said are not held, one bit each.
    said_lost: [u64; 2],
    revoked: bool,
    pub format: u8,
    notes: u64,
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
    /// A sidecar beats for all its waiters.
    Presence(usize),
    /// A release, or a timer, deletes a marker that a mirror shows without slots.
    ClearMarker(usize),
    Upgrade,
}

impl System {
    pub fn new(scenario: &Scenario) -> Self {
        let sidecar = |index| Sidecar {
            mirror: Hashed::new(Mirror::of(presence_of(index))),
            backlog: None,
            is_released: scenario.upgrade && index == 1,
            beaten: None,
        };
        Self {
            now: 0,
            faults_left: scenario.faults,
            store: Hashed::new(Store::default()),
            sidecars: [0, 1].map(sidecar),
            calls: Vec::new(),
            limbo: Vec::new(),
            clients: scenario.clients.iter().map(Client::new).collect(),
            publisher: scenario.publisher.as_ref().map(Publisher::new),
            unspent_calls: vec![0; scenario.requests.len()],
            said_lost: [0; 2],
            format: if scenario.upgrade || scenario.beats {
                1
            } else {
                2
            },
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
        self.notes |= u64::from(happened) << note as u32;
    }

    pub fn noted(&self, note: Note) -> bool {
        self.notes >> note as u32 & 1 == 1
    }

    /// A resource is named by its index in [`NAMES`].
    pub fn say_lost(&mut self, resource: usize, token: Revision) {
        self.said_lost[resource % 2] |= 1 << token;
    }

    pub fn was_said_lost(&self, resource: usize, token: Revision) -> bool {
        self.said_lost[resource % 2] >> token & 1 == 1
    }

    pub fn presence(&self, sidecar: usize) -> Presence {
        let has_one = self.format == 2 && !self.sidecars[sidecar].is_released;
        Presence {
            id: if has_one { presence_of(sidecar) } else { 0 },
            beaten: self.moment(),
        }
    }

    /// The choices for a step that can go wrong: `true` spends a fault.
    pub fn fates(&self) -> &'static [bool] {
        if self.faults_left > 0 {
            &[false, true]
        } else {
            &[false]
        }
    }

    /// All who believe that they hold the resource, each with its request and its token.
    pub fn believers(&self, resource: usize) -> Vec<(usize, Revision)> {
        let clients = self.clients.iter().enumerate();
        let clients = clients.filter(|(_, it)| it.resources.clone().any(|at| at % 2 == resource));
        let clients = clients.map(|(index, client)| (index, client.token(self.time())));
        let publisher = self.publisher.iter().filter(|_| resource == 0);
        let publisher = publisher.map(|it| (self.clients.len(), it.machine.token(self.time())));
        let believer = |(request, token): (usize, Option<_>)| Some((request, token?));
        clients.chain(publisher).filter_map(believer).collect()
    }

    pub fn moves(&self, scenario: &Scenario, moves: &mut Vec<Move>) {
        moves.extend((self.now < scenario.seconds).then_some(Move::Tick));
        moves.extend((0..self.limbo.len()).map(Move::Land));
        moves.extend(
            (scenario.revoke && !self.revoked && !self.store.resources[0].leases.is_empty())
                .then_some(Move::Revoke),
        );
        moves.extend((scenario.upgrade && self.format == 1).then_some(Move::Upgrade));
        for (
            sidecar,
            Sidecar {
                mirror,
                backlog,
                beaten,
                ..
            },
        ) in self.sidecars.iter().enumerate()
        {
            if scenario.presence && *beaten != Some(self.now) && self.has_queued(sidecar, |_| true)
            {
                moves.push(Move::Presence(sidecar));
            }
            moves.extend(
                mirror
                    .leftover(&NAMES[0])
                    .map(|_| Move::ClearMarker(sidecar)),
            );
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
                let (txn, before) = (self.limbo.remove(index), self.store.tokens[0].len());
                self.commit(&txn);
                self.note(Note::LateClaimLanded, self.store.tokens[0].len() > before);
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
            Move::Presence(sidecar) => {
                self.sidecars[sidecar].beaten = Some(self.now);
                self.commit(&rules::beat_presence(presence_of(sidecar)));
            }
            Move::ClearMarker(sidecar) => {
                let marker = self.sidecars[sidecar].mirror.leftover(&NAMES[0]).unwrap();
                self.commit(&rules::clear_markers([(&KEYS[0], marker)]));
            }
            Move::Upgrade => self.format = 2,
        }
        // Their order means nothing, so it must not tell states apart.
        self.calls.sort_by_cached_key(|it| Hashed::by(it, ()).id());
    }

    pub fn revoke(&mut self, now: bool) {
        let read = self.commit(&rules::check_all(&KEYS[0], 0));
        let lease = rules::leases(&read).next().unwrap();
        self.commit(&rules::revoke(&KEYS[0], &lease, now));
        self.say_lost(0, lease.token);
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
        self.judge(&before);
        let now = self.moment();
        for sidecar in &mut self.sidecars {
            let events = match sidecar.is_released {
                true => Hashed::by((&events, "released"), released::events(&events)),
                false => events.clone(),
            };
            match &mut sidecar.backlog {
                Some(backlog) => backlog.push(events),
                None => feed(&mut sidecar.mirror, &events, now),
            }
        }
        result
    }

    fn has_queued(&self, sidecar: usize, is_wanted: impl Fn(WaiterId) -> bool) -> bool {
        let calls = self.calls.iter().filter(|it| it.sidecar == sidecar);
        (calls.filter_map(Call::waiter)).any(|it| it.is_queued() && is_wanted(it.id()))
    }

    fn expire(&mut self, sidecar: usize, in_doubt: bool) {
        let (now, mut mirror) = (self.moment(), self.sidecars[sidecar].mirror.clone());
        let attends = |_: &str, id| self.has_queued(sidecar, |it| it == id);
        let overdue =
            mirror.change(|it| it.take_overdue(now, usize::MAX, |_| Duration::ZERO, attends));
        self.sidecars[sidecar].mirror = mirror;
        for (name, overdue) in overdue {
            let before = self.store.clone();
            let Some(result) = self.send(rules::expire(&LeaseKeys::new(&name), &overdue), in_doubt)
            else {
                continue;
            };
            let resource = &before.resources[usize::from(*name != NAMES[0])];
            match overdue {
                rules::Overdue::Lease(seen) => {
                    let renewed = resource.lease(seen.token).is_some();
                    self.note(Note::StaleExpiryRefused, !result.succeeded && renewed);
                }
                rules::Overdue::Waiter { id, .. } if !self.sidecars[sidecar].is_released => {
                    let place = resource.queue.iter().find(|(place, _)| place.id == id);
                    let presence = place.map(|(_, it)| it.presence);
                    let Some(home) = (0..2).find(|it| Some(presence_of(*it)) == presence) else {
                        continue;
                    };
                    let is_recent = |at| self.now < at + WAITER_LIFE.as_secs();
                    let is_alive = self.has_queued(home, |it| it == id)
                        && self.sidecars[home].beaten.is_some_and(is_recent);
                    let note = match (result.succeeded, is_alive) {
                        (true, true) => Note::LivePlaceExpired,
                        (true, false) if home == sidecar => Note::OrphanSwept,
                        (true, false) => Note::ExpiredWithItsPresence,
                        (false, _) => Note::SparedByItsPresence,
                    };
                    self.note(note, true);
                }
                _ => {}
            }
        }
    }

    fn resume(&mut self, sidecar: usize, by_listing: bool) {
        let now = self.moment();
        let Sidecar {
            mirror,
            backlog,
            is_released,
            ..
        } = &mut self.sidecars[sidecar];
        let mut listing = self.store.listing();
        if *is_released {
            listing = listing.iter().filter_map(released::entry).collect();
        }
        let backlog = backlog.take().unwrap_or_default();
        mirror.change(|mirror| match by_listing {
            true => mirror.replace(&listing, self.store.revision, now, &mut ()),
            false => backlog
                .iter()
                .for_each(|events| mirror.apply(events, now, &mut ())),
        });
    }

    /// Whether one sidecar would clear every resource within `seconds`, and their markers a second
    /// later, if everyone else died now.
    pub fn clears_within(&self, seconds: u64) -> bool {
        let mut system = self.clone();
        system.resume(1, false);
        system.sidecars[0].backlog = Some(Vec::new());
        system.calls.clear();
        system.now += seconds;
        system.expire(1, false);
        let has_markers = system
            .store
            .resources
            .iter()
            .filter(|it| it.marker.is_some())
            .count();
        let left = |system: &Self| {
            system
                .store
                .listing()
                .iter()
                .filter(|it| keys::parse(&it.key).is_some())
                .count()
        };
        let only_markers = left(&system) == has_markers;
        if has_markers > 0 {
            system.now += 1;
            system.expire(1, false);
        }
        only_markers && left(&system) == 0
    }

    pub fn is_queued(&self, client: usize) -> bool {
        self.calls
            .iter()
            .any(|call| call.request == client && call.waiter().is_some_and(Waiter::is_queued))
    }
}

fn presence_of(sidecar: usize) -> u64 {
    sidecar as u64 + 1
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
