//! What an agent printed: Copilot's JSON events, or another CLI's plain lines.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::shown;
use crate::files::{self, At};
use crate::text;

const MAX_LINE: u64 = 4 << 20;
const LAST_LINES: usize = 10;
const MAX_SHOWN_LINE: usize = 200;
const MAX_SHOWN_MESSAGE_LINES: usize = 3;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Transcript {
    pub summary: String,
    /// The likeliest explanation of a failure, among the lines that are not events.
    pub complaint: String,
    pub stop: Stop,
}

/// How Copilot stopped, by its events. It exits with 0 when it is interrupted too.
#[derive(Debug, Default, PartialEq)]
pub(super) enum Stop {
    #[default]
    CutShort,
    Done,
    Aborted,
    Error {
        kind: String,
        message: String,
    },
}

impl Transcript {
    pub fn of_copilot(log: &Path) -> files::Result<Self> {
        let mut transcript = Self::default();
        each_line(log, |line| transcript.take(line))?;
        Ok(transcript)
    }

    pub fn of_command(log: &Path) -> files::Result<Self> {
        let mut last = VecDeque::new();
        each_line(log, |line| {
            if last.len() == LAST_LINES {
                last.pop_front();
            }
            last.push_back(line.to_owned());
        })?;
        let last: Vec<_> = last.iter().map(|it| shown(it, MAX_SHOWN_LINE)).collect();
        Ok(Self {
            complaint: last.last().cloned().unwrap_or_default(),
            summary: last.join("\n"),
            stop: Stop::Done,
        })
    }

    fn take(&mut self, line: &str) {
        if !is_event(line) {
            // Copilot's first line says what is wrong, and the rest is advice.
            if !is_error(&self.complaint) && (is_error(line) || self.complaint.is_empty()) {
                self.complaint = shown(line, MAX_SHOWN_LINE);
            }
            return;
        }
        let event = parsed(line);
        let data = &event["data"];
        match (text(&event["type"]), &self.stop) {
            ("assistant.message", _) if !text(&data["content"]).trim().is_empty() => {
                text(&data["content"]).clone_into(&mut self.summary);
            }
            ("session.error", _) => {
                self.stop = Stop::Error {
                    kind: text(&data["errorType"]).into(),
                    message: text(&data["message"]).into(),
                };
            }
            ("abort", Stop::CutShort | Stop::Done) => self.stop = Stop::Aborted,
            ("result", Stop::CutShort) => self.stop = Stop::Done,
            _ => {}
        }
    }
}

/// The short lines that tell a person about one line of Copilot's output; for most, none.
pub(super) fn describe(line: &str) -> Vec<String> {
    if !is_event(line) {
        return vec![line.into()];
    }
    let event = parsed(line);
    let data = &event["data"];
    let (prefix, body, lines) = match text(&event["type"]) {
        "assistant.message" => (String::new(), &data["content"], MAX_SHOWN_MESSAGE_LINES),
        "tool.execution_start" => {
            let subject = ["command", "pattern", "path", "url"]
                .into_iter()
                .find_map(|name| data["arguments"].get(name));
            let tool = text::one_line(text(&data["toolName"]), MAX_SHOWN_LINE);
            let Some(subject) = subject else {
                return vec![tool];
            };
            (format!("{tool}: "), subject, 1)
        }
        "tool.execution_complete" if data["success"] == false => {
            ("failed: ".into(), &data["error"]["message"], 1)
        }
        "session.info" if data["infoType"] == "model_retry" => (String::new(), &data["message"], 1),
        _ => return Vec::new(),
    };
    // A secret may span lines, so the whole text is redacted before it is split.
    let body = shown(text(body), MAX_SHOWN_LINE * MAX_SHOWN_MESSAGE_LINES * 2);
    let mut rest = body.lines().filter(|line| !line.trim().is_empty());
    let mut described: Vec<_> = (rest.by_ref().take(lines))
        .map(|line| shown(&format!("{prefix}{line}"), MAX_SHOWN_LINE))
        .collect();
    if let (Some(last), Some(_)) = (described.last_mut(), rest.next()) {
        last.push_str(" …");
    }
    described
}

/// Whether a line starts as an event does, so that one that was cut off is not shown as text.
fn is_event(line: &str) -> bool {
    line.starts_with("{\"")
}

