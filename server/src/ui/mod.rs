//! The read-only HTTP routes for operators: the status page, its data, and the metrics.

mod search;
mod status;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};
use axum::{Extension, Json, Router};
use http::{StatusCode, header};
use tokio::sync::Mutex;
use url::Url;

use crate::lease::Leases;
use crate::telemetry::metrics::{self, METRICS};

/// The page and the metrics are needed most when the store does not answer.
const PROBE_LIMIT: Duration = Duration::from_secs(2);
const LONGEST_FILTER: usize = 1024;
/// Even if a name did get into the page as markup, it could run and load nothing.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// What a route tells its caller.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reveals {
    /// It is the same on every sidecar.
    Nothing,
    /// Counts and times, and no name.
    Totals,
    /// Resources and holders, as far as [`Visible`] allows.
    Names,
}

/// A `GET` route.
pub struct RouteSpec {
    pub path: &'static str,
    pub reveals: Reveals,
    handler: fn() -> MethodRouter<Arc<Ui>>,
}

const fn route(
    path: &'static str,
    reveals: Reveals,
    handler: fn() -> MethodRouter<Arc<Ui>>,
) -> RouteSpec {
    RouteSpec {
        path,
        reveals,
        handler,
    }
}

/// Every route of [`router`].
pub const ROUTES: &[RouteSpec] = &[
    route("/ui", Reveals::Nothing, || {
        file("text/html; charset=utf-8", include_str!("page.html"))
    }),
    route("/ui/", Reveals::Nothing, || {
        get(async || Redirect::temporary("../ui"))
    }),
    route("/ui/page.css", Reveals::Nothing, || {
        file("text/css; charset=utf-8", include_str!("page.css"))
    }),
    route("/ui/page.js", Reveals::Nothing, || {
        file("text/javascript; charset=utf-8", include_str!("page.js"))
    }),
    route("/ui/status", Reveals::Names, || get(status)),
    route("/metrics", Reveals::Totals, || get(scrape)),
];

/// In a request's extensions, it limits the page to the resources that it accepts.
#[derive(Clone)]
pub struct Visible(pub Arc<Accepts>);

type Accepts = dyn Fn(&str) -> bool + Send + Sync;

struct Ui {
    leases: Leases,
    jaeger: Option<Url>,
    /// For the commands that the page suggests.
    endpoint: String,
    /// However many people watch, they take at most one core from the leases.
    surveying: Mutex<()>,
}

pub fn router(leases: Leases, jaeger: Option<Url>, endpoint: String) -> Router {
    let add = |router: Router<_>, spec: &RouteSpec| router.route(spec.path, (spec.handler)());
    let ui = Ui {
        leases,
        jaeger,
        endpoint,
        surveying: Mutex::new(()),
    };
    ROUTES
        .iter()
        .fold(Router::new(), add)
        .with_state(Arc::new(ui))
}

fn guarded(body: impl IntoResponse) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, body).into_response()
}

fn file(kind: &'static str, text: &'static str) -> MethodRouter<Arc<Ui>> {
    get(move || async move { guarded(([(header::CONTENT_TYPE, kind)], text)) })
}

/// Why the sidecar cannot serve, if it cannot.
async fn trouble(leases: &Leases) -> Option<String> {
    match tokio::time::timeout(PROBE_LIMIT, leases.probe()).await {
        Ok(probed) => probed.err().map(|failure| failure.message),
        Err(_) => Some(format!("the store did not answer within {PROBE_LIMIT:?}")),
    }
}

#[derive(serde::Deserialize)]
struct Wanted {
    #[serde(default)]
    filter: String,
}

async fn status(
    State(ui): State<Arc<Ui>>,
    visible: Option<Extension<Visible>>,
    Query(wanted): Query<Wanted>,
) -> Response {
    if wanted.filter.len() > LONGEST_FILTER {
        let message = format!("the filter may have at most {LONGEST_FILTER} bytes");
        return guarded((StatusCode::BAD_REQUEST, message));
    }
    let trouble = trouble(&ui.leases).await;
    let _turn = ui.surveying.lock().await;
    let visible = visible.as_deref();
    let mut status = status::gather(&ui.leases, &wanted.filter, visible).await;
    status.trouble = trouble;
    status.endpoint.clone_from(&ui.endpoint);
    status.jaeger = ui
        .jaeger
        .as_ref()
        .map(|url| url.as_str().trim_end_matches('/').to_owned());
    guarded(Json(status))
}

async fn scrape(State(ui): State<Arc<Ui>>) -> Response {
    METRICS
        .ready
        .set(trouble(&ui.leases).await.is_none().into());
    ui.leases.measure().await;
    match METRICS.encode() {
        Ok(text) => ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
