//! One table's commits: none lost, none doubled, none refused and yet published.

use std::collections::{HashMap, HashSet};

use crate::history::Call;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Snapshot {
    pub id: i64,
    /// New for each attempt.
    pub uuid: u64,
    /// The uuid that it was built on, or 0.
    pub base: u64,
    /// The same for all attempts to commit one piece of work.
    pub work: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Attempt {
    pub snapshot: Snapshot,
    /// It says nothing if the outcome is unknown.
    pub success: bool,
}

#[derive(Debug, Default, Clone)]
pub struct Ledger {
    pub attempts: Vec<Call<Attempt>>,
    /// What writers were told the head is.
    pub heads: Vec<Call<Option<Snapshot>>>,
    /// The warehouse's snapshot files after the run, up to the last head.
    pub published: Vec<Snapshot>,
    /// The files that writers made without a sidecar.
    pub by_path: Vec<Call<Attempt>>,
    /// The uuids of all snapshot files after the run, also those that were set aside.
    pub kept: HashSet<u64>,
}

pub fn check(ledger: &Ledger) -> Result<(), String> {
    let attempts = ledger.attempts.iter().chain(&ledger.by_path);
    let attempts: HashMap<_, _> = attempts.map(|call| (call.op.snapshot.uuid, call)).collect();
    let (mut works, mut base) = (HashSet::new(), 0);
    for (snapshot, id) in ledger.published.iter().zip(1..) {
        let fault = match attempts.get(&snapshot.uuid) {
            _ if snapshot.id != id => "follows a gap",
            _ if snapshot.base != base => "was not built on the snapshot before it",
            _ if !works.insert(snapshot.work) => "doubles a commit",
            Some(call) if call.answered.is_some() && !call.op.success => "was refused",
            Some(call) if call.op.snapshot == *snapshot => {
                base = snapshot.uuid;
                continue;
            }
            _ => "was never sent",
        };
        return Err(format!("the published {snapshot:?} {fault}"));
    }

    let mut by_path = ledger.by_path.iter().map(|call| call.op.snapshot);
    if let Some(lost) = by_path.find(|snapshot| !ledger.kept.contains(&snapshot.uuid)) {
        return Err(format!(
            "{lost:?} was written by path, and its file is gone"
        ));
    }

    let is_published = |s: &Snapshot| ledger.published.get(s.id as usize - 1) == Some(s);
    let successes = ledger.attempts.iter().filter(|call| call.op.success);
    let successes = successes.map(|call| (call.answered, Some(call.op.snapshot)));
    let shown = successes.chain(ledger.heads.iter().map(|call| (call.answered, call.op)));
    let mut shown = Vec::from_iter(shown.filter_map(|(when, snapshot)| when.zip(snapshot)));
    if let Some((when, lost)) = shown.iter().find(|(_, snapshot)| !is_published(snapshot)) {
        return Err(format!("{lost:?} was confirmed at {when:?}, and is lost"));
    }

    // For each moment, the highest id that anyone had been shown.
    shown.sort_by_key(|(when, _)| *when);
    let highest = shown.iter().scan(0, |highest, (_, snapshot)| {
        *highest = snapshot.id.max(*highest);
        Some(*highest)
    });
    let highest = Vec::from_iter(std::iter::once(0).chain(highest));
    for read in &ledger.heads {
        let known = highest[shown.partition_point(|(when, _)| *when < read.sent)];
        if read.op.map_or(0, |head| head.id) < known {
            return Err(format!(
                "a stale head, with {known} already confirmed: {read:?}"
            ));
        }
    }
    Ok(())
}

mod tests {
    use super::*;
    use crate::history::call;

    fn snapshot(id: i64, uuid: u64, base: u64, work: u64) -> Snapshot {
        Snapshot {
            id,
            uuid,
            base,
            work,
        }
    }

    /// A success, a refusal, its retry with an unknown outcome that landed, and one that did not.
    fn faultless() -> Ledger {
        let [first, refused, retry, never] = [
            snapshot(1, 11, 0, 1),
            snapshot(1, 12, 0, 2),
            snapshot(2, 13, 11, 2),
            snapshot(2, 14, 11, 3),
        ];
        let attempt = |snapshot, success| Attempt { snapshot, success };
        Ledger {
            attempts: vec![
                call(0, 10, attempt(first, true)),
                call(0, 10, attempt(refused, false)),
                call(40, None, attempt(retry, false)),
                call(40, None, attempt(never, false)),
            ],
            heads: vec![call(5, 15, None), call(20, 30, Some(first))],
            published: vec![first, retry],
            by_path: vec![call(40, None, attempt(snapshot(2, 15, 11, 4), true))],
            kept: HashSet::from([11, 13, 15]),
        }
    }

    #[test]
    fn each_kind_of_violation_is_refused_by_name() {
        assert_eq!(check(&faultless()), Ok(()));
        type Damage = fn(&mut Ledger);
        let cases: [(&str, Damage); 9] = [
            ("file is gone", |ledger| ledger.kept.clear()),
            ("is lost", |ledger| ledger.published.clear()),
            ("is lost", |ledger| {
                ledger.heads[1].op = Some(ledger.attempts[3].op.snapshot)
            }),
            ("gap", |ledger| _ = ledger.published.remove(0)),
            ("not built on", |ledger| ledger.published[1].base = 12),
            ("doubles", |ledger| ledger.published[1].work = 1),
            ("was refused", |ledger| {
                ledger.attempts[2].answered = ledger.attempts[0].answered
            }),
            ("never sent", |ledger| ledger.published[1].uuid = 99),
            ("stale head", |ledger| ledger.heads[1].op = None),
        ];
        for (name, damage) in cases {
            let mut ledger = faultless();
            damage(&mut ledger);
            let verdict = check(&ledger).unwrap_err();
            assert!(verdict.contains(name), "{name}: {verdict}");
        }
    }
}
