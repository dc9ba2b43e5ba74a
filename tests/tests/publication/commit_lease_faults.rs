//! Paimon's commit lease in the commit loop, against a server that misbehaves.

use std::collections::BTreeMap;
use std::time::Duration;

use leasegate_client::commit::{self, LeaseSource};
use leasegate_client::paimon::{Catalog, CommitLease, Config, Error, Table};
use leasegate_tests::assert_matches;
use leasegate_tests::asserts::assert_fields;
use serde_json::{Value, json};

use crate::append::{ALWAYS, Append, ON_RETRY, options};
use leasegate_tests::cli::assert_says;
use leasegate_tests::fake_catalog::{Call, FakeCatalog, Reply, error, head, ok, table};

const LOCK: &str = "t/commit-lock";
const RENEW: &str = "t/commit-lock/renew";
const RELEASE: &str = "t/commit-lock/release";
const HEAD: &str = "t/snapshot";
const COMMIT: &str = "t/commit";

fn grant(user: Value, millis: Value) -> Reply {
    ok(json!({"acquired": true, "commitUser": user, "leaseMillis": millis, "snapshot": null}))
}

fn success(success: bool) -> Reply {
    ok(json!({"success": success}))
}

pub async fn take_and_release(lease: &CommitLease, wait: Duration) {
    let guard = lease.acquire(wait).await.unwrap();
    guard.release().await.unwrap();
}

struct Setup {
    mock: FakeCatalog,
    catalog: Catalog,
    table: Table,
}

impl Setup {
    /// A healthy server, but for the calls that `fault` answers.
    async fn start(mut fault: impl FnMut(&Call) -> Option<Reply> + Send + 'static) -> Self {
        let mock = FakeCatalog::start(move |call| {
            fault(call).unwrap_or_else(|| match &*call.path {
                LOCK | RENEW => grant(json!("me"), json!(60_000)),
                RELEASE => Reply::Text(200, "".into()),
                HEAD => head(1),
                COMMIT => success(true),
                _ => table("id", json!({"rest.commit.lock-enabled": "TRUE"})),
            })
        })
        .await;
        let catalog = mock.catalog().await;
        let table = catalog.table(&"d.t".parse().unwrap()).await.unwrap();
        mock.take_calls();
        Self {
            mock,
            catalog,
            table,
        }
    }

    async fn failing(path: &'static str, reply: fn() -> Reply) -> Self {
        Self::start(move |call| (call.path == path).then(reply)).await
    }

    /// Commits with one retry. Gives the attempts or the error, and how many were cleaned up.
    async fn commit(
        &self,
        writer: &BTreeMap<String, String>,
    ) -> (Result<u32, commit::Error<Error, Error>>, u32) {
        let mut append = self.append();
        let ended = append.committer(writer).retries(1).run(&mut append).await;
        (ended.map(|done| done.attempts), append.cleaned)
    }

    fn append(&self) -> Append<'_> {
        Append::new(&self.catalog, &self.table, "me")
    }

    fn lease(&self) -> CommitLease {
        CommitLease::new(&self.catalog, &self.table, "me", &options(ALWAYS)).unwrap()
    }
}

#[tokio::test]
async fn it_fails_before_any_request_without_both_options_a_table_id_and_a_user() {
    let Setup {
        mock,
        catalog,
        table,
    } = Setup::start(|_| None).await;
    let (mut plain, mut without_id) = (table.clone(), table.clone());
    plain.options.clear();
    without_id.id = None;
    let (always, long) = (options(ALWAYS), "x".repeat(256));
    let vague = [(ALWAYS.into(), "yes".into())].into();
    for (table, user, writer, names) in [
        (&plain, "me", &always, "rest.commit.lock-enabled"),
        (&plain, "me", &options(ON_RETRY), "rest.commit.lock-enabled"),
        (&without_id, "me", &always, "table id"),
        (&table, "", &always, "commit user"),
        (&table, &long, &always, "255"),
        (&table, "me", &vague, "true or false"),
    ] {
        let error = catalog
            .committer(table, user, writer)
            .unwrap_err()
            .to_string();
        assert!(error.contains(names), "{error}");
    }
    let error = CommitLease::new(&catalog, &table, "me", &BTreeMap::new())
        .unwrap_err()
        .to_string();
    assert_says(&error, &[ALWAYS, ON_RETRY]);
    catalog.committer(&table, &long[1..], &always).unwrap();
    assert!(mock.take_calls().is_empty());
}

