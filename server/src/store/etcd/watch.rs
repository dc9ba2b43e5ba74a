//! A watch that moves from member to member without a gap or a repeat.

use std::sync::Arc;

use etcd_client::WatchOptions;
use futures::StreamExt;
use tokio::sync::mpsc::{self, error::TrySendError};
use tokio::time::sleep;
use tokio_stream::wrappers::ReceiverStream;

use super::Link;
use super::cluster::{RETRY_PAUSE, Session};
use super::fault::Fault;
use crate::store::{Changes, Event, KeyRange, Revision, StoreError};

const BUFFERED_ITEMS: usize = 256;

type Item = Result<Vec<Event>, StoreError>;

struct Follower {
    link: Arc<Link>,
    range: KeyRange,
    next: Revision,
    reader: mpsc::Sender<Item>,
}

pub fn watch(link: Arc<Link>, range: KeyRange, from: Revision) -> Changes {
    if range.start >= range.end {
        return futures::stream::pending().boxed();
    }
    let (reader, items) = mpsc::channel(BUFFERED_ITEMS);
    let mut follower = Follower {
        link,
        range,
        next: from.max(2),
        reader: reader.clone(),
    };
    tokio::spawn(async move {
        tokio::select! {
            biased;
            () = reader.closed() => {}
            error = follower.run() => drop(reader.send(Err(error)).await),
        }
    });
    ReceiverStream::new(items).boxed()
}

impl Follower {
    async fn run(&mut self) -> StoreError {
        loop {
            let session = match self.link.cluster.session().await {
                Ok(session) => session,
                Err(error) if self.link.cluster.is_stopped() => return error,
                Err(_) => {
                    sleep(RETRY_PAUSE).await;
                    continue;
                }
            };
            let outcome = tokio::select! {
                biased;
                () = session.ended.cancelled() => continue,
                outcome = self.follow(&session) => outcome,
            };
            match outcome {
                Ok(unsent) => drop(self.reader.send(Ok(unsent)).await),
                Err(Fault::Final(error)) => return error,
                Err(fault) => {
                    tracing::debug!(member = session.url, %fault, "a watch broke off");
                    session.doubt.notify_one();
                    sleep(RETRY_PAUSE).await;
                }
            }
        }
    }

    /// Passes changes on until the reader falls behind, and gives what did not fit. The stream is
    /// then closed: left unread, it would stall every other call on its connection.
    async fn follow(&mut self, session: &Session) -> Result<Vec<Event>, Fault> {
        let cluster = &self.link.cluster;
        // From one revision earlier: older versions of etcd silently leave out the
        // deletes of the very revision at which they were compacted.
        let options = WatchOptions::new()
            .with_range(cluster.wire.key(&self.range.end))
            .with_start_revision(self.next - 1);
        let client = session.connection.client.watch_client();
        let mut client = client.max_decoding_message_size(usize::MAX);
        let start = cluster.wire.key(&self.range.start);
        let mut stream = client.watch(start, Some(options)).await?;
        while let Some(response) = stream.message().await? {
            if response.compact_revision() > 0 {
                return Err(Fault::Final(StoreError::Compacted));
            }
            if response.canceled() {
                return Err(Fault::NotApplied(response.cancel_reason().into()));
            }
            let events = response.events().iter();
            let events = events.filter_map(|event| cluster.wire.event(event));
            let events: Vec<_> = events.filter(|e| e.revision() >= self.next).collect();
            let Some(last) = events.last() else { continue };
            cluster.saw(last.revision());
            self.next = last.revision() + 1;
            if let Err(TrySendError::Full(Ok(unsent))) = self.reader.try_send(Ok(events)) {
                return Ok(unsent);
            }
        }
        Err(Fault::NotApplied("etcd ended the stream".into()))
    }
}
