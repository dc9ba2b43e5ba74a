//! Judges each change of the store.

use leasegate::lease::Fence;
use leasegate::lease::keys::WaiterId;
use leasegate::lease::rules;
use leasegate::store::Txn;

use crate::store::{KEYS, NAMES, Store, guarded_write};
use crate::system::{Note, System};

/// The label of a request for both resources.
pub const BOTH: &str = "both";

impl System {
    pub fn judge(&mut self, before: &Store) {
        let store = self.store.clone();
        self.note(
            Note::StaleWriteLanded,
            store.writer() != before.writer() && store.writer() != before.token(),
        );
        let (now, then) = (&store.resources[0], &before.resources[0]);
        if (&now.leases, now.marker) != (&then.leases, then.marker) {
            self.judge_fences();
        }
        let mut of_both = [0; 2];
        for (at, (now, then)) in store.resources.iter().zip(&before.resources).enumerate() {
            let mut waiting = then.queue.iter().map(|(place, _)| place.id);
            let granted = Vec::from_iter(now.granted_since(then));
            for lease in &granted {
                let is_of_both = lease.record.label == BOTH;
                of_both[at] += usize::from(is_of_both);
                let request = lease.record.request_id.parse::<usize>().unwrap();
                self.unspent_calls[request] -= i8::from(at == 0 || !is_of_both);
                self.note(
                    Note::TokenFell,
                    before.tokens[at]
                        .iter()
                        .any(|earlier| *earlier >= lease.token)
                        || lease.token > store.revision,
                );
                let first = waiting.next();
                self.note(
                    Note::QueueWasJumped,
                    first.is_some_and(|it| it != lease.record.waiter_id()),
                );
                self.note(Note::ServedFirstOfTwo, then.queue.len() > 1);
                self.note(
                    Note::MarkerTakenOver,
                    then.marker.is_some() && !lease.record.shared,
                );
            }
            self.note(Note::AdmittedTogether, granted.len() > 1);
        }
        self.note(Note::GrantedInPart, of_both[0] != of_both[1]);
        self.note(Note::GrantedBoth, of_both == [1, 1]);
    }

    /// Those who wait for both resources, in the order of each queue.
    pub fn in_both_queues(&self) -> [Vec<WaiterId>; 2] {
        let ids = |at: usize| self.store.resources[at].queue.iter().map(|(it, _)| it.id);
        [0, 1].map(|at| {
            ids(at)
                .filter(|id| ids(1 - at).any(|it| it == *id))
                .collect()
        })
    }

    /// A paused holder may write at any later time, so each token tries at each change.
    fn judge_fences(&mut self) {
        let store = self.store.clone();
        let (resource, keys) = (&store.resources[0], &KEYS[0]);
        for &token in store.tokens[0].iter().chain(&[0]) {
            let (lands, may) = (
                store.admits(guarded_write(token)),
                Some(token) == store.token(),
            );
            self.note(Note::StaleWriteLanded, lands && !may);
            self.note(
                Note::StaleWriteRefused,
                !lands && token > 0 && store.token().is_some(),
            );
            self.note(
                Note::SharedWriteRefused,
                !lands && resource.lease(token).is_some(),
            );
        }
        if !resource.leases.is_empty() {
            let without_token = Txn::when([Fence::new(&NAMES[0], 0).compare()]);
            self.note(Note::StaleWriteLanded, store.admits(without_token));
        }
        // Anyone can send a number that is not a token.
        if let Some(marker) = resource
            .marker
            .filter(|_| resource.occupants().next().is_some())
        {
            let release = rules::unless_shared(keys, rules::release(keys, marker, None));
            self.note(Note::StaleWriteLanded, store.admits(release));
        }
    }
}
