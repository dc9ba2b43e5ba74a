//! `LeaseService`. Unary calls, the Session stream and the in-process client all go through
//! [`Leases::dispatch_from`].

mod acquire;
mod grpc;
mod permissions;
mod session;

use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use leasegate_client::Client;
use leasegate_client::transport::{Call, Reply, Transport};
use leasegate_proto::{to_wire, v1};
use tracing::Instrument;

pub use self::grpc::LeaseServer;
pub use self::permissions::Permissions;
use super::observe::Observed;
use super::{Leases, limits};
use crate::error::Failure;
use crate::quota::Quotas;
use crate::telemetry::trace::Sent;

impl Leases {
    /// An SDK client that calls this service directly.
    pub fn client(&self) -> Client {
        Client::over(vec![Arc::new(self.clone())], self.0.clock)
    }

    /// Answers a call from inside this process.
    pub async fn dispatch(&self, call: Call) -> Result<Reply, Failure> {
        self.dispatch_from(call, None, None).await
    }

    /// Answers a call. `sent` is a remote caller's trace context.
    pub fn dispatch_from<'a>(
        &'a self,
        call: Call,
        sent: Option<Sent<'_>>,
        quotas: Option<&'a Quotas>,
    ) -> impl Future<Output = Result<Reply, Failure>> + use<'a> {
        let observed = Observed::begin(self, &call, sent);
        self.answer(call, quotas)
            .instrument(observed.span.clone())
            .inspect(|reply| observed.end(reply))
    }

    async fn answer(&self, call: Call, quotas: Option<&Quotas>) -> Result<Reply, Failure> {
        Ok(match call {
            // Boxed, or every renewal's future would be as large as an Acquire's.
            Call::Acquire(request) => {
                Reply::Acquire(Box::pin(self.answer_acquire(request, quotas)).await?)
            }
            Call::AcquireAll(request) => {
                Reply::AcquireAll(Box::pin(self.answer_acquire_all(request, quotas)).await?)
            }
            Call::Renew(request) => {
                let renewed = self.renew(&request.resource, request.token).await?;
                Reply::Renew(v1::RenewResponse {
                    renewed: renewed.is_some(),
                    valid_for: renewed.map(|renewed| to_wire(renewed.ttl)),
                })
            }
            Call::Check(v1::CheckRequest { resource, token }) => {
                if token < 0 {
                    let message = format!("token is {token}: it must be at least 1, or 0 for any");
                    return Err(Failure::invalid(message));
                }
                let current = self.check_in_company(&resource, token).await?;
                Reply::Check(v1::CheckResponse {
                    held: current
                        .as_ref()
                        .is_some_and(|held| token == 0 || token == held.token),
                    current: current.map(|held| held.into_lease(&resource)),
                })
            }
            Call::Release(request) => {
                let (resource, token) = (&request.resource, request.token);
                let rest = limits::rest(&request)?;
                let released = match rest {
                    Some(rest) => Box::pin(self.release_after(resource, token, rest)).await?,
                    None => self.release(resource, token, None).await?,
                };
                let kept = released && rest.is_some();
                Reply::Release(v1::ReleaseResponse { released, kept })
            }
            Call::Withdraw(v1::WithdrawRequest {
                resource,
                holder,
                request_id,
            }) => {
                let withdrawn = Box::pin(self.withdraw(&resource, &holder, &request_id)).await?;
                Reply::Withdraw(v1::WithdrawResponse { withdrawn })
            }
            Call::Revoke(v1::RevokeRequest {
                resource,
                token,
                now,
            }) => {
                let closed_for = Box::pin(self.revoke(&resource, token, now)).await?;
                Reply::Revoke(v1::RevokeResponse {
                    revoked: closed_for.is_some(),
                    closed_for: Some(to_wire(closed_for.unwrap_or_default())),
                })
            }
            Call::List(request) => Reply::List(Box::pin(self.list(&request)).await?),
            Call::Cancel(_) => return Err(Failure::invalid("cancel is only for a Session")),
        })
    }

    /// A caller in this process has no other sidecar to move to. Told of a drain, it would try this
    /// one again and again, and so keep a place that it can never claim.
    async fn acquire_locally(&self, request: v1::AcquireRequest) -> Result<Reply, Failure> {
        match self.dispatch(Call::Acquire(request.clone())).await {
            Err(failure) if self.0.draining.is_cancelled() => {
                match (self.withdraw(&request.resource, &request.holder, &request.request_id)).await
                {
                    Ok(_) => Ok(Reply::Acquire(v1::AcquireResponse::default())),
                    Err(_) if failure.is_unknown() => Err(failure),
                    Err(unwithdrawn) => Err(unwithdrawn),
                }
            }
            reply => reply,
        }
    }
}

#[async_trait]
impl Transport for Leases {
    fn name(&self) -> &str {
        "this sidecar"
    }

    async fn call(&self, call: Call) -> Result<Reply, leasegate_client::Error> {
        let reply = match call {
            Call::Acquire(request) => self.acquire_locally(request).await,
            call => self.dispatch(call).await,
        };
        Ok(reply.unwrap_or_else(|failure| Reply::Failure(failure.into())))
    }
}
