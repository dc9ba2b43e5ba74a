//! Carries out docs/runbooks.md, with the commands that it prints.

mod fixtures;
mod members;
mod migration;
mod page;
mod quota;
mod restore;
mod routine;
mod upgrade;
