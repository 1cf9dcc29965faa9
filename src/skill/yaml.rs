//! Reads YAML as Python does, and writes YAML that versions 1.1 and 1.2 read alike.

use std::fmt::Write;
use std::path::Path;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::error::Result;
use crate::files::written;
pub use crate::files::written::yaml::parse;
use crate::files::written::yaml::{LARGEST, parse_as};

/// A text file that a user wrote, as it is.
pub fn read(path: &Path) -> Result<String> {
    Ok(written::read(path, LARGEST)?)
}

/// For an enum whose names are in lower case.
pub fn any_case<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> std::result::Result<T, D::Error> {
    let name = String::deserialize(from)?;
    T::deserialize(name.trim().to_lowercase().into_deserializer())
}

/// The number that a quoted one stands for, or else the value as it is.
pub fn unquoted(written: &Value) -> Value {
    let number = written.as_str().and_then(|text| text.trim().parse().ok());
    number.map_or_else(|| written.clone(), Value::Number)
}

/// Any value, as Python's reader sees it: `no` is false, but `n` and `y` are letters.
pub fn value(text: &str) -> std::result::Result<Value, String> {
    let mut lenient = parse_as(text, false)?;
    keep_letters(&mut lenient, &parse_as(text, true)?);
    Ok(lenient)
}

fn keep_letters(lenient: &mut Value, strict: &Value) {
    match (lenient, strict) {
        (Value::Array(items), Value::Array(others)) => {
            items
                .iter_mut()
                .zip(others)
                .for_each(|(item, other)| keep_letters(item, other));
        }
        (Value::Object(items), Value::Object(_)) => {
            items
                .iter_mut()
                .for_each(|(key, item)| keep_letters(item, &strict[key]));
        }
        (value, Value::String(letter)) if letter.len() == 1 => *value = strict.clone(),
        _ => {}
    }
}

/// A document whose top is a mapping. An empty document is an empty mapping.
pub fn mapping(text: &str) -> std::result::Result<Map<String, Value>, String> {
    match value(text)? {
        Value::Object(mapping) => Ok(mapping),
        Value::Null => Ok(Map::new()),
        _ => Err("it does not consist of `key: value` lines".into()),
    }
}

/// One line for each key.
pub fn document<'a>(entries: impl IntoIterator<Item = (&'a String, &'a Value)>) -> String {
    entries
        .into_iter()
        .fold(String::new(), |mut text, (name, value)| {
            let _ = writeln!(text, "{}: {}", key(name), inline(value));
            text
        })
}

/// A value on one line.
pub fn inline(value: &Value) -> String {
    match value {
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(inline).collect::<Vec<_>>().join(", ")
        ),
        Value::Object(items) => format!("{{{}}}", document(items).trim_end().replace('\n', ", ")),
        // YAML 1.1 takes an exponent for a number only after a point, and with a sign.
        Value::Number(number) => match number.to_string().split_once('e') {
            Some((digits, power)) => {
                let point = if digits.contains('.') { "" } else { ".0" };
                let sign = if power.starts_with(['-', '+']) {
                    ""
                } else {
                    "+"
                };
                format!("{digits}{point}e{sign}{power}")
            }
            None => number.to_string(),
        },
        _ => value.to_string(),
    }
}

/// A key of digits stays bare, since it was a number when it was read.
pub fn key(name: &str) -> String {
    const WORDS: [&str; 7] = ["null", "true", "false", "yes", "no", "on", "off"];
    let is_bare = !name.is_empty()
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !WORDS.contains(&name.to_ascii_lowercase().as_str());
    if is_bare {
        name.to_owned()
    } else {
        Value::from(name).to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_written_reads_back() {
        let config =
            json!({"a b": ["it's \"x\"\n", "no", 1e-7, 1e30, 5.0], "on": {"1": null, "k": {}}});
        let text = document(config.as_object().unwrap());
        assert!(text.contains("1.0e-7, 1.0e+30, 5.0]"), "{text}");
        assert_eq!(value(&text).unwrap(), config);
    }

    #[test]
    fn an_axis_is_not_a_boolean() {
        let read = value("axes: [x, y, n]\nnoise: no").unwrap();
        assert_eq!(read, json!({"axes": ["x", "y", "n"], "noise": false}));
    }
}
