//! The gRPC face of the lease service.

use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use leasegate_client::transport::{Call, Reply};
use leasegate_proto::v1::lease_service_server::{LeaseService, LeaseServiceServer};
use leasegate_proto::v1::*;
use tonic::{Request, Response, Status, Streaming};

use super::{permissions, session};
use crate::lease::Leases;
use crate::telemetry::trace::Sent;

pub type LeaseServer = LeaseServiceServer<Leases>;

type Answer<T> = Result<Response<T>, Status>;

/// Dispatches a unary request as the `Call` of this name, and unwraps the `Reply` of the same name.
macro_rules! unary {
    ($leases:expr, $kind:ident, $request:expr) => {{
        let (headers, extensions, request) = $request.into_parts();
        let headers = headers.into_headers();
        let permissions = &**permissions::of(&extensions)?;
        let call = $leases.dispatch_remote(
            permissions,
            Call::$kind(request),
            Sent::in_headers(&headers),
        );
        match call.await? {
            Reply::$kind(reply) => Ok(Response::new(reply)),
            _ => Err(Status::internal("the reply does not match the call")),
        }
    }};
}

#[tonic::async_trait]
impl LeaseService for Leases {
    type WatchStream = BoxStream<'static, Result<WatchResponse, Status>>;
    type SessionStream = BoxStream<'static, Result<SessionResponse, Status>>;

    async fn acquire(&self, request: Request<AcquireRequest>) -> Answer<AcquireResponse> {
        unary!(self, Acquire, request)
    }

    async fn acquire_all(&self, request: Request<AcquireAllRequest>) -> Answer<AcquireAllResponse> {
        unary!(self, AcquireAll, request)
    }

    async fn renew(&self, request: Request<RenewRequest>) -> Answer<RenewResponse> {
        unary!(self, Renew, request)
    }

    async fn check(&self, request: Request<CheckRequest>) -> Answer<CheckResponse> {
        unary!(self, Check, request)
    }

    async fn release(&self, request: Request<ReleaseRequest>) -> Answer<ReleaseResponse> {
        unary!(self, Release, request)
    }

    async fn withdraw(&self, request: Request<WithdrawRequest>) -> Answer<WithdrawResponse> {
        unary!(self, Withdraw, request)
    }

    async fn revoke(&self, request: Request<RevokeRequest>) -> Answer<RevokeResponse> {
        unary!(self, Revoke, request)
    }

    async fn list(&self, request: Request<ListRequest>) -> Answer<ListResponse> {
        unary!(self, List, request)
    }

    async fn watch(&self, request: Request<WatchRequest>) -> Answer<Self::WatchStream> {
        let permissions = permissions::of(request.extensions())?;
        let events = permissions.watch(self, request.get_ref()).await?;
        Ok(Response::new(events.map_err(Status::from).boxed()))
    }

    async fn session(
        &self,
        request: Request<Streaming<SessionRequest>>,
    ) -> Answer<Self::SessionStream> {
        Ok(Response::new(session::start(
            self.clone(),
            permissions::of(request.extensions())?.clone(),
            request.into_inner(),
        )?))
    }
}
