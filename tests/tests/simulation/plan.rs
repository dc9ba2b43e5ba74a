//! What a seed decides before the run: who takes part, and which faults strike when.

use std::ops::Range;

use leasegate_tests::in_process::OldHead;

/// True time since the start, in milliseconds.
pub type Millis = u64;

pub const SIDECARS: usize = 3;
/// Faults begin before this.
pub const STORM: Millis = 3000;
/// Rounds of work and most faults start on this beat, so that they meet.
pub const BEAT: Millis = 250;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Holder,
    /// Takes shared, counted and several leases, beside plain ones.
    Mixer,
    Operator,
    Editor,
    Shaper,
    Committer,
    Looper,
    Publisher,
    Reviser,
    /// Writes to Iceberg tables.
    Appender,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Killed, and started afresh at the end. Its connections are reset, or go silent.
    SidecarCrash {
        sidecar: usize,
        silent: bool,
    },
    SidecarPause(usize),
    /// Nothing passes between this sidecar and the store.
    StoreCut(usize),
    /// This sidecar's watch stands still. With `compact`, the history that it missed is dropped.
    WatchLag {
        sidecar: usize,
        compact: bool,
    },
    /// Many writes go unanswered, and land at once, late or never.
    Election,
    /// Batches form, and now and then one takes as long as a lease lasts.
    SlowStore,
    /// Calls to the Iceberg catalog are slow, late, lost, or answered with errors that are not true.
    BadUpstream,
    /// Nothing passes between this client and one sidecar, or any.
    ClientCut {
        client: usize,
        sidecar: Option<usize>,
    },
    /// This client's requests and replies are delayed, reordered and lost.
    BadLink(usize),
    /// The links of every second client fade: for half a TTL replies are slow, and then all is lost.
    Fading {
        parity: usize,
    },
    ClientPause(usize),
    ClientCrash(usize),
}

impl Kind {
    pub fn hits_sidecar(self, index: usize) -> bool {
        match self {
            Self::SidecarCrash { sidecar, .. }
            | Self::SidecarPause(sidecar)
            | Self::StoreCut(sidecar)
            | Self::WatchLag { sidecar, .. } => sidecar == index,
            Self::Election | Self::SlowStore => true,
            _ => false,
        }
    }

