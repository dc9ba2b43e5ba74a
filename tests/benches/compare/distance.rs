//! What a caller waits for when etcd is far away.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{io, thread};

use async_trait::async_trait;
use leasegate::cli::bench::load::Worker;
use leasegate_tests::etcd::Etcd;

use crate::paimon::Rest;
use crate::testbed::{Testbed, cyclers};

const ROUND_TRIPS_MS: [u64; 3] = [0, 2, 10];
const PAGE: usize = 100;

/// What every link adds to a round trip just now.
static ADDED_MS: AtomicU64 = AtomicU64::new(0);

/// Gives the URL of a slow link to `target`. It runs on threads, since tokio's timers count whole
/// milliseconds.
fn link_to(target: SocketAddr) -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    thread::spawn(move || -> io::Result<()> {
        loop {
            let (near, far) = (listener.accept()?.0, TcpStream::connect(target)?);
            carry(near.try_clone()?, far.try_clone()?)?;
            carry(far, near)?;
        }
    });
    Ok(url)
}

/// As on a long wire, bytes do not wait for those ahead of them to arrive.
fn carry(mut from: TcpStream, mut to: TcpStream) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (wire, arrivals) = mpsc::sync_channel::<(Instant, Vec<u8>)>(1024);
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            let due = Instant::now() + Duration::from_millis(ADDED_MS.load(Ordering::Relaxed)) / 2;
            let _ = wire.send((due, buffer[..count].into()));
        }
    });
    thread::spawn(move || {
        for (due, bytes) in arrivals {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)?;
        }
        to.shutdown(Shutdown::Write)
    });
    Ok(())
}

/// Lists a database that has one page of tables.
struct Lister(Rest);

#[async_trait]
impl Worker for Lister {
    async fn once(&mut self) -> Result<(), String> {
        let count = self.0.count_details().await;
        (count == PAGE - 1)
            .then_some(())
            .ok_or(format!("{count} tables"))
    }
}

/// The round trips are the time that the longest delay adds, in units of that delay.
async fn measure<W: Worker>(testbed: &Testbed, subject: &str, worker: impl AsyncFn(u64) -> W) {
    let mut medians = Vec::new();
    for delay in ROUND_TRIPS_MS {
        let worker = worker(delay).await;
        ADDED_MS.store(delay, Ordering::Relaxed);
        let tally = testbed.load(subject, vec![worker], Duration::ZERO).await;
        ADDED_MS.store(0, Ordering::Relaxed);
        medians.push(tally.millis_at(0.5));
        testbed.record(
            &format!("median ms at {delay} ms"),
            subject,
            tally.millis_at(0.5),
        );
    }
    let trips = (medians[2] - medians[0]) / ROUND_TRIPS_MS[2] as f64;
    testbed.record("round trips waited for", subject, trips);
}

pub async fn run(testbed: &Testbed) {
    let (etcd, warehouses) = (Etcd::start(1).await, tempfile::tempdir().unwrap());
    let link = link_to(etcd.address(0)).unwrap();
    let far = |name: &str| (testbed.sidecar().etcd(&link)).args(["--etcd-prefix", name]);
    let built_in = |name| far(name).warehouse(warehouses.path().join(name)).start();
    // The upstream is a sidecar on the embedded store, so that it is no further away.
    let upstream = testbed.sidecar().start().await;
    let fronting = far("front")
        .args(["--upstream", &upstream.http()])
        .start()
        .await;
    let (committing, listing) = (built_in("commit").await, built_in("list").await);
    let direct = Rest::of(&upstream).with_database().await;
    let own = Rest::of(&committing).with_database().await;
    let listed = Rest::of(&listing).with_database().await;
    // A full page would be followed by an empty one.
    listed.create_many(PAGE - 1, 16).await;

    for repeat in 0..testbed.options.repeats {
        for (subject, rest, turns) in [
            ("built-in catalog", &own, true),
            ("built-in catalog, without turns", &own, false),
            ("through to an upstream", &Rest::of(&fronting), true),
        ] {
            let name = |delay| format!("t{repeat}_{turns}_{delay}");
            measure(testbed, subject, async |delay| {
                rest.committer(name(delay), turns).await
            })
            .await;
        }
        measure(testbed, "a page of table details", async |_| {
            Lister(listed.clone())
        })
        .await;
        let cycler = async |_| cyclers(&[committing.client()], 1).remove(0);
        measure(testbed, "acquire and release", cycler).await;

        let subject = "that upstream directly";
        let committer = direct.committer(format!("direct{repeat}"), true).await;
        let tally = testbed.load(subject, vec![committer], Duration::ZERO).await;
        testbed.record("median ms at 0 ms", subject, tally.millis_at(0.5));
    }
}
