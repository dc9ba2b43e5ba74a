//! For every key, the last batch that reads it and the last that writes it.
//!
//! Keys are taken as paths, and a range as the whole of the directory that holds it. So every
//! question is a few hash lookups, and no key is copied.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::shape::{Span, touches};
use crate::store::Txn;

/// Batches are numbered from 1, in the order in which they are sent.
pub type Number = u64;

/// Deeper slashes do not count, since users' names may hold any number of them.
const MAX_DEPTH: usize = 4;
/// A table up to this size is cheaper to keep than to grow again.
const SMALL: usize = 1024;

#[derive(Clone, Copy, Default)]
struct Claim {
    touched: Number,
    written: Number,
}

impl Claim {
    fn add(&mut self, batch: Number, writes: bool) {
        self.touched = self.touched.max(batch);
        if writes {
            self.written = self.written.max(batch);
        }
    }

    /// The batch that a write, or a read, must follow.
    fn before(self, writes: bool) -> Number {
        if writes { self.touched } else { self.written }
    }
}

/// A key or a directory.
#[derive(Default)]
struct Node {
    whole: Claim,
    /// On all of it or on anything below it.
    any: Claim,
}

/// It may overstate a claim, which only delays a transaction, and never understates one.
#[derive(Default)]
pub struct Claims {
    /// By the hash of the path: two paths that collide share their claims.
    nodes: HashMap<u64, Node>,
    hasher: RandomState,
    len_after_tidy: usize,
}

impl Claims {
    /// The batches that `txn` must follow, with repeats and zeros.
    pub fn conflicts(&self, txn: &Txn) -> impl Iterator<Item = Number> {
        let node = |path| self.nodes.get(&self.hasher.hash_one(path));
        touches(txn).filter_map(move |touch| {
            let path = path_of(touch.span)?;
            let above = ancestors(path).filter_map(node).map(|node| node.whole);
            let claims = above.chain(node(path).map(|node| node.any));
            claims.map(|claim| claim.before(touch.writes)).max()
        })
    }

    pub fn add(&mut self, txn: &Txn, batch: Number) {
        for touch in touches(txn) {
            let Some(path) = path_of(touch.span) else {
                continue;
            };
            for ancestor in ancestors(path) {
                self.node(ancestor).any.add(batch, touch.writes);
            }
            let node = self.node(path);
            node.any.add(batch, touch.writes);
            node.whole.add(batch, touch.writes);
        }
    }

    /// Forgets the batches up to `done`, once there is enough to forget to pay for the walk.
    pub fn tidy(&mut self, done: Number) {
        if self.nodes.len() >= 2 * self.len_after_tidy + SMALL {
            self.nodes.retain(|_, node| node.any.touched > done);
            self.len_after_tidy = self.nodes.len();
            self.nodes.shrink_to(2 * self.len_after_tidy + SMALL);
        }
    }

    pub fn clear(&mut self) {
        self.nodes.clear();
        self.nodes.shrink_to(SMALL);
        self.len_after_tidy = 0;
    }

    fn node(&mut self, path: &[u8]) -> &mut Node {
        self.nodes.entry(self.hasher.hash_one(path)).or_default()
    }
}

/// The directories that `key` starts with, from the root down.
fn directories(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends = (1..=key.len()).filter(|&end| key[end - 1] == b'/');
    std::iter::once(0)
        .chain(ends.take(MAX_DEPTH))
        .map(|end| &key[..end])
}

fn ancestors(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    directories(path).filter(|directory| directory.len() < path.len())
}

/// `None` for a range that holds no key.
fn path_of(span: Span<'_>) -> Option<&[u8]> {
    match span {
        Span::Key(key) => Some(key),
        Span::Range(range) if range.start < range.end => directories(&range.start)
            .take_while(|directory| range.end.starts_with(directory))
            .last(),
        Span::Range(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::store::{KeyRange, Op};

    fn follows(earlier: Op, later: Op) -> bool {
        let mut claims = Claims::default();
        claims.add(&Txn::of([earlier]), 1);
        claims.conflicts(&Txn::of([later])).max() == Some(1)
    }

    #[test]
    fn a_directory_is_not_claimed_by_its_neighbours() {
        let children = || Op::DeleteRange(KeyRange::prefix("meta/under/1/c/"));
        for other in ["meta/under/1/d/x", "meta/under/12/c/x", "meta/under/1/c"] {
            assert!(!follows(children(), Op::Delete(other.into())), "{other}");
            assert!(!follows(Op::Delete(other.into()), children()), "{other}");
        }
    }

    /// Three keys in order, which share a stem that may be deeper than `MAX_DEPTH`.
    fn ordered_keys() -> impl Strategy<Value = [Bytes; 3]> {
        ("[a/]{0,10}", prop::array::uniform3("[./a]{0,4}")).prop_map(|(stem, ends)| {
            let mut keys = ends.map(|end| Bytes::from(format!("{stem}{end}")));
            keys.sort();
            keys
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn whatever_covers_one_key_conflicts([start, key, end] in ordered_keys(), cut in 0..14usize) {
            let mut covers = vec![
                Op::Delete(key.clone()),
                Op::DeleteRange(KeyRange::prefix(key.slice(..cut.min(key.len())))),
            ];
            covers.extend((key < end).then_some(Op::DeleteRange(KeyRange { start, end })));
            for write in &covers {
                for other in covers.iter().chain([&Op::Get(key.clone())]) {
                    prop_assert!(follows(write.clone(), other.clone()), "{write:?}, {other:?}");
                    prop_assert!(follows(other.clone(), write.clone()), "{other:?}, {write:?}");
                }
            }
        }
    }
}
