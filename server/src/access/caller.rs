//! Who makes a request.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use leasegate_proto::reason;
use rustls::pki_types::CertificateDer;
use tonic::Code;

use super::owners::{self, ENTITY, FRESH, Owners};
use super::rights::{Grants, Right, Space};
use super::tokens::Token;
use crate::error::Failure;
use crate::quota::Quotas;

const LOOKUPS_AT_ONCE: usize = 256;

/// The other end of a connection.
#[derive(Debug, Default)]
pub struct Peer {
    /// `None` on a Unix socket.
    pub(super) address: Option<SocketAddr>,
    pub(super) certificate: Option<String>,
}

impl Peer {
    /// `certificate` must have been verified.
    pub fn new(address: SocketAddr, certificate: Option<&CertificateDer<'_>>) -> Self {
        Self {
            address: Some(address),
            certificate: certificate.map(super::tls::describe),
        }
    }
}

/// A caller that the gate has let in. It is an extension of the request.
#[derive(Clone)]
pub struct Caller {
    /// `None` if the sidecar has no token file, and so sets no limits.
    pub(super) token: Option<Arc<Token>>,
    pub(super) peer: Arc<Peer>,
    pub(super) owners: Arc<Owners>,
}

impl Caller {
    pub(super) fn name(&self) -> &str {
        let token = self.token.as_ref();
        token.map_or("(no token)", |token| &token.entry.name)
    }

    /// `None` if it has none.
    pub(super) fn quotas(&self) -> Option<&Arc<Quotas>> {
        let quotas = &self.token.as_ref()?.entry.quotas;
        quotas.limits().next().map(|_| quotas)
    }

    pub(super) fn spend_write(&self) -> Result<(), Failure> {
        self.token.as_ref().map_or(Ok(()), |it| it.spend_write())
    }

    /// Whether the token is still in force, and its grants pass the test.
    pub(super) fn has(&self, test: impl FnOnce(&Grants) -> bool) -> bool {
        let token = self.token.as_ref();
        token.is_none_or(|token| token.check().is_ok() && test(&token.entry.grants))
    }

    pub(super) fn may(&self, right: Right, space: Space, name: &[&str]) -> bool {
        self.has(|grants| grants.allow(right, space, name))
    }

    pub(super) fn require(&self, right: Right, space: Space, name: &[&str]) -> Result<(), Failure> {
        match self.may(right, space, name) {
            true => Ok(()),
            false => Err(self.refusal(right, &space.show(name))),
        }
    }

    pub(super) fn refusal(&self, right: Right, over: &str) -> Failure {
        if let Some(Err(ended)) = self.token.as_ref().map(|token| token.check()) {
            return ended;
        }
        let (name, right) = (self.name(), right.word());
        let message = format!("the bearer token {name} lacks the right {right} over {over}");
        Failure::new(Code::PermissionDenied, reason::PERMISSION_DENIED, message)
    }

    /// Whether the right may be held over some entities' leases.
    pub(super) fn has_entities(&self, right: Right) -> bool {
        let some = |space| self.has(|grants| grants.allow_some(right, space));
        some(Space::Meta) || some(Space::Paimon)
    }

    /// Whether the right is held over the resource, or over the entity that it guards, as that was
    /// named at most `age` ago.
    pub(super) async fn may_use(
        &self,
        right: Right,
        resource: &str,
        age: Duration,
    ) -> Result<bool, Failure> {
        if self.may(right, Space::Lease, &[resource]) {
            return Ok(true);
        }
        let id = resource.strip_prefix(ENTITY);
        let Some(id) = id.filter(|_| self.has_entities(right)) else {
            return Ok(false);
        };
        let path = self.owners.find(id, age).await?;
        Ok(path.is_some_and(|path| self.has(|grants| owners::allow(grants, right, &path))))
    }

    /// Whether a listing may show this resource.
    pub(super) async fn may_see(&self, resource: &str) -> Result<bool, Failure> {
        self.may_use(Right::Read, resource, FRESH).await
    }

    /// The items whose resource a listing may show, in their order.
    pub(super) async fn visible<T>(
        &self,
        items: Vec<T>,
        resource: impl Fn(&T) -> &str,
    ) -> Result<Vec<T>, Failure> {
        if self.has(|grants| grants.read_all_under("")) {
            return Ok(items);
        }
        let (names, mut verdicts) = (Vec::from_iter(items.iter().map(resource)), Vec::new());
        for names in names.chunks(LOOKUPS_AT_ONCE) {
            let asked: Vec<_> = names.iter().map(|name| self.may_see(name)).collect();
            verdicts.extend(futures::future::try_join_all(asked).await?);
        }
        // A token that has just ended sees nothing, which must not read as "there is nothing".
        self.token.as_ref().map_or(Ok(()), |token| token.check())?;
        let mut verdicts = verdicts.into_iter();
        let shown = items.into_iter().filter(|_| verdicts.next() == Some(true));
        Ok(shown.collect())
    }
}
