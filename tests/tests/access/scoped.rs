//! What Spark and Flink ask, with a token for one database or one table, of either kind of catalog.

use leasegate_tests::rest::{Answer, HTTP, new_table};
use leasegate_tests::sidecar::Sidecar;
use serde_json::{Value, json};

use crate::support::{Guarded, secret};

const TOKENS: [(&str, &str); 6] = [
    ("database", "write paimon:sales"),
    ("table", "write paimon:sales.orders"),
    ("some", "read paimon:sales.o* paimon:hr.pay paimon:zoo*"),
    ("reader", "read paimon:*"),
    ("leases", "write lease:*"),
    ("starter", "write paimon:default"),
];

const TABLES: &str = "/databases/sales/tables";
const ORDERS: &str = "/databases/sales/tables/orders";

struct Scoped {
    guarded: Guarded,
    _upstream: Option<Sidecar>,
}

impl Scoped {
    /// The built-in catalog, and a sidecar in front of another's. Every hidden name holds `hid`.
    async fn both() -> [Self; 2] {
        let upstream = Sidecar::embedded().await;
        let before = Sidecar::builder().args(["--upstream", &upstream.http()]);
        let catalogs = [(Sidecar::builder(), None), (before, Some(upstream))];
        let start = async |(builder, _upstream)| {
            let guarded = Guarded::start_from(builder, &TOKENS).await;
            let catalog = Self { guarded, _upstream };
            for (database, tables) in [
                ("hid", &["orders"][..]),
                ("hr", &["hid", "pay"]),
                ("sales", &["a_hid", "offers", "orders", "z_hid"]),
                ("sales_hid", &["orders"]),
                ("zoo1", &[]),
            ] {
                let body = json!({"name": database, "options": {"note": "hid"}});
                catalog.post("admin", "/databases", body).await.ok();
                for table in tables {
                    catalog.create("admin", database, table).await.ok();
                }
            }
            catalog
        };
        let [one, other] = catalogs.map(start);
        tokio::join!(one, other).into()
    }

    async fn send(&self, name: &str, method: &str, path: &str, body: String) -> Answer {
        let url = format!("{}/v1/p{path}", self.guarded.sidecar.http());
        let request = HTTP.request(method.parse().unwrap(), url).body(body);
        Answer::to(request.header("Leasegate-Auth", secret(name))).await
    }

    async fn get(&self, name: &str, path: &str) -> Answer {
        self.send(name, "GET", path, String::new()).await
    }

    async fn post(&self, name: &str, path: &str, body: Value) -> Answer {
        self.send(name, "POST", path, body.to_string()).await
    }

    async fn create(&self, name: &str, database: &str, table: &str) -> Answer {
        let path = format!("/databases/{database}/tables");
        self.post(name, &path, new_table(database, table, &[]))
            .await
    }

    /// A whole list, one item a page. Java stops at an empty page, so only an empty list has one.
    async fn list(&self, name: &str, path: &str, key: &str) -> Value {
        let (mut items, mut token) = (Vec::new(), String::new());
        let path = format!("{path}{}", if path.contains('?') { '&' } else { '?' });
        loop {
            let path = format!("{path}maxResults=1&pageToken={token}");
            let page = self.get(name, &path).await.ok();
            let found = page[key].as_array().unwrap();
            let next = page.get("nextPageToken").unwrap().as_str();
            assert!(
                found.len() == 1 || (items.is_empty() && next.is_none()),
                "{page}"
            );
            assert!(items.len() < 20, "{path} does not end");
            items.extend(found.iter().cloned());
            match next {
                Some(next) => token = next.into(),
                None => return items.into(),
            }
        }
    }
}

