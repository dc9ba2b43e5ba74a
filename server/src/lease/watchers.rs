//! Watch. A stream costs the sidecar little until it is read, and what waits for slow readers is
//! bounded over all of them.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use leasegate_proto::v1::{Change, WatchRequest, WatchResponse};
use prost::Message;
use tokio::sync::Notify;

use super::summary::Summary;
use super::{Inner, Leases, limits};
use crate::error::Failure;
use crate::store::Revision;

const MAX_WATCHERS: usize = 1024;
/// Events that a watcher may fall behind by.
const BACKLOG: usize = 16_384;
/// What all watchers together may fall behind by.
const BACKLOG_BYTES: usize = 64 << 20;
/// Resources listed in one hold of the lock, which every call needs.
const CHUNK: usize = 32;

/// Adds to a total for as long as it lives.
pub(super) struct Weight(Arc<AtomicUsize>, usize);

impl Weight {
    pub fn new(total: &Arc<AtomicUsize>, amount: usize) -> Self {
        total.fetch_add(amount, Ordering::Relaxed);
        Self(total.clone(), amount)
    }
}

impl Drop for Weight {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

/// Shared by the watchers that have yet to read it.
struct Event(WatchResponse, Weight);

struct Watcher {
    prefix: String,
    /// It begins with the leases that the mirror had at this revision.
    since: Revision,
    unread: Mutex<Unread>,
    news: Notify,
}

#[derive(Default)]
struct Unread {
    /// The last resource that has been listed.
    listed: Option<Arc<str>>,
    is_synced: bool,
    /// Leases that it begins with, but that ended before they were listed.
    owed: VecDeque<Arc<Event>>,
    changes: VecDeque<Arc<Event>>,
    bytes: usize,
    ended: Option<Failure>,
}

#[derive(Default)]
pub(super) struct Watchers {
    all: Vec<Weak<Watcher>>,
    bytes: Arc<AtomicUsize>,
    /// Backlogs that have been given up, and are still to be freed.
    freeing: Arc<AtomicUsize>,
    /// What the summaries of shared leases remember.
    summarised: Arc<AtomicUsize>,
}

impl Watchers {
    fn live(&self) -> impl Iterator<Item = Arc<Watcher>> {
        self.all.iter().filter_map(Weak::upgrade)
    }

    /// `describe` is called only if someone watches the resource. `granted` is the revision of the
    /// lease concerned.
    pub fn tell(
        &mut self,
        resource: &str,
        granted: Revision,
        describe: &dyn Fn() -> WatchResponse,
    ) {
        self.all.retain(|watcher| watcher.strong_count() > 0);
        let told = Vec::from_iter(self.live().filter(|it| resource.starts_with(&it.prefix)));
        if told.is_empty() {
            return;
        }
        let share = |event: WatchResponse| {
            let bytes = size_of::<Event>() + event.encoded_len() + told.len() * size_of::<usize>();
            Arc::new(Event(event, Weight::new(&self.bytes, bytes)))
        };
        let (event, mut as_held) = (share(describe()), None);
        let ends = matches!(event.0.change(), Change::Ended | Change::Revoked);
        for watcher in &told {
            let mut unread = watcher.unread();
            if unread.ended.is_some() {
                continue;
            }
            let is_listed = unread.is_synced || unread.listed.as_deref() >= Some(resource);
            if !is_listed && ends && granted <= watcher.since {
                let change = Change::Held.into();
                let held = as_held.get_or_insert_with(|| {
                    share(WatchResponse {
                        change,
                        closed: false,
                        ..event.0.clone()
                    })
                });
                unread.bytes += held.1.1;
                unread.owed.push_back(held.clone());
            }
            unread.bytes += event.1.1;
            unread.changes.push_back(event.clone());
            let is_behind = unread.changes.len() > BACKLOG;
            drop(unread);
            match is_behind {
                true => self.end(
                    watcher,
                    Failure::overloaded(format!("the watch fell {BACKLOG} events behind")),
                ),
                false => watcher.news.notify_one(),
            }
        }
        if self.bytes.load(Ordering::Relaxed) > BACKLOG_BYTES
            && self.freeing.load(Ordering::Relaxed) == 0
        {
            self.end_the_slowest();
        }
    }

    fn end_the_slowest(&self) {
        let most = self.live().map(|it| it.unread().bytes).max().unwrap_or(0);
        for watcher in self.live().filter(|it| it.unread().bytes > most / 2) {
            let why = "the watch fell behind, and this sidecar has no more room for slow readers";
            self.end(&watcher, Failure::overloaded(why));
        }
    }

