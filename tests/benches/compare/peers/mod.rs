//! What Leasegate is compared with.

pub mod etcd;
pub mod redis;
pub mod zookeeper;
