//! Spans and counts for `MetadataService`'s calls.

use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use tonic::Code;
use tonic::service::Routes;
use tracing::Instrument;

use crate::telemetry::metrics::METRICS;
use crate::telemetry::trace;

const METADATA_SERVICE: &str = "/leasegate.v1.MetadataService/";
const METADATA_CALLS: [&str; 9] = [
    "Create",
    "Get",
    "Alter",
    "AlterEach",
    "Rename",
    "Drop",
    "ListChildren",
    "History",
    "Import",
];

/// Observes `MetadataService`, which must already be among the routes.
pub fn observed(routes: Routes) -> Routes {
    routes
        .into_axum_router()
        .layer(from_fn(metadata_call))
        .into()
}

async fn metadata_call(request: Request, next: Next) -> Response {
    let name = request.uri().path().strip_prefix(METADATA_SERVICE);
    let Some(call) = METADATA_CALLS.into_iter().find(|call| Some(*call) == name) else {
        return next.run(request).await;
    };
    let span = tracing::info_span!(
        "metadata",
        otel.name = format!("MetadataService/{call}"),
        otel.kind = "server"
    );
    trace::continue_request(&span, request.headers());
    let response = next.run(request).instrument(span.clone()).await;
    // A unary call that fails has no body, so its status is among the headers.
    let status = response.headers().get("grpc-status");
    let code = status.map_or(Code::Ok, |status| Code::from_bytes(status.as_bytes()));
    let outcome = count(call, code);
    if outcome == "failed" {
        trace::fail(&span, code);
    }
    trace::outcome(&span, outcome);
    response
}

/// Counts a call, and gives the word for its outcome.
pub(super) fn count(call: &'static str, code: Code) -> &'static str {
    let outcome = match code {
        Code::Ok => "ok",
        Code::Aborted => "conflict",
        Code::NotFound | Code::AlreadyExists | Code::FailedPrecondition => "refused",
        Code::InvalidArgument | Code::OutOfRange => "invalid",
        Code::Unauthenticated | Code::PermissionDenied => "denied",
        _ => "failed",
    };
    let labels = [("call", call), ("outcome", outcome)];
    METRICS.metadata_calls.get_or_create(&labels).inc();
    outcome
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use prost_types::FileDescriptorSet;

    #[test]
    fn every_metadata_call_is_observed() {
        let set = FileDescriptorSet::decode(leasegate_proto::FILE_DESCRIPTOR_SET).unwrap();
        let mut services = set.file.iter().flat_map(|file| &file.service);
        let service = services
            .find(|service| service.name() == "MetadataService")
            .unwrap();
        for method in &service.method {
            assert!(
                super::METADATA_CALLS.contains(&method.name()),
                "{}",
                method.name()
            );
        }
    }
}
