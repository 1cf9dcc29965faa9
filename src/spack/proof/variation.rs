//! The files that differ between two builds of the same inputs, each with a likely reason.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::offline::Built;
use super::resource;
use crate::files::archive::Difference;
use crate::files::untrusted;

/// The most that is read of a file. A reason is a guess, and is not worth more memory.
const READ_LIMIT: u64 = 256 << 20;

/// Formats that hold a time, by how they start.
const FORMATS: [(&[u8], &str); 3] = [
    (b"\x1f\x8b", "gzip stores a time; `gzip -n` does not"),
    (b"PK\x03\x04", "a zip file stores its files' times"),
    (b"!<arch>\n", "`ar` may store times; `ar D` does not"),
];

/// Text that changes from run to run, and what it is.
static SIGNS: LazyLock<[(Regex, &str); 5]> = LazyLock::new(|| {
    [
        (
            r"\d\d:\d\d:\d\d",
            "a time of day, as from __TIME__ or `date`",
        ),
        (
            r"[A-Z][a-z]{2} [ \d]\d \d{4}|\d{4}-\d\d-\d\d",
            "a date, as from __DATE__ or `date`",
        ),
        (r"\b[12]\d{9}\b", "a time in seconds since 1970"),
        (r"/tmp/[\w./-]+", "the name of a temporary file"),
        (r"\b[0-9a-f]{12}\b", "the name of the build's host"),
    ]
    .map(|(pattern, what)| {
        let pattern = Regex::new(&format!("(?-u){pattern}"));
        (pattern.expect("a built-in pattern is valid"), what)
    })
});

pub fn between(first: &Built, second: &Built) -> Vec<Difference> {
    let mut differences = resource::compare(&first.installed, &second.installed);
    for Difference { name, reason } in &mut differences {
        *reason = match (first.paths.get(name), second.paths.get(name)) {
            (Some(a), Some(b)) => match read(a).zip(read(b)) {
                Some((a, b)) => likely_reason(name, &a, &b),
                None => "it is a link that points elsewhere".into(),
            },
            _ => "only one of the builds installs it".into(),
        };
    }
    differences
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let file = untrusted::open(path.parent()?, path.file_name()?).ok()??;
    let mut bytes = Vec::new();
    file.take(READ_LIMIT).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn likely_reason(name: &str, first: &[u8], second: &[u8]) -> String {
    if Path::new(name).extension().is_some_and(|it| it == "pyc") {
        return "Python's bytecode stores its source's time".into();
    }
    for (sign, what) in &*SIGNS {
        let [a, b] = [first, second].map(|bytes| {
            let found = sign.find_iter(bytes).map(|found| found.as_bytes());
            found.collect::<BTreeSet<_>>()
        });
        if let Some((a, b)) = a.difference(&b).next().zip(b.difference(&a).next()) {
            return format!("{what}: {}, then {}", a.escape_ascii(), b.escape_ascii());
        }
    }
    if let Some((_, reason)) = FORMATS.iter().find(|(start, _)| first.starts_with(start)) {
        return (*reason).into();
    }
    let [a, b] = [first, second].map(|bytes| {
        let mut lines: Vec<_> = bytes.split(|byte| *byte == b'\n').collect();
        lines.sort_unstable();
        lines
    });
    if a == b && first != second {
        return "the same lines in another order, as from a parallel build or a listing".into();
    }
    let same = first.iter().zip(second).take_while(|(a, b)| a == b).count();
    format!("no likely reason; the first {same} bytes are the same")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_usual_cause_is_recognised() {
        let cases: [(&[u8], &[u8], &str); 8] = [
            (
                b"\0\xff09:00:00\x0010:15:01",
                b"\0\xfe09:00:00\x0010:15:09",
                "10:15:01, then 10:15:09",
            ),
            (b"Jan  9 2026", b"Jan 10 2026", "__DATE__"),
            (b"at 1790000000", b"at 1790000009", "seconds"),
            (b"/tmp/ccA1b2.o", b"/tmp/ccZ9y8.o", "temporary"),
            (b"on 0a1b2c3d4e5f", b"on f0e1d2c3b4a5", "host"),
            (b"\x1f\x8b\x08\0\x01", b"\x1f\x8b\x08\0\x02", "gzip"),
            (b"a\nb\n", b"b\na\n", "another order"),
            (b"abc", b"abd", "the first 2 bytes"),
        ];
        for (first, second, expected) in cases {
            let reason = likely_reason("file", first, second);
            assert!(reason.contains(expected), "{reason}");
        }
        assert!(likely_reason("a.pyc", b"1", b"2").contains("bytecode"));
    }
}
