//! As much of SPDY/3.1 as Kubernetes uses: streams that the client opens, and no flow control.

use std::collections::HashMap;
use std::io;

use bytes::{Buf, Bytes};
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::sync::mpsc;

use super::stream::{BACKLOG, Outgoing, Stream};

/// The first word of a control frame is a set bit, the version and the type. That of a data frame is its stream.
const SYN_STREAM: u32 = 0x8003_0001;
const SYN_REPLY: u32 = 0x8003_0002;
const RST_STREAM: u32 = 0x8003_0003;
const PING: u32 = 0x8003_0006;
const FIN: u8 = 1;

/// Kubernetes sends three short headers at most.
const LONGEST_HEADERS: usize = 16 << 10;

/// The protocol's compression dictionary is these words, each after its length, and then this text.
const DICTIONARY_WORDS: &str = "\
    options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,accept-language,accept-ranges,age,allow\
    ,authorization,cache-control,connection,content-base,content-encoding,content-language,content-length,content-lo\
    cation,content-md5,content-range,content-type,date,etag,expect,expires,from,host,if-match,if-modified-since,if-n\
    one-match,if-range,if-unmodified-since,last-modified,location,max-forwards,pragma,proxy-authenticate,proxy-autho\
    rization,range,referer,retry-after,server,te,trailer,transfer-encoding,upgrade,user-agent,vary,via,warning,www-a\
    uthenticate,method,get,status,200 OK,version,HTTP/1.1,url,public,set-cookie,keep-alive,origin";
const DICTIONARY_TEXT: &str = "\
    100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505203 Non-Authoritative \
    Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized403 Forbidden404 Not Found500 Inter\
    nal Server Error501 Not Implemented503 Service UnavailableJan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec 00:00\
    :00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMTchunked,text/html,image/png,image/jpg,image/gif,application/xml,applic\
    ation/xhtml+xml,text/plain,text/javascript,publicprivatemax-age=gzip,deflate,sdchcharset=utf-8charset=iso-8859-1\
    ,utf-,*,enq=0.";

/// Returns the streams as they are opened, and the future that carries them until the client leaves.
pub fn carry(connection: impl AsyncRead + AsyncWrite) -> (mpsc::Receiver<Stream>, impl Future<Output = ()>) {
    let (opened, streams) = mpsc::channel(BACKLOG);
    let carrier = async move {
        let (source, sink) = tokio::io::split(connection);
        let (queue, outgoing) = mpsc::channel(BACKLOG);
        let _ = tokio::try_join!(receive(BufReader::new(source), opened, queue), send(BufWriter::new(sink), outgoing));
    };
    (streams, carrier)
}

async fn receive(
    mut source: impl AsyncRead + Unpin,
    opened: mpsc::Sender<Stream>,
    queue: mpsc::Sender<Outgoing>,
) -> io::Result<()> {
    let mut headers = HeaderReader::new()?;
    let mut inboxes = HashMap::<u32, mpsc::Sender<Bytes>>::new();
    loop {
        let (kind, second) = (source.read_u32().await?, source.read_u32().await?);
        let mut payload = vec![0; (second & 0xff_ffff) as usize];
        source.read_exact(&mut payload).await?;
        let (mut payload, is_last) = (Bytes::from(payload), (second >> 24) as u8 & FIN != 0);
        match kind {
            SYN_STREAM => {
                let id = payload.try_get_u32()?;
                // An associated stream and a priority come before the headers.
                let headers = headers.read(payload.get(6..).unwrap_or_default())?;
                let (stream, inbox) = Stream::new(id, headers, queue.clone());
                inboxes.extend((!is_last).then_some((id, inbox)));
                let _ = queue.send(Outgoing::Accept(id)).await;
                let _ = opened.send(stream).await;
            }
            RST_STREAM => drop(inboxes.remove(&payload.try_get_u32()?)),
            PING => drop(queue.send(Outgoing::Pong(payload.try_get_u32()?)).await),
            id => {
                if let Some(inbox) = inboxes.get(&id)
                    && (inbox.send(payload).await.is_err() || is_last)
                {
                    inboxes.remove(&id);
                }
            }
        }
    }
}

async fn send(mut sink: impl AsyncWrite + Unpin, mut outgoing: mpsc::Receiver<Outgoing>) -> io::Result<()> {
    let mut headers = Compress::new(Compression::none(), true);
    while let Some(item) = outgoing.recv().await {
        let (kind, flags, payload) = match item {
            Outgoing::Accept(id) => {
                let mut payload = Vec::with_capacity(64);
                payload.extend(id.to_be_bytes());
                headers.compress_vec(&0u32.to_be_bytes(), &mut payload, FlushCompress::Sync)?;
                (SYN_REPLY, 0, payload.into())
            }
            Outgoing::Pong(id) => (PING, 0, Bytes::copy_from_slice(&id.to_be_bytes())),
            Outgoing::Data(id, data) => (id, 0, data),
            Outgoing::End(id) => (id, FIN, Bytes::new()),
        };
        sink.write_u32(kind).await?;
        sink.write_u32(u32::from(flags) << 24 | payload.len() as u32).await?;
        sink.write_all(&payload).await?;
        if outgoing.is_empty() {
            sink.flush().await?;
        }
    }
    Ok(())
}

