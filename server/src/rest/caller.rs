//! Work on a request, which goes on when its caller has left.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::OptionFuture;
use http::request::Parts;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::RestError;
use crate::lease::Permissions;
use crate::store;

pub struct Caller(Option<Arc<dyn Permissions>>);

impl Caller {
    /// The caller's token may have ended while it sent the body.
    pub fn still_admitted(request: &Parts) -> Result<Self, RestError> {
        let permissions = request.extensions.get::<Arc<dyn Permissions>>();
        match permissions.and_then(|it| it.dismissed().now_or_never()) {
            Some(why) => Err(RestError::unavailable(why.message)),
            None => Ok(Self(permissions.cloned())),
        }
    }

    /// A disconnect drops this future. The work goes on in its own task, and is only told by `gone`.
    pub async fn outlasted_by<T: Send + 'static>(
        self,
        gone: CancellationToken,
        work: impl Future<Output = Result<T, RestError>> + Send + 'static,
    ) -> Result<T, RestError> {
        let tell = gone.drop_guard();
        let mut work = tokio::spawn(store::Caller::current().run(work.in_current_span()));
        let dismissed = OptionFuture::from(self.0.as_ref().map(|it| it.dismissed()));
        let done = tokio::select! {
            biased;
            done = &mut work => done,
            // It stops waiting for its turn, but a commit that was sent on is answered truly.
            Some(_) = dismissed => {
                drop(tell);
                work.await
            }
        };
        done.map_err(RestError::unknown)?
    }
}
