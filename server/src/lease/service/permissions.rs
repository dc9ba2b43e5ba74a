//! What stands between a remote caller and the lease service.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use leasegate_client::transport::{Call, Reply};
use leasegate_proto::v1::{WatchRequest, WatchResponse};

use crate::error::Failure;
use crate::lease::Leases;
use crate::telemetry::trace::Sent;

/// One caller's rights. Every gRPC request must bring an `Arc<dyn Permissions>` among its extensions.
#[async_trait]
pub trait Permissions: Send + Sync {
    /// Whether the call may go straight to the service. It is asked for every call, so it must not
    /// lock or allocate.
    fn passes(&self, call: &Call) -> bool;

    /// Answers a call that did not pass: by a refusal, or by the service after a closer look.
    async fn dispatch(&self, leases: &Leases, call: Call, sent: Sent<'_>)
    -> Result<Reply, Failure>;

    async fn watch(
        &self,
        leases: &Leases,
        request: &WatchRequest,
    ) -> Result<BoxStream<'static, Result<WatchResponse, Failure>>, Failure>;

    /// Resolves when the caller's streams must end.
    async fn dismissed(&self) -> Failure;
}

pub(super) fn of(extensions: &http::Extensions) -> Result<&Arc<dyn Permissions>, Failure> {
    let astray = || Failure::unavailable("the request did not pass the gate");
    extensions.get().ok_or_else(astray)
}

impl Leases {
    /// Answers a remote caller.
    pub(super) async fn dispatch_remote(
        &self,
        permissions: &dyn Permissions,
        call: Call,
        sent: Sent<'_>,
    ) -> Result<Reply, Failure> {
        match permissions.passes(&call) {
            true => self.dispatch_from(call, Some(sent), None).await,
            false => permissions.dispatch(self, call, sent).await,
        }
    }
}
