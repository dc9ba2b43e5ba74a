//! The lease service's spans and counts.

use std::sync::LazyLock;
use std::time::SystemTime;

use leasegate_client::trace::traceparent;
use leasegate_client::transport::{Call, Reply};
use prometheus_client::metrics::counter::Counter;
use tonic::Code;
use tracing::Span;
use tracing::field::Empty;

use super::record::{Held, Record};
use super::waiter::Request;
use super::{Acquired, Leases, OnTimeout};
use crate::error::Failure;
use crate::store::Revision;
use crate::telemetry::metrics::METRICS;
use crate::telemetry::trace::{self, Sent, clip};

/// Later renewals of a lease are not traced, or a long hold would make an endless trace.
const TRACED_RENEWALS: u8 = 20;

/// Each call's name, and its words for yes and no.
const CALLS: [[&str; 3]; 8] = [
    ["Acquire", "granted", "busy"],
    ["Renew", "renewed", "lost"],
    ["Check", "held", "not_held"],
    ["Release", "released", "lost"],
    ["Withdraw", "withdrawn", "absent"],
    ["Revoke", "revoked", "absent"],
    ["List", "ok", "ok"],
    ["AcquireAll", "granted", "busy"],
];
const FAILURES: [&str; 3] = ["invalid", "failed", "unknown"];

/// Looked up once, so that a call costs one atomic addition.
static COUNTS: LazyLock<[[(&str, Counter); 5]; 8]> = LazyLock::new(|| {
    CALLS.map(|[call, yes, no]| {
        [yes, no, FAILURES[0], FAILURES[1], FAILURES[2]].map(|outcome| {
            (
                outcome,
                METRICS
                    .lease_calls
                    .get_or_create_owned(&[("call", call), ("outcome", outcome)]),
            )
        })
    })
});

/// Makes every series of the calls' counter exist, at zero.
pub(super) fn start() {
    LazyLock::force(&COUNTS);
}

/// One call under way.
pub(super) struct Observed {
    /// Its row in [`CALLS`].
    kind: usize,
    pub span: Span,
}

impl Observed {
    /// `sent` is `None` for a call from inside this process.
    pub fn begin(leases: &Leases, call: &Call, sent: Option<Sent<'_>>) -> Self {
        let (kind, resource, token) = match call {
            Call::Acquire(call) => (0, call.resource.as_str(), 0),
            Call::Renew(call) => (1, call.resource.as_str(), call.token),
            Call::Check(call) => (2, call.resource.as_str(), call.token),
            Call::Release(call) => (3, call.resource.as_str(), call.token),
            Call::Withdraw(call) => (4, call.resource.as_str(), 0),
            Call::Revoke(call) => (5, call.resource.as_str(), call.token),
            Call::List(_) | Call::Cancel(_) => (6, "", 0),
            Call::AcquireAll(call) => (7, call.resources.first().map_or("", String::as_str), 0),
        };
        let untraced = Self {
            kind,
            span: Span::none(),
        };
        if !trace::is_on()
            || matches!(call, Call::Renew(_)) && !leases.traces_renewal(resource, token)
        {
            return untraced;
        }
        // A caller that sends no context still gets one trace for the lease's whole life.
        let parent = sent.and_then(|sent| {
            sent.parse().or_else(|| match call {
                Call::Renew(_) | Call::Release(_) => {
                    let lease = leases.0.state().mirror.glance(resource)?.lease(token)?;
                    trace::parse(&lease.record.traceparent)
                }
                _ => None,
            })
        });
        let traced = match sent {
            Some(_) => {
                parent.is_some()
                    || matches!(
                        call,
                        Call::Acquire(_) | Call::AcquireAll(_) | Call::Release(_) | Call::Revoke(_)
                    )
            }
            None => trace::is_active(),
        };
        if !traced {
            return untraced;
        }
        let span = tracing::info_span!(
            "call",
            otel.name = format!("LeaseService/{}", CALLS[kind][0]),
            otel.kind = "server",
            resource = clip(resource),
            token = (token != 0).then_some(token),
            holder = Empty,
            shared = Empty,
            limit = Empty,
            resources = Empty,
        );
        if sent.is_some() {
            trace::continue_from(&span, parent);
        }
        match call {
            Call::Acquire(call) => {
                span.record("holder", clip(&call.holder));
                span.record("shared", call.shared.then_some(true));
                span.record("limit", (call.limit != 0).then_some(i64::from(call.limit)));
            }
            Call::AcquireAll(call) => {
                span.record("holder", clip(&call.holder));
                span.record("resources", clip(&call.resources.join(", ")));
            }
            _ => {}
        }
        Self { kind, span }
    }