#[tokio::test]
async fn the_writers_options_say_which_attempts_acquire_and_the_table_option_alone_acquires_nothing()
 {
    let plain = [HEAD, COMMIT];
    let leased = [LOCK, HEAD, COMMIT, RELEASE];
    for (writer, calls) in [
        (BTreeMap::new(), [&plain[..], &plain].concat()),
        (options(ON_RETRY), [&plain[..], &leased].concat()),
        (options(ALWAYS), [leased, leased].concat()),
    ] {
        let mut refusals = [success(false)].into_iter();
        let setup =
            Setup::start(move |call| (call.path == COMMIT).then(|| refusals.next()).flatten())
                .await;
        assert_eq!(setup.commit(&writer).await, (Ok(2), 1));
        assert_eq!(setup.mock.take_paths(), calls);
    }
}

#[tokio::test]
async fn the_requests_have_paimons_fields() {
    let setup = Setup::start(|_| None).await;
    setup.commit(&options(ALWAYS)).await.0.unwrap();
    let [lock, _, commit, release] = setup.mock.take_calls().try_into().unwrap();
    let owner = json!({"tableId": "id", "commitUser": "me"});
    assert_eq!((&lock.body, &release.body), (&owner, &owner));
    let expected = json!({"tableId": "id", "baseSnapshotUuid": "u1", "statistics": []});
    assert_fields(&commit.body, expected);
    assert_eq!(commit.body["snapshot"]["id"], 2);
}

#[tokio::test]
async fn each_status_has_its_own_error() {
    type Case = (fn() -> Reply, fn(String) -> Error, u16);
    let cases: [Case; 7] = [
        (|| error(400, "TABLE"), Error::BadRequest, 400),
        (|| error(401, "TABLE"), Error::Unauthenticated, 401),
        (|| error(403, "TABLE"), Error::Forbidden, 403),
        (|| error(404, "TABLE"), Error::NotFound, 404),
        (|| error(501, "TABLE"), Error::Unsupported, 501),
        (
            || Reply::Text(403, "as scripted".into()),
            Error::Forbidden,
            403,
        ),
        (
            || Reply::Json(500, json!({"code": 404, "message": "as scripted"})),
            Error::NotFound,
            404,
        ),
    ];
    for (reply, kind, code) in cases {
        let setup = Setup::failing(LOCK, reply).await;
        let cause = kind(format!("as scripted (HTTP {code})"));
        assert_eq!(
            setup.commit(&options(ALWAYS)).await,
            (Err(commit::Error::NoLease { attempts: 2, cause }), 0)
        );
        assert_eq!(setup.mock.take_paths(), [LOCK, LOCK]);
    }
}

#[tokio::test]
async fn a_grant_for_another_user_or_without_a_positive_length_is_rejected() {
    let grants: [fn() -> Reply; 7] = [
        || grant(json!("ME"), json!(1000)),
        || grant(Value::Null, json!(1000)),
        || grant(json!("me"), json!(0)),
        || grant(json!("me"), json!(-1)),
        || grant(json!("me"), Value::Null),
        || ok(json!({"commitUser": "me", "leaseMillis": 1000})),
        || Reply::Text(200, "".into()),
    ];
    for reply in grants {
        let setup = Setup::failing(LOCK, reply).await;
        let acquired = setup.lease().acquire(Duration::from_secs(60)).await;
        assert_matches!(acquired, Err(Error::Protocol(_)));
        assert_eq!(setup.mock.take_paths(), [LOCK]);
    }
}

