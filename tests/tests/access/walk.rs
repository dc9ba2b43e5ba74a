//! Every RPC and every route, from the sidecar's own lists, with every kind of caller. Each request
//! is about something named `theirs`.

use std::collections::BTreeSet;

use bytes::Bytes;
use futures::stream;
use leasegate::access::PROBES;
use leasegate::paimon::route::{Action, ROUTES, RouteSpec, Scope};
use leasegate::ui::{self, Reveals};
use leasegate_proto::v1::session_request::Call;
use leasegate_proto::v1::session_response::Reply;
use leasegate_proto::v1::*;
use leasegate_tests::rest::HTTP;
use leasegate_tests::sidecar::Sidecar;
use leasegate_tests::wire::{Raw, channel};
use prost::Message;
use prost_types::{FileDescriptorProto, FileDescriptorSet};
use serde_json::json;
use tonic::{Code, Status};
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;
use tonic_reflection::pb::v1::{ServerReflectionRequest, ServerReflectionResponse};

use leasegate_tests::fake_catalog::{FakeCatalog, ok};

use crate::support::{Guarded, lasting, secret};

const TOKENS: [(&str, &str); 5] = [
    ("other", "write,revoke lease:mine* meta:k:mine paimon:mine"),
    ("read", "read lease:theirs* meta:k:* paimon:theirs"),
    ("lease", "lease lease:theirs* meta:k:* paimon:theirs"),
    ("write", "write lease:theirs* meta:k:* paimon:theirs"),
    ("revoke", "revoke lease:theirs* meta:k:* paimon:theirs"),
];
const CALLERS: [Option<&str>; 8] = [
    None,
    Some("wrong"),
    Some("other"),
    Some("read"),
    Some("lease"),
    Some("write"),
    Some("revoke"),
    Some("admin"),
];

/// Who gets past the gate.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Open {
    ToAll,
    ToAnyToken,
    To(&'static [&'static str]),
}

const READ: Open = Open::To(&["read", "lease", "write", "revoke"]);
const LEASE: Open = Open::To(&["lease", "write"]);
const WRITE: Open = Open::To(&["write"]);
const REVOKE: Open = Open::To(&["revoke"]);
const ADMIN: Open = Open::To(&[]);

#[derive(Debug, PartialEq)]
enum Verdict {
    Unknown,
    Forbidden,
    Admitted,
}

fn expected(open: Open, caller: Option<&str>) -> Verdict {
    match (open, caller) {
        (Open::ToAll, _) | (_, Some("admin")) => Verdict::Admitted,
        (_, None | Some("wrong")) => Verdict::Unknown,
        (Open::To(names), Some(name)) if !names.contains(&name) => Verdict::Forbidden,
        _ => Verdict::Admitted,
    }
}

/// Sends one message to any RPC, and gives the first that comes back.
async fn rpc(
    sidecar: &Sidecar,
    caller: Option<&str>,
    path: &str,
    message: Vec<u8>,
) -> Result<Bytes, Status> {
    let mut grpc = tonic::client::Grpc::new(channel(sidecar).await);
    let mut request = tonic::Request::new(stream::iter([Bytes::from(message)]));
    if let Some(name) = caller {
        let value = format!("Bearer {}", secret(name)).parse().unwrap();
        request.metadata_mut().insert("authorization", value);
    }
    grpc.ready().await.unwrap();
    let response = grpc.streaming(request, path.parse().unwrap(), Raw).await?;
    Ok(response.into_inner().message().await?.unwrap_or_default())
}

fn verdict(code: Code) -> Verdict {
    match code {
        Code::Unauthenticated => Verdict::Unknown,
        Code::PermissionDenied => Verdict::Forbidden,
        Code::Unimplemented | Code::Unavailable | Code::Internal => panic!("{code:?}"),
        _ => Verdict::Admitted,
    }
}

fn reflection(request: MessageRequest) -> Vec<u8> {
    let request = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(request),
    };
    request.encode_to_vec()
}

