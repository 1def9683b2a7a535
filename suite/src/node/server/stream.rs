//! Streams that share one upgraded connection, whichever protocol carries them.

use std::collections::HashMap;

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

/// How many chunks may wait in each direction.
pub const BACKLOG: usize = 16;

/// What goes to the client. One queue for all streams keeps an exit status behind the output.
pub enum Outgoing {
    Accept(u32),
    Data(u32, Bytes),
    End(u32),
    Pong(u32),
}

pub struct Stream {
    /// What a SPDY client said when it opened the stream.
    pub headers: HashMap<String, String>,
    pub reader: Reader,
    pub writer: Writer,
}

pub struct Reader(mpsc::Receiver<Bytes>);

#[derive(Clone)]
pub struct Writer {
    id: u32,
    queue: mpsc::Sender<Outgoing>,
}

impl Stream {
    /// Also returns the end into which the client's data goes.
    pub fn new(
        id: u32,
        headers: HashMap<String, String>,
        queue: mpsc::Sender<Outgoing>,
    ) -> (Self, mpsc::Sender<Bytes>) {
        let (inbox, reader) = mpsc::channel(BACKLOG);
        (Self { headers, reader: Reader(reader), writer: Writer { id, queue } }, inbox)
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

impl Reader {
    /// Copies until either side ends, then closes `sink`.
    pub async fn copy_to(mut self, mut sink: impl AsyncWrite + Unpin) {
        while let Some(chunk) = self.0.recv().await {
            if sink.write_all(&chunk).await.is_err() {
                return;
            }
        }
        let _ = sink.shutdown().await;
    }
}

impl Writer {
    pub async fn send(&self, data: impl Into<Bytes>) -> bool {
        self.queue.send(Outgoing::Data(self.id, data.into())).await.is_ok()
    }

    pub async fn copy_from(&self, mut source: impl AsyncRead + Unpin) {
        loop {
            let mut chunk = BytesMut::with_capacity(32 << 10);
            if !matches!(source.read_buf(&mut chunk).await, Ok(1..)) || !self.send(chunk).await {
                return;
            }
        }
    }

    pub async fn end(&self) {
        let _ = self.queue.send(Outgoing::End(self.id)).await;
    }
}