#[tokio::test]
async fn polling_a_busy_lease_uses_no_retry() {
    let mut busy = std::iter::repeat_with(|| ok(json!({"acquired": false}))).take(3);
    let setup = Setup::start(move |call| (call.path == LOCK).then(|| busy.next()).flatten()).await;
    assert_eq!(setup.commit(&options(ALWAYS)).await, (Ok(1), 0));
    assert_eq!(
        setup.mock.take_paths(),
        [LOCK, LOCK, LOCK, LOCK, HEAD, COMMIT, RELEASE]
    );
}

#[tokio::test]
async fn a_voided_lease_sends_no_commit_and_is_cleaned_up_after() {
    let renewals: [fn() -> Reply; 5] = [
        || ok(json!({"acquired": false})),
        || error(503, "TABLE"),
        || grant(json!("me"), json!(60_000)),
        || Reply::Cut,
        || Reply::Hang,
    ];
    for renewal in renewals {
        let setup = Setup::start(move |call| match &*call.path {
            LOCK => Some(grant(json!("me"), json!(300))),
            RENEW => Some(renewal()),
            _ => None,
        })
        .await;
        let mut append = setup.append();
        let committer = append.committer(&options(ALWAYS));
        append.work = Duration::MAX;
        assert_eq!(
            committer.once(&mut append).await,
            Err(commit::Error::LeaseLost { attempts: 1 })
        );
        assert_eq!(append.cleaned, 1);
        assert!(!setup.mock.take_paths().contains(&COMMIT.into()));
    }
}

#[tokio::test]
async fn a_server_with_no_release_call_is_asked_for_it_once() {
    let replies: [fn() -> Reply; 3] = [
        || Reply::Text(404, "Not Found".into()),
        || Reply::Text(405, "".into()),
        || error(501, "TABLE"),
    ];
    for reply in replies {
        let setup = Setup::failing(RELEASE, reply).await;
        let lease = setup.lease();
        for _ in 0..2 {
            take_and_release(&lease, Duration::ZERO).await;
        }
        assert_eq!(setup.mock.take_paths(), [LOCK, RELEASE, LOCK]);
    }
}

#[tokio::test]
async fn a_failed_release_does_not_fail_a_published_commit() {
    let setup = Setup::failing(RELEASE, || error(500, "TABLE")).await;
    assert_eq!(setup.commit(&options(ALWAYS)).await, (Ok(1), 0));
}

#[tokio::test]
async fn a_commit_with_no_definite_answer_is_unknown_and_is_not_repeated_cleaned_up_or_released() {
    let replies: [fn() -> Reply; 7] = [
        || error(500, "TABLE"),
        || error(503, "TABLE"),
        || Reply::Text(504, "gateway timeout".into()),
        || Reply::Text(307, "".into()),
        || ok(json!({})),
        || Reply::Cut,
        || Reply::Hang,
    ];
    for reply in replies {
        let mut setup = Setup::failing(COMMIT, reply).await;
        let impatient = Config::new(&setup.mock.url).request_timeout(Duration::from_secs(3));
        setup.catalog = Catalog::connect(impatient).await.unwrap();
        setup.mock.take_calls();
        let ended = setup.commit(&options(ALWAYS)).await;
        assert_matches!(ended, (Err(commit::Error::Unknown(_)), 0));
        assert_eq!(setup.mock.take_paths(), [LOCK, HEAD, COMMIT]);
    }
}

#[tokio::test]
async fn a_commit_that_is_definitely_refused_is_cleaned_up_and_released() {
    let setup = Setup::failing(COMMIT, || error(403, "TABLE")).await;
    let ended = setup.commit(&options(ALWAYS)).await;
    assert_matches!(ended, (Err(commit::Error::Failed(Error::Forbidden(_))), 1));
    assert_eq!(setup.mock.take_paths(), [LOCK, HEAD, COMMIT, RELEASE]);
}
