//! What the lease service reports.

use std::time::{Duration, SystemTime};

use leasegate_proto::{from_wire, v1};

use crate::Moment;

/// The right to a resource, for a while.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Lease {
    /// What is held.
    pub resource: String,
    /// Who holds it.
    pub holder: String,
    /// The fencing token. Every later lease on this resource has a higher one.
    pub token: i64,
    /// How long the lease lasts after each renewal.
    pub ttl: Duration,
    /// When it was granted, by the granting sidecar's clock. For display only.
    pub granted_at: Option<SystemTime>,
    /// A note for operators. May be empty.
    pub label: String,
    /// The W3C `traceparent` of its acquisition. Empty if that was not traced.
    pub traceparent: String,
    /// Whether others may hold the resource beside it. A shared token never fences a write.
    pub shared: bool,
    /// The most holders that a shared lease admits, itself among them, or 0 if it set no limit.
    pub limit: u32,
}

impl Lease {
    /// Describes a lease from another protocol. Give token 0 if that has no tokens.
    pub fn new(
        resource: impl Into<String>,
        holder: impl Into<String>,
        token: i64,
        ttl: Duration,
    ) -> Self {
        Self {
            resource: resource.into(),
            holder: holder.into(),
            token,
            ttl,
            granted_at: None,
            label: String::new(),
            traceparent: String::new(),
            shared: false,
            limit: 0,
        }
    }

    /// Says who has it, as in `held by "alice" with token 7`.
    pub fn describe(&self) -> String {
        let verb = if self.shared { "shared" } else { "held" };
        format!("{verb} by {:?} with token {}", self.holder, self.token)
    }

    pub(crate) fn from_wire(lease: v1::Lease) -> Self {
        Self {
            resource: lease.resource,
            holder: lease.holder,
            token: lease.token,
            ttl: from_wire(lease.ttl).unwrap_or_default(),
            granted_at: lease.granted_at.and_then(|time| time.try_into().ok()),
            label: lease.label,
            traceparent: lease.traceparent,
            shared: lease.shared,
            limit: lease.limit.unsigned_abs(),
        }
    }
}

/// A lease that nobody renews yet.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grant {
    /// The lease.
    pub lease: Lease,
    /// After [`Acquire::all`](crate::Acquire::all), the leases on the other resources.
    pub others: Vec<Lease>,
    /// When the request that last confirmed it was sent, or left its queue.
    pub sent: Moment,
    /// How long it is safe to use from `sent`, before the drift margin.
    pub valid_for: Duration,
}

impl Grant {
    /// A grant that is valid for the lease's TTL from `sent`.
    pub fn new(lease: Lease, sent: Moment) -> Self {
        let valid_for = lease.ttl;
        Self {
            lease,
            others: Vec::new(),
            sent,
            valid_for,
        }
    }

    /// Every lease of the grant.
    pub fn leases(&self) -> impl Iterator<Item = &Lease> {
        std::iter::once(&self.lease).chain(&self.others)
    }
}

/// Who held a resource at one moment. It can be outdated on arrival, so it fences nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Check {
    /// Whether the token, or with token 0 anyone, held the resource.
    pub held: bool,
    /// The resource's lease, if it had one. Of shared leases, that of the token, or else the oldest.
    pub current: Option<Lease>,
}

/// A caller in a resource's queue.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Waiter {
    /// Its name.
    pub holder: String,
    /// When it joined, by its sidecar's clock. For display only.
    pub queued_at: Option<SystemTime>,
    /// A note for operators. May be empty.
    pub label: String,
    /// Whether it asks for a shared lease.
    pub shared: bool,
}

impl Waiter {
    fn from_wire(waiter: v1::Waiter) -> Self {
        Self {
            holder: waiter.holder,
            queued_at: waiter.queued_at.and_then(|time| time.try_into().ok()),
            label: waiter.label,
            shared: waiter.shared,
        }
    }
}

/// A resource that is held, awaited or closed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resource {
    /// Its name.
    pub name: String,
    /// Its lease, if it has one. Of shared leases, the oldest.
    pub lease: Option<Lease>,
    /// How long ago the lease was granted. For display only.
    pub age: Duration,
    /// How many callers wait.
    pub waiter_count: usize,
    /// The first 100 of them, in the order in which they will be served.
    pub waiters: Vec<Waiter>,
    /// Whether a revoke blocks grants for now: all of them, or after a shared lease, exclusive ones.
    pub closed: bool,
    /// How many shared leases it has.
    pub shared_count: usize,
    /// Those leases, oldest first, as far as 1 MiB holds them.
    pub shared_leases: Vec<Lease>,
}

/// Some of the resources, all read at one moment.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// The resources.
    pub resources: Vec<Resource>,
    /// Where the next page starts, if there is one.
    pub next: Option<String>,
}

impl Page {
    pub(crate) fn from_wire(page: v1::ListResponse) -> Self {
        let resource = |resource: v1::Resource| Resource {
            name: resource.name,
            lease: resource.lease.map(Lease::from_wire),
            age: from_wire(resource.age).unwrap_or_default(),
            waiter_count: resource.waiter_count.try_into().unwrap_or_default(),
            waiters: resource
                .waiters
                .into_iter()
                .map(Waiter::from_wire)
                .collect(),
            closed: resource.closed,
            shared_count: resource.shared_count.try_into().unwrap_or_default(),
            shared_leases: resource
                .shared_leases
                .into_iter()
                .map(Lease::from_wire)
                .collect(),
        };
        Self {
            resources: page.resources.into_iter().map(resource).collect(),
            next: Some(page.next_page_token).filter(|token| !token.is_empty()),
        }
    }
}

/// One event of a [`Watch`](crate::Watch).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// The sidecar knew of the lease when the watch began. Its view can lag, so one that was
    /// granted a moment before may follow as [`Change::Granted`].
    Held(Lease),
    /// Every [`Change::Held`] has been sent.
    Synced,
    /// The lease was granted.
    Granted(Lease),
    /// The lease was released, expired, or was revoked at once.
    Ended(Lease),
    /// The lease was revoked, and its resource is closed for one TTL.
    Revoked(Lease),
    /// The waiter joined this resource's queue.
    Queued(String, Waiter),
    /// The waiter left this resource's queue, with or without the lease.
    Left(String, Waiter),
}

impl Change {
    /// `None` for a kind of change that a later release added.
    pub(crate) fn from_wire(event: v1::WatchResponse) -> Option<Self> {
        let change = event.change();
        let lease = event.lease.map(Lease::from_wire);
        let waiter = event.waiter.map(Waiter::from_wire);
        Some(match change {
            v1::Change::Unspecified => return None,
            v1::Change::Held => Self::Held(lease?),
            v1::Change::Synced => Self::Synced,
            v1::Change::Granted => Self::Granted(lease?),
            v1::Change::Ended => Self::Ended(lease?),
            v1::Change::Revoked => Self::Revoked(lease?),
            v1::Change::Queued => Self::Queued(event.resource, waiter?),
            v1::Change::Left => Self::Left(event.resource, waiter?),
        })
    }
}
