//! List.

use std::time::SystemTime;

use leasegate_proto::to_wire;
use leasegate_proto::v1;
use prost::Message;

use super::keys::{self, Part};
use super::record::{Held, Record};
use super::rules::Place;
use super::{LeaseKeys, Leases, limits};
use crate::error::Failure;
use crate::store::{KeyValue, StoreError};

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;
/// With one more resource, its holders and its waiters, a page stays under gRPC's usual 4 MiB.
const PAGE_BYTES: usize = 2 << 20;
const SHARED_BYTES: usize = 1 << 20;
const SHOWN_WAITERS: usize = 100;

/// One resource, while its keys are being read.
#[derive(Default)]
struct Gathered {
    resource: v1::Resource,
    waiters: Vec<(Place, bytes::Bytes)>,
    shared_bytes: usize,
}

impl Gathered {
    fn add(&mut self, part: Part, entry: &KeyValue) {
        match part {
            Part::Lease(slot) => Held::read(slot, entry)
                .into_iter()
                .for_each(|it| self.add_lease(it)),
            Part::Beat(_) => {}
            Part::Closed(_) => self.resource.closed = true,
            Part::Waiter(id) => {
                let place = Place {
                    created: entry.create_revision,
                    id,
                };
                self.waiters.push((place, entry.value.clone()));
            }
        }
    }

    /// Shared leases come oldest first.
    fn add_lease(&mut self, held: Held) {
        let age = SystemTime::now().duration_since(held.record.since());
        let (lease, resource) = (held.into_lease(&self.resource.name), &mut self.resource);
        if lease.shared {
            resource.shared_count += 1;
            self.shared_bytes += lease.encoded_len();
            (resource.shared_leases)
                .extend((self.shared_bytes <= SHARED_BYTES).then(|| lease.clone()));
        }
        if resource.lease.is_none() {
            (resource.lease, resource.age) = (Some(lease), Some(to_wire(age.unwrap_or_default())));
        }
    }

    fn finish(mut self) -> v1::Resource {
        self.waiters.sort_unstable_by_key(|(place, _)| *place);
        let shown = self.waiters.iter().take(SHOWN_WAITERS);
        v1::Resource {
            waiter_count: self.waiters.len().try_into().unwrap_or(i32::MAX),
            waiters: shown
                .map(|(_, value)| Record::read(value).into_waiter())
                .collect(),
            ..self.resource
        }
    }
}

impl Leases {
    /// A page's token is the name of its last resource.
    pub async fn list(&self, request: &v1::ListRequest) -> Result<v1::ListResponse, Failure> {
        limits::text("prefix", &request.prefix)?;
        limits::text("page_token", &request.page_token)?;
        let size = match usize::try_from(request.page_size) {
            Ok(0) => DEFAULT_PAGE,
            Ok(size) => size.min(MAX_PAGE),
            Err(_) => {
                return Err(Failure::invalid(
                    "page_size is negative: it must be from 0 to 1000",
                ));
            }
        };
        if !request.page_token.is_empty() && !request.page_token.starts_with(&request.prefix) {
            return Err(Failure::invalid(
                "page_token is not from a listing with this prefix",
            ));
        }
        match self.read_page(request, size).await {
            Err(StoreError::Compacted) => Ok(self.read_page(request, size).await?),
            page => Ok(page?),
        }
    }

    async fn read_page(
        &self,
        request: &v1::ListRequest,
        size: usize,
    ) -> Result<v1::ListResponse, StoreError> {
        let mut range = keys::under(&request.prefix);
        if !request.page_token.is_empty() {
            range.start = LeaseKeys::new(&request.page_token).all().end;
        }
        let mut page = v1::ListResponse::default();
        let (mut at, mut bytes) = (None, 0);
        let mut current: Option<Gathered> = None;
        loop {
            let read = self
                .0
                .store
                .range(range.clone(), (2 * size + 2).max(256), at)
                .await?;
            for entry in &read.entries {
                let Some((name, part)) = keys::parse(&entry.key) else {
                    continue;
                };
                if let Some(whole) = current.take_if(|current| current.resource.name != name) {
                    let resource = whole.finish();
                    bytes += resource.encoded_len();
                    if page.resources.len() + 1 >= size || bytes >= PAGE_BYTES {
                        page.next_page_token = resource.name.clone();
                        page.resources.push(resource);
                        return Ok(page);
                    }
                    page.resources.push(resource);
                }
                let gathered = current.get_or_insert_default();
                name.as_ref().clone_into(&mut gathered.resource.name);
                gathered.add(part, entry);
            }
            let Some(last) = read.entries.last().filter(|_| read.more) else {
                page.resources.extend(current.map(Gathered::finish));
                return Ok(page);
            };
            (range, at) = (range.after(&last.key), Some(read.revision));
        }
    }
}
