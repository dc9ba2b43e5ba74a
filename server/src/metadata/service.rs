//! `MetadataService`: turns requests into reads and writes of the tree.

use std::convert::Infallible;
use std::sync::{Arc, Once};
use std::task::{Context, Poll};

use futures::future::{BoxFuture, TryFutureExt};
use leasegate_proto::v1::{
    self,
    metadata_service_server::{MetadataService, MetadataServiceServer},
};
use prost::Message;
use sha2::{Digest, Sha256};
use tonic::body::Body;
use tonic::server::NamedService;
use tonic::{Extensions, Request, Response, Status};

use super::{
    Entity, Error, Metadata, Path, Query, keys,
    path::validate_text,
    rules::{Target, Write},
    write::Receipt,
};
use crate::error::Failure;
use crate::quota::{Quota, Quotas};

const MAX_REQUEST_ID: usize = 1024;
/// Room for the largest write, and little more: a path takes up to 24 times its bytes once decoded.
const MAX_REQUEST_BYTES: usize = 2 << 20;

type Answer<T> = Result<Response<T>, Status>;

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        Failure::from(error).into()
    }
}

/// The gRPC face of [`Metadata`].
#[derive(Clone)]
pub struct Service(Metadata);

/// Turns tonic's refusal of a large message into ours, which names the limits and has a reason.
#[derive(Clone)]
pub struct Server<S>(MetadataServiceServer<S>);

impl<S> NamedService for Server<S> {
    const NAME: &'static str = MetadataServiceServer::<S>::NAME;
}

impl<S: MetadataService> tower::Service<http::Request<Body>> for Server<S> {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let explain = |response: Self::Response| {
            let status = Status::from_header_map(response.headers());
            if status.is_none_or(|status| status.code() != tonic::Code::OutOfRange) {
                return response;
            }
            let message =
                "the request is over 2 MiB: a body has a limit of 1 MiB, and a path of 32 segments";
            Status::from(Failure::invalid(message)).into_http()
        };
        Box::pin(self.0.call(request).map_ok(explain))
    }
}

impl Service {
    pub fn new(metadata: Metadata) -> Self {
        Self(metadata)
    }

    /// `guard` wraps the service in the check of its callers' rights.
    pub fn into_server<S: MetadataService>(self, guard: fn(Self) -> S) -> Server<S> {
        Server(MetadataServiceServer::new(guard(self)).max_decoding_message_size(MAX_REQUEST_BYTES))
    }

    async fn write(
        &self,
        write: Write,
        receipt: Option<Receipt>,
        caller: &Extensions,
    ) -> Result<Option<v1::Entity>, Error> {
        let payer = caller.get::<Arc<Quotas>>();
        let mut payer = payer.filter(|quotas| quotas.limit(Quota::Metadata).is_some());
        // A sidecar that knows only format 1 would collect a version and leave its charge for good.
        if payer.is_some() && self.0.store().format().await? < 2 {
            static ONCE: Once = Once::new();
            ONCE.call_once(|| {
                tracing::warn!("no metadata quota is in force before `leasegate admin upgrade`");
            });
            payer = None;
        }
        let metadata = Metadata {
            payer: payer.cloned(),
            ..self.0.clone()
        };
        let written = metadata.write(&write, receipt.as_ref()).await;
        if let (Some(quotas), Err(Error::OverQuota(refusal))) = (payer, &written) {
            quotas.count(refusal);
        }
        Ok(written?.map(v1::Entity::from))
    }

    async fn find(&self, path: Path, id: String) -> Result<Entity, Error> {
        if path.is_empty() && !id.is_empty() {
            validate_text("the entity's id", &id, 64)?;
            let found = self.0.get_by_id(&id).await?;
            return found.ok_or_else(|| Error::NoSuchId(id.escape_debug().to_string()));
        }
        let entity = self.0.get(&path).await?;
        if !id.is_empty() && entity.id != id {
            return Err(Error::Replaced(path));
        }
        Ok(entity)
    }
}

fn receipt(call: &str, request: &impl Message, request_id: &str) -> Result<Option<Receipt>, Error> {
    if request_id.is_empty() {
        return Ok(None);
    }
    validate_text("the request id", request_id, MAX_REQUEST_ID)?;
    let digest = Sha256::new().chain_update(call);
    Ok(Some(Receipt {
        request_id: request_id.into(),
        fingerprint: digest.chain_update(request.encode_to_vec()).finalize()[..16].to_vec(),
    }))
}

fn target(path: Vec<v1::Segment>, id: String, version: Option<i64>, token: i64) -> Target {
    Target {
        path: path.into(),
        id,
        version,
        token,
    }
}

fn page_size(asked: i32) -> Result<usize, Error> {
    let negative = |_| Error::Invalid("the page size must not be negative".into());
    asked.try_into().map_err(negative)
}

