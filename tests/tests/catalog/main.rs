//! The built-in Paimon catalog, over HTTP against real sidecars.

mod branches;
mod crashes;
mod names;
mod rig;
mod rollback;
mod tables;
mod warehouses;
