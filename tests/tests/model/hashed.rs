//! A large part of a state, copied and hashed only when it changes.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

#[derive(Clone)]
pub struct Hashed<T>(Arc<T>, u64);

/// The standard hasher would take most of the time of a debug build.
#[derive(Default)]
struct Quick(u64);

impl Hasher for Quick {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write_u64(&mut self, word: u64) {
        let product = (self.0 ^ word ^ 0x243f_6a88_85a3_08d3) as u128 * 0x9e37_79b9_7f4a_7c15;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    fn write_u32(&mut self, word: u32) {
        self.write_u64(word as u64);
    }

    fn write(&mut self, mut bytes: &[u8]) {
        while let &[a, b, c, d, e, f, g, h, ref rest @ ..] = bytes {
            self.write_u64(u64::from_le_bytes([a, b, c, d, e, f, g, h]));
            bytes = rest;
        }
        let mut last = 1;
        while let &[byte, ref rest @ ..] = bytes {
            (last, bytes) = (last << 8 | byte as u64, rest);
        }
        self.write_u64(last);
    }
}

impl<T> Hashed<T> {
    pub fn id(&self) -> u64 {
        self.1
    }

    /// For a value that `key` identifies.
    pub fn by(key: impl Hash, value: T) -> Self {
        let mut hasher = Quick::default();
        key.hash(&mut hasher);
        Self(Arc::new(value), hasher.finish())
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
        let mut hasher = Quick::default();
        self.0.hash(&mut hasher);
        self.1 = hasher.finish();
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
