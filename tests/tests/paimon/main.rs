//! Unmodified Paimon clients against the adapter. `make interop` installs them and runs this.

mod contention;
mod crash;
mod lifecycle;
mod rig;
mod sdk;
