//! Rights over `MetadataService`.

use leasegate_proto::v1::metadata_service_server::MetadataService;
use leasegate_proto::v1::*;
use tonic::{Code, Request, Response, Status};

use super::Caller;
use super::rights::{Right, Space};
use crate::error::Failure;

type Answer<T> = Result<Response<T>, Status>;

/// A metadata service that serves only what the request's [`Caller`] may ask.
#[derive(Clone)]
pub struct GuardedMetadata<S>(pub S);

fn parts(path: &[Segment]) -> Vec<&str> {
    let steps = path.iter();
    steps.flat_map(|step| [&*step.kind, &*step.name]).collect()
}

fn caller<T>(request: &Request<T>) -> Result<&Caller, Failure> {
    let astray = || super::tokens::unauthenticated("the request did not pass the gate");
    request.extensions().get().ok_or_else(astray)
}

fn require<T>(request: &Request<T>, right: Right, path: &[Segment]) -> Result<(), Failure> {
    caller(request)?.require(right, Space::Meta, &parts(path))
}

/// Counts a write against the caller's rate, and tells the service whose bytes it stores.
fn charged<T>(mut request: Request<T>) -> Result<Request<T>, Failure> {
    let caller = caller(&request)?;
    caller.spend_write()?;
    if let Some(quotas) = caller.quotas().cloned() {
        request.extensions_mut().insert(quotas);
    }
    Ok(request)
}

impl<S: MetadataService> GuardedMetadata<S> {
    /// With `parents`, the ancestors that the caller may not create must be there already.
    async fn require_create<T: Sync>(
        &self,
        request: &Request<T>,
        path: &[Segment],
        parents: bool,
    ) -> Result<(), Status> {
        require(request, Right::Write, path)?;
        let depth = path.len().min(crate::metadata::MAX_DEPTH);
        let mut ancestors = (1..depth).rev().map(|depth| &path[..depth]);
        let denied = |path| Some((path, require(request, Right::Write, path).err()?));
        let Some((ancestor, refusal)) = parents.then(|| ancestors.find_map(denied)).flatten()
        else {
            return Ok(());
        };
        let get = Request::new(GetRequest {
            path: ancestor.to_vec(),
            id: String::new(),
        });
        match self.0.get(get).await {
            Err(status) if status.code() == Code::NotFound => Err(refusal.into()),
            found => found.map(drop),
        }
    }
}

#[tonic::async_trait]
impl<S: MetadataService> MetadataService for GuardedMetadata<S> {
    async fn create(&self, request: Request<CreateRequest>) -> Answer<CreateResponse> {
        let asked = request.get_ref();
        self.require_create(&request, &asked.path, asked.create_parents)
            .await?;
        self.0.create(charged(request)?).await
    }

    async fn get(&self, request: Request<GetRequest>) -> Answer<GetResponse> {
        if !request.get_ref().path.is_empty() {
            require(&request, Right::Read, &request.get_ref().path)?;
            return self.0.get(request).await;
        }
        // The refusal must not say where the entity is.
        let caller = caller(&request)?.clone();
        let found = self.0.get(request).await?;
        match &found.get_ref().entity {
            Some(it) if caller.may(Right::Read, Space::Meta, &parts(&it.path)) => Ok(found),
            _ => Err(caller.refusal(Right::Read, "that entity").into()),
        }
    }

    async fn alter(&self, request: Request<AlterRequest>) -> Answer<AlterResponse> {
        require(&request, Right::Write, &request.get_ref().path)?;
        self.0.alter(charged(request)?).await
    }

    async fn alter_each(&self, request: Request<AlterEachRequest>) -> Answer<AlterEachResponse> {
        for alter in &request.get_ref().alters {
            require(&request, Right::Write, &alter.path)?;
        }
        crate::metadata::alter_each(self, request).await
    }

    async fn rename(&self, request: Request<RenameRequest>) -> Answer<RenameResponse> {
        require(&request, Right::Write, &request.get_ref().path)?;
        require(&request, Right::Write, &request.get_ref().to)?;
        self.0.rename(charged(request)?).await
    }

    async fn drop(&self, request: Request<DropRequest>) -> Answer<DropResponse> {
        require(&request, Right::Write, &request.get_ref().path)?;
        self.0.drop(charged(request)?).await
    }

    async fn import(&self, request: Request<ImportRequest>) -> Answer<ImportResponse> {
        let asked = request.get_ref();
        self.require_create(&request, &asked.path, asked.create_parents)
            .await?;
        self.0.import(charged(request)?).await
    }

    async fn list_children(
        &self,
        request: Request<ListChildrenRequest>,
    ) -> Answer<ListChildrenResponse> {
        let asked = request.get_ref();
        let mut name = parts(&asked.path);
        name.extend(Some(&*asked.kind).filter(|kind| !kind.is_empty()));
        caller(&request)?.require(Right::Read, Space::Meta, &name)?;
        self.0.list_children(request).await
    }

    async fn history(&self, request: Request<HistoryRequest>) -> Answer<HistoryResponse> {
        require(&request, Right::Read, &request.get_ref().path)?;
        self.0.history(request).await
    }
}
