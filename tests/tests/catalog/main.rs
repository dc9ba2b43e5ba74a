//! The built-in Paimon catalog, over HTTP against real sidecars.

mod branches;
mod calls;
mod clients;
mod crashes;
mod kinds;
mod moving;
mod names;
mod objects;
mod options;
mod partitions;
mod rollback;
mod tables;
mod warehouses;
