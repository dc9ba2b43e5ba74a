//! The `.sql` files of `tests/engines`, and what makes a statement in them pass.
//!
//! A statement ends with `;` at the end of a line. It must succeed, and give the control's rows. With no
//! control it must give no rows. The comments that follow it can say otherwise:
//!
//! - `-- gives ROW`, once for each row: both sides give these rows.
//! - `-- mentions TEXT`: both have a row with this text. The rest holds times or paths.
//! - `-- fails TEXT`: both fail, with this text in the error.
//!
//! `${outside}` is a directory outside the warehouse.

use std::fmt::Write;
use std::fs;

use leasegate_tests::paimon_clients::root;

use crate::engine::{Engine, Outcome, Session, scratch};

#[derive(Debug, Default)]
pub struct Statement {
    pub text: String,
    gives: Vec<String>,
    mentions: Option<String>,
    fails: Option<String>,
}

pub fn parse(script: &str) -> Vec<Statement> {
    let (mut statements, mut open) = (Vec::<Statement>::new(), String::new());
    for line in script.lines() {
        if let Some(comment) = line.strip_prefix("-- ") {
            match (comment.split_once(' '), statements.last_mut()) {
                (Some(("gives", row)), Some(last)) => last.gives.push(row.into()),
                (Some(("mentions", text)), Some(last)) => last.mentions = Some(text.into()),
                (Some(("fails", text)), Some(last)) => last.fails = Some(text.into()),
                _ => assert!(comment.starts_with(char::is_uppercase), "what is {line:?}?"),
            }
        } else if let Some(end) = line.strip_suffix(';') {
            statements.push(Statement {
                text: (std::mem::take(&mut open) + end).trim().into(),
                ..Statement::default()
            });
        } else {
            writeln!(open, "{line}").unwrap();
        }
    }
    assert_eq!(open.trim(), "", "a statement has no end");
    statements
}

impl Statement {
    fn passes(&self, ours: &Outcome, control: Option<&Outcome>) -> bool {
        let mut stated = self.gives.clone();
        stated.sort();
        let mut sides = control.into_iter().chain([ours]);
        sides.all(|side| match (side, &self.fails, &self.mentions) {
            (Outcome::Error(error), Some(text), _) => error.contains(text),
            (Outcome::Error(_), None, _) | (Outcome::Rows(_), Some(_), _) => false,
            (Outcome::Rows(rows), None, Some(text)) => rows.iter().any(|row| row.contains(text)),
            // Two empty results would agree whatever the catalog did.
            (Outcome::Rows(rows), ..) if rows.is_empty() && self.text.starts_with("SELECT") => {
                false
            }
            (Outcome::Rows(_), ..) if stated.is_empty() && control.is_some() => side == ours,
            (Outcome::Rows(rows), ..) => *rows == stated,
        })
    }
}

fn shown(outcome: &Outcome) -> String {
    format!("{outcome:?}").chars().take(1500).collect()
}

/// One of the engine's files.
pub fn load(engine: Engine, file: &str) -> String {
    let dialect = engine.name().split('-').next().unwrap();
    fs::read_to_string(root().join(format!("tests/engines/{dialect}/{file}.sql"))).unwrap()
}

/// Runs the whole script, and then fails with each statement that did not pass. A transcript stays in `target`.
pub async fn check(script: &str, ours: &Session, control: Option<&Session>) {
    let test = std::thread::current().name().unwrap().replace("::", "-");
    let dir = scratch(&test);
    let (mut transcript, mut faults) = (String::new(), String::new());
    for statement in parse(script) {
        let text = |side| (statement.text).replace("${outside}", dir.join(side).to_str().unwrap());
        let got = ours.attempt(&text("ours")).await;
        let mut entry = format!("{}\n     ours: {}\n", statement.text, shown(&got));
        let mut wanted = None;
        if let Some(control) = control {
            let outcome = wanted.insert(control.attempt(&text("control")).await);
            writeln!(entry, "  control: {}", shown(outcome)).unwrap();
        }
        if !statement.passes(&got, wanted.as_ref()) {
            faults += &entry;
        }
        transcript += &entry;
        fs::write(dir.join("transcript"), &transcript).unwrap();
    }
    assert!(faults.is_empty(), "\n{faults}");
}

#[test]
fn a_statement_passes_only_as_its_comments_say() {
    let rows = |rows: &[&str]| Outcome::Rows(rows.iter().map(|row| row.to_string()).collect());
    let (none, one, two) = (rows(&[]), rows(&["1"]), rows(&["2"]));
    let error = Outcome::Error("no such table".into());
    for (script, ours, control, passes) in [
        ("SELECT;", &one, Some(&one), true),
        ("SELECT;", &one, Some(&two), false),
        ("SELECT;", &none, Some(&none), false),
        ("SELECT;", &one, None, false),
        ("DROP;", &error, Some(&error), false),
        ("DROP;", &none, Some(&error), false),
        ("DROP;\n-- fails such", &error, Some(&error), true),
        ("DROP;\n-- fails such", &none, Some(&error), false),
        ("DROP;\n-- fails exists", &error, Some(&error), false),
        ("SELECT;\n-- gives 1", &one, None, true),
        ("SELECT;\n-- gives 1", &two, Some(&two), false),
        ("SHOW;\n-- mentions 1", &one, Some(&two), false),
    ] {
        let verdict = parse(script)[0].passes(ours, control);
        assert_eq!(verdict, passes, "{script}: {ours:?}, {control:?}");
    }
}
