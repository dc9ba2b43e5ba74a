use std::time::Duration;

use futures::StreamExt;
use http::Method;
use leasegate_client::metadata::Path;
use leasegate_client::{Acquire, Lease, Renewal};
use leasegate_proto::v1::lease_service_client::LeaseServiceClient;
use leasegate_tests::assert_matches;
use leasegate_tests::etcd::Etcd;
use leasegate_tests::iceberg;
use leasegate_tests::process::eventually;
use leasegate_tests::rest::{Answer, HTTP, LEASE, TURNS};
use leasegate_tests::sdk::{lasting, lease_of};
use leasegate_tests::sidecar::{Builder, Sidecar};
use leasegate_tests::wire::acquire_request;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::WithExportConfig;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Instrument;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

use crate::get_json;
use crate::jaeger::Jaeger;

const LONG: Duration = Duration::from_secs(600);
const CALLERS_TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLERS_CONTEXT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

fn trace_id(lease: &Lease) -> String {
    lease.traceparent[3..35].into()
}

/// Waits until the sidecar's mirror has this at `pointer` in the first row that `filter` leaves.
async fn shown(sidecar: &Sidecar, filter: &str, pointer: &str) -> serde_json::Value {
    let url = format!("{}/ui/status?filter={filter}", sidecar.http());
    eventually(pointer, async || {
        get_json(&url).await?["rows"][0].pointer(pointer).cloned()
    })
    .await
}

#[tokio::test]
async fn one_trace_runs_from_the_sdk_to_etcd_and_a_wait_links_to_the_holder() {
    let (jaeger, etcd) = tokio::join!(Jaeger::start(), Etcd::start(1));
    let start = |name| jaeger.sidecar(name).etcd(etcd.endpoints()).start();
    let (a, b) = tokio::join!(start("a"), start("b"));

    // The application's own subscriber, on this thread alone.
    let exporter = opentelemetry_otlp::SpanExporter::builder()
        .with_tonic()
        .with_endpoint(jaeger.otlp());
    let provider = SdkTracerProvider::builder()
        .with_resource(Resource::builder().with_service_name("writer").build())
        .with_batch_exporter(exporter.build().unwrap())
        .build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("writer"));
    let layer = layer.with_filter(filter_fn(|site| site.target().starts_with("leasegate")));
    // With only one subscriber, another test's thread could switch a span off for all threads.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry().with(layer));

    let request = |holder| lasting("orders", 9).holder(holder).wait(LONG);
    let (holder, waiter) = (a.client(), b.client());
    let first = holder.acquire(request("first")).await.unwrap();
    let first_trace = trace_id(first.lease());
    let work = async {
        shown(&b, "", "/waiters/0").await;
        assert_matches!(first.renewals().next().await, Some(Renewal::Renewed(_)));
        let (metadata, path) = (holder.metadata(), Path::root().child("table", "orders"));
        metadata
            .create(&path, "v1")
            .instrument(first.span().clone())
            .await
            .unwrap();
        first.release().await.unwrap();
    };
    let (second, ()) = tokio::join!(waiter.acquire(request("second")), work);
    let second = second.unwrap();
    let second_trace = trace_id(second.lease());
    holder.revoke("orders", second.token()).await.unwrap();
    second.lost().await;
    drop((second, holder, waiter));
    tokio::task::spawn_blocking(move || provider.force_flush())
        .await
        .unwrap()
        .unwrap();

    let life = [
        "lease > acquire > a: LeaseService/Acquire > etcd txn",
        "lease > renew > a: LeaseService/Renew > etcd txn",
        "lease > a: MetadataService/Create > etcd txn",
        "lease > release > a: LeaseService/Release > etcd txn",
    ];
    let trace = jaeger.trace_with(&first_trace, &life).await;
    assert_eq!(
        trace
            .one("lease > acquire > a: LeaseService/Acquire")
            .tag("outcome"),
        "granted"
    );
    assert_eq!(
        trace
            .0
            .iter()
            .find(|span| span.path == "lease")
            .unwrap()
            .tag("ended"),
        "released"
    );

    let (wait, loss) = (
        "lease > acquire > b: LeaseService/Acquire > wait",
        "b: LeaseService/Acquire > a: lease lost",
    );
    let trace = jaeger.trace_with(&second_trace, &[wait, loss]).await;
    assert_ne!(first_trace, second_trace);
    assert_eq!(trace.one(wait).links(), [&first_trace]);
    assert_eq!(trace.one(wait).tag("behind"), "first");
    assert_eq!(trace.one(loss).tag("reason"), "revoked");
    // It joined and it claimed. The beats of a wait of seconds would be several more.
    let writes = trace.all("LeaseService/Acquire > etcd txn");
    assert!(writes.filter(|span| span.tag("succeeded") == true).count() <= 3);
}

