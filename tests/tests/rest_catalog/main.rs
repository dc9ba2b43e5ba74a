//! The built-in catalog, judged by Paimon's own code.

mod listings;
mod suite;
