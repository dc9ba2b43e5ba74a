//! `leasegate catalog adopt`, `dropped`, `undrop` and `export`, as commands.

use std::path::PathBuf;

use leasegate_tests::asserts::assert_fields;
use leasegate_tests::cli::{assert_says, ran};
use leasegate_tests::fixture::Fixture;
use leasegate_tests::lake::{self, catalog, json_of, plant, table_files};
use leasegate_tests::process::{Process, eventually, until};
use leasegate_tests::rest::{Answer, HTTP};
use leasegate_tests::rig::{Mode, Rig};
use leasegate_tests::sidecar::{Builder, Sidecar};
use serde_json::json;
use tempfile::TempDir;

/// A sidecar on a warehouse that has `d.t` with two snapshots.
async fn on_a_lake(builder: Builder) -> (Sidecar, PathBuf, TempDir) {
    let dir = tempfile::tempdir().unwrap();
    let warehouse = dir.path().join("lake");
    plant(&warehouse.join("d.db/t"), table_files(2));
    (builder.warehouse(&warehouse).start().await, warehouse, dir)
}

#[tokio::test]
async fn the_sidecar_names_the_command_and_the_command_names_what_it_cannot_read() {
    let (sidecar, warehouse, _dir) = on_a_lake(Sidecar::builder()).await;
    sidecar.says("`leasegate catalog adopt`").await;
    plant(
        &warehouse.join("d.db/bad"),
        [("schema/schema-0".into(), "{".into())],
    );
    plant(&warehouse.join("d.db/é 1%"), table_files(0));
    for misread in ["h#x", "q?x", "a%20b"] {
        plant(&warehouse.join("d.db").join(misread), table_files(0));
    }
    std::fs::create_dir(warehouse.join("empty.db")).unwrap();

    let dry = catalog(&sidecar, 1, "adopt --dry-run").await.stdout;
    assert_says(
        &dry,
        &[
            "would adopt table d.t",
            "cannot adopt table d.bad: ",
            "schema-0 cannot be read",
        ],
    );
    assert_says(
        &catalog(&sidecar, 1, "adopt d.absent").await.stderr,
        &["has no d.absent"],
    );
    let one = json_of(&sidecar, "adopt d.t").await;
    assert_fields(
        &one[0],
        json!({"kind": "table", "name": "d.t", "outcome": "adopted"}),
    );
    assert_fields(&one[1], json!({"adopted": 1, "failed": 0}));
    let rest = catalog(&sidecar, 1, "adopt").await.stdout;
    assert_says(
        &rest,
        &["adopted database empty", "adopted table d.é 1%", "4 failed"],
    );

    let table = sidecar.api().table("t").await;
    table.append("ours", 1).await;
    assert_eq!(table.committers().await, ["by-path", "by-path", "ours"]);
    assert_eq!(table.dir().await, warehouse.join("d.db/t"));
}

#[tokio::test]
async fn register_takes_in_one_directory_for_a_caller_who_may_write_both_names() {
    let secret = |name: &str| format!("{name}-secret-of-some-length");
    let scopes = [
        ("both", "paimon:d\n write paimon:mine"),
        ("half", "paimon:mine"),
    ];
    let tokens =
        scopes.map(|(name, scope)| format!("token {name} {}\n write {scope}\n", secret(name)));
    let (sidecar, warehouse, _dir) = on_a_lake(Sidecar::builder().tokens(tokens.concat())).await;
    let post = async |by: &str, path: &str, body| {
        let request = HTTP.post(format!("{}/v1/p/databases{path}", sidecar.http()));
        Answer::to(request.bearer_auth(secret(by)).json(&body)).await
    };
    let register = async |by, name: &str, path: &str| {
        let path = format!("file:{}/{path}", warehouse.display());
        let body = json!({"identifier": {"database": "mine", "object": name}, "path": path});
        post(by, "/mine/register", body).await
    };
    post("half", "", json!({"name": "mine"})).await.ok();
    register("half", "u", "d.db/t").await.fails(403, "paimon:d");
    for path in ["d.db/t/mine.db/..", "d.db/t/../../d.db/t/mine.db/.."] {
        register("half", "u", path)
            .await
            .fails(400, "only a directory");
    }
    register("both", "u", "d.db/none")
        .await
        .fails(400, "holds no Paimon table");
    register("both", "u", "d.db/t/").await.ok();
    register("both", "u", "d.db/t").await.fails(409, "mine.u");
    register("both", "v", "d.db/t")
        .await
        .fails(400, "belongs to a table");

    let run = async |by, status, line| {
        let mut command = lake::command(&sidecar, line);
        command.env("LEASEGATE_CATALOG_TOKEN", secret(by));
        ran(command).await.exits(status)
    };
    post("both", "", json!({"name": "d"})).await.ok();
    for path in ["d", "mine/tables/u"] {
        let request = HTTP.delete(format!("{}/v1/p/databases/{path}", sidecar.http()));
        Answer::to(request.bearer_auth(secret("both"))).await.ok();
    }
    assert_eq!(
        run("both", 0, "dropped --json")
            .await
            .stdout
            .lines()
            .count(),
        2
    );
    let seen = run("half", 0, "dropped --json").await.json();
    assert_fields(&seen, json!({"name": "mine.u", "dropped_by": "both"}));
    for line in [
        "undrop d",
        "undrop mine.u --as d.u",
        "adopt",
        "export --list",
    ] {
        run("half", 2, line).await;
    }
    run("half", 0, "undrop mine.u").await;
    assert_says(
        &sidecar.says("undropped").await,
        &["name=\"mine.u\"", "by=\"half\""],
    );
}

