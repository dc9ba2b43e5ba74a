//! The Leasegate SDK.
