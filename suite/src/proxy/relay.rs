//! One request, from the operator to the API server and back.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response, StatusCode, Uri, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::{Client, ResponseFuture};
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube::client::ConfigExt;
use serde_json::{Value, json};

use super::Shared;
use super::request::{Parsed, is_streaming_list, query, set_query};
use super::watches::Watch;
use crate::case::{RequestFault, Verb};
use crate::history::Event;
use crate::problem::Problem;

/// Far more than the API server takes.
const LARGEST_REQUEST: usize = 64 << 20;
/// A request that is repeated more often than this within a step tells nothing new.
const REPEATS: u8 = 3;

pub type Body = UnsyncBoxBody<Bytes, Broken>;

/// Ends the connection with no more of an answer.
#[derive(Debug, thiserror::Error)]
#[error("the connection is broken")]
pub struct Broken;

/// The API server.
pub struct Upstream {
    server: String,
    /// Sends a request with no credentials but its own.
    send: Box<dyn Fn(Request<Full<Bytes>>) -> ResponseFuture + Send + Sync>,
    /// For what we do ourselves.
    client: kube::Client,
}

impl Upstream {
    pub fn new(cluster: &kube::Config, client: kube::Client) -> kube::Result<Self> {
        let (mut anonymous, mut tcp) = (cluster.clone(), HttpConnector::new());
        anonymous.auth_info = Default::default();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let pool = Client::builder(TokioExecutor::new()).build(anonymous.rustls_https_connector_with_connector(tcp)?);
        let server = cluster.cluster_url.to_string().trim_end_matches('/').to_owned();
        Ok(Self { server, send: Box::new(move |request| pool.request(request)), client })
    }

    async fn forward(&self, mut request: Parts, body: Bytes) -> Result<Response<Incoming>, Broken> {
        let path = request.uri.path_and_query().map_or("/", |path| path.as_str());
        request.uri = Uri::try_from(format!("{}{path}", self.server)).map_err(|_| Broken)?;
        for own in [header::HOST, header::TRANSFER_ENCODING, header::EXPECT] {
            request.headers.remove(own);
        }
        (self.send)(Request::from_parts(request, Full::new(body))).await.map_err(|_| Broken)
    }

    /// Gives the object a new resource version, by a note among its managed fields that means nothing.
    async fn touch(&self, parsed: &Parsed) {
        let note = json!({
            "manager": format!("shakedown-{}", crate::cluster::random_id()), "operation": "Update",
            "apiVersion": parsed.api_version(), "fieldsType": "FieldsV1",
            "fieldsV1": {"f:metadata": {"f:annotations": {"f:shakedown/conflict": {}}}},
        });
        let patch = json!([{"op": "add", "path": "/metadata/managedFields/-", "value": note}]).to_string();
        let request = Request::patch(&parsed.object).header(header::CONTENT_TYPE, "application/json-patch+json");
        // If this fails there is no conflict, and the fault stays armed.
        if let Ok(request) = request.body(patch.into_bytes()) {
            let _ = self.client.request_text(request).await;
        }
    }

    pub async fn delete(&self, object: &str) -> Result<(), Problem> {
        let request = Request::delete(object).body(Vec::new()).map_err(Problem::new)?;
        match self.client.request_text(request).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            answer => answer.map(drop).map_err(|error| Problem::new(format!("could not delete {object}: {error}"))),
        }
    }
}

