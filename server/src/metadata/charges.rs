//! How many bytes each bearer token with a quota has stored, over all sidecars.
//!
//! A charge is a key that comes with its version and is collected with it, so no count can drift.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::{Error, keys};
use crate::quota::{Quota, Quotas};
use crate::store::{Event, Revision, SharedStore, StoreError};

const PAGE: usize = 2000;
const RETRY: Duration = Duration::from_millis(500);
/// How long a write waits for the count to be made, or to catch up with it.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Book {
    /// 0 until the charges have been listed.
    revision: Revision,
    stored: HashMap<String, u64>,
    /// For this sidecar's writes that are under way.
    reserved: HashMap<String, u64>,
}

#[derive(Default)]
pub(super) struct Charges {
    book: Arc<watch::Sender<Book>>,
    /// Started by the first write that needs it.
    follower: OnceLock<AbortOnDropHandle<()>>,
}

pub(super) struct Reserved<'a> {
    book: &'a watch::Sender<Book>,
    owner: &'a str,
    bytes: u64,
}

impl Charges {
    pub async fn reserve<'a>(
        &'a self,
        store: &SharedStore,
        quotas: &'a Quotas,
        bytes: u64,
    ) -> Result<Reserved<'a>, Error> {
        let start =
            || AbortOnDropHandle::new(tokio::spawn(follow(store.clone(), self.book.clone())));
        self.follower.get_or_init(start);
        if !reaches(&self.book, 1).await {
            return Err(
                StoreError::Unavailable("the stored bytes are still being counted".into()).into(),
            );
        }
        let (book, owner, mut checked) = (&*self.book, &quotas.owner, Ok(()));
        book.send_if_modified(|book| {
            let stored = book.stored.get(owner).copied().unwrap_or(0);
            let reserved = book.reserved.entry(owner.clone()).or_default();
            checked = quotas.check(Quota::Metadata, stored + *reserved + bytes);
            *reserved += if checked.is_ok() { bytes } else { 0 };
            false
        });
        checked.map_err(Error::OverQuota)?;
        Ok(Reserved { book, owner, bytes })
    }
}

impl Reserved<'_> {
    /// Keeps the bytes reserved until the write at this revision has been counted.
    pub async fn until_counted(self, revision: Revision) {
        reaches(self.book, revision).await;
    }
}

impl Drop for Reserved<'_> {
    fn drop(&mut self) {
        self.book.send_if_modified(|book| {
            if let Some(reserved) = book.reserved.get_mut(self.owner) {
                *reserved -= self.bytes;
            }
            false
        });
    }
}

async fn reaches(book: &watch::Sender<Book>, revision: Revision) -> bool {
    let mut book = book.subscribe();
    let reached = timeout(PATIENCE, book.wait_for(|book| book.revision >= revision));
    matches!(reached.await, Ok(Ok(_)))
}

fn count(stored: &mut HashMap<String, u64>, key: &[u8], is_new: bool) {
    if let Some((owner, bytes)) = keys::charge_in(key) {
        let sum = stored.entry(owner.into()).or_default();
        *sum = if is_new {
            sum.saturating_add(bytes)
        } else {
            sum.saturating_sub(bytes)
        };
    }
}

async fn follow(store: SharedStore, book: Arc<watch::Sender<Book>>) {
    loop {
        if let Err(error) = list_and_watch(&store, &book).await {
            tracing::debug!(%error, "counting the stored bytes again");
        }
        tokio::time::sleep(RETRY).await;
    }
}

async fn list_and_watch(store: &SharedStore, book: &watch::Sender<Book>) -> Result<(), StoreError> {
    let (all, mut stored) = (keys::charges(None), HashMap::new());
    let mut page = store.range(all.clone(), PAGE, None).await?;
    loop {
        page.entries
            .iter()
            .for_each(|it| count(&mut stored, &it.key, true));
        let Some(last) = page.entries.last().filter(|_| page.more) else {
            break;
        };
        page = store
            .range(all.after(&last.key), PAGE, Some(page.revision))
            .await?;
    }
    let report = |book: &Book| {
        (book.stored.iter()).for_each(|(owner, bytes)| Quota::Metadata.report_use(owner, *bytes));
    };
    book.send_modify(|book| {
        book.stored.values_mut().for_each(|bytes| *bytes = 0);
        book.stored.extend(stored);
        book.revision = page.revision;
        report(book);
    });
    let mut changes = store.watch(all, page.revision + 1);
    while let Some(events) = changes.next().await.transpose()? {
        book.send_modify(|book| {
            for event in &events {
                count(
                    &mut book.stored,
                    event.key(),
                    matches!(event, Event::Put(_)),
                );
                book.revision = event.revision();
            }
            report(book);
        });
    }
    Ok(())
}
