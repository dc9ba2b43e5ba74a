//! The Paimon adapter over HTTP, against real sidecars: turns, lease calls and the upstream mode.

/// Makes two tests of each `async fn body(mode: Mode)`.
macro_rules! in_both_modes {
    ($($body:ident),+ $(,)?) => {$(
        mod $body {
            #[tokio::test]
            async fn built_in() {
                super::$body(crate::rig::Mode::BuiltIn).await;
            }

            #[tokio::test]
            async fn upstream() {
                super::$body(crate::rig::Mode::Upstream).await;
            }
        }
    )+};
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
