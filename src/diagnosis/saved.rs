//! Opens a log however it was saved: plain or gzipped, in UTF-8 or UTF-16.

use std::fs::File;
use std::io::{self, Cursor, Read, Take};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

const GZIP: &[u8] = b"\x1f\x8b";

/// How the archives start that are refused. As text, they would pass for a log with no cause.
const OTHER_FORMATS: [(&str, &[u8]); 4] = [
    ("zip", b"PK\x03\x04"),
    ("xz", b"\xfd7zXZ\0"),
    ("zstd", b"\x28\xb5\x2f\xfd"),
    ("bzip2", b"BZh91AY&"),
];

/// How many bytes gzip may give for each that it has taken, beyond `ALWAYS_UNPACKED`.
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
        let decoder = MultiGzDecoder::new(whole.take(u64::MAX));
        Box::new(Unpacked { decoder, given: 0 })
    } else {
        Box::new(whole)
    };
    let mut text = DecodeReaderBytesBuilder::new();
    Ok(Box::new(
        text.utf8_passthru(true).strip_bom(true).build(bytes),
    ))
}

/// A gzip decoder that refuses to give far more than it has taken, which would cost as much time.
struct Unpacked<R> {
    /// What is left of its source's limit tells how much it has taken.
    decoder: MultiGzDecoder<Take<R>>,
    given: u64,
}

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer)?;
        self.given += count as u64;
        let taken = u64::MAX - self.decoder.get_ref().limit();
        if self.given > ALWAYS_UNPACKED.max(HIGHEST_RATIO * taken) {
            return Err(io::Error::other(format!(
                "it unpacks to more than {HIGHEST_RATIO} times its size; \
                 if it is a real log, unpack it first"
            )));
        }
        Ok(count)
    }
}