#[tokio::test]
async fn a_caller_without_context_gets_one_bounded_trace_that_ends_with_the_loss() {
    let jaeger = Jaeger::start().await;
    let sidecar = jaeger.sidecar("a").start().await;
    let client = sidecar.client();
    let lease = lease_of(&client, Acquire::new("r").ttl(Duration::from_secs(5))).await;
    shown(&sidecar, "", "/lease/token").await;
    for _ in 0..60 {
        client.renew("r", lease.token).await.unwrap();
    }
    let (renewal, loss) = (
        "LeaseService/Acquire > LeaseService/Renew > embedded txn",
        "LeaseService/Acquire > lease lost",
    );
    let trace = jaeger.trace_with(&trace_id(&lease), &[renewal, loss]).await;
    assert_eq!(trace.all(renewal).count(), 20);
    assert_eq!(trace.one(loss).tag("reason"), "expired");
}

#[tokio::test]
async fn a_unary_call_continues_its_header_and_ignores_a_broken_one() {
    let jaeger = Jaeger::start().await;
    let sidecar = jaeger.sidecar("a").start().await;
    let mut client = LeaseServiceClient::connect(sidecar.url()).await.unwrap();
    for (resource, header) in [("good", CALLERS_CONTEXT), ("bad", "00-<script>-01")] {
        let mut request = tonic::Request::new(acquire_request(resource, "h", LONG));
        request
            .metadata_mut()
            .insert("traceparent", header.parse().unwrap());
        let stored = client
            .acquire(request)
            .await
            .unwrap()
            .into_inner()
            .lease
            .unwrap()
            .traceparent;
        assert_eq!(stored.contains(CALLERS_TRACE), resource == "good");
        jaeger
            .trace_with(&stored[3..35], &["LeaseService/Acquire > embedded txn"])
            .await;
    }
}

#[tokio::test]
async fn a_rest_callers_trace_reaches_the_upstream_and_its_store() {
    let jaeger = Jaeger::start().await;
    let upstream = jaeger.sidecar("catalog").start().await;
    let flags = [
        "--turns",
        "--commit-lease=5m",
        "--upstream",
        &upstream.http(),
    ];
    let sidecar = jaeger.sidecar("gate").args(flags).start().await;
    let table = sidecar.first_table("t", &[]).await;
    let commit = table.request(Method::POST, "/commit");
    let commit = commit
        .header("traceparent", CALLERS_CONTEXT)
        .json(&table.prepare("w").await);
    assert!(Answer::to(commit).await.success());

    let route = "POST /v1/{prefix}/databases/{database}/tables/{table}/commit";
    let grant = format!("{route} > acquire > embedded txn");
    let publication =
        format!("{route} > publish > lease > upstream > catalog: {route} > embedded txn");
    let release = "publish > lease > release > embedded txn";
    let trace = jaeger
        .trace_with(CALLERS_TRACE, &[&grant, &publication, release])
        .await;
    assert_eq!(trace.one("publish").tag("outcome"), "published");
}

#[tokio::test]
async fn an_iceberg_commit_shows_its_load_its_turn_and_its_way_to_the_catalog() {
    let (jaeger, (catalog, loaded)) = tokio::join!(Jaeger::start(), iceberg::fake_catalog(&[]));
    let flags = [
        "--turns",
        "--commit-lease=5m",
        "--iceberg-upstream",
        &catalog.url,
    ];
    let sidecar = jaeger.sidecar("gate").args(flags).start().await;
    let commit = HTTP.post(format!(
        "{}/iceberg{}",
        sidecar.http(),
        iceberg::table_path("t")
    ));
    let commit = commit.header("traceparent", CALLERS_CONTEXT);
    Answer::to(commit.json(&iceberg::append(&loaded, "main", 7, 1)))
        .await
        .ok();

    let route = "POST /iceberg/v1/{prefix}/namespaces/{namespace}/tables/{name}";
    let steps = [
        "upstream",
        "acquire > embedded txn",
        "publish > lease > upstream",
        "publish > lease > release",
    ];
    let paths = steps.map(|step| format!("{route} > {step}"));
    let trace = jaeger
        .trace_with(CALLERS_TRACE, &paths.each_ref().map(String::as_str))
        .await;
    assert_eq!(trace.one("acquire").tag("table"), "d.t");
    assert_eq!(trace.one("publish").tag("snapshot"), 7);
    for call in catalog.take_calls() {
        assert!(
            call.headers["traceparent"]
                .to_str()
                .unwrap()
                .contains(CALLERS_TRACE)
        );
    }
}

