//! Clients of every kind, which write down what they see.

mod appends;
mod commits;
mod entities;
mod leases;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use fastrand::Rng;
use leasegate_client::Client;
use leasegate_tests::iceberg::TURNS;
use leasegate_tests::iceberg::programs::Upstream;
use leasegate_tests::process::eventually;
use leasegate_tests::rest::LEASE;
use tokio::task::JoinSet;

use crate::history::{History, Recorder};

/// The URLs by which some clients reach each sidecar.
#[derive(Clone)]
pub struct Routes {
    pub grpc: Vec<String>,
    pub http: Vec<String>,
}

/// One client.
struct Actor {
    routes: Routes,
    /// Where its bare calls go. Were it new for each call, one bad sidecar would stall every client.
    sidecar: usize,
    rng: Rng,
    recorder: Recorder,
    shared: Arc<Shared>,
    successes: Arc<AtomicU64>,
}

#[derive(Default)]
struct Shared {
    stop: AtomicBool,
    last_id: AtomicU64,
}

impl Actor {
    /// Pauses, which keeps the traffic light, and says whether to go on.
    async fn goes_on(&mut self) -> bool {
        crate::pause(&mut self.rng, 10..120).await;
        if self.rng.u8(..30) == 0 {
            self.move_on();
        }
        !self.shared.stop.load(Ordering::Relaxed)
    }

    fn move_on(&mut self) {
        self.sidecar = (self.sidecar + self.rng.usize(1..3)) % self.routes.grpc.len();
    }

    fn unique(&self) -> u64 {
        self.shared.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    fn succeeded(&self) {
        self.successes.fetch_add(1, Ordering::Relaxed);
    }

    /// An SDK client that knows every sidecar, in an order of its own.
    fn client(&mut self) -> Client {
        let mut endpoints = self.routes.grpc.clone();
        self.rng.shuffle(&mut endpoints);
        Client::builder(&endpoints.join(",")).lazy().unwrap()
    }
}

pub struct Traffic {
    zones: Vec<Routes>,
    recorder: Recorder,
    shared: Arc<Shared>,
    tasks: JoinSet<()>,
    successes: Vec<(&'static str, Arc<AtomicU64>)>,
    tables: Vec<commits::Table>,
    /// The Iceberg catalog's own URI, if it has writers.
    iceberg: Option<String>,
}

impl Traffic {
    pub async fn start(zones: Vec<Routes>, rng: &mut Rng) -> Self {
        let mut traffic = Self {
            tables: commits::create_tables(&zones[0].http[0]).await,
            zones,
            recorder: Recorder::new(),
            shared: Arc::default(),
            tasks: JoinSet::new(),
            successes: Vec::new(),
            iceberg: None,
        };
        let client = Client::connect(&traffic.zones[0].grpc[0]).await.unwrap();
        let mut both = Vec::new();
        for group in 0..2 {
            let open = entities::create(&client, &format!("open-{group}")).await;
            let guarded = entities::create(&client, &format!("guarded-{group}")).await;
            let (table, known) = (traffic.tables[group].clone(), leases::Known::default());
            for _ in 0..3 {
                let resource = format!("resource-{group}");
                traffic.spawn("lease caller", rng, |actor| {
                    leases::call(actor, resource, known.clone())
                });
                traffic.spawn("optimistic writer", rng, |actor| {
                    entities::alter_freely(actor, open.clone())
                });
                traffic.spawn("holder", rng, |actor| {
                    entities::hold_and_alter(actor, vec![guarded.clone()], false)
                });
                traffic.spawn("shared holder", rng, |actor| {
                    entities::hold_and_alter(actor, vec![guarded.clone()], true)
                });
                traffic.spawn("committer", rng, |actor| {
                    commits::commit(actor, table.clone())
                });
                // Rivals live in different zones.
                traffic.zones.rotate_left(1);
            }
            both.push(guarded);
        }
        for _ in 0..2 {
            traffic.spawn("holder of several", rng, |actor| {
                entities::hold_and_alter(actor, both.clone(), false)
            });
            traffic.zones.rotate_left(1);
        }
        let table = traffic.tables[2].clone();
        traffic.spawn("committer", rng, |actor| {
            commits::commit(actor, table.clone())
        });
        traffic.spawn("writer by path", rng, |actor| commits::bypass(actor, table));
        traffic
    }

    pub async fn add_appenders(&mut self, catalog: &Upstream, rng: &mut Rng) {
        for (table, turns) in appends::TABLES {
            catalog
                .create(table, &[(TURNS.0, turns), (LEASE, "1s")])
                .await;
            for _ in 0..2 {
                self.spawn("appender", rng, |actor| appends::commit(actor, table));
                self.zones.rotate_left(1);
            }
        }
        self.iceberg = Some(catalog.uri());
    }

    fn spawn<F>(&mut self, kind: &'static str, rng: &mut Rng, act: impl FnOnce(Actor) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let successes = Arc::<AtomicU64>::default();
        self.successes.push((kind, successes.clone()));
        self.tasks.spawn(act(Actor {
            routes: self.zones[0].clone(),
            sidecar: rng.usize(..self.zones[0].grpc.len()),
            rng: rng.fork(),
            recorder: self.recorder.clone(),
            shared: self.shared.clone(),
            successes,
        }));
    }

    pub fn recorder(&self) -> Recorder {
        self.recorder.clone()
    }

    /// Waits until every client has had one more success.
    async fn await_progress(&mut self) {
        let counts = self
            .successes
            .iter()
            .map(|(_, count)| count.load(Ordering::Relaxed));
        for (before, (kind, count)) in Vec::from_iter(counts).into_iter().zip(&self.successes) {
            eventually(&format!("every {kind} to get through"), async || {
                if let Some(ended) = self.tasks.try_join_next() {
                    panic!("a client ended: {ended:?}");
                }
                (count.load(Ordering::Relaxed) > before).then_some(())
            })
            .await;
        }
    }

    /// Call it once the faults are over: it requires progress of every client.
    pub async fn finish(mut self) -> History {
        self.await_progress().await;
        self.shared.stop.store(true, Ordering::Relaxed);
        self.tasks.join_all().await;
        for table in &self.tables {
            commits::audit(table, &self.zones[0].http, &self.recorder).await;
        }
        if let Some(catalog) = &self.iceberg {
            appends::audit(catalog, &self.recorder).await;
        }
        self.recorder.with(std::mem::take)
    }
}
