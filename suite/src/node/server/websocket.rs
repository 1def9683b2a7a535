//! Kubernetes' channels over a WebSocket: the first byte of each message is the number of its stream.

use std::collections::HashMap;

use futures::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role};

use super::stream::{BACKLOG, Outgoing, Stream};

/// From version 5, a message on this channel ends the stream that it names.
const CLOSE: u8 = 255;

/// Returns the streams, and the future that carries them until the client leaves.
pub fn carry(connection: impl AsyncRead + AsyncWrite + Unpin, channels: u8) -> (Vec<Stream>, impl Future<Output = ()>) {
    let (queue, mut outgoing) = mpsc::channel(BACKLOG);
    let (streams, mut inboxes): (Vec<_>, HashMap<_, _>) = (0..channels)
        .map(|id| {
            let (stream, inbox) = Stream::new(id.into(), HashMap::new(), queue.clone());
            (stream, (id, inbox))
        })
        .unzip();
    let carrier = async move {
        let (mut sink, mut source) = WebSocketStream::from_raw_socket(connection, Role::Server, None).await.split();
        let receive = async {
            while let Some(Ok(message)) = source.next().await {
                let Message::Binary(data) = message else { continue };
                match data[..] {
                    [CLOSE, id] => drop(inboxes.remove(&id)),
                    [id, ..] if inboxes.contains_key(&id) => drop(inboxes[&id].send(data.slice(1..)).await),
                    _ => {}
                }
            }
        };
        let send = async {
            while let Some(item) = outgoing.recv().await {
                if let Outgoing::Data(id, data) = item {
                    sink.send(Message::binary([&[id as u8], &data[..]].concat())).await.ok()?;
                }
            }
            sink.send(Message::Close(Some(CloseFrame { code: CloseCode::Normal, reason: "".into() }))).await.ok()
        };
        tokio::select! {
            () = receive => {}
            None = send => {}
        }
    };
    (streams, carrier)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{damage, runs};

    proptest::proptest! {
        #![proptest_config(runs(256))]

        #[test]
        fn fuzz_messages_end_with_their_connection(damage in damage()) {
            let (data, close) = (b"\x82\x83\0\0\0\0\0hi", b"\x82\x82\0\0\0\0\xff\0");
            let messages = [&data[..], &damage.bytes([&data[..], close, data].concat())].concat();
            let (mut streams, carrier) = carry(tokio::io::join(&messages[..], tokio::io::sink()), 1);
            let mut input = Vec::new();
            let both = futures::future::join(carrier, streams.remove(0).reader.copy_to(&mut input));
            assert!(futures::FutureExt::now_or_never(both).is_some() && input.starts_with(b"hi"));
        }
    }
}
