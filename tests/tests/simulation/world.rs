//! One run: a paused, single-threaded runtime in which every choice comes from the seed.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use std::time::{Duration, SystemTime};

use futures::future::join_all;
use leasegate::catalog::warehouse::Warehouse;
use leasegate::store::Memory;
use leasegate_client::{Clock, Guard};
use leasegate_tests::iceberg::Tables;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::Instant;

use crate::history::{History, Outcome, Stamp, Tag};
use crate::plan::{Fault, Kind, Millis, Plan, SIDECARS};
use crate::sidecar::{self, Sidecar};
use crate::{actors, store};

/// How long after the faults every client must have got a whole round done.
pub const RECOVERY: Millis = 20_000;
/// Long enough for leases to expire and garbage to be collected, after a dead collector's lease.
const AFTERMATH: Millis = 12_000;

pub struct Run {
    pub plan: Plan,
    pub history: History,
}

pub struct World {
    pub plan: Plan,
    pub memory: Memory,
    pub warehouse: Warehouse,
    pub iceberg: Mutex<Tables>,
    /// `None` while a sidecar is down.
    pub sidecars: Mutex<[Option<Arc<Sidecar>>; SIDECARS]>,
    /// The live guards, once for each of their entries in `History::holds`.
    pub guards: Mutex<Vec<(usize, Weak<Guard>)>>,
    born: Instant,
    /// Time stands at 0, and no fault strikes, until the setup is done.
    start: OnceLock<Instant>,
    steps: AtomicU64,
    history: Mutex<History>,
}

pub fn simulate(seed: u64) -> Run {
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    LocalSet::new().block_on(&runtime, async {
        let plan = Plan::draw();
        let world = Arc::new(World {
            memory: plan
                .upgrade
                .map_or_else(Memory::default, |_| Memory::of_format_1()),
            plan,
            warehouse: Warehouse::in_memory(),
            iceberg: Mutex::default(),
            sidecars: Mutex::default(),
            guards: Mutex::default(),
            born: Instant::now(),
            start: OnceLock::new(),
            steps: AtomicU64::new(0),
            history: Mutex::default(),
        });
        let history = live(&world).await;
        // They refer back to the world.
        *world.sidecars.lock().unwrap() = Default::default();
        let plan = world.plan.clone();
        Run { plan, history }
    })
}

async fn live(world: &Arc<World>) -> History {
    for index in 0..SIDECARS {
        sidecar::start(world, index).await;
    }
    let props = actors::set_up(world).await;
    world.start.set(Instant::now()).unwrap();

    for index in 0..SIDECARS {
        spawn_local(sidecar::suffer_crashes(world.clone(), index));
    }
    spawn_local(store::compact_behind_watches(world.clone()));
    if let (Some(at), world) = (world.plan.upgrade, world.clone()) {
        spawn_local(async move {
            world.sleep_until(at).await;
            world.memory.upgrade();
        });
    }
    let act = |client| spawn_local(actors::act(world.clone(), props.clone(), client));
    let clients = join_all((0..world.plan.roles.len()).map(act));
    if let Ok(ended) = tokio::time::timeout(ms(world.plan.calm + RECOVERY), clients).await {
        ended.into_iter().for_each(|actor| actor.unwrap());
    }

    sleep(AFTERMATH).await;
    let finale = actors::look_back(world).await;
    History {
        finale,
        end: world.now(),
        ..std::mem::take(&mut world.history())
    }
}

impl World {
    pub fn now(&self) -> Millis {
        let elapsed = self.start.get().map(Instant::elapsed);
        elapsed.unwrap_or_default().as_millis() as Millis
    }

    pub fn stamp(&self) -> Stamp {
        Stamp {
            step: self.steps.fetch_add(1, Ordering::Relaxed),
            ms: self.now(),
        }
    }

    pub fn time_of_day(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000) + self.born.elapsed()
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap()
    }

    /// Records what a client concluded of a write.
    pub fn tell(&self, tag: &Tag, outcome: Outcome) {
        let told = (self.stamp(), tag.clone(), outcome);
        self.history().told.push(told);
    }

    pub fn sidecar(&self, index: usize) -> Option<Arc<Sidecar>> {
        self.sidecars.lock().unwrap()[index].clone()
    }

    pub fn fault(&self, is: impl Fn(Kind) -> bool) -> Option<&Fault> {
        self.plan.active(self.now(), is)
    }

    pub async fn sleep_until(&self, time: Millis) {
        sleep(time.saturating_sub(self.now())).await;
    }

    /// Returns once no fault of this kind is under way.
    pub async fn outlast(&self, is: impl Fn(Kind) -> bool) {
        while let Some(fault) = self.fault(&is) {
            self.sleep_until(fault.during.end).await;
        }
    }

    /// Asks the resource's guards whether they hold it, even those whose process is paused.
    pub fn look_at_guards(&self, resource: &str) {
        let mut guards = self.guards.lock().unwrap();
        guards.retain(|(_, guard)| guard.strong_count() > 0);
        for (hold, guard) in guards.iter() {
            if let Some(guard) = guard.upgrade()
                && self.history().holds[*hold].resource == resource
            {
                let look = (self.stamp(), guard.is_held());
                self.history().holds[*hold].looks.push(look);
            }
        }
    }
}

/// A clock at one of the extremes that the guarantees allow, or a true one.
pub fn drifting_clock() -> Clock {
    Clock::drifting([0.99, 1.0, 1.01][fastrand::usize(..3)])
}

pub fn ms(millis: Millis) -> Duration {
    Duration::from_millis(millis)
}

pub async fn sleep(millis: Millis) {
    if millis > 0 {
        tokio::time::sleep(ms(millis)).await;
    }
}

pub fn one_in(chances: u8) -> bool {
    fastrand::u8(..chances) == 0
}
