//! Upgrades a request for exec or port-forward to SPDY or a WebSocket.
//!
//! From 1.30 the API server turns a client's WebSocket exec into SPDY. Everything else it passes through as it is.

use futures::FutureExt;
use futures::future::BoxFuture;
use http::StatusCode;
use http::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use hyper_util::rt::TokioIo;
use tokio::sync::mpsc;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use super::stream::Stream;
use super::{Request, Response, refuse, spdy, websocket};

const SPDY_PROTOCOL: &str = "x-stream-protocol-version";

/// The streams of a connection.
pub enum Streams {
    /// The client opens them, one by one.
    Spdy(mpsc::Receiver<Stream>),
    /// They exist from the start, and are told apart by number.
    WebSocket(Vec<Stream>),
}

/// The protocols that one endpoint speaks, best first.
pub struct Offer {
    pub spdy: &'static [&'static str],
    pub websocket: &'static [&'static str],
    /// How many streams a WebSocket has.
    pub channels: u8,
}

/// Upgrades the connection and runs `session` on it. The session is dropped if the client leaves.
pub fn upgrade<F>(request: Request, offer: Offer, session: impl FnOnce(Streams) -> F + Send + 'static) -> Response
where
    F: Future<Output = ()> + Send,
{
    let key = request.headers().get(SEC_WEBSOCKET_KEY).map(|key| derive_accept_key(key.as_bytes()));
    let (name, header, ours) = match key {
        Some(_) => ("websocket", SEC_WEBSOCKET_PROTOCOL.as_str(), offer.websocket),
        None => ("SPDY/3.1", SPDY_PROTOCOL, offer.spdy),
    };
    let theirs = request.headers().get_all(header).iter().filter_map(|value| value.to_str().ok());
    let theirs: Vec<_> = theirs.flat_map(|list| list.split(',')).map(str::trim).collect();
    let Some(&protocol) = ours.iter().find(|protocol| theirs.contains(protocol)) else {
        return refuse(StatusCode::BAD_REQUEST, &format!("over {name} the local node speaks {}", ours.join(" and ")));
    };

    let mut response = refuse(StatusCode::SWITCHING_PROTOCOLS, "");
    let headers = [(CONNECTION.as_str(), "Upgrade"), (UPGRADE.as_str(), name), (header, protocol)];
    for (header, value) in headers.into_iter().chain(key.as_deref().map(|key| (SEC_WEBSOCKET_ACCEPT.as_str(), key))) {
        response.headers_mut().insert(header, value.parse().expect("the values are plain text"));
    }
    tokio::spawn(async move {
        let Ok(connection) = hyper::upgrade::on(request).await.map(TokioIo::new) else { return };
        let (streams, carrier): (_, BoxFuture<()>) = if key.is_some() {
            let (streams, carrier) = websocket::carry(connection, offer.channels);
            (Streams::WebSocket(streams), carrier.boxed())
        } else {
            let (streams, carrier) = spdy::carry(connection);
            (Streams::Spdy(streams), carrier.boxed())
        };
        // The client hangs up first: were we to, it might lose the end of the output.
        tokio::select! {
            () = carrier => {}
            () = session(streams).then(|()| std::future::pending()) => {}
        }
    });
    response
}
