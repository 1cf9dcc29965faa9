//! A window that slides over a log of any size, as bare text, in bounded memory.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::path::Path;

use memchr::{memchr, memchr_iter, memchr3, memrchr, memrchr3};

use super::saved;
use super::wrapping::Mends;

pub const CHUNK: usize = 512 * 1024;

/// How much is in view on either side of the bytes being searched.
pub const MARGIN: usize = 32 * 1024;

/// The longest escape sequence that is removed here. Longer ones are left for `plain`.
const LONGEST_ESCAPE: usize = 512;

const ESCAPE: u8 = 0x1b;
/// The first byte of a no-break space.
const NO_BREAK: u8 = 0xc2;

pub struct Stream {
    source: Box<dyn Read>,
    /// Bytes that were read but held back, as they may end inside what `append_bare` replaces.
    unsettled: Vec<u8>,
    window: Vec<u8>,
    fresh: Range<usize>,
    ended: bool,
    /// What a lone CR stands for: itself, or a newline.
    lone_return: Option<u8>,
    /// How far into the window newlines have been counted, and how many the log has up to there.
    counted: (usize, u64),
    /// The wrapped lines that were mended, if that is wanted.
    pub mends: Option<Mends>,
}

impl Stream {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self {
            source: saved::open(path)?,
            unsettled: Vec::new(),
            window: Vec::new(),
            fresh: 0..0,
            ended: false,
            lone_return: None,
            counted: (0, 0),
            mends: None,
        })
    }

    /// Slides on, given that the window was searched up to `searched`, and gives the range to
    /// search next. `None` at the end, when the window holds the log's last bytes.
    pub fn advance(&mut self, searched: usize) -> io::Result<Option<Range<usize>>> {
        if self.ended {
            return Ok(None);
        }
        let searched = searched.max(self.fresh.end);
        let dropped = searched.saturating_sub(MARGIN);
        self.line_at(dropped);
        self.window.drain(..dropped);
        self.counted.0 -= dropped;
        self.fill()?;
        let start = searched - dropped;
        self.mend(start);
        let unseen = if self.ended { 0 } else { MARGIN };
        self.fresh = start..self.window.len().saturating_sub(unseen).max(start);
        Ok(Some(self.fresh.clone()))
    }

    pub fn window(&self) -> &[u8] {
        &self.window
    }

    /// The number of the line at this offset of the window. Offsets must not go back a line.
    pub fn line_at(&mut self, offset: usize) -> u64 {
        if let Some(passed) = self.window.get(self.counted.0..offset) {
            self.counted = (
                offset,
                self.counted.1 + memchr_iter(b'\n', passed).count() as u64,
            );
        }
        self.counted.1 + 1
    }

    /// Mends the whole lines from this offset on.
    fn mend(&mut self, from: usize) {
        let Some(mends) = &mut self.mends else { return };
        let window = &self.window;
        let start = match from {
            0 => Some(0),
            _ => memchr(b'\n', &window[from - 1..]).map(|at| from + at),
        };
        let Some((start, last)) = start.zip(memrchr(b'\n', window)) else {
            return;
        };
        let (counted, before) = self.counted;
        let first = || before + 1 + memchr_iter(b'\n', &window[counted..start]).count() as u64;
        if let Some(mended) = mends.mend(&window[start..=last], first) {
            self.window.splice(start..=last, mended.into_bytes());
        }
    }

    fn fill(&mut self) -> io::Result<()> {
        self.unsettled.reserve(CHUNK);
        let mut chunk = self.source.by_ref().take(CHUNK as u64);
        self.ended = match chunk.read_to_end(&mut self.unsettled) {
            Ok(count) => count < CHUNK,
            // An archive that was cut short still tells what happened up to the cut.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => true,
            Err(error) => return Err(error),
        };
        let mut settled = self.unsettled.len();
        if !self.ended {
            let near_end = settled - LONGEST_ESCAPE;
            settled = memrchr3(ESCAPE, b'\r', NO_BREAK, &self.unsettled[near_end..])
                .map_or(settled, |at| near_end + at);
        }
        let lone_return = *self.lone_return.get_or_insert_with(|| {
            if ends_lines_with_return(&self.unsettled) {
                b'\n'
            } else {
                b'\r'
            }
        });
        append_bare(&mut self.window, &self.unsettled[..settled], lone_return);
        self.unsettled.drain(..settled);
        if self.ended && self.window.last().is_some_and(|&last| last != b'\n') {
            self.window.push(b'\n');
        }
        Ok(())
    }
}

/// Whether the log that begins with this chunk ends its lines with a lone CR.
pub fn ends_lines_with_return(first_chunk: &[u8]) -> bool {
    let text = first_chunk.trim_ascii_end();
    memchr(b'\n', text).is_none() && memchr(b'\r', text).is_some()
}

/// Appends bytes without colours, no-break spaces and CRLF. The first two would hide a message from
/// the patterns, and line endings must not change how much of a log fits around a line.
fn append_bare(window: &mut Vec<u8>, mut bytes: &[u8], lone_return: u8) {
    while let Some(at) = memchr3(ESCAPE, b'\r', NO_BREAK, bytes) {
        window.extend_from_slice(&bytes[..at]);
        let (length, kept) = match &bytes[at..] {
            [ESCAPE, b'[', rest @ ..] => {
                sequence_length(rest).map_or((1, Some(ESCAPE)), |length| (2 + length, None))
            }
            [b'\r', b'\n', ..] => (1, None),
            [b'\r', ..] => (1, Some(lone_return)),
            [NO_BREAK, 0xa0, ..] => (2, Some(b' ')),
            _ => (1, Some(bytes[at])),
        };
        window.extend(kept);
        bytes = &bytes[at + length..];
    }
    window.extend_from_slice(bytes);
}

fn sequence_length(bytes: &[u8]) -> Option<usize> {
    let mut bytes = bytes.iter().take(LONGEST_ESCAPE).enumerate();
    let (index, last) = bytes.find(|(_, byte)| !(b' '..=b'?').contains(*byte))?;
    (b'@'..=b'~').contains(last).then_some(index + 1)
}