#[tokio::test]
async fn an_undrop_finds_a_free_name_and_a_second_run_changes_nothing() {
    let rig = Rig::embedded().await;
    let (sidecar, api) = (rig.sidecar(0), rig.api(0));
    let mut ids = Vec::new();
    for snapshots in [1, 2] {
        let table = rig.table(snapshots).await;
        api.delete(&table.path).await.ok();
        ids.push(table.id);
    }
    rig.table(3).await;
    assert_says(
        &sidecar.says("dropped").await,
        &["name=\"d.t\"", "files kept for 1day"],
    );
    assert_says(
        &catalog(sidecar, 0, "dropped").await.stdout,
        &[&ids[0], &ids[1]],
    );

    for changed in [true, false] {
        let undropped = &json_of(sidecar, "undrop d.t").await[0];
        assert_fields(
            undropped,
            json!({"name": "d.t_undropped", "id": ids[1], "changed": changed}),
        );
    }
    let again = catalog(sidecar, 1, "undrop d.t --as good").await;
    assert_says(&again.stderr, &["back already", &ids[1]]);
    let first = format!("undrop d.t --id {} --as", ids[0]);
    assert_says(
        &catalog(sidecar, 1, &format!("{first} t")).await.stderr,
        &["is taken"],
    );
    catalog(sidecar, 0, &format!("{first} first")).await;
    for (name, snapshots) in [("first", 1), ("t_undropped", 2), ("t", 3)] {
        assert_eq!(api.table(name).await.history().await.len(), snapshots);
    }
    assert_says(
        &catalog(sidecar, 1, "undrop d.u").await.stderr,
        &["no dropped table d.u"],
    );
}

#[tokio::test]
async fn a_database_comes_back_by_the_name_that_is_listed_however_often_it_is_asked_for() {
    let rig = Rig::embedded().await;
    let (sidecar, api) = (rig.sidecar(0), rig.api(0));
    api.create_database("a.b").await;
    api.delete("/databases/a.b").await.ok();
    api.create_database("a.b").await;
    let listed = json_of(sidecar, "dropped").await;
    let undrop = format!("undrop {}", listed[0]["name"].as_str().unwrap());
    for changed in [true, false] {
        let back = json!({"name": "`a.b_undropped`", "changed": changed});
        assert_fields(&json_of(sidecar, &undrop).await[0], back);
    }
}

#[tokio::test]
async fn a_dropped_table_that_a_job_still_writes_by_path_is_held() {
    let (sidecar, warehouse, _dir) =
        on_a_lake(Sidecar::builder().args(["--drop-retention=3s"])).await;
    catalog(&sidecar, 0, "adopt").await;
    sidecar.api().delete("/databases/d/tables/t").await.ok();
    // Again and again, since a file's time is coarser than the drop's.
    let held = eventually("the hold", async || {
        plant(&warehouse.join("d.db/t"), table_files(3));
        let dropped = json_of(&sidecar, "dropped").await;
        dropped[0]["held"].as_str().map(str::to_owned)
    });
    assert_says(&held.await, &["since the drop"]);
    catalog(&sidecar, 0, "undrop d.t").await;
}

