//! Where an attempt's lease comes from.

use std::time::Duration;

use crate::{Acquire, Client, Guard};

/// Grants the lease that guards a commit: a [`Leased`], or a Paimon catalog's
/// [`CommitLease`](crate::paimon::CommitLease).
pub trait LeaseSource: Send + Sync {
    /// Why no lease was granted.
    type Error: Send;

    /// Takes a new lease, waiting for up to `wait` while someone else holds it.
    fn acquire(&self, wait: Duration) -> impl Future<Output = Result<Guard, Self::Error>> + Send;
}

/// A resource of a Leasegate service.
#[derive(Clone, Debug)]
pub struct Leased {
    client: Client,
    request: Acquire,
}

impl Leased {
    /// Leases as `request` says, except that the commit loop decides how long to wait, and
    /// gives each attempt a request id of its own.
    pub fn new(client: Client, request: Acquire) -> Self {
        Self {
            client,
            request: Acquire {
                request_id: None,
                ..request.exclusive()
            },
        }
    }
}

impl LeaseSource for Leased {
    type Error = crate::Error;

    async fn acquire(&self, wait: Duration) -> Result<Guard, Self::Error> {
        self.client.acquire(self.request.clone().wait(wait)).await
    }
}