pub async fn answer(shared: Arc<Shared>, mut request: Request<Incoming>) -> Result<Response<Body>, Broken> {
    let credential = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    // Python's client writes the scheme in lower case.
    let credential = credential.map(|credential| credential.replacen("bearer ", "Bearer ", 1));
    if !credential.is_some_and(|credential| shared.operator.borrow().credentials.contains(&credential)) {
        return Ok(failure(StatusCode::UNAUTHORIZED, "Unauthorized", "Unauthorized"));
    }
    let upgrade = hyper::upgrade::on(&mut request);
    let (mut request, body) = request.into_parts();
    let body = Limited::new(body, LARGEST_REQUEST).collect().await.map_err(|_| Broken)?.to_bytes();
    let mut parsed = Parsed::new(&request, &body);
    parsed.iter_mut().for_each(|it| it.is_election |= shared.operator.borrow().locks.contains(&it.object));
    if let Some((view, parsed)) = shared.view.get().zip(parsed.as_ref()) {
        view.narrow(parsed, &mut request, &shared.upstream.client).await;
    }
    let exempt = parsed.as_ref().is_none_or(Parsed::is_exempt);
    let _ = shared.faults.subscribe().wait_for(|faults| !faults.blocked && (exempt || !faults.stalled)).await;
    let exec = parsed.as_ref().filter(|it| it.call.resource == "pods/exec").map(|_| Arc::new(Instant::now()));
    if let Some(exec) = &exec {
        shared.operator.send_modify(|operator| {
            operator.execs.retain(|earlier| earlier.strong_count() > 0);
            operator.execs.push(Arc::downgrade(exec));
        });
    }
    let mut response = match parsed {
        Some(parsed) if !exempt => forward_with_faults(&shared, parsed, request, body).await?,
        parsed => {
            let response = shared.upstream.forward(request, body).await?;
            let won =
                |it: &Parsed| it.is_election && Verb::Write.covers(it.call.verb) && response.status().is_success();
            if let Some(lock) = parsed.filter(won) {
                shared
                    .operator
                    .send_modify(|operator| (operator.elected, _) = (true, operator.locks.insert(lock.object)));
            }
            response.map(plain)
        }
    };
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let (server, connections) = (hyper::upgrade::on(&mut response), shared.operator.borrow().connections.clone());
        tokio::spawn(connections.run_until_cancelled_owned(async move {
            if let Ok((operator, server)) = tokio::try_join!(upgrade, server) {
                let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(operator), &mut TokioIo::new(server)).await;
            }
            drop(exec);
        }));
    }
    Ok(response)
}

/// When a request fault acts.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    BeforeForwarding,
    OnConditionalWrite,
    AfterSuccess,
}

/// Selects the faults that act at this stage.
fn at(stage: Stage) -> impl Fn(RequestFault) -> bool {
    move |fault| match fault {
        RequestFault::Error | RequestFault::Throttle => stage == Stage::BeforeForwarding,
        RequestFault::Conflict => stage == Stage::OnConditionalWrite,
        RequestFault::Kill | RequestFault::Stall | RequestFault::NoAnswer => stage == Stage::AfterSuccess,
    }
}

/// Forwards and records a request that faults may hit.
async fn forward_with_faults(
    shared: &Arc<Shared>,
    mut parsed: Parsed,
    mut request: Parts,
    body: Bytes,
) -> Result<Response<Body>, Broken> {
    if shared.repeats_throttled(|| digest(&request, &body)) {
        return Ok(throttled(StatusCode::INTERNAL_SERVER_ERROR));
    }
    match shared.fire(&parsed, at(Stage::BeforeForwarding)) {
        Some(RequestFault::Throttle) => {
            shared.change(|faults| faults.throttled = Some((digest(&request, &body), Instant::now())));
            return Ok(throttled(StatusCode::TOO_MANY_REQUESTS));
        }
        Some(RequestFault::Error) => {
            return Ok(failure(StatusCode::INTERNAL_SERVER_ERROR, "InternalError", "etcdserver: leader changed"));
        }
        Some(RequestFault::Conflict | RequestFault::Kill | RequestFault::Stall | RequestFault::NoAnswer) | None => {}
    }
    let contested = parsed.call.conditional && shared.is_due(&parsed, at(Stage::OnConditionalWrite));
    if contested {
        shared.upstream.touch(&parsed).await;
    }
    let watch = match parsed.call.verb {
        Verb::Watch => match Watch::open(shared.clone(), &parsed.plural, &request).await {
            None => return Ok(expired()),
            watch => watch,
        },
        _ => None,
    };
    let any_version = parsed.call.verb == Verb::List && query(&request, "resourceVersion").as_deref() == Some("0");
    let streams = is_streaming_list(&request);
    let older = shared
        .faults
        .borrow()
        .older
        .as_ref()
        .filter(|it| any_version && it.plural == parsed.plural)
        .map(|it| it.revision);
    if let Some(revision) = older {
        set_query(&mut request, &[("resourceVersion", &revision.to_string()), ("resourceVersionMatch", "Exact")]);
    }

    let asked = Instant::now();
    let response = shared.upstream.forward(request, body).await?;
    shared.answered(asked.elapsed());
    parsed.call.code = response.status().as_u16();
    if older.is_some() && parsed.call.succeeded() {
        shared.change(|faults| {
            for older in faults.older.iter_mut().filter(|older| !older.shown) {
                older.shown = true;
                let what = format!("list {} as of resource version {}", older.plural, older.revision);
                shared.emit(Event::Fault { step: older.step, what });
            }
        });
    }
    if parsed.call.verb == Verb::List && parsed.call.succeeded() {
        shared.listed(&parsed.plural);
    }
    record(shared, &parsed, any_version, streams);
    if parsed.call.conditional
        && (!contested && !shared.is_due(&parsed, at(Stage::OnConditionalWrite))
            || contested && response.status() == StatusCode::CONFLICT)
    {
        shared.fire(&parsed, at(Stage::OnConditionalWrite));
    }

    match parsed.call.succeeded().then(|| shared.fire(&parsed, at(Stage::AfterSuccess))).flatten() {
        Some(RequestFault::Kill) => std::future::pending().await,
        Some(RequestFault::NoAnswer) => Err(Broken),
        Some(RequestFault::Stall | RequestFault::Conflict | RequestFault::Error | RequestFault::Throttle) | None => {
            Ok(response.map(|body| match watch {
                Some(watch) => watch.body(body),
                None => plain(body),
            }))
        }
    }
}

