//! Rights over `LeaseService`.

use std::collections::BTreeSet;
use std::slice::from_ref;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use leasegate_client::transport::{Call, Reply};
use leasegate_proto::v1::{
    Change, Lease, ListRequest, ListResponse, RevokeRequest, WatchRequest, WatchResponse,
};
use tonic::Code;

use super::Caller;
use super::owners::{ENTITY, FRESH};
use super::rights::{Right, Space};
use crate::error::Failure;
use crate::lease::{Leases, Permissions, Version, limits};
use crate::telemetry::trace::Sent;
use crate::ui::Visible;

/// What a call asks for.
enum Need<'a> {
    Over(Right, &'a [String]),
    Listing(&'a ListRequest),
    Nothing,
}

fn need(call: &Call) -> Need<'_> {
    match call {
        Call::Acquire(call) => Need::Over(Right::Lease, from_ref(&call.resource)),
        Call::AcquireAll(call) => Need::Over(Right::Lease, &call.resources),
        Call::Renew(call) => Need::Over(Right::Lease, from_ref(&call.resource)),
        Call::Release(call) => Need::Over(Right::Lease, from_ref(&call.resource)),
        Call::Withdraw(call) => Need::Over(Right::Lease, from_ref(&call.resource)),
        Call::Check(call) => Need::Over(Right::Read, from_ref(&call.resource)),
        Call::Revoke(call) => Need::Over(Right::Revoke, from_ref(&call.resource)),
        Call::List(call) => Need::Listing(call),
        Call::Cancel(_) => Need::Nothing,
    }
}

fn acquires(call: &Call) -> bool {
    matches!(call, Call::Acquire(_) | Call::AcquireAll(_))
}

fn may_wait(call: &Call) -> bool {
    let wait = match call {
        Call::Acquire(call) => call.wait,
        Call::AcquireAll(call) => call.wait,
        _ => None,
    };
    wait.is_some_and(|wait| wait != Default::default())
}

#[async_trait]
impl Permissions for Caller {
    fn passes(&self, call: &Call) -> bool {
        match need(call) {
            Need::Over(Right::Revoke, _) => false,
            _ if self.token.is_none() => true,
            _ if acquires(call) && self.quotas().is_some() => false,
            Need::Over(right, resources) => {
                !may_wait(call)
                    && resources
                        .iter()
                        .all(|it| self.may(right, Space::Lease, &[it]))
            }
            Need::Listing(list) => self.has(|grants| grants.read_all_under(&list.prefix)),
            Need::Nothing => true,
        }
    }

    async fn dispatch(
        &self,
        leases: &Leases,
        call: Call,
        sent: Sent<'_>,
    ) -> Result<Reply, Failure> {
        let mut audit = match &call {
            Call::Revoke(request) => Some(Audit::new(self, request)),
            _ => None,
        };
        let answer = self.decide(leases, call, sent).await;
        if let Some(audit) = &mut audit {
            audit.outcome = match &answer {
                Ok(Reply::Revoke(reply)) if reply.revoked => "revoked".into(),
                Ok(_) => "not held".into(),
                Err(failure) => failure.message.clone(),
            };
        }
        answer
    }

    async fn watch(
        &self,
        leases: &Leases,
        request: &WatchRequest,
    ) -> Result<BoxStream<'static, Result<WatchResponse, Failure>>, Failure> {
        self.require_some_under(&request.prefix)?;
        let Some(token) = &self.token else {
            return leases.watch(request).await;
        };
        let counted = token.start_watch()?;
        let watching = Some((self.clone(), leases.watch(request).await?, counted));
        let shown = stream::unfold(watching, async |watching| {
            let (caller, mut events, counted) = watching?;
            let next = tokio::select! {
                biased;
                why = caller.dismissed() => Err(why),
                next = caller.next_visible(&mut events) => next.transpose()?,
            };
            let watching = next.is_ok().then_some((caller, events, counted));
            Some((next, watching))
        });
        Ok(shown.boxed())
    }

    async fn dismissed(&self) -> Failure {
        match &self.token {
            Some(token) => token.ended().await,
            None => std::future::pending().await,
        }
    }
}

impl Caller {
    async fn decide(&self, leases: &Leases, call: Call, sent: Sent<'_>) -> Result<Reply, Failure> {
        if let Call::AcquireAll(call) = &call {
            // Each resource may cost a read.
            limits::resources(&call.resources)?;
        }
        match need(&call) {
            Need::Over(right, resources) => {
                // A renewal must not wait for a read that an overloaded store puts last.
                let renews = matches!(call, Call::Renew(_));
                let age = if renews { Duration::MAX } else { FRESH };
                for resource in resources {
                    self.require_use(right, resource, age).await?;
                }
            }
            Need::Listing(request) => return Ok(Reply::List(self.list(leases, request).await?)),
            Need::Nothing => {}
        }
        let may_wait = may_wait(&call);
        if acquires(&call) {
            self.spend_write()?;
        }
        let answer = leases.dispatch_from(call, Some(sent), self.quotas().map(|it| &**it));
        let reply = tokio::select! {
            biased;
            answer = answer => answer?,
            // A grant may have been on its way, so this is not a refusal.
            why = self.dismissed(), if may_wait => return Err(Failure::unknown(why.message)),
        };
        match &reply {
            Reply::Acquire(it) if may_wait => {
                self.require_still(leases, it.lease.as_slice()).await?
            }
            Reply::AcquireAll(it) if may_wait => self.require_still(leases, &it.leases).await?,
            _ => {}
        }
        Ok(reply)
    }

