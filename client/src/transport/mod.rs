//! How calls reach one sidecar. The sidecar and its tests supply their own transports; this module
//! is public for them only, and changes between releases.

mod channel;
mod session;

use async_trait::async_trait;
use tonic::Status;

pub use channel::Channel;
pub(crate) use channel::{Security, open};
pub use leasegate_proto::v1::{session_request::Call, session_response::Reply};
pub(crate) use session::Session;

use crate::Error;
use crate::metadata::wire;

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