    pub fn end(self, reply: &Result<Reply, Failure>) {
        let column = match reply {
            Ok(Reply::Acquire(reply)) => usize::from(!reply.granted),
            Ok(Reply::AcquireAll(reply)) => usize::from(!reply.granted),
            Ok(Reply::Renew(reply)) => usize::from(!reply.renewed),
            Ok(Reply::Check(reply)) => usize::from(!reply.held),
            Ok(Reply::Release(reply)) => usize::from(!reply.released),
            Ok(Reply::Withdraw(reply)) => usize::from(!reply.withdrawn),
            Ok(Reply::Revoke(reply)) => usize::from(!reply.revoked),
            Ok(_) => 0,
            Err(failure) if failure.code == Code::InvalidArgument => 2,
            Err(failure) => 3 + usize::from(failure.is_unknown()),
        };
        let (outcome, count) = &COUNTS[self.kind][column];
        count.inc();
        if self.span.is_disabled() {
            return;
        }
        trace::outcome(&self.span, outcome);
        let (lease, rival) = match reply {
            Ok(Reply::Acquire(reply)) => (reply.lease.as_ref(), &reply.current),
            Ok(Reply::AcquireAll(reply)) => (reply.leases.first(), &reply.current),
            Ok(_) => return,
            Err(failure) => return trace::fail(&self.span, failure),
        };
        self.span.record("token", lease.map(|lease| lease.token));
        if let Some(rival) = rival {
            trace::link(&self.span, &rival.traceparent);
        }
    }
}

impl Leases {
    fn mirrored(&self, resource: &str) -> Option<Held> {
        self.0.state().mirror.glance(resource)?.held()
    }

    /// Whether this renewal is among the first few of its lease. Ask once for each.
    pub fn traces_renewal(&self, resource: &str, token: Revision) -> bool {
        trace::is_on()
            && self
                .0
                .state()
                .mirror
                .count_renewal(resource, token)
                .is_none_or(|count| count <= TRACED_RENEWALS)
    }
}

/// One call's time in a queue.
pub(super) struct Wait {
    span: Span,
    /// The token of the last holder that it was linked to.
    linked: Revision,
}

impl Wait {
    pub fn begin() -> Self {
        let span = match trace::is_active() {
            true => tracing::info_span!("wait", behind = Empty),
            false => Span::none(),
        };
        Self { span, linked: 0 }
    }

    /// Links the wait to the trace of whoever holds the resources now.
    pub fn note_holders(&mut self, leases: &Leases, resources: &[String], request: &Record) {
        if self.span.is_disabled() {
            return;
        }
        let is_news = |held: &Held| held.token != self.linked && !held.record.same_request(request);
        if let Some(holder) = resources
            .iter()
            .find_map(|it| leases.mirrored(it))
            .filter(is_news)
        {
            if self.linked == 0 {
                self.span.record("behind", &holder.record.holder);
            }
            self.linked = holder.token;
            trace::link(&self.span, &holder.record.traceparent);
        }
    }

    pub fn end(&self, request: &Request, outcome: &Result<Acquired, Failure>) {
        let (word, times) = match (outcome, request.on_timeout) {
            (Ok(Acquired::Granted(_)), _) => ("granted", &METRICS.wait_granted),
            (Ok(Acquired::Busy(_)), OnTimeout::Leave) => ("timed_out", &METRICS.wait_timed_out),
            (Ok(Acquired::Busy(_)), OnTimeout::KeepPlace) => {
                return trace::outcome(&self.span, "queued");
            }
            (Err(failure), _) => return trace::fail(&self.span, failure),
        };
        trace::outcome(&self.span, word);
        let waited = SystemTime::now().duration_since(request.record.since());
        times.observe(waited.unwrap_or_default().as_secs_f64());
    }
}

/// Records that this sidecar took a lease away, in the trace of its holder, who may be dead.
pub(super) fn lost(resource: &str, lease: &Held, reason: &'static str) {
    METRICS.losses.get_or_create(&[("reason", reason)]).inc();
    let (holder, token) = (&lease.record.holder, lease.token);
    let span = tracing::info_span!("lease lost", resource, holder, token, reason);
    if !span.is_disabled() {
        trace::continue_from(&span, trace::parse(&lease.record.traceparent));
        trace::link(&span, &traceparent(&Span::current()));
        trace::fail(&span, reason);
    }
    span.in_scope(|| tracing::debug!(resource, holder, token, reason, "lease lost"));
}
