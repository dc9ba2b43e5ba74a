//! A sidecar, made of the parts that `leasegate serve` uses.

use std::sync::Arc;

use axum::Router;
use leasegate::catalog::Builtin;
use leasegate::iceberg;
use leasegate::lease::Leases;
use leasegate::metadata::{Collector, Metadata, Service};
use leasegate::paimon::{self, Backend};
use leasegate::store::Batcher;
use leasegate::turns::Settings;
use leasegate_tests::in_process::Unfenced;
use tokio_util::sync::CancellationToken;

use crate::plan::{Kind, Millis, Role};
use crate::store::StoreLink;
use crate::upstream::UpstreamLink;
use crate::world::{World, drifting_clock, ms, sleep};

/// Far shorter than `serve` allows, so that the collector works among the shapers and the faults.
pub const RETENTION: Millis = 2000;

pub struct Sidecar {
    pub leases: Leases,
    pub metadata: Service,
    pub rest: Option<Router>,
    pub killed: CancellationToken,
}

pub async fn start(world: &Arc<World>, index: usize) {
    let killed = CancellationToken::new();
    let store = Batcher::start(Arc::new(StoreLink::new(world, index, killed.clone())));
    let leases = Leases::start_with(store.clone(), drifting_clock(), ms(fastrand::u64(50..400)));
    let clock = world.clone();
    let metadata = Metadata::new(store).with_wall_clock(Arc::new(move || clock.time_of_day()));

    if world.plan.has(Role::Shaper) {
        let collector = Collector::new(metadata.clone(), leases.client(), ms(RETENTION));
        tokio::spawn(killed.clone().run_until_cancelled_owned(collector.run()));
    }
    let settings = Settings {
        lease: ms(world.plan.ttl),
        wait: ms(world.plan.ttl),
        ..Settings::default()
    };
    let mut rest = world.plan.has(Role::Appender).then(|| {
        let upstream = UpstreamLink::new(world, index, killed.clone());
        iceberg::router(leases.clone(), Arc::new(upstream), settings)
    });
    while world.plan.has_table() && rest.is_none() {
        let warehouse = world.warehouse.clone();
        let Ok(catalog) = Builtin::open(metadata.clone(), leases.client(), warehouse, false).await
        else {
            sleep(100).await;
            continue;
        };
        let backend = Backend::Local(match world.plan.upstream {
            None => Arc::new(catalog),
            Some(old_head) => {
                let (mut upstream, world) = (Unfenced::new(catalog, old_head), world.clone());
                upstream.on_commit = Box::new(move |commit| {
                    let sent = (world.stamp(), commit.snapshot.commit_user.clone());
                    world.history().forwarded.push(sent);
                });
                Arc::new(upstream)
            }
        });
        rest = Some(paimon::router(leases.clone(), backend, settings));
    }
    let metadata = Service::new(metadata);
    let sidecar = Sidecar {
        leases,
        metadata,
        rest,
        killed,
    };
    world.sidecars.lock().unwrap()[index] = Some(Arc::new(sidecar));
}

pub async fn suffer_crashes(world: Arc<World>, index: usize) {
    for fault in &world.plan.faults {
        if matches!(fault.kind, Kind::SidecarCrash { sidecar, .. } if sidecar == index) {
            world.sleep_until(fault.during.start).await;
            // From here on nothing of it reaches the store or a client, whatever its destructors do.
            let sidecar = world.sidecars.lock().unwrap()[index].take();
            sidecar.unwrap().killed.cancel();
            world.sleep_until(fault.during.end).await;
            start(&world, index).await;
        }
    }
}
