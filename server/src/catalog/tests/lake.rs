//! A warehouse with many tables, and the commands that move them in and out.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::*;
use crate::catalog::warehouse::{BranchDir, Series};

pub const RETENTION: Duration = Duration::from_secs(300);

/// Each name, with what must not change about it.
pub type Picture = BTreeMap<String, Value>;

pub struct Lake {
    pub files: Arc<InMemory>,
    pub store: Arc<dyn Store>,
    leases: Leases,
}

pub fn named(full: &str) -> Identifier {
    let (database, object) = full.split_once('.').unwrap();
    Identifier::parse(database, object).unwrap()
}

impl Lake {
    pub fn new() -> Self {
        Self::over(Arc::default())
    }

    /// With an empty store.
    pub fn over(files: Arc<InMemory>) -> Self {
        let store = store::in_memory();
        let leases = Leases::start(store.clone());
        Self {
            files,
            store,
            leases,
        }
    }

    pub async fn sidecar(&self) -> Node {
        let Node { catalog, disk } = Node::open(&self.store, &self.leases, &self.files).await;
        disk.like_s3();
        let catalog = catalog.with_retention(RETENTION);
        Node { catalog, disk }
    }

    pub fn warehouse(&self) -> Warehouse {
        Warehouse::over(self.files.clone(), "memory://w")
    }

    pub async fn put(&self, key: &str, json: Value) {
        self.warehouse()
            .replace(key, json.to_string().into())
            .await
            .unwrap();
    }

    /// Writes a table or a branch as a filesystem catalog would. Its rows are its snapshots' uuids.
    pub async fn plant(&self, dir: &str, ids: std::ops::RangeInclusive<i64>) {
        let fields = json!([{"id": 0, "name": "k", "type": "INT"}]);
        let schema = json!({"version": 3, "id": 0, "fields": fields, "highestFieldId": 0, "timeMillis": 1, "comment": dir});
        self.put(&format!("{dir}/schema/schema-0"), schema).await;
        for id in ids {
            let snapshot =
                json!({"id": id, "uuid": format!("{dir}#{id}"), "schemaId": 0, "timeMillis": 2});
            self.put(&format!("{dir}/snapshot/snapshot-{id}"), snapshot)
                .await;
            self.put(&format!("{dir}/bucket-0/data-{id}"), json!(id))
                .await;
        }
    }

    /// Two databases that a filesystem catalog made.
    pub async fn planted() -> Self {
        let lake = Self::new();
        lake.plant("d.db/a", 1..=2).await;
        lake.plant("d.db/b", 4..=5).await;
        lake.plant("d.db/b/branch/branch-x", 4..=4).await;
        lake.plant("d.db/b/branch/branch-y", 1..=1).await;
        lake.plant("e.db/c", 1..=1).await;
        lake
    }

    /// The same, adopted and then worked on: `d.a` and `d.b` have swapped their names.
    pub async fn used() -> (Self, Node) {
        let lake = Self::planted().await;
        let node = lake.sidecar().await;
        node.adopt_all().await;
        node.ok(
            Route::AlterDatabase("d".into()),
            json!({"updates": {"k": "v"}}),
        )
        .await;
        for table in ["d.made", "d.gone"] {
            node.create(table).await;
        }
        node.append("made", &["m1", "m2", "m3"]).await;
        node.ok(
            Route::Rollback(name("made")),
            json!({"instant": {"type": "snapshot", "snapshotId": 2}}),
        )
        .await;
        node.append("gone", &["g1"]).await;
        for (from, to) in [
            ("d.a", "d.x"),
            ("d.b", "d.a"),
            ("d.x", "d.b"),
            ("d.made", "d.c"),
        ] {
            node.rename(from, to).await;
        }
        let view = json!({"identifier": name("v"), "schema": {"fields": [], "query": "SELECT 1"}});
        node.ok(Route::CreateView("d".into()), view).await;
        node.ok(Route::DropTable(name("gone")), json!({})).await;
        node.ok(Route::DropDatabase("e".into()), json!({})).await;
        (lake, node)
    }

    pub async fn keys(&self) -> Vec<String> {
        let files = self.files.list(None).map_ok(|it| it.location.to_string());
        files.try_collect().await.unwrap()
    }

    /// What a filesystem catalog reads: each branch's snapshots, and each table's data files.
    pub async fn by_path(&self) -> BTreeMap<String, Vec<String>> {
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for key in self.keys().await {
            if let Some((database, rest)) =
                key.split_once(".db/").filter(|(it, _)| !it.contains('/'))
                && let Some((table, file)) = rest.split_once('/')
                && (file.contains("snapshot-") || file.contains("data-"))
            {
                let json = self.warehouse().read(&key).await.unwrap().unwrap();
                let json: Value = serde_json::from_slice(&json).unwrap();
                let files = found.entry(format!("{database}.{table}")).or_default();
                files.push(format!("{file} {}", json["uuid"]));
            }
        }
        found
    }
}

impl Node {
    pub async fn create(&self, table: &str) {
        let (name, schema) = (
            named(table),
            json!({"fields": [{"id": 0, "name": "k", "type": "INT"}]}),
        );
        let route = Route::CreateTable(name.database.clone());
        self.ok(route, json!({"identifier": name, "schema": schema}))
            .await;
    }

