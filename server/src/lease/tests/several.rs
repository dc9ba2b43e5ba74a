//! Requests for several resources whose id has been used before.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::lease::limits::Asked;

async fn ask_all(
    leases: &Leases,
    holder: &str,
    resources: &[&str],
    wait: Duration,
) -> Result<Acquired, Failure> {
    let asked = Asked {
        resources: resources.iter().map(|it| it.to_string()).collect(),
        ..limits::acquire(request(holder, wait))?
    };
    Ok(leases.ask(asked, OnTimeout::Leave, None).await?.0)
}

#[tokio::test(start_paused = true)]
async fn one_lease_of_its_own_does_not_adopt_a_rivals_of_the_same_token() {
    let [a, _] = sidecars();
    let now = Duration::ZERO;
    let (own, rival) = tokio::join!(
        ask_all(&a, "me", &["r"], now),
        ask_all(&a, "rival", &["s"], now)
    );
    assert_eq!(granted(own).token, granted(rival).token);
    for wait in [now, TTL / 2] {
        let answer = ask_all(&a, "me", &["r", "s"], wait).await;
        assert!(matches!(answer, Ok(Acquired::Busy(_))), "{answer:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn two_calls_that_undo_each_others_places_pause_between_tries() {
    let writes = Arc::new(AtomicUsize::new(0));
    let counter = writes.clone();
    let leases = start(hooked(&in_memory(), move |store, txn: Txn| {
        assert!(counter.fetch_add(1, Ordering::Relaxed) < 300, "it spins");
        async move { store.txn(txn).await }
    }));
    take(&leases, "holder").await;
    let ask = |resources| ask_all(&leases, "me", resources, Duration::from_secs(2));
    let answers = tokio::join!(ask(&["q", "r"]), ask(&["r", "s"]));
    assert!(
        matches!(answers, (Ok(Acquired::Busy(_)), Ok(Acquired::Busy(_)))),
        "{answers:?}"
    );
}
