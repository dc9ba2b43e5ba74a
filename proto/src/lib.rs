//! Leasegate's gRPC protocol, package `leasegate.v1`, and its generated types.
//!
//! Most programs want the SDK, `leasegate-client`. Messages gain fields between releases, so
//! build them with `..Default::default()`.

/// The generated messages, clients and servers.
#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("leasegate.v1");
}

/// The encoded `FileDescriptorSet` of the package, for gRPC reflection.
pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The `domain` of the `google.rpc.ErrorInfo` on every error that Leasegate raises.
pub const ERROR_DOMAIN: &str = "leasegate";

/// The most alters in one `AlterEach`.
pub const MAX_ALTERS: usize = 64;

/// `ErrorInfo` reasons.
pub mod reason {
    /// A field is missing or beyond a limit. Nothing was changed.
    pub const INVALID_ARGUMENT: &str = "INVALID_ARGUMENT";
    /// A stated limit, such as the number of waiters or a token's quota, has been reached. Nothing
    /// was changed.
    pub const LIMIT_REACHED: &str = "LIMIT_REACHED";
    /// A queue is full, or a token writes faster than its quota. Nothing was changed.
    pub const OVERLOADED: &str = "OVERLOADED";
    /// The store cannot be reached or cannot write, or the sidecar is stopping. Nothing was changed.
    pub const UNAVAILABLE: &str = "UNAVAILABLE";
    /// A write was sent to the store and no answer came. It may have been applied, or may yet be.
    pub const OUTCOME_UNKNOWN: &str = "OUTCOME_UNKNOWN";
    /// The call needs a later store format: see `leasegate admin upgrade`. Nothing was changed.
    pub const UPGRADE_NEEDED: &str = "UPGRADE_NEEDED";
    /// The bearer token or the client certificate is missing or unknown. Nothing was changed.
    pub const UNAUTHENTICATED: &str = "UNAUTHENTICATED";
    /// The bearer token lacks a right that the call needs. Nothing was changed.
    pub const PERMISSION_DENIED: &str = "PERMISSION_DENIED";

    /// Metadata: the entity is at another version.
    pub const VERSION_CONFLICT: &str = "VERSION_CONFLICT";
    /// Metadata: the entity or an ancestor does not exist, or was dropped, renamed or moved.
    pub const ENTITY_NOT_FOUND: &str = "ENTITY_NOT_FOUND";
    /// Metadata: an entity already has that name.
    pub const NAME_TAKEN: &str = "NAME_TAKEN";
    /// Metadata: the entity has children, and the drop does not cascade.
    pub const NOT_EMPTY: &str = "NOT_EMPTY";
    /// Metadata: someone holds the entity's lease, and the write has no token.
    pub const LEASE_HELD: &str = "LEASE_HELD";
    /// Metadata: the write's token does not hold the entity's lease.
    pub const LEASE_LOST: &str = "LEASE_LOST";
    /// Metadata: the path belongs to Leasegate itself.
    pub const READ_ONLY: &str = "READ_ONLY";
}

/// Converts a duration for the wire, saturating at the largest one.
pub fn to_wire(duration: std::time::Duration) -> prost_types::Duration {
    duration.try_into().unwrap_or(prost_types::Duration {
        seconds: i64::MAX,
        nanos: 0,
    })
}

/// Converts a duration from the wire. Absent is zero; negative is `None`.
pub fn from_wire(duration: Option<prost_types::Duration>) -> Option<std::time::Duration> {
    duration.unwrap_or_default().try_into().ok()
}
