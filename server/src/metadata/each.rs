//! AlterEach: several Alters in one call, each with an outcome of its own.

use futures::future::join_all;
use leasegate_proto::v1::metadata_service_server::MetadataService;
use leasegate_proto::v1::{AlterEachRequest, AlterEachResponse, AlterOutcome};
use leasegate_proto::{MAX_ALTERS, reason};
use tonic::{Code, Request, Response, Status};
use tonic_types::StatusExt;

use super::observe;
use crate::error::Failure;

pub async fn alter_each(
    service: &impl MetadataService,
    request: Request<AlterEachRequest>,
) -> Result<Response<AlterEachResponse>, Status> {
    let (_, caller, AlterEachRequest { alters }) = request.into_parts();
    if alters.len() > MAX_ALTERS {
        let why = format!(
            "there are {} alters, over the limit of {MAX_ALTERS}",
            alters.len()
        );
        return Err(Failure::invalid(why).into());
    }
    let alter = async |alter| {
        let request = Request::from_parts(Default::default(), caller.clone(), alter);
        let outcome = match service.alter(request).await {
            Ok(altered) => AlterOutcome {
                entity: altered.into_inner().entity,
                ..Default::default()
            },
            Err(status) => AlterOutcome {
                entity: None,
                code: status.code().into(),
                reason: (status.get_details_error_info())
                    .map_or(reason::OUTCOME_UNKNOWN.into(), |info| info.reason),
                message: status.message().into(),
            },
        };
        observe::count("Alter", Code::from(outcome.code));
        outcome
    };
    let outcomes = join_all(alters.into_iter().map(alter)).await;
    Ok(Response::new(AlterEachResponse { outcomes }))
}
