//! The latest changes, in memory: they feed watches, and reads at a past revision.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use futures::StreamExt;
use tokio::sync::Notify;

use super::apply::{Change, Table, scan};
use crate::store::{Changes, Event, KeyRange, KeyValue, Page, Revision, StoreError};

const MAX_BYTES: usize = 16 << 20;
/// A watch item takes no further revision once it has this many events.
const EVENTS_PER_ITEM: usize = 1024;

pub struct History {
    log: Mutex<Log>,
    /// Not a `watch` channel, which wakes its readers in random order.
    grown: Notify,
}

struct Log {
    /// The revision of the first commit kept. The others follow without a gap.
    first: Revision,
    commits: VecDeque<Vec<Change>>,
    bytes: usize,
}

impl Log {
    fn next(&self) -> Revision {
        self.first + self.commits.len() as Revision
    }

    fn since(&self, from: Revision) -> Result<impl Iterator<Item = &Vec<Change>>, StoreError> {
        let skip = usize::try_from(from - self.first).map_err(|_| StoreError::Compacted)?;
        Ok(self.commits.range(skip.min(self.commits.len())..))
    }

    fn forget_one(&mut self) {
        if let Some(changes) = self.commits.pop_front() {
            self.bytes -= weight(&changes);
            self.first += 1;
        }
    }
}

impl History {
    /// The history of a store that is at `revision`.
    pub fn new(revision: Revision) -> Arc<Self> {
        Arc::new(Self {
            log: Mutex::new(Log {
                first: revision + 1,
                commits: VecDeque::new(),
                bytes: 0,
            }),
            grown: Notify::new(),
        })
    }

    /// Records the next revision, if it changed anything.
    pub fn push(&self, changes: Vec<Change>) {
        if changes.is_empty() {
            return;
        }
        let mut log = self.log();
        log.bytes += weight(&changes);
        log.commits.push_back(changes);
        while log.bytes > MAX_BYTES && log.commits.len() > 1 {
            log.forget_one();
        }
        drop(log);
        self.grown.notify_waiters();
    }

    /// Catches up with a store that reached `revision` by changes that were not recorded.
    pub fn skip_to(&self, revision: Revision) {
        let mut log = self.log();
        if log.next() != revision + 1 {
            log.commits.clear();
            (log.first, log.bytes) = (revision + 1, 0);
            self.grown.notify_waiters();
        }
    }

    pub fn compact(&self, revision: Revision) -> Result<(), StoreError> {
        let mut log = self.log();
        if revision >= log.next() {
            return Err(in_the_future(revision));
        }
        while log.first <= revision {
            log.forget_one();
        }
        Ok(())
    }

    /// Reads a page from a table that is at revision `now`, undoing what came after `at`.
    pub fn page<T: Table<Error: Into<StoreError>>>(
        &self,
        (table, now): (&T, Revision),
        range: &KeyRange,
        limit: usize,
        at: Option<Revision>,
    ) -> Result<Page, StoreError> {
        let revision = at.unwrap_or(now);
        if revision > now {
            return Err(in_the_future(revision));
        }
        let mut undone = BTreeMap::<Bytes, Option<KeyValue>>::new();
        if revision < now {
            for change in self.log().since(revision + 1)?.flatten() {
                let key = change.event.key();
                if range.contains(key) && !undone.contains_key(key) {
                    undone.insert(key.clone(), change.before.clone());
                }
            }
        }
        let enough = limit.saturating_add(undone.len() + 1);
        let mut entries = scan(table, range, enough).map_err(Into::into)?;
        entries.retain(|entry| !undone.contains_key(&entry.key));
        entries.extend(undone.into_values().flatten());
        entries.sort_by(|a, b| a.key.cmp(&b.key));
        let more = entries.len() > limit;
        entries.truncate(limit);
        Ok(Page {
            entries,
            more,
            revision,
        })
    }

    pub fn watch(self: &Arc<Self>, range: KeyRange, from: Revision) -> Changes {
        // Revision 1 is the empty store, so no change is older than 2.
        let start = Some((self.clone(), range, from.max(2)));
        let items = futures::stream::unfold(start, |state| async move {
            let (history, range, mut from) = state?;
            let item = history.next_item(&range, &mut from).await;
            let state = item.is_ok().then_some((history, range, from));
            Some((item, state))
        });
        items.fuse().boxed()
    }

    async fn next_item(
        &self,
        range: &KeyRange,
        from: &mut Revision,
    ) -> Result<Vec<Event>, StoreError> {
        loop {
            let grown = self.grown.notified();
            let mut events = Vec::new();
            for changes in self.log().since(*from)? {
                let all = changes.iter().map(|change| &change.event);
                events.extend(all.filter(|event| range.contains(event.key())).cloned());
                *from += 1;
                if events.len() >= EVENTS_PER_ITEM {
                    break;
                }
            }
            if !events.is_empty() {
                return Ok(events);
            }
            grown.await;
        }
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn weight(changes: &[Change]) -> usize {
    let entry = |entry: &KeyValue| entry.key.len() + entry.value.len();
    let change = |change: &Change| {
        let after = match &change.event {
            Event::Put(put) => entry(put),
            Event::Delete { .. } => 0,
        };
        size_of::<Change>() + after + change.before.as_ref().map_or(0, entry)
    };
    changes.iter().map(change).sum()
}

fn in_the_future(revision: Revision) -> StoreError {
    StoreError::Rejected(format!("revision {revision} is a future revision"))
}