    /// An entity may have been moved out of the caller's scope during its wait.
    async fn require_still(&self, leases: &Leases, granted: &[Lease]) -> Result<(), Failure> {
        for lease in granted {
            let Err(refusal) = self.require_use(Right::Lease, &lease.resource, FRESH).await else {
                continue;
            };
            // Once a lease has been adopted, another copy of the request may be using it.
            let give_back = (granted.iter())
                .map(|it| leases.release(&it.resource, it.token, Some(Version::default())));
            if refusal.code == Code::PermissionDenied
                && join_all(give_back).await.iter().all(|it| *it == Ok(true))
            {
                return Err(refusal);
            }
            let in_doubt = format!("granted, but {}", refusal.message);
            return Err(Failure::unknown(in_doubt));
        }
        Ok(())
    }

    /// Nothing is refused on an old reading: the entity may have just been moved into scope.
    async fn require_use(
        &self,
        right: Right,
        resource: &str,
        age: Duration,
    ) -> Result<(), Failure> {
        if self.may_use(right, resource, age).await?
            || self.may_use(right, resource, Duration::ZERO).await?
        {
            return Ok(());
        }
        Err(self.refusal(right, &Space::Lease.show(&[resource])))
    }

    fn require_some_under(&self, prefix: &str) -> Result<(), Failure> {
        let has_entities = prefix.starts_with(ENTITY) || ENTITY.starts_with(prefix);
        if self.has(|grants| grants.read_some_under(prefix))
            || (has_entities && self.has_entities(Right::Read))
        {
            return Ok(());
        }
        Err(self.refusal(Right::Read, &format!("{}*", Space::Lease.show(&[prefix]))))
    }

    /// A page token is a resource's name, so a page that is not the last ends at one that is shown.
    async fn list(&self, leases: &Leases, request: &ListRequest) -> Result<ListResponse, Failure> {
        self.require_some_under(&request.prefix)?;
        let wanted = usize::try_from(request.page_size).ok().filter(|&n| n > 0);
        let mut request = request.clone();
        loop {
            let page = leases.list(&request).await?;
            let mut resources = self.visible(page.resources, |it| &it.name).await?;
            let room = wanted.unwrap_or(resources.len()).min(resources.len());
            let is_last = page.next_page_token.is_empty() && room == resources.len();
            resources.truncate(room);
            let next_page_token = match resources.last() {
                _ if is_last => String::new(),
                Some(last) => last.name.clone(),
                None => {
                    // Passing over others' resources, a small page at a time would take for ever.
                    request.page_size = wanted.map_or(0, |_| i32::MAX);
                    request.page_token = page.next_page_token;
                    continue;
                }
            };
            return Ok(ListResponse {
                resources,
                next_page_token,
            });
        }
    }

    /// What the status page may show. It cannot wait for an answer, so entities are looked up now.
    pub(super) async fn page_filter(&self, leases: &Leases) -> Result<Option<Visible>, Failure> {
        if self.has(|grants| grants.read_all_under("")) {
            return Ok(None);
        }
        self.require_some_under("")?;
        let mut names = BTreeSet::new();
        if self.has_entities(Right::Read) {
            names.extend(leases.lately_held());
            leases.survey(|it| _ = names.insert(it.name.clone())).await;
            names.retain(|name| name.starts_with(ENTITY));
        }
        let entities = self.visible(names.into_iter().collect(), |name| name);
        let (entities, caller) = (BTreeSet::from_iter(entities.await?), self.clone());
        Ok(Some(Visible(Arc::new(move |resource| {
            entities.contains(resource) || caller.may(Right::Read, Space::Lease, &[resource])
        }))))
    }

    async fn next_visible(
        &self,
        events: &mut BoxStream<'static, Result<WatchResponse, Failure>>,
    ) -> Result<Option<WatchResponse>, Failure> {
        while let Some(event) = events.try_next().await? {
            if event.change() == Change::Synced || self.may_see(&event.resource).await? {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }
}

/// Logs a revoke when dropped, so that hanging up does not keep one out of the log.
struct Audit<'a> {
    caller: &'a Caller,
    request: RevokeRequest,
    outcome: String,
}

impl<'a> Audit<'a> {
    fn new(caller: &'a Caller, request: &RevokeRequest) -> Self {
        let mut request = request.clone();
        let longest = limits::MAX_TEXT_BYTES;
        (request.resource).truncate(request.resource.floor_char_boundary(longest));
        Self {
            caller,
            request,
            outcome: "unknown: the caller hung up".into(),
        }
    }
}

impl Drop for Audit<'_> {
    fn drop(&mut self) {
        let peer = &self.caller.peer;
        tracing::warn!(
            target: "leasegate::audit",
            resource = self.request.resource,
            token = self.request.token,
            now = self.request.now,
            by = self.caller.name(),
            from = peer.address.map_or("a Unix socket".into(), |address| address.to_string()),
            certificate = peer.certificate,
            outcome = self.outcome,
            "revoke"
        );
    }
}