/// The header blocks of a connection are one zlib stream.
struct HeaderReader {
    inflate: Decompress,
    is_first: bool,
}

impl HeaderReader {
    /// flate2's default backend takes no dictionary. Inflating it first, as a stored block, has the same effect.
    fn new() -> io::Result<Self> {
        let dictionary = dictionary();
        let length = dictionary.len() as u16;
        let block = [&[0][..], &length.to_le_bytes(), &(!length).to_le_bytes(), &dictionary].concat();
        let mut inflate = Decompress::new(false);
        inflate.decompress_vec(&block, &mut Vec::with_capacity(block.len()), FlushDecompress::Sync)?;
        Ok(Self { inflate, is_first: true })
    }

    fn read(&mut self, block: &[u8]) -> io::Result<HashMap<String, String>> {
        // The stream starts with zlib's header and the dictionary's checksum.
        let start = if std::mem::take(&mut self.is_first) { 6 } else { 0 };
        let mut plain = Vec::with_capacity(LONGEST_HEADERS);
        self.inflate.decompress_vec(block.get(start..).unwrap_or_default(), &mut plain, FlushDecompress::Sync)?;
        let mut plain = &plain[..];
        let count = plain.try_get_u32()?;
        let mut text = || {
            let length = plain.try_get_u32()? as usize;
            let text = plain.split_off(..length).ok_or(io::ErrorKind::UnexpectedEof)?;
            io::Result::Ok(String::from_utf8_lossy(text).into_owned())
        };
        (0..count).map(|_| Ok((text()?.to_lowercase(), text()?))).collect()
    }
}

fn dictionary() -> Vec<u8> {
    let words =
        DICTIONARY_WORDS.split(',').flat_map(|word| [&(word.len() as u32).to_be_bytes(), word.as_bytes()].concat());
    words.chain(DICTIONARY_TEXT.bytes()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{damage, runs};

    #[test]
    fn the_dictionary_has_the_checksum_that_clients_announce() {
        let add = |(a, b): (u32, u32), byte: u8| ((a + u32::from(byte)) % 65521, (b + a + u32::from(byte)) % 65521);
        let (a, b) = dictionary().into_iter().fold((1, 0), add);
        assert_eq!(b << 16 | a, 0xe3c6_a7c2);
    }

    #[tokio::test]
    async fn only_a_whole_frame_opens_a_stream() {
        let (id_and_priority, zlib_header, stored_block) = (b"\0\0\0\x01\0\0\0\0\0\0", [0; 6], b"\0\x0e\0\xf1\xff");
        let whole = [&id_and_priority[..], &zlib_header, stored_block, b"\0\0\0\x01\0\0\0\x01K\0\0\0\x01v"].concat();
        for length in 0..=whole.len() {
            let frame = [&SYN_STREAM.to_be_bytes()[..], &(length as u32).to_be_bytes(), &whole[..length]].concat();
            let (mut streams, carrier) = carry(tokio::io::join(&frame[..], tokio::io::sink()));
            carrier.await;
            let header = streams.recv().await.map(|stream| stream.header("k").to_owned());
            assert_eq!(header.as_deref(), (length == whole.len()).then_some("v"), "{length} bytes");
        }
    }

    proptest::proptest! {
        #![proptest_config(runs(256))]

        #[test]
        fn fuzz_frames_end_with_their_connection(damage in damage()) {
            let open = b"\x80\x03\0\x01\0\0\0\x23\0\0\0\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\x0e\0\xf1\xff\0\0\0\x01\0\0\0\x01K\0\0\0\x01v";
            let rest = b"\0\0\0\x01\x01\0\0\x02hi\x80\x03\0\x06\0\0\0\x04\0\0\0\x01\x80\x03\0\x03\0\0\0\x04\0\0\0\x01";
            let frames = [&open[..], &damage.bytes([&rest[..], open].concat())].concat();
            for (bytes, opens) in [(&frames[..], true), (&frames[open.len()..], false)] {
                let (streams, carrier) = carry(tokio::io::join(bytes, tokio::io::sink()));
                assert!(futures::FutureExt::now_or_never(carrier).is_some() && !(opens && streams.is_empty()));
            }
        }
    }
}
