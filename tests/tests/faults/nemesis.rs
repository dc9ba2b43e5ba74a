//! Deals out faults. etcd, the sidecars and the Iceberg catalog have a deck each, so their faults overlap.

use std::time::{Duration, Instant};

use fastrand::Rng;
use leasegate_tests::etcd::Etcd;
use leasegate_tests::process::eventually;
use leasegate_tests::proxy::Proxy;

use crate::cluster::{Cluster, SIZE, Zone};
use crate::history::Recorder;
use crate::pause;

#[derive(Debug, Clone, Copy)]
enum Fault {
    KillLeader,
    FreezeLeader,
    IsolateLeader,
    FreezeFollower,
    IsolateFollower,
    MoveLeader,
    /// One is removed from the cluster, and comes back with no data and a new id.
    ReplaceMember,
    KillEtcd,
    KillSidecar,
    FreezeSidecar,
    /// Between a sidecar and all of etcd, which is compacted meanwhile.
    SidecarToEtcd(Link),
    /// Between a zone's clients and every sidecar.
    ZoneToSidecars(Link),
    /// See [`flicker`]. Between every sidecar and etcd.
    FlickerToEtcd,
    /// Between every client and the sidecars.
    FlickerToSidecars,
    FreezeIceberg,
    /// Between a sidecar and the Iceberg catalog.
    SidecarToIceberg(Link),
    /// Between every sidecar and the Iceberg catalog.
    FlickerToIceberg,
}

#[derive(Debug, Clone, Copy)]
enum Link {
    DropSilently,
    LoseReplies,
    Delay,
    Cut,
}

const ETCD_DECK: &[Fault] = &[
    Fault::KillLeader,
    Fault::FreezeLeader,
    Fault::IsolateLeader,
    Fault::FreezeFollower,
    Fault::IsolateFollower,
    Fault::MoveLeader,
    Fault::ReplaceMember,
    Fault::KillEtcd,
    Fault::FlickerToEtcd,
    Fault::FlickerToEtcd,
];

const SIDECAR_DECK: &[Fault] = &[
    Fault::KillSidecar,
    Fault::FreezeSidecar,
    Fault::SidecarToEtcd(Link::DropSilently),
    Fault::SidecarToEtcd(Link::LoseReplies),
    Fault::SidecarToEtcd(Link::Delay),
    Fault::SidecarToEtcd(Link::Cut),
    Fault::ZoneToSidecars(Link::DropSilently),
    Fault::ZoneToSidecars(Link::LoseReplies),
    Fault::ZoneToSidecars(Link::Delay),
    Fault::FlickerToSidecars,
];

const ICEBERG_DECK: &[Fault] = &[
    Fault::FreezeIceberg,
    Fault::SidecarToIceberg(Link::DropSilently),
    Fault::SidecarToIceberg(Link::LoseReplies),
    Fault::SidecarToIceberg(Link::Delay),
    Fault::FlickerToIceberg,
    Fault::FlickerToIceberg,
];

/// Goes on for `length`, and at least until every fault has been dealt once. All is healed after.
pub async fn run(cluster: &Cluster, recorder: &Recorder, length: Duration, rng: &mut Rng) {
    let play = async |deck: &[Fault], mut rng: Rng| {
        let mut deck = deck.to_vec();
        for dealt in 0.. {
            if dealt >= deck.len() && recorder.now() >= length {
                break;
            }
            if dealt % deck.len() == 0 {
                rng.shuffle(&mut deck);
            }
            pause(&mut rng, 400..1600).await;
            inflict(cluster, recorder, deck[dealt % deck.len()], &mut rng).await;
        }
    };
    tokio::join!(
        play(ETCD_DECK, rng.fork()),
        play(SIDECAR_DECK, rng.fork()),
        play(ICEBERG_DECK, rng.fork())
    );
}

