//! Asking a control plane that is still starting.

use std::time::Duration;

use kube::Client;

const POLL: Duration = Duration::from_millis(15);

pub async fn get(client: &Client, path: &str) -> Option<String> {
    client.request_text(http::Request::get(path).body(Vec::new()).ok()?).await.ok()
}

/// Polls, since a control plane that is starting cannot be watched yet.
pub async fn until<T>(mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    loop {
        match attempt().await {
            Some(found) => return found,
            None => tokio::time::sleep(POLL).await,
        }
    }
}