/// The path of every RPC, as the running sidecar lists them.
async fn rpcs(sidecar: &Sidecar) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    for version in ["v1", "v1alpha"] {
        let path = format!("/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo");
        let ask = async |request| {
            let answer = rpc(sidecar, Some("admin"), &path, reflection(request)).await;
            let answer = ServerReflectionResponse::decode(answer.unwrap()).unwrap();
            answer.message_response.unwrap()
        };
        let listed = ask(MessageRequest::ListServices(String::new())).await;
        let MessageResponse::ListServicesResponse(listed) = listed else {
            panic!("{listed:?}");
        };
        for service in listed.service {
            let found = ask(MessageRequest::FileContainingSymbol(service.name)).await;
            let MessageResponse::FileDescriptorResponse(found) = found else {
                panic!("{found:?}");
            };
            let file = FileDescriptorProto::decode(&found.file_descriptor_proto[0][..]).unwrap();
            for service in &file.service {
                let service_path = format!("/{}.{}", file.package(), service.name());
                let methods = service.method.iter();
                paths.extend(methods.map(|it| format!("{service_path}/{}", it.name())));
            }
        }
    }
    paths
}

/// Sets the given fields of a message.
macro_rules! message {
    ($kind:ident { $($field:ident: $value:expr),* }) => {{
        let mut message = $kind::default();
        $(message.$field = $value;)*
        message
    }};
}

fn lease_call(name: &str) -> (Call, Open) {
    macro_rules! on_resource {
        ($kind:ident) => {
            message!($kind {
                resource: "theirs".into()
            })
        };
    }
    let prefix = "theirs".to_owned();
    match name {
        "acquire" => (Call::Acquire(on_resource!(AcquireRequest)), LEASE),
        "acquire_all" | "acquireall" => {
            let request = message!(AcquireAllRequest {
                resources: vec!["theirs".into()]
            });
            (Call::AcquireAll(request), LEASE)
        }
        "renew" => (Call::Renew(on_resource!(RenewRequest)), LEASE),
        "release" => (Call::Release(on_resource!(ReleaseRequest)), LEASE),
        "withdraw" => (Call::Withdraw(on_resource!(WithdrawRequest)), LEASE),
        "revoke" => (Call::Revoke(on_resource!(RevokeRequest)), REVOKE),
        "check" => (Call::Check(on_resource!(CheckRequest)), READ),
        "list" => (Call::List(message!(ListRequest { prefix: prefix })), READ),
        _ => panic!("say here who may call {name}"),
    }
}

fn sample(path: &str) -> (Vec<u8>, Open) {
    let theirs = || {
        vec![message!(Segment {
            kind: "k".into(),
            name: "theirs".into()
        })]
    };
    macro_rules! on_path {
        ($kind:ident) => {
            message!($kind { path: theirs() }).encode_to_vec()
        };
    }
    let (service, method) = path[1..].split_once('/').unwrap();
    match (service.trim_start_matches("leasegate.v1."), method) {
        ("grpc.health.v1.Health", _) => (Vec::new(), Open::ToAll),
        (_, "ServerReflectionInfo") => {
            let list = MessageRequest::ListServices(String::new());
            (reflection(list), Open::ToAnyToken)
        }
        // Its calls have a walk of their own.
        ("LeaseService", "Session") => (Vec::new(), Open::ToAnyToken),
        ("LeaseService", "Watch") => (
            message!(WatchRequest {
                prefix: "theirs".into()
            })
            .encode_to_vec(),
            READ,
        ),
        ("LeaseService", _) => {
            // A oneof is its field's tag, the length and then the unary request itself.
            let ((call, open), mut bytes) = (lease_call(&method.to_lowercase()), Vec::new());
            call.encode(&mut bytes);
            (bytes.split_off(2), open)
        }
        ("MetadataService", "Create") => (on_path!(CreateRequest), WRITE),
        ("MetadataService", "Alter") => (on_path!(AlterRequest), WRITE),
        ("MetadataService", "AlterEach") => {
            let alters = vec![message!(AlterRequest { path: theirs() })];
            (AlterEachRequest { alters }.encode_to_vec(), WRITE)
        }
        ("MetadataService", "Drop") => (on_path!(DropRequest), WRITE),
        ("MetadataService", "Import") => (on_path!(ImportRequest), WRITE),
        ("MetadataService", "Rename") => (
            message!(RenameRequest {
                path: theirs(),
                to: theirs()
            })
            .encode_to_vec(),
            WRITE,
        ),
        ("MetadataService", "Get") => (on_path!(GetRequest), READ),
        ("MetadataService", "ListChildren") => (on_path!(ListChildrenRequest), READ),
        ("MetadataService", "History") => (on_path!(HistoryRequest), READ),
        _ => panic!("say here who may call {path}"),
    }
}