    pub fn hits_client(self, index: usize) -> bool {
        match self {
            Self::ClientCut { client, .. }
            | Self::BadLink(client)
            | Self::ClientPause(client)
            | Self::ClientCrash(client) => client == index,
            Self::Fading { parity } => parity == index % 2,
            _ => false,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Fault {
    pub kind: Kind,
    pub during: Range<Millis>,
}

impl Fault {
    pub fn overlaps(&self, time: &Range<Millis>) -> bool {
        self.during.start < time.end && time.start < self.during.end
    }
}

#[derive(Debug, Clone)]
pub struct Plan {
    /// One for each client.
    pub roles: Vec<Role>,
    pub faults: Vec<Fault>,
    pub ttl: Millis,
    /// If set, the committers' catalog is an upstream.
    pub upstream: Option<OldHead>,
    /// One makes batches form sooner.
    pub batches_in_flight: usize,
    /// If set, the store has format 1 until then.
    pub upgrade: Option<Millis>,
    /// When the last fault has ended.
    pub calm: Millis,
}

impl Plan {
    /// Each seed has few kinds of actor and of fault, which keeps it cheap and lets them meet.
    pub fn draw() -> Self {
        use Role::*;
        let roles = match fastrand::u8(..22) {
            0..4 => vec![Holder, Holder, Holder, Holder, Operator],
            4..6 => vec![Editor, Editor, Editor],
            6 => vec![Shaper, Shaper, Shaper],
            7..10 => vec![Committer, Committer, Committer],
            10 => vec![Looper, Looper, Looper],
            11 => vec![Publisher, Publisher],
            12..14 => vec![Reviser, Reviser, Reviser],
            14..18 => vec![Mixer, Mixer, Mixer, Mixer, Mixer, Operator],
            18 => vec![Mixer, Mixer, Editor, Editor],
            19..21 => vec![Appender, Appender, Appender, Appender],
            _ => vec![
                Holder, Holder, Operator, Editor, Editor, Committer, Committer,
            ],
        };
        let mut faults = match fastrand::u8(..8) {
            0 => rolling_crashes(),
            _ => storm(roles.len()),
        };
        if roles.contains(&Appender) && fastrand::u8(..4) > 0 {
            let (kind, start) = (Kind::BadUpstream, fastrand::u64(1..STORM / 2));
            let during = start..start + fastrand::u64(1000..4000);
            faults.push(Fault { kind, during });
        }
        let upstreams = [
            None,
            None,
            Some(OldHead::Refuses),
            Some(OldHead::JudgesReplays),
        ];
        let may_upgrade = roles.contains(&Operator) && !roles.contains(&Committer);
        let upgrade = (may_upgrade && fastrand::u8(..3) == 0).then(|| fastrand::u64(1..STORM));
        let ends = faults.iter().map(|fault| fault.during.end);
        Self {
            upgrade,
            upstream: upstreams[fastrand::usize(..4)].filter(|_| roles.contains(&Committer)),
            roles,
            calm: ends.chain(upgrade).max().unwrap_or(0),
            faults,
            ttl: fastrand::u64(500..1200),
            batches_in_flight: fastrand::usize(1..=2),
        }
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    pub fn has_log(&self) -> bool {
        self.has(Role::Editor) || self.has(Role::Looper) || self.has(Role::Publisher)
    }

    pub fn has_table(&self) -> bool {
        self.has(Role::Committer) || self.has(Role::Reviser)
    }

    /// The fault of this kind that is under way, and lasts longest.
    pub fn active(&self, now: Millis, is: impl Fn(Kind) -> bool) -> Option<&Fault> {
        let active = |fault: &&Fault| fault.during.contains(&now) && is(fault.kind);
        self.faults
            .iter()
            .filter(active)
            .max_by_key(|fault| fault.during.end)
    }
}

/// One sidecar after another, and nothing else: no lease may be lost.
fn rolling_crashes() -> Vec<Fault> {
    let mut now = 0;
    let crash = |sidecar| {
        let start = now + fastrand::u64(200..600);
        now = start + fastrand::u64(100..900);
        let silent = fastrand::bool();
        Fault {
            kind: Kind::SidecarCrash { sidecar, silent },
            during: start..now,
        }
    };
    (0..SIDECARS).map(crash).collect()
}

fn storm(clients: usize) -> Vec<Fault> {
    let kinds: Vec<_> = (0..fastrand::u8(1..5))
        .map(|_| fastrand::u8(..11))
        .collect();
    let mut faults: Vec<Fault> = Vec::new();
    for _ in 0..fastrand::u8(3..11) {
        let (sidecar, client) = (fastrand::usize(..SIDECARS), fastrand::usize(..clients));
        let coin = fastrand::bool();
        let kind = match kinds[fastrand::usize(..kinds.len())] {
            0 => Kind::SidecarCrash {
                sidecar,
                silent: coin,
            },
            1 => Kind::SidecarPause(sidecar),
            2 => Kind::StoreCut(sidecar),
            3 => Kind::WatchLag {
                sidecar,
                compact: coin,
            },
            4 => Kind::Election,
            5 => Kind::SlowStore,
            6 => Kind::ClientCut {
                client,
                sidecar: coin.then_some(sidecar),
            },
            7 => Kind::BadLink(client),
            8 => Kind::ClientPause(client),
            9 => Kind::Fading { parity: client % 2 },
            _ => Kind::ClientCrash(client),
        };
        let start = match fastrand::u8(..4) {
            0 => fastrand::u64(1..STORM),
            _ => fastrand::u64(1..STORM / BEAT) * BEAT + fastrand::u64(..25),
        };
        // Some outlast the SDK's patience, so that callers are left in doubt.
        let length = match (kind, fastrand::u8(..24)) {
            (Kind::ClientCut { sidecar: None, .. }, ..18) => fastrand::u64(12_000..14_000),
            (_, 0) => fastrand::u64(5000..9000),
            _ => fastrand::u64(100..2500),
        };
        let fault = Fault {
            kind,
            during: start..start + length,
        };
        let crashes = |fault: &Fault| {
            matches!(fault.kind, Kind::SidecarCrash { .. }) && fault.kind.hits_sidecar(sidecar)
        };
        let is_down = |other: &Fault| crashes(other) && other.overlaps(&fault.during);
        if !(crashes(&fault) && faults.iter().any(is_down)) {
            faults.push(fault);
        }
    }
    faults.sort_by_key(|fault| fault.during.start);
    faults
}
