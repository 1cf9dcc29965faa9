//! Opens a log however it was saved: plain or gzipped, in UTF-8 or UTF-16.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;
use std::rc::Rc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

const GZIP: &[u8] = b"\x1f\x8b";

/// Read as text, these would pass for a log that gives no reason.
const OTHER_FORMATS: [(&str, &[u8]); 4] = [
    ("zip", b"PK\x03\x04"),
    ("xz", b"\xfd7zXZ\0"),
    ("zstd", b"\x28\xb5\x2f\xfd"),
    ("bzip2", b"BZh91AY&"),
];

/// Beyond `ALWAYS_UNPACKED`, gzip may give this many bytes for each that it has taken.
const HIGHEST_RATIO: u64 = 250;
const ALWAYS_UNPACKED: u64 = 16 << 20;

pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    let mut file = File::open(path)?;
    let mut start = Vec::new();
    file.by_ref().take(8).read_to_end(&mut start)?;
    if let Some((format, _)) = OTHER_FORMATS.iter().find(|it| start.starts_with(it.1)) {
        let reason = format!("it is packed with {format}; unpack it first");
        return Err(io::Error::other(reason));
    }
    let is_gzip = start.starts_with(GZIP);
    let whole = Cursor::new(start).chain(file);
    let bytes: Box<dyn Read> = if is_gzip {
        Box::new(Unpacked::new(whole))
    } else {
        Box::new(whole)
    };
    let mut text = DecodeReaderBytesBuilder::new();
    Ok(Box::new(
        text.utf8_passthru(true).strip_bom(true).build(bytes),
    ))
}

/// Keeps the time that a gzip file costs in proportion to its size.
struct Unpacked<R> {
    decoder: MultiGzDecoder<Counted<R>>,
    taken: Rc<Cell<u64>>,
    given: u64,
}

struct Counted<R>(R, Rc<Cell<u64>>);

impl<R: Read> Unpacked<R> {
    fn new(packed: R) -> Self {
        let taken = Rc::default();
        Self {
            decoder: MultiGzDecoder::new(Counted(packed, Rc::clone(&taken))),
            taken,
            given: 0,
        }
    }
}

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer)?;
        self.given += count as u64;
        if self.given > ALWAYS_UNPACKED.max(HIGHEST_RATIO * self.taken.get()) {
            return Err(io::Error::other(format!(
                "it unpacks to more than {HIGHEST_RATIO} times its size; \
                 if it is a real log, unpack it first"
            )));
        }
        Ok(count)
    }
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.set(self.1.get() + count as u64);
        Ok(count)
    }
}
