//! What every SDK must do. See README.md.

mod calls;
mod driver;
mod loss;
mod mutants;
mod outcomes;
mod settings;

use driver::Sdk;

/// Makes a test for each SDK of each scenario, such as `frozen::java`.
macro_rules! for_each_sdk {
    ($($file:ident: $($scenario:ident),+;)+) => {$($(
        mod $scenario {
            for_each_sdk!(@tests $file::$scenario: rust Rust, python Python, asyncio Asyncio, java Java);
        }
    )+)+};
    (@tests $file:ident::$scenario:ident: $($test:ident $sdk:ident),+) => {$(
        #[tokio::test]
        async fn $test() {
            crate::$file::$scenario(&crate::Sdk::$sdk).await;
        }
    )+};
}

for_each_sdk! {
    calls: every_kind_of_lease, a_watch_and_an_election, entities, an_update_takes_the_lease_after_a_conflict;
    loss: a_silent_sidecar, a_process_frozen_past_its_ttl, a_revoke, a_grant_counts_from_the_send,
        a_renewal_counts_from_the_send;
    outcomes: a_late_reply_after_cancel, lost_replies_beside_another_sidecar, lost_replies_from_the_only_sidecar,
        cancel_at_random_moments, a_sidecar_killed, a_sidecar_frozen_in_a_list, a_sidecar_frozen_behind_one_address;
    settings: mutual_tls_and_a_token, a_unix_socket, a_wrong_variable_is_named;
}
