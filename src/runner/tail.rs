//! Follows a growing log file, and turns it into progress events.

use std::convert::Infallible;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::error::Result;
use super::mask::Mask;
use crate::files::At;
use crate::progress::{Event, Progress};
use crate::text;

const CHUNK: usize = 64 * 1024;
const LONGEST_LINE: usize = 4096;

/// How long to sleep between looks at something that began `age` ago.
///
/// Short jobs are noticed at once, and long ones cost next to nothing.
pub(super) fn pause(age: Duration) -> Duration {
    (age / 20).clamp(Duration::from_millis(1), Duration::from_millis(200))
}

pub(super) struct Tail<'a> {
    file: File,
    path: PathBuf,
    chunk: Vec<u8>,
    lines: Lines,
    mask: Mask,
    activity: &'a str,
    progress: &'a Progress,
}

impl<'a> Tail<'a> {
    pub fn open(
        path: &Path,
        activity: &'a str,
        progress: &'a Progress,
        mask: Mask,
    ) -> Result<Self> {
        Ok(Self {
            file: File::open(path).at("read", path)?,
            path: path.to_owned(),
            chunk: vec![0; CHUNK],
            lines: Lines::default(),
            mask,
            activity,
            progress,
        })
    }

    /// Emits lines and heartbeats until dropped, for an activity that began `age` ago.
    pub async fn follow(&mut self, age: Duration, heartbeat: Duration) -> Result<Infallible> {
        let start = Instant::now();
        let mut last_beat = start;
        loop {
            if self.read_more()? == CHUNK {
                tokio::task::yield_now().await;
            } else {
                sleep(pause(start.elapsed())).await;
            }
            if !heartbeat.is_zero() && last_beat.elapsed() >= heartbeat {
                last_beat = Instant::now();
                self.progress.emit(Event::Heartbeat {
                    activity: self.activity.to_owned(),
                    elapsed: age + start.elapsed(),
                });
            }
        }
    }

    /// Emits the rest of a log that has stopped growing. An interruption waits for no backlog.
    pub async fn finish(mut self, cancel: &CancellationToken) -> Result<()> {
        while self.read_more()? > 0 && !cancel.is_cancelled() {
            tokio::task::yield_now().await;
        }
        if let Some(line) = self.lines.rest() {
            self.emit(&line);
        }
        Ok(())
    }

    fn read_more(&mut self) -> Result<usize> {
        let count = self.file.read(&mut self.chunk).at("read", &self.path)?;
        for line in self.lines.push(&self.chunk[..count]) {
            self.emit(&line);
        }
        Ok(count)
    }

    fn emit(&self, line: &str) {
        self.progress.emit(Event::Output {
            activity: self.activity.to_owned(),
            line: text::redact(&self.mask.text(text::plain(line))),
        });
    }
}

/// Splits bytes into lines, keeping no more of a line than can be shown.
#[derive(Default)]
struct Lines {
    line: Vec<u8>,
    cut: bool,
}

impl Lines {
    fn push(&mut self, bytes: &[u8]) -> Vec<String> {
        let mut lines = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let text = piece.strip_suffix(b"\n").unwrap_or(piece);
            let kept = text.len().min(LONGEST_LINE - self.line.len());
            self.line.extend_from_slice(&text[..kept]);
            self.cut |= kept < text.len();
            if text.len() < piece.len() {
                lines.push(self.take());
            }
        }
        lines
    }

    fn rest(&mut self) -> Option<String> {
        (!self.line.is_empty()).then(|| self.take())
    }

    fn take(&mut self) -> String {
        let text = String::from_utf8_lossy(&self.line);
        // A progress bar redraws its line, and a terminal would show the last drawing.
        let mut drawings = text.rsplit('\r');
        let last = drawings.find(|drawing| !drawing.is_empty());
        let line = format!("{}{}", last.unwrap_or(""), if self.cut { "…" } else { "" });
        self.line.clear();
        self.cut = false;
        line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &str, chunk: usize) -> Vec<String> {
        let mut lines = Lines::default();
        let chunks = text.as_bytes().chunks(chunk);
        let mut all: Vec<_> = chunks.flat_map(|bytes| lines.push(bytes)).collect();
        all.extend(lines.rest());
        all
    }

    #[test]
    fn lines_do_not_depend_on_where_reads_end() {
        for chunk in 1..30 {
            let lines = split("é€\n\n10%\r99%\r\nlast", chunk);
            assert_eq!(lines, ["é€", "", "99%", "last"], "{chunk}");
        }
    }

    #[test]
    fn a_long_line_is_cut_and_the_next_is_whole() {
        let lines = split(&format!("{}\nnext\n", "x".repeat(100_000)), 1000);
        assert_eq!(lines, [&format!("{}…", "x".repeat(LONGEST_LINE)), "next"]);
    }
}
