//! What a caller asks for.

use std::sync::LazyLock;
use std::time::Duration;

use leasegate_proto::{to_wire, v1};

use crate::transport::Call;

static PROCESS_NAME: LazyLock<String> = LazyLock::new(|| {
    let system = rustix::system::uname();
    format!(
        "{}:{}",
        system.nodename().to_string_lossy(),
        std::process::id()
    )
});

/// A request for a lease.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Acquire {
    pub(crate) resource: String,
    /// The further resources of [`Acquire::all`].
    pub(crate) others: Vec<String>,
    pub(crate) shared: bool,
    pub(crate) limit: u32,
    pub(crate) holder: String,
    pub(crate) ttl: Duration,
    pub(crate) wait: Duration,
    pub(crate) label: String,
    pub(crate) request_id: Option<String>,
}

impl Acquire {
    /// Tries once, for a TTL of 10 s, as `HOSTNAME:PID`. The resource is any text of 1 to 1,024 bytes.
    pub fn new(resource: impl Into<String>) -> Self {
        Self {
            resource: resource.into(),
            others: Vec::new(),
            shared: false,
            limit: 0,
            holder: PROCESS_NAME.clone(),
            ttl: Duration::from_secs(10),
            wait: Duration::ZERO,
            label: String::new(),
            request_id: None,
        }
    }

    /// Asks for exclusive leases on up to 32 different resources: for all at once, or none. They
    /// get one token and one [`Guard`](crate::Guard), which is lost as soon as any of them is.
    ///
    /// Requests that name the same resources in any order never deadlock.
    pub fn all(resources: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut resources = resources.into_iter().map(Into::into);
        let first = Self::new(resources.next().unwrap_or_default());
        let others = resources.collect();
        Self { others, ..first }
    }

    /// Holds the resource beside other shared holders, and no exclusive one. Its token fences no
    /// write. A sidecar that is too old for this grants an exclusive lease, and an election,
    /// a publisher, a commit loop and a metadata update always ask for one.
    pub fn shared(mut self) -> Self {
        self.shared = true;
        self
    }

    /// Makes the lease [shared](Acquire::shared) among at most `limit` holders, up to 1,000; 0 sets
    /// no limit. The smallest limit among the holders and the request applies.
    pub fn limit(mut self, limit: u32) -> Self {
        self.limit = limit;
        self.shared()
    }

    /// The name that rivals and operators see. Two requests of one holder are still rivals.
    pub fn holder(mut self, holder: impl Into<String>) -> Self {
        self.holder = holder.into();
        self
    }

    /// How long the lease outlives its last renewal: from 100 ms to 24 h.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.ttl = ttl;
        self
    }

    /// How long to queue if the resource is busy. `Duration::MAX` waits for ever.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.wait = wait;
        self
    }

    /// A note for operators, such as the name of the table behind an id.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.label = label.into();
        self
    }

    /// Resumes the place, or adopts the grant, of an earlier request with this holder and id.
    ///
    /// Without it each request gets a fresh id, which is almost always right: two guards on one
    /// lease can release it under each other. A request with its own id is not withdrawn when it
    /// is dropped, since it may be repeated.
    pub fn request_id(mut self, request_id: impl Into<String>) -> Self {
        self.request_id = Some(request_id.into()).filter(|id| !id.is_empty());
        self
    }

    /// For work that relies on being the only holder.
    pub(crate) fn exclusive(mut self) -> Self {
        (self.shared, self.limit) = (false, 0);
        self
    }

    pub(crate) fn resources(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.resource).chain(&self.others)
    }

    pub(super) fn call(&self, request_id: &str, wait: Duration) -> Call {
        let (holder, label, request_id) =
            (self.holder.clone(), self.label.clone(), request_id.into());
        let (ttl, wait) = (Some(to_wire(self.ttl)), Some(to_wire(wait)));
        if !self.others.is_empty() {
            let resources = self.resources().cloned().collect();
            return Call::AcquireAll(v1::AcquireAllRequest {
                resources,
                holder,
                ttl,
                wait,
                request_id,
                label,
            });
        }
        Call::Acquire(v1::AcquireRequest {
            resource: self.resource.clone(),
            holder,
            ttl,
            wait,
            request_id,
            label,
            shared: self.shared,
            limit: self.limit.try_into().unwrap_or(i32::MAX),
        })
    }
}
