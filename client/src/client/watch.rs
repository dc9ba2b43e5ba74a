//! Following changes to leases.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::{Stream, StreamExt};
use leasegate_proto::v1::lease_service_client::LeaseServiceClient;
use leasegate_proto::v1::{WatchRequest, WatchResponse};
use tonic::Streaming;

use super::Client;
use crate::{Change, Error, Moment};

/// The leases held now, then [`Change::Synced`], then every change.
///
/// It ends with an error if its sidecar goes away or it is read too slowly. Changes may have been
/// missed by then: watch again, which starts from the leases held at that time.
#[derive(Debug)]
pub struct Watch(Option<Streaming<WatchResponse>>);

impl Client {
    /// Follows the resources whose names start with `prefix`. A resource's shared leases count as
    /// one: the first is shown, and is said to end only when the last has ended.
    pub async fn watch(&self, prefix: &str) -> Result<Watch, Error> {
        self.open_watch(prefix, false).await
    }

    /// Like [`watch`](Client::watch), with the events of every shared lease.
    pub async fn watch_each_holder(&self, prefix: &str) -> Result<Watch, Error> {
        self.open_watch(prefix, true).await
    }

    async fn open_watch(&self, prefix: &str, each_holder: bool) -> Result<Watch, Error> {
        let opened = self.persist(Moment::default(), |transport| async move {
            let unserved = || Error::Invalid("this transport cannot watch".into());
            let mut service = LeaseServiceClient::new(transport.channel().ok_or_else(unserved)?);
            let request = WatchRequest {
                prefix: prefix.into(),
                each_holder,
            };
            let response = service.watch(request).await;
            response.map_err(|status| Error::from_status(&status).harmless())
        });
        let response = opened.await.map_err(Error::harmless)?.value;
        Ok(Watch(Some(response.into_inner())))
    }
}

impl Stream for Watch {
    type Item = Result<Change, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        while let Some(events) = &mut self.0 {
            let error = match ready!(events.poll_next_unpin(context)) {
                Some(Ok(event)) => match Change::from_wire(event) {
                    Some(change) => return Poll::Ready(Some(Ok(change))),
                    None => continue,
                },
                Some(Err(status)) => Error::from_status(&status).harmless(),
                None => Error::Unavailable("the sidecar ended the watch".into()),
            };
            self.0 = None;
            return Poll::Ready(Some(Err(error)));
        }
        Poll::Ready(None)
    }
}
