//! Shared and several leases, where one side is of the release.

use leasegate_client::{Acquire, Error};
use leasegate_tests::assert_matches;
use leasegate_tests::cli::{assert_says, ran};
use leasegate_tests::process::Process;
use leasegate_tests::sdk::{ask, connect, guard_of, lease_of, token_of};
use leasegate_tests::sidecar::{Sidecar, command_of};

use crate::{Pair, released};

#[tokio::test]
async fn a_released_sidecar_grants_something_safer_or_says_that_it_is_too_old() {
    let sidecar = Sidecar::builder().binary(released()).start().await;
    let (client, reader) = (sidecar.client(), ask("r", "reader").limit(3));
    assert!(!lease_of(&client, reader.clone()).await.shared);
    assert_matches!(client.grant(reader).await, Err(Error::Busy { .. }));
    let several = client.grant(Acquire::all(["s", "t"])).await;
    assert_matches!(several, Err(Error::Invalid(why)) if why.contains("too old"));
    let new = Sidecar::embedded().await;
    let both = connect(&format!("{},{}", sidecar.endpoint(), new.endpoint()));
    token_of(&both, Acquire::all(["s", "t"])).await;
}

#[tokio::test]
async fn the_released_commands_never_take_one_readers_end_for_a_free_resource() {
    let sidecar = Sidecar::embedded().await;
    let command = |line: &str| {
        let mut command = command_of(&released());
        command
            .args(line.split(' '))
            .env("LEASEGATE_ENDPOINT", sidecar.endpoint());
        command
    };
    let (client, watch) = (sidecar.client(), Process::spawn("watch", command("watch")));
    watch.wait_for_line("synced").await;
    let first = guard_of(&client, ask("r", "first").shared()).await;
    let second = guard_of(&client, ask("r", "second").shared()).await;
    first.release().await.unwrap();
    for (line, status) in [("check r", 0), ("list", 0), ("acquire r", 1)] {
        assert_says(&ran(command(line)).await.exits(status).stdout, &["second"]);
    }
    token_of(&client, ask("barrier", "barrier")).await;
    watch.wait_for_line("barrier").await;
    assert!(!watch.log().contains("ended"), "{}", watch.log());
    second.release().await.unwrap();
    watch.wait_for_line("ended").await;
    ran(command("check r")).await.exits(1);
}

/// The worst case: it was paused across the upgrade, and never reads the format again.
#[tokio::test]
async fn a_released_sidecar_neither_grants_nor_expires_under_a_reader() {
    let pair = Pair::start().await;
    pair.old.freeze();
    pair.new.upgrade().await;
    let second = std::time::Duration::from_secs(1);
    let brief = |resource| ask(resource, "holder").ttl(second);
    let reader = token_of(&pair.new.client(), brief("shared").shared()).await;
    token_of(&pair.new.client(), brief("control")).await;
    pair.new.kill();
    let mut direct = pair.etcd.client(0).await;
    direct.put("/leasegate/format", "1", None).await.unwrap();
    pair.old.thaw();

    let old = pair.old.client();
    token_of(&old, ask("control", "rival").wait(30 * second)).await;
    let rival = old.grant(ask("shared", "rival").wait(2 * second)).await;
    assert_matches!(rival, Err(Error::Busy { .. }));
    assert_eq!(old.release("shared", reader).await, Ok(false));
}
