//! Input at and past each limit, and the contract's codes, through the generated client.

use leasegate_client::metadata::Path;
use leasegate_proto::v1::{self, metadata_service_client::MetadataServiceClient};
use leasegate_tests::sdk::path;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::pair::{Pair, fails_saying, on_both_stores};

on_both_stores!(
    the_largest_write_fits,
    what_is_past_a_limit_is_refused_by_name_and_changes_nothing,
    a_move_cannot_push_a_descendant_past_the_depth_limit,
    each_refusal_has_its_code_and_reason,
);

const MIB: usize = 1 << 20;

fn deep(depth: usize, kind: &str, name: &str) -> Path {
    (0..depth).fold(Path::root(), |path, _| path.child(kind, name))
}

fn wire(depth: usize, kind: &str, name: &str) -> Vec<v1::Segment> {
    let (kind, name) = (kind.into(), name.into());
    vec![v1::Segment { kind, name }; depth]
}

/// Creates an empty entity and its ancestors, through the first sidecar.
async fn make(pair: &Pair, path: &Path) {
    pair.a.with_parents().create(path, "").await.unwrap();
}

async fn the_largest_write_fits(pair: Pair) {
    let kind = "/".repeat(128);
    let (from, to) = (
        deep(32, &kind, &"a".repeat(1024)),
        deep(32, &kind, &"b".repeat(1024)),
    );
    let named = pair.a.with_parents().with_request_id("r".repeat(1024));
    let entity = named.create(&from, vec![1; MIB]).await.unwrap();
    let entity = pair.b.alter(&entity, vec![2; MIB]).await.unwrap();
    let missing = pair.b.rename(&entity, &to).await.unwrap_err();
    assert!(missing.to_string().ends_with("does not exist"), "{missing}");
    make(&pair, &to.parent()).await;
    pair.b.rename(&entity, &to).await.unwrap();
    assert_eq!(
        pair.a.get_by_id(&entity.id).await.unwrap().body,
        vec![2; MIB]
    );
}

async fn what_is_past_a_limit_is_refused_by_name_and_changes_nothing(pair: Pair) {
    let mut grpc = MetadataServiceClient::connect(pair.url(0)).await.unwrap();
    let create = |path, size: usize, request_id: usize| v1::CreateRequest {
        path,
        body: vec![0; size].into(),
        request_id: "r".repeat(request_id),
        create_parents: true,
    };
    let (plain, long) = (|| wire(1, "t", "x"), "x".repeat(1025));
    for (path, size, request_id, named) in [
        (plain(), MIB + 1, 1, "limit of 1 MiB"),
        (plain(), 8 * MIB, 1, "limit of 1 MiB"),
        (
            wire(33, "t", "x"),
            0,
            1,
            "depth of 33, over the limit of 32",
        ),
        (wire(0, "t", "x"), 0, 1, "the path is empty"),
        (wire(1, "", "x"), 0, 1, "a kind must have 1 to 128 bytes"),
        (
            wire(1, "t", &long),
            0,
            1,
            "a name must have 1 to 1024 bytes",
        ),
        (plain(), 0, 1025, "the request id must have 1 to 1024 bytes"),
    ] {
        let status = grpc
            .create(create(path, size, request_id))
            .await
            .unwrap_err();
        assert_eq!(status.code(), Code::InvalidArgument);
        assert!(status.message().contains(named), "{status}");
    }
    let huge = pair.a.create(&path("t:x"), vec![0; 20 * MIB]).await;
    assert!(!fails_saying(huge, "1 MiB").is_unknown());
    assert_eq!(pair.keys().await.len(), 0);
}

async fn a_move_cannot_push_a_descendant_past_the_depth_limit(pair: Pair) {
    make(&pair, &deep(31, "s", "x")).await;
    pair.add("c:1/c:2").await;
    let top = pair.a.get(&path("s:x")).await.unwrap();
    fails_saying(
        pair.a.rename(&top, &path("c:1/c:2/s:x")).await,
        "depth limit of 32",
    );
    pair.a.rename(&top, &path("c:1/s:x")).await.unwrap();
}

async fn each_refusal_has_its_code_and_reason(pair: Pair) {
    let mut grpc = MetadataServiceClient::connect(pair.url(0)).await.unwrap();
    let entity = pair.add("t:x").await;
    pair.add("t:x/t:x").await;
    let said = |status: Status| {
        (
            status.code(),
            status.get_details_error_info().unwrap().reason,
        )
    };
    let create = v1::CreateRequest {
        path: wire(1, "t", "x"),
        ..Default::default()
    };
    let taken = said(grpc.create(create).await.unwrap_err());
    assert_eq!(taken, (Code::AlreadyExists, "NAME_TAKEN".into()));

    let mut drop = async |name: &str, version, token| {
        let request = v1::DropRequest {
            path: wire(1, "t", name),
            id: entity.id.clone(),
            version,
            token,
            ..Default::default()
        };
        said(grpc.drop(request).await.unwrap_err())
    };
    for (name, version, token, code, reason) in [
        ("y", 1, 0, Code::NotFound, "ENTITY_NOT_FOUND"),
        ("x", 2, 0, Code::Aborted, "VERSION_CONFLICT"),
        ("x", 1, 0, Code::FailedPrecondition, "NOT_EMPTY"),
        ("x", 1, 9, Code::FailedPrecondition, "LEASE_LOST"),
    ] {
        assert_eq!(drop(name, version, token).await, (code, reason.into()));
    }
    assert_eq!(drop("x", 0, 0).await.0, Code::InvalidArgument);
    assert_eq!(drop("x", 1, -1).await.0, Code::InvalidArgument);
    let _guard = pair.hold(&entity).await;
    assert_eq!(
        drop("x", 1, 0).await,
        (Code::FailedPrecondition, "LEASE_HELD".into())
    );
}