#[tokio::test]
async fn lists_hold_what_the_token_may_read_and_no_more() {
    for catalog in Scoped::both().await {
        for (name, path, expected) in [
            ("database", "/databases", json!(["sales"])),
            ("table", "/databases", json!(["sales"])),
            ("some", "/databases", json!(["hr", "sales", "zoo1"])),
            ("some", "/databases?databaseNamePattern=h%25", json!(["hr"])),
            ("table", TABLES, json!(["orders"])),
            ("some", TABLES, json!(["offers", "orders"])),
            (
                "some",
                "/databases/hr/tables?tableNamePattern=hid",
                json!([]),
            ),
            (
                "table",
                "/tables",
                json!([{"database": "sales", "object": "orders"}]),
            ),
        ] {
            let key = path.split('?').next().unwrap().rsplit('/').next().unwrap();
            assert_eq!(
                catalog.list(name, path, key).await,
                expected,
                "{name} {path}"
            );
        }
        let everywhere = catalog.list("some", "/tables", "tables").await;
        let names = everywhere
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["object"]);
        assert_eq!(Vec::from_iter(names), ["pay", "offers", "orders"]);

        let orders = catalog.get("admin", ORDERS).await.ok();
        let details = catalog.list("table", "/databases/sales/table-details", "tableDetails");
        assert_eq!(details.await, json!([orders]));
        let by_id = format!("/tables/id/{}", orders["id"].as_str().unwrap());
        assert_eq!(catalog.get("table", &by_id).await.ok(), orders);
        let hidden = catalog
            .get("starter", &by_id)
            .await
            .fails(404, "does not exist");
        assert!(!hidden.to_string().contains("orders"), "{hidden}");

        let elsewhere = catalog.get("table", "/databases/hid/tables").await;
        elsewhere.fails(403, "paimon:hid");
        catalog
            .get("leases", "/databases")
            .await
            .fails(403, "paimon:*");
        let forged = catalog.get("table", "/databases?pageToken=hid").await;
        forged.fails(400, "page marker");
    }
}

#[tokio::test]
async fn a_name_is_found_past_any_number_of_the_catalogs_pages() {
    let guarded = Guarded::start(&[("late", "read paimon:d1000")]).await;
    let create = |number| {
        let request = HTTP.post(format!("{}/v1/p/databases", guarded.sidecar.http()));
        let body = json!({"name": format!("d{number:04}")});
        Answer::to(request.bearer_auth(secret("admin")).json(&body))
    };
    for numbers in Vec::from_iter(0..=1000).chunks(100) {
        let created = futures::future::join_all(numbers.iter().map(create)).await;
        assert!(created.iter().all(|answer| answer.status == 200));
    }
    let listed = guarded.http("late", "GET", "/v1/p/databases", json!({}));
    let expected = json!({"databases": ["d1000"], "nextPageToken": null});
    assert_eq!(listed.await.ok(), expected);
}

#[tokio::test]
async fn the_default_database_is_there_for_all_who_could_not_create_it() {
    for catalog in Scoped::both().await {
        let is_empty_for = async |name| {
            let database = catalog.get(name, "/databases/default").await.ok();
            assert_eq!(database["name"], "default");
            assert_eq!(database["options"], json!({}));
            assert!(database["owner"].is_string() && database["location"].is_string());
            for key in ["tables", "views", "functions"] {
                let path = format!("/databases/default/{key}");
                assert_eq!(catalog.list(name, &path, key).await, json!([]));
            }
            let table = catalog.get(name, "/databases/default/tables/hid").await;
            table.fails_for("TABLE", 404, "default.hid");
        };
        for name in ["database", "table", "reader"] {
            is_empty_for(name).await;
        }
        let default = json!({"name": "default", "options": {"note": "hid"}});
        let refused = catalog.post("table", "/databases", default.clone()).await;
        refused.fails(403, "paimon:default");
        let missing = catalog.get("starter", "/databases/default").await;
        missing.fails(404, "default");
        catalog.post("starter", "/databases", default).await.ok();
        catalog.create("starter", "default", "hid").await.ok();

        is_empty_for("database").await;
        let refused = catalog.create("database", "default", "t").await;
        refused.fails(403, "paimon:default.t");
        let read = catalog.get("reader", "/databases/default").await.ok();
        assert_eq!(read["options"]["note"], "hid");
        let tables = catalog.list("reader", "/databases/default/tables", "tables");
        assert_eq!(tables.await, json!(["hid"]));
    }
}

