//! Turns, for Paimon and for Iceberg, and all else that a sidecar does in front of a catalog.

/// Makes two tests of each `async fn body(mode: Mode)`.
macro_rules! in_both_modes {
    ($($bodies:tt)+) => {leasegate_tests::two_tests_each!(
        #[tokio::test]
        built_in: crate::rig::Mode::BuiltIn,
        upstream: crate::rig::Mode::Upstream;
        $($bodies)+
    );};
}

mod bad_input;
mod commits;
mod far;
mod forwarding;
mod iceberg;
mod locks;
mod outages;
mod round_trips;
mod scenarios;
mod shortcuts;
mod timing;
mod unnamed;

use leasegate_tests::{rest, rig};
