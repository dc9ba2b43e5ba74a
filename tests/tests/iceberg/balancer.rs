//! A load balancer that picks a sidecar for each request, so that none can count on its own memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use leasegate_tests::rest::pooled;
use tokio_util::task::AbortOnDropHandle;

/// Gives its URL. Commits alternate between the two, and so do the other calls.
pub async fn start(urls: [String; 2]) -> (String, AbortOnDropHandle<()>) {
    let http = pooled(Duration::from_secs(180));
    let counts = Arc::<[AtomicUsize; 2]>::default();
    let relay = async move |request: Request| {
        let (parts, body) = request.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap();
        let is_commit = String::from_utf8_lossy(&body).contains("add-snapshot");
        let url = &urls[counts[usize::from(is_commit)].fetch_add(1, Ordering::Relaxed) % 2];
        let request = http.request(parts.method, format!("{url}{}", parts.uri));
        let response = request.headers(parts.headers).body(body).send().await;
        http::Response::from(response.unwrap()).map(Body::new)
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let listener = axum::serve::ListenerExt::tap_io(listener, |it| it.set_nodelay(true).unwrap());
    let serve = async {
        axum::serve(listener, axum::Router::new().fallback(relay))
            .await
            .unwrap()
    };
    (url, AbortOnDropHandle::new(tokio::spawn(serve)))
}