#[tokio::test]
async fn what_an_engine_probes_for_is_missing_whether_or_not_it_exists() {
    for catalog in Scoped::both().await {
        for (path, kind) in [
            ("/databases/NAME", "DATABASE"),
            ("/databases/sales/tables/a_NAME", "TABLE"),
            ("/databases/sales/tables/a_NAME%24branch_b", "TABLE"),
            ("/databases/sales/views/NAME", "VIEW"),
            ("/databases/sales/functions/NAME", "FUNCTION"),
            ("/databases/default/functions/NAME", "FUNCTION"),
            ("/databases/NAME/views/v", "VIEW"),
        ] {
            let [there, not] = ["hid", "nil"].map(|name| path.replace("NAME", name));
            let there = catalog
                .get("table", &there)
                .await
                .fails(404, "lacks the right");
            assert_eq!(there["resourceType"], kind);
            let not = catalog.get("table", &not).await.body.to_string();
            assert_eq!(not.replace("nil", "hid"), there.to_string());
        }
        let elsewhere = catalog.get("table", "/databases/hid/tables/orders").await;
        elsewhere.fails(403, "paimon:hid.orders");
    }
}

#[tokio::test]
async fn a_tables_token_opens_its_database_and_branches_and_changes_nothing_else() {
    for catalog in Scoped::both().await {
        let whole = catalog.get("database", "/databases/sales").await.ok();
        assert_eq!(whole["options"]["note"], "hid");
        let bare = catalog.get("table", "/databases/sales").await.ok();
        assert_eq!((&bare["id"], &bare["options"]), (&whole["id"], &json!({})));

        let branches = format!("{ORDERS}/branches");
        catalog
            .post("table", &branches, json!({"branch": "b"}))
            .await
            .ok();
        catalog
            .get("table", &format!("{ORDERS}%24branch_b"))
            .await
            .ok();

        catalog
            .create("table", "sales", "new")
            .await
            .fails(403, "sales.new");
        for path in ["", "/tables/offers", "/views/offers", "/functions/orders"] {
            for method in ["POST", "DELETE"] {
                let path = format!("/databases/sales{path}");
                let refused = catalog.send("table", method, &path, "{}".into()).await;
                refused.fails(403, "lacks the right write");
            }
        }
    }
}

#[tokio::test]
async fn views_go_by_their_names_and_functions_by_their_database() {
    for catalog in Scoped::both().await {
        for name in ["open", "hid"] {
            let identifier = json!({"database": "sales", "object": name});
            let fields = json!([{"id": 0, "name": "k", "type": "INT"}]);
            let schema =
                json!({"fields": fields, "query": "SELECT 1", "dialects": {}, "options": {}});
            let view = json!({"identifier": identifier, "schema": schema});
            catalog
                .post("database", "/databases/sales/views", view)
                .await
                .ok();
            let function = json!({"name": name, "definitions": {}, "options": {}});
            let created = catalog.post("database", "/databases/sales/functions", function);
            created.await.ok();
        }
        let view = catalog
            .get("some", "/databases/sales/views/open")
            .await
            .ok();
        let function = catalog.get("some", "/databases/sales/functions/open").await;
        function.fails(404, "is hidden");
        let name = |object| json!({"database": "sales", "object": object});
        for (list, key, expected) in [
            ("views", "views", json!(["open"])),
            ("view-details", "viewDetails", json!([view])),
            ("functions", "functions", json!([])),
            ("function-details", "functionDetails", json!([])),
        ] {
            let path = format!("/databases/sales/{list}");
            assert_eq!(catalog.list("some", &path, key).await, expected, "{path}");
        }
        for (token, key, expected) in [
            ("some", "views", json!([name("open")])),
            ("some", "functions", json!([])),
            ("database", "functions", json!([name("hid"), name("open")])),
        ] {
            let path = format!("/{key}");
            assert_eq!(catalog.list(token, &path, key).await, expected, "{path}");
        }
    }
}

#[tokio::test]
async fn a_refusal_has_no_word_for_which_java_would_mask_it() {
    for catalog in Scoped::both().await {
        let url = format!("{}/v1/p/databases", catalog.guarded.sidecar.http());
        for (answer, status, cause) in [
            (Answer::to(HTTP.get(url)).await, 401, "needs"),
            (catalog.get("wrong", "/databases").await, 401, "is not one"),
            (catalog.create("table", "hr", "t").await, 403, "table lacks"),
        ] {
            let refusal = answer.fails(status, cause);
            let said = refusal["message"].as_str().unwrap();
            assert!(said.contains("bearer key") && !said.contains('*'), "{said}");
        }
    }
}