#[tokio::test]
async fn a_turn_that_takes_several_requests_is_one_trace() {
    let jaeger = Jaeger::start().await;
    let sidecar = jaeger.sidecar("a").start().await;
    let table = sidecar.first_table("t", &[TURNS, (LEASE, "5m")]).await;
    assert!(table.lock("w").await.acquired());
    let id = shown(&sidecar, "entity/", "/lease/trace").await;
    assert!(table.renew("w").await.acquired());
    assert!(table.commit("w").await.success());

    let steps = [
        "commit-lock > acquire > renew > embedded txn",
        "commit-lock > acquire > publish > embedded txn",
    ];
    let trace = jaeger.trace_with(id.as_str().unwrap(), &steps).await;
    let request = trace.one("publish").links()[0];
    let request = jaeger.trace_with(request, &["/commit"]).await;
    assert_eq!(request.one("/commit").links(), [id.as_str().unwrap()]);
}

#[tokio::test]
async fn spans_reach_a_collector_that_demands_mutual_tls() {
    let dir = tempfile::tempdir().unwrap();
    let file = |name: &str, pem: String| {
        let path = dir.path().join(name);
        std::fs::write(&path, pem).unwrap();
        path.to_str().unwrap().to_owned()
    };
    let [(server, server_key), (client, client_key)] = ["127.0.0.1", "sidecar"].map(|name| {
        let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
        (
            file(name, made.cert.pem()),
            file(&format!("{name}.key"), made.signing_key.serialize_pem()),
        )
    });
    let jaeger = Jaeger::start_with(&[
        ("COLLECTOR_OTLP_GRPC_TLS_ENABLED", "true"),
        ("COLLECTOR_OTLP_GRPC_TLS_CERT", &server),
        ("COLLECTOR_OTLP_GRPC_TLS_KEY", &server_key),
        ("COLLECTOR_OTLP_GRPC_TLS_CLIENT_CA", &client),
    ])
    .await;
    let sidecar = Sidecar::builder()
        .env(
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
            jaeger.otlp().replace("http", "https"),
        )
        .env("OTEL_EXPORTER_OTLP_CERTIFICATE", server)
        .env("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", client)
        .env("OTEL_EXPORTER_OTLP_CLIENT_KEY", client_key);
    assert_reports_to(sidecar, &jaeger).await;
}

#[tokio::test]
async fn spans_reach_a_collectors_http_port() {
    let port = leasegate_tests::process::Port::reserve();
    let address = port.address().to_string();
    let jaeger = Jaeger::start_with(&[("COLLECTOR_OTLP_HTTP_HOST_PORT", &address)]).await;
    let sidecar = Sidecar::builder()
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{address}"))
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf");
    assert_reports_to(sidecar, &jaeger).await;
}

async fn assert_reports_to(sidecar: Builder, jaeger: &Jaeger) {
    let sidecar = sidecar.env("OTEL_BSP_SCHEDULE_DELAY", "50").start().await;
    let lease = lease_of(&sidecar.client(), Acquire::new("r")).await;
    jaeger
        .trace_with(&trace_id(&lease), &["LeaseService/Acquire"])
        .await;
}

#[tokio::test]
async fn a_shared_lease_and_several_leases_each_have_a_trace_of_their_own() {
    let jaeger = Jaeger::start().await;
    let sidecar = jaeger.sidecar("a").start().await;
    let client = sidecar.client();
    lease_of(&client, lasting("r", 600).shared()).await;
    let second = lease_of(&client, lasting("r", 600).limit(3)).await;
    let both = lease_of(&client, Acquire::all(["s", "t"]).ttl(LONG)).await;
    shown(&sidecar, "r", "/others/0").await;
    client.release("r", second.token).await.unwrap();

    let (acquire, release) = (
        "LeaseService/Acquire",
        "LeaseService/Acquire > LeaseService/Release",
    );
    let trace = jaeger
        .trace_with(&trace_id(&second), &[acquire, release])
        .await;
    assert_eq!(trace.one(acquire).tag("limit"), 3);
    let acquire_all = "LeaseService/AcquireAll";
    let trace = jaeger.trace_with(&trace_id(&both), &[acquire_all]).await;
    assert_eq!(trace.one(acquire_all).tag("resources"), "s, t");
}
