//! Keeps one working member chosen. etcd-client would spread calls over dead members too.
//!
//! A member works if it answers a linearizable read, so one that is frozen, cut off from its
//! peers or behind a silent network is left as surely as one that is dead.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use etcd_client::{Client, Compare, CompareOp, Txn};
use futures::FutureExt;
use futures::future::select_all;
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::cluster::{Cluster, RETRY_PAUSE, Session, State, Stop};
use super::fault::Fault;
use super::member::{Connection, Member};
use crate::store::FORMAT;

const PROBE_INTERVAL: Duration = Duration::from_millis(500);
/// A member that takes longer gets no new calls, and the others are tried.
const SLOW: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// Between rounds with a member, the pause grows to this.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub fn searching(members: &[Member]) -> State {
    State::Searching {
        since: Instant::now(),
        faults: members.iter().map(|m| (m.url.clone(), None)).collect(),
    }
}

pub async fn supervise(cluster: Arc<Cluster>, members: Vec<Member>) {
    let mut states = cluster.state.subscribe();
    let stopped = states.wait_for(|state| matches!(state, State::Stopped(_)));
    let serve = async {
        let mut session = search(&cluster, &members).await;
        loop {
            tracing::info!(member = session.url, term = session.term, "using etcd");
            cluster.enter(State::Serving(session.clone()));
            let _ends = session.ended.clone().drop_guard();
            session = keep(&cluster, &members, &session).await;
        }
    };
    tokio::select! {
        biased;
        _ = stopped.map(drop) => {}
        () = serve => {}
    }
    let stopped = cluster.state.borrow().clone();
    match stopped {
        State::Stopped(Stop::RevisionFell { from, .. }) => {
            super::bar::until_barred(&cluster, &members, from).await;
        }
        // A new process could not tell either, and would serve whichever cluster answered first.
        State::Stopped(Stop::OtherCluster { .. }) => return,
        _ => {}
    }
    cluster.restart_is_safe.store(true, Ordering::Relaxed);
}

/// Probes the session's member until another session has to take over, and gives that one.
async fn keep(cluster: &Cluster, members: &[Member], session: &Arc<Session>) -> Arc<Session> {
    loop {
        let _ = timeout(PROBE_INTERVAL, session.doubt.notified()).await;
        let mut probe = probe(cluster, &session.connection.client).boxed();
        let term = match timeout(SLOW, &mut probe).await {
            Ok(Ok(probed)) => probed.term,
            Ok(Err(fault)) => {
                tracing::warn!(member = session.url, %fault, "lost etcd; trying every member");
                cluster.enter(searching(members));
                return search(cluster, members).await;
            }
            // If it was only busy, the calls that it has are left to finish.
            Err(_) => {
                tracing::warn!(member = session.url, "etcd is slow; trying every member");
                cluster.enter(searching(members));
                tokio::select! {
                    biased;
                    Ok(probed) = probe => {
                        cluster.enter(State::Serving(session.clone()));
                        probed.term
                    }
                    found = search(cluster, members) => return found,
                }
            }
        };
        // What was forwarded to the old leader may never be answered.
        if term != session.term {
            return new_session(session.connection.clone(), term);
        }
    }
}

async fn search(cluster: &Cluster, members: &[Member]) -> Arc<Session> {
    let tries = members.iter().enumerate();
    let tries = tries.map(|(index, member)| reach(cluster, member, index).boxed());
    select_all(tries).await.0
}

async fn reach(cluster: &Cluster, member: &Member, index: usize) -> Arc<Session> {
    let mut pause = RETRY_PAUSE / 2;
    loop {
        let through = async |address| {
            let connection = member.connect(address).await?;
            let term = probe(cluster, &connection.client).await?.term;
            Ok::<_, Fault>(new_session(connection.into(), term))
        };
        let attempt = timeout(PROBE_TIMEOUT, async {
            // By name too, which a proxy in front of etcd may go by.
            let ways = [None]
                .into_iter()
                .chain(member.addresses().await.into_iter().map(Some));
            let mut tries = FuturesUnordered::from_iter(ways.map(through));
            let mut worst = None;
            while let Some(tried) = tries.next().await {
                match tried {
                    Ok(session) => return Ok(session),
                    Err(fault) if !matches!(worst, Some(Fault::Denied(_))) => worst = Some(fault),
                    Err(_) => {}
                }
            }
            Err(worst.unwrap_or(Fault::NotApplied("it has no address".into())))
        });
        let fault = match attempt.await {
            Ok(Ok(session)) => return session,
            Ok(Err(fault)) => fault,
            Err(_) => Fault::NotApplied(format!("no answer within {PROBE_TIMEOUT:?}")),
        };
        cluster.state.send_modify(|state| {
            if let State::Searching { faults, .. } = state {
                faults[index].1 = Some(fault);
            }
        });
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause.mul_f32(1.2));
    }
}

pub struct Probed {
    term: u64,
    pub format: i64,
}

/// Reads the format key, writing it if it is missing.
pub async fn probe(cluster: &Cluster, client: &Client) -> Result<Probed, Fault> {
    let mut kv = client.kv_client();
    let key = cluster.wire.format_key();
    loop {
        let (floor, known) = (cluster.floor(), cluster.known_format());
        let read = kv.get(key.clone(), None).await?;
        cluster.vet(read.header(), floor)?;
        match read.kvs().first() {
            Some(entry) => {
                return Ok(Probed {
                    term: read.header().map_or(0, |header| header.raft_term()),
                    format: cluster.vet_format(entry.value(), known)?,
                });
            }
            None => {
                let absent = Compare::create_revision(key.clone(), CompareOp::Equal, 0);
                // Deleting the key must not upgrade the store.
                let put = cluster.wire.put_format(known.unwrap_or(FORMAT));
                kv.txn(Txn::new().when([absent]).and_then([put])).await?;
            }
        }
    }
}

fn new_session(connection: Arc<Connection>, term: u64) -> Arc<Session> {
    Arc::new(Session {
        url: connection.member.url.clone(),
        connection,
        term,
        ended: CancellationToken::new(),
        doubt: Notify::new(),
    })
}
