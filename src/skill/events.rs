//! An input's events, and lists of their ids as people type and read them: `1-4, 7`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use super::EventId;
use crate::files::written;
use crate::text::one_line;

/// The most events that the ranges of a list, or a sample, may ask for.
pub const MOST: u64 = 100_000;

/// A range, or else any word.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    crate::text::built_in(r#"([0-9]+)(?:[-–]|\s[-–]\s)([0-9]+)(?:[\s,;"']|$)|[^\s,;"']+"#)
});

/// Reason → the events that the probe leaves out for it.
pub type Skipped = BTreeMap<String, Vec<EventId>>;

/// One event of an input, as the probe describes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    #[serde(rename = "event_id", deserialize_with = "replied")]
    pub id: EventId,
    pub size_metric: serde_json::Number,
    #[serde(default = "nothing")]
    pub extra: Value,
    #[serde(default, skip_serializing)]
    pub per_batch: BTreeMap<String, Vec<f64>>,
    #[serde(default, skip_serializing)]
    pub skip: Option<String>,
}

impl Event {
    /// An event of which only the id is known.
    pub fn bare(id: EventId) -> Self {
        Self {
            id,
            size_metric: 0.into(),
            extra: nothing(),
            per_batch: BTreeMap::new(),
            skip: None,
        }
    }
}

pub fn nothing() -> Value {
    serde_json::json!({})
}

/// Ids in the order in which they are written.
#[derive(Default)]
struct List {
    ids: Vec<EventId>,
    in_ranges: u64,
}

impl List {
    fn add(&mut self, text: &str) -> Result<(), String> {
        for found in WORD.captures_iter(text) {
            let word = one_line(found[0].trim_end_matches([',', ';', '"', '\'']), 40);
            let end = |group| found.get(group).and_then(|digits| id(digits.as_str()));
            match (end(1).zip(end(2)), id(&found[0])) {
                (Some((first, last)), _) if first > last => {
                    return Err(format!("the range {word} runs backwards"));
                }
                (Some((first, last)), _) => {
                    self.in_ranges += last.abs_diff(first) + 1;
                    if self.in_ranges > MOST {
                        return Err(format!("with {word}, ranges name more than {MOST} events"));
                    }
                    self.ids.extend(first..=last);
                }
                (None, Some(id)) => self.ids.push(id),
                (None, None) => return Err(format!("{word:?} is not an event id or a range")),
            }
        }
        Ok(())
    }
}

/// The ids in a list of ids and ranges, or in text that holds them. An error has the item's index.
pub fn listed(value: &Value) -> Result<Vec<EventId>, (usize, String)> {
    let mut list = List::default();
    let items = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    for (index, item) in items.iter().enumerate() {
        match (whole(item), item) {
            (Some(id), _) => list.ids.push(id),
            (None, Value::String(text)) => list.add(text).map_err(|reason| (index, reason))?,
            (None, other) => {
                let other = one_line(&other.to_string(), 40);
                return Err((index, format!("{other} is not an event id or a range")));
            }
        }
    }
    Ok(list.ids)
}

/// The ids in text with no brackets, such as a column of a table. `#` begins a comment.
pub fn in_lines(text: &str) -> Result<Vec<EventId>, String> {
    let mut list = List::default();
    for (index, line) in written::unix(text).lines().enumerate() {
        let line = line.split('#').next().unwrap_or_default();
        let letters = line.replace(|c: char| !c.is_alphanumeric(), "");
        let is_heading = list.ids.is_empty() && letters.eq_ignore_ascii_case("eventid");
        if !is_heading {
            list.add(line)
                .map_err(|reason| format!("{reason} (line {})", index + 1))?;
        }
    }
    Ok(list.ids)
}

/// A whole number, in any form: tables and dataframes write 7 as `7.0` or `"7"`.
pub fn whole(value: &Value) -> Option<i64> {
    match value {
        Value::Number(number) => number.as_i64().or_else(|| id(&number.to_string())),
        Value::String(text) => id(text),
        _ => None,
    }
}

fn id(text: &str) -> Option<EventId> {
    let text = text.trim();
    let (digits, fraction) = text.split_once('.').unwrap_or((text, "0"));
    digits.parse().ok().filter(|_| fraction == "0")
}

/// An id in a helper's reply.
#[derive(Clone, Copy)]
pub struct Replied(pub EventId);

impl<'de> Deserialize<'de> for Replied {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(from)?;
        whole(&value).map(Self).ok_or_else(|| {
            let value = one_line(&value.to_string(), 40);
            de::Error::custom(format!("the event id {value} is not a whole number"))
        })
    }
}

fn replied<'de, D: Deserializer<'de>>(from: D) -> Result<EventId, D::Error> {
    Replied::deserialize(from).map(|id| id.0)
}

/// Event ids for people: `1-4, 7`, cut short if that is long.
pub fn ranges(ids: &[EventId]) -> String {
    const SHOWN: usize = 20;
    let runs: Vec<_> = ids
        .chunk_by(|a, b| *a >= 0 && a.checked_add(1) == Some(*b))
        .collect();
    let mut words: Vec<_> = (runs.iter().take(SHOWN))
        .map(|run| match run {
            [first, _, .., last] => format!("{first}-{last}"),
            _ => run
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(", "),
        })
        .collect();
    if let more @ 1.. = runs.iter().skip(SHOWN).map(|run| run.len()).sum::<usize>() {
        words.push(format!("and {more} more"));
    }
    words.join(", ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn neighbouring_ids_become_ranges_that_read_back() {
        let ids = [-2, -1, 1, 2, 3, 5, 6, 9];
        assert_eq!(ranges(&ids), "-2, -1, 1-3, 5, 6, 9");
        assert_eq!(in_lines(&ranges(&ids)).unwrap(), ids);
        let scattered: Vec<_> = (0..50).map(|id| id * 2).collect();
        assert!(ranges(&scattered).ends_with(" 38, and 30 more"));
    }

    #[test]
    fn every_way_to_write_a_list_gives_its_ids() {
        for text in [
            "0 1 2 7",
            "0 - 2;7",
            "# exported\nEvent Id,\n0,\n1,\n2,\n7,",
            "0–2,\u{a0}7.0 # the bad ones",
            "\u{feff}\"Event_ID\"\r\n\"0\"\r\n1\r\n\r\n2\t\r7\r\n",
        ] {
            assert_eq!(in_lines(text).unwrap(), [0, 1, 2, 7], "{text}");
        }
        for value in [json!([0, "1", 2.0, 7]), json!(["0-2", 7]), json!("0-2, 7")] {
            assert_eq!(listed(&value).unwrap(), [0, 1, 2, 7], "{value}");
        }
    }

    #[test]
    fn anything_else_is_named_with_its_line() {
        for (text, reason) in [
            ("1\n1.5", "\"1.5\" is not an event id or a range (line 2)"),
            ("1.000", "\"1.000\" is not"),
            ("1-2-3", "\"1-2-3\" is not"),
            ("9-0,", "the range 9-0 runs backwards"),
            ("0-99999999999999999999", "is not an event id"),
            ("0-9223372036854775807", "more than 100000 events"),
            ("1-60000\n1-60000", "more than 100000 events (line 2)"),
        ] {
            let error = in_lines(text).unwrap_err();
            assert!(error.contains(reason), "{error}");
        }
    }
}
