//! What holds for whatever an agent prints. `scripts/fuzz` checks `of_any_output` too.

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::json;

use crate::repair::agent::events::{Stop, Transcript, describe};
use crate::text::plain;

/// A shown line, with the marks of its cuts.
const WIDTH: usize = 207;

fn read(output: &[u8]) -> [Transcript; 2] {
    let log = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&log, output).unwrap();
    [Transcript::of_copilot, Transcript::of_command].map(|of| of(log.path()).unwrap())
}

pub fn of_any_output(bytes: &[u8]) {
    let [copilot, command] = read(bytes);
    assert!(command.summary.lines().count() <= 10);
    let text = String::from_utf8_lossy(bytes);
    let events = text.lines().filter(|line| line.starts_with("{\""));
    let described: Vec<_> = events.map(describe).collect();
    assert!(described.iter().all(|lines| lines.len() <= 3));
    let shown = described.iter().flatten();
    for line in shown.chain([&copilot.complaint, &command.complaint]) {
        assert!(line.len() <= WIDTH && !line.contains('\n'), "{line:?}");
        assert_eq!(&plain(line), line);
    }

    // Nothing spills into the next line, and a result undoes no error.
    let [ended, _] = read(&[bytes, b"\n{\"type\":\"result\"}"].concat());
    let stop = match copilot.stop {
        Stop::CutShort => Stop::Done,
        other => other,
    };
    assert_eq!(ended, Transcript { stop, ..copilot });
}

/// A line's type and its words. With no type, it is no event.
type Line = (&'static str, String);

fn lines() -> impl Strategy<Value = Vec<Line>> {
    let kind = prop_oneof![
        4 => Just("assistant.message"),
        2 => Just("tool.execution_start"),
        2 => Just("result"),
        1 => Just("abort"),
        1 => Just("session.error"),
        1 => Just(""),
    ];
    let words = prop_oneof![
        r#"[a-c é🙂"\\{}\n\r\t\x1b\[\u{202e}]{0,300}"#,
        Just("\n{\"type\":\"result\"}\n".to_owned()),
        Just(" ".to_owned()),
    ];
    prop::collection::vec((kind, words), 1..7)
}

fn printed((kind, words): &Line) -> String {
    if kind.is_empty() {
        return format!("note: {}", words.replace('\n', " "));
    }
    let data = json!({
        "content": words, "errorType": "query", "message": words,
        "toolName": words, "arguments": {"command": words},
    });
    json!({"type": kind, "data": data}).to_string()
}

fn expected(lines: &[Line]) -> (Stop, &str) {
    let last = |kind| lines.iter().rev().filter(move |line| line.0 == kind);
    let stop = if let Some((_, words)) = last("session.error").next() {
        let (kind, message) = ("query".into(), words.clone());
        Stop::Error { kind, message }
    } else if last("abort").next().is_some() {
        Stop::Aborted
    } else if last("result").next().is_some() {
        Stop::Done
    } else {
        Stop::CutShort
    };
    let said = last("assistant.message").find(|line| !line.1.trim().is_empty());
    (stop, said.map_or("", |line| &line.1))
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn output_that_is_cut_anywhere_counts_up_to_its_last_whole_event(
        lines in lines(),
        ending in "\r?\n",
        cut in any::<Index>(),
    ) {
        let mut texts: Vec<_> = lines.iter().map(|it| printed(it).into_bytes()).collect();
        let last = texts.last_mut().unwrap();
        last.truncate(cut.index(last.len()));
        let output = texts.join(ending.as_bytes());
        let [found, _] = read(&output);
        prop_assert_eq!((found.stop, &*found.summary), expected(&lines[..lines.len() - 1]));
        of_any_output(&output);
    }
}