fn page_token<T>(token: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Error> {
    if token.is_empty() {
        return Ok(None);
    }
    let foreign = || Error::Invalid("the page token is not one that this call gave".into());
    parse(token).map(Some).ok_or_else(foreign)
}

#[tonic::async_trait]
impl MetadataService for Service {
    async fn create(&self, request: Request<v1::CreateRequest>) -> Answer<v1::CreateResponse> {
        let (_, caller, request) = request.into_parts();
        let receipt = receipt("create", &request, &request.request_id)?;
        let write = Write::Create {
            path: request.path.into(),
            body: request.body,
            parents: request.create_parents,
        };
        let entity = self.write(write, receipt, &caller).await?;
        Ok(Response::new(v1::CreateResponse { entity }))
    }

    async fn get(&self, request: Request<v1::GetRequest>) -> Answer<v1::GetResponse> {
        let v1::GetRequest { path, id } = request.into_inner();
        let entity = self.find(path.into(), id).await?;
        self.0.recent.keep(&entity, entity.node_revision);
        let entity = Some(entity.into());
        Ok(Response::new(v1::GetResponse { entity }))
    }

    async fn alter(&self, request: Request<v1::AlterRequest>) -> Answer<v1::AlterResponse> {
        let (_, caller, request) = request.into_parts();
        let receipt = receipt("alter", &request, &request.request_id)?;
        let target = target(
            request.path,
            request.id,
            Some(request.version),
            request.token,
        );
        let entity = self
            .write(Write::Alter(target, request.body), receipt, &caller)
            .await?;
        Ok(Response::new(v1::AlterResponse { entity }))
    }

    async fn alter_each(
        &self,
        request: Request<v1::AlterEachRequest>,
    ) -> Answer<v1::AlterEachResponse> {
        super::alter_each(self, request).await
    }

    async fn rename(&self, request: Request<v1::RenameRequest>) -> Answer<v1::RenameResponse> {
        let (_, caller, request) = request.into_parts();
        let receipt = receipt("rename", &request, &request.request_id)?;
        let target = target(
            request.path,
            request.id,
            Some(request.version),
            request.token,
        );
        let write = Write::Rename(target, request.to.into());
        let entity = self.write(write, receipt, &caller).await?;
        Ok(Response::new(v1::RenameResponse { entity }))
    }

    async fn drop(&self, request: Request<v1::DropRequest>) -> Answer<v1::DropResponse> {
        let (_, caller, request) = request.into_parts();
        if request.any_version && request.version != 0 {
            return Err(Error::Invalid("give a version or any_version, not both".into()).into());
        }
        let receipt = receipt("drop", &request, &request.request_id)?;
        let version = (!request.any_version).then_some(request.version);
        let write = Write::Drop {
            target: target(request.path, request.id, version, request.token),
            cascade: request.cascade,
        };
        self.write(write, receipt, &caller).await?;
        Ok(Response::new(v1::DropResponse {}))
    }

    async fn import(&self, request: Request<v1::ImportRequest>) -> Answer<v1::ImportResponse> {
        let (_, caller, request) = request.into_parts();
        let receipt = receipt("import", &request, &request.request_id)?;
        let target = target(request.path, request.id, None, request.token);
        let write = Write::import(target, request.body, request.create_parents)?;
        let entity = self.write(write, receipt, &caller).await?;
        Ok(Response::new(v1::ImportResponse { entity }))
    }

    async fn list_children(
        &self,
        request: Request<v1::ListChildrenRequest>,
    ) -> Answer<v1::ListChildrenResponse> {
        let request = request.into_inner();
        let segment = |text: &str| keys::decode_segment(text).filter(|s| s.validate().is_ok());
        let query = Query {
            kind: Some(request.kind).filter(|kind| !kind.is_empty()),
            name_prefix: request.name_prefix,
            after: page_token(&request.page_token, segment)?,
            limit: page_size(request.page_size)?,
            bodies: !request.omit_bodies,
        };
        let listing = self.0.list(&request.path.into(), &query).await?;
        let next = listing.next.as_ref().map(keys::encode_segment);
        Ok(Response::new(v1::ListChildrenResponse {
            entities: listing.entities.into_iter().map(Into::into).collect(),
            next_page_token: next.unwrap_or_default(),
        }))
    }

    async fn history(&self, request: Request<v1::HistoryRequest>) -> Answer<v1::HistoryResponse> {
        let request = request.into_inner();
        let before = page_token(&request.page_token, |text| text.parse().ok())?;
        let limit = page_size(request.page_size)?;
        let (versions, next) = self.0.history(&request.path.into(), before, limit).await?;
        Ok(Response::new(v1::HistoryResponse {
            versions: versions.into_iter().map(Into::into).collect(),
            next_page_token: next.map(|next| next.to_string()).unwrap_or_default(),
        }))
    }
}
