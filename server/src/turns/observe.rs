//! The commit flow's spans and counts.

use tracing::Span;
use tracing::field::Empty;

use super::{CommitError, Outcome, Writer};
use crate::error::Failure;
use crate::lease::{Acquired, Held};
use crate::telemetry::metrics::By;
use crate::telemetry::trace;

/// The lease stores this span's context, so the rest of its life can be put under it.
pub fn acquiring(writer: &Writer) -> Span {
    tracing::info_span!(
        "acquire",
        table = trace::clip(&writer.table),
        resource = writer.resource,
        holder = writer.name,
        token = Empty
    )
}

pub fn acquired(span: &Span, acquired: &Result<Acquired, Failure>) {
    match acquired {
        Ok(Acquired::Granted(held)) => trace::outcome(span.record("token", held.token), "granted"),
        Ok(Acquired::Busy(_)) => trace::outcome(span, "queued"),
        Err(failure) => trace::fail(span, failure),
    }
}

/// A step in a lease's life, which may come in a later request than its grant.
pub fn of_lease(step: &'static str, lease: &Held) -> Span {
    let span = tracing::info_span!(
        "step",
        otel.name = step,
        token = lease.token,
        snapshot = Empty
    );
    trace::join_lease(&span, &lease.record.traceparent);
    span
}

pub fn published(span: &Span, snapshot: i64, outcome: &Result<Outcome, impl CommitError>) {
    trace::outcome(span.record("snapshot", snapshot), word(outcome));
    if let Err(error) = outcome {
        trace::fail(span, error.summary());
    }
}

/// Notes a commit's outcome in its request's span, and in its protocol's count.
pub fn committed(count: &By<1>, outcome: &Result<Outcome, impl CommitError>) {
    trace::outcome(&Span::current(), word(outcome));
    count.get_or_create(&[("outcome", word(outcome))]).inc();
}

fn word(outcome: &Result<Outcome, impl CommitError>) -> &'static str {
    match outcome {
        Ok(Outcome::Published) => "published",
        Ok(Outcome::Replayed) => "replayed",
        Ok(Outcome::Stale) => "stale",
        Ok(Outcome::Fenced) => "fenced",
        Err(error) if error.is_in_doubt() => "unknown",
        Err(_) => "failed",
    }
}