async fn inflict(cluster: &Cluster, recorder: &Recorder, fault: Fault, rng: &mut Rng) {
    let etcd = &cluster.etcd;
    let (any, other) = (rng.usize(..SIZE), rng.usize(1..SIZE));
    let target = match fault {
        Fault::KillLeader | Fault::FreezeLeader | Fault::IsolateLeader | Fault::MoveLeader => {
            etcd.leader().await
        }
        Fault::FreezeFollower | Fault::IsolateFollower => (etcd.leader().await + other) % SIZE,
        Fault::ZoneToSidecars(_) => any % cluster.zones.len(),
        _ => any,
    };
    // Mostly longer than the traffic's TTLs and etcd's election timeout.
    let length = Duration::from_millis(rng.u64(800..3500));
    recorder.fault(format!("{fault:?} on {target} for {length:?}"));
    let lasts = tokio::time::sleep(length);
    match fault {
        Fault::KillLeader => {
            etcd.kill(target);
            lasts.await;
            etcd.restart(target).await;
        }
        Fault::FreezeLeader | Fault::FreezeFollower => {
            etcd.freeze(target);
            lasts.await;
            etcd.thaw(target);
        }
        Fault::IsolateLeader | Fault::IsolateFollower => {
            etcd.isolate(target);
            lasts.await;
            etcd.end_isolation();
        }
        Fault::MoveLeader => {
            let transfer = async {
                let mut heir = etcd.client((target + other) % SIZE).await;
                let heir = heir.status().await.ok()?.header()?.member_id();
                etcd.client(target).await.move_leader(heir).await.ok()
            };
            // It fails if an election gets in first, which is a leader change too.
            let _ = tokio::time::timeout(length, transfer).await;
        }
        Fault::ReplaceMember => replace_member(etcd, target, (target + other) % SIZE).await,
        Fault::KillEtcd => {
            etcd.kill_all();
            lasts.await;
            etcd.restart_all().await;
        }
        Fault::FlickerToEtcd => {
            flicker(cluster.to_etcd.iter().flatten().collect(), length, rng).await
        }
        Fault::FlickerToSidecars => {
            flicker(
                cluster.zones.iter().flat_map(Zone::links).collect(),
                length,
                rng,
            )
            .await
        }
        Fault::FlickerToIceberg => flicker(cluster.to_iceberg.iter().collect(), length, rng).await,
        Fault::FreezeIceberg => {
            cluster.iceberg.process.freeze();
            lasts.await;
            cluster.iceberg.process.thaw();
        }
        Fault::SidecarToIceberg(link) => {
            let proxy = &cluster.to_iceberg[target];
            link.spoil([proxy].into_iter());
            lasts.await;
            // A commit that was swallowed would keep its turn for most of a short run.
            if let Link::DropSilently = link {
                proxy.cut();
            }
            proxy.heal();
        }
        Fault::KillSidecar => {
            let sidecar = &cluster.sidecars[target];
            assert_eq!(sidecar.process().status(), None, "it had ended by itself");
            sidecar.kill();
            lasts.await;
            sidecar.restart().await;
        }
        Fault::FreezeSidecar => {
            cluster.sidecars[target].freeze();
            lasts.await;
            cluster.sidecars[target].thaw();
        }
        Fault::SidecarToEtcd(link) => {
            link.spoil(cluster.to_etcd[target].iter());
            lasts.await;
            // The other deck may have etcd down just now.
            let _ = tokio::time::timeout(Duration::from_millis(300), compact(cluster, any)).await;
            cluster.to_etcd[target].iter().for_each(Proxy::heal);
        }
        Fault::ZoneToSidecars(link) => {
            link.spoil(cluster.zones[target].links());
            lasts.await;
            cluster.zones[target].links().for_each(Proxy::heal);
        }
    }
}

/// etcd refuses each step until its members have been in touch for some seconds, and an answer may
/// be lost to an election. So each is repeated until the list of members shows it.
async fn replace_member(etcd: &Etcd, member: usize, through: usize) {
    let peer = etcd.peer_url(member);
    let step = async |adds: bool| {
        let mut client = etcd.client(through).await;
        client.get("any", None).await.ok()?;
        let list = client.member_list().await.ok()?;
        match (
            list.members()
                .iter()
                .find(|it| it.peer_urls().contains(&peer)),
            adds,
        ) {
            (None, false) | (Some(_), true) => Some(()),
            (Some(old), false) => client.member_remove(old.id()).await.ok().map(drop),
            (None, true) => client.member_add([peer.clone()], None).await.ok().map(drop),
        }
    };
    eventually("the member to be removed", async || step(false).await).await;
    etcd.lose(member);
    eventually("the member to be added", async || step(true).await).await;
    // It asks any of the others who the members are.
    for other in (0..SIZE).filter(|other| *other != member) {
        etcd.wait_until_serving(other).await;
    }
    etcd.restart(member).await;
}

/// Loses replies for a moment and then resets the connections, again and again. A long fault
/// catches few writes in flight, since everyone soon waits; this leaves many landed but in doubt.
async fn flicker(links: Vec<&Proxy>, length: Duration, rng: &mut Rng) {
    let start = Instant::now();
    while start.elapsed() < length {
        links.iter().for_each(|link| link.lose_replies());
        pause(rng, 30..90).await;
        links.iter().for_each(|link| link.cut());
        links.iter().for_each(|link| link.heal());
        pause(rng, 150..400).await;
    }
}

async fn compact(cluster: &Cluster, member: usize) -> Option<()> {
    let mut client = cluster.etcd.client(member).await;
    let revision = client.get("any", None).await.ok()?.header()?.revision();
    client.compact(revision, None).await.ok().map(drop)
}

impl Link {
    fn spoil<'a>(self, proxies: impl Iterator<Item = &'a Proxy>) {
        proxies.for_each(match self {
            Self::DropSilently => Proxy::drop_silently,
            Self::LoseReplies => Proxy::lose_replies,
            Self::Delay => Proxy::stall,
            Self::Cut => Proxy::cut,
        });
    }
}
