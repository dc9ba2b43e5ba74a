//! gRPC calls with no SDK between.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use leasegate_proto::v1::lease_service_client::LeaseServiceClient;
use leasegate_proto::v1::session_request::Call;
use leasegate_proto::{to_wire, v1};
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::transport::{Channel, Endpoint};
use tonic::{Status, Streaming};

use crate::sidecar::Sidecar;

pub async fn channel(sidecar: &Sidecar) -> Channel {
    Endpoint::from_shared(sidecar.url())
        .unwrap()
        .connect()
        .await
        .unwrap()
}

pub async fn unary(sidecar: &Sidecar) -> LeaseServiceClient<Channel> {
    LeaseServiceClient::new(channel(sidecar).await)
}

pub fn acquire_request(resource: &str, holder: &str, ttl: Duration) -> v1::AcquireRequest {
    v1::AcquireRequest {
        resource: resource.into(),
        holder: holder.into(),
        ttl: Some(to_wire(ttl)),
        ..Default::default()
    }
}

/// Opens a session that sends `call(id)` for each id below `count`, as fast as they are taken.
pub async fn open_session(
    service: &mut LeaseServiceClient<Channel>,
    count: u64,
    call: impl Fn(u64) -> Call + Send + 'static,
) -> Streaming<v1::SessionResponse> {
    let requests = (0..count).map(move |id| v1::SessionRequest {
        id,
        call: Some(call(id)),
        ..Default::default()
    });
    let opened = service.session(futures::stream::iter(requests)).await;
    opened.unwrap().into_inner()
}

/// Messages as their bytes, so that a test need not build what they decode to.
pub struct Raw;

impl Codec for Raw {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, item: Bytes, to: &mut EncodeBuf<'_>) -> Result<(), Status> {
        to.put(item);
        Ok(())
    }
}

impl Decoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, from: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(from.copy_to_bytes(from.remaining())))
    }
}
