//! An Iceberg table holds every commit that was acknowledged, and none of which a copy was told 409.

use crate::history::Call;

/// One copy of a commit.
#[derive(Debug, Clone)]
pub struct Append {
    /// Its manifest list, which all copies of one attempt share.
    pub list: String,
    /// 0 if no answer came.
    pub status: u16,
}

#[derive(Debug, Default)]
pub struct Appends {
    pub copies: Vec<Call<Append>>,
    /// The manifest lists of the main branch at the end, as the catalog itself shows them.
    pub lineage: Vec<String>,
}

pub fn check(table: &Appends) -> Result<(), String> {
    for copy in &table.copies {
        match (copy.op.status, table.lineage.contains(&copy.op.list)) {
            (200, true) | (409, false) | (0 | 500, _) => {}
            (200, false) => return Err(format!("an acknowledged commit is missing: {copy:?}")),
            (409, true) => return Err(format!("a commit that landed was told 409: {copy:?}")),
            _ => return Err(format!("no fault explains {copy:?}")),
        }
    }
    Ok(())
}

#[test]
fn a_lost_commit_a_409_after_landing_and_a_503_are_refused() {
    let verdict = |list: &str, status| {
        let list = list.into();
        check(&Appends {
            copies: vec![crate::history::call(0, 1, Append { list, status })],
            lineage: vec!["landed".into()],
        })
    };
    for (list, true_answer, false_answer) in [
        ("landed", 200, 409),
        ("absent", 409, 200),
        ("absent", 500, 503),
    ] {
        assert!(verdict(list, true_answer).is_ok() && verdict(list, false_answer).is_err());
    }
}
