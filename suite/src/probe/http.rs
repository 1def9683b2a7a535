//! An HTTP request to a pod, through a port-forward.

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use tokio_util::task::AbortOnDropHandle;

use super::{Error, LONGEST_ANSWER, excerpt, render};
use crate::cluster::explain;
use crate::input::Vars;
use crate::profile::Http;

pub async fn ask(api: &Api<Pod>, pod: &str, http: &Http, vars: &Vars) -> Result<String, Error> {
    let path = render(&http.path, vars)?;
    let failed = |error: &dyn std::fmt::Display| Error::NoAnswer(format!("port {}, {path}: {error}", http.port));
    let method = http.method.as_deref().unwrap_or(if http.body.is_some() { "POST" } else { "GET" });
    let mut request = http::Request::builder().method(method).uri(&path);
    if !http.headers.keys().any(|name| name.eq_ignore_ascii_case("host")) {
        request = request.header("host", format!("localhost:{}", http.port));
    }
    for (name, value) in &http.headers {
        request = request.header(name, render(value, vars)?);
    }
    let body = http.body.as_ref().map(|body| render(body, vars)).transpose()?.unwrap_or_default();
    let request = request.body(Full::new(Bytes::from(body))).map_err(|error| failed(&error))?;

    let mut forward = api.portforward(pod, &[http.port]).await.map_err(|error| failed(&explain(&error)))?;
    let stream = forward.take_stream(http.port).ok_or_else(|| failed(&"the port is not forwarded"))?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(|error| failed(&error))?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let (head, body) = sender.send_request(request).await.map_err(|error| failed(&error))?.into_parts();
    let body = Limited::new(body, LONGEST_ANSWER as usize).collect().await.map_err(|error| failed(&error))?;
    let answer = String::from_utf8_lossy(&body.to_bytes()).into_owned();
    if head.status.is_success() { Ok(answer) } else { Err(failed(&format!("{}: {}", head.status, excerpt(&answer)))) }
}
