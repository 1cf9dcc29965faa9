//! Logs that are large, packed, cut short or not text.

use std::error::Error;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::{diagnosed, file};
use crate::diagnosis::scanner::{Matcher, Pattern, Scanner};
use crate::diagnosis::stream::{CHUNK, MARGIN};
use crate::diagnosis::{Category, diagnose};

const ERROR: &str = "a.c:1:2: error: 'x' undeclared";

#[test]
fn a_coloured_error_is_found_wherever_a_buffer_ends() {
    let coloured = ERROR.replace("error:", "\x1b[01;31merror:\x1b[m");
    for edge in [CHUNK - MARGIN, CHUNK] {
        for back in (0..coloured.len() + 2).step_by(3) {
            let blank = edge - back;
            let log = format!(
                "{}{coloured}\r\n{}",
                "\n".repeat(blank),
                "\n".repeat(2 * MARGIN)
            );
            let found = diagnosed(log);
            assert_eq!((&*found.cause, found.line), (ERROR, Some(blank as u64 + 1)));
        }
    }
}

#[test]
fn a_huge_line_and_invalid_text_hide_nothing() {
    let mut log = vec![0xff; 5 * CHUNK];
    log.extend(b"\n\xc3\x28 \0\n");
    log.extend(ERROR.bytes());
    log.extend(b" \xfe\n");
    log.extend(vec![b'x'; 3 * CHUNK]);
    let found = diagnosed(log);
    assert_eq!(
        (found.cause, found.line),
        (format!("{ERROR} \u{fffd}"), Some(3))
    );
}

#[test]
fn a_message_inside_a_huge_line_is_found() {
    let words = "word ".repeat(CHUNK / 2);
    let found = diagnosed(format!(
        "{words}write error: No space left on device {words}"
    ));
    assert_eq!((found.category, found.line), (Category::DiskFull, Some(1)));
    assert!(found.cause.contains("No space left"), "{}", found.cause);
}

#[test]
fn a_gzip_file_is_read_even_when_cut_short() {
    let packed = gzipped(format!("{ERROR}\n{}", "more\n".repeat(1000)).as_bytes());
    assert_eq!(diagnosed(&packed).cause, ERROR);
    assert_eq!(diagnosed(&packed[..packed.len() - 6]).cause, ERROR);
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn refusal(bytes: &[u8]) -> String {
    let error = diagnose(&[file(bytes).path().to_owned()]).unwrap_err();
    error.source().unwrap().to_string()
}

#[test]
fn a_gzip_bomb_is_refused_and_a_short_repetitive_log_is_not() {
    let mebibyte = gzipped(&vec![b'\n'; 1 << 20]);
    let failure = gzipped(ERROR.as_bytes());
    assert_eq!(diagnosed([&mebibyte[..], &failure].concat()).cause, ERROR);
    let refusal = refusal(&mebibyte.repeat(10_000));
    assert!(
        refusal.contains("more than 250 times its size"),
        "{refusal}"
    );
}

#[test]
fn a_log_in_another_kind_of_archive_is_refused() {
    assert_eq!(
        refusal(b"PK\x03\x04\x14\0"),
        "it is packed with zip; unpack it first"
    );
}

#[test]
fn a_verdict_is_explained_behind_timestamps() {
    let found = diagnosed("[10:00:00] === VERDICT ===\n[10:00:01] exit_code=3\n");
    assert_eq!(found.cause, "the verdict says exit_code=3");
}

#[test]
fn utf_16_is_read_in_either_order_and_inside_gzip() {
    let cause = "ä.c:1:2: error: ‘x’ undeclared";
    let text = format!("\u{feff}日本語 🙂\r\n{cause}\r\n");
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<u8> = text.encode_utf16().flat_map(order).collect();
        for found in [diagnosed(gzipped(&bytes)), diagnosed(bytes)] {
            assert_eq!((&*found.cause, found.line), (cause, Some(2)));
        }
    }
}

#[test]
fn a_log_that_cannot_be_read_is_named() {
    let error = diagnose(&["/no/such.log".into()]).unwrap_err();
    assert_eq!(error.to_string(), "cannot read /no/such.log");
}

fn pattern(regex: &str) -> Pattern<String> {
    let entry = serde_json::json!({"name": "mine", "pattern": regex, "error_class": "any"});
    serde_json::from_value(entry).unwrap()
}

#[test]
fn an_invalid_pattern_is_named() {
    let error = Matcher::new(&pattern("(?<=a)b")).err().unwrap();
    assert_eq!(error.to_string(), "the log pattern `mine` is not valid");
}

proptest::proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn searching_for_words_first_loses_no_line(
        regex in r"(\(\?i\))?\^?(a|b|ab|[.]|\\d|\[ab\]|\(a\|b1\)|\(\|a\))([*+?]?(a|b|ba|\\d|\(ab\|\\d\))){0,3}\$?(\|bb)?",
        lines in proptest::collection::vec("[abAB1]{0,6}", 1..20),
        ending in "\r?\n",
    ) {
        let scanner = Scanner::new(vec![Matcher::new(&pattern(&regex)).unwrap()]).unwrap();
        let mut found = Vec::new();
        let log = file(lines.join(&ending) + &ending);
        scanner.scan(log.path(), |hit| found.push(hit.number)).unwrap();
        let regex = regex::Regex::new(&regex).unwrap();
        let matching = (1..).zip(&lines).filter(|(_, line)| regex.is_match(line));
        assert_eq!(found, matching.map(|(number, _)| number).collect::<Vec<u64>>());
    }
}
