//! The Paimon adapter over HTTP, against real sidecars: turns, lease calls and the upstream mode.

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
mod forwarding;
mod locks;
mod outages;
mod scenarios;
mod timing;
mod unnamed;

use leasegate_tests::{rest, rig};
