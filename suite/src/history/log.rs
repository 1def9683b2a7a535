//! A program's output, in bounded memory.

use std::collections::VecDeque;

/// The start and the end of a log, with the time at which each part arrived.
#[derive(Clone, Debug)]
pub struct Log {
    /// How many bytes to keep. A quarter goes to the start.
    room: usize,
    head: Vec<(u64, Vec<u8>)>,
    tail: VecDeque<(u64, Vec<u8>)>,
    head_bytes: usize,
    tail_bytes: usize,
    dropped: u64,
}

/// What one chunk costs beyond its bytes, so that a flood of tiny writes is bounded too.
const CHUNK_COST: usize = 64;

impl Log {
    pub fn new(room: usize) -> Self {
        Self { room, head: Vec::new(), tail: VecDeque::new(), head_bytes: 0, tail_bytes: 0, dropped: 0 }
    }

    /// Adds output that arrived `at` milliseconds into the case.
    pub fn push(&mut self, at: u64, bytes: &[u8]) {
        for chunk in bytes.chunks((self.room / 16).max(1)) {
            if self.head_bytes < self.room / 4 {
                self.head_bytes += chunk.len() + CHUNK_COST;
                self.head.push((at, chunk.to_vec()));
                continue;
            }
            self.tail_bytes += chunk.len() + CHUNK_COST;
            self.tail.push_back((at, chunk.to_vec()));
            while self.head_bytes + self.tail_bytes > self.room
                && let Some((_, oldest)) = self.tail.pop_front()
            {
                self.tail_bytes -= oldest.len() + CHUNK_COST;
                self.dropped += oldest.len() as u64;
            }
        }
    }

    /// Each line with its time. One line says what was cut; the lines that the cut tore are left out, since half a
    /// secret could not be recognised.
    pub fn lines(&self) -> Vec<(u64, String)> {
        if self.dropped == 0 {
            return split(self.head.iter().chain(&self.tail), true);
        }
        let (mut lines, tail) = (split(self.head.iter(), false), split(self.tail.iter(), true));
        let at = self.tail.front().map_or(0, |(at, _)| *at);
        lines.push((at, format!("[about {} bytes are cut here]", self.dropped)));
        lines.extend(tail.into_iter().skip(1));
        lines
    }
}

fn split<'a>(chunks: impl Iterator<Item = &'a (u64, Vec<u8>)>, keep_unfinished: bool) -> Vec<(u64, String)> {
    let (mut lines, mut line, mut last) = (Vec::new(), Vec::new(), 0);
    for (at, chunk) in chunks {
        last = *at;
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                lines.push((*at, String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).to_owned()));
                line.clear();
            }
        }
    }
    if keep_unfinished && !line.is_empty() {
        lines.push((last, String::from_utf8_lossy(&line).into_owned()));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_keeps_whole_lines_from_both_ends() {
        let mut log = Log::new(4096);
        for line in 0..10_000 {
            log.push(line, format!("line {line}").as_bytes());
            log.push(line, b" end\n");
        }
        let lines = log.lines();
        assert_eq!((&lines[0], lines.last().unwrap()), (&(0, "line 0 end".into()), &(9999, "line 9999 end".into())));
        let odd: Vec<_> =
            lines.iter().filter(|(_, line)| !(line.starts_with("line ") && line.ends_with(" end"))).collect();
        assert!(matches!(&odd[..], [(_, note)] if note.contains("bytes are cut")) && lines.len() < 100, "{odd:?}");
    }
}
