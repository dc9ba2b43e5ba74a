//! Bad input and overload.

use std::time::Duration;

use leasegate_proto::v1::session_request::Call;
use leasegate_proto::v1::session_response::Reply;
use leasegate_proto::{to_wire, v1};
use leasegate_tests::cli::assert_says;
use leasegate_tests::deployment::Deployment;
use leasegate_tests::process::PATIENCE;
use leasegate_tests::sdk::{ask, take};
use leasegate_tests::sidecar::Sidecar;
use leasegate_tests::wire::{acquire_request, open_session, unary};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::support::SECOND;

#[track_caller]
fn assert_invalid<T: std::fmt::Debug>(answer: Result<T, Status>, parts: &[&str]) {
    let status = answer.unwrap_err();
    assert_eq!(status.code(), Code::InvalidArgument, "{status}");
    assert_eq!(
        status.get_details_error_info().unwrap().reason,
        "INVALID_ARGUMENT"
    );
    assert_says(status.message(), parts);
}

fn acquire(change: impl FnOnce(&mut v1::AcquireRequest)) -> v1::AcquireRequest {
    let mut request = acquire_request("r", "a", PATIENCE);
    change(&mut request);
    request
}

#[tokio::test]
async fn bad_input_is_refused_with_its_field_and_limit() {
    let sidecar = Sidecar::embedded().await;
    let mut service = unary(&sidecar).await;
    // Limits count bytes, not characters.
    let (longest, too_long) = ("é".repeat(512), "é".repeat(512) + "x");
    let (least, most, nano) = (SECOND / 10, 86_400 * SECOND, Duration::from_nanos(1));
    let negative = Some(prost_types::Duration {
        seconds: -1,
        nanos: 0,
    });
    let absurd = Some(prost_types::Duration {
        seconds: i64::MAX,
        nanos: i32::MAX,
    });

    for (request, field) in [
        (acquire(|it| it.resource.clear()), "resource"),
        (acquire(|it| it.resource = too_long.clone()), "resource"),
        (acquire(|it| it.holder.clear()), "holder"),
        (acquire(|it| it.holder = too_long.clone()), "holder"),
        (acquire(|it| it.request_id = too_long.clone()), "request_id"),
        (acquire(|it| it.label = too_long.clone()), "label"),
    ] {
        assert_invalid(service.acquire(request).await, &[field, "1024"]);
    }
    for (ttl, limit) in [
        (None, "100 ms"),
        (negative, "100 ms"),
        (Some(to_wire(least - nano)), "100 ms"),
        (Some(to_wire(most + nano)), "24 h"),
        (absurd, "24 h"),
    ] {
        let request = acquire(|it| it.ttl = ttl);
        assert_invalid(service.acquire(request).await, &["ttl", limit]);
    }
    for (shared, limit, parts) in [
        (true, -1, ["limit", "1000"]),
        (true, 1001, ["limit", "1000"]),
        (false, 3, ["limit", "shared"]),
    ] {
        let request = acquire(|it| (it.shared, it.limit) = (shared, limit));
        assert_invalid(service.acquire(request).await, &parts);
    }
    assert_invalid(
        service.acquire_all(v1::AcquireAllRequest::default()).await,
        &["resources", "1 to 32"],
    );
    let request = acquire(|it| it.wait = negative);
    assert_invalid(service.acquire(request).await, &["wait", "zero"]);
    for (resource, token, parts) in [
        ("r", 0, ["token", "1"]),
        ("r", -1, ["token", "at least 1"]),
        ("", 1, ["resource", "1024"]),
        (&too_long, 1, ["resource", "1024"]),
    ] {
        let resource = || resource.to_owned();
        let renew = v1::RenewRequest {
            resource: resource(),
            token,
        };
        assert_invalid(service.renew(renew).await, &parts);
        let release = v1::ReleaseRequest {
            resource: resource(),
            token,
            after: None,
        };
        assert_invalid(service.release(release).await, &parts);
        let revoke = v1::RevokeRequest {
            resource: resource(),
            token,
            now: false,
        };
        assert_invalid(service.revoke(revoke).await, &parts);
        if token != 0 {
            let check = v1::CheckRequest {
                resource: resource(),
                token,
            };
            assert_invalid(service.check(check).await, &parts);
        }
    }
    assert_eq!(
        sidecar.client().list("", 1, None).await.unwrap().resources,
        []
    );

    for request in [
        acquire(|it| (it.resource, it.holder) = (longest.clone(), longest.clone())),
        acquire(|it| (it.resource, it.ttl) = ("least".into(), Some(to_wire(least)))),
        acquire(|it| (it.ttl, it.wait) = (Some(to_wire(most)), absurd)),
    ] {
        assert!(service.acquire(request).await.unwrap().into_inner().granted);
    }
}

#[tokio::test]
async fn a_full_queue_refuses_more_waiters_and_the_holder_goes_on_renewing() {
    let sidecar = Sidecar::embedded().await;
    let client = sidecar.client();
    let token = take(&client, ask("r", "holder")).await;
    let request = acquire(|it| it.wait = Some(to_wire(PATIENCE)));
    let call = move |_: u64| Call::Acquire(request.clone());
    let mut session = open_session(&mut unary(&sidecar).await, 10_001, call).await;

    let first = session.message().await.unwrap().unwrap();
    let Some(Reply::Failure(refusal)) = first.reply else {
        panic!("{first:?}")
    };
    assert_eq!(
        (first.id, Code::from(refusal.code)),
        (10_000, Code::ResourceExhausted)
    );
    assert_says(&refusal.message, &["10000 waiters"]);
    client.renew("r", token).await.unwrap();
}

#[tokio::test]
async fn overload_is_refused_at_once_and_spares_renewals() {
    let deployment = Deployment::on_etcd(1, 1).await;
    let (etcd, sidecar) = (deployment.etcd(), deployment.sidecar(0));
    let token = take(&sidecar.client(), ask("r", "a")).await;
    let mut service = unary(sidecar).await;

    // With the store at a standstill, calls pile up. Each renewal follows a call that is refused.
    etcd.freeze(0);
    let call = move |id: u64| match id % 2 {
        0 => Call::List(Default::default()),
        _ => Call::Renew(v1::RenewRequest {
            resource: "r".into(),
            token,
        }),
    };
    let mut session = open_session(&mut service, 200, call).await;
    let mut renewed = 0;
    while let Some(response) = session.message().await.unwrap() {
        match response.reply.unwrap() {
            Reply::Renew(reply) if reply.renewed => renewed += 1,
            Reply::List(_) => {}
            Reply::Failure(refusal) if response.id % 2 == 0 => {
                assert_eq!(
                    (Code::from(refusal.code), &*refusal.reason),
                    (Code::ResourceExhausted, "OVERLOADED")
                );
                if response.id == 198 {
                    etcd.thaw(0);
                }
            }
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(renewed, 100);
}
