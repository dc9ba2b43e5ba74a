//! One holder at a time (G1), with tokens that only rise (G2).

use std::sync::Mutex;

use futures::future::join_all;
use leasegate_client::Error;
use leasegate_tests::deployment::Deployment;
use leasegate_tests::on_both_stores;
use leasegate_tests::process::{PATIENCE, eventually};
use leasegate_tests::sdk::{ask, assert_lost, guard_of, take};
use leasegate_tests::sidecar::Sidecar;

on_both_stores!(
    contenders_hold_one_at_a_time_and_every_sidecar_agrees,
    leases_and_the_order_of_tokens_survive_kill_9,
);

async fn contenders_hold_one_at_a_time_and_every_sidecar_agrees(deployment: Deployment) {
    let clients = deployment.clients::<9>();

    for round in 0..20 {
        let resource = format!("race/{round}");
        let answers = join_all(
            clients
                .iter()
                .map(|client| client.grant(ask(&resource, "racer"))),
        )
        .await;
        let winners: Vec<_> = answers.iter().flatten().collect();
        assert_eq!(winners.len(), 1, "{answers:?}");
        for refusal in answers.iter().filter_map(|answer| answer.as_ref().err()) {
            let Error::Busy {
                current: Some(rival),
                ..
            } = refusal
            else {
                panic!("{refusal}")
            };
            assert_eq!(rival.token, winners[0].lease.token);
        }
    }

    let (inside, tokens) = (Mutex::new(None), Mutex::new(Vec::new()));
    let contend = async |index: usize| {
        let (client, witness) = (&clients[index], &clients[(index + 1) % clients.len()]);
        for _ in 0..10 {
            let guard = guard_of(client, ask("shared", "contender").wait(PATIENCE)).await;
            let token = guard.token();
            assert_eq!(
                inside.lock().unwrap().replace(token),
                None,
                "two holders at once"
            );
            tokens.lock().unwrap().push(token);
            assert!(witness.check("shared", token).await.unwrap().held);
            *inside.lock().unwrap() = None;
            guard.release().await.unwrap();
            assert!(!witness.check("shared", token).await.unwrap().held);
        }
    };
    join_all((0..clients.len()).map(contend)).await;
    let tokens = tokens.into_inner().unwrap();
    assert!(
        tokens.is_sorted_by(|earlier, later| earlier < later),
        "{tokens:?}"
    );
}

async fn leases_and_the_order_of_tokens_survive_kill_9(deployment: Deployment) {
    let client = deployment.client();
    let kept = take(&client, ask("kept", "a")).await;
    let ended = take(&client, ask("ended", "a")).await;
    assert!(client.release("ended", ended).await.unwrap());

    deployment.sidecars.iter().for_each(Sidecar::kill);
    if let Some(etcd) = &deployment.etcd {
        etcd.client(0).await.compact(ended + 1, None).await.unwrap();
        etcd.kill_all();
        etcd.restart_all().await;
    }
    join_all(deployment.sidecars.iter().map(|sidecar| sidecar.restart())).await;

    let answer = async || {
        Some(client.renew("kept", kept).await)
            .filter(|answer| !matches!(answer, Err(Error::Unavailable(_))))
    };
    eventually("an answer", answer)
        .await
        .expect("the old token to renew");
    assert!(matches!(
        client.grant(ask("kept", "b")).await,
        Err(Error::Busy { .. })
    ));
    assert_lost(&client, "ended", ended).await;
    assert!(take(&client, ask("ended", "b")).await > ended);
    assert!(client.release("kept", kept).await.unwrap());
    assert!(take(&client, ask("kept", "b")).await > ended);
}
