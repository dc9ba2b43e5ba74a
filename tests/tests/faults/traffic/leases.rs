//! Bare gRPC lease calls, each sent once, so that no retry hides what a sidecar answered.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use leasegate_proto::v1::lease_service_client::LeaseServiceClient;
use leasegate_proto::{reason, to_wire, v1};
use tonic::Status;
use tonic::transport::{Channel, Endpoint};
use tonic_types::StatusExt;

use super::Actor;
use crate::check::lease::{LeaseOp, Seen, TTL};
use crate::history::Call;

const TIMEOUT: Duration = Duration::from_secs(4);

/// The latest token that any caller of the resource has seen. Anyone may use it, however stale.
pub type Known = Arc<AtomicI64>;

type Stub = LeaseServiceClient<Channel>;

pub async fn call(mut actor: Actor, resource: String, known: Known) {
    let connect =
        |url: &String| Stub::new(Endpoint::from_shared(url.clone()).unwrap().connect_lazy());
    let mut stubs: Vec<_> = actor.routes.grpc.iter().map(connect).collect();
    let mut token = 1;
    while actor.goes_on().await {
        if actor.rng.u8(..4) > 0 {
            token = known.load(Ordering::Relaxed).max(1);
        }
        let holder = actor.unique();
        let hoped = match actor.rng.u8(..40) {
            0..12 => LeaseOp::Granted(Seen { holder, token: 0 }),
            12..24 => LeaseOp::Saw(None),
            24..34 => LeaseOp::Renewed(token),
            34..39 => LeaseOp::Released(token),
            _ => LeaseOp::Revoked(token),
        };
        let wait = Duration::from_millis([0, 300][actor.rng.usize(..2)]);
        let sidecar = actor.sidecar;
        let sent = actor.recorder.now();
        let answer = send(&mut stubs[sidecar], resource.clone(), hoped, wait);
        let (op, answered) = match tokio::time::timeout(TIMEOUT, answer).await {
            Ok(Ok(Some(op))) => (op, Some(actor.recorder.now())),
            Ok(Ok(None)) => continue,
            Ok(Err(status)) if surely_not_applied(&status) => {
                actor.move_on();
                continue;
            }
            _ => {
                stubs[sidecar] = connect(&actor.routes.grpc[sidecar]);
                actor.move_on();
                (hoped, None)
            }
        };
        if let LeaseOp::Granted(seen) | LeaseOp::Saw(Some(seen)) = op {
            known.fetch_max(seen.token, Ordering::Relaxed);
        }
        if let (LeaseOp::Granted(_), Some(_)) = (op, answered) {
            actor.succeeded();
        }
        let call = Call { sent, answered, op };
        actor.recorder.with(|history| {
            history
                .leases
                .entry(resource.clone())
                .or_default()
                .push(call)
        });
    }
}

/// `None` for a refusal that names no rival, which says nothing of the lease.
async fn send(
    stub: &mut Stub,
    resource: String,
    hoped: LeaseOp,
    wait: Duration,
) -> Result<Option<LeaseOp>, Status> {
    let (done, token) = match hoped {
        LeaseOp::Granted(Seen { holder, .. }) => {
            let request = v1::AcquireRequest {
                resource,
                holder: holder.to_string(),
                ttl: Some(to_wire(TTL)),
                wait: Some(to_wire(wait)),
                request_id: ["", "repeatable"][holder as usize % 2].into(),
                ..Default::default()
            };
            let reply = stub.acquire(request).await?.into_inner();
            return Ok(if reply.granted {
                Some(LeaseOp::Granted(seen(reply.lease.unwrap())))
            } else {
                reply.current.map(|rival| LeaseOp::Saw(Some(seen(rival))))
            });
        }
        LeaseOp::Saw(_) | LeaseOp::NotHeld(_) => {
            let reply = stub.check(v1::CheckRequest { resource, token: 0 }).await?;
            return Ok(Some(LeaseOp::Saw(reply.into_inner().current.map(seen))));
        }
        LeaseOp::Renewed(token) => {
            let reply = stub.renew(v1::RenewRequest { resource, token }).await?;
            (reply.into_inner().renewed, token)
        }
        LeaseOp::Released(token) => {
            let reply = stub
                .release(v1::ReleaseRequest {
                    resource,
                    token,
                    after: None,
                })
                .await?;
            (reply.into_inner().released, token)
        }
        LeaseOp::Revoked(token) => {
            let now = false;
            let reply = stub
                .revoke(v1::RevokeRequest {
                    resource,
                    token,
                    now,
                })
                .await?;
            (reply.into_inner().revoked, token)
        }
    };
    Ok(Some(if done { hoped } else { LeaseOp::NotHeld(token) }))
}

fn seen(lease: v1::Lease) -> Seen {
    Seen {
        holder: lease.holder.parse().unwrap(),
        token: lease.token,
    }
}

fn surely_not_applied(status: &Status) -> bool {
    match status
        .get_details_error_info()
        .map(|info| info.reason)
        .as_deref()
    {
        Some(reason::UNAVAILABLE | reason::OVERLOADED) => true,
        Some(reason::OUTCOME_UNKNOWN) | None => false,
        Some(_) => panic!("no fault explains {status:?}"),
    }
}