#[tokio::test]
async fn every_rpc_admits_only_those_with_its_right() {
    let guarded = Guarded::start(&TOKENS).await;
    let paths = rpcs(&guarded.sidecar).await;
    assert!(paths.len() >= 21, "{paths:?}");
    for path in paths {
        for caller in CALLERS {
            let (message, open) = sample(&path);
            let answer = rpc(&guarded.sidecar, caller, &path, message).await;
            let found = verdict(answer.as_ref().map_or_else(Status::code, |_| Code::Ok));
            assert_eq!(
                found,
                expected(open, caller),
                "{path} {caller:?} {answer:?}"
            );
        }
    }
}

#[tokio::test]
async fn every_call_on_a_session_admits_only_those_with_its_right() {
    let guarded = Guarded::start(&TOKENS).await;
    let set = FileDescriptorSet::decode(leasegate_proto::FILE_DESCRIPTOR_SET).unwrap();
    let mut messages = set.file.iter().flat_map(|file| &file.message_type);
    let request = messages.find(|it| it.name() == "SessionRequest").unwrap();
    // Cancel reaches only the stream's own calls, and gets no answer.
    let calls =
        (request.field.iter()).filter(|it| it.oneof_index.is_some() && it.name() != "cancel");
    let calls: Vec<_> = calls.map(|field| field.name()).collect();
    assert!(calls.len() >= 7, "{calls:?}");
    for name in calls {
        for caller in CALLERS {
            let (call, open) = lease_call(name);
            let message = message!(SessionRequest { call: Some(call) }).encode_to_vec();
            let path = "/leasegate.v1.LeaseService/Session";
            let code = match rpc(&guarded.sidecar, caller, path, message).await {
                Ok(answer) => match SessionResponse::decode(answer).unwrap().reply.unwrap() {
                    Reply::Failure(failure) => failure.code.into(),
                    _ => Code::Ok,
                },
                Err(status) => status.code(),
            };
            assert_eq!(verdict(code), expected(open, caller), "{name} {caller:?}");
        }
    }
}

async fn http(
    sidecar: &Sidecar,
    caller: Option<&str>,
    method: &str,
    path: &str,
) -> (Verdict, String) {
    let object = json!({"database": "theirs", "object": "t"});
    let body =
        json!({"name": "theirs", "identifier": object, "source": object, "destination": object});
    let mut request = HTTP.request(method.parse().unwrap(), format!("{}{path}", sidecar.http()));
    if let Some(name) = caller {
        request = request.header("Leasegate-Auth", secret(name));
    }
    let answer = request.body(body.to_string()).send().await.unwrap();
    let (status, text) = (answer.status().as_u16(), answer.text().await.unwrap());
    let verdict = match status {
        401 => Verdict::Unknown,
        403 => Verdict::Forbidden,
        404 if text.contains("is hidden") => Verdict::Forbidden,
        _ => Verdict::Admitted,
    };
    (verdict, text)
}

