//! Unmodified Paimon clients against the adapter. `make interop` installs them and runs this.

mod contention;
mod crash;
mod edges;
mod lifecycle;
mod outage;
mod sdk;
mod writers;
