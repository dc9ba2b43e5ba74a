//! Guarded publication in the SDK: the commit loop, the publisher, Paimon's commit lease and pins.

mod append;
mod commit_lease_faults;
mod mock;
mod pin_command;
mod pin_faults;
