//! The checkers. Each is a function of the history, tested on histories that it must refuse.

pub mod appends;
pub mod commits;
pub mod entity;
pub mod holds;
pub mod lease;
mod linearizable;

use std::fmt::{Debug, Write};
use std::path::Path;

use crate::history::{Call, History};

/// Panics on any violation, after saving the history under `name`.
pub fn all(history: &History, name: &str) {
    println!("{}", summary(history));
    let violations = violations(&history.leases, |calls| lease::check(calls))
        .chain(violations(&history.entities, |calls| entity::check(calls)))
        .chain(violations(&history.holds, holds::check))
        .chain(violations(&history.tables, commits::check))
        .chain(violations(&history.iceberg_tables, appends::check));
    let violations = violations.collect::<Vec<_>>().join("\n");
    if !violations.is_empty() {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("faults-{name}.txt"));
        std::fs::write(&path, render(history)).expect("saving the history");
        panic!("{violations}\nThe history is in {}", path.display());
    }
}

fn violations<'a, T: 'a>(
    named: impl IntoIterator<Item = (&'a String, &'a T)>,
    check: fn(&T) -> Result<(), String>,
) -> impl Iterator<Item = String> {
    let violation = move |(name, it)| Some(format!("{name}: {}", check(it).err()?));
    named.into_iter().filter_map(violation)
}

fn summary(history: &History) -> String {
    fn count<'a, Op: 'a>(calls: impl Iterator<Item = &'a Call<Op>>) -> String {
        let (known, unknown): (Vec<_>, Vec<_>) = calls.partition(|call| call.answered.is_some());
        format!("{} answered and {} unknown", known.len(), unknown.len())
    }
    let by_path = || {
        let tables = history.tables.values();
        tables.flat_map(|table| {
            table
                .by_path
                .iter()
                .map(|it| table.published.contains(&it.op.snapshot))
        })
    };
    let holds = || history.holds.values();
    format!(
        "faults: {}\nlease calls: {}\nentity calls: {}\ncommits: {}, making {} snapshots\n\
         Iceberg commits: {}, making {} snapshots\n\
         commits by path: {}, of which {} were taken in\n\
         holds: {}, of which {} shared, with {} writes let in and {} fenced off",
        history.faults.len(),
        count(history.leases.values().flatten()),
        count(history.entities.values().flatten()),
        count(history.tables.values().flat_map(|table| &table.attempts)),
        history
            .tables
            .values()
            .map(|table| table.published.len())
            .sum::<usize>(),
        count(
            history
                .iceberg_tables
                .values()
                .flat_map(|table| &table.copies)
        ),
        history
            .iceberg_tables
            .values()
            .map(|table| table.lineage.len())
            .sum::<usize>(),
        by_path().count(),
        by_path().filter(|is_taken| *is_taken).count(),
        holds().map(|holds| holds.beliefs.len()).sum::<usize>(),
        holds()
            .flat_map(|holds| &holds.beliefs)
            .filter(|it| it.sharing.is_some())
            .count(),
        holds().map(|holds| holds.writes.len()).sum::<usize>(),
        holds().map(|holds| holds.fenced_off).sum::<usize>(),
    )
}

fn render(history: &History) -> String {
    let mut text = String::new();
    let mut list = |title: &str, lines: &mut dyn Iterator<Item = &dyn Debug>| {
        lines.for_each(|line| _ = writeln!(text, "{title}: {line:?}"));
    };
    fn each<T: Debug>(items: &[T]) -> impl Iterator<Item = &dyn Debug> {
        items.iter().map(|item| item as &dyn Debug)
    }
    list("fault", &mut each(&history.faults));
    for (name, calls) in &history.leases {
        list(name, &mut each(calls));
    }
    for (name, calls) in &history.entities {
        list(name, &mut each(calls));
    }
    for (name, holds) in &history.holds {
        list(name, &mut each(&holds.beliefs).chain(each(&holds.writes)));
    }
    for (name, table) in &history.tables {
        list(
            name,
            &mut each(&table.attempts)
                .chain(each(&table.by_path))
                .chain(each(&table.heads))
                .chain(each(&table.published)),
        );
    }
    for (name, table) in &history.iceberg_tables {
        list(name, &mut each(&table.copies).chain(each(&table.lineage)));
    }
    text
}
