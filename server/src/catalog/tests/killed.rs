//! Each command is killed at each of its writes, and is run beside other work and a second copy.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::lake::{Lake, PLANTED, RETENTION, heads, named};
use super::leaving::exported;
use super::*;

/// Runs a command on a sidecar that dies after this many writes. False if it got to its end.
async fn kills<T>(lake: &Lake, writes: usize, command: impl AsyncFnOnce(&Node) -> T) -> bool {
    let node = lake.sidecar().await;
    node.disk.die_after(writes);
    timeout(Duration::from_secs(30), command(&node))
        .await
        .is_err()
}

/// Calls `round` with 0, 1, 2 and so on, until it says that nothing was killed.
async fn at_every_step(at_least: usize, round: impl AsyncFn(usize) -> bool) {
    for writes in 0.. {
        fastrand::seed(writes as u64);
        println!("killed after {writes} writes");
        if !round(writes).await {
            return assert!(writes >= at_least, "only {writes} steps");
        }
    }
}

async fn rebuilt(lake: &Lake) -> Node {
    let node = Lake::over(Arc::new(lake.files.fork())).sidecar().await;
    node.adopt_all().await;
    node
}

#[tokio::test(start_paused = true)]
async fn an_adoption_can_be_run_again() {
    at_every_step(20, async |writes| {
        let lake = Lake::planted().await;
        let was_killed = kills(&lake, writes, async |it| it.adopt_all().await).await;
        let node = lake.sidecar().await;
        node.adopt_all().await;
        assert_eq!(heads(&node.picture().await), PLANTED);
        assert_eq!(rebuilt(&lake).await.picture().await, node.picture().await);
        was_killed
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_rebuild_can_be_run_again() {
    at_every_step(10, async |writes| {
        let (lake, node) = Lake::used().await;
        let (before, lake) = (
            node.picture().await,
            Lake::over(Arc::new(lake.files.fork())),
        );
        let was_killed = kills(&lake, writes, async |it| it.adopt_all().await).await;
        let node = lake.sidecar().await;
        node.adopt_all().await;
        assert_eq!(node.picture().await, before);
        was_killed
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn an_undrop_can_be_run_again() {
    at_every_step(6, async |writes| {
        let (lake, node) = Lake::used().await;
        let both = async |it: &Node| {
            (
                it.undrop("e", "e").await.unwrap(),
                it.undrop("d.gone", "e.t").await.unwrap(),
            )
        };
        let was_killed = kills(&lake, writes, both).await;
        both(&node).await;
        sleep(Duration::from_secs(61)).await;
        let picture = rebuilt(&lake).await.picture().await;
        assert_eq!(heads(&picture)[5..], ["e.c e.db/c#1", "e.t g1"]);
        assert_eq!(picture, node.picture().await);
        was_killed
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn an_export_can_be_run_again_even_if_the_store_is_lost_with_it() {
    at_every_step(60, async |writes| {
        let (lake, node) = Lake::used().await;
        let (before, expected) = (node.picture().await, exported(&lake).await);
        drop(node);
        let was_killed = kills(&lake, writes, async |it| it.export().await.unwrap()).await;
        for lake in [Lake::over(Arc::new(lake.files.fork())), lake] {
            let node = lake.sidecar().await;
            node.adopt_all().await;
            node.export().await.unwrap();
            assert_eq!(
                (&lake.by_path().await, &node.picture().await),
                (&expected, &before)
            );
            node.undrop("d.gone", "d.gone").await.unwrap();
            assert_eq!(node.picture().await["d.gone"]["ids"], json!([1]));
        }
        was_killed
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_purge_is_finished_and_never_brings_back_half_a_table() {
    at_every_step(15, async |writes| {
        let (lake, _) = Lake::used().await;
        let (whole, node) = (lake.by_path().await, lake.sidecar().await);
        node.disk.die_after(writes);
        sleep(RETENTION + Duration::from_secs(120)).await;
        let was_killed = timeout(Duration::from_secs(1), node.disk.step())
            .await
            .is_err();
        drop(node);

        let copy = Lake::over(Arc::new(lake.files.fork()));
        let other = copy.sidecar().await;
        other.adopt_all().await;
        other.undrop("e", "e").await.ok();
        if other.picture().await.contains_key("e.c") {
            assert_eq!(copy.by_path().await["e.c"], whole["e.c"]);
        }
        // Its clock begins again at today.
        let _next = lake.sidecar().await;
        sleep(RETENTION + Duration::from_secs(120)).await;
        let keys = lake.keys().await;
        assert!(
            !keys
                .iter()
                .any(|it| it.contains("e.db/c") || it.contains("gone")),
            "{keys:#?}"
        );
        was_killed
    })
    .await;
}

async fn dawdlers<const N: usize>(lake: &Lake) -> [Node; N] {
    let nodes = futures::future::join_all((0..N).map(|_| lake.sidecar())).await;
    nodes.iter().for_each(|it| it.disk.dawdle());
    nodes.try_into().ok().unwrap()
}

/// Waits until the table has been adopted.
async fn once_there(node: &Node, table: &str) {
    while node.catalog.load(&named(table)).await.is_err() {
        sleep(Duration::from_millis(5)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn two_adoptions_or_rebuilds_run_beside_commits_drops_and_undrops() {
    for seed in 0..40 {
        println!("seed {seed}");
        fastrand::seed(seed);
        let mut lake = Lake::planted().await;
        if seed % 2 == 1 {
            lake.sidecar().await.adopt_all().await;
            lake = Lake::over(lake.files);
        }
        let [one, two, user] = dawdlers(&lake).await;
        let commits = async {
            once_there(&user, "d.a").await;
            user.append("a", &["3", "4"]).await;
        };
        let drops = async {
            once_there(&user, "e.c").await;
            user.ok(Route::DropTable(named("e.c")), json!({})).await;
            once_there(&user, "d.b").await;
            user.ok(Route::DropTable(named("d.b")), json!({})).await;
            let (first, second) = tokio::join!(one.undrop("d.b", "d.b"), two.undrop("d.b", "d.b"));
            let mut outcomes = [first, second].map(|it| it.unwrap().to_string());
            outcomes.sort();
            assert_eq!(outcomes, ["\"already\"", "\"undropped\""]);
        };
        tokio::join!(one.adopt_all(), two.adopt_all(), commits, drops);
        let picture = user.picture().await;
        assert_eq!(
            heads(&picture),
            ["d.a 4", PLANTED[1], PLANTED[2], PLANTED[3]]
        );
        assert!(picture.contains_key("dropped e.c"));
        assert_eq!(rebuilt(&lake).await.picture().await, picture);
    }
}

#[tokio::test(start_paused = true)]
async fn two_exports_beside_a_commit_and_a_drop_lose_nothing_that_was_acknowledged() {
    for seed in 0..40 {
        println!("seed {seed}");
        fastrand::seed(seed);
        let (lake, node) = Lake::used().await;
        let mut expected = exported(&lake).await;
        let [one, two, user] = dawdlers(&lake).await;
        let head = node.head("c").await;
        let later = || sleep(Duration::from_millis(fastrand::u64(..6000)));
        let commit = async {
            later().await;
            user.publish("c", &head, "m3", 0).await
        };
        let drop_b = async {
            later().await;
            user.ok(Route::DropTable(name("b")), json!({})).await
        };
        let (_, _, published, _) = tokio::join!(one.export(), two.export(), commit, drop_b);
        node.export().await.unwrap();
        if published == Ok(Outcome::Published) {
            expected
                .get_mut("d.c")
                .unwrap()
                .push("snapshot/snapshot-3 \"m3\"".into());
        }
        let dropped = expected.remove("d.b").unwrap();
        assert_eq!(lake.by_path().await, expected);
        node.undrop("d.b", "d.b").await.unwrap();
        node.export().await.unwrap();
        assert_eq!(lake.by_path().await["d.b"], dropped);
    }
}