#[tokio::test]
async fn an_export_says_what_it_will_do_and_stops_for_a_writer() {
    let rig = Rig::embedded().await;
    let (sidecar, api, table) = (rig.sidecar(0), rig.api(0), rig.table(1).await);
    api.create_table("csv", &[("type", "format-table")]).await;
    let (old, new) = (table.dir().await, rig.dir.path().join("warehouse/d.db/t"));
    let listed = catalog(sidecar, 0, "export --list").await.stdout;
    assert_says(&listed, &[&format!("d.t\tfile://{}\n", old.display())]);
    let dry = catalog(sidecar, 0, "export --dry-run").await.stdout;
    assert_says(
        &dry,
        &["d.csv stays at", "d.t would move to", "nothing to copy"],
    );

    let writer = async {
        loop {
            table.append("busy", 1).await;
        }
    };
    tokio::select! {
        refused = catalog(sidecar, 1, "export --quiet-for 2s") => assert_says(&refused.stdout, &["stop its writers"]),
        () = writer => {}
    }
    assert!(old.exists() && !new.exists());
    catalog(sidecar, 0, "export --quiet-for 0s").await;
    assert_eq!((table.dir().await, old.exists()), (new, false));
}

#[tokio::test]
async fn format_1_refuses_each_with_its_remedy_and_still_drops() {
    let (sidecar, _, _dir) = on_a_lake(Sidecar::builder().format_1()).await;
    for line in ["adopt", "dropped", "undrop d.t", "export"] {
        assert_says(
            &catalog(&sidecar, 2, line).await.stderr,
            &["leasegate admin upgrade"],
        );
    }
    let table = sidecar.first_table("made", &[]).await;
    let dir = table.dir().await;
    table.api.delete(&table.path).await.ok();
    assert_says(&sidecar.says("dropped").await, &["files kept for 0s"]);
    until("the purge", async || !dir.exists()).await;
}

#[tokio::test]
async fn what_the_release_made_gets_its_cards_and_survives_the_loss_of_its_store() {
    let fixture = Fixture::embedded().await;
    let look = async |sidecar: &Sidecar| {
        let mut tables = json_of(sidecar, "export --list").await;
        for table in &mut tables {
            let path = table["name"].as_str().unwrap().replacen('.', "/tables/", 1);
            let found = sidecar.api().table_at(format!("/databases/{path}")).await;
            table["head"] = found.head().await;
            table["branches"] = sidecar
                .api()
                .get(&format!("{}/branches", found.path))
                .await
                .ok();
        }
        tables
    };
    let tables = fixture.api().get("/tables").await.ok()["tables"]
        .as_array()
        .unwrap()
        .len();
    let cards = fixture.warehouse().join("_leasegate/tables");
    let entries = |dir: PathBuf| {
        std::fs::read_dir(dir)
            .into_iter()
            .flatten()
            .map(|it| it.unwrap().path())
    };
    let count = || {
        entries(cards.clone())
            .flat_map(entries)
            .flat_map(entries)
            .count()
    };
    until("the cards", async || count() >= tables).await;
    let before = look(&fixture.sidecar).await;
    fixture.sidecar.kill();

    let rebuilt = Sidecar::builder().warehouse(fixture.warehouse().canonicalize().unwrap());
    let rebuilt = rebuilt.start().await;
    catalog(&rebuilt, 0, "adopt").await;
    assert_eq!((look(&rebuilt).await, before.len()), (before, tables));
}

#[tokio::test]
async fn an_adoption_whose_sidecar_is_killed_is_finished_through_another() {
    let rig = Rig::on_etcd(Mode::BuiltIn, 2, &[]).await;
    let warehouse = rig.dir.path().join("warehouse");
    for index in 0..200 {
        plant(&warehouse.join(format!("d.db/t{index:03}")), table_files(1));
    }
    let first = Process::spawn("adopt", lake::command(rig.sidecar(0), "adopt"));
    until("a stamp", async || {
        warehouse.join("d.db/t020/_leasegate").exists()
    })
    .await;
    rig.sidecar(0).kill();
    drop(first);
    catalog(rig.sidecar(1), 0, "adopt").await;
    let again = json_of(rig.sidecar(1), "adopt").await;
    assert_fields(again.last().unwrap(), json!({"adopted": 0, "known": 201}));
}
