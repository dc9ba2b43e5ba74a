//! Fuzzed parsers, input at and past each limit, and clients that stall or never read.
//!
//! Every sidecar here runs under a memory cap, and must still serve when its test is over.

mod capped;
mod fuzz_names;
mod fuzz_requests;
mod grpc_sizes;
mod rest_sizes;
mod stalls;
mod watches;
