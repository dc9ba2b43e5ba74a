//! One resource's guards: no two holders believe at once, and a superseded one cannot write.

use crate::history::Time;

/// The time for which a guard said that its lease was held, or promised that it would be.
#[derive(Debug, Clone, Copy)]
pub struct Belief {
    pub token: i64,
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
    for pair in beliefs.windows(2) {
        if pair[0].token == pair[1].token {
            return Err(format!("one token was granted twice: {pair:?}"));
        }
        if pair[0].until > pair[1].from {
            return Err(format!(
                "a holder still believed after a higher token was granted: {pair:?}"
            ));
        }
    }
    for write in &holds.writes {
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
        let belief = |&(token, from, until)| Belief {
            token,
            from: Time::from_millis(from),
            until: Time::from_millis(until),
        };
        let write = |&(token, sent)| Write {
            token,
            sent: Time::from_millis(sent),
        };
        check(&Holds {
            beliefs: beliefs.iter().map(belief).collect(),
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