/// A method, a path, and who may call it.
type Route = (&'static str, String, Open);

/// Calls the route, checks that the verdict is the expected one, and gives it.
async fn judged(sidecar: &Sidecar, caller: Option<&str>, (method, path, open): &Route) -> Verdict {
    let (found, body) = http(sidecar, caller, method, path).await;
    let wanted = expected(*open, caller);
    assert_eq!(found, wanted, "{method} {path} {caller:?} {body}");
    found
}

fn paimon_route(spec: &RouteSpec) -> Route {
    let path = (spec.pattern.replace("{database}", "theirs")).replace(['{', '}'], "");
    let open = match (spec.scope, spec.action) {
        (Scope::Nothing, _) => Open::ToAnyToken,
        // Each gets its own part of the answer.
        (Scope::Catalog, Action::Read) => Open::ToAnyToken,
        (Scope::Catalog, _) => ADMIN,
        (_, Action::Read) => READ,
        (_, Action::Lease) => LEASE,
        (_, Action::Write) => WRITE,
    };
    (spec.method, path, open)
}

fn paimon_routes() -> impl Iterator<Item = Route> {
    let unlisted = [
        ("GET", "/v1/p/databases/theirs/tables/t/something-new"),
        ("PUT", "/v1/p/databases/theirs"),
        ("GET", "/v1/p/databases/theirs/"),
    ];
    let unlisted = unlisted.map(|(method, path)| (method, path.into(), ADMIN));
    ROUTES.iter().map(paimon_route).chain(unlisted)
}

/// The walks take each route's right from its row, so this holds the rows to what the routes do.
#[test]
fn a_route_needs_write_unless_it_only_reads_or_takes_a_lease() {
    let reads = ["/auth", "/list-by-names", "/list-by-filter"];
    for spec in ROUTES {
        let (method, pattern) = (spec.method, spec.pattern);
        let action = if method == "GET" || reads.iter().any(|it| pattern.ends_with(it)) {
            Action::Read
        } else if pattern.contains("/commit-lock") {
            Action::Lease
        } else {
            Action::Write
        };
        assert_eq!(spec.action, action, "{method} {pattern}");
        let is_of_table = spec.scope == Scope::Table;
        assert_eq!(is_of_table, pattern.contains("{table}"), "{pattern}");
    }
}

#[tokio::test]
async fn every_route_of_the_built_in_catalog_admits_only_those_with_its_right() {
    let guarded = Guarded::start(&TOKENS).await;
    for route in paimon_routes() {
        for caller in CALLERS {
            judged(&guarded.sidecar, caller, &route).await;
        }
    }
}

#[tokio::test]
async fn no_refused_request_reaches_the_upstream() {
    let upstream = FakeCatalog::bare(|_| ok(serde_json::json!({}))).await;
    let builder = Sidecar::builder().args(["--upstream", &upstream.url]);
    let guarded = Guarded::start_from(builder, &TOKENS).await;
    for route in paimon_routes() {
        for caller in CALLERS {
            let found = judged(&guarded.sidecar, caller, &route).await;
            let (_, path, _) = &route;
            // The adapter answers these itself, and finds the sample body wanting.
            let forwarded = found == Verdict::Admitted && !path.contains("/commit");
            assert_eq!(
                upstream.take_calls().len(),
                usize::from(forwarded),
                "{path}"
            );
        }
    }
}

#[tokio::test]
async fn no_other_route_shows_a_name_to_those_who_may_not_read_it() {
    let guarded = Guarded::start(&TOKENS).await;
    guarded
        .client("admin")
        .grant(lasting("theirs"))
        .await
        .unwrap();
    let pages = ui::ROUTES
        .iter()
        .map(|route| (route.path, Some(route.reveals)));
    let probes = PROBES.map(|path| (path, Some(Reveals::Nothing)));
    for (path, reveals) in pages.chain(probes).chain([("/unlisted", None)]) {
        let open = match reveals {
            Some(Reveals::Nothing) => Open::ToAll,
            Some(_) => Open::ToAnyToken,
            None => ADMIN,
        };
        for caller in CALLERS {
            let may_read = expected(READ, caller) == Verdict::Admitted;
            let shown = reveals == Some(Reveals::Names) && may_read;
            // The page follows the store a moment later.
            let look = async || {
                let (found, body) = http(&guarded.sidecar, caller, "GET", path).await;
                (!shown || body.contains("theirs")).then_some((found, body))
            };
            let (found, body) = leasegate_tests::process::eventually(path, look).await;
            assert_eq!(found, expected(open, caller), "{path} {caller:?}");
            assert_eq!(body.contains("theirs"), shown, "{path} {caller:?}");
        }
    }
}
