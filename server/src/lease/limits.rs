//! What a lease call may ask for.

use std::time::Duration;

use leasegate_proto::{from_wire, v1};

use super::record::Record;
use crate::error::Failure;

pub const MAX_TEXT_BYTES: usize = 1024;
pub const MIN_TTL: Duration = Duration::from_millis(100);
pub const MAX_TTL: Duration = Duration::from_secs(24 * 3600);
pub const MAX_WAITERS: usize = 10_000;
/// Of one resource, with the slots that a revoke has closed.
pub const MAX_SHARED: u16 = 1000;
/// Of one AcquireAll. etcd allows a transaction 128 steps, and each resource takes three.
pub const MAX_RESOURCES: usize = 32;
/// How long a waiter outlives its last beat.
pub const WAITER_LIFE: Duration = Duration::from_secs(2);

pub fn text(field: &str, value: &str) -> Result<(), Failure> {
    match value.len() {
        ..=MAX_TEXT_BYTES => Ok(()),
        length => Err(Failure::invalid(format!(
            "{field} is {length} bytes long, and the limit is {MAX_TEXT_BYTES} bytes"
        ))),
    }
}

pub fn name(field: &str, value: &str) -> Result<(), Failure> {
    if value.is_empty() {
        let message = format!("{field} is empty: it must be 1 to {MAX_TEXT_BYTES} bytes long");
        return Err(Failure::invalid(message));
    }
    text(field, value)
}

pub fn lease(resource: &str, token: i64) -> Result<(), Failure> {
    name("resource", resource)?;
    if token < 1 {
        return Err(Failure::invalid(format!(
            "token is {token}: it must be at least 1"
        )));
    }
    Ok(())
}

/// For how long a release keeps the resource taken, if it does.
pub fn rest(request: &v1::ReleaseRequest) -> Result<Option<Duration>, Failure> {
    match from_wire(request.after) {
        Some(after) if after <= MAX_TTL => Ok((!after.is_zero()).then(|| after.max(MIN_TTL))),
        _ => Err(Failure::invalid("after must be from 0 to 24 h")),
    }
}

/// A valid Acquire or AcquireAll.
#[derive(Clone)]
pub struct Asked {
    pub resources: Vec<String>,
    pub record: Record,
    pub wait: Duration,
}

pub fn acquire(request: v1::AcquireRequest) -> Result<Asked, Failure> {
    let (shared, limit) = (request.shared, request.limit);
    let mut asked = acquire_all(v1::AcquireAllRequest {
        resources: vec![request.resource],
        holder: request.holder,
        ttl: request.ttl,
        wait: request.wait,
        request_id: request.request_id,
        label: request.label,
    })?;
    if !(0..=MAX_SHARED.into()).contains(&limit) {
        return Err(Failure::invalid(format!(
            "limit is {limit}: it must be from 1 to {MAX_SHARED}, or 0 for none"
        )));
    }
    if limit > 0 && !shared {
        return Err(Failure::invalid(
            "limit is set, and shared is not: only shared leases are counted",
        ));
    }
    (asked.record.shared, asked.record.limit) = (shared, limit.unsigned_abs());
    Ok(asked)
}

pub fn resources(resources: &[String]) -> Result<(), Failure> {
    if !(1..=MAX_RESOURCES).contains(&resources.len()) {
        return Err(Failure::invalid(format!(
            "there are {} resources: there must be from 1 to {MAX_RESOURCES}",
            resources.len()
        )));
    }
    for (index, resource) in resources.iter().enumerate() {
        name("resource", resource)?;
        if resources[..index].contains(resource) {
            let message = format!("the resource {resource:?} is named twice");
            return Err(Failure::invalid(message));
        }
    }
    Ok(())
}

pub fn acquire_all(request: v1::AcquireAllRequest) -> Result<Asked, Failure> {
    resources(&request.resources)?;
    name("holder", &request.holder)?;
    text("request_id", &request.request_id)?;
    text("label", &request.label)?;
    let ttl = from_wire(request.ttl);
    let Some(ttl) = ttl.filter(|ttl| (MIN_TTL..=MAX_TTL).contains(ttl)) else {
        let given = ttl.map_or("negative".into(), |ttl| format!("{ttl:?}"));
        return Err(Failure::invalid(format!(
            "ttl is {given}: it must be from 100 ms to 24 h"
        )));
    };
    let wait = from_wire(request.wait)
        .ok_or_else(|| Failure::invalid("wait is negative: it must be zero or more"))?;
    let mut record = Record::default()
        .held_by(request.holder, request.request_id)
        .lasting(ttl);
    record.label = request.label;
    Ok(Asked {
        resources: request.resources,
        record,
        wait,
    })
}
