//! The HTTP face: everything under `/iceberg`.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, any};
use http::request::Parts;
use http::{HeaderValue, Method, header};
use serde_json::{Map, Value};

use super::commit::{Commit, adds_a_snapshot, check_properties};
use super::committer::Committer;
use super::route::{Kind, Matched};
use super::writer::is_iceberg_client;
use super::{Catalog, MOUNT, Shown, TABLE_KIND, config, error_response};
use crate::lease::Leases;
use crate::rest::{Budget, Caller, Origin, RestError, observe, parse_json};
use crate::telemetry::metrics::METRICS;
use crate::turns::{Settings, log_lapses};

struct Service {
    committer: Committer,
    bodies: Budget,
}

/// Serves Iceberg's REST protocol, and logs the turns that this sidecar sees lapse.
pub fn router(leases: Leases, catalog: Arc<dyn Catalog>, settings: Settings) -> Router {
    tokio::spawn(log_lapses(&leases, TABLE_KIND));
    let service = Arc::new(Service {
        committer: Committer::new(leases, catalog, settings),
        bodies: Budget::default(),
    });
    mounted(any(serve).with_state(service))
}

/// For a sidecar that has no Iceberg catalog behind it.
pub fn unserved() -> Router {
    let message = "this sidecar serves no Iceberg catalog: start it with --iceberg-upstream URL";
    mounted(any(async move |method: Method| {
        error_response(&method, RestError::unsupported(message))
    }))
}

/// Tells an Iceberg client that has come to Paimon's routes where its own are.
pub fn with_signpost(paimon: Router) -> Router {
    paimon.route_layer(from_fn(async |request: Request, next: Next| {
        if request.uri().path() == "/v1/config" && is_iceberg_client(request.headers()) {
            let message =
                format!("this sidecar serves Iceberg under {MOUNT}: add that to the catalog's uri");
            return error_response(request.method(), RestError::invalid(message));
        }
        next.run(request).await
    }))
}

fn mounted(handler: MethodRouter) -> Router {
    let observed = async |request: Request, next: Next| {
        let route =
            Matched::find(request.method(), request.uri().path()).map(|it| (it.method, it.pattern));
        observe::serve(route, &METRICS.iceberg_requests, request, next).await
    };
    let routes = Router::new().route(&format!("{MOUNT}/{{*path}}"), handler);
    routes.route_layer(from_fn(observed))
}

async fn serve(State(service): State<Arc<Service>>, request: Request) -> Response {
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    service.dispatch(request).await.unwrap_or_else(|error| {
        if error.status.is_server_error() {
            tracing::warn!(%method, path, error = error.message, "an Iceberg call failed");
        }
        error_response(&method, error)
    })
}

impl Service {
    async fn dispatch(self: Arc<Self>, request: Request) -> Result<Response, RestError> {
        let (parts, body) = request.into_parts();
        let matched = Matched::find(&parts.method, parts.uri.path());
        let (kind, query) = (matched.as_ref().map(|it| it.kind), parts.uri.query());
        let catalog = &self.committer.catalog;
        match (kind, parts.extensions.get::<Shown>()) {
            (Some(Kind::Config), _) => {
                let edit = |settings: &mut _| {
                    config::rewrite(settings);
                    let shows_history = !config::is_nessies(settings);
                    (self.committer.shows_history).store(shows_history, Ordering::Relaxed);
                };
                return self.edited(&parts, query, edit).await;
            }
            (Some(Kind::List), Some(shown)) => {
                let query = query.map(Shown::whole).filter(|it| !it.is_empty());
                return self
                    .edited(&parts, query.as_deref(), |list| shown.narrow(list))
                    .await;
            }
            (Some(Kind::Commit | Kind::Transaction | Kind::Create) | None, _)
                if !parts.method.is_safe() => {}
            _ => return catalog.pass(Request::from_parts(parts, body)).await,
        }

        let (body, share) = self.bodies.read(body).await?;
        let caller = Caller::still_admitted(&parts)?;
        let commit = match &matched {
            Some(Matched {
                kind: Kind::Create, ..
            }) => {
                let created: Value = parse_json(&body)?;
                check_properties(&created["properties"])?;
                None
            }
            Some(matched) => Commit::parse(matched, parts.uri.path(), &body)?,
            // A lenient catalog might take it, and it would skip the queue and the check of a 409.
            None if adds_a_snapshot(&body) => {
                return Err(RestError::invalid(format!(
                    "{} {} adds a snapshot, so it must be spelt POST {MOUNT}/v1/{{prefix}}/namespaces/{{namespace}}/tables/{{table}}",
                    parts.method,
                    parts.uri.path(),
                )));
            }
            None => None,
        };
        let Some(commit) = commit else {
            return catalog.pass(Request::from_parts(parts, body.into())).await;
        };
        let origin = origin(&parts);
        let gone = origin.gone.clone();
        let work = async move {
            let _share = share;
            self.committer.commit(&origin, &commit).await
        };
        Ok(caller.outlasted_by(gone, work).await?.into_response())
    }

    /// The catalog's answer to a GET, with a change to its JSON.
    async fn edited(
        &self,
        parts: &Parts,
        query: Option<&str>,
        edit: impl FnOnce(&mut Map<String, Value>),
    ) -> Result<Response, RestError> {
        let (catalog, origin) = (&self.committer.catalog, origin(parts));
        let mut answer = catalog.get(&origin, parts.uri.path(), query).await?;
        if answer.status.is_redirection() {
            let cause = format!(
                "the upstream catalog redirects {}: give --iceberg-upstream its final address",
                parts.uri.path()
            );
            return Err(RestError::unavailable(cause));
        }
        if answer.status.is_success() {
            let mut json = serde_json::from_slice(&answer.body).map_err(|error| {
                RestError::unavailable(format_args!(
                    "cannot read the upstream catalog's answer: {error}"
                ))
            })?;
            edit(&mut json);
            answer.body = Value::Object(json).to_string().into();
            answer.headers.remove(header::ETAG);
            answer
                .headers
                .insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        }
        Ok(answer.into_response())
    }
}

fn origin(parts: &Parts) -> Origin {
    Origin {
        headers: parts.headers.clone(),
        query: parts.uri.query().map(Into::into),
        ..Origin::default()
    }
}
