//! The metadata calls as a [`Transport`](crate::transport::Transport) carries them. Public for the
//! sidecar's tests only; it changes between releases.

use leasegate_proto::v1::{self, metadata_service_client::MetadataServiceClient};
use tonic::Status;

use super::{Entity, Error, Page};
use crate::transport::{ATTEMPT_TIMEOUT, Channel};

#[derive(Debug, Clone)]
pub enum Call {
    Create(v1::CreateRequest),
    Get(v1::GetRequest),
    Alter(v1::AlterRequest),
    Rename(v1::RenameRequest),
    Drop(v1::DropRequest),
    Import(v1::ImportRequest),
    List(v1::ListChildrenRequest),
    History(v1::HistoryRequest),
}

#[derive(Debug, Clone)]
#[allow(clippy::large_enum_variant)]
pub enum Reply {
    Entity(Option<v1::Entity>),
    /// With the next page's token.
    Page(Vec<v1::Entity>, String),
}

impl Call {
    pub(super) fn only_reads(&self) -> bool {
        matches!(self, Self::Get(_) | Self::List(_) | Self::History(_))
    }

    pub(crate) async fn over(self, channel: Channel) -> Result<Reply, Status> {
        let mut grpc = MetadataServiceClient::new(channel).max_decoding_message_size(64 << 20);
        Ok(match self {
            Self::Create(call) => {
                Reply::Entity(grpc.create(timed(call)).await?.into_inner().entity)
            }
            Self::Get(call) => Reply::Entity(grpc.get(timed(call)).await?.into_inner().entity),
            Self::Alter(call) => Reply::Entity(grpc.alter(timed(call)).await?.into_inner().entity),
            Self::Rename(call) => {
                Reply::Entity(grpc.rename(timed(call)).await?.into_inner().entity)
            }
            Self::Import(call) => {
                Reply::Entity(grpc.import(timed(call)).await?.into_inner().entity)
            }
            Self::Drop(call) => grpc.drop(timed(call)).await.map(|_| Reply::Entity(None))?,
            Self::List(call) => {
                let page = grpc.list_children(timed(call)).await?.into_inner();
                Reply::Page(page.entities, page.next_page_token)
            }
            Self::History(call) => {
                let page = grpc.history(timed(call)).await?.into_inner();
                Reply::Page(page.versions, page.next_page_token)
            }
        })
    }
}

pub(super) fn timed<T>(message: T) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    request.set_timeout(ATTEMPT_TIMEOUT);
    request
}

impl Reply {
    pub(super) fn entity(self) -> Result<Entity, Error> {
        match self {
            Self::Entity(Some(entity)) => Ok(Entity::from_wire(entity)),
            _ => Err(mismatched()),
        }
    }

    pub(super) fn page(self) -> Result<Page, Error> {
        let Self::Page(entities, next) = self else {
            return Err(mismatched());
        };
        Ok(Page {
            entities: entities.into_iter().map(Entity::from_wire).collect(),
            next: Some(next).filter(|token| !token.is_empty()),
        })
    }
}

fn mismatched() -> Error {
    crate::Error::Unknown("the sidecar's reply does not match the call".into()).into()
}
