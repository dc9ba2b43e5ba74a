//! Rights and quotas over Iceberg's routes.

use leasegate_tests::fake_catalog::{FakeCatalog, ok};
use leasegate_tests::iceberg::programs::uri_of;
use leasegate_tests::rest::{Answer, HTTP};
use leasegate_tests::sidecar::Sidecar;
use serde_json::{Value, json};

use crate::support::{Guarded, secret};

fn name(namespace: &str, name: &str) -> Value {
    json!({"namespace": [namespace], "name": name})
}

struct Rig(Guarded, FakeCatalog);

impl Rig {
    async fn start(rights: &[(&str, &str)]) -> Self {
        let lists = json!({
            "namespaces": [["sales"], ["sales", "eu"], ["hr"]],
            "identifiers": [name("sales", "orders"), name("sales", "pay")],
            "next-page-token": "pay",
        });
        let catalog = FakeCatalog::bare(move |_| ok(lists.clone())).await;
        let builder = Sidecar::builder().args(["--iceberg-upstream", &catalog.url]);
        Self(Guarded::start_from(builder, rights).await, catalog)
    }

    /// A call is a method, a space and a path. It reaches the catalog unless it is refused.
    async fn call(&self, token: &str, call: &str, body: &Value) -> Answer {
        let (method, path) = call.split_once(' ').unwrap();
        let request = HTTP.request(
            method.parse().unwrap(),
            format!("{}/v1/{path}", uri_of(&self.0.sidecar)),
        );
        let request = request
            .header("leasegate-auth", secret(token))
            .bearer_auth("the catalog's");
        let answer = Answer::to(request.json(body)).await;
        let calls = self.1.take_calls();
        assert_eq!(
            calls.len(),
            usize::from(answer.status == 200),
            "{call}: {answer:?}"
        );
        for call in calls {
            assert_eq!(call.headers["authorization"], "Bearer the catalog's");
            assert!(
                !call.headers.contains_key("leasegate-auth")
                    && call.headers.contains_key("forwarded")
            );
        }
        assert!(
            answer.status == 200 || answer.body["error"]["code"] == answer.status,
            "{answer:?}"
        );
        answer
    }
}

#[tokio::test]
async fn each_call_needs_its_right_over_every_name_in_it() {
    let rig = Rig::start(&[
        ("all", "write iceberg:*"),
        ("sales", "write iceberg:sales"),
        ("orders", "write iceberg:sales.orders"),
        ("reader", "read iceberg:sales.*"),
        ("paimon", "write paimon:* lease:*"),
    ])
    .await;
    let (orders, other, none) = (name("sales", "orders"), name("hr", "pay"), json!({}));
    let changes = |names: &[&Value]| json!({"table-changes": Value::from_iter(names.iter().map(|it| json!({"identifier": it})))});
    let rename = |to| json!({"source": orders, "destination": to});
    for (call, body, admitted) in [
        ("GET config", &none, "all sales orders reader paimon"),
        ("POST oauth/tokens", &none, "all sales orders reader paimon"),
        ("GET p/namespaces", &none, "all sales orders reader"),
        ("GET p/namespaces/sales", &none, "all sales orders reader"),
        ("GET p/namespaces/sales_eu/tables", &none, "all"),
        (
            "GET namespaces/sales/tables/orders",
            &none,
            "all sales orders reader",
        ),
        (
            "GET namespaces/sales%1Forders/tables/snapshots",
            &none,
            "all sales orders reader",
        ),
        (
            "GET namespaces/sales%2Eeu/views/v",
            &none,
            "all sales reader",
        ),
        (
            "GET namespaces/sales/tables/pay/credentials",
            &none,
            "all sales reader",
        ),
        (
            "POST namespaces/sales/tables/orders/metrics",
            &none,
            "all sales orders reader",
        ),
        (
            "POST namespaces/sales/tables/orders",
            &none,
            "all sales orders",
        ),
        (
            "POST namespaces/sales/tables/orders",
            &json!({"identifier": other}),
            "all",
        ),
        ("DELETE namespaces/sales/tables/pay", &none, "all sales"),
        ("DELETE namespaces/sales", &none, "all sales"),
        (
            "POST namespaces",
            &json!({"namespace": ["sales", "eu"]}),
            "all sales",
        ),
        ("POST namespaces", &none, "all"),
        (
            "POST namespaces/sales/tables",
            &json!({"name": "orders"}),
            "all sales orders",
        ),
        (
            "POST namespaces/sales/register",
            &json!({"name": "pay"}),
            "all sales",
        ),
        (
            "POST tables/rename",
            &rename(name("sales", "pay")),
            "all sales",
        ),
        ("POST views/rename", &rename(other.clone()), "all"),
        (
            "POST transactions/commit",
            &changes(&[&orders]),
            "all sales orders",
        ),
        (
            "POST transactions/commit",
            &changes(&[&orders, &other]),
            "all",
        ),
        ("GET namespaces/sales/tables/x%2F..%2Fy", &none, "all"),
        ("GET something/new", &none, "all"),
    ] {
        for token in ["all", "sales", "orders", "reader", "paimon"] {
            let is_load = call.starts_with("GET")
                && call.contains("/sales")
                && !call.ends_with("/tables")
                && !call.ends_with("/credentials");
            let refusal = if is_load && token != "paimon" {
                404
            } else {
                403
            };
            let wanted = if admitted.split(' ').any(|it| it == token) {
                200
            } else {
                refusal
            };
            assert_eq!(
                rig.call(token, call, body).await.status,
                wanted,
                "{token}: {call} {body}"
            );
        }
        assert_eq!(rig.call("nobody", call, body).await.status, 401);
    }
}

#[tokio::test]
async fn a_list_shows_only_what_its_caller_may_read() {
    let rig = Rig::start(&[("orders", "read iceberg:sales.orders")]).await;
    let shown = json!({"namespaces": [["sales"]], "identifiers": [name("sales", "orders")]});
    for call in ["GET namespaces", "GET namespaces/sales/tables"] {
        assert_eq!(rig.call("orders", call, &json!({})).await.ok(), shown);
    }
    let paged = format!(
        "{}/v1/namespaces?pageToken=&parent=sales&pageSize=1",
        uri_of(&rig.0.sidecar)
    );
    Answer::to(HTTP.get(paged).header("leasegate-auth", secret("orders")))
        .await
        .ok();
    assert_eq!(rig.1.take_paths(), ["/v1/namespaces?parent=sales"]);
}

#[tokio::test]
async fn writes_count_against_the_quota_and_reads_do_not() {
    let rig = Rig::start(&[("etl", "write iceberg:*\nquota writes=1/s")]).await;
    let status = async |call| rig.call("etl", call, &json!({})).await.status;
    leasegate_tests::process::until("a refusal", async || {
        status("POST namespaces/d/tables/t").await == 429
    })
    .await;
    for _ in 0..5 {
        assert_eq!(status("POST namespaces/d/tables/t/metrics").await, 200);
    }
}
