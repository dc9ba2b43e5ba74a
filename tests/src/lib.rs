//! The harness that the cross-crate tests share.
