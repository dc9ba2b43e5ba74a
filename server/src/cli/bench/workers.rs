//! What each client of a benchmark does, through the public SDK.

use async_trait::async_trait;
use leasegate_client::{Acquire, Client};

use super::load::Worker;

/// Acquires a lease and releases it.
pub struct Cycle {
    pub client: Client,
    pub acquire: Acquire,
}

#[async_trait]
impl Worker for Cycle {
    async fn once(&mut self) -> Result<(), String> {
        let guard = self
            .client
            .acquire(self.acquire.clone())
            .await
            .map_err(|error| error.to_string())?;
        // Releasing a lease that has run out is no error, but it is no cycle either.
        guard.check().map_err(|error| error.to_string())?;
        guard.release().await.map_err(|error| error.to_string())
    }
}

/// Renews or checks a lease that someone keeps alive.
pub struct Probe {
    pub client: Client,
    pub resource: String,
    pub token: i64,
    /// Whether to renew, which is a write. A check is a read.
    pub renew: bool,
}

#[async_trait]
impl Worker for Probe {
    async fn once(&mut self) -> Result<(), String> {
        let held = if self.renew {
            self.client
                .renew(&self.resource, self.token)
                .await
                .map(|_| true)
        } else {
            self.client
                .check(&self.resource, self.token)
                .await
                .map(|check| check.held)
        };
        match held {
            Ok(true) => Ok(()),
            Ok(false) => Err(format!("the lease on {:?} is lost", self.resource)),
            Err(error) => Err(error.to_string()),
        }
    }
}
