//! The adapter's HTTP face: everything under `/v1/`.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::narrow::{Narrowed, Visibility};
use super::route::{Action, Matched};
use super::rules::TABLE_KIND;
use super::{Adapter, Call, Catalog, Commit, LocalCatalog, Route, error_response, spelling};
use crate::lease::Leases;
use crate::rest::{Budget, Caller, Origin, OutageWait, Repeat, Reply, RestError, Upstream, User};
use crate::turns::{Settings, log_lapses};

/// The catalog behind the adapter.
#[derive(Clone)]
pub enum Backend {
    Local(Arc<dyn LocalCatalog>),
    Upstream(Arc<Upstream>),
}

struct Service {
    adapter: Adapter,
    backend: Backend,
    bodies: Budget,
    outage_wait: OutageWait,
}

/// Serves Paimon's REST protocol, and logs the turns that this sidecar sees lapse.
pub fn router(leases: Leases, backend: Backend, settings: Settings) -> Router {
    tokio::spawn(log_lapses(&leases, TABLE_KIND));
    let catalog: Arc<dyn Catalog> = match backend.clone() {
        Backend::Local(catalog) => catalog,
        Backend::Upstream(catalog) => catalog,
    };
    let outage_wait = OutageWait {
        leases: leases.clone(),
        limit: settings.outage_wait,
        holds_catalog: catalog.fences(),
    };
    let adapter = Adapter {
        leases,
        catalog,
        settings,
    };
    let service = Arc::new(Service {
        adapter,
        backend,
        bodies: Budget::default(),
        outage_wait,
    });
    Router::new()
        .route("/v1/{*path}", axum::routing::any(serve))
        .with_state(service)
}

async fn serve(State(service): State<Arc<Service>>, request: Request) -> Response {
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    service.dispatch(request).await.unwrap_or_else(|error| {
        if error.status.is_server_error() && error.status != http::StatusCode::NOT_IMPLEMENTED {
            tracing::warn!(%method, path, error = error.message, "a Paimon call failed");
        }
        error_response(error)
    })
}

impl Service {
    async fn dispatch(self: Arc<Self>, request: Request) -> Result<Response, RestError> {
        let matched = Matched::find(request.method().as_str(), request.uri().path())?;
        let guarded = matched.as_ref().is_some_and(|Matched { spec, .. }| {
            spec.action == Action::Lease || spec.pattern.ends_with("/commit")
        });
        let visibility = request.extensions().get::<Arc<dyn Visibility>>().cloned();
        if let (Backend::Upstream(upstream), false, None) = (&self.backend, guarded, &visibility) {
            let (method, path) = (request.method().as_str(), request.uri().path());
            spelling::check_not_a_commit(method, path, matched.is_some())?;
            return upstream.pass(request).await;
        }

        let (parts, body) = request.into_parts();
        let (body, share) = self.bodies.read(body).await?;
        let caller = Caller::still_admitted(&parts)?;
        let path = parts.uri.path().to_owned();
        let route = matched.as_ref().map_or(Ok(Route::Other), Matched::route)?;
        let Some(matched) = matched.filter(|_| route != Route::Other || visibility.is_some())
        else {
            let message = format!(
                "the built-in catalog does not serve {} {path}",
                parts.method
            );
            return Err(RestError::unsupported(message));
        };
        let repeat = match (&route, matched.spec.action) {
            (_, Action::Read) => Repeat::Harmless,
            (Route::Commit(_), _) => Repeat::Confirms("success"),
            (Route::AcquireLock(_) | Route::RenewLock(_), _) => Repeat::Confirms("acquired"),
            _ => Repeat::Unsafe,
        };
        let query = parts.uri.query();
        let pairs = form_urlencoded::parse(query.unwrap_or_default().as_bytes());
        let call = Call {
            route,
            query: pairs.into_owned().collect(),
            body,
            user: parts.extensions.get().map(|User(name)| name.clone()),
            is_from_python: (parts.headers.get(http::header::USER_AGENT))
                .is_some_and(|it| it.to_str().is_ok_and(|it| it.contains("python-requests"))),
        };
        let origin = Origin {
            // The empty segment before the first slash, and six more.
            table_path: path.split('/').take(7).collect::<Vec<_>>().join("/"),
            query: query.map(str::to_owned),
            headers: parts.headers,
            gone: CancellationToken::new(),
        };

        let gone = origin.gone.clone();
        let work = async move {
            let _share = share;
            let answer = || async {
                let Some(visibility) = &visibility else {
                    return self.answer(&origin, call.clone()).await;
                };
                let narrowed = Narrowed {
                    visibility,
                    matched: &matched,
                    path: &path,
                    call: &call,
                    origin: &origin,
                    backend: &self.backend,
                };
                narrowed.answer().await
            };
            self.outage_wait.call(repeat, &origin.gone, answer).await
        };
        Ok(caller.outlasted_by(gone, work).await?.into_response())
    }

    async fn answer(&self, origin: &Origin, call: Call) -> Result<Reply, RestError> {
        let adapter = &self.adapter;
        match (&call.route, &self.backend) {
            (Route::Commit(name), _) => {
                let commit = Commit::parse(call.body)?;
                Reply::json(&json!({ "success": adapter.commit(origin, name, &commit).await? }))
            }
            (Route::AcquireLock(name), _) => {
                Reply::json(&adapter.acquire(origin, name, &call.json()?).await?)
            }
            (Route::RenewLock(name), _) => {
                Reply::json(&adapter.renew(origin, name, &call.json()?).await?)
            }
            (Route::ReleaseLock(name), _) => {
                let released = adapter.release(origin, name, &call.json()?).await?;
                Reply::json(&json!({ "released": released }))
            }
            (_, Backend::Local(catalog)) => catalog.call(call).await,
            (route, Backend::Upstream(_)) => {
                Err(RestError::internal(format!("{route:?} was not passed on")))
            }
        }
    }
}
