//! A container's log, which is the file that its process writes to.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;

use super::{Query, Response, refuse};
use crate::node::pod::PodWorker;
use crate::node::pod::status::State;

const CHUNK: usize = 32 << 10;
/// The pause between two looks at a followed log doubles from the first of these to the second, while it is silent.
const POLL: (Duration, Duration) = (Duration::from_millis(50), Duration::from_millis(400));

pub fn serve(worker: Arc<PodWorker>, container: &str, query: &Query) -> Response {
    let progress = worker.progress.subscribe();
    let found = progress.borrow().containers.iter().cloned().enumerate().find(|(_, status)| status.name == container);
    let Some((index, status)) = found else {
        return refuse(StatusCode::NOT_FOUND, &format!("the pod has no container {container:?}"));
    };
    let run = match (query.flag("previous"), &status.state, &status.previous) {
        (true, _, None) => {
            return refuse(StatusCode::BAD_REQUEST, &format!("previous terminated container {container:?} not found"));
        }
        (false, State::Waiting { reason, .. }, None) => {
            return refuse(StatusCode::BAD_REQUEST, &format!("container {container:?} is waiting to start: {reason}"));
        }
        (true, State::Running { .. } | State::Ended(_), _) => status.restarts - 1,
        _ => status.restarts,
    };
    // A simulated container has no file, and has said nothing.
    let opened = File::open(worker.log(container, run)).or_else(|_| File::open("/dev/null")).and_then(|mut file| {
        if let Some(lines) = query.number("tailLines") {
            file.seek(SeekFrom::Start(start_of_tail(&file, lines)?))?;
        }
        Ok(file.take(query.number("limitBytes").unwrap_or(u64::MAX)))
    });
    let file = match opened {
        Ok(file) => file,
        Err(error) => return refuse(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
    };

    let follow = query.flag("follow");
    let chunks = futures::stream::unfold((file, progress), move |(mut file, mut progress)| async move {
        let (mut chunk, mut pause) = (vec![0; CHUNK], POLL.0);
        loop {
            // Asked before reading, so that the last words of a process are not missed.
            let status = progress.borrow_and_update().containers[index].clone();
            let count = file.read(&mut chunk).ok()?;
            if count > 0 {
                chunk.truncate(count);
                return Some((Ok(Frame::data(Bytes::from(chunk))), (file, progress)));
            }
            if !(follow && status.is_running() && status.restarts == run && file.limit() > 0) {
                return None;
            }
            tokio::select! {
                () = tokio::time::sleep(pause) => pause = POLL.1.min(pause * 2),
                Ok(()) = progress.changed() => {}
            }
        }
    });
    Response::new(StreamBody::new(chunks).boxed_unsync())
}

/// The offset at which the last `lines` lines start.
fn start_of_tail(file: &File, mut lines: u64) -> io::Result<u64> {
    let length = file.metadata()?.len();
    if lines == 0 {
        return Ok(length);
    }
    // A newline in the last byte starts no line.
    let mut end = length.saturating_sub(1);
    while end > 0 {
        let start = end.saturating_sub(CHUNK as u64);
        let mut chunk = vec![0; (end - start) as usize];
        file.read_exact_at(&mut chunk, start)?;
        for (offset, _) in chunk.iter().enumerate().rev().filter(|&(_, &byte)| byte == b'\n') {
            lines -= 1;
            if lines == 0 {
                return Ok(start + offset as u64 + 1);
            }
        }
        end = start;
    }
    Ok(0)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use rstest::rstest;

    use super::*;
    use crate::fuzz::{damage, runs};

    #[rstest]
    #[case("a\nb\nc\n", 2, 2)]
    #[case("a\nb\nc", 1, 4)]
    #[case("a\nb\n", 5, 0)]
    #[case("a\n", 0, 2)]
    #[case("", 1, 0)]
    #[case(&"x\n".repeat(CHUNK), CHUNK as u64 - 1, 2)]
    fn tails(#[case] log: &str, #[case] lines: u64, #[case] expected: u64) {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(log.as_bytes()).unwrap();
        assert_eq!(start_of_tail(&file, lines).unwrap(), expected);
    }

    proptest::proptest! {
        #![proptest_config(runs(256))]

        #[test]
        fn fuzz_a_tail_is_the_last_lines(damage in damage(), lines in 0..5_usize) {
            let log = damage.bytes("one\ntwo\n\nfour\n");
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&log).unwrap();
            let tail: usize = log.split_inclusive(|&byte| byte == b'\n').rev().take(lines).map(<[u8]>::len).sum();
            assert_eq!(start_of_tail(&file, lines as u64).unwrap(), (log.len() - tail) as u64);
        }
    }
}
