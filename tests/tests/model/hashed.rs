//! A large part of a state, copied and hashed only when it changes.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

#[derive(Clone)]
pub struct Hashed<T>(Arc<T>, u64);

/// The standard hasher would take most of the time of a debug build.
fn hash(value: &impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

impl<T> Hashed<T> {
    pub fn id(&self) -> u64 {
        self.1
    }

    /// For a value that `key` identifies.
    pub fn by(key: impl Hash, value: T) -> Self {
        Self(Arc::new(value), hash(&key))
    }
}

impl<T: Hash + Clone> Hashed<T> {
    pub fn new(value: T) -> Self {
        let mut hashed = Self(Arc::new(value), 0);
        hashed.change(|_| ());
        hashed
    }

    pub fn change<R>(&mut self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(Arc::make_mut(&mut self.0));
        self.1 = hash(&self.0);
        result
    }
}

impl<T> Deref for Hashed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Hash for Hashed<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.1);
    }
}

/// The checker, too, knows states by their hashes alone.
impl<T> PartialEq for Hashed<T> {
    fn eq(&self, other: &Self) -> bool {
        self.1 == other.1
    }
}

impl<T: fmt::Debug> fmt::Debug for Hashed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
