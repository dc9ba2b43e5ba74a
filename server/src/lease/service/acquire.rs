//! The answers to Acquire and AcquireAll.

use leasegate_proto::{to_wire, v1};

use crate::error::Failure;
use crate::lease::acquire::Timed;
use crate::lease::limits::{self, Asked};
use crate::lease::{Acquired, Leases, Obstacle, OnTimeout, accounts};
use crate::quota::Quotas;

impl Leases {
    async fn ask_for_caller(&self, asked: Asked, quotas: Option<&Quotas>) -> Timed {
        match quotas.filter(|it| accounts::are_needed(it)) {
            Some(quotas) => Box::pin(self.ask_within(asked, quotas)).await,
            None => self.ask(asked, OnTimeout::Leave, None).await,
        }
    }

    pub(super) async fn answer_acquire(
        &self,
        request: v1::AcquireRequest,
        quotas: Option<&Quotas>,
    ) -> Result<v1::AcquireResponse, Failure> {
        let (resource, shared) = (request.resource.clone(), request.shared);
        let (acquired, waited) = self
            .ask_for_caller(limits::acquire(request)?, quotas)
            .await?;
        Ok(match acquired {
            Acquired::Granted(held) => v1::AcquireResponse {
                granted: true,
                valid_for: Some(to_wire(held.record.ttl())),
                waited: Some(to_wire(waited)),
                lease: Some(held.into_lease(&resource)),
                ..Default::default()
            },
            Acquired::Busy(Obstacle {
                rival,
                full,
                closed,
                ..
            }) => v1::AcquireResponse {
                cause: match (full, &rival) {
                    (Some(limit), _) if closed => format!(
                        "its limit of {limit} is reached, since a revoked holder counts for one more TTL"
                    ),
                    (Some(limit), _) => format!("its limit of {limit} is reached"),
                    (None, Some(it)) if shared && it.record.shared => {
                        "an earlier request waits for it".into()
                    }
                    _ => String::new(),
                },
                current: rival.map(|held| held.into_lease(&resource)),
                ..Default::default()
            },
        })
    }

    pub(super) async fn answer_acquire_all(
        &self,
        request: v1::AcquireAllRequest,
        quotas: Option<&Quotas>,
    ) -> Result<v1::AcquireAllResponse, Failure> {
        let asked = limits::acquire_all(request)?;
        self.need_format_2("AcquireAll").await?;
        let resources = asked.resources.clone();
        let (acquired, waited) = self.ask_for_caller(asked, quotas).await?;
        Ok(match acquired {
            Acquired::Granted(held) => v1::AcquireAllResponse {
                granted: true,
                valid_for: Some(to_wire(held.record.ttl())),
                waited: Some(to_wire(waited)),
                leases: (resources.iter().map(|it| held.clone().into_lease(it))).collect(),
                ..Default::default()
            },
            Acquired::Busy(Obstacle {
                resource, rival, ..
            }) => v1::AcquireAllResponse {
                current: rival.map(|held| held.into_lease(&resources[resource])),
                busy_resource: resources[resource].clone(),
                ..Default::default()
            },
        })
    }
}
