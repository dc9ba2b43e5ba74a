//! The metadata layer, on the embedded store and on etcd.
//!
//! Most tests run two sidecars inside this process, so that a write can be stopped between its read
//! and its commit. Those in `processes` and `command_line` run the real binary.

mod collection;
mod command_line;
#[path = "../../../client/examples/metadata.rs"]
#[allow(dead_code)]
mod example;
mod gate;
mod leases;
mod limits;
mod mirrors;
mod pair;
mod processes;
mod races;
mod repeats;
mod stored;
mod tree;