    fn end(&self, watcher: &Watcher, why: Failure) {
        let ended = Some(why);
        let backlog = std::mem::replace(
            &mut *watcher.unread(),
            Unread {
                ended,
                ..Unread::default()
            },
        );
        watcher.news.notify_one();
        // Not under the lock: many long backlogs can end at one event.
        let freeing = Weight::new(&self.freeing, 1);
        tokio::spawn(async move { drop((backlog, freeing)) });
    }
}

impl Watcher {
    fn unread(&self) -> MutexGuard<'_, Unread> {
        self.unread.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The next few events.
    async fn read(&self, inner: &Inner) -> Result<Vec<WatchResponse>, Failure> {
        loop {
            let is_synced = {
                let unread = &mut *self.unread();
                if let Some(why) = &unread.ended {
                    return Err(why.clone());
                }
                let queue = if unread.is_synced {
                    &mut unread.changes
                } else {
                    &mut unread.owed
                };
                if let Some(event) = queue.pop_front() {
                    unread.bytes -= event.1.1;
                    return Ok(vec![event.0.clone()]);
                }
                queue.shrink_to(CHUNK);
                unread.is_synced
            };
            if is_synced {
                self.news.notified().await;
            } else {
                // Many streams that start at once must leave room for renewals.
                tokio::task::yield_now().await;
                return Ok(self.list(inner));
            }
        }
    }

    fn list(&self, inner: &Inner) -> Vec<WatchResponse> {
        let (mirror, mut unread) = (&inner.state().mirror, self.unread());
        if unread.ended.is_some() || !unread.owed.is_empty() {
            return Vec::new();
        }
        let after = unread.listed.clone();
        let first = mirror.glance(&self.prefix).filter(|_| after.is_none());
        let rest = mirror.glances(Some(after.as_deref().unwrap_or(&self.prefix)));
        let under = first
            .into_iter()
            .chain(rest)
            .take_while(|it| it.name.starts_with(&self.prefix));
        let mut events = Vec::new();
        for glance in under.take(CHUNK) {
            unread.listed = Some(glance.name.clone());
            let held = glance.leases().filter(|(it, _)| it.granted <= self.since);
            events.extend(held.map(|(held, _)| WatchResponse {
                change: Change::Held.into(),
                resource: glance.name.to_string(),
                lease: Some(held.into_lease(glance.name)),
                ..Default::default()
            }));
            if events.len() >= CHUNK {
                break;
            }
        }
        if unread.listed == after {
            unread.is_synced = true;
            let change = Change::Synced.into();
            events.push(WatchResponse {
                change,
                ..Default::default()
            });
        }
        events
    }
}

impl Leases {
    /// The leases in this sidecar's mirror, then every change to it. It only ends with an error.
    pub async fn watch(
        &self,
        request: &WatchRequest,
    ) -> Result<BoxStream<'static, Result<WatchResponse, Failure>>, Failure> {
        let prefix = &request.prefix;
        limits::text("prefix", prefix)?;
        // Without this, a sidecar that has lost its store would pass off old leases as current.
        self.probe().await?;
        let watching = Some((self.0.clone(), self.add_watcher(prefix)?));
        let reads = stream::unfold(watching, async |watching| {
            let (inner, watcher) = watching?;
            Some(match watcher.read(&inner).await {
                Ok(events) => (
                    Vec::from_iter(events.into_iter().map(Ok)),
                    Some((inner, watcher)),
                ),
                Err(why) => (vec![Err(why)], None),
            })
        });
        let events = reads.flat_map(stream::iter);
        if request.each_holder {
            return Ok(events.boxed());
        }
        let mut summary = Summary::new(self.0.state().subscribers.watchers.summarised.clone());
        let pass = move |event| std::future::ready(summary.pass(event));
        Ok(events.try_filter_map(pass).boxed())
    }

    fn add_watcher(&self, prefix: &str) -> Result<Arc<Watcher>, Failure> {
        let state = &mut *self.0.state();
        let watchers = &mut state.subscribers.watchers;
        watchers.all.retain(|watcher| watcher.strong_count() > 0);
        if self.0.draining.is_cancelled() {
            return Err(Failure::stopping());
        }
        if watchers.all.len() >= MAX_WATCHERS {
            let message = format!("this sidecar has reached its limit of {MAX_WATCHERS} watches");
            return Err(Failure::overloaded(message));
        }
        let watcher = Arc::new(Watcher {
            prefix: prefix.into(),
            since: state.mirror.revision(),
            unread: Mutex::default(),
            news: Notify::new(),
        });
        watchers.all.push(Arc::downgrade(&watcher));
        Ok(watcher)
    }

    /// Ends every watch, so that its reader starts again, on another sidecar if it can.
    pub fn end_watches(&self, why: &Failure) {
        let watchers = &self.0.state().subscribers.watchers;
        watchers
            .live()
            .for_each(|it| watchers.end(&it, why.clone()));
    }
}
