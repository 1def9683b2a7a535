//! The operator's log on its way to the sink.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use super::Sink;

/// A longer line is handed on in pieces.
const LONGEST_LINE: u64 = 64 << 10;
pub const SHOWN_LINES: usize = 15;
const SHOWN_WIDTH: usize = 400;

/// Hands whole lines to the sink, so that several containers can share it, and remembers the last few.
#[derive(Clone)]
pub struct Log {
    sink: Sink,
    last: Arc<Mutex<VecDeque<Vec<u8>>>>,
}

impl Log {
    pub fn new(sink: Sink) -> Self {
        Self { sink, last: Arc::default() }
    }

    pub async fn copy(&self, mut stream: impl AsyncBufRead + Unpin) {
        let mut line = Vec::new();
        while (&mut stream).take(LONGEST_LINE).read_until(b'\n', &mut line).await.is_ok_and(|length| length > 0) {
            (self.sink)(&line);
            let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
            last.push_back(line);
            line = if last.len() > SHOWN_LINES { last.pop_front().unwrap_or_default() } else { Vec::new() };
            line.clear();
        }
    }

    /// The last lines, fit for a message and without `secrets`.
    pub fn end(&self, secrets: &[String]) -> String {
        let bytes = self.last.lock().unwrap_or_else(PoisonError::into_inner).make_contiguous().concat();
        let text = String::from_utf8_lossy(&bytes).into_owned();
        excerpt(&secrets.iter().fold(text, |text, secret| text.replace(secret, "[redacted]")))
    }
}

/// `text` with its lines cut short and its control characters gone.
pub fn excerpt(text: &str) -> String {
    let plain = |line: &str| console::strip_ansi_codes(line).replace(char::is_control, " ");
    text.lines().map(|line| plain(line).chars().take(SHOWN_WIDTH).collect::<String>()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_sink_gets_everything_and_a_message_only_a_clean_end() {
        let all = Arc::new(Mutex::new(Vec::new()));
        let sink = all.clone();
        let log = Log::new(Arc::new(move |chunk| sink.lock().unwrap().extend_from_slice(chunk)));
        let text = format!("first\n{}\x1b[31mtoken hunter2\x07\nno newline", "filler\n".repeat(100));
        log.copy(text.as_bytes()).await;
        assert_eq!(*all.lock().unwrap(), text.as_bytes());
        let end = log.end(&["hunter2".to_owned()]);
        assert_eq!(end, format!("{}token [redacted] \nno newline", "filler\n".repeat(SHOWN_LINES - 2)));
    }
}
