//! The commands that make one call about one lease.

use leasegate_client::{Error, Lease};
use serde_json::{Value, json};

use super::exit::{Exit, Outcome};
use super::output::{Output, millis, span, timestamp};
use super::request::Request;
use super::signals::Signals;
use super::target::Target;

/// A lease for `--json`.
pub fn lease_json(lease: &Lease) -> Value {
    json!({
        "resource": lease.resource,
        "holder": lease.holder,
        "token": lease.token,
        "ttl_ms": millis(lease.ttl),
        "label": lease.label,
        "granted_at": timestamp(lease.granted_at),
        "shared": lease.shared,
        "limit": lease.limit,
    })
}

/// Take a lease and print its token. Nothing renews it: see `renew` and `run`
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  leasegate acquire tables/orders --holder alice --ttl 1m
  leasegate acquire compactions --limit 3
  leasegate acquire tables/orders tables/payments
  token=$(leasegate acquire tables/orders --wait 30s --json | jq .token)")]
pub struct Acquire {
    #[command(flatten)]
    request: Request,
    /// Makes the command safe to repeat: with the same holder and id, it gets the same lease
    #[arg(
        long,
        env = "LEASEGATE_REQUEST_ID",
        value_name = "ID",
        requires = "holder"
    )]
    request_id: Option<String>,
    #[command(flatten)]
    target: Target,
}

impl Acquire {
    pub async fn run(self, out: Output) -> Outcome {
        let (client, names) = (self.target.client()?, self.request.names());
        let mut signals = Signals::interrupts()?;
        match self
            .request
            .send(&client, self.request_id.as_deref(), &mut signals)
            .await?
        {
            Ok(grant) => {
                let Lease {
                    holder, token, ttl, ..
                } = &grant.lease;
                let left = (grant.sent + grant.valid_for).since(client.clock().now());
                let mut json = lease_json(&grant.lease);
                json["granted"] = true.into();
                json["valid_for_ms"] = millis(left).into();
                json["leases"] = grant.leases().map(lease_json).collect();
                let kind = if grant.lease.shared { ", shared," } else { "" };
                out.print(
                    &format!(
                        "acquired {names}{kind} as {holder:?} for {} with token {token}",
                        span(*ttl)
                    ),
                    &json,
                )?;
                Ok(Exit::YES)
            }
            Err(
                ref busy @ Error::Busy {
                    ref resource,
                    ref current,
                    ref cause,
                    ..
                },
            ) => {
                let current = current.as_deref().map(lease_json);
                let json = json!({"granted": false, "resource": resource, "current": current, "cause": cause});
                out.print(&busy.to_string(), &json)?;
                Ok(Exit::NO)
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// One lease, by its resource and token.
#[derive(clap::Args)]
struct Named {
    /// The lease's resource
    resource: String,
    /// The lease's fencing token
    #[arg(
        long,
        env = "LEASEGATE_TOKEN",
        value_name = "N",
        allow_negative_numbers = true,
        value_parser = crate::values::integer
    )]
    token: i64,
}

impl Named {
    /// Prints whether the lease was `verb`: it was if there is more to say, in words and in fields.
    fn answer(&self, out: Output, verb: &str, done: Option<(String, Value)>) -> Outcome {
        let Self { resource, token } = self;
        let mut json = json!({verb: done.is_some(), "resource": resource, "token": token});
        let Some((detail, fields)) = done else {
            out.print(
                &format!("not {verb}: token {token} does not hold {resource:?}"),
                &json,
            )?;
            return Ok(Exit::NO);
        };
        for (name, value) in fields.as_object().into_iter().flatten() {
            json[name] = value.clone();
        }
        out.print(&format!("{verb} {resource:?}{detail}"), &json)?;
        Ok(Exit::YES)
    }
}

/// Extend a lease by its TTL
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  leasegate renew tables/orders --token 42 || echo 'stop writing'"
)]
pub struct Renew {
    #[command(flatten)]
    lease: Named,
    #[command(flatten)]
    target: Target,
}

impl Renew {
    pub async fn run(self, out: Output) -> Outcome {
        let done = match self
            .target
            .client()?
            .renew(&self.lease.resource, self.lease.token)
            .await
        {
            Ok(valid_for) => Some((
                format!(" for {}", span(valid_for)),
                json!({"valid_for_ms": millis(valid_for)}),
            )),
            Err(Error::Lost { .. }) => None,
            Err(error) => return Err(error.into()),
        };
        self.lease.answer(out, "renewed", done)
    }
}

/// End your lease and let the next waiter in
#[derive(clap::Args)]
#[command(after_help = "Example:\n  leasegate release tables/orders --token 42")]
pub struct Release {
    #[command(flatten)]
    lease: Named,
    #[command(flatten)]
    target: Target,
}

impl Release {
    pub async fn run(self, out: Output) -> Outcome {
        let released = self
            .target
            .client()?
            .release(&self.lease.resource, self.lease.token)
            .await?;
        self.lease
            .answer(out, "released", released.then(Default::default))
    }
}

/// End someone else's lease. Nobody takes its place for one TTL, so that its holder stops first
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  leasegate list tables/orders\n  leasegate revoke tables/orders --token 42"
)]
pub struct Revoke {
    #[command(flatten)]
    lease: Named,
    /// Free the resource at once, although its holder may still be at work
    #[arg(long, env = "LEASEGATE_NOW")]
    now: bool,
    #[command(flatten)]
    target: Target,
}

impl Revoke {
    pub async fn run(self, out: Output) -> Outcome {
        let (client, Named { resource, token }) = (self.target.client()?, &self.lease);
        let closed_for = if self.now {
            client
                .revoke_now(resource, *token)
                .await?
                .then(Default::default)
        } else {
            client.revoke(resource, *token).await?
        };
        let done = closed_for.map(|closed_for| {
            let detail = if closed_for.is_zero() {
                "; its place is free".into()
            } else {
                format!("; its place stays closed for {}", span(closed_for))
            };
            (detail, json!({"closed_for_ms": millis(closed_for)}))
        });
        self.lease.answer(out, "revoked", done)
    }
}

/// Say whether a token, or anyone, holds a resource. The answer can be outdated on arrival
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  leasegate check tables/orders\n  leasegate check tables/orders --token 42"
)]
pub struct Check {
    /// The resource to look at
    resource: String,
    /// The token to test; 0 asks whether anyone holds the resource
    #[arg(
        long,
        env = "LEASEGATE_TOKEN",
        value_name = "N",
        default_value_t = 0,
        allow_negative_numbers = true,
        value_parser = crate::values::integer
    )]
    token: i64,
    #[command(flatten)]
    target: Target,
}

impl Check {
    pub async fn run(self, out: Output) -> Outcome {
        let Self {
            resource,
            token,
            target,
        } = self;
        let check = target.client()?.check(&resource, token).await?;
        let current = check.current.as_ref();
        let text = match current {
            None => format!("{resource:?} is not held"),
            Some(lease) if check.held => format!("{resource:?} is {}", lease.describe()),
            Some(lease) => format!(
                "token {token} does not hold {resource:?}: it is {}",
                lease.describe()
            ),
        };
        out.print(
            &text,
            &json!({"held": check.held, "resource": resource, "current": current.map(lease_json)}),
        )?;
        Ok(Exit::answer(check.held))
    }
}
