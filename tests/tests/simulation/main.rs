//! A deterministic simulation: the real SDK and sidecars over a simulated network, store and clocks.
//!
//! `LEASEGATE_SEEDS=1234` replays one seed and prints its trace; `LEASEGATE_SEEDS=0..10000` runs a
//! range. docs/simulation.md has the rest.

mod actors;
mod check;
mod history;
mod network;
mod plan;
mod sidecar;
mod store;
mod truth;
mod upstream;
mod world;

use std::cell::Cell;
use std::ops::Range;
use std::panic::{self, UnwindSafe};
use std::sync::Once;

use check::{Reached, Report};

const DEFAULT_SEEDS: Range<u64> = 0..440;
/// Enough to see what is wrong, without sitting through every other seed.
const MAX_FAILED_SEEDS: usize = 5;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("LEASEGATE_SEEDS") else {
        return DEFAULT_SEEDS;
    };
    let number = |text: &str| text.parse().expect("LEASEGATE_SEEDS is N or FIRST..END");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

fn run(seed: u64, print_trace: bool) -> Report {
    let simulate = || {
        let run = world::simulate(seed);
        if print_trace {
            println!("{:#?}\n{}", run.plan, run.history.trace().join("\n"));
        }
        check::all(&run)
    };
    without_panic(simulate).unwrap_or_else(Report::panicked)
}

/// `None` after any panic on this thread. Tokio swallows those of spawned tasks, and to a client
/// such a panic looks like one more lost reply.
fn without_panic<T>(work: impl FnOnce() -> T + UnwindSafe) -> Option<T> {
    thread_local!(static PANICKED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            PANICKED.set(true);
            print(info);
        }));
    });
    let outcome = panic::catch_unwind(work);
    let panicked = PANICKED.take();
    outcome.ok().filter(|_| !panicked)
}

#[test]
fn a_panic_in_a_spawned_task_fails_its_run() {
    let run = |healthy: bool| {
        without_panic(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().build();
            let task = async { _ = tokio::spawn(async move { assert!(healthy) }).await };
            runtime.unwrap().block_on(task);
        })
    };
    assert_eq!((run(false), run(true)), (None, Some(())));
}

#[test]
fn no_seed_breaks_a_guarantee() {
    let seeds = seeds();
    let count = seeds.end - seeds.start;
    let mut reached = Reached::default();
    let mut failed = Vec::new();
    for seed in seeds {
        let report = run(seed, count == 1);
        for violation in &report.violations {
            println!("seed {seed}: {violation}");
        }
        failed.extend((!report.violations.is_empty()).then_some(seed));
        reached.add(&report.reached);
        if failed.len() == MAX_FAILED_SEEDS {
            break;
        }
    }
    assert!(
        failed.is_empty(),
        "replay one of {failed:?} with LEASEGATE_SEEDS"
    );
    println!("{count} seeds passed. How often each state was reached:\n{reached}");
    if count >= DEFAULT_SEEDS.end {
        assert_eq!(reached.never(), [""; 0], "a checker had nothing to check");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let trace = |seed| world::simulate(seed).history.trace();
    let mut previous = Vec::new();
    for seed in 0..24 {
        let first = trace(seed);
        // Another thread has other hash keys, and other state in tokio.
        let second = std::thread::spawn(move || trace(seed)).join().unwrap();
        let difference = first.iter().zip(&second).find(|(one, other)| one != other);
        assert_eq!(
            (difference, first.len()),
            (None, second.len()),
            "seed {seed}"
        );
        assert_ne!(first, previous);
        previous = first;
    }
}
