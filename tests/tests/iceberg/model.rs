//! The catalog in memory, which the simulation and the fault injections trust, beside the real one.

use leasegate_tests::iceberg::programs::Upstream;
use leasegate_tests::iceberg::{Tables, append, lineage, new_table, table_path};
use leasegate_tests::rest::{Answer, HTTP};
use serde_json::Value;

#[tokio::test]
async fn the_model_answers_commits_as_icebergs_own_server_does() {
    let (upstream, mut model) = (Upstream::start(&[]).await, Tables::default());
    let blank = model
        .answer("POST", "/v1/namespaces/d/tables", &new_table("t", &[]))
        .1;
    // The table after each commit, in the model and in the server.
    let mut loads = vec![(blank, upstream.create("t", &[]).await)];
    let (mut rng, path, mut statuses) = (fastrand::Rng::with_seed(1), table_path("t"), Vec::new());
    for step in 1..200 {
        let (modelled, real) = &loads[loads.len() - 1 - rng.usize(..loads.len().min(2))];
        let (branch, id) = (
            ["main", "main", "audit"][rng.usize(..3)],
            (step - rng.i64(0..2)).max(1),
        );
        let modelled = model.answer("POST", &path, &append(modelled, branch, id, 1));
        let commit = HTTP
            .post(upstream.uri() + &path)
            .json(&append(real, branch, id, 1));
        let real = Answer::to(commit).await;
        assert_eq!(modelled.0, real.status, "step {step}: {}", real.body);
        statuses.push(real.status);
        if real.status == 200 {
            let ids =
                |it: &Value| Vec::from_iter(lineage(it).iter().map(|it| it["snapshot-id"].clone()));
            assert_eq!(ids(&modelled.1), ids(&real.body));
            loads.push((modelled.1, real.body));
        }
    }
    assert!([200, 400, 409].iter().all(|it| statuses.contains(it)));
}
