//! How calls reach one sidecar. The sidecar and its tests supply their own transports; this module
//! is public for them only, and changes between releases.

mod channel;
mod session;

use std::time::Duration;

use async_trait::async_trait;
use tonic::Status;

pub use channel::Channel;
pub(crate) use channel::{Dialer, Security};
pub use leasegate_proto::v1::{session_request::Call, session_response::Reply};
pub(crate) use session::Session;

use crate::Error;
use crate::metadata::wire;

/// Longer than a sidecar waits for its store, so that its own error, with the cause, arrives first.
/// The sidecar is told, and refuses in time what it is too busy to begin.
pub(crate) const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(4);

#[async_trait]
pub trait Transport: Send + Sync + 'static {
    /// How error messages name this sidecar.
    fn name(&self) -> &str;

    /// Connects, if need be. It is apart from `call` so that a failure here leaves nothing in doubt.
    async fn ready(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Makes one attempt. Dropping the future of an Acquire stops it, as a disconnect would.
    async fn call(&self, call: Call) -> Result<Reply, Error>;

    /// Makes one attempt at a metadata call. The inner result is the sidecar's.
    async fn metadata(&self, call: wire::Call) -> Result<Result<wire::Reply, Status>, Error> {
        let unserved = || Error::Invalid(format!("{} serves no metadata", self.name()));
        Ok(call.over(self.channel().ok_or_else(unserved)?).await)
    }

    /// The connection, for the other gRPC calls.
    fn channel(&self) -> Option<Channel> {
        None
    }
}
