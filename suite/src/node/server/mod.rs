//! The part of the kubelet's API that the API server calls for logs, exec and port-forward.

mod direct_exec;
mod exec;
mod forward;
mod logs;
mod spdy;
mod stream;
mod upgrade;
mod websocket;

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::api::RETRY;
use super::pod::PodWorkers;
pub use direct_exec::{ExecRequests, serve as serve_direct_execs};

type Request = http::Request<Incoming>;
type Response = http::Response<UnsyncBoxBody<Bytes, Infallible>>;

/// Serves for ever. `tls` admits only the API server.
pub async fn serve(workers: &Arc<PodWorkers>, listener: TcpListener, tls: Arc<rustls::ServerConfig>) {
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(RETRY).await;
            continue;
        };
        let _ = socket.set_nodelay(true);
        let (workers, tls) = (workers.clone(), TlsAcceptor::from(tls.clone()));
        tokio::spawn(async move {
            let Ok(socket) = tls.accept(socket).await else { return };
            let service = service_fn(|request| std::future::ready(Ok::<_, Infallible>(route(&workers, request))));
            let _ = http1::Builder::new().serve_connection(TokioIo::new(socket), service).with_upgrades().await;
        });
    }
}

fn route(workers: &PodWorkers, request: Request) -> Response {
    let path = request.uri().path().to_owned();
    let parts: Vec<_> = path.split('/').skip(1).collect();
    let [verb @ ("containerLogs" | "exec" | "portForward"), namespace, pod, rest @ ..] = &parts[..] else {
        return refuse(StatusCode::NOT_FOUND, "the local node serves only logs, exec and port-forward");
    };
    let Some(worker) = workers.get(namespace, pod) else {
        return refuse(StatusCode::NOT_FOUND, &format!("the pod {pod} is not on the node"));
    };
    let query =
        Query(form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).into_owned().collect());
    let container = rest.last().copied().unwrap_or_default();
    match *verb {
        "containerLogs" => logs::serve(worker, container, &query),
        "exec" => exec::serve(worker, container, &query, request),
        _ => forward::serve(worker, &query, request),
    }
}

fn refuse(status: StatusCode, message: &str) -> Response {
    let mut response = Response::new(Full::from(message.to_owned()).boxed_unsync());
    *response.status_mut() = status;
    response
}

struct Query(Vec<(String, String)>);

impl Query {
    fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    fn flag(&self, name: &str) -> bool {
        self.all(name).any(|value| value == "1" || value == "true")
    }

    fn number(&self, name: &str) -> Option<u64> {
        self.all(name).next()?.parse().ok()
    }
}
