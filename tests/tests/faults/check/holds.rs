//! One resource's guards: those who believe at once may hold together, and only the exclusive
//! holder of the moment can write.

use leasegate_tests::asserts::may_coexist;

use crate::history::Time;

/// The time for which a guard said that its lease was held, or promised that it would be.
#[derive(Debug, Clone, Copy)]
pub struct Belief {
    pub token: i64,
    /// `None` if it is exclusive, and otherwise its limit, with 0 for none.
    pub sharing: Option<u32>,
    pub asked: Time,
    pub from: Time,
    pub until: Time,
}

/// A write under a token, which was let in.
#[derive(Debug, Clone, Copy)]
pub struct Write {
    pub token: i64,
    pub sent: Time,
}

#[derive(Debug, Default)]
pub struct Holds {
    pub beliefs: Vec<Belief>,
    pub writes: Vec<Write>,
    /// How many writes were refused for their token.
    pub fenced_off: usize,
}

pub fn check(holds: &Holds) -> Result<(), String> {
    let mut beliefs = holds.beliefs.clone();
    beliefs.sort_by_key(|belief| belief.token);
    for (index, later) in beliefs.iter().enumerate() {
        for earlier in &beliefs[..index] {
            let pair = [earlier, later];
            if earlier.token == later.token {
                return Err(format!("one token was granted twice: {pair:?}"));
            }
            if later.from < earlier.asked {
                return Err(format!("a later request got a lower token: {pair:?}"));
            }
            if earlier.until > later.from && pair.iter().any(|it| it.sharing.is_none()) {
                return Err(format!(
                    "a holder still believed after a higher token was granted: {pair:?}"
                ));
            }
        }
        let at_once = beliefs
            .iter()
            .filter(|it| (it.from..it.until).contains(&later.from));
        let at_once = Vec::from_iter(at_once);
        if !may_coexist(at_once.iter().map(|it| it.sharing)) {
            return Err(format!(
                "more holders believed than a limit allows: {at_once:?}"
            ));
        }
    }
    for write in &holds.writes {
        if beliefs
            .iter()
            .any(|it| it.token == write.token && it.sharing.is_some())
        {
            return Err(format!("{write:?} was let in under a shared lease"));
        }
        let successor = beliefs.get(beliefs.partition_point(|b| b.token <= write.token));
        if let Some(successor) = successor.filter(|successor| successor.from < write.sent) {
            return Err(format!("{write:?} was let in after {successor:?}"));
        }
    }
    Ok(())
}

mod tests {
    use super::*;

    fn verdict(beliefs: &[(i64, u64, u64)], writes: &[(i64, u64)]) -> Result<(), String> {
        verdict_of(beliefs, &[None; 3], writes)
    }

    fn verdict_of(
        beliefs: &[(i64, u64, u64)],
        kinds: &[Option<u32>],
        writes: &[(i64, u64)],
    ) -> Result<(), String> {
        let belief = |(&(token, from, until), &sharing): (&(i64, u64, u64), _)| Belief {
            token,
            sharing,
            asked: Time::from_millis(from.saturating_sub(1)),
            from: Time::from_millis(from),
            until: Time::from_millis(until),
        };
        let write = |&(token, sent)| Write {
            token,
            sent: Time::from_millis(sent),
        };
        check(&Holds {
            beliefs: beliefs.iter().zip(kinds).map(belief).collect(),
            writes: writes.iter().map(write).collect(),
            fenced_off: 0,
        })
    }

    #[test]
    fn turns_pass_and_so_does_a_late_write_that_nobody_superseded() {
        assert_eq!(
            verdict(&[(9, 20, 30), (5, 0, 10)], &[(5, 15), (9, 99)]),
            Ok(())
        );
    }

    #[test]
    fn shared_holders_overlap_within_their_limits_and_never_write() {
        let (three, free) = ([(5, 0, 50), (6, 10, 50), (7, 20, 50)], Some(0));
        assert_eq!(verdict_of(&three, &[free, Some(3), free], &[]), Ok(()));
        for (violation, beliefs, kinds, writes) in [
            ("a limit", three, [Some(2), free, free], &[][..]),
            ("a writer", three, [free, free, None], &[]),
            ("a write", three, [free; 3], &[(7, 30)]),
            (
                "a falling token",
                [(5, 0, 50), (7, 10, 50), (6, 20, 50)],
                [free; 3],
                &[],
            ),
        ] {
            assert!(verdict_of(&beliefs, &kinds, writes).is_err(), "{violation}");
        }
    }

    #[test]
    fn each_kind_of_violation_is_refused() {
        for (violation, beliefs, writes) in [
            ("overlap", [(5, 0, 21), (9, 20, 30)], &[][..]),
            ("a falling token", [(9, 0, 10), (5, 20, 30)], &[]),
            ("a repeated token", [(5, 0, 10), (5, 20, 30)], &[]),
            ("no fence", [(5, 0, 10), (9, 20, 30)], &[(5, 21)]),
        ] {
            assert!(verdict(&beliefs, writes).is_err(), "{violation}");
        }
    }
}
