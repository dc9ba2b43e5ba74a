//! The one way from a connection to the routes.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::response::Response;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use http_body_util::{BodyExt, Limited};
use tonic::{Code, Status};

use super::owners::Owners;
use super::rights::{Grants, Right};
use super::tokens::unauthenticated;
use super::{Caller, Peer, Tls, Tokens};
use crate::error::Failure;
use crate::iceberg;
use crate::lease::{Leases, Permissions};
use crate::metadata::Metadata;
use crate::rest::{Budget, RestError, User, add_forwarded};
use crate::ui::{self, Reveals};

/// Carries a token where `Authorization` is the upstream's. It never goes further than the gate.
pub const CREDENTIAL_HEADER: &str = "leasegate-auth";

/// Open to all, since a kubelet has no credentials.
pub const PROBES: [&str; 3] = ["/healthz", "/readyz", "/servingz"];

/// What callers must bring.
#[derive(Default)]
pub struct Policy {
    pub tokens: Option<Tokens>,
    pub tls: Option<Tls>,
}

impl Policy {
    fn needs_certificate(&self) -> bool {
        self.tls.as_ref().is_some_and(Tls::is_mutual)
    }

    /// TLS alone hides what a caller says, but lets anyone say it.
    pub fn asks_for_credentials(&self) -> bool {
        self.tokens.is_some() || self.needs_certificate()
    }
}

pub struct Gate {
    policy: Policy,
    /// Whether Paimon's routes lead to an upstream.
    upstream: bool,
    leases: Leases,
    owners: Arc<Owners>,
    bodies: Budget,
}

impl Gate {
    pub fn new(policy: Policy, leases: Leases, metadata: Metadata, upstream: bool) -> Self {
        Self {
            policy,
            upstream,
            owners: Arc::new(Owners::new(metadata, leases.clone())),
            leases,
            bodies: Budget::default(),
        }
    }

    pub fn tls(&self) -> Option<&Tls> {
        self.policy.tls.as_ref()
    }

    /// Gives the answer to a gRPC request that may go no further. Only health is open to all.
    pub fn grpc(&self, peer: &Arc<Peer>, request: &mut Request) -> Option<Response> {
        match self.identify(peer, request, false) {
            Ok(caller) => {
                attach(request, caller);
                None
            }
            Err(_) if request.uri().path().starts_with("/grpc.health.v1.Health/") => None,
            Err(failure) => Some(Status::from(failure).into_http()),
        }
    }

    /// Gives the answer to an HTTP request that may go no further. Only the probes and the status
    /// page's own files, which are the same everywhere, are open to all.
    pub async fn http(&self, peer: &Arc<Peer>, request: &mut Request) -> Option<Response> {
        let path = request.uri().path();
        let is_paimon = path.starts_with("/v1/");
        let is_iceberg = iceberg::serves(path);
        let for_upstream = is_iceberg || (is_paimon && self.upstream);
        let page = ui::ROUTES.iter().find(|route| route.path == path);
        let probe = PROBES.contains(&path).then_some(Reveals::Nothing);
        let reveals = page.map(|route| route.reveals).or(probe);
        let caller = match self.identify(peer, request, for_upstream) {
            Ok(caller) => caller,
            Err(_) if reveals == Some(Reveals::Nothing) => return None,
            Err(failure) => return Some(refuse(request, rest_error(failure)).await),
        };
        let verdict = match reveals {
            Some(Reveals::Nothing | Reveals::Totals) => Ok(()),
            Some(Reveals::Names) => match caller.page_filter(&self.leases).await {
                Ok(Some(filter)) => Ok(_ = request.extensions_mut().insert(filter)),
                other => other.map(drop).map_err(rest_error),
            },
            None if is_paimon => {
                let may = super::paimon::check(&caller, request, self.upstream, &self.bodies).await;
                may.and_then(|()| super::paimon::spend_write(&caller, request))
            }
            None if is_iceberg => super::iceberg::check(&caller, request, &self.bodies).await,
            // A route that is on no list is closed to all but those who may see everything.
            None if caller.has(Grants::read_everything) => Ok(()),
            None => Err(rest_error(caller.refusal(Right::Read, "*"))),
        };
        attach(request, caller);
        if for_upstream {
            let is_tls = self.policy.tls.is_some() && peer.address.is_some();
            add_forwarded(request, peer.address.map(|it| it.ip()), is_tls);
        }
        Some(refuse(request, verdict.err()?).await)
    }

    /// Takes the credentials off the request, so that nothing behind the gate can log or send them.
    fn identify(
        &self,
        peer: &Arc<Peer>,
        request: &mut Request,
        for_upstream: bool,
    ) -> Result<Caller, Failure> {
        let own = request.headers_mut().remove(CREDENTIAL_HEADER);
        let standard = (!for_upstream).then(|| request.headers_mut().remove(AUTHORIZATION));
        let standard = standard.flatten();
        if self.policy.needs_certificate() && peer.address.is_some() && peer.certificate.is_none() {
            return Err(unauthenticated("this sidecar needs a client certificate"));
        }
        let find = |tokens: &Tokens| {
            let own = own
                .as_ref()
                .map(|own| bearer(own).unwrap_or(own.as_bytes()));
            let Some(secret) = own.or_else(|| bearer(standard.as_ref()?)) else {
                return Err(unauthenticated(match for_upstream {
                    true => {
                        "this sidecar needs its bearer token in the header Leasegate-Auth, \
                         which the setting header.Leasegate-Auth sends: \
                         the usual header is for the catalog behind it"
                    }
                    false => "this sidecar needs a bearer token",
                }));
            };
            let unknown = || unauthenticated("the bearer token is not one of this sidecar's");
            tokens.find(secret).ok_or_else(unknown)
        };
        Ok(Caller {
            token: self.policy.tokens.as_ref().map(find).transpose()?,
            peer: peer.clone(),
            owners: self.owners.clone(),
        })
    }
}

fn attach(request: &mut Request, caller: Caller) {
    if caller.token.is_some() {
        let user = User(caller.name().to_owned());
        request.extensions_mut().insert(user);
    }
    let permissions: Arc<dyn Permissions> = Arc::new(caller.clone());
    request.extensions_mut().insert(permissions);
    request.extensions_mut().insert(caller);
}

fn bearer(header: &HeaderValue) -> Option<&[u8]> {
    let (scheme, secret) = header.as_bytes().split_at_checked("bearer ".len())?;
    (scheme.eq_ignore_ascii_case(b"bearer ")).then_some(secret.trim_ascii())
}

pub(super) fn rest_error(failure: Failure) -> RestError {
    match failure.code {
        Code::Unauthenticated => RestError::new(StatusCode::UNAUTHORIZED, failure.message),
        Code::PermissionDenied => RestError::new(StatusCode::FORBIDDEN, failure.message),
        _ => failure.into(),
    }
}

async fn refuse(request: &mut Request, error: RestError) -> Response {
    // A client that is still sending would see a reset, not the reason.
    let mut rest = Limited::new(std::mem::take(request.body_mut()), 1 << 20);
    let discard = async { while let Some(Ok(_)) = rest.frame().await {} };
    let _ = tokio::time::timeout(Duration::from_secs(2), discard).await;

    let mut response = match iceberg::serves(request.uri().path()) {
        true => iceberg::error_response(request.method(), error),
        false => crate::paimon::error_response(error),
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        let challenge = HeaderValue::from_static("Bearer realm=\"Leasegate\"");
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
    response
}
