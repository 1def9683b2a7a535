//! A gRPC health check. One call with a fixed answer needs only a few frames of HTTP/2.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RESET: u8 = 3;
const SETTINGS: u8 = 4;
const GO_AWAY: u8 = 7;
/// For `SETTINGS`, this flag is the acknowledgement.
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
/// An uncompressed message of two bytes, whose first field is `SERVING`.
const SERVING: [u8; 7] = [0, 0, 0, 0, 2, 0x08, 1];

/// Whether the server says that `service` is serving.
pub async fn is_serving(mut server: impl AsyncRead + AsyncWrite + Unpin, service: &str) -> io::Result<bool> {
    let headers = [
        (":method", "POST"),
        (":scheme", "http"),
        (":path", "/grpc.health.v1.Health/Check"),
        (":authority", "localhost"),
        ("content-type", "application/grpc"),
        ("te", "trailers"),
    ];
    let sized = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
    let headers = headers.map(|(name, value)| [vec![0], sized(name), sized(value)].concat()).concat();
    // A length of two bytes, as a varint, is enough for any name.
    let length = [service.len() as u8 | 0x80, (service.len() >> 7) as u8];
    let message = [&[0x0a], &length[..], service.as_bytes()].concat();
    let message = [&[0], &(message.len() as u32).to_be_bytes()[..], &message].concat();
    let frames = [frame(SETTINGS, 0, &[]), frame(HEADERS, END_HEADERS, &headers), frame(DATA, END_STREAM, &message)];
    server.write_all(&[b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(), frames.concat()].concat()).await?;

    let mut answer = Vec::new();
    while answer.len() < SERVING.len() {
        let mut head = [0; 9];
        server.read_exact(&mut head).await?;
        let mut body = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
        server.read_exact(&mut body).await?;
        match (head[3], head[4] & END_STREAM) {
            (DATA, _) => answer.extend(body),
            (SETTINGS, 0) => server.write_all(&frame(SETTINGS, END_STREAM, &[])).await?,
            (HEADERS, END_STREAM) | (RESET | GO_AWAY, _) => break,
            _ => {}
        }
    }
    Ok(answer == SERVING)
}

/// Settings belong to the connection, and all else to its one stream.
fn frame(kind: u8, flags: u8, body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes()[1..], &[kind, flags, 0, 0, 0, u8::from(kind != SETTINGS)], body].concat()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::serving(&SERVING, true)]
    #[case::not_serving(&[0, 0, 0, 0, 2, 0x08, 2], false)]
    #[case::unknown_service(&[], false)]
    #[tokio::test]
    async fn only_serving_passes(#[case] message: &[u8], #[case] expected: bool) {
        let (client, mut server) = tokio::io::duplex(1024);
        let frames = [frame(SETTINGS, 0, &[]), frame(DATA, 0, message), frame(HEADERS, END_STREAM, &[])];
        server.write_all(&frames.concat()).await.unwrap();
        assert_eq!(is_serving(client, "db").await.unwrap(), expected);
    }
}
