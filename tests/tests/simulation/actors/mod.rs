//! The clients. Each does rounds of its role, until one that began after the faults succeeds.

mod appender;
mod committer;
mod editor;
mod holder;
mod publishing;
mod reviser;
mod shaper;

use std::cell::{Cell, RefCell};
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::task::ready;

use leasegate_client::metadata::{self, Entity};
use leasegate_client::transport::Transport;
use leasegate_client::{Acquire, Client};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub use self::reviser::BRANCHES;
use crate::history::{Finale, Outcome, Tag, tags};
use crate::network::Link;
use crate::plan::{BEAT, Kind, Role, SIDECARS, STORM};
use crate::world::{World, drifting_clock, ms, sleep};

/// What exists before the faults begin.
#[derive(Clone, Default)]
pub struct Props {
    log: Option<Entity>,
    table_id: String,
}

/// One life of a client's process.
struct Actor {
    world: Arc<World>,
    props: Props,
    index: usize,
    /// Unlike that of any other life.
    name: String,
    links: Vec<Link>,
    client: Client,
    writes: Cell<u64>,
    /// The link that Paimon calls take.
    route: Cell<usize>,
    /// The leaf that a shaper made last.
    leaf: RefCell<Option<Entity>>,
}

impl Actor {
    fn new(world: &Arc<World>, props: Props, index: usize, life: usize) -> Self {
        let crashed = CancellationToken::new();
        // Clients often share a sidecar, where their transactions meet in the batcher.
        let first = fastrand::usize(..4) % SIDECARS;
        let link = |offset| Link {
            world: world.clone(),
            client: index,
            sidecar: (first + offset) % SIDECARS,
            crashed: crashed.clone(),
        };
        let links: Vec<_> = (0..SIDECARS).map(link).collect();
        let transport = |link: &Link| Arc::new(link.clone()) as Arc<dyn Transport>;
        Self {
            world: world.clone(),
            props,
            index,
            name: format!("c{index}-{life}"),
            client: Client::over(links.iter().map(transport).collect(), drifting_clock()),
            links,
            writes: Cell::new(0),
            route: Cell::new(0),
            leaf: RefCell::default(),
        }
    }

    /// One that no fault hits.
    fn stagehand(world: &Arc<World>) -> Self {
        Self::new(world, Props::default(), usize::MAX, 0)
    }

    fn is_calm(&self) -> bool {
        self.world.now() >= self.world.plan.calm
    }

    fn tag(&self) -> Tag {
        format!(
            "<#{}.{}>",
            self.name,
            self.writes.replace(self.writes.get() + 1)
        )
    }

    fn acquire(&self, resource: &str) -> Acquire {
        self.on_usual_terms(Acquire::new(resource))
    }

    fn on_usual_terms(&self, acquire: Acquire) -> Acquire {
        let ttl = self.world.plan.ttl;
        let wait = if self.is_calm() { 10 * ttl } else { 3 * ttl };
        acquire.holder(&self.name).ttl(ms(ttl)).wait(ms(wait))
    }

    fn log_resource(&self) -> &str {
        &self.props.log.as_ref().unwrap().lease_resource
    }

    /// Records what the SDK said of a write.
    fn told<T>(&self, tag: &Tag, result: Result<T, metadata::Error>) -> Option<T> {
        let outcome = match &result {
            Ok(_) => Outcome::Done,
            Err(error) if error.is_unknown() => Outcome::Unknown,
            Err(_) => Outcome::Refused,
        };
        self.world.tell(tag, outcome);
        result.ok()
    }

    /// Waits for up to so many tenths of a TTL.
    async fn think(&self, tenths: u64) {
        sleep(fastrand::u64(..=self.world.plan.ttl * tenths / 10)).await;
    }

    async fn rounds(&self) {
        loop {
            // Work is sparse while the last long fault runs out.
            let is_lull = (2 * STORM..self.world.plan.calm).contains(&self.world.now());
            let rest = fastrand::u64(1..if is_lull { 4000 } else { 2 * BEAT });
            self.world
                .sleep_until((self.world.now() + rest).next_multiple_of(BEAT))
                .await;
            let calm = self.is_calm();
            let succeeded = match self.world.plan.roles[self.index] {
                Role::Holder => self.hold(self.acquire(holder::resource())).await,
                Role::Mixer => self.hold(self.any_kind()).await,
                Role::Operator => self.operate().await,
                Role::Editor => self.edit().await,
                Role::Shaper => self.shape().await,
                Role::Committer => self.commit().await,
                Role::Looper => self.commit_in_a_loop().await,
                Role::Publisher => self.publish().await,
                Role::Reviser => self.revise().await,
                Role::Appender => self.append().await,
            };
            if calm && succeeded.is_some() {
                let recovered = (self.world.stamp(), self.index);
                return self.world.history().recovered.push(recovered);
            }
        }
    }

    /// Runs `work`, but not while the process is paused.
    async fn pausable(&self, work: impl Future<Output = ()>) {
        let (mut work, mut thaw) = (pin!(work), pin!(tokio::time::sleep(ms(0))));
        poll_fn(|context| {
            while let Some(pause) = self
                .world
                .fault(|kind| kind == Kind::ClientPause(self.index))
            {
                let left = ms(pause.during.end - self.world.now());
                thaw.as_mut().reset(tokio::time::Instant::now() + left);
                ready!(thaw.as_mut().poll(context));
            }
            work.as_mut().poll(context)
        })
        .await;
    }
}

pub async fn act(world: Arc<World>, props: Props, index: usize) {
    let crash = Kind::ClientCrash(index);
    for life in 0.. {
        let actor = Actor::new(&world, props.clone(), index, life);
        let mut faults = world.plan.faults.iter();
        let next = faults.find(|fault| fault.kind == crash && fault.during.start >= world.now());
        let die = async {
            match next {
                Some(fault) => world.sleep_until(fault.during.start).await,
                None => pending().await,
            }
            // Before its guards are dropped, so that they release nothing.
            actor.links[0].crashed.cancel();
        };
        tokio::select! {
            biased;
            () = die => world.outlast(|kind| kind == crash).await,
            () = actor.pausable(actor.rounds()) => return,
        }
    }
}

pub async fn set_up(world: &Arc<World>) -> Props {
    let (stagehand, mut props) = (Actor::stagehand(world), Props::default());
    if world.plan.has_log() {
        let tree = stagehand.client.metadata();
        props.log = Some(tree.create(&editor::log_path(), "").await.unwrap());
    }
    if world.plan.has_table() {
        props.table_id = stagehand.create_table().await;
    }
    if world.plan.has(Role::Appender) {
        stagehand.create_iceberg_tables();
    }
    props
}

pub async fn look_back(world: &Arc<World>) -> Finale {
    let (stagehand, mut finale) = (Actor::stagehand(world), Finale::default());
    if world.plan.has_log() {
        let log = stagehand.client.metadata().get(&editor::log_path()).await;
        finale.log = tags(&log.unwrap().body);
    }
    if world.plan.has(Role::Committer) {
        let entry = |it: Value| {
            (
                it["id"].as_i64().unwrap(),
                it["work"].as_str().unwrap().into(),
            )
        };
        finale.snapshots = stagehand
            .snapshots("")
            .await
            .into_iter()
            .map(entry)
            .collect();
    }
    for branch in BRANCHES.iter().filter(|_| world.plan.has(Role::Reviser)) {
        finale.branches.push(stagehand.snapshots(branch).await);
    }
    finale
}