fn record(shared: &Shared, parsed: &Parsed, any_version: bool, streams: bool) {
    let (call, mut is_news) = (&parsed.call, false);
    shared.operator.send_if_modified(|operator| {
        let count = operator.recorded.entry(format!("{call} {}", call.code)).or_default();
        (is_news, *count) = (*count < REPEATS, count.saturating_add(1));
        operator.takes_any_version.extend(any_version.then(|| parsed.plural.clone()));
        if streams && call.succeeded() {
            operator.takes_any_version.remove(&parsed.plural);
        }
        // That is the answer to a server-side apply too. An eviction has it, but is a subresource.
        if call.code == StatusCode::CREATED && call.resource == parsed.plural {
            operator.created.insert(parsed.plural.clone());
        }
        matches!(call.verb, Verb::List | Verb::Watch) && call.succeeded() && operator.read.insert(parsed.plural.clone())
    });
    if is_news {
        shared.emit(Event::Asked(call.clone()));
    }
    if let Some(listener) = shared.writes.get()
        && let Some(write) = crate::cluster::Write::new(&call.verb.to_string(), &parsed.uri, &call.name, call.code)
    {
        let _ = listener.send(write);
    }
}

fn digest(request: &Parts, body: &Bytes) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&request.method, &request.uri, body).hash(&mut hasher);
    hasher.finish()
}

fn plain(body: Incoming) -> Body {
    body.map_err(|_| Broken).boxed_unsync()
}

/// A `Status`, as the API server would send it.
fn status(code: StatusCode, reason: &str, message: &str) -> Value {
    json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {},
        "status": "Failure", "message": message, "reason": reason, "code": code.as_u16(),
    })
}

fn json_response(code: StatusCode, body: &Value) -> Response<Body> {
    let mut response = Response::new(Full::from(format!("{body}\n")).map_err(|never| match never {}).boxed_unsync());
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
    *response.status_mut() = code;
    response
}

fn failure(code: StatusCode, reason: &str, message: &str) -> Response<Body> {
    json_response(code, &status(code, reason, message))
}

/// The error that an operator gets from its client library once that has given up on a throttled request.
///
/// client-go repeats a request only if the answer has a `Retry-After`, so there is none. kube-rs repeats any 429, for
/// minutes, so a repeat gets the same error under a `code` at which it stops.
fn throttled(code: StatusCode) -> Response<Body> {
    let message = "Too many requests, please try again later.";
    json_response(code, &status(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", message))
}

/// A watch whose only event says that it began too long ago. The API server of a young cluster cannot be made to say
/// so: it still has every change since resource version 1.
fn expired() -> Response<Body> {
    let gone = status(StatusCode::GONE, "Expired", "too old resource version");
    json_response(StatusCode::OK, &json!({"type": "ERROR", "object": gone}))
}