/// Parses an event. JavaScript may write half of an emoji, which serde refuses, so that is
/// replaced.
fn parsed(line: &str) -> Value {
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| crate::text::built_in(r"(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\."));
    let mend = |found: &Captures| found.get(1).map_or(&found[0], |_| "\u{fffd}").to_owned();
    serde_json::from_str(line)
        .or_else(|_| serde_json::from_str(&ESCAPE.replace_all(line, mend)))
        .unwrap_or_default()
}

fn is_error(line: &str) -> bool {
    line.get(..5)
        .is_some_and(|start| start.eq_ignore_ascii_case("error"))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Visits the lines that are not blank. A job that never started has no log, and so no lines.
fn each_line(log: &Path, mut visit: impl FnMut(&str)) -> files::Result<()> {
    let mut read = || -> io::Result<()> {
        let Some(file) = files::if_exists(File::open(log))? else {
            return Ok(());
        };
        let mut reader = BufReader::new(file);
        let mut line = Vec::new();
        while (&mut reader).take(MAX_LINE).read_until(b'\n', &mut line)? > 0 {
            if !line.ends_with(b"\n") {
                reader.skip_until(b'\n')?;
            }
            if !line.trim_ascii().is_empty() {
                visit(String::from_utf8_lossy(&line).trim_end());
            }
            line.clear();
        }
        Ok(())
    };
    read().at("read", log)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn event(kind: &str, data: &Value) -> String {
        json!({"type": kind, "data": data}).to_string()
    }

    fn read(lines: &[&str]) -> Transcript {
        let log = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&log, lines.join("\n")).unwrap();
        Transcript::of_copilot(log.path()).unwrap()
    }

    #[test]
    fn only_a_result_with_no_abort_and_no_error_is_done() {
        let (result, abort) = (r#"{"type":"result"}"#, r#"{"type":"abort"}"#);
        let error = event(
            "session.error",
            &json!({"errorType": "query", "message": "down"}),
        );
        let failed = Stop::Error {
            kind: "query".into(),
            message: "down".into(),
        };
        assert_eq!(read(&[r#"{"type":"novel"}"#, result]).stop, Stop::Done);
        assert_eq!(read(&[r#"{"type":"resu"#]).stop, Stop::CutShort);
        assert_eq!(read(&[abort, result]).stop, Stop::Aborted);
        assert_eq!(read(&[&error, abort, result]).stop, failed);
    }

    #[test]
    fn the_summary_is_the_last_message_with_words() {
        let said = |words: &str| event("assistant.message", &json!({"content": words}));
        let huge = said(&"x".repeat(5 << 20));
        let lines = [
            "notice",
            "Error: why",
            "advice",
            &said("a"),
            &huge,
            &said("b"),
            &said(" "),
        ];
        let transcript = read(&lines);
        assert_eq!(transcript.summary, "b");
        assert_eq!(transcript.complaint, "Error: why");
    }

    #[test]
    fn half_an_emoji_loses_no_event() {
        let said =
            r#"{"type":"assistant.message","data":{"content":"\\ud83d \ud83d\ude42\ud83d"}}"#;
        assert_eq!(read(&[said]).summary, "\\ud83d 🙂\u{fffd}");
    }

    #[test]
    fn an_event_that_nests_too_deeply_is_passed_over() {
        let nested = |depth| {
            let data = "[".repeat(depth) + &"]".repeat(depth);
            let abort = format!(r#"{{"type":"abort","data":{data}}}"#);
            read(&[&abort, r#"{"type":"result"}"#]).stop
        };
        assert_eq!((nested(126), nested(127)), (Stop::Aborted, Stop::Done));
        assert_eq!(nested(500_000), Stop::Done);
    }

    #[test]
    fn events_become_short_plain_lines() {
        let call = |tool: &str, arguments: Value| {
            event(
                "tool.execution_start",
                &json!({"toolName": tool, "arguments": arguments}),
            )
        };
        let cases = [
            (
                call("bash", json!({"command": "ls \u{1b}[2J-l\npwd"})),
                vec!["bash: ls -l …"],
            ),
            (
                call("edit", json!({"path": "/a", "old_str": "b"})),
                vec!["edit: /a"],
            ),
            (call("apply_patch", json!("*** Begin")), vec!["apply_patch"]),
            (
                event("assistant.message", &json!({"content": "a\n\nb"})),
                vec!["a", "b"],
            ),
            (
                event("assistant.message_delta", &json!({"deltaContent": "a"})),
                vec![],
            ),
            (r#"{"type":"user.message","data":{"con"#.into(), vec![]),
            ("Error: why".into(), vec!["Error: why"]),
        ];
        for (line, expected) in cases {
            assert_eq!(describe(&line), expected, "{line}");
        }
    }
}
