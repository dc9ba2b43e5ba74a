//! The backends that live in this process.

mod apply;
mod disk;
mod embedded;
mod history;
mod memory;

pub use apply::apply;
pub use embedded::Embedded;
pub use memory::Memory;
