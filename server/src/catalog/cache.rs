//! Keeps what was used lately, within a number of bytes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

/// Two generations. What is used goes to the young one, and when that is full the old one goes.
pub struct Recent<T>(Mutex<Generations<T>>);

struct Generations<T> {
    young: HashMap<String, (Arc<T>, usize)>,
    old: HashMap<String, (Arc<T>, usize)>,
    young_bytes: usize,
}

const GENERATION_BYTES: usize = 16 << 20;

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::new(Generations {
            young: HashMap::new(),
            old: HashMap::new(),
            young_bytes: 0,
        }))
    }
}

impl<T> Recent<T> {
    pub fn get(&self, key: &str) -> Option<Arc<T>> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((key, (value, bytes))) = kept.old.remove_entry(key) {
            kept.insert(key, value, bytes);
        }
        kept.young.get(key).map(|(value, _)| value.clone())
    }

    /// A value larger than a generation is one by itself, so that its pages still share it.
    pub fn insert(&self, key: String, value: T, bytes: usize) -> Arc<T> {
        let (value, bytes) = (Arc::new(value), bytes + key.len() + 100);
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.insert(key, value.clone(), bytes);
        value
    }

    pub fn remove(&self, key: &str) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.young.remove(key);
        kept.old.remove(key);
    }
}

impl<T> Generations<T> {
    fn insert(&mut self, key: String, value: Arc<T>, bytes: usize) {
        self.young_bytes -= self.young.remove(&key).map_or(0, |(_, bytes)| bytes);
        self.old.remove(&key);
        if self.young_bytes + bytes > GENERATION_BYTES {
            self.old = std::mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        self.young_bytes += bytes;
        self.young.insert(key, (value, bytes));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_in_use_stays_and_the_rest_is_bounded() {
        let cache = Recent::default();
        cache.insert("used".into(), 0, 1);
        let values: Vec<_> = (1..=100)
            .map(|number| {
                assert!(cache.get("used").is_some());
                cache.insert(number.to_string(), number, 1 << 20)
            })
            .collect();
        let kept = values.iter().filter(|value| Arc::strong_count(value) > 1);
        assert!((15..=32).contains(&kept.count()));
    }
}
