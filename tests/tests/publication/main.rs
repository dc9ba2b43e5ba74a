//! Guarded publication in the SDK: the commit loop, the publisher, Paimon's commit lease and pins.

mod adapter;
mod append;
mod commit_lease_faults;
mod commit_loop;
mod link;
mod pin_command;
mod pin_faults;
mod processes;
mod publisher;
mod publisher_stalls;