    pub async fn rename(&self, from: &str, to: &str) {
        self.ok(
            Route::RenameTable,
            json!({"source": named(from), "destination": named(to)}),
        )
        .await;
    }

    /// Each result as `OUTCOME NAME`, and its detail.
    pub async fn adopt(&self, mut run: Value) -> Result<Vec<String>> {
        let (mut steps, mut results) = (VecDeque::<Value>::new(), Vec::new());
        loop {
            run["steps"] = json!(steps);
            let answer = self.call(Route::Adopt, run.clone()).await?;
            steps.drain(..answer["taken"].as_u64().unwrap() as usize);
            steps.extend(answer["more"].as_array().unwrap().clone());
            for it in answer["results"].as_array().unwrap() {
                let words = [&it["outcome"], &it["name"], &it["detail"]].map(Value::as_str);
                results.push(Vec::from_iter(words.into_iter().flatten()).join(" "));
            }
            if steps.is_empty() {
                results.sort();
                return Ok(results);
            }
        }
    }

    pub async fn adopt_all(&self) -> Vec<String> {
        let results = self.adopt(json!({})).await.unwrap();
        assert!(
            !results.iter().any(|it| it.starts_with("failed")),
            "{results:#?}"
        );
        results
    }

    pub async fn undrop(&self, from: &str, to: &str) -> Result<Value> {
        let wire = |it: &str| {
            let (database, object) = it.split_once('.').unwrap_or((it, ""));
            json!({"database": database, "object": object})
        };
        let body = json!({"source": wire(from), "destination": wire(to)});
        Ok(self.call(Route::Undrop, body).await?["outcome"].take())
    }

    pub async fn export(&self) -> Result<()> {
        let plan = self
            .call(Route::Export, json!({"step": "plan", "measure": true}))
            .await?;
        for table in plan["tables"].as_array().unwrap() {
            if let Some(why) = table["obstacle"].as_str() {
                return Err(crate::rest::RestError::invalid(why));
            }
            let step = json!({"step": "move", "id": table["id"], "state": table["state"]});
            while self.call(Route::Export, step.clone()).await?["done"] != true {}
        }
        self.call(Route::Export, json!({"step": "finish"}))
            .await
            .map(drop)
    }

    async fn names(&self, route: Route, key: &str) -> Vec<String> {
        serde_json::from_value(self.ok(route, json!({})).await[key].take()).unwrap()
    }

    /// All that clients can see, but for paths.
    pub async fn picture(&self) -> Picture {
        let mut picture = Picture::new();
        for database in self.names(Route::ListDatabases, "databases").await {
            let it = self
                .ok(Route::GetDatabase(database.clone()), json!({}))
                .await;
            picture.insert(
                database.clone(),
                json!([it["id"], it["options"], it["createdAt"]]),
            );
            for view in self
                .names(Route::ListViews(database.clone()), "views")
                .await
            {
                let it = self
                    .ok(Route::GetView(database.clone(), view.clone()), json!({}))
                    .await;
                picture.insert(
                    format!("{database}.{view}"),
                    json!([it["id"], it["schema"]]),
                );
            }
            for table in self
                .names(Route::ListTables(database.clone()), "tables")
                .await
            {
                let main = Identifier::parse(&database, &table).unwrap();
                let others = self
                    .names(Route::ListBranches(main.clone()), "branches")
                    .await;
                for branch in others.iter().map(String::as_str).chain(["main"]) {
                    let name = crate::catalog::state::sibling(&main, branch);
                    picture.insert(name.to_string(), self.branch_picture(&name).await);
                }
            }
        }
        for it in self.ok(Route::ListDropped, json!({})).await["dropped"]
            .as_array()
            .unwrap()
        {
            let name = [&it["database"], &it["table"]].map(|it| it.as_str().unwrap_or(""));
            picture.insert(
                format!("dropped {}", name.join(".")),
                json!([it["id"], it["atMillis"]]),
            );
        }
        picture
    }

    async fn branch_picture(&self, name: &Identifier) -> Value {
        let table = self.ok(Route::GetTable(name.clone()), json!({})).await;
        let branch = self.catalog.settled(name).await.unwrap();
        let (warehouse, dir): (_, BranchDir) = (&self.catalog.warehouse, branch.dir());
        let ids = warehouse.ids(&dir, Series::Snapshot).await.unwrap();
        let head = branch.head.map(|it| it.uuid);
        json!({"id": table["id"], "branch": branch.entity.id, "schema": table["schema"], "head": head, "ids": ids})
    }
}

/// The heads in a picture, by name.
pub fn heads(picture: &Picture) -> Vec<String> {
    let head = |(name, it): (&String, &Value)| Some(format!("{name} {}", it["head"].as_str()?));
    picture.iter().filter_map(head).collect()
}

pub const PLANTED: [&str; 5] = [
    "d.a d.db/a#2",
    "d.b d.db/b#5",
    "d.b$branch_x d.db/b/branch/branch-x#4",
    "d.b$branch_y d.db/b/branch/branch-y#1",
    "e.c e.db/c#1",
];
