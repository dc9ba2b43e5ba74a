//! The Leasegate SDK: leases with fencing tokens, kept alive by cancellable renewal streams.
//!
//! ```
//! use std::time::Duration;
//!
//! use leasegate_client::{Acquire, Client, Error};
//!
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/sidecar.rs"));
//! #[tokio::main]
//! async fn main() -> Result<(), Error> {
//! #   let sidecar = Sidecar::start();
//!     let endpoints = "127.0.0.1:7420";
//! #   let endpoints = &sidecar.endpoint;
//!     let client = Client::connect(endpoints).await?;
//!
//!     // Waits its turn. The guard then renews the lease in the background.
//!     let orders = Acquire::new("tables/orders").wait(Duration::from_secs(30));
//!     let guard = client.acquire(orders).await?;
//!
//!     // Anyone else is told who has it.
//!     let rival = client.acquire(Acquire::new("tables/orders")).await;
//!     assert!(matches!(rival, Err(Error::Busy { .. })));
//!
//!     // The work is cancelled if the lease is lost. Send the token with every write, so that
//!     // the receiver can refuse a holder that was paused past its lease.
//!     let token = guard.token();
//!     guard.protect(async { println!("publishing with token {token}") }).await?;
//!
//!     guard.release().await
//! }
//! ```
//!
//! [`Client`] talks to the sidecars, [`Guard`] is a held lease, and [`Error`] keeps "refused" apart
//! from "unknown". [`Acquire`] also asks for shared and counted leases, and for several at once.
//! [`Election`] picks a leader, and [`Renewer`] puts a guard on another lease protocol.
//!
//! A lease is for guarding a write: see [`commit`] for one commit at a time, [`publisher`] for a
//! service that holds one lease for life, and [`paimon`] for Paimon REST catalogs.

#![warn(missing_docs)]

mod client;
mod clock;
pub mod commit;
mod election;
mod error;
mod guard;
mod lease;
pub mod metadata;
pub mod paimon;
pub mod publisher;
#[doc(hidden)]
pub mod trace;
#[doc(hidden)]
pub mod transport;

pub use client::{Acquire, Builder, Client, Watch};
pub use clock::{Clock, Moment};
pub use election::Election;
pub use error::Error;
pub use guard::{Ended, Guard, Renewal, Renewals, Renewer, Verdict, drift_margin};
pub use lease::{Change, Check, Grant, Lease, Page, Resource, Waiter};
