//! The real lease service in this process, behind a link that can fail, for a paused clock.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use leasegate::lease::Leases;
use leasegate_client::publisher::Publisher;
use leasegate_client::transport::{Call, Reply, Transport};
use leasegate_client::{Acquire, Client, Clock, Error, Guard};
use leasegate_tests::sdk::guard_of;
use tokio::time::Instant;

pub const RESOURCE: &str = "table";
pub const TTL: Duration = Duration::from_secs(6);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    /// Nothing is sent.
    Refuse,
    /// Calls are sent and never arrive.
    Swallow,
    /// An Acquire is applied and its reply is lost. All else is swallowed.
    LoseGrants,
    /// Calls are applied at once, and answered after this long.
    Slow(Duration),
}

pub struct Link {
    service: Arc<dyn Transport>,
    fault: Mutex<Fault>,
    sent: Mutex<Vec<(Instant, Call)>>,
}

#[async_trait]
impl Transport for Link {
    fn name(&self) -> &str {
        "link"
    }

    async fn ready(&self) -> Result<(), Error> {
        match *self.fault.lock().unwrap() {
            Fault::Refuse => Err(Error::Unavailable("connection refused".into())),
            _ => Ok(()),
        }
    }

    async fn call(&self, call: Call) -> Result<Reply, Error> {
        self.sent
            .lock()
            .unwrap()
            .push((Instant::now(), call.clone()));
        let fault = *self.fault.lock().unwrap();
        match (fault, &call) {
            (Fault::None, _) => return self.service.call(call).await,
            (Fault::Slow(delay), _) => {
                let reply = self.service.call(call).await;
                tokio::time::sleep(delay).await;
                return reply;
            }
            (Fault::LoseGrants, Call::Acquire(_)) => _ = self.service.call(call).await,
            _ => {}
        }
        std::future::pending().await
    }
}

/// One service, with a client whose link can fail and another whose link cannot.
#[derive(Clone)]
pub struct Service {
    pub client: Client,
    pub direct: Client,
    link: Arc<Link>,
}

impl Service {
    pub fn start() -> Self {
        let service: Arc<dyn Transport> = Arc::new(Leases::start_with(
            leasegate::store::in_memory(),
            Clock::tokio(),
            Duration::ZERO,
        ));
        let link = Arc::new(Link {
            service: service.clone(),
            fault: Fault::None.into(),
            sent: Mutex::default(),
        });
        Self {
            client: Client::over(vec![link.clone()], Clock::tokio()),
            direct: Client::over(vec![service], Clock::tokio()),
            link,
        }
    }

    /// Starts a publisher behind the link.
    pub fn publisher(&self) -> Publisher {
        Publisher::start(self.client.clone(), request("service"))
    }

    pub fn set(&self, fault: Fault) {
        *self.link.fault.lock().unwrap() = fault;
    }

    /// What went over the link since this was last asked.
    pub fn take_sent(&self) -> Vec<(Instant, Call)> {
        std::mem::take(&mut self.link.sent.lock().unwrap())
    }

    /// The token that holds the resource.
    pub async fn holder(&self) -> Option<i64> {
        Some(self.direct.check(RESOURCE, 0).await.unwrap().current?.token)
    }

    /// Waits for the lease as someone else.
    pub async fn rival(&self, name: &str) -> Guard {
        guard_of(&self.direct, request(name).wait(TTL * 10)).await
    }

    pub async fn revoke(&self, token: i64) {
        assert!(self.direct.revoke_now(RESOURCE, token).await.unwrap());
    }
}

pub fn request(holder: &str) -> Acquire {
    Acquire::new(RESOURCE).holder(holder).ttl(TTL)
}
