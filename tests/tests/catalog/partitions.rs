//! Partitions and consumers.
