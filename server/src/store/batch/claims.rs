//! For every key, the last batch that reads it and the last that writes it.

use std::collections::BTreeMap;
use std::ops::Bound::Excluded;

use bytes::Bytes;

use super::shape::{Span, touches};
use crate::store::Txn;

/// Batches are numbered from 1, in the order in which they are sent.
pub type Number = u64;

/// The place just before a key, or (`true`) just after it.
type Edge = (Bytes, bool);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct Claim {
    touched: Number,
    written: Number,
}

impl Claim {
    fn and(self, other: Self) -> Self {
        Self {
            touched: self.touched.max(other.touched),
            written: self.written.max(other.written),
        }
    }
}

/// A step function over the keys: each claim holds from its edge to the next.
///
/// It may overstate a claim, which only delays a transaction, and never understates one.
#[derive(Default)]
pub struct Claims {
    steps: BTreeMap<Edge, Claim>,
    len_after_tidy: usize,
}

impl Claims {
    /// The batches that `txn` must follow, with repeats and zeros.
    pub fn conflicts(&self, txn: &Txn) -> impl Iterator<Item = Number> {
        touches(txn).flat_map(move |touch| {
            let claims = edges(touch.span).map(|(start, end)| {
                let mut reached_start = false;
                let before_end = self.steps.range(..end).rev();
                before_end.take_while(move |(edge, _)| {
                    !std::mem::replace(&mut reached_start, **edge <= start)
                })
            });
            claims.into_iter().flatten().map(move |(_, claim)| {
                if touch.writes {
                    claim.touched
                } else {
                    claim.written
                }
            })
        })
    }

    pub fn add(&mut self, txn: &Txn, batch: Number) {
        for touch in touches(txn) {
            let Some((start, end)) = edges(touch.span) else {
                continue;
            };
            let own = Claim {
                touched: batch,
                written: if touch.writes { batch } else { 0 },
            };
            let mut claim = own.and(self.at(&start));
            let beyond = self.at(&end);
            if let Span::Range(_) = touch.span {
                // Fusing the steps inside means that no later range walks over them again.
                let inside = (Excluded(start.clone()), Excluded(end.clone()));
                let fused = self.steps.extract_if(inside, |_, _| true);
                claim = fused.fold(claim, |all, (_, step)| all.and(step));
            }
            self.steps.insert(start, claim);
            self.steps.insert(end, beyond);
        }
    }

    /// Forgets the batches up to `done`, once there is enough to forget to pay for the walk.
    pub fn tidy(&mut self, done: Number) {
        if self.steps.len() < 2 * self.len_after_tidy + 1024 {
            return;
        }
        let mut previous = Claim::default();
        self.steps.retain(|_, claim| {
            if claim.touched <= done {
                *claim = Claim::default();
            }
            std::mem::replace(&mut previous, *claim) != *claim
        });
        self.len_after_tidy = self.steps.len();
    }

    fn at(&self, edge: &Edge) -> Claim {
        let step = self.steps.range(..=edge).next_back();
        step.map(|(_, claim)| *claim).unwrap_or_default()
    }
}

fn edges(span: Span<'_>) -> Option<(Edge, Edge)> {
    match span {
        Span::Key(key) => Some(((key.clone(), false), (key.clone(), true))),
        Span::Range(range) => (range.start < range.end)
            .then(|| ((range.start.clone(), false), (range.end.clone(), false))),
    }
}
